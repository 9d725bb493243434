//! The breaker that goes by a share of failures.

use std::time::Duration;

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
    assert_eq!(until_paused(75, 4, "x..x"), None);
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

const HALF_OF_6: RatioBreaker = RatioBreaker::new(Share::percent(50), 6, MINUTE);

/// Reports these outcomes, and gives the pause that they leave.
fn pause_after(claim: impl Claim, pattern: &str) -> Option<Duration> {
    for outcome in pattern.chars() {
        claim.try_acquire().ok().unwrap().report(if outcome == 'x' {
            Outcome::Failure
        } else {
            Outcome::Success
        });
    }
    claim.check().err()?.wait()
}

#[test]
fn a_success_from_before_a_pause_is_not_of_the_next_run() {
    let clock = ManualClock::new();
    let breaker = Limiter::with_clock(HALF_OF_6, &clock);
    let late = breaker.try_acquire().unwrap();
    breaker.trip();
    clock.advance(MINUTE);
    assert_eq!(pause_after(&breaker, "xx"), None);
    late.success();
    assert_eq!(pause_after(&breaker, "...x"), Some(MINUTE));
}

#[test]
fn a_success_among_failures_ends_the_doubling() {
    let clock = ManualClock::new();
    let breaker = Limiter::with_clock(HALF_OF_6.doubling(9 * MINUTE), &clock);
    let pauses =
        ["xxx", "xxx", "x.xx"].map(|run| pause_after(&breaker, run).inspect(|pause| clock.advance(*pause)));
    assert_eq!(pauses, [1, 2, 1].map(|minutes| Some(minutes * MINUTE)));
}

#[test]
fn a_runs_failures_are_restored_as_a_run_of_those_alone() {
    for (rest, pause) in [("...x", Some(MINUTE)), ("....x", None)] {
        let [before, after] = [0; 2].map(|_| Limiter::with_clock(HALF_OF_6, ManualClock::new()));
        assert_eq!((pause_after(&before, "x."), before.status().debt), (None, 1));
        assert_eq!(pause_after(&before, "x"), None);
        after.restore(before.status(), Duration::ZERO).unwrap();
        assert_eq!(pause_after(&after, rest), pause);
    }
}

#[test]
fn a_key_whose_run_has_ended_is_not_live() {
    let table = Keyed::<u8, _, _>::with_clock(HALF_OF_6, 9, ManualClock::new());
    assert_eq!((pause_after(table.key(1), "x...."), table.live_keys()), (None, 1));
    assert_eq!((pause_after(table.key(1), "x"), table.live_keys()), (None, 0));
}

#[test]
fn a_success_from_before_a_pause_is_no_outcome_of_the_run_after_it() {
    let breaker = Limiter::with_clock(RatioBreaker::new(Share::percent(50), 4, MINUTE), ManualClock::new());
    let report = |outcome| breaker.try_acquire().unwrap().report(outcome);
    // Pauses are numbered from 1 to 127, round and round.
    for turn in 0..127 {
        report(Outcome::Failure);
        let late = breaker.try_acquire().unwrap();
        breaker.trip();
        breaker.reset();
        report(Outcome::Failure);
        late.success();
        [Outcome::Success, Outcome::Success, Outcome::Failure].into_iter().for_each(report);
        assert!(breaker.check().is_err(), "turn {turn}");
        breaker.reset();
    }
}
