//! A user's clock that panics in the middle of a decision.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use catraca::*;

use crate::passes;

/// Panics on every reading once these have been taken.
struct Failing(Cell<u32>);

impl Clock for Failing {
    fn now_nanos(&self) -> u64 {
        self.0.set(self.0.get().checked_sub(1).unwrap_or_else(|| resume_unwind(Box::new(()))));
        0
    }
}

/// Fails the clock at its first reading, then at its second, and so on until the claim passes. After each
/// panic, `is_intact` must hold.
fn fail_each_reading(clock: &Failing, claim: impl Claim, is_intact: impl Fn() -> bool) {
    for readings in 0..99 {
        clock.0.set(readings);
        let passed = catch_unwind(AssertUnwindSafe(|| passes(&claim, 1)));
        clock.0.set(u32::MAX);
        match passed {
            Ok(passed) => return assert!(passed == 1 && readings > 0),
            Err(_) => assert!(is_intact(), "after {readings} readings"),
        }
    }
    panic!("it never passed");
}

const ONCE: FixedWindow = FixedWindow::new(Rate::per_hour(1));

#[test]
fn a_panic_in_a_keys_first_request_loses_no_slot() {
    let clock = Failing(Cell::new(0));
    let table = StaticKeyed::<u8, _, 1, _>::with_clock(ONCE, &clock, Seed::new(1));
    fail_each_reading(&clock, table.key(0), || table.live_keys() == 0);
    assert_eq!((1..99).map(|key| passes(table.key(key), 1)).sum::<u64>(), 15);
}

#[test]
fn a_panic_in_a_later_member_leaves_no_earlier_one_charged() {
    let clock = Failing(Cell::new(0));
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 5), &clock);
    let (window, plan) = (Limiter::with_clock(ONCE, &clock), Limiter::new(Budget::new(1)));
    let split = Keyed::<u8, _, _>::with_clock(ONCE, 9, &clock).partition(Share::percent(100));
    let listed = all_of::<2, _>([split.part().key(1), split.part().key(2)]).unwrap();
    let sliding = Limiter::with_clock(SlidingWindow::new(ONCE.rate()), &clock);
    let left = || {
        [bucket.remaining(), window.remaining(), sliding.remaining(), plan.remaining(), listed.remaining()]
    };
    fail_each_reading(&clock, all((&bucket, &window, &sliding, &plan, &listed)), || {
        left() == [5, 1, 1, 1, 1]
    });
    assert_eq!(left(), [4, 0, 0, 0, 0]);
}
