//! The breaker that goes by a share of failures.

use catraca::*;

use crate::{MINUTE, refusal};

/// How many outcomes of this pattern, over and over, it takes to start a pause. `x` is a failure.
fn until_paused(percent: u64, outcomes: u64, pattern: &str) -> Option<usize> {
    let breaker =
        Limiter::with_clock(RatioBreaker::new(Share::percent(percent), outcomes, MINUTE), ManualClock::new());
    pattern.chars().cycle().take(5_000).position(|outcome| match breaker.try_acquire() {
        Ok(mut attempt) => {
            (attempt.report(if outcome == 'x' { Outcome::Failure } else { Outcome::Success }), false).1
        }
        Err(_) => true,
    })
}

#[test]
fn it_pauses_once_the_share_of_a_run_has_failed_and_never_below() {
    assert_eq!(until_paused(50, 20, "x"), Some(10));
    assert_eq!(until_paused(50, 20, ".x"), Some(20));
    assert_eq!(until_paused(50, 20, "xxxxxxxxx..........."), None);
    assert_eq!(until_paused(50, 21, "xxxxxxxxxx..........."), None, "half of 21 is 11 failures");
    assert_eq!(until_paused(75, 100, "xxx."), Some(99));
    assert_eq!(until_paused(76, 100, "xxx."), None);
    assert_eq!(until_paused(100, 127, "x"), Some(127));
    assert_eq!(until_paused(1, 1, "...x"), Some(4));
}

#[test]
fn it_probes_and_doubles_as_a_breaker_does() {
    let (rule, clock) = (RatioBreaker::new(Share::percent(50), 4, MINUTE), ManualClock::new());
    let breaker = Limiter::with_clock(rule.probes(1).doubling(9 * MINUTE), &clock);
    breaker.trip();
    clock.advance(MINUTE);
    let probe = breaker.try_acquire().unwrap();
    assert_eq!(breaker.remaining(), 0);
    probe.failure();
    assert_eq!(refusal(&breaker), (Reason::Paused, Some(2 * MINUTE)));
}
