//! Budgets that follow the calendar.

use std::time::Duration;

use catraca::*;
use jiff::Timestamp;
use proptest::prelude::*;

use crate::model::cycle::next_start;
use crate::{HOUR, NANO, SECOND, passes, refusal, seeded};

fn at(time: &str) -> Duration {
    time.parse::<Timestamp>().unwrap().as_duration().unsigned_abs()
}

/// When each of three cycles in a row ends.
fn ends(rule: Cycle, from: &str) -> [String; 3] {
    let clock = ManualClock::new();
    let plan = Limiter::with_clock(rule, &clock);
    clock.set(at(from));
    [0; 3].map(|_| {
        assert_eq!(passes(&plan, 9), rule.limit());
        clock.advance(refusal(&plan).1.unwrap() - NANO);
        assert_eq!(refusal(&plan), (Reason::Window, Some(NANO)));
        clock.advance(NANO);
        Timestamp::from_nanosecond(clock.now_nanos().into()).unwrap().strftime("%m-%d %H:%M").to_string()
    })
}

#[test]
fn a_cycle_on_the_31st_ends_on_the_last_of_february_and_then_on_31_march() {
    let rule = Cycle::monthly(3, 31);
    assert_eq!(ends(rule, "2027-01-31T00:00Z"), ["02-28 00:00", "03-31 00:00", "04-30 00:00"]);
    assert_eq!(ends(rule, "2028-02-28T23:59Z"), ["02-29 00:00", "03-31 00:00", "04-30 00:00"]);
    assert_eq!(ends(rule, "2099-12-31T12:00Z"), ["01-31 00:00", "02-28 00:00", "03-31 00:00"]);
    assert_eq!(
        ends(rule.utc_offset_minutes(-180), "2027-01-31T02:59Z"),
        ["01-31 03:00", "02-28 03:00", "03-31 03:00"]
    );
    let kathmandu = Cycle::daily(2).utc_offset_minutes(345);
    assert_eq!(ends(kathmandu, "2027-12-30T18:15Z"), ["12-31 18:15", "01-01 18:15", "01-02 18:15"]);
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn the_wait_is_exact_at_any_time_and_offset(day in 0..32_u8, offset in -1_439..1_440, now in 0..7_900_000_000_000_000_000_u64) {
        let rule = if day == 0 { Cycle::daily(1) } else { Cycle::monthly(1, day) }.utc_offset_minutes(offset);
        let clock = ManualClock::new();
        let (plan, end) = (Limiter::with_clock(rule, &clock), next_start(rule, now));
        clock.set(Duration::from_nanos(now));
        prop_assert_eq!((passes(&plan, 2), refusal(&plan).1), (1, Some(Duration::from_nanos(end - now))));
        clock.set(Duration::from_nanos(end));
        prop_assert_eq!(passes(&plan, 2), 1);
    }
}

#[test]
fn a_table_of_monthly_keys_takes_new_tenants_for_years_and_forgets_none_early() {
    let clock = ManualClock::new();
    let plans = Keyed::<u64, _, _>::with_clock(Cycle::monthly(1, 1), 1_000, &clock);
    let plan = |tenant| plans.key(tenant).rule(Cycle::monthly(1, 1 + (tenant % 31) as u8));
    let mut live = Vec::new();
    for day in 0..3_650 {
        clock.set(at("2027-01-01T12:00Z") + 24 * HOUR * day);
        for tenant in (0..30).map(|tenant| 30 * u64::from(day) + tenant) {
            plan(tenant).try_acquire().unwrap();
            live.push((tenant, clock.now_nanos() + refusal(plan(tenant)).1.unwrap().as_nanos() as u64));
        }
        live.retain(|(_, end)| *end > clock.now_nanos());
        assert!(day % 50 > 0 || live.iter().all(|(tenant, _)| plan(*tenant).spent() == 1));
    }
    assert_eq!(plans.live_keys(), live.len());
}

#[test]
fn a_change_of_the_limit_leaves_a_tenants_own_billing_day() {
    let plans = Keyed::<u64, _, _>::with_clock(Cycle::monthly(5, 2), 9, ManualClock::new());
    plans.key(1).rule(Cycle::monthly(5, 21)).try_acquire().unwrap();
    plans.set_rule(Cycle::monthly(9, 2));
    assert_eq!(plans.key(1).status(), Status::new(9, 8, Some(20 * 24 * HOUR)));
}

#[test]
fn a_cycle_is_restored_only_into_itself() {
    let (clock, rule) = (ManualClock::new(), Cycle::daily(1_000_000_000_000));
    let before = Limiter::with_clock(rule, &clock);
    clock.set(23 * HOUR);
    before.cost(rule.limit() + 7).charge().unwrap();
    let saved = before.status();
    let spent = |now, elapsed| {
        let after = Limiter::with_clock(rule, &clock);
        clock.set(now);
        after.restore(saved, elapsed).unwrap();
        after.spent()
    };
    assert_eq!([spent(23 * HOUR + SECOND, SECOND), spent(24 * HOUR, HOUR)], [rule.limit() + 7, 0]);
    assert_eq!(spent(24 * HOUR + SECOND, HOUR - SECOND), 0, "the time away was reckoned a little short");
}

#[test]
fn a_status_with_under_an_hour_left_is_not_of_a_cycle_with_over_half_a_day_left() {
    let spent = |(saved, left)| {
        let clock = ManualClock::new();
        let plan = Limiter::with_clock(Cycle::daily(9), &clock);
        clock.set(24 * HOUR - left);
        plan.restore(Status::new(9, 4, Some(saved)), Duration::ZERO).unwrap();
        plan.spent()
    };
    assert_eq!(
        [(HOUR - NANO, 12 * HOUR + NANO), (HOUR, 20 * HOUR), (SECOND, 12 * HOUR)].map(spent),
        [0, 5, 5]
    );
}

#[test]
fn a_count_that_is_set_by_hand_lasts_until_the_cycle_ends() {
    let plan = Limiter::with_clock(Cycle::daily(9), ManualClock::new());
    plan.set_spent(4);
    assert_eq!(plan.status(), Status::new(9, 5, Some(24 * HOUR)));
}
