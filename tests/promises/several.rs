//! Several limits, refunds and changes of rule.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use catraca::*;

use crate::model::oracle::drive::{Racer, lose_a_race};
use crate::{HOUR, MILLI, MINUTE, NANO, SECOND, passes, refusal};

const fn per_minute(count: u64) -> FixedWindow {
    FixedWindow::new(Rate::per_minute(count))
}

#[test]
fn a_key_over_its_own_limit_does_not_use_up_the_account() {
    for key_first in [true, false] {
        let [account, a] = [120, 10].map(|count| Limiter::with_clock(per_minute(count), ManualClock::new()));
        let both = if key_first { all((&a, &account)) } else { all((&account, &a)) };
        assert_eq!((passes(both, 200), passes(&account, 200)), (10, 110));
    }
}

#[test]
fn a_drained_bucket_leaks_no_slot() {
    let (busy, bucket) = (Limiter::new(InFlight::new(5)), Limiter::new(Gcra::new(Rate::per_day(1), 1)));
    assert_eq!(passes(all((&busy, &bucket)), 1_001), 1);
    assert_eq!(busy.remaining(), 5);
}

#[test]
fn a_refund_does_not_reach_the_next_window() {
    let clock = ManualClock::new();
    let window = Limiter::with_clock(per_minute(2), &clock);
    let permit = window.try_acquire().unwrap();
    clock.advance(MINUTE);
    assert_eq!(passes(&window, 3), 2);
    permit.refund();
    assert_eq!(window.remaining(), 0);
}

#[test]
fn a_refund_does_not_reach_a_bucket_that_refilled_and_was_drained_again() {
    let clock = ManualClock::new();
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(1), 5), &clock);
    let permit = bucket.cost(5).try_acquire().unwrap();
    clock.advance(5 * SECOND);
    assert_eq!(passes(&bucket, 9), 5);
    permit.refund();
    assert_eq!(refusal(&bucket).1, Some(SECOND));
}

#[test]
fn a_new_count_applies_to_the_window_that_is_open() {
    for (count, more) in [(150, 50), (50, 0)] {
        let clock = ManualClock::new();
        let window = Limiter::with_clock(per_minute(100), &clock);
        assert_eq!(passes(&window, 100), 100);
        clock.advance(10 * SECOND);
        assert_eq!(passes(window.rule(per_minute(count)), 200), more);
        assert_eq!(refusal(window.rule(per_minute(count))).1, Some(50 * SECOND));
    }
}

#[test]
fn a_share_of_a_small_rate_is_exact_and_of_too_few_slots_is_an_error() {
    let rule = Gcra::new(Rate::per_second(5), 5).share(Share::percent(10));
    assert_eq!(rule, Gcra::new(Rate::new(1, 2 * SECOND), 1));
    assert_eq!(Gcra::new(Rate::per_second(9), 9).share(Share::new(2, 3)), Gcra::new(Rate::per_second(6), 6));
    assert!(InFlight::new(5).try_share(Share::percent(10)).is_err());
}

#[test]
fn resetting_a_part_leaves_the_whole_and_resetting_the_whole_clears_both() {
    let split = Keyed::<u8, _>::new(per_minute(10), 4).partition(Share::percent(20));
    let left = || (split.part().key(1).remaining(), split.whole().key(1).remaining(), split.live_keys());
    assert_eq!((passes(split.part().key(1), 3), left()), (2, (0, 8, 1)));
    split.part().key(1).reset();
    assert_eq!((left(), passes(split.part().key(1), 3)), ((2, 8, 1), 2));
    assert_eq!([split.remove(1), split.remove(1)], [true, false]);
    assert_eq!(left(), (2, 10, 0));
}

#[test]
fn a_member_named_twice_is_all_or_nothing_too() {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 3), ManualClock::new());
    let (busy, plan) = (Limiter::new(InFlight::new(3)), Limiter::new(Budget::new(3)));
    let listed = all_of::<1, _>([bucket.cost(2)]).unwrap();
    assert_eq!(
        all((Some(&busy), all((&plan,)), listed, bucket.cost(2))).try_acquire().unwrap_err().index(),
        3
    );
    assert_eq!(all_of::<4, _>([&bucket; 4]).unwrap().try_acquire().unwrap_err().index(), 3);
    assert_eq!([busy.remaining(), plan.remaining(), bucket.remaining()], [3; 3]);
}

#[test]
fn a_lost_race_gives_back_the_whole_charge_however_long_it_took() {
    struct Ticking(ManualClock);
    impl Clock for Ticking {
        fn now_nanos(&self) -> u64 {
            self.0.advance(MILLI);
            self.0.now_nanos()
        }
    }
    let clock = Ticking(ManualClock::new());
    let (bucket, last) =
        (Limiter::with_clock(Gcra::new(Rate::per_hour(1), 2), &clock), Limiter::new(Budget::new(1)));
    let racer = Limiter::with_clock(per_minute(9), Racer(|| last.set_spent(1)));
    bucket.try_acquire().unwrap();
    assert_eq!(all((&bucket, &last, &racer)).try_acquire().unwrap_err().index(), 1);
    let wait = refusal(bucket.cost(2)).1.unwrap();
    assert_eq!(wait + clock.0.now_nanos() as u32 * NANO, MILLI + HOUR);
}

#[test]
fn a_lost_race_gives_back_nothing_that_a_refund_has_given_already() {
    for millis in [900, 1_000] {
        let clock = ManualClock::new();
        let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(1), 2), &clock);
        let first = Cell::new(bucket.try_acquire().ok());
        lose_a_race(&bucket, || {
            first.take().unwrap().refund();
            clock.advance(millis * MILLI);
            assert_eq!(passes(&bucket, 1), 1);
        });
        clock.set(SECOND);
        assert_eq!(passes(&bucket, 9), 1);
    }
}

#[test]
fn a_whole_is_given_back_when_its_part_is_lost_to_a_racer() {
    let (split, raced) = (Limiter::new(per_minute(4)).partition(Share::percent(25)), Cell::new(false));
    let race = || assert!(raced.replace(true) || split.part().try_acquire().is_ok());
    let racer = Limiter::with_clock(per_minute(9), Racer(race));
    assert!(all((split.part(), &racer)).try_acquire().unwrap_err().is_share());
    assert_eq!(split.whole().remaining(), 3);
}

#[test]
fn a_windows_part_opens_and_ends_with_its_whole() {
    let clock = ManualClock::new();
    let split = Limiter::with_clock(per_minute(100), &clock).partition(Share::percent(10));
    let at = |secs, claim, tries| (clock.set(secs * SECOND), passes(claim, tries)).1;
    assert_eq!([at(0, split.whole(), 1), at(30, split.part(), 1)], [1, 1]);
    assert_eq!([at(61, split.part(), 99), at(91, split.part(), 99)], [10, 0]);
    assert_eq!(refusal(split.part()).1, Some(30 * SECOND));
}

#[test]
fn a_word_named_twice_for_more_than_it_holds_is_too_large() {
    fn twice<R: Rule>(rule: R) -> Reason {
        let table = Keyed::<u8, R>::new(rule, 9);
        let claim = all((table.key(1).cost(3), table.key(2).cost(3), Some(table.key(1).cost(3))));
        let refusal = claim.check().unwrap_err();
        assert_eq!((claim.try_acquire().err(), refusal.index()), (Some(refusal), 2));
        assert_eq!((refusal.retry_after_secs(), table.key(1).remaining()), (None, 5));
        refusal.reason()
    }
    let reasons = [twice(Gcra::new(Rate::per_hour(1), 5)), twice(per_minute(5)), twice(InFlight::new(5))];
    assert_eq!((reasons, twice(Budget::new(5))), ([Reason::TooLarge; 3], Reason::Budget));
}

#[test]
fn a_word_named_twice_waits_for_the_sum() {
    for (used, wait) in [(2, 1), (4, 3), (5, 4)] {
        let clock = ManualClock::new();
        let bucket =
            Limiter::with_clock(Gcra::new(Rate::per_second(1), 5), &clock).partition(Share::percent(100));
        bucket.whole().cost(used).try_acquire().unwrap();
        let claim = all((bucket.whole().cost(2), all_of::<2, _>([bucket.part(); 2]).unwrap()));
        assert_eq!([claim.check().unwrap_err().wait(), refusal(&claim).1], [Some(wait * SECOND); 2]);
        clock.advance(wait * SECOND - NANO);
        assert_eq!(refusal(&claim).1, Some(NANO));
        clock.advance(NANO);
        assert_eq!((claim.check(), passes(&claim, 2)), (Ok(()), 1));
    }
}

#[test]
fn a_part_is_given_back_when_its_whole_is_lost_to_a_racer() {
    let (split, raced) = (Limiter::new(per_minute(4)).partition(Share::percent(50)), AtomicBool::new(false));
    let race = || assert!(raced.swap(true, Relaxed) || split.whole().cost(4).try_acquire().is_ok());
    let refusal =
        all((split.part(), &Limiter::with_clock(per_minute(9), Racer(race)))).try_acquire().unwrap_err();
    assert_eq!((refusal.index(), refusal.is_share()), (0, false));
    assert_eq!(split.part().rule(per_minute(12)).remaining(), 6);
}

#[test]
fn a_shared_reading_that_has_gone_stale_refuses_nobody() {
    let [first, last] = [0; 2].map(|_| Limiter::new(Gcra::new(Rate::per_hour(1), 2)));
    let race = || {
        std::thread::sleep(2 * MILLI);
        last.try_acquire().unwrap();
    };
    assert_eq!(passes(all((&first, &Limiter::with_clock(per_minute(9), Racer(race)), &last)), 1), 1);
}

#[test]
fn members_on_the_default_clock_share_one_reading_and_others_read_their_own() {
    let rule = Gcra::new(Rate::per_hour(1), 1);
    let (first, last) = (Limiter::new(rule), Limiter::with_clock(rule, std::sync::Arc::new(DefaultClock)));
    let (slow, clock) =
        (Limiter::with_clock(rule, Racer(|| std::thread::sleep(5 * MILLI))), ManualClock::new());
    let manual = Limiter::with_clock(rule, &clock);
    all((&first, &slow, &last, &manual)).try_acquire().unwrap();
    // Charged at one instant, the one that is asked later has the shorter wait.
    assert!(refusal(&first).1 >= refusal(&last).1);
    assert_eq!(refusal(&manual).1, Some(HOUR));
}

#[test]
fn a_plain_claim_keeps_the_wait_that_a_slower_rule_left() {
    let [first, slowed] = [0; 2].map(|_| Limiter::new(Gcra::new(Rate::per_second(1), 7)));
    slowed.rule(Gcra::new(Rate::per_hour(1), 1)).try_acquire().unwrap();
    assert!(refusal(all((&first, &slowed))).1 > Some(HOUR / 2));
    assert_eq!((all((&first,)).remaining(), all((&first, &slowed)).remaining()), (7, 0));
}

#[test]
fn a_clear_refusal_reads_the_clock_once() {
    let readings = std::cell::Cell::new(0);
    let window = Limiter::with_clock(per_minute(1), Racer(|| readings.set(readings.get() + 1)));
    assert_eq!((passes(&window, 2), passes(window.rule(per_minute(1)), 1), readings.get()), (1, 0, 3));
}

#[test]
fn a_word_that_turns_fresh_during_a_decision_is_charged_on_a_new_reading() {
    /// A racer takes a unit during the first reading, and resets the limiter an hour into the second.
    struct Stalling(AtomicU64);
    static WINDOW: Limiter<FixedWindow, Stalling> =
        Limiter::with_clock(per_minute(2), Stalling(AtomicU64::new(0)));
    impl Clock for Stalling {
        fn now_nanos(&self) -> u64 {
            match self.0.fetch_add(1, Relaxed) {
                0 => drop(WINDOW.try_acquire()),
                1 => {}
                2 => WINDOW.reset(),
                _ => return HOUR.as_nanos() as u64,
            }
            0
        }
    }
    assert_eq!((passes(&WINDOW, 1), WINDOW.remaining()), (1, 1));
}

#[test]
fn a_list_reports_as_a_tuple_does_and_settles_each_permit() {
    let table = Keyed::<u8, _, _>::with_clock(per_minute(2), 9, ManualClock::new());
    let list = |keys: &[u8]| all_of::<4, _>(keys.iter().map(|key| table.key(key).label(*key))).unwrap();
    assert_eq!((passes(table.key(7), 3), list(&[]).remaining(), list(&[5, 6]).remaining()), (2, u64::MAX, 2));
    let refusal = list(&[5, 7, 6]).try_acquire().unwrap_err();
    assert_eq!((refusal.index(), refusal.label(), refusal.wait()), (1, 7, Some(MINUTE)));
    let permits = list(&[5, 6]).try_acquire().unwrap();
    assert_eq!((permits.len(), list(&[5, 6]).remaining()), (2, 1));
    permits.refund();
    assert_eq!(list(&[5, 6]).remaining(), 2);
}

#[test]
fn a_reference_to_a_claim_or_to_an_arc_of_a_limiter_is_a_claim() {
    let plan = std::sync::Arc::new(Limiter::new(Budget::new(9)));
    let (two, borrowed) = (plan.cost(2), &*plan);
    assert_eq!((passes(all((&plan, &two, &borrowed)), 3), all((&plan, &two)).remaining()), (2, 1));
}

#[test]
fn twelve_members_pass_together() {
    let p = &Limiter::new(Budget::new(20));
    assert_eq!((passes(all((p, p, p, p, p, p, p, p, p, p, p, p)), 2), p.spent()), (1, 12));
}

#[test]
fn a_refusal_says_what_to_do() {
    let busy = Limiter::new(InFlight::new(2)).partition(Share::percent(50));
    let _slot = busy.part().try_acquire().unwrap();
    let refusal = busy.part().check().unwrap_err();
    assert_eq!(refusal.to_string(), "too much work in flight (in this share): retry when some has ended");
    assert_eq!((refusal.retry_after_secs(), refusal.reason().as_str()), (Some(1), "in_flight"));
}

#[test]
fn a_refusal_can_be_made_by_hand() {
    let split = Limiter::with_clock(per_minute(2), ManualClock::new()).partition(Share::percent(50));
    let claim = all((split.whole().cost(0).label("none"), split.part().label("replies")));
    claim.try_acquire().unwrap();
    let made = Refusal::new(Reason::Window, Some(MINUTE)).with_index(1).of_share().with_label("replies");
    assert_eq!(claim.check(), Err(made));
    assert_eq!(Refusal::new(Reason::Budget, Some(MINUTE)).wait(), None);
}

#[test]
fn a_lost_race_on_a_busy_bucket_gives_back_the_whole_charge_after_anothers_small_refund() {
    let clock = ManualClock::new();
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(1), 10), &clock);
    let [_, small] = [5, 1].map(|cost| Cell::new(bucket.cost(cost).try_acquire().ok()));
    lose_a_race(&bucket, || {
        small.take().refund();
        clock.advance(2 * SECOND);
    });
    assert_eq!(bucket.remaining(), 7);
}
