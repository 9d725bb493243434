//! `status` and `restore`. The models check both on every timeline too.

use std::time::Duration;

use catraca::*;

use crate::{HOUR, MINUTE, SECOND, passes, refusal};

const ROUTE: FixedWindow = FixedWindow::new(Rate::per_minute(100));

fn still<R: Rule>(rule: R) -> Limiter<R, ManualClock> {
    Limiter::with_clock(rule, ManualClock::new())
}

#[test]
fn an_all_gives_each_members_status_and_the_tightest() {
    let (route, plan, pause) = (still(ROUTE), still(Budget::new(500)), still(Breaker::new(1, HOUR)));
    let claim = all((pause.label("pause"), route.cost(7).label("route"), plan.cost(407).label("plan")));
    assert_eq!(claim.status(), Status::new(100, 100, Some(Duration::ZERO)));
    drop(claim.try_acquire().unwrap());
    let mut members = Vec::new();
    claim.each_status(|label, status| members.push((label, status.remaining, status.reset)));
    assert_eq!(
        members,
        [("pause", u64::MAX, Some(Duration::ZERO)), ("route", 93, Some(MINUTE)), ("plan", 93, None)]
    );
    assert_eq!(claim.status(), Status::new(500, 93, None), "of two alike, the slower to come back");
    assert_eq!(None::<&Limiter<Gcra>>.status().remaining, u64::MAX);
}

#[test]
fn each_side_of_a_partition_is_restored_by_itself() {
    let [before, after] = [0; 2].map(|_| still(ROUTE).partition(Share::percent(10)));
    assert_eq!(passes(before.part(), 4) + passes(before.whole(), 50), 54);
    assert_eq!(before.part().status(), Status::new(10, 6, Some(MINUTE)));
    after.part().restore(before.part().status(), SECOND).unwrap();
    assert_eq!(after.whole().remaining(), 100);
    after.whole().restore(before.whole().status(), SECOND).unwrap();
    assert_eq!(
        (after.part().remaining(), after.whole().status()),
        (6, Status::new(100, 46, Some(59 * SECOND)))
    );
}

#[test]
fn a_budgets_debt_and_a_breakers_streak_are_restored() {
    let [before, after] = [0; 2].map(|_| (still(Budget::new(10)), still(Breaker::new(3, HOUR))));
    before.0.cost(25).charge().unwrap();
    (0..2).for_each(|_| before.1.try_acquire().unwrap().failure());
    after.0.restore(before.0.status(), HOUR).and(after.1.restore(before.1.status(), HOUR)).unwrap();
    after.1.try_acquire().unwrap().failure();
    assert_eq!((after.0.spent(), refusal(&after.1)), (25, (Reason::Paused, Some(HOUR))));
}

#[test]
fn a_state_that_is_stricter_already_stays() {
    fn check(rule: impl Rule) {
        let limiter = still(rule);
        passes(&limiter, 1);
        let early = limiter.status();
        passes(&limiter, 60);
        limiter.restore(early, Duration::ZERO).unwrap();
        assert_eq!(limiter.remaining(), 39);
    }
    check(ROUTE);
    check(SlidingWindow::new(ROUTE.rate()));
    check(Gcra::new(Rate::per_minute(100), 100));
    check(Budget::new(100));
}

#[test]
fn a_status_made_by_hand_is_safe_at_any_figures() {
    let (bucket, route) = (still(Gcra::new(Rate::per_second(1), 100)), still(ROUTE));
    let unknown = Status::new(100, 40, None);
    bucket.restore(unknown, HOUR).and(route.restore(unknown, HOUR)).unwrap();
    assert_eq!([bucket.status(), route.status()], [Status::new(100, 40, Some(MINUTE)); 2]);
    let vast = Status::new(u64::MAX, 0, Some(Duration::MAX));
    bucket.restore(vast, Duration::ZERO).and(route.restore(vast, Duration::ZERO)).unwrap();
    assert_eq!([bucket.status().reset, route.status().reset], [Some(36_600 * 24 * HOUR); 2]);
}

#[test]
fn restoring_needs_a_slot_only_if_there_is_something_to_keep() {
    let table = Keyed::<u64, _>::new(ROUTE, 1);
    (0..99).for_each(|key| drop(table.key(key).try_acquire()));
    assert_eq!(table.key(100).status(), Status::new(100, 0, None));
    assert_eq!(table.key(100).restore(table.key(0).status(), HOUR), Ok(()));
    assert_eq!(
        table.key(100).restore(table.key(0).status(), SECOND).unwrap_err().reason(),
        Reason::TableFull
    );
}

#[test]
fn a_status_that_is_over_or_has_nothing_used_changes_nothing_and_nor_does_any_for_a_cap() {
    fn check(rule: impl Rule, saved: Status) {
        let limiter = still(rule);
        let (_permit, before) = (limiter.cost(2).try_acquire(), limiter.status());
        limiter.restore(saved, SECOND).unwrap();
        assert_eq!(limiter.status(), before);
    }
    for saved in [Status::new(100, 9, Some(SECOND)), Status::new(100, 100, Some(HOUR))] {
        check(ROUTE, saved);
        check(SlidingWindow::new(ROUTE.rate()), saved);
    }
    check(InFlight::new(100), Status::new(100, 9, None));
}
