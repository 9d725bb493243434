//! A client's retries.

use std::time::Duration;

use catraca::*;
use proptest::prelude::*;

use crate::policies::clients;
use crate::{HOUR, MILLI, MINUTE, NANO, SECOND, seeded};

const RETRIES: Backoff = Backoff::new(SECOND, MINUTE, u64::MAX).jitter(Jitter::None).patience(HOUR);

#[test]
fn any_retry_after_gives_a_sound_wait_or_the_backoffs_own() {
    // The rest runs in a process whose zone is not UTC.
    if std::env::var("TZ").as_deref() != Ok("XXX-9") {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.env("TZ", "XXX-9").arg("any_retry_after_gives").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let now = Duration::from_secs(1_798_675_200); // Thu, 31 Dec 2026 00:00:00 GMT
    let (huge, long) = ("9".repeat(40), "1".repeat(257));
    for (header, secs) in [
        ("120", Ok(120)),
        (" 120 ", Ok(120)),
        ("0", Ok(1)),
        ("0.129", Ok(1)),
        ("7.001", Ok(8)),
        ("7.000", Ok(7)),
        ("-1", Ok(1)),
        ("9999999999", Err(9_999_999_999)),
        (&huge, Err(u64::MAX)),
        (&long, Ok(1)),
        ("", Ok(1)),
        ("soon", Ok(1)),
        ("Thu, 31 Dec 2026 00:05:00 GMT", Ok(300)),
        ("Thursday, 31-Dec-26 00:05:00 GMT", Ok(300)),
        ("Thu Dec 31 00:05:00 2026", Ok(300)),
        ("Wed, 30 Dec 2026 23:00:00 GMT", Ok(1)),
        ("Mon, 01 Jan 1900 00:00:00 GMT", Ok(1)),
        ("Fri, 01 Jan 2027 00:00:00 GMT", Err(86_400)),
    ] {
        let expected =
            secs.map(Duration::from_secs).map_err(|secs| GiveUp::TooLong(Duration::from_secs(secs)));
        assert_eq!(RETRIES.delay(1, parse_retry_after(header, now), 0), expected, "{header}");
    }
    assert_eq!(
        ["0", "0.129", "-1"].map(|header| parse_retry_after(header, now)),
        [Some(Duration::ZERO), Some(SECOND), None]
    );
}

#[test]
fn a_date_is_read_in_the_forms_that_servers_really_send() {
    let a_minute_before = Duration::from_secs(1_906_718_340);
    for header in [
        "Mon, 3 Jun 2030 12:00:00 UTC",
        "Mon, 3 Jun 2030 12:00:00 +0000",
        "Mon, 03-Jun-2030 12:00:00 UTC",
        "Mon, 03 Jun 30 12:00:00 GMT",
        "Mon, 03 Jun 2030 09:00:00 -0300",
        "Mon, 03 Jun 2030 17:30:00 +05:30",
        "3 Jun 2030 12:00:00 GMT",
    ] {
        assert_eq!(parse_retry_after(header, a_minute_before), Some(MINUTE), "{header}");
    }
    assert_eq!(parse_retry_after("Mon, 03 Jun 2030 12:00:00 CST", a_minute_before), None);
}

#[test]
fn a_backoff_with_a_figure_that_cannot_be_honoured_is_an_error() {
    for (first, cap, attempts, words) in
        [(0, 1, 1, "first wait is zero"), (2, 1, 1, "cap"), (1, 1, 0, "attempts")]
    {
        assert!(
            Backoff::try_new(first * SECOND, cap * SECOND, attempts).unwrap_err().to_string().contains(words)
        );
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn late_attempts_overflow_nothing_and_jitter_stays_under_the_cap(random in prop_oneof![Just(0), Just(u32::MAX), any::<u32>()]) {
        for failures in [64, 10_000, u64::MAX - 1] {
            for (jitter, least) in [(Jitter::None, MINUTE), (Jitter::Half, MINUTE / 2), (Jitter::Full, Duration::ZERO)] {
                prop_assert!((least..=MINUTE).contains(&RETRIES.jitter(jitter).delay(failures, None, random).unwrap()));
            }
        }
        let widest = Backoff::new(NANO, Duration::MAX, u64::MAX).spread(Duration::MAX);
        prop_assert!(widest.delay(10_000, None, random).unwrap() >= Duration::MAX / 2);
        prop_assert_eq!(widest.delay(1, Some(Duration::MAX), random), Ok(Duration::MAX));
    }

    #[test]
    fn synergys_clients_follow_its_rules(seed: u64, secs in 1..=3_600u32, failures in 1..5u64) {
        fastrand::seed(seed);
        let asked = secs * SECOND;
        let wait = clients::synergy(429, Some(130_429), Some(asked), failures).unwrap();
        prop_assert!((asked..=asked + 500 * MILLI).contains(&wait));
        prop_assert_eq!([1, 2, 3, 4, 5].map(|n| clients::synergy(503, Some(2), None, n).map(|wait| wait.as_secs())), [Some(1), Some(2), Some(4), Some(8), None]);
        prop_assert_eq!([clients::synergy(429, Some(1_390_006), Some(MINUTE), 1), clients::synergy(404, None, None, 1)], [None; 2]);
    }

    #[test]
    fn zynzaps_clients_follow_its_rules(seed: u64, failures in 1..6u32) {
        fastrand::seed(seed);
        let most = 2u32.pow(failures - 1) * SECOND;
        for (status, paid) in [(429, true), (503, false)] {
            prop_assert!((most / 2..=most).contains(&clients::zynzap(status, paid, failures.into()).unwrap()));
        }
        let never = [(429, false, 6), (503, true, 1), (504, true, 1), (400, false, 1)];
        prop_assert_eq!(never.map(|(status, paid, failures)| clients::zynzap(status, paid, failures)), [None; 4]);
    }
}

#[test]
fn jitter_spans_its_range() {
    let ends = |backoff: Backoff, asked| [0, 1 << 31].map(|random| backoff.delay(3, asked, random).unwrap());
    assert_eq!(ends(RETRIES.jitter(Jitter::Half), None), [4 * SECOND, 3 * SECOND]);
    assert_eq!(ends(RETRIES.jitter(Jitter::Full), None), [4 * SECOND, 2 * SECOND]);
    assert_eq!(ends(RETRIES.spread(2 * SECOND), Some(HOUR)), [HOUR, HOUR + SECOND]);
}
