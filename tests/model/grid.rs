//! A bucket at any rate, against exact fractions.

use std::time::Duration;

use catraca::*;

use super::figures::{CENTURY, Cost, DAY, Figure, Gap, earlier};

#[derive(Clone, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Timeline {
    count: Figure,
    period: Figure,
    burst: Figure,
    steps: Vec<(Time, Cost)>,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Time {
    #[cfg_attr(test, proptest(weight = 3))]
    Stands,
    #[cfg_attr(test, proptest(weight = 4))]
    Passes(Gap),
    GoesBack(u8),
}

pub fn gcra(timeline: &Timeline) {
    let (count, clock) = (timeline.count.up_to(1 << 40), ManualClock::new());
    let period = count + timeline.period.up_to(count.saturating_mul(365 * DAY).min(u64::MAX - count)) - 1;
    let burst = timeline.burst.up_to(((u128::from(CENTURY) * u128::from(count)) / u128::from(period)) as u64);
    let limiter =
        Limiter::with_clock(Gcra::new(Rate::new(count, Duration::from_nanos(period)), burst), &clock);
    let passes_at = |time, cost| {
        clock.set(Duration::from_nanos(time));
        limiter.cost(cost).check().is_ok()
    };
    // The model's times are in `count`ths of a nanosecond.
    let (tick, unit) = (i128::from(count), i128::from(period));
    let (mut now, mut wait, mut full_at) = (0, 0, 0);
    for (time, cost) in &timeline.steps {
        match *time {
            Time::Stands => {}
            Time::Passes(gap) => now = gap.after(now, wait),
            Time::GoesBack(choice) => now = earlier(now, choice),
        }
        clock.set(Duration::from_nanos(now));
        let remaining = limiter.remaining();
        assert!(passes_at(now, remaining) && !passes_at(now, remaining + 1));
        let cost = cost.given(remaining).clamp(1, burst);
        let after = full_at.max(i128::from(now) * tick) + i128::from(cost) * unit;
        let exact_wait = after - i128::from(burst) * unit - i128::from(now) * tick;
        match limiter.cost(cost).try_acquire() {
            Ok(_) => {
                assert!(exact_wait <= 4 * tick, "admitted {exact_wait}/{tick} ns early");
                full_at = after;
            }
            Err(refusal) => {
                wait = refusal.wait().unwrap().as_nanos() as u64;
                assert!(
                    (i128::from(wait) * tick - exact_wait).abs() <= 4 * tick,
                    "{wait} for {exact_wait}/{tick}"
                );
                assert!(
                    now + wait > 2 * CENTURY
                        || (!passes_at(now + wait - 1, cost) && passes_at(now + wait, cost))
                );
            }
        }
    }
}
