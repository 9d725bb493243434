//! The rules and verbs that neither vendor's table has.

use std::sync::Mutex;

use catraca::*;

use crate::flood::{Row, Tally, burst};
use crate::manual_clock::{HOUR, MINUTE, THREE_MINUTES, stepped};

/// Each flood fills the cap, and its work succeeds before the next.
fn adaptive() -> Row {
    let (cap, slots) = (Limiter::new(Adaptive::new(1, 200)), Mutex::new(Vec::new()));
    let held = || slots.lock().expect("no panic");
    let round = |_| {
        held().drain(..).for_each(AdaptiveSlot::success);
        burst(5_000, || cap.try_acquire().ok().map(|slot| held().push(slot)))
    };
    let tally = (0..10).map(round).fold(Tally::default(), Tally::plus);
    Row {
        id: "R5",
        figure: "adaptive: 1, 2, 4 and on to 200, in 10 rounds",
        clock: "none",
        tally,
        allowed: 655..=655,
    }
}

pub fn rows() -> Vec<Row> {
    let clock = &ManualClock::new();
    let sliding = Limiter::with_clock(SlidingWindow::new(Rate::per_minute(120)), clock);
    let tokens = Limiter::with_clock(Gcra::new(Rate::per_minute(60_000), 60_000), clock);
    let probing = Limiter::with_clock(Breaker::new(5, MINUTE).probes(1).doubling(HOUR), clock);
    let flaky = Limiter::with_clock(RatioBreaker::new(Share::percent(50), 20, HOUR), clock);
    // Work that was under way when a limit closed would be one too many, so these take turns.
    let turns = Mutex::new([Outcome::Failure, Outcome::Success].into_iter().cycle());
    vec![
        stepped(clock, "R1", "sliding: 120 in any 60 s, for 3 minutes", 360, THREE_MINUTES, &|| {
            sliding.try_acquire().is_ok()
        }),
        stepped(clock, "R2", "60,000 a minute, 100 settled at 500, for 170 s", 460, THREE_MINUTES, &|| {
            let _turn = turns.lock();
            tokens.cost(100).try_acquire().map(|estimate| estimate.settle(500)).is_ok()
        }),
        stepped(clock, "R3", "5 failures, then a probe after 1, 2, 4, 8 minutes", 9, (20, MINUTE), &|| {
            let _turn = turns.lock();
            probing.try_acquire().map(Attempt::failure).is_ok()
        }),
        stepped(clock, "R4", "ratio: every other fails, 10 of 20 start a pause", 19, THREE_MINUTES, &|| {
            let mut outcomes = turns.lock().expect("no panic");
            flaky
                .try_acquire()
                .map(|mut attempt| outcomes.next().map(|outcome| attempt.report(outcome)))
                .is_ok()
        }),
        adaptive(),
    ]
}
