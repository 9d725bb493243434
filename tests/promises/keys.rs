//! The table.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use catraca::*;

use crate::{HOUR, MINUTE, passes, refusal};

const ONCE: FixedWindow = FixedWindow::new(Rate::per_minute(1));

/// Each turn fills the table with new keys of one pattern, in the slots that the last turn's left idle.
fn holds(keys: u64, turns: u64) {
    let clock = ManualClock::new();
    let table = Keyed::<u64, _, _>::with_hasher(ONCE, keys as usize, &clock, Seed::new(keys.into()));
    let patterns: [fn(u64) -> u64; 4] =
        [|n| n, |n| n << 32, |n| n * 4_096, |n| fastrand::Rng::with_seed(n).u64(..)];
    for (turn, pattern) in (0..turns).zip(patterns.into_iter().cycle()) {
        let admitted = (turn * keys..).take(keys as usize).map(|n| passes(table.key(pattern(n)), 2));
        assert!(admitted.into_iter().all(|admitted| admitted == 1), "{keys} keys, turn {turn}");
        assert_eq!(table.live_keys() as u64, keys);
        clock.advance(MINUTE);
    }
}

#[test]
fn a_table_holds_the_keys_that_it_was_made_for_however_often_it_is_reused() {
    (1..=40).chain([100, 1_000]).for_each(|keys| holds(keys, 8));
}

#[test]
fn slow_a_larger_table_holds_its_keys_too() {
    holds(1_000, 400);
    holds(100_003, 8);
}

#[test]
#[ignore = "takes a release build: cargo test --release -- --ignored"]
fn a_table_holds_ten_million_keys() {
    holds(10_000_000, 4);
}

#[test]
fn a_table_stays_whole_when_keys_come_and_go_one_at_a_time() {
    let (table, mut random) = (Keyed::<u64, _>::new(InFlight::new(1), 500), fastrand::Rng::with_seed(3));
    let mut held: Vec<_> = (0..500).map(|key| table.key(key).try_acquire().unwrap()).collect();
    for key in 500..20_000 {
        drop(held.swap_remove(random.usize(..500)));
        held.push(table.key(key).try_acquire().unwrap());
    }
    assert_eq!(table.live_keys(), 500);
}

/// Fills a table to a quarter past its capacity with half of the keys that come, after so many that all go at once. Gives
/// how many of those and of later keys find no room.
fn refused_while_half_stay(rule: impl Rule, gone_before: u64) -> usize {
    let table = Keyed::<u64, _, _>::with_hasher(rule, 20_000, ManualClock::new(), Seed::new(1));
    let (mut random, mut held) = (fastrand::Rng::with_seed(1), Vec::new());
    let is_refused = |key: &u64| {
        let Ok(permit) = table.key(*key).try_acquire() else { return true };
        if *key >= gone_before && held.len() < 25_000 && random.bool() {
            held.push(permit)
        } else {
            permit.refund()
        }
        false
    };
    (0..gone_before + 200_000).filter(is_refused).count()
}

#[test]
fn slow_a_new_or_a_well_used_table_has_room_to_spare_though_keys_come_and_go() {
    let refused = [0, 100_000]
        .map(|gone| [refused_while_half_stay(InFlight::new(1), gone), refused_while_half_stay(ONCE, gone)]);
    assert_eq!(refused, [[0; 2]; 2]);
}

#[test]
fn a_static_table_holds_its_keys_and_has_as_many_slots_as_its_size_says() {
    fn slots<const N: usize>() -> usize {
        let table = StaticKeyed::<usize, _, N, _>::with_clock(ONCE, ManualClock::new(), Seed::new(N as u128));
        assert!((0..N).all(|key| passes(table.key(key), 2) == 1));
        (N..20 * N + 99).for_each(|key| drop(table.key(key).try_acquire()));
        table.live_keys()
    }
    assert_eq!(
        [slots::<1>(), slots::<7>(), slots::<8>(), slots::<23>(), slots::<500>()],
        [16, 16, 32, 48, 1_008]
    );
}

#[test]
fn a_full_table_refuses_new_keys_and_takes_them_again_with_no_sweep() {
    let clock = ManualClock::new();
    let table = Keyed::<u64, _, _>::with_clock(FixedWindow::new(Rate::per_minute(2)), 1_000, &clock);
    (0..20_000).for_each(|key| drop(table.key(key).try_acquire()));
    let stranger = table.key(u64::MAX);
    assert_eq!((refusal(stranger), stranger.remaining()), ((Reason::TableFull, None), 0));
    assert_eq!(stranger.check().unwrap_err().retry_after_secs(), Some(1));
    assert_eq!(refusal(stranger.cost(3)).0, Reason::TooLarge);
    assert_eq!(passes(table.key(0), 2), 1);
    clock.advance(MINUTE);
    assert!((20_000..21_000).all(|key| passes(table.key(key), 3) == 2));
}

#[test]
fn a_key_under_its_own_longer_rule_is_not_forgotten() {
    let clock = ManualClock::new();
    let table = Keyed::<u64, _, _>::with_clock(ONCE, 10, &clock);
    let hourly = table.key(0).rule(FixedWindow::new(Rate::per_hour(1)));
    assert_eq!(passes(hourly, 2), 1);
    clock.advance(2 * MINUTE);
    (1..2_000).for_each(|key| drop(table.key(key).try_acquire()));
    assert_eq!(refusal(hourly).1, Some(HOUR - 2 * MINUTE));
}

#[test]
fn a_permit_held_through_a_flood_touches_no_other_key() {
    let clock = ManualClock::new();
    let windows = Keyed::<u64, _, _>::with_clock(ONCE, 10, &clock);
    let slots = Keyed::<u64, _, _>::with_clock(InFlight::new(1), 10, &clock);
    let permits = all((windows.key(0), slots.key(0))).try_acquire().unwrap();
    clock.advance(MINUTE);
    (1..2_000).for_each(|key| drop(windows.key(key).try_acquire()));
    let _held: Vec<_> = (1..2_000).map(|key| slots.key(key).try_acquire()).collect();
    let live = (windows.live_keys(), slots.live_keys());
    assert!(!slots.remove(0));
    permits.refund();
    assert_eq!((windows.live_keys(), slots.live_keys() + 1), live);
    assert_eq!(slots.key(0).remaining(), 1);
}

#[test]
fn a_budgets_refund_does_not_reach_a_later_cycle_through_a_reused_slot() {
    let table = StaticKeyed::<u64, _, 1>::new(Budget::new(1), Seed::new(1));
    let permit = table.key(0).try_acquire().unwrap();
    table.key(0).reset();
    (1..=16).for_each(|key| table.key(key).set_spent(1).unwrap());
    assert_eq!(table.key(0).set_spent(1).unwrap_err().reason(), Reason::TableFull);
    assert_eq!((table.key(0).set_spent(0), table.key(0).spent()), (Ok(()), 0));
    table.key(1).set_spent(0).unwrap();
    assert_eq!(passes(table.key(0), 2), 1);
    permit.refund();
    assert_eq!(table.key(0).spent(), 1);
}

#[test]
fn a_first_request_that_is_interrupted_by_another_lands_on_the_same_word() {
    /// A new key's first reading is taken while its slot is tentative. Two more requests run inside it, one
    /// in the other, so the last meets both a tentative slot and an overruled one.
    struct Interrupting(AtomicU64);
    const THRICE: FixedWindow = FixedWindow::new(Rate::per_minute(3));
    static TABLE: StaticKeyed<u8, FixedWindow, 1, Interrupting> =
        StaticKeyed::with_clock(THRICE, Interrupting(AtomicU64::new(0)), Seed::new(1));
    impl Clock for Interrupting {
        fn now_nanos(&self) -> u64 {
            if self.0.fetch_add(1, Relaxed) < 2 {
                assert_eq!((TABLE.live_keys(), passes(TABLE.key(1), 1)), (0, 1));
            }
            0
        }
    }
    assert_eq!((passes(TABLE.key(1), 2), TABLE.live_keys()), (1, 1));
    (2..=16).for_each(|key| assert_eq!(passes(TABLE.key(key), 1), 1, "no slot is left tentative"));
}

#[test]
fn a_full_table_is_reported_in_its_place_among_the_members_that_refuse() {
    let (table, window) = (StaticKeyed::<u8, _, 1>::new(Budget::new(1), Seed::new(1)), Limiter::new(ONCE));
    (0..16).for_each(|key| drop(table.key(key).try_acquire()));
    window.try_acquire().unwrap();
    assert_eq!(refusal(all((table.key(99), &window))).0, Reason::TableFull);
}

#[test]
fn a_prefetch_changes_nothing() {
    for capacity in [20_000, 100_000] {
        let table = Keyed::<u64, _>::new(ONCE, capacity).partition(Share::percent(100));
        for key in 0..20_000 {
            let claim = table.part().key(key);
            assert_eq!([0; 2].map(|_| (claim.prefetch(), passes(claim, 1)).1), [1, 0]);
        }
    }
}

#[test]
fn a_claim_that_is_kept_follows_its_key_from_slot_to_slot() {
    let table = StaticKeyed::<u8, _, 1, _>::with_clock(Budget::new(9), ManualClock::new(), Seed::new(1));
    let made_before_its_key = table.key(0);
    assert_eq!(passes(table.key(0), 1), 1);
    let made_after = table.key(0);
    made_after.reset();
    // Sixteen others take every slot, and then one gives its own up.
    assert!((1..=16).all(|key| passes(table.key(key), 2) == 2));
    assert_eq!(refusal(made_after).0, Reason::TableFull);
    table.key(5).reset();
    assert_eq!([passes(made_before_its_key, 4), passes(made_after, 9)], [4, 5]);
    assert!((1..=16).filter(|key| *key != 5).all(|key| table.key(key).spent() == 2));
}

#[test]
fn keys_are_spread_so_evenly_that_a_table_refuses_none_until_well_past_its_capacity() {
    for seed in 0..4 {
        let table = Keyed::<u32, _, _>::with_hasher(ONCE, 4_000, ManualClock::new(), Seed::new(seed));
        let first_refused = (0..).find(|key| passes(table.key(*key), 1) == 0);
        assert!(first_refused > Some(5_200), "{first_refused:?}");
    }
}

#[test]
fn a_tables_keys_fall_idle_after_a_change_of_rule_too() {
    let clock = ManualClock::new();
    let table = Keyed::<u8, _, _>::with_clock(ONCE, 1, &clock);
    for count in [2, 3] {
        assert_eq!(passes(table.key(7), 1), 1);
        table.set_rule(FixedWindow::new(Rate::per_minute(count)));
        assert_eq!(table.live_keys(), 1);
        clock.advance(MINUTE);
        assert_eq!(table.live_keys(), 0);
    }
}

#[test]
fn an_idle_cap_keeps_its_size_while_strangers_can_take_each_others_slots() {
    let caps =
        StaticKeyed::<u64, _, 1, _>::with_clock(Adaptive::new(1, 50), ManualClock::new(), Seed::new(1));
    caps.key(0).restore(Status::new(20, 20, None), std::time::Duration::ZERO).unwrap();
    (1..1_000).for_each(|key| drop(caps.key(key).try_acquire().unwrap()));
    assert_eq!(caps.key(0).remaining(), 20);
}

#[test]
fn idle_caps_keep_their_sizes_in_a_table_that_has_seen_no_more_keys_than_its_capacity() {
    let caps =
        Keyed::<u64, _, _>::with_hasher(Adaptive::new(1, 50), 50_000, ManualClock::new(), Seed::new(1));
    let _busy = Vec::from_iter((0..50_000).map(|key| {
        caps.key(key).restore(Status::new(20, 20, None), std::time::Duration::ZERO).unwrap();
        (key % 4 == 0).then(|| caps.key(key).try_acquire().unwrap())
    }));
    assert!((0..50_000).all(|key| caps.key(key).status().limit == 20));
}
