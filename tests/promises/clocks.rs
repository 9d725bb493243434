//! The real clocks.

use std::time::{Duration, UNIX_EPOCH};

use catraca::*;

use crate::{MINUTE, refusal};

const DAY: u64 = 86_400;

#[test]
fn the_default_clock_and_the_utc_clock_count_from_the_unix_epoch() {
    for clock in [&DefaultClock as &dyn Clock, &UtcClock::new()] {
        let reading = Duration::from_nanos(clock.now_nanos());
        assert!(reading.abs_diff(UNIX_EPOCH.elapsed().unwrap()) < MINUTE);
    }
}

#[test]
fn a_daily_aligned_window_on_the_default_clock_ends_at_midnight_utc() {
    let daily = Limiter::new(FixedWindow::new(Rate::per_day(1)).aligned());
    while daily.try_acquire().is_ok() {}
    let end = refusal(&daily).1.unwrap() + UNIX_EPOCH.elapsed().unwrap();
    assert!((end.as_secs() + 30) % DAY < 60, "{end:?}");
}

/// libfaketime moves this process's wall clock, and not its monotonic one, by what a file says.
#[test]
#[ignore = "needs faketime: cargo test --release -- --ignored"]
fn the_utc_clock_follows_the_wall_clock_forward_and_never_goes_back() {
    use std::process::Command;
    let Ok(file) = std::env::var("FAKETIME_TIMESTAMP_FILE") else {
        let library =
            Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "+0").unwrap();
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.env("LD_PRELOAD", str::from_utf8(&library.stdout).unwrap().trim());
        again.env("FAKETIME_TIMESTAMP_FILE", file.path()).env("FAKETIME_NO_CACHE", "1");
        let output =
            again.env("DONT_FAKE_MONOTONIC", "1").args(["--ignored", "the_utc_clock_follows"]).output();
        return assert!(
            String::from_utf8_lossy(&output.as_ref().unwrap().stdout).contains("ok. 1 passed"),
            "{output:?}"
        );
    };
    let clock = UtcClock::new();
    let readings = ["+0", "+2d", "+1d", "+1d"].map(|offset| {
        std::fs::write(&file, offset).unwrap();
        std::thread::sleep(crate::MILLI);
        clock.now_nanos()
    });
    assert_eq!(readings.map(|reading| ((reading - readings[0]) / 1_000_000_000 + 60) / DAY), [0, 2, 2, 2]);
    assert!(readings.is_sorted_by(|earlier, later| earlier < later));
}
