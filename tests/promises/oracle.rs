//! What was admitted, held against each rule's promise.

use std::thread;
use std::time::Duration;

use catraca::*;
use proptest::prelude::*;

use crate::model::oracle::drive::{Timeline, keeps_its_promise, keeps_its_promise_with};
use crate::model::oracle::{Admission, Event, Promise};
use crate::seeded;

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn a_bucket_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<Gcra>(&timeline);
    }

    #[test]
    fn a_window_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<FixedWindow>(&timeline);
    }

    #[test]
    fn a_breaker_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<Breaker>(&timeline);
        keeps_its_promise_with(&timeline, |rule: Breaker| rule.doubling(5 * rule.pause()));
        keeps_its_promise_with(&timeline, |rule: Breaker| rule.probes(rule.failures()).doubling(2 * rule.pause()));
    }

    #[test]
    fn a_ratio_breaker_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<RatioBreaker>(&timeline);
    }

    #[test]
    fn an_adaptive_cap_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<Adaptive>(&timeline);
    }

    #[test]
    fn a_cycle_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<Cycle>(&timeline);
    }

    #[test]
    fn a_sliding_window_keeps_its_promise(timeline: Timeline) {
        keeps_its_promise::<SlidingWindow>(&timeline);
    }

    #[test]
    fn a_cap_and_a_budget_keep_their_promises(timeline: Timeline) {
        keeps_its_promise::<InFlight>(&timeline);
        keeps_its_promise::<Budget>(&timeline);
    }
}

/// Four threads on the real clock mix two rules, refund, and race for a slot behind the limit.
fn under_threads<R: Promise>(rules: [R; 2]) {
    let (limiter, slot) = (Limiter::new(rules[0]), Limiter::new(InFlight::new(1)));
    let work = |seed| {
        let (mut random, mut log) = (fastrand::Rng::with_seed(seed), Vec::new());
        // An audit compares every pair of admissions.
        while log.len() < if cfg!(catraca_emulated) { 100 } else { 500 } {
            let (rule, cost, from) = (rules[random.usize(..2)], random.u64(1..3), DefaultClock.now_nanos());
            let Ok((permit, _)) = all((limiter.rule(rule).cost(cost), &slot)).try_acquire() else { continue };
            // Another core's reading of the clock may be a microsecond stale.
            let (from, to) = (from - 1_000, DefaultClock.now_nanos() + 1_000);
            match random.u8(..3) {
                0 => permit.refund(),
                _ => log.push(Event::Admitted(Admission { from, to, rule, own: true, cost, refunded: None })),
            }
        }
        log
    };
    DefaultClock::init();
    let logs =
        thread::scope(|scope| [0, 1, 2, 3].map(|seed| scope.spawn(move || work(seed))).map(|log| log.join()));
    R::audit(&logs.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>());
}

#[test]
fn slow_a_bucket_and_the_windows_keep_their_promises_under_threads() {
    under_threads([(20_000, 8), (30_000, 3)].map(|(rate, burst)| Gcra::new(Rate::per_second(rate), burst)));
    under_threads([20, 30].map(|count| FixedWindow::new(Rate::new(count, Duration::from_millis(2)))));
    under_threads(
        [(40, 3), (100, 20)]
            .map(|(count, ms)| SlidingWindow::new(Rate::new(count, Duration::from_millis(ms)))),
    );
}
