//! Who in a line is woken, how long each sleeps, and which places a waiter on several limits keeps.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use catraca::*;
use futures_util::FutureExt;

use crate::by_hand::Step::{self, Hopeless, Passed, Sleeps};
use crate::by_hand::{Silent, Waiter};
use crate::{HOUR, MILLI, SECOND, passes};

/// One unit a second, and none left.
fn drained<C: Clock>(burst: u64, clock: C) -> Limiter<Gcra, C> {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(1), burst), clock);
    bucket.cost(burst).try_acquire().unwrap();
    bucket
}

fn sleeps(seconds: u32) -> Step {
    Sleeps(Some(seconds * SECOND))
}

/// Whether a newcomer would pass at once.
fn is_open(claim: impl Claim) -> bool {
    claim.wait_timeout(Duration::ZERO).map(Settle::refund).is_ok()
}

/// The wait that a newcomer is told of.
fn told(claim: impl Claim<Label = ()>) -> Option<Duration> {
    let Err(WaitError::TimedOut(Some(refusal))) = claim.wait_timeout(Duration::ZERO) else { panic!() };
    refusal.wait()
}

#[test]
fn a_waiter_that_leaves_is_counted_no_longer_and_the_next_sets_an_earlier_timer() {
    let bucket = drained(5, Silent::default());
    let [large, mut next, last] = [5, 2, 3].map(|cost| Waiter::new(bucket.cost(cost)));
    assert_eq!((next.poll(), told(&bucket)), (sleeps(7), Some(11 * SECOND)));
    drop(large);
    assert_eq!((next.is_woken(), last.is_woken()), (true, false));
    assert_eq!((next.poll(), told(&bucket)), (sleeps(2), Some(6 * SECOND)));
}

#[test]
fn the_next_to_be_called_does_not_sleep_for_one_who_has_left_from_between() {
    let clock = Silent::default();
    let bucket = drained(9, &clock);
    let [_first, between, mut next, _last] = [3, 5, 1, 9].map(|cost| Waiter::new(bucket.cost(cost)));
    drop(between);
    clock.advance(3 * SECOND);
    assert_eq!(next.poll(), sleeps(1));
}

#[test]
fn those_behind_sleep_for_an_older_waiter_who_comes_from_another_line() {
    for is_in_front in [false, true] {
        let clock = Silent::default();
        let (bucket, other) = (drained(9, &clock), drained(99, &clock));
        let join = || Waiter::new(&bucket);
        let first = (!is_in_front).then(join);
        let mut older = Waiter::new(all((bucket.cost(5), other.cost(99))));
        let (_first, mut last) = (first.unwrap_or_else(join), join());
        other.reset();
        clock.advance(SECOND);
        assert!(matches!(older.poll(), Sleeps(_)));
        assert_eq!(last.poll(), sleeps(6), "{is_in_front}");
    }
}

#[test]
fn a_waiter_that_wakes_by_its_timer_does_not_wake_itself_and_sleeps_out_a_new_debt() {
    let clock = Silent::default();
    let bucket = drained(1, &clock);
    let mut waiter = Waiter::new(&bucket);
    clock.advance(SECOND);
    bucket.cost(5).charge().unwrap();
    assert_eq!(waiter.poll(), sleeps(5));
    clock.advance(5 * SECOND);
    assert_eq!((waiter.poll(), waiter.is_woken()), (Passed, false));
}

#[test]
fn in_a_line_that_does_not_move_all_but_the_first_look_less_and_less_often() {
    let clock = Silent::default();
    clock.advance(HOUR);
    let bucket = drained(1, &clock);
    let [mut first, mut second] = [0; 2].map(|_| Waiter::new(&bucket));
    let mut timers = Vec::new();
    for now in 1..=10 {
        clock.advance(SECOND);
        assert_eq!((passes(&bucket, 1), first.poll()), (1, sleeps(1)));
        timers.extend([3, 5, 10].contains(&now).then(|| second.poll()));
    }
    assert_eq!(timers, [2, 5, 10].map(sleeps));
}

#[test]
fn a_waiter_for_slots_is_woken_only_when_it_has_them_all_and_sleeps_again_if_they_are_taken() {
    let busy = Keyed::<u8, _>::new(InFlight::new(2), 9);
    let [one, two] = [0; 2].map(|_| busy.key(7).try_acquire().unwrap());
    let mut waiter = Waiter::new(busy.key(7).cost(2));
    drop(one);
    assert!(!waiter.is_woken());
    drop(two);
    let taken = busy.key(7).try_acquire().unwrap();
    assert_eq!((waiter.is_woken(), waiter.poll()), (true, Sleeps(None)));
    drop(taken);
    assert_eq!((waiter.is_woken(), waiter.poll()), (true, Passed));
}

#[test]
fn a_freed_slot_wakes_no_other_limiters_waiter() {
    let caps = [const { Limiter::new(InFlight::new(1)) }; 70];
    let mut held: Vec<_> = caps.iter().map(|cap| cap.try_acquire().unwrap()).collect();
    let waiters = caps.each_ref().map(Waiter::new);
    drop(held.remove(0));
    assert_eq!(waiters.iter().filter(|waiter| waiter.is_woken()).count(), 1);
}

#[test]
fn a_waiter_is_woken_to_give_up_when_an_adaptive_cap_shrinks_below_its_cost() {
    let cap = Limiter::new(Adaptive::new(1, 50));
    cap.restore(Status::new(10, 10, None), Duration::ZERO).unwrap();
    let slot = cap.try_acquire().unwrap();
    let mut waiter = Waiter::new(cap.cost(10));
    slot.failure();
    assert_eq!((waiter.is_woken(), waiter.poll()), (true, Hopeless));
}

#[test]
fn a_spent_budget_is_hopeless_at_once_though_another_member_has_a_line() {
    let (bucket, plan) = (drained(1, Silent::default()), Limiter::new(Budget::new(0)));
    let _ahead = Waiter::new(&bucket);
    assert!(matches!(all((&bucket, &plan)).wait(), Err(WaitError::Hopeless(_))));
}

#[test]
fn a_manual_clock_wakes_those_who_are_due_and_one_more() {
    let clock = ManualClock::new();
    let bucket = drained(1, &clock);
    let waiters = [0; 4].map(|_| Waiter::new(&bucket));
    clock.advance(2 * SECOND);
    assert_eq!(waiters.each_ref().map(Waiter::is_woken), [true, true, true, false]);
}

#[test]
fn a_called_waiter_that_is_dropped_by_a_panic_passes_its_turn_on() {
    let busy = Limiter::new(InFlight::new(1));
    let slot = busy.try_acquire().unwrap();
    let [called, mut next] = [0; 2].map(|_| Waiter::new(&busy));
    drop(slot);
    let panic = move || {
        let _called = called;
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(panic)).is_err());
    assert_eq!((next.is_woken(), next.poll()), (true, Passed));
}

#[test]
fn an_older_waiter_goes_before_one_who_is_called_and_has_yet_to_run() {
    let [narrow, wide] = [1, 2].map(|slots| Limiter::new(InFlight::new(slots)));
    let held = all((&narrow, wide.cost(2))).try_acquire().unwrap();
    let (mut older, _younger) = (Waiter::new(all((&narrow, &wide))), Waiter::new(wide.cost(2)));
    drop(held);
    assert_eq!(older.poll(), Passed);
}

#[test]
fn a_waiter_stays_in_its_line_until_it_is_called_there() {
    let clock = Silent::default();
    let (bucket, other) = (drained(1, &clock), drained(1, &clock));
    other.reset();
    let mut waiter = Waiter::new(all((&bucket, &other)));
    other.cost(99).charge().unwrap();
    assert_eq!(waiter.poll(), sleeps(1));
}

#[test]
fn a_waiter_keeps_its_unit_of_a_bucket_through_a_short_wait_for_another_and_not_a_long_one() {
    for (wait, is_kept) in [(SECOND + MILLI, true), (5 * SECOND, false)] {
        let clock = Silent::default();
        let (bucket, pause) = (drained(5, &clock), Limiter::with_clock(Breaker::new(1, wait), &clock));
        let mut waiter = Waiter::new(all((&bucket, &pause)));
        clock.advance(SECOND);
        pause.trip();
        assert_eq!((waiter.poll(), is_open(&bucket)), (Sleeps(Some(wait)), !is_kept));
        clock.advance(3 * SECOND / 2);
        assert_eq!(is_open(bucket.cost(2)), !is_kept);
    }
}

#[test]
fn a_waiter_keeps_its_place_on_a_narrow_cap_and_on_a_wide_one_only_once_it_has_come_back() {
    let [narrow, wide] = [1, 3].map(|slots| Limiter::new(InFlight::new(slots)));
    let (take_narrow, take_wide) = (|| narrow.try_acquire().unwrap(), || wide.cost(3).try_acquire().unwrap());
    let held = take_wide();
    let mut waiter = Waiter::new(all((&narrow, &wide)));
    let held = (drop(held), take_narrow()).1;
    assert_eq!((waiter.poll(), is_open(wide.cost(3))), (Sleeps(None), true));
    let held = (drop(held), take_wide()).1;
    assert_eq!((waiter.poll(), is_open(&narrow)), (Sleeps(None), false));
    let _held = (drop(held), take_narrow()).1;
    assert_eq!((waiter.poll(), is_open(wide.cost(3))), (Sleeps(None), false));
}

#[test]
fn a_newcomer_is_told_of_the_days_or_the_shortest_months_that_those_ahead_will_take() {
    for (rule, days) in [(Cycle::daily(1), 1 + 2), (Cycle::monthly(1, 1), 31 + 2 * 28)] {
        let plan = Limiter::with_clock(rule, Silent::default());
        plan.try_acquire().unwrap();
        let _ahead = [0; 2].map(|_| Waiter::new(&plan));
        assert_eq!(told(&plan), Some(days * 24 * HOUR));
    }
}

#[test]
fn a_late_timer_is_made_up_only_to_waiters_and_only_for_2_ms() {
    let after_a_late_timer = |time, is_waiter| {
        let clock = Silent::default();
        let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(5_000), 1), &clock);
        bucket.try_acquire().unwrap();
        let mut waiter = Waiter::new(&bucket);
        clock.advance(2 * MILLI);
        assert_eq!(waiter.poll(), Passed);
        clock.advance(time);
        let take =
            || if is_waiter { bucket.wait_timeout(Duration::ZERO).ok() } else { bucket.try_acquire().ok() };
        std::iter::from_fn(take).count()
    };
    let cases = [(Duration::ZERO, true), (Duration::ZERO, false), (2 * MILLI, true)];
    assert_eq!(cases.map(|(time, is_waiter)| after_a_late_timer(time, is_waiter)), [9, 1, 1]);
}

#[test]
fn one_wait_in_128_yields_before_it_passes() {
    let plan = Limiter::new(Budget::new(999));
    (0..256).for_each(|_| _ = plan.acquire_with(|_| std::future::pending::<()>()).now_or_never());
    assert_eq!(plan.spent(), 254);
}

#[test]
fn a_newcomer_to_a_sliding_window_is_told_when_the_unit_before_its_own_comes_back() {
    let clock = Silent::default();
    let window = Limiter::with_clock(SlidingWindow::new(Rate::per_minute(2)), &clock);
    window.try_acquire().unwrap();
    clock.advance(10 * SECOND);
    let _ahead = Waiter::new(window.cost(2));
    assert_eq!(told(&window), Some(60 * SECOND));
}

#[test]
fn the_next_waiter_is_woken_only_if_its_turn_has_come_nearer_by_over_a_microsecond() {
    for (nanos, is_woken) in [(1_000, false), (1_001, true)] {
        let bucket =
            Limiter::with_clock(Gcra::new(Rate::per_second(1_000_000_000), 9_000), Silent::default());
        let [permit, _] = [nanos, 9_000 - nanos].map(|cost| bucket.cost(cost).try_acquire().unwrap());
        let waiter = Waiter::new(bucket.cost(9_000));
        permit.refund();
        assert_eq!(waiter.is_woken(), is_woken);
    }
}

#[test]
fn an_older_waiter_does_not_count_younger_ones_when_it_picks_its_next_line() {
    let clock = Silent::default();
    let [first, short, long] = [99, 9, 9].map(|burst| drained(burst, &clock));
    let mut older = Waiter::new(all((first.cost(99), short.cost(2), long.cost(5))));
    let _younger = Waiter::new(short.cost(9));
    first.reset();
    assert_eq!(older.poll(), sleeps(5));
}

#[test]
fn a_waiter_keeps_its_unit_of_a_bucket_until_it_looks_again_at_a_line_whose_first_may_lapse() {
    let clock = Silent::default();
    let (bucket, other) = (drained(5, &clock), drained(9, &clock));
    let _never_polled = Waiter::new(&other);
    bucket.cost(99).charge().unwrap();
    let mut waiter = Waiter::new(all((bucket.cost(5), other.cost(9))));
    clock.advance(SECOND);
    bucket.reset();
    assert_eq!((waiter.poll(), is_open(&bucket)), (Sleeps(Some(SECOND + 2 * MILLI)), false));
}
