//! One store under a sequence of operations, each compared with the model.

use std::time::Duration;

use catraca::*;

use super::adaptive::Finder;
use super::breakers::Streak;
use super::cycle::Plan;
use super::figures::{CENTURY, Cost, Gap, earlier, pick};
use super::rules::{Bucket, End, Ledger, Model, No, Recipe, Restores, Slots, Window};
use super::sliding::Log;

#[derive(Clone, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Timeline {
    /// The store's rule, and two that a claim may bring.
    rules: [Recipe; 3],
    /// Picks a table's seed, its memory, and how many keys ask of it.
    table: u8,
    #[cfg_attr(
        test,
        proptest(strategy = "proptest::collection::vec(proptest::arbitrary::any::<Step>(), 0..300)")
    )]
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Step {
    key: u8,
    rule: u8,
    act: Act,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Act {
    #[cfg_attr(test, proptest(weight = 24))]
    Take(Cost),
    #[cfg_attr(test, proptest(weight = 6))]
    Check(Cost),
    #[cfg_attr(test, proptest(weight = 12))]
    Wait(Gap),
    #[cfg_attr(test, proptest(weight = 3))]
    GoBack(u8),
    /// Ends one of the permits that are out.
    #[cfg_attr(test, proptest(weight = 16))]
    Finish(u8, End),
    /// Gives one of them its real cost, which is reckoned from its estimate.
    #[cfg_attr(test, proptest(weight = 4))]
    Settle(u8, Cost),
    #[cfg_attr(test, proptest(weight = 2))]
    Charge(Cost),
    /// Restores the status into another limiter, this much later.
    #[cfg_attr(test, proptest(weight = 2))]
    Copy(Gap),
    /// `trip` or `set_spent`.
    #[cfg_attr(test, proptest(weight = 3))]
    Force(Cost),
    Reset,
    SetRule(u8),
    ResetAll,
    #[cfg_attr(test, proptest(weight = 3))]
    CountKeys,
}

pub fn seen<L: Copy>(refusal: Refusal<L>) -> No {
    (refusal.reason(), refusal.wait().map(|wait| wait.as_nanos() as u64))
}

pub fn finish(mut permit: impl Settle, end: End) {
    match end {
        End::Dropped => {}
        End::Refunded => permit.refund(),
        End::Succeeded => permit.report(Outcome::Success),
        End::Failed => permit.report(Outcome::Failure),
    }
}

/// After a change of rule a bucket is exact until the clock's 292nd year, and a burst can be a century deep.
const LAST_TIME: u64 = 19 * (CENTURY / 10);

/// A table's buckets hold this many keys, so it is never full with fewer live.
const TWO_BUCKETS: usize = 16;

struct Store<'a, R, C> {
    keys: u64,
    claim: &'a dyn Fn(u64, Option<R>, u64) -> C,
    /// Resets a key, and tells whether it was live if the store can.
    reset: &'a dyn Fn(u64) -> Option<bool>,
    force: &'a dyn Fn(u64, Option<R>, u64) -> Result<(), Refusal>,
    live_keys: Option<&'a dyn Fn() -> usize>,
    set_rule: &'a dyn Fn(R),
    reset_all: &'a dyn Fn(),
}

fn run<M: Model, C: Claim>(timeline: &Timeline, clock: &ManualClock, store: Store<M::Rule, C>) {
    let mut models: Vec<M> = (0..store.keys).map(|_| M::default()).collect();
    let crowded = models.len() > 7;
    models.iter_mut().filter(|_| crowded).for_each(M::may_be_evicted);
    let rules @ [mut stored, second, third] = timeline.rules.map(M::rule);
    let (mut now, mut wait, mut held) = (0, 0, Vec::new());
    for step in &timeline.steps {
        if models.iter().any(M::has_guessed) {
            return;
        }
        models.iter_mut().for_each(|model| model.in_store(stored));
        let live = models.iter().filter(|model| model.is_live(now)).count();
        let key = u64::from(step.key) % store.keys;
        let model = &mut models[key as usize];
        let may_be_full = live >= TWO_BUCKETS && !model.is_live(now);
        let own = pick(&[None, None, None, None, None, None, Some(second), Some(third)], step.rule);
        let rule = own.unwrap_or(stored);
        let remaining = (store.claim)(key, own, 1).remaining();
        let full = may_be_full && remaining == 0;
        assert!(
            full || remaining == model.remaining(rule, now),
            "{remaining} remaining under {rule:?} at {now}"
        );
        let status = (store.claim)(key, own, 1).status();
        let reset = status.reset.map(|reset| reset.as_nanos() as u64);
        assert!(
            full || (status.remaining, reset) == (remaining, model.reset_in(rule, now)),
            "{status:?} at {now}"
        );
        match step.act {
            // A table gets crowded only if time seldom passes and permits seldom end.
            Act::Wait(_) | Act::Finish(..) if crowded && step.key % 3 > 0 => {}
            Act::Wait(gap) => now = gap.after(now, wait).min(LAST_TIME),
            // A table that has reused a slot cannot follow a clock back to when it was live.
            Act::GoBack(_) if crowded || !M::CAN_GO_BACK => {}
            Act::GoBack(choice) => now = earlier(now, choice),
            Act::SetRule(choice) => {
                let (before, rule) = (stored, pick(&rules, choice));
                models.iter_mut().filter(|_| rule != before).for_each(|model| model.carry(before, rule, now));
                (store.set_rule)(rule);
                stored = rule;
            }
            Act::ResetAll if crowded && step.key % 4 > 0 => {}
            Act::ResetAll => {
                models.iter_mut().for_each(M::reset);
                (store.reset_all)();
            }
            Act::Reset => {
                let was_live = model.is_live(now);
                model.reset();
                assert!(
                    (store.reset)(key).is_none_or(|removed| removed == (was_live && !model.is_live(now)))
                );
            }
            Act::Force(figure) => {
                let figure = figure.given(5);
                match (store.force)(key, own, figure) {
                    Ok(()) => model.force(rule, now, figure),
                    Err(refusal) => assert!(may_be_full && refusal.reason() == Reason::TableFull),
                }
            }
            Act::CountKeys => assert!(store.live_keys.is_none_or(|live_keys| live_keys() == live)),
            Act::Copy(_) if full || M::RESTORES == Restores::Nothing => {}
            Act::Copy(gap) => {
                let (later, woken) = (gap.after(now, wait).clamp(now, LAST_TIME), ManualClock::new());
                woken.set(Duration::from_nanos(later));
                let copy = Limiter::with_clock(rule, woken);
                copy.restore(status, Duration::from_nanos(later - now)).unwrap();
                let (got, was) = (copy.status(), model.remaining(rule, later));
                let back_in = got.reset.map(|reset| reset.as_nanos() as u64);
                if reset < Some(CENTURY) && M::RESTORES == Restores::Exactly {
                    assert_eq!(
                        (got.remaining, back_in),
                        (was, model.reset_in(rule, later)),
                        "{status:?} at {later}"
                    );
                }
                assert!(got.remaining <= was || reset > Some(CENTURY), "{status:?} is {got:?} at {later}");
            }
            Act::Charge(cost) => {
                match (cost.given(remaining), (store.claim)(key, own, cost.given(remaining)).charge()) {
                    (0, charged) => charged.map_err(seen).unwrap(),
                    (cost, Ok(())) => model.owe(rule, now, cost),
                    (_, Err(refusal)) => assert!(may_be_full && refusal.reason() == Reason::TableFull),
                }
            }
            Act::Finish(..) | Act::Settle(..) if held.is_empty() => {}
            // A debt is lost if its key can get no slot.
            Act::Settle(..) if live >= TWO_BUCKETS => {}
            Act::Settle(which, real) => {
                let (key, own, estimate, ticket, permit): (u64, Option<_>, u64, Option<_>, C::Permit) =
                    held.swap_remove(usize::from(which) % held.len());
                let (model, rule, real) =
                    (&mut models[key as usize], own.unwrap_or(stored), real.given(estimate));
                let is_predicted = match ticket {
                    Some(ticket) if real < estimate => model.unused(rule, ticket, estimate - real, now),
                    Some(ticket) => (model.settle(rule, ticket, End::Dropped, now), true).1,
                    None => true,
                };
                if real > estimate {
                    model.owe(rule, now, real - estimate);
                }
                permit.settle(if is_predicted { real } else { estimate });
            }
            Act::Finish(which, end) => {
                let (key, own, _, ticket, permit) = held.swap_remove(usize::from(which) % held.len());
                let model: &mut M = &mut models[key as usize];
                finish(
                    permit,
                    Option::map_or(ticket, end, |ticket| {
                        model.settle(Option::unwrap_or(own, stored), ticket, end, now)
                    }),
                );
            }
            Act::Take(cost) | Act::Check(cost) => {
                let (cost, only_check) = (cost.given(remaining), matches!(step.act, Act::Check(_)));
                let claim = (store.claim)(key, own, cost);
                let verdict =
                    if only_check { claim.check().map(|()| None) } else { claim.try_acquire().map(Some) };
                let expected = match model.ask(rule, now, cost) {
                    Ok(()) if full && cost > 0 => Err((Reason::TableFull, None)),
                    expected => expected,
                };
                let got = verdict.as_ref().map(drop).map_err(|refusal| seen(*refusal));
                assert_eq!(got, expected, "{cost} under {rule:?} at {now}");
                match verdict {
                    Ok(Some(permit)) => {
                        held.push((key, own, cost, (cost > 0).then(|| model.take(rule, now, cost)), permit))
                    }
                    Ok(None) => {}
                    Err(refusal) => wait = seen(refusal).1.unwrap_or(wait),
                }
            }
        }
        clock.set(Duration::from_nanos(now));
    }
}

macro_rules! timelines {
    ($name:ident, $table:ident, $model:ty, keys: $keys:expr, |$claim:ident, $figure:ident| $force:expr) => {
        pub fn $name(timeline: &Timeline) {
            let (rule, clock) = (<$model>::rule(timeline.rules[0]), ManualClock::new());
            let limiter = Limiter::with_clock(rule, &clock);
            let claim =
                |_, own: Option<_>, cost| own.map_or(limiter.cost(cost), |own| limiter.rule(own).cost(cost));
            let reset = |_| {
                limiter.reset();
                None
            };
            let force = |key, own, $figure| {
                let $claim = claim(key, own, 1);
                $force
            };
            let store = Store {
                keys: 1,
                claim: &claim,
                reset: &reset,
                force: &force,
                live_keys: None,
                set_rule: &|rule| limiter.set_rule(rule),
                reset_all: &|| limiter.reset(),
            };
            run::<$model, _>(timeline, &clock, store);
        }

        fn $table(timeline: &Timeline) {
            let (rule, clock) = (<$model>::rule(timeline.rules[0]), ManualClock::new());
            let (seed, keys) = (Seed::new(timeline.table.into()), pick(&[3, $keys], timeline.table));
            macro_rules! on {
                ($store:expr) => {{
                    let table = $store;
                    let plain = |key: u64, cost| table.key(key).cost(cost);
                    let claim = |key, own: Option<_>, cost| {
                        own.map_or(plain(key, cost), |r| plain(key, cost).rule(r))
                    };
                    let force = |key, own, $figure| {
                        let $claim = claim(key, own, 1);
                        $force
                    };
                    let (reset, live_keys) = (|key| Some(table.remove(key)), || table.live_keys());
                    let store = Store {
                        keys,
                        claim: &claim,
                        reset: &reset,
                        force: &force,
                        live_keys: Some(&live_keys),
                        set_rule: &|rule| table.set_rule(rule),
                        reset_all: &|| table.reset_all(),
                    };
                    run::<$model, _>(timeline, &clock, store);
                }};
            }
            if timeline.table % 4 < 2 {
                on!(Keyed::<u64, _, _>::with_hasher(rule, 1, &clock, seed))
            } else {
                on!(StaticKeyed::<u64, _, 3, _>::with_clock(rule, &clock, seed))
            }
        }
    };
}

timelines!(gcra, gcra_table, Bucket, keys: 60, |_claim, _figure| Ok(()));
timelines!(window, window_table, Window, keys: 60, |_claim, _figure| Ok(()));
timelines!(in_flight, in_flight_table, Slots, keys: 60, |_claim, _figure| Ok(()));
timelines!(budget, budget_table, Ledger, keys: 60, |claim, spent| claim.set_spent(spent));
// A crowded table may forget a quiet streak, which leaves a model nothing to predict.
timelines!(breaker, breaker_table, Streak, keys: 7, |claim, figure| trip(claim, figure));
timelines!(ratio_breaker, ratio_breaker_table, Streak<RatioBreaker>, keys: 7, |claim, figure| trip(claim, figure));
timelines!(adaptive, adaptive_table, Finder, keys: 7, |_claim, _figure| Ok(()));
timelines!(cycle, cycle_table, Plan, keys: 7, |claim, spent| claim.set_spent(spent));
timelines!(sliding, sliding_table, Log, keys: 60, |_claim, _figure| Ok(()));

fn trip<P: Handle<Rule: rule::Pausing, Target: store::LocalStore>>(
    claim: StoreClaim<P>,
    micros: u64,
) -> Result<(), Refusal> {
    if micros == 1 { claim.trip() } else { claim.trip_for(Duration::from_micros(micros)) }
}

pub fn keyed(timeline: &Timeline) {
    let tables: &[fn(&Timeline)] = &[
        sliding_table,
        cycle_table,
        adaptive_table,
        ratio_breaker_table,
        gcra_table,
        window_table,
        in_flight_table,
        budget_table,
        breaker_table,
    ];
    pick(tables, timeline.table)(timeline);
}
