//! One store under a sequence of operations, each compared with the model.

use std::time::Duration;

use catraca::*;

use super::input::Input;
use super::rules::{Bucket, End, Ledger, Model, No, Slots, Streak, Window};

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

pub const ENDS: [End; 6] =
    [End::Dropped, End::Refunded, End::Refunded, End::Succeeded, End::Failed, End::Failed];

/// A table's buckets hold this many keys, so it is never full with fewer live.
const TWO_BUCKETS: usize = 16;

struct Store<'a, R, C> {
    rule: R,
    keys: u64,
    claim: &'a dyn Fn(u64, Option<R>, u64) -> C,
    /// Resets a key, and tells whether it was live if the store can.
    reset: &'a dyn Fn(u64) -> Option<bool>,
    force: &'a dyn Fn(u64, Option<R>, u64) -> Result<(), Refusal>,
    live_keys: Option<&'a dyn Fn() -> usize>,
}

fn run<M: Model, C: Claim>(input: &mut Input, clock: &ManualClock, store: Store<M::Rule, C>) {
    let mut models: Vec<M> = (0..store.keys).map(|_| M::default()).collect();
    let crowded = models.len() > 7;
    models.iter_mut().filter(|_| crowded).for_each(M::may_be_evicted);
    let others = [M::rule(input), M::rule(input)];
    let (mut now, mut wait, mut held) = (0, 0, Vec::new());
    while input.has_more() {
        let live = models.iter().filter(|model| model.is_live(now)).count();
        let key = input.between(0, store.keys - 1);
        let model = &mut models[key as usize];
        let may_be_full = live >= TWO_BUCKETS && !model.is_live(now);
        let own = input.one_in(4).then(|| input.pick(&others));
        let rule = own.unwrap_or(store.rule);
        let remaining = (store.claim)(key, own, 1).remaining();
        let full = may_be_full && remaining == 0;
        assert!(
            full || remaining == model.remaining(rule, now),
            "{remaining} remaining under {rule:?} at {now}"
        );
        match input.between(0, if crowded { 63 } else { 23 }) {
            0..=3 => now = input.later(now, wait),
            // A table that has reused a slot cannot follow a clock back to when it was live.
            4 if !crowded => now = input.earlier(now),
            5 if input.one_in(3) => {
                let was_live = model.is_live(now);
                model.reset();
                assert!(
                    (store.reset)(key).is_none_or(|removed| removed == (was_live && !model.is_live(now)))
                );
            }
            6 => {
                let figure = input.cost(5);
                match (store.force)(key, own, figure) {
                    Ok(()) => model.force(rule, now, figure),
                    Err(refusal) => assert!(may_be_full && refusal.reason() == Reason::TableFull),
                }
            }
            7 => assert!(store.live_keys.is_none_or(|live_keys| live_keys() == live)),
            8..=13 if !held.is_empty() => {
                let (key, ticket, permit) =
                    held.swap_remove(input.between(0, held.len() as u64 - 1) as usize);
                let (model, end): (&mut M, _) = (&mut models[key as usize], input.pick(&ENDS));
                finish(permit, Option::map_or(ticket, end, |ticket| model.settle(ticket, end, now)));
            }
            _ => {
                let (cost, only_check) = (input.cost(remaining), input.one_in(5));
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
                        held.push((key, (cost > 0).then(|| model.take(rule, now, cost)), permit))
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
        pub fn $name(bytes: &[u8]) {
            let (mut input, clock) = (Input::new(bytes), ManualClock::new());
            let rule = <$model>::rule(&mut input);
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
            let store = Store { rule, keys: 1, claim: &claim, reset: &reset, force: &force, live_keys: None };
            run::<$model, _>(&mut input, &clock, store);
        }

        fn $table(input: &mut Input) {
            let (rule, clock, seed) =
                (<$model>::rule(input), ManualClock::new(), Seed::new(input.figure(255).into()));
            let keys = input.pick(&[3, $keys]);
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
                        rule,
                        keys,
                        claim: &claim,
                        reset: &reset,
                        force: &force,
                        live_keys: Some(&live_keys),
                    };
                    run::<$model, _>(input, &clock, store);
                }};
            }
            if input.one_in(2) {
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
timelines!(breaker, breaker_table, Streak, keys: 7, |claim, _figure| claim.trip());

pub fn keyed(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let tables: [fn(&mut Input); 5] =
        [gcra_table, window_table, in_flight_table, budget_table, breaker_table];
    input.pick(&tables)(&mut input);
}
