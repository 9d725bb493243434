//! A claim's own rule, and a store's new one.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use catraca::*;

use crate::model::oracle::drive::Racer;
use crate::{HOUR, MILLI, MINUTE, NANO, SECOND, passes, refusal};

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

const fn bucket(per_second: u64, burst: u64) -> Gcra {
    Gcra::new(Rate::per_second(per_second), burst)
}

#[test]
fn the_tour_of_changing_a_rule() -> Result<(), Refusal> {
    static SENDS: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_hour(1), 1));
    SENDS.try_acquire()?;
    SENDS.set_rule(Gcra::new(Rate::per_second(100), 100));
    assert_eq!(SENDS.current_rule().burst(), 100);
    SENDS.cost(99).try_acquire()?;

    let accounts: Keyed<u64, Budget> = Keyed::new(Budget::new(5), 1_000);
    accounts.set_rule(Budget::new(9));
    accounts.key(7).rule(Budget::new(50)).try_acquire()?;
    assert_eq!((accounts.current_rule(), accounts.key(7).remaining()), (Budget::new(9), 8));
    accounts.reset_all();
    assert_eq!(accounts.live_keys(), 0);
    Ok(())
}

#[test]
fn an_empty_bucket_that_is_slowed_stays_empty() {
    let limiter = Limiter::with_clock(bucket(100, 100), ManualClock::new());
    limiter.cost(100).try_acquire().unwrap();
    limiter.set_rule(bucket(10, 100));
    assert_eq!((limiter.remaining(), refusal(&limiter).1), (0, Some(100 * MILLI)));
}

#[test]
fn a_buckets_used_units_carry_over_between_any_two_rates_up_to_the_new_burst() {
    let rates = [Rate::per_hour(1), Rate::per_second(3), Rate::per_second(7), Rate::per_second(10 << 20)];
    let clock = ManualClock::new();
    for start in 0..50 {
        clock.advance(start * 7 * MILLI / 3);
        let limiter = Limiter::with_clock(bucket(64, 100), &clock);
        for (used, rate) in (1..40).zip(rates.into_iter().cycle()) {
            limiter.try_acquire().unwrap();
            limiter.set_rule(Gcra::new(rate, 100));
            assert_eq!(limiter.remaining(), 100 - used, "{rate}");
        }
        limiter.set_rule(bucket(1, 10));
        assert_eq!(refusal(&limiter).1, Some(SECOND));
    }
}

#[test]
fn a_window_or_a_pause_ends_no_later_than_a_new_one_would_and_counts_and_slots_stay() {
    let clock = ManualClock::new();
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_hour(5)), &clock);
    let (breaker, busy) =
        (Limiter::with_clock(Breaker::new(1, HOUR), &clock), Limiter::new(InFlight::new(5)));
    let (_, attempt, slots) = all((window.cost(5), &breaker, busy.cost(5))).try_acquire().unwrap();
    attempt.failure();
    clock.advance(SECOND);
    for span in [MINUTE, HOUR] {
        window.set_rule(FixedWindow::new(Rate::new(7, span)));
        breaker.set_rule(Breaker::new(1, span));
        assert_eq!(
            (window.remaining(), refusal(window.cost(3)).1, refusal(&breaker).1),
            (2, Some(MINUTE), Some(MINUTE))
        );
    }
    busy.set_rule(InFlight::new(2));
    assert_eq!(busy.remaining(), 0);
    drop(slots);
    assert_eq!(busy.remaining(), 2);
}

#[test]
fn setting_the_rule_that_is_there_changes_nothing() {
    let limiter = Limiter::with_clock(bucket(2, 2), ManualClock::new());
    let permit = limiter.rule(Gcra::new(Rate::per_hour(1), 1)).try_acquire().unwrap();
    (0..3).for_each(|_| limiter.set_rule(Gcra::new(Rate::per_minute(120), 2)));
    assert_eq!(refusal(limiter.cost(2)).1, Some(HOUR));
    permit.refund();
    assert_eq!(limiter.remaining(), 2);
}

#[test]
fn a_refund_is_honoured_after_a_change_that_left_its_charge_as_it_was_and_not_otherwise() {
    let clock = ManualClock::new();
    for (rule, remaining) in [(bucket(1, 9), 6), (bucket(100, 9), 5)] {
        let limiter = Limiter::with_clock(bucket(1, 1), &clock);
        let permit = limiter.try_acquire().unwrap();
        limiter.set_rule(rule);
        limiter.cost(3).try_acquire().unwrap();
        permit.refund();
        assert_eq!(limiter.remaining(), remaining);
    }
    // In the second, a later window ends just where the permit's would have.
    for period in [MINUTE, 30 * SECOND] {
        let window = Limiter::with_clock(FixedWindow::new(Rate::per_minute(1)), &clock);
        let permit = window.try_acquire().unwrap();
        window.set_rule(FixedWindow::new(Rate::new(9, period)));
        clock.advance(30 * SECOND);
        window.cost(3).try_acquire().unwrap();
        permit.refund();
        assert_eq!(window.remaining(), 6);
    }
}

#[test]
fn a_partition_changes_both_rules_or_neither() {
    let split = Keyed::<u8, _>::new(InFlight::new(20), 9).partition(Share::percent(10));
    let _slot = split.part().key(1).try_acquire().unwrap();
    let left =
        || (split.current_rule().slots(), split.part().key(1).remaining(), split.whole().key(1).remaining());
    assert_eq!((split.set_rule(InFlight::new(50)), left()), (Ok(()), (50, 4, 49)));
    assert!(split.set_rule(InFlight::new(9)).unwrap_err().to_string().contains("share"));
    assert_eq!(left(), (50, 4, 49));
}

#[test]
fn a_store_that_is_partitioned_after_a_change_shares_its_new_rule() {
    let busy = Limiter::new(InFlight::new(20));
    busy.set_rule(InFlight::new(50));
    assert_eq!(busy.partition(Share::percent(10)).part().remaining(), 5);
}

#[test]
fn reset_all_resets_every_key_of_both_sides_and_starts_a_budgets_next_cycle() {
    let split =
        Keyed::<u8, _, _>::with_clock(bucket(1, 2), 99, ManualClock::new()).partition(Share::percent(50));
    let plans = Keyed::<u8, _>::new(Budget::new(1), 99);
    let take_all =
        || (0..99).map(|key| all((split.part().key(key), plans.key(key))).try_acquire().unwrap().1);
    let permits: Vec<_> = take_all().collect();
    split.set_rule(bucket(2, 2)).unwrap();
    split.reset_all();
    plans.reset_all();
    assert_eq!((split.live_keys(), take_all().count()), (0, 99));
    permits.into_iter().for_each(Permit::refund);
    assert_eq!(plans.live_keys(), 99);
}

#[test]
fn a_decision_that_a_change_interrupts_is_made_again_under_the_new_rule() {
    let (limiter, is_first) = (Limiter::with_clock(bucket(100, 100), ManualClock::new()), Cell::new(true));
    let change = Racer(|| _ = is_first.take().then(|| limiter.set_rule(bucket(10, 100))));
    all((limiter.cost(60), &Limiter::with_clock(bucket(1, 1), change))).try_acquire().unwrap();
    assert_eq!(limiter.remaining(), 40);
}

#[test]
fn a_decision_that_interrupts_a_change_finds_its_key_carried_over() {
    struct Interrupting;
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    static TABLE: StaticKeyed<u8, Gcra, 9, Interrupting> =
        StaticKeyed::with_clock(bucket(100, 100), Interrupting, Seed::new(1));
    impl Clock for Interrupting {
        fn now_nanos(&self) -> u64 {
            if IS_ARMED.swap(false, SeqCst) {
                assert_eq!(TABLE.current_rule(), bucket(10, 100));
                assert!(
                    (0..9).all(
                        |key| TABLE.key(key).remaining() == 40 && passes(TABLE.key(key).cost(30), 2) == 1
                    )
                );
                TABLE.set_rule(bucket(7, 100));
            }
            0
        }
    }
    (0..9).for_each(|key| drop(TABLE.key(key).cost(60).try_acquire()));
    IS_ARMED.store(true, SeqCst);
    TABLE.set_rule(bucket(10, 100));
    assert_eq!(TABLE.current_rule(), bucket(7, 100));
    assert!((0..9).all(|key| TABLE.key(key).remaining() == 10));
}

/// Does `work` while two threads keep setting other rates.
fn while_rates_change<T>(set_rate: impl Fn(u64) + Sync, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for rates in [[1_000, 2], [5, 100]] {
            let changes = rates.into_iter().cycle().take(1_000_000).take_while(|_| !is_done.load(SeqCst));
            scope.spawn(|| changes.for_each(&set_rate));
        }
        let result = work();
        is_done.store(true, SeqCst);
        result
    })
}

fn sum_of_two_threads(work: impl Fn() -> u64 + Sync) -> u64 {
    thread::scope(|scope| [scope.spawn(&work), scope.spawn(&work)].map(|thread| thread.join().unwrap()))
        .iter()
        .sum()
}

#[test]
fn slow_while_time_stands_still_racing_changes_of_rate_neither_give_nor_take_a_unit() {
    const KEYS: u64 = 2_000;
    let table = Keyed::<u64, _, _>::with_clock(bucket(1, 50), KEYS as usize, ManualClock::new());
    let flood = || (0..30 * KEYS).map(|n| passes(table.key(n / 5 % KEYS), 1)).sum();
    let admitted = while_rates_change(|rate| table.set_rule(bucket(rate, 50)), || sum_of_two_threads(flood));
    assert_eq!(admitted, 50 * KEYS);
}

#[test]
fn slow_racing_changes_of_rate_never_hide_a_tables_one_idle_slot() {
    let table = StaticKeyed::<u64, _, 1, _>::with_clock(bucket(1, 1), ManualClock::new(), Seed::new(1));
    (0..15).for_each(|key| assert_eq!(passes(table.key(key), 1), 1));
    let set_rate = |rate| table.set_rule(bucket(rate, 1));
    let take_it =
        || (15..50_015).map(|key| (passes(table.key(key), 1), table.key(key).reset()).0).sum::<u64>();
    assert_eq!(while_rates_change(set_rate, take_it), 50_000);
    let see_it = || (0..200_000).map(|n| table.key(u64::MAX - n).remaining()).sum();
    assert_eq!(while_rates_change(set_rate, || sum_of_two_threads(see_it)), 400_000);
}

#[test]
fn slow_racing_changes_of_rate_never_hide_a_buckets_last_unit() {
    let limiter = Limiter::with_clock(bucket(1, 2), ManualClock::new());
    limiter.try_acquire().unwrap();
    let see_it = || (0..500_000).filter(|_| limiter.check().is_ok()).count() as u64;
    let seen = while_rates_change(|rate| limiter.set_rule(bucket(rate, 2)), || sum_of_two_threads(see_it));
    assert_eq!(seen, 1_000_000);
}

#[test]
fn a_permit_from_another_rate_is_not_refunded_though_the_change_left_the_bucket_full_at_the_same_time() {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(2), 2), ManualClock::new());
    let old = bucket.cost(2).try_acquire().unwrap();
    bucket.set_rule(Gcra::new(Rate::per_second(1), 1));
    let deeper = bucket.rule(Gcra::new(Rate::per_second(1), 3));
    assert_eq!(passes(deeper, 9), 2);
    old.refund();
    assert_eq!(deeper.remaining(), 0);
}

#[test]
fn a_rule_that_is_set_is_given_back_as_it_was_written() {
    let (limiter, limit) = (Limiter::new(bucket(1, 1)), Rate::per_minute(120));
    let limits = [Gcra::at_most(limit, 20), bucket(2, 2)]
        .map(|rule| (limiter.set_rule(rule), limiter.current_rule().limit()).1);
    assert_eq!(limits, [Some(limit), None]);
}

#[test]
fn the_last_nanosecond_of_a_unit_is_carried_over_too() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(bucket(1, 1), &clock);
    limiter.try_acquire().unwrap();
    clock.advance(SECOND - NANO);
    limiter.set_rule(Gcra::new(Rate::per_hour(1), 1));
    assert_eq!(refusal(&limiter).1, Some(3_600 * NANO));
}

#[test]
fn a_change_forgives_nothing_of_a_bucket_that_owes_past_its_clocks_292nd_year() {
    let (clock, year) = (ManualClock::new(), 366 * 24 * HOUR);
    clock.set(249 * year);
    let (limiter, table) =
        (Limiter::with_clock(bucket(1, 1), &clock), Keyed::<u8, _, _>::with_clock(bucket(1, 1), 9, &clock));
    all((limiter.cost(u64::MAX), table.key(1).cost(u64::MAX))).charge().unwrap();
    for rule in [bucket(2, 2), bucket(3, 3)] {
        limiter.set_rule(rule);
        table.set_rule(rule);
        assert_eq!([limiter.remaining(), table.key(1).remaining()], [0, 0]);
        all((limiter.cost(u64::MAX), table.key(1).cost(u64::MAX))).charge().unwrap();
        assert!(refusal(&limiter).1.unwrap() >= 99 * year);
    }

    let deep = Limiter::with_clock(bucket(1, 1), &clock);
    deep.set_rule(Gcra::new(Rate::new(1, year), 90));
    assert!((40..=90).contains(&passes(&deep, 200)));
}

#[test]
fn a_changed_table_counts_a_keys_earlier_segments() {
    let clock = ManualClock::new();
    let table = Keyed::<u8, _, _>::with_clock(SlidingWindow::new(Rate::per_minute(5)), 1_000, &clock);
    table.set_rule(SlidingWindow::new(Rate::per_minute(10)));
    let admitted = [(); 3].map(|()| (passes(table.key(1), 4), clock.advance(10 * SECOND)).0);
    assert_eq!(admitted, [4, 4, 2]);
}

#[test]
fn a_check_on_a_changed_table_sees_that_it_is_full() {
    let table = Keyed::<u32, _>::new(Budget::new(1), 1);
    table.set_rule(Budget::new(2));
    (0..1_000).for_each(|key| _ = passes(table.key(key), 1));
    assert_eq!(table.key(1_000).check().unwrap_err().reason(), Reason::TableFull);
}

#[test]
fn a_sliding_window_on_an_old_clock_keeps_its_units_through_its_first_change() {
    let clock = ManualClock::new();
    clock.set(249 * 366 * 24 * HOUR);
    let window = Limiter::with_clock(SlidingWindow::new(Rate::per_minute(5)), &clock);
    window.cost(3).try_acquire().unwrap();
    window.set_rule(SlidingWindow::new(Rate::per_minute(10)));
    assert_eq!(window.remaining(), 7);
}
