//! The interleavings of a few threads, up to a number of preemptions, on the crate's own code:
//! `RUSTFLAGS="--cfg catraca_loom" cargo test --test loom`

#![cfg(catraca_loom)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use catraca::*;
use loom::cell::UnsafeCell;
use loom::thread;

const MINUTE: Duration = Duration::from_secs(60);
type Time = Arc<ManualClock>;

/// From the first waiter on a manual clock, every such clock in the process looks for waiters when it moves. If that
/// began in the middle of another test, loom could not replay that test's runs.
fn wait_once() {
    static DONE: std::sync::Once = std::sync::Once::new();
    DONE.call_once(|| {
        loom::model(|| {
            let spent = limiter(window(1), &Time::default());
            assert_eq!(passes(&*spent), 1);
            let waiter = std::pin::pin!(spent.acquire_with(|_| std::future::pending::<()>()));
            assert!(waiter.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        });
    });
}

fn model(preemptions: usize, test: impl Fn(Time) + Send + Sync + 'static) {
    wait_once();
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    builder.check(move || test(Arc::default()));
}

const fn window(count: u64) -> FixedWindow {
    FixedWindow::new(Rate::per_minute(count))
}

/// Touches the word before any thread starts, as the modelled atomics need.
fn limiter<R: Rule>(rule: R, clock: &Time) -> Arc<Limiter<R, Time>> {
    let limiter = Arc::new(Limiter::with_clock(rule, clock.clone()));
    limiter.try_acquire().ok().refund();
    limiter.status();
    limiter
}

/// The smallest table, with keys 100 and up in all but `free` of its 16 slots.
fn table<R: Rule>(rule: R, clock: &Time, free: u64) -> Arc<StaticKeyed<u64, R, 1, Time>> {
    let table = Arc::new(StaticKeyed::with_clock(rule, clock.clone(), Seed::new(1)));
    table.reset_all();
    table.key(0).try_acquire().ok().refund();
    table.key(0).reset();
    (100..116 - free).for_each(|key| std::mem::forget(table.key(key).try_acquire().ok().unwrap()));
    table
}

fn race<A: 'static, B>(a: impl FnOnce() -> A + 'static, b: impl FnOnce() -> B) -> (A, B) {
    let (a, b) = (thread::spawn(a), b());
    (a.join().unwrap(), b)
}

fn passes(claim: impl Claim) -> u64 {
    claim.try_acquire().map(std::mem::forget).is_ok().into()
}

#[test]
fn of_three_racers_for_two_units_exactly_two_pass() {
    fn check<R: Rule>(rule: R) {
        model(3, move |clock| {
            let a = limiter(rule, &clock);
            let (b, c) = (a.clone(), a.clone());
            let (a, (b, c)) = race(move || passes(&*a), || race(move || passes(&*b), || passes(&*c)));
            assert_eq!(a + b + c, 2);
        });
    }
    check(Gcra::new(Rate::per_minute(7), 2));
    check(window(2));
    check(InFlight::new(2));
    check(Budget::new(2));
    check(Cycle::daily(2));
}

#[test]
fn of_three_racers_after_a_pause_exactly_two_probe() {
    model(3, |clock| {
        let a = limiter(Breaker::new(1, MINUTE).probes(2).doubling(9 * MINUTE), &clock);
        a.trip();
        clock.advance(MINUTE);
        let (b, c) = (a.clone(), a.clone());
        let (a, (b, c)) = race(move || passes(&*a), || race(move || passes(&*b), || passes(&*c)));
        assert_eq!(a + b + c, 2);
    });
}

#[test]
fn a_lapsed_probe_never_frees_its_successors_place() {
    model(4, |clock| {
        let breaker = limiter(Breaker::new(1, MINUTE).probes(1), &clock);
        breaker.trip();
        clock.advance(MINUTE);
        let probe = breaker.owned().try_acquire().unwrap();
        let next = || (clock.advance(MINUTE), passes(&*breaker)).1;
        assert_eq!((race(move || drop(probe), next).1, breaker.remaining()), (1, 0));
    });
}

#[test]
fn racing_outcomes_are_all_counted_in_a_run() {
    model(3, |clock| {
        let breaker = limiter(RatioBreaker::new(Share::percent(50), 4, MINUTE), &clock);
        let [a, b, c] = [0; 3].map(|_| breaker.owned().try_acquire().unwrap());
        race(move || a.failure(), || race(move || b.success(), || c.failure()));
        assert_eq!(breaker.remaining(), 0);
    });
}

#[test]
fn racing_failures_shrink_an_adaptive_cap_once_and_free_their_slots() {
    model(3, |clock| {
        let cap = limiter(Adaptive::new(1, 50), &clock);
        cap.restore(Status::new(20, 20, None), Duration::ZERO).unwrap();
        let [a, b, c] = [0; 3].map(|_| cap.owned().try_acquire().unwrap());
        race(move || a.failure(), || race(move || b.success(), || c.failure()));
        assert_eq!(cap.remaining(), 18);
    });
}

#[test]
fn a_refund_never_reaches_the_next_cycle() {
    model(4, |clock| {
        let plan = limiter(Cycle::daily(1), &clock);
        let permit = plan.owned().try_acquire().unwrap();
        let next = || (clock.advance(1_440 * MINUTE), passes(&*plan)).1;
        assert_eq!((race(move || permit.refund(), next).1, plan.remaining()), (1, 0));
    });
}

type Sliding = Arc<Limiter<SlidingWindow, Time>>;

/// A window with units in its ring and in its word, whose next charge begins a new segment.
fn sliding(count: u64, clock: &Time) -> (Sliding, Permit<Sliding>) {
    let window = limiter(SlidingWindow::new(Rate::per_minute(count)), clock);
    passes(&*window);
    clock.advance(MINUTE / 4);
    let permit = window.owned().try_acquire().unwrap();
    (window, permit)
}

#[test]
fn racers_across_a_sliding_windows_segments_count_each_unit_once() {
    for (count, passed) in [(3, 1), (4, 2)] {
        model(3, move |clock| {
            let (window, _) = sliding(count, &clock);
            let claim = window.owned();
            // So that a racer that stays in the old segment moves its end.
            clock.advance(Duration::from_millis(1));
            let late = || (clock.advance(MINUTE / 4), passes(&*window)).1;
            let (a, b) = race(move || passes(claim), late);
            assert_eq!((a + b, window.remaining()), (passed, 0));
            clock.advance(MINUTE / 2);
            assert_eq!(window.remaining(), 1);
        });
    }
}

#[test]
fn a_refund_finds_its_units_while_their_segment_moves_to_the_ring() {
    model(3, |clock| {
        let (window, permit) = sliding(9, &clock);
        clock.advance(MINUTE / 4);
        assert_eq!(race(move || permit.refund(), || passes(&*window)).1, 1);
        assert_eq!(window.remaining(), 7);
        clock.advance(MINUTE * 3 / 4);
        assert_eq!(window.remaining(), 8);
    });
}

#[test]
fn a_refund_is_not_lost_while_one_racer_helps_another_to_begin_a_segment() {
    model(3, |clock| {
        let (window, permit) = sliding(9, &clock);
        let (a, b) = (window.owned(), window.owned());
        clock.advance(MINUTE / 4);
        race(move || passes(a), || race(move || passes(b), || permit.refund()));
        assert_eq!(window.remaining(), 6);
    });
}

#[test]
fn a_reset_of_a_whole_table_is_not_lost_to_a_racers_charge() {
    model(2, |clock| {
        let plans = table(Budget::new(9), &clock, 16);
        plans.key(7).cost(5).try_acquire().unwrap();
        let claim = plans.owned().key(7);
        race(move || passes(claim), || plans.reset_all());
        assert!(plans.key(7).spent() <= 1);
    });
}

fn longer(step: i32) -> SlidingWindow {
    SlidingWindow::new(Rate::new(35, Duration::from_secs((100.0 * 1.2_f64.powi(step)) as u64)))
}

/// A window with one unit left, whose word and sixteen cells are all live.
fn full_ring(clock: &Time) -> Sliding {
    let window = limiter(SlidingWindow::new(Rate::per_minute(35)), clock);
    (0..17).for_each(|step| assert_eq!(passes(window.rule(longer(step)).cost(2)), 1));
    window
}

#[test]
fn a_reader_sees_no_extra_unit_while_a_full_ring_merges_its_oldest_segment() {
    let readers: [fn(Sliding) -> bool; 2] =
        [|window| window.remaining() > 1, |window| window.cost(2).check().is_ok()];
    for sees_two in readers {
        model(1, move |clock| {
            let window = full_ring(&clock);
            let read = window.clone();
            assert_eq!(race(move || sees_two(read), || passes(window.rule(longer(17)))), (false, 1));
        });
    }
}

#[test]
fn a_racer_gets_no_extra_unit_while_a_full_ring_merges_its_oldest_segment() {
    model(1, |clock| {
        let window = full_ring(&clock);
        let two = window.owned().cost(2);
        assert_eq!(race(move || passes(two), || passes(window.rule(longer(17)))), (0, 1));
    });
}

#[test]
fn a_sliding_window_that_is_shortened_during_a_charge_loses_no_unit_and_keeps_none_long() {
    model(2, |clock| {
        let (window, _) = sliding(9, &clock);
        clock.advance(MINUTE / 4);
        let claim = window.owned();
        race(move || passes(claim), || window.set_rule(SlidingWindow::new(Rate::per_second(9))));
        assert_eq!(window.remaining(), 6);
        clock.advance(Duration::from_millis(1_100));
        assert_eq!(window.remaining(), 9);
    });
}

#[test]
fn a_cut_that_restores_a_sliding_windows_word_hides_no_unit_from_a_charge_or_a_refund() {
    for is_refund in [false, true] {
        model(2, move |clock| {
            let window = limiter(SlidingWindow::new(Rate::per_minute(5)), &clock);
            let (permit, claim) = (window.owned().cost(2).try_acquire().unwrap(), window.owned().cost(2));
            clock.advance(MINUTE * 5 / 6);
            let same = window.clone();
            let charge_and_cut = move || {
                let passed = passes(same.cost(2));
                same.set_rule(SlidingWindow::new(Rate::new(5, MINUTE / 6)));
                passed
            };
            let (first, second) =
                race(charge_and_cut, || if is_refund { (permit.refund(), 0).1 } else { passes(claim) });
            assert_eq!(first + second, 1);
            assert!(matches!((is_refund, window.remaining()), (_, 1) | (true, 3)));
        });
    }
}

#[test]
fn a_sliding_window_that_is_reset_as_a_segment_begins_keeps_no_older_unit() {
    model(2, |clock| {
        let (window, _) = sliding(9, &clock);
        window.cost(2).try_acquire().unwrap();
        clock.advance(MINUTE / 4);
        let claim = window.owned();
        race(move || passes(claim), || window.reset());
        passes(&*window);
        assert!(matches!(window.remaining(), 7 | 8));
    });
}

/// loom finds some orders only when the reset is on the new thread, and some only when it is not.
#[test]
fn a_sliding_windows_reset_takes_effect_at_one_instant() {
    for (cost, is_reset_spawned) in [(8, false), (8, true), (2, false), (2, true)] {
        model(3, move |clock| {
            let (window, _) = sliding(9, &clock);
            let (claim, same) = (window.owned().cost(cost), window.clone());
            let (charge, reset) = (move || passes(claim), move || same.reset());
            let passed = if is_reset_spawned { race(reset, charge).1 } else { race(charge, reset).0 };
            // Only a charge that had room before the reset may have been forgiven by it.
            let used = 9 - window.remaining();
            assert!(used == cost * passed || (used, cost) == (0, 2), "{used} of {cost}");
        });
    }
}

#[test]
fn a_shorter_rule_reaches_the_earlier_units_though_a_racer_has_a_rule_of_its_own() {
    model(2, |clock| {
        let (window, _) = sliding(9, &clock);
        clock.advance(MINUTE / 4);
        let (same, own) = (window.clone(), SlidingWindow::new(Rate::per_minute(9)));
        race(move || same.set_rule(SlidingWindow::new(Rate::per_second(9))), || passes(window.rule(own)));
        clock.advance(Duration::from_millis(1_100));
        assert!(window.remaining() >= 8);
    });
}

#[test]
fn a_reset_of_a_table_of_sliding_windows_forgives_no_charge_that_it_made_room_for() {
    model(1, |clock| {
        let rule = SlidingWindow::new(Rate::per_minute(9));
        let windows = Arc::new(Keyed::<u64, _, _>::with_hasher(rule, 1, clock.clone(), Seed::new(1)));
        windows.reset_all();
        for _ in 0..2 {
            clock.advance(MINUTE / 4);
            passes(windows.key(7));
        }
        let eight = windows.owned().key(7).cost(8);
        let (passed, ()) = race(move || passes(eight), || windows.reset_all());
        assert_eq!(windows.key(7).remaining(), 9 - 8 * passed);
    });
}

#[test]
fn a_racer_who_helps_a_sliding_windows_reset_late_forgives_no_later_charge() {
    model(3, |clock| {
        let (window, _) = sliding(9, &clock);
        let helper = window.clone();
        let charge = || (clock.advance(MINUTE / 4), passes(&*window)).1;
        race(move || helper.remaining(), || (window.reset(), charge(), charge()));
        assert_eq!(window.remaining(), 7);
    });
}

/// Waits with a timer that never fires, so a wake-up that is lost is a deadlock, which loom reports.
fn woken<C: Claim>(claim: C) -> C::Permit {
    loom::future::block_on(claim.acquire_with(|_| std::future::pending::<()>())).ok().unwrap()
}

#[test]
fn a_freed_slot_reaches_each_of_two_waiters() {
    model(2, |clock| {
        let busy = limiter(InFlight::new(1), &clock);
        let (held, a, b) = (busy.try_acquire().unwrap(), busy.owned(), busy.owned());
        race(move || drop(woken(a)), || race(move || drop(woken(b)), || drop(held)));
        assert_eq!(busy.remaining(), 1);
    });
}

#[test]
fn a_waiter_that_is_cancelled_as_it_is_called_passes_its_turn_on() {
    model(2, |clock| {
        let busy = limiter(InFlight::new(1), &clock);
        let (held, behind) = (busy.owned().try_acquire().unwrap(), busy.owned());
        let mut first = Box::pin(busy.acquire_with(|_| std::future::pending::<()>()));
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        race(move || drop(woken(behind)), || race(move || drop(held), || drop(first)));
    });
}

#[test]
fn a_refund_a_reset_and_a_manual_clock_each_wake_a_waiter() {
    type Bucket = Arc<Limiter<Gcra, Time>>;
    let lifts: [fn(&Bucket, Permit<Bucket>, &Time); 3] =
        [|_, permit, _| permit.refund(), |bucket, _, _| bucket.reset(), |_, _, clock| clock.advance(MINUTE)];
    for lift in lifts {
        model(2, move |clock| {
            let bucket = limiter(Gcra::new(Rate::per_minute(1), 1), &clock);
            let (permit, claim) = (bucket.owned().try_acquire().unwrap(), bucket.owned());
            race(move || drop(woken(claim)), || lift(&bucket, permit, &clock));
            assert_eq!(bucket.remaining(), 0);
        });
    }
}

/// A rule is many atomics, so the runs with two preemptions are too many to make them all.
#[test]
fn a_new_rule_wakes_a_waiter() {
    for (preemptions, most_runs) in [(1, None), (2, Some(5_000))] {
        let mut builder = loom::model::Builder::new();
        (builder.preemption_bound, builder.max_branches, builder.max_permutations) =
            (Some(preemptions), 100_000, most_runs);
        // The count is only looked at so often.
        builder.checkpoint_interval = 1_000;
        builder.check(|| {
            let busy = limiter(InFlight::new(1), &Time::default());
            busy.set_rule(InFlight::new(2));
            busy.set_rule(InFlight::new(1));
            let (_held, claim) = (busy.try_acquire().unwrap(), busy.owned());
            race(move || drop(woken(claim)), || busy.set_rule(InFlight::new(2)));
        });
    }
}

#[test]
fn waiters_for_two_caps_in_opposite_orders_do_not_deadlock() {
    model(2, |clock| {
        let [a, b] = [0; 2].map(|_| limiter(InFlight::new(1), &clock));
        let held = all((&a, &b)).try_acquire().unwrap();
        let (one, other) = (all((a.owned(), b.owned())), all((b.owned(), a.owned())));
        race(move || drop(woken(one)), || drop((drop(held), woken(other))));
    });
}

#[test]
fn a_racer_with_an_older_reading_is_not_refused() {
    model(4, |clock| {
        let bucket = limiter(Gcra::new(Rate::per_minute(1), 2), &clock);
        let claim = bucket.owned();
        let late = || (clock.advance(Duration::from_secs(1)), passes(&*bucket)).1;
        assert_eq!(race(move || passes(claim), late), (1, 1));
    });
}

#[test]
fn a_buckets_refund_gives_back_nothing_that_has_refilled_though_racers_restore_its_word() {
    model(3, |clock| {
        let bucket = limiter(Gcra::new(Rate::per_minute(1), 6), &clock);
        let [first, second] = [1, 2].map(|cost| bucket.owned().cost(cost).try_acquire().unwrap());
        let restore = || {
            clock.advance(MINUTE);
            second.settle(0);
            passes(bucket.cost(2))
        };
        assert_eq!(race(move || first.refund(), restore).1, 1);
        // It cannot tell a stall after its swap from one before, and may lose the minute.
        assert!(matches!(bucket.remaining(), 3 | 4));
    });
}

#[test]
fn an_undo_in_a_panic_reads_no_clock_and_gives_back_nothing_that_has_gone_to_a_racer() {
    loom::thread_local!(static HAS_PANICKED: std::cell::Cell<bool> = false.into());
    /// Without a time it panics. A second panic would abort, so a later reading on that thread is only noted.
    struct Fragile(Option<Time>, Arc<AtomicBool>);
    impl Clock for Fragile {
        fn now_nanos(&self) -> u64 {
            self.1.fetch_or(HAS_PANICKED.with(|has| has.replace(self.0.is_none())), Relaxed);
            self.0.as_ref().map_or_else(|| resume_unwind(Box::new(())), Clock::now_nanos)
        }
    }
    model(2, |clock| {
        let (rule, is_read_again) = (Gcra::new(Rate::per_minute(1), 3), Arc::new(AtomicBool::new(false)));
        let bucket = Arc::new(Limiter::with_clock(rule, Fragile(Some(clock.clone()), is_read_again.clone())));
        bucket.try_acquire().unwrap().refund();
        let (earlier, claim, noted) =
            (bucket.owned().try_acquire().unwrap(), bucket.owned(), is_read_again.clone());
        let panics = move || {
            let table = StaticKeyed::<u8, _, 1, _>::with_clock(rule, Fragile(None, noted), Seed::new(1));
            catch_unwind(AssertUnwindSafe(|| passes(all((claim, table.key(1)))))).is_err()
        };
        let restore = || (earlier.refund(), clock.advance(MINUTE), passes(&*bucket)).2;
        assert_eq!(race(panics, restore), (true, 1));
        assert!(!is_read_again.load(Relaxed) && bucket.remaining() <= 2);
    });
}

#[test]
fn a_refund_never_reaches_a_new_window() {
    model(4, |clock| {
        let window = limiter(window(1), &clock);
        let permit = window.owned().try_acquire().unwrap();
        let next = || (clock.advance(MINUTE), passes(&*window)).1;
        assert_eq!(race(move || permit.refund(), next).1, 1);
        assert_eq!(window.remaining(), 0);
    });
}

#[test]
fn all_gives_back_exactly_what_it_took_when_it_loses_a_race() {
    model(4, |clock| {
        let (bucket, busy) =
            (limiter(Gcra::new(Rate::per_minute(1), 5), &clock), limiter(InFlight::new(5), &clock));
        let last = limiter(window(1), &clock);
        let claim = all((bucket.owned(), busy.owned(), last.owned()));
        let twin = claim.clone();
        let (a, b) = race(move || passes(claim), || passes(twin));
        assert_eq!((a + b, bucket.remaining(), busy.remaining()), (1, 4, 4));
    });
}

#[test]
fn an_outcome_neither_lifts_a_trip_nor_joins_the_next_streak() {
    for outcome in [Outcome::Success, Outcome::Failure] {
        model(4, move |clock| {
            let breaker = limiter(Breaker::new(3, MINUTE), &clock);
            breaker.try_acquire().unwrap().failure();
            let mut permit = breaker.owned().try_acquire().unwrap();
            let pause = || {
                breaker.trip();
                assert_eq!(breaker.check().unwrap_err().wait(), Some(MINUTE));
                clock.advance(MINUTE);
                (0..2).for_each(|_| breaker.try_acquire().unwrap().failure());
            };
            race(move || permit.report(outcome), pause);
            breaker.try_acquire().unwrap().failure();
            assert_eq!(breaker.remaining(), 0);
        });
    }
}

#[test]
#[allow(clippy::arc_with_non_send_sync, reason = "loom runs its threads on one")]
fn whoever_takes_a_freed_slot_sees_the_work_done_under_it() {
    model(4, |clock| {
        let (busy, work) = (limiter(InFlight::new(1), &clock), Arc::new(UnsafeCell::new(0)));
        let (slot, shared) = (busy.owned().try_acquire().unwrap(), work.clone());
        // SAFETY: the slot keeps the two apart, and loom checks that it does.
        let write = move || (shared.with_mut(|work| unsafe { *work = 1 }), drop(slot));
        let (_, seen) = race(write, || busy.try_acquire().map(|_slot| work.with(|work| unsafe { *work })));
        assert!(seen != Ok(0));
        assert_eq!(busy.remaining(), 1);
    });
}

#[test]
fn two_first_inserts_of_one_key_land_on_one_word() {
    for count in [1, 2] {
        model(3, move |clock| {
            let table = table(window(count), &clock, 0);
            clock.advance(MINUTE);
            let claim = table.owned().key(1);
            let (a, b) = race(move || passes(claim), || passes(table.key(1)));
            assert_eq!((a + b, table.live_keys(), table.key(1).remaining()), (count, 1, 0));
        });
    }
}

#[test]
fn reusing_a_slot_never_charges_the_wrong_key() {
    model(3, |clock| {
        let table = table(InFlight::new(2), &clock, 1);
        let (slot, again) = (table.owned().key(1).try_acquire().unwrap(), table.owned().key(1));
        let (old, new) = race(move || passes(again), || (drop(slot), passes(table.key(2))).1);
        assert_eq!((old + new, table.live_keys()), (1, 16));
        assert_eq!([1, 2].map(|key| table.key(key).remaining()), [old, new]);
    });
}

#[test]
fn a_charge_that_races_a_removal_counts_whole_or_not_at_all() {
    model(3, |clock| {
        let table = table(Budget::new(9), &clock, 2);
        let (permit, claim) =
            (table.owned().key(1).cost(4).try_acquire().unwrap(), table.owned().key(1).cost(2));
        let remove = || (table.remove(1), passes(table.key(2)));
        assert_eq!(race(move || passes(claim), remove), (1, (true, 1)));
        let spent = table.key(1).spent();
        permit.refund();
        assert!(matches!(spent, 0 | 2) && table.key(1).spent() == spent && table.key(2).spent() == 1);
    });
}

const fn bucket(per_second: u64, burst: u64) -> Gcra {
    Gcra::new(Rate::per_second(per_second), burst)
}

#[test]
fn a_charge_that_races_a_change_of_rate_is_counted_once_in_units() {
    for (used, rate) in [(0, 100), (4, 1)] {
        model(2, move |clock| {
            let limiter = limiter(bucket(10, 10), &clock);
            limiter.cost(used).try_acquire().unwrap();
            let claim = limiter.owned().cost(3);
            assert_eq!(race(move || passes(claim), || limiter.set_rule(bucket(rate, 10))).0, 1);
            assert_eq!(limiter.remaining(), 7 - used);
        });
    }
}

#[test]
fn a_reader_sees_the_same_units_at_every_step_of_a_change_of_rate() {
    model(2, |clock| {
        let limiter = limiter(bucket(10, 10), &clock);
        limiter.cost(4).try_acquire().unwrap();
        let reader = limiter.clone();
        assert_eq!(race(move || reader.remaining(), || limiter.set_rule(bucket(100, 10))).0, 6);
    });
}

/// Looks at a bucket with one unit used, while its rule goes from 2 a second to 3 and then 4.
fn during_two_changes(clock: &Time, look: fn(&Limiter<Gcra, Time>) -> bool) {
    let limiter = limiter(bucket(1, 1), clock);
    limiter.set_rule(bucket(2, 2));
    limiter.try_acquire().unwrap();
    let reader = limiter.clone();
    let change = || [3, 4].into_iter().for_each(|n| limiter.set_rule(bucket(n, n)));
    assert!(race(move || look(&reader), change).0);
}

#[test]
fn nobody_sees_half_a_rule_while_two_more_are_set() {
    model(1, |clock| {
        during_two_changes(&clock, |limiter| {
            [2, 3, 4].map(|n| bucket(n, n)).contains(&limiter.current_rule())
        })
    });
}

/// Each figure of each copy of the rule can be read old or new, which makes too many runs to try them all.
#[test]
fn in_the_first_20_000_runs_nobody_sees_a_word_in_another_rules_units_while_two_more_are_set() {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_permutations) = (Some(1), Some(20_000));
    builder.check(|| during_two_changes(&Time::default(), |limiter| (1..=3).contains(&limiter.remaining())));
}

#[test]
fn a_reader_that_is_two_changes_behind_sees_no_cycle_of_another_calendar() {
    /// One panic leaves a change in force, and its word not yet carried over.
    struct Fragile(AtomicBool);
    impl Clock for Fragile {
        fn now_nanos(&self) -> u64 {
            if self.0.swap(false, Relaxed) { resume_unwind(Box::new(())) } else { 0 }
        }
    }
    model(2, |_| {
        let clock = Arc::new(Fragile(AtomicBool::new(false)));
        let plan = Arc::new(Limiter::with_clock(Cycle::monthly(1, 1), clock.clone()));
        plan.set_rule(Cycle::monthly(2, 1));
        plan.try_acquire().unwrap();
        clock.0.store(true, Relaxed);
        assert!(catch_unwind(AssertUnwindSafe(|| plan.set_rule(Cycle::daily(3)))).is_err());
        let reader = plan.clone();
        let (status, ()) = race(move || reader.status(), || plan.set_rule(Cycle::daily(4)));
        assert_eq!(status.reset, Some(24 * 60 * MINUTE));
    });
}

#[test]
fn a_charge_that_has_lost_a_race_is_counted_once_in_units_while_two_rules_are_set() {
    /// Its next reading first runs a racer.
    #[derive(Default)]
    struct Hooked(std::sync::Mutex<Option<Box<dyn FnOnce() + Send>>>);
    impl Clock for Hooked {
        fn now_nanos(&self) -> u64 {
            let racer = self.0.lock().unwrap().take();
            racer.into_iter().for_each(|racer| racer());
            0
        }
    }
    model(3, |_| {
        let clock = Arc::new(Hooked::default());
        let limiter = Arc::new(Limiter::with_clock(bucket(10, 10), clock.clone()));
        let (racer, (send, changer)) = (limiter.clone(), std::sync::mpsc::channel());
        *clock.0.lock().unwrap() = Some(Box::new(move || {
            assert_eq!(passes(&*racer), 1);
            let change = move || [5, 100].into_iter().for_each(|rate| racer.set_rule(bucket(rate, 10)));
            send.send(thread::spawn(change)).unwrap();
        }));
        assert_eq!(passes(limiter.cost(3)), 1);
        changer.try_recv().unwrap().join().unwrap();
        assert_eq!(limiter.remaining(), 6);
    });
}

#[test]
fn two_racing_changes_leave_one_of_the_rules_and_carry_the_word_once_for_each() {
    model(3, |clock| {
        let limiter = limiter(bucket(1, 10), &clock);
        [2, 4].into_iter().for_each(|rate| limiter.set_rule(bucket(rate, 10)));
        limiter.cost(4).try_acquire().unwrap();
        let other = limiter.clone();
        let set = |limiter: &Limiter<_, _>, rate| {
            limiter.set_rule(bucket(rate, 10));
            assert_ne!(limiter.current_rule(), bucket(4, 10));
        };
        race(move || set(&other, 10), || set(&limiter, 100));
        assert!([bucket(10, 10), bucket(100, 10)].contains(&limiter.current_rule()));
        assert_eq!(limiter.remaining(), 6);
    });
}

#[test]
fn a_new_key_that_races_a_change_of_rate_is_carried_over() {
    model(2, |clock| {
        let table = table(bucket(10, 10), &clock, 16);
        let claim = table.owned().key(1).cost(3);
        assert_eq!(race(move || passes(claim), || table.set_rule(bucket(1, 10))).0, 1);
        assert_eq!(table.key(1).remaining(), 7);
    });
}

#[test]
fn a_pause_or_a_window_that_races_a_shorter_rule_is_cut_to_it() {
    let second = Duration::from_secs(1);
    model(4, move |clock| {
        let breaker = limiter(Breaker::new(1, MINUTE), &clock);
        // A probe that is dropped touches the count of cuts.
        breaker.trip();
        clock.advance(MINUTE);
        breaker.rule(Breaker::new(1, MINUTE).probes(1)).try_acquire().ok().refund();
        breaker.reset();
        let attempt = breaker.owned().try_acquire().unwrap();
        race(move || attempt.failure(), || breaker.set_rule(Breaker::new(1, second)));
        assert_eq!(breaker.check().unwrap_err().wait(), Some(second));
    });
    model(4, move |clock| {
        let window = limiter(window(1), &clock);
        let claim = window.owned();
        race(move || passes(claim), || window.set_rule(FixedWindow::new(Rate::per_second(1))));
        assert_eq!(window.check().unwrap_err().wait(), Some(second));
    });
}
