//! Costs that are known only afterwards.

use std::collections::VecDeque;
use std::time::Duration;

use catraca::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{HOUR, MILLI, MINUTE, SECOND, refusal, seeded};

const TOKENS: Gcra = Gcra::new(Rate::per_minute(60_000), 60_000);

/// The real units that a saturated caller gets in this time, when each estimate is settled after 5 s.
fn delivered(rule: impl Rule, estimate: u64, real: u64, time: Duration) -> u64 {
    let clock = ManualClock::new();
    let (tokens, mut out, mut delivered) = (Limiter::with_clock(rule, &clock), VecDeque::new(), 0);
    for now in (0..time.as_millis() as u32).step_by(10).map(|ms| ms * MILLI) {
        clock.set(now);
        while out.front().is_some_and(|(due, _)| *due <= now) {
            Settle::settle(out.pop_front().unwrap().1, real);
            delivered += real;
        }
        out.extend(std::iter::from_fn(|| {
            Some((now + 5 * SECOND, tokens.cost(estimate).try_acquire().ok()?))
        }));
    }
    delivered
}

#[test]
fn estimates_that_are_too_high_still_deliver_the_quota() {
    let tokens = delivered(TOKENS, 4_000, 500, 10 * MINUTE);
    assert!((570_000..=660_000).contains(&tokens), "{tokens}");
    // A window has no more room than its count, and the estimates that are out take two fifths of that.
    let tokens = delivered(SlidingWindow::new(TOKENS.rate()), 4_000, 500, 10 * MINUTE);
    assert!((360_000..=600_000).contains(&tokens), "{tokens}");
}

#[test]
fn estimates_that_are_too_low_are_paid_for() {
    let tokens = delivered(TOKENS, 500, 2_000, HOUR);
    assert!(tokens.abs_diff(3_600_000) <= 108_000, "{tokens}");
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Each step waits, takes an estimate, and settles one of those that are out.
    #[test]
    fn real_units_stay_within_a_bucket_while_no_estimate_is_too_low(
        (count, burst) in (1..9_u64, 4..20_u64),
        steps in vec((0..900_u32, 1..5_u64, 0..5_u64, 0..6_usize), 1..150),
    ) {
        let clock = ManualClock::new();
        let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(count), burst), &clock);
        // Each admission's millisecond, its real units, and the unused units that were out before it.
        let (mut out, mut log, mut now) = (Vec::new(), Vec::new(), 0);
        for (gap, estimate, real, which) in steps {
            now += u64::from(gap / 300 * gap);
            clock.set(Duration::from_millis(now));
            if let Ok(permit) = bucket.cost(estimate).try_acquire() {
                log.push((now, real.min(estimate), out.iter().map(|(_, _, unused)| unused).sum::<u64>()));
                out.push((permit, real.min(estimate), estimate - real.min(estimate)));
            }
            if which < out.len() {
                let (permit, real, _) = out.remove(which);
                permit.settle(real);
            }
        }
        for (first, (from, _, unused)) in log.iter().enumerate() {
            let mut units = 0;
            for (to, real, _) in &log[first..] {
                units += real;
                prop_assert!(units * 1_000 <= (burst + unused) * 1_000 + count * (to - from));
            }
        }
    }
}

#[test]
fn a_debt_that_outlives_its_window_is_charged_to_the_next() {
    let clock = ManualClock::new();
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_minute(10)), &clock);
    let (low, high) = (window.cost(2).try_acquire().unwrap(), window.cost(8).try_acquire().unwrap());
    clock.advance(MINUTE);
    low.settle(15);
    high.settle(0);
    assert_eq!((refusal(&window), window.status().debt), ((Reason::Window, Some(MINUTE)), 3));
}

#[test]
fn a_debt_of_any_size_saturates_and_no_refund_pays_it() {
    fn check(rule: impl Rule, lasts: Option<Duration>) {
        let limiter = Limiter::with_clock(rule, ManualClock::new());
        let permit = limiter.cost(limiter.remaining()).try_acquire().ok().unwrap();
        (0..3).for_each(|_| limiter.cost(u64::MAX).charge().unwrap());
        assert_eq!(limiter.status().reset, lasts);
        permit.refund();
        assert_eq!(limiter.remaining(), 0);
    }
    let century = 36_600 * 24 * HOUR;
    check(Gcra::new(Rate::per_second(7), 7), Some(century));
    check(Gcra::new(Rate::per_second(1_000_000_000), 9), Some(century));
    check(Gcra::new(Rate::new(1, century / 100), 1), Some(century));
    check(FixedWindow::new(Rate::per_minute(1_000_000)), Some(MINUTE));
    check(SlidingWindow::new(Rate::per_minute(1_000_000)), Some(MINUTE));
    check(Budget::new(10_000_000_000_000), None);
    check(Cycle::daily(1_000_000_000_000), Some(24 * HOUR));
}

#[test]
fn a_charge_fails_only_on_a_full_table_and_reaches_the_other_members() {
    let (table, plan) = (Keyed::<u64, _>::new(Budget::new(1), 1), Limiter::new(Budget::new(1)));
    (0..99).for_each(|key| drop(table.key(key).try_acquire()));
    let busy = Limiter::new(InFlight::new(1));
    let full = all((&busy, table.key(100), plan.cost(5))).charge().unwrap_err();
    assert_eq!((full.reason(), full.index(), plan.spent(), busy.remaining()), (Reason::TableFull, 1, 5, 1));
    assert_eq!((table.key(0).cost(9).charge(), table.key(100).cost(0).charge()), (Ok(()), Ok(())));
}

#[test]
fn a_part_settles_with_its_whole() {
    let route = Limiter::with_clock(FixedWindow::new(Rate::per_minute(100)), ManualClock::new());
    let route = route.partition(Share::percent(10));
    route.part().cost(8).try_acquire().unwrap().settle(3);
    assert_eq!((route.part().remaining(), route.whole().remaining()), (7, 97));
    route.part().try_acquire().unwrap().settle(20);
    assert_eq!((route.part().remaining(), route.whole().remaining()), (0, 77));
}

#[test]
fn up_to_takes_what_there_is_or_gives_the_refusal_of_one_unit() {
    let (bucket, plan) = (Limiter::with_clock(TOKENS, ManualClock::new()), Limiter::new(Budget::new(900)));
    assert_eq!([0, 7].map(|most| bucket.try_acquire_up_to(most).unwrap().0), [0, 7]);
    let (granted, permits) = all((&bucket, &plan)).try_acquire_up_to(u64::MAX).unwrap();
    permits.settle(93);
    assert_eq!((granted, plan.spent(), bucket.try_acquire_up_to(u64::MAX).unwrap().0), (900, 93, 59_900));
    assert_eq!(bucket.try_acquire_up_to(50).unwrap_err().wait(), Some(MILLI));
    assert_eq!(all((&plan, &plan)).try_acquire_up_to(u64::MAX).unwrap().0, 403);
}

#[test]
fn racers_for_all_there_is_share_exactly_that() {
    let plan = Limiter::new(Budget::new(1_000_003));
    let take = || std::iter::from_fn(|| Some(plan.try_acquire_up_to(17).ok()?.0)).sum::<u64>();
    let taken =
        std::thread::scope(|scope| [0; 4].map(|_| scope.spawn(take)).map(|racer| racer.join().unwrap()));
    assert_eq!(taken.iter().sum::<u64>(), 1_000_003);
}
