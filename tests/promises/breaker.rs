//! The breaker, and permits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Waker};

use catraca::*;

use crate::{HOUR, MINUTE, NANO, passes, refusal};

const RULE: Breaker = Breaker::new(20, HOUR);

fn fail(claim: impl Claim, times: u32) {
    (0..times).for_each(|_| claim.try_acquire().ok().unwrap().report(Outcome::Failure));
}

#[test]
fn a_success_ends_the_streak() {
    let breaker = Limiter::new(RULE);
    fail(&breaker, 19);
    breaker.try_acquire().unwrap().success();
    fail(&breaker, 19);
    assert_eq!(breaker.remaining(), u64::MAX);
}

#[test]
fn a_dropped_permit_counts_as_neither_outcome() {
    let clock = ManualClock::new();
    let breaker = Limiter::with_clock(RULE, &clock);
    fail(&breaker, 19);
    assert_eq!(passes(&breaker, 1), 1);
    fail(&breaker, 1);
    clock.advance(HOUR - NANO);
    assert_eq!(refusal(&breaker), (Reason::Paused, Some(NANO)));
    clock.advance(NANO);
    assert_eq!(passes(&breaker, 1), 1);
}

#[test]
fn late_outcomes_neither_move_the_pause_nor_join_the_next_streak() {
    let clock = ManualClock::new();
    let breaker = Limiter::with_clock(RULE, &clock);
    let mut out: Vec<_> = (0..31).map(|_| breaker.try_acquire().unwrap()).collect();
    out.drain(..20).for_each(Attempt::failure);
    clock.advance(MINUTE);
    out.drain(..9).for_each(Attempt::failure);
    out.remove(0).success();
    assert_eq!(refusal(&breaker).1, Some(HOUR - MINUTE));
    clock.set(HOUR);
    fail(&breaker, 19);
    out.remove(0).failure();
    assert_eq!(breaker.check(), Ok(()));
}

#[test]
fn a_permit_is_known_as_late_for_126_pauses() {
    let breaker = Limiter::new(Breaker::new(1, HOUR));
    for pauses in [1, 126, 126, 64] {
        let permit = breaker.try_acquire().unwrap();
        (0..pauses).for_each(|_| (breaker.trip(), breaker.reset()).1);
        permit.failure();
        assert_eq!(breaker.check(), Ok(()));
    }
}

#[test]
fn the_longest_streak_pauses_on_its_last_failure() {
    let breaker = Limiter::new(Breaker::new(16_383, HOUR));
    fail(&breaker, 16_383);
    assert_eq!(breaker.remaining(), 0);
}

#[test]
fn a_failure_counts_though_its_keys_slot_was_reused() {
    let table = StaticKeyed::<u32, _, 1>::new(Breaker::new(1, HOUR), Seed::new(1));
    table.key(0).trip().unwrap();
    table.key(0).reset();
    let permit = table.key(0).try_acquire().unwrap();
    (1..=16).for_each(|key| table.key(key).trip().unwrap());
    assert_eq!(refusal(table.key(0)), (Reason::TableFull, None));
    assert_eq!(table.key(0).trip().unwrap_err().retry_after_secs(), Some(1));
    assert!(table.remove(1));
    permit.failure();
    assert_eq!(refusal(table.key(0)).0, Reason::Paused);
}

#[test]
fn a_panic_or_a_dropped_future_frees_the_slot() {
    let busy = Limiter::new(InFlight::new(1));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        let _slot = busy.try_acquire().unwrap();
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(panicked.is_err());
    let mut future = Box::pin(async {
        let _slot = busy.try_acquire().unwrap();
        std::future::pending::<()>().await;
    });
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert_eq!(busy.remaining(), 0);
    drop(future);
    assert_eq!(busy.remaining(), 1);
}

#[test]
fn a_report_counts_once_and_leaves_slots_held() {
    let (breaker, busy) = (Limiter::new(Breaker::new(2, HOUR)), Limiter::new(InFlight::new(1)));
    let mut permits = all((&breaker, &busy)).try_acquire().unwrap();
    (0..2).for_each(|_| permits.report(Outcome::Failure));
    assert_eq!((breaker.remaining(), busy.remaining()), (u64::MAX, 0));
    drop(permits);
    assert_eq!(busy.remaining(), 1);
}

#[test]
fn a_breaker_that_sees_no_failure_never_reads_the_clock() {
    let breaker =
        Limiter::with_clock(Breaker::new(1, MINUTE), crate::model::oracle::drive::Racer(|| panic!()));
    drop(breaker.try_acquire().unwrap());
    breaker.try_acquire().unwrap().success();
}
