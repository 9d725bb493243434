//! A claim's own rule, and a store's new one.

use catraca::*;

use crate::{HOUR, SECOND, passes, refusal};

#[test]
fn checks_under_a_faster_rule_let_nothing_more_through() {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_minute(100), 20), ManualClock::new());
    let faster = bucket.rule(Gcra::new(Rate::per_minute(110), 20));
    assert_eq!((0..10_000).map(|_| (faster.check(), passes(&bucket, 1)).1).sum::<u64>(), 20);
}

#[test]
fn a_refusal_under_a_shorter_rule_leaves_a_bucket_a_window_and_a_pause_as_they_were() {
    let clock = ManualClock::new();
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_hour(100), 100), &clock);
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_hour(100)), &clock);
    let breaker = Limiter::with_clock(Breaker::new(1, HOUR), &clock);
    all((bucket.cost(100), window.cost(100), &breaker)).try_acquire().unwrap().report(Outcome::Failure);
    let shorter = all((
        bucket.rule(Gcra::new(Rate::per_second(1), 1)),
        window.rule(FixedWindow::new(Rate::per_second(1))),
        breaker.rule(Breaker::new(1, SECOND)),
    ));
    assert_eq!((shorter.check().unwrap_err().wait(), refusal(shorter).1), (Some(HOUR), Some(HOUR)));
    assert_eq!([refusal(bucket.cost(100)).1, refusal(&window).1, refusal(&breaker).1], [Some(HOUR); 3]);
}
