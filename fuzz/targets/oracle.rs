#![no_main]

use catraca::*;
use model::oracle::drive::{Timeline, keeps_its_promise, keeps_its_promise_with};

libfuzzer_sys::fuzz_target!(|timeline: Timeline| {
    keeps_its_promise::<Gcra>(&timeline);
    keeps_its_promise::<FixedWindow>(&timeline);
    keeps_its_promise::<InFlight>(&timeline);
    keeps_its_promise::<Breaker>(&timeline);
    keeps_its_promise_with(&timeline, |rule: Breaker| rule.doubling(5 * rule.pause()));
    keeps_its_promise_with(&timeline, |rule: Breaker| {
        rule.probes(rule.failures()).doubling(2 * rule.pause())
    });
    keeps_its_promise::<RatioBreaker>(&timeline);
    keeps_its_promise::<Adaptive>(&timeline);
    keeps_its_promise::<Cycle>(&timeline);
    keeps_its_promise::<SlidingWindow>(&timeline);
    keeps_its_promise::<Budget>(&timeline);
});
