//! The batch handle.

use catraca::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{MILLI, seeded};

#[test]
fn a_handle_takes_what_is_left_and_gives_back_what_it_did_not_use() {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 100), ManualClock::new());
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_hour(100)), ManualClock::new());
    let mut handles = (bucket.batch(64), window.batch(64));
    for used in 1..=70 {
        assert_eq!((handles.0.try_acquire(), handles.1.try_acquire()), (Ok(()), Ok(())));
        assert_eq!([bucket.remaining(), window.remaining()], [if used <= 64 { 36 } else { 0 }; 2]);
    }
    drop(handles);
    assert_eq!((bucket.remaining(), window.remaining()), (30, 30));
    let mut handle = bucket.batch(1_000);
    assert_eq!((0..99).filter(|_| handle.try_acquire().is_ok()).count(), 30);
    assert_eq!(handle.try_acquire(), bucket.check());
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_handle_runs_ahead_by_less_than_one_batch(
        (size, burst) in (1..20u64, 1..30u64),
        steps in vec((0..40u32, 0..60u64, any::<bool>()), 1..30),
    ) {
        let clock = ManualClock::new();
        let bucket = Limiter::with_clock(Gcra::new(Rate::new(1, MILLI), burst), &clock);
        let window = Limiter::with_clock(FixedWindow::new(Rate::new(burst, 10 * MILLI)).aligned(), &clock);
        let (mut handles, mut ms, mut log) = ((bucket.batch(size), window.batch(size)), 0, Vec::new());
        for (rest, tries, renew) in steps {
            ms += u64::from(rest);
            clock.advance(rest * MILLI);
            if renew {
                handles = (bucket.batch(size), window.batch(size));
            }
            let used = (0..tries).map(|_| [handles.0.try_acquire(), handles.1.try_acquire()].map(|r| u64::from(r.is_ok())));
            log.push((ms, used.fold([0, 0], |sum, one| [sum[0] + one[0], sum[1] + one[1]])));
        }
        for first in 0..log.len() {
            let (start, mut used) = (log[first].0, [0, 0]);
            for (end, step) in &log[first..] {
                used = [used[0] + step[0], used[1] + step[1]];
                prop_assert!(used[0] < burst + (end - start) + size);
                prop_assert!(used[1] < burst * (end / 10 - start / 10 + 1) + size);
            }
        }
    }
}
