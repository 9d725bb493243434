//! `all` over partitions and every rule, against the models of its members.

use std::time::Duration;

use catraca::*;

use super::breakers::Streak;
use super::figures::{Gap, MS, pick};
use super::rules::{Bucket, End, Ledger, Model, No, Slots, Window};
use super::timeline::{finish, seen};

#[derive(Clone, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Timeline {
    /// What the stores' rules are made from.
    figures: [u8; 10],
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Step {
    members: [Asked; 5],
    /// The count of a member's own rule.
    own_count: u8,
    oldest_permit: Option<End>,
    gap: Option<Gap>,
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Asked {
    Not,
    #[cfg_attr(test, proptest(weight = 3))]
    Plain {
        part: bool,
        cost: u8,
    },
    UnderItsOwnRule {
        part: bool,
        cost: u8,
    },
}

/// The model of a store, and of its part if it has one.
#[derive(Default)]
struct Member<M>(M, M);

/// The whole's rule, the part's if the claim is on a part (`None` within for a share of nothing), whether
/// the rule is the claim's own, and the cost.
type Ask<R> = (R, Option<Option<R>>, bool, u64);

impl<M: Model> Member<M> {
    /// Each word's refusal, and whether it is the part's.
    fn refusals(&mut self, ask: Option<Ask<M::Rule>>, now: u64) -> Vec<(No, bool)> {
        let Some((rule, part, _, cost)) = ask.filter(|ask| ask.3 > 0) else { return Vec::new() };
        let part = match part {
            Some(None) => Some((Reason::TooLarge, None)),
            part => part.flatten().and_then(|rule| self.1.ask(rule, now, cost).err()),
        };
        part.map(|no| (no, true))
            .into_iter()
            .chain(self.0.ask(rule, now, cost).err().map(|no| (no, false)))
            .collect()
    }

    fn remaining(&self, ask: Option<Ask<M::Rule>>, now: u64) -> u64 {
        let Some((rule, part, ..)) = ask else { return u64::MAX };
        let part = part.map_or(u64::MAX, |rule| rule.map_or(0, |rule| self.1.remaining(rule, now)));
        part.min(self.0.remaining(rule, now))
    }

    fn take(&mut self, ask: Option<Ask<M::Rule>>, now: u64) -> Option<Tickets<M>> {
        let (rule, part, _, cost) = ask.filter(|ask| ask.3 > 0)?;
        let (whole, part) =
            (self.0.take(rule, now, cost), part.flatten().map(|rule| self.1.take(rule, now, cost)));
        if part.is_some() {
            self.1.follow(&self.0);
        }
        Some((rule, whole, part))
    }

    fn settle(&mut self, tickets: Option<Tickets<M>>, end: End, now: u64) {
        let Some((rule, whole, part)) = tickets else { return };
        assert_eq!(self.0.settle(rule, whole, end, now), end);
        assert!(part.is_none_or(|part| self.1.settle(rule, part, end, now) == end));
    }
}

/// The whole's rule, its ticket, and the part's.
type Tickets<M> = (<M as Model>::Rule, <M as Model>::Ticket, Option<<M as Model>::Ticket>);

/// What the manual says that `all` reports: the refusal, the member, and whether it is a share's.
fn reported(members: Vec<Vec<(No, bool)>>) -> Result<(), (No, usize, bool)> {
    let refusals = members
        .into_iter()
        .enumerate()
        .flat_map(|(at, all)| all.into_iter().map(move |(no, part)| (no, at, part)));
    let refusals: Vec<_> = refusals.collect();
    let longest = refusals.iter().filter_map(|((_, wait), ..)| *wait).max();
    let hopeless =
        refusals.iter().find(|((reason, _), ..)| matches!(reason, Reason::Budget | Reason::TooLarge));
    let first = refusals.first().map(|((reason, _), at, part)| ((*reason, longest), *at, *part));
    hopeless.copied().or(first).map_or(Ok(()), Err)
}

pub fn all_and_partitions(timeline: &Timeline) {
    let (clock, every) = (ManualClock::new(), Duration::from_millis);
    let between = |low: u64, high: u64, at: usize| low + u64::from(timeline.figures[at]) % (high - low + 1);
    let of = between(1, 3, 0);
    let share = Share::new(1, of);
    let bucket = |ms, burst| Gcra::new(Rate::new(1, every(ms)), burst);
    let [(ms, burst), (other_ms, other_burst)] = [1, 3].map(|at| (between(1, 9, at), between(1, 9, at + 1)));
    let (count, slots, period) = (between(of, 9, 5), between(of, 9, 6), every(between(1, 20, 7)));
    let window = |count| FixedWindow::new(Rate::new(count, period));
    let (breaker, budget) = (Breaker::new(between(1, 3, 8), period), Budget::new(between(0, 200, 9)));

    let stores = (
        Limiter::with_clock(InFlight::new(slots), &clock).partition(share),
        Limiter::with_clock(bucket(ms, burst), &clock).partition(share),
        Limiter::with_clock(breaker, &clock),
        Keyed::<u8, _, _>::with_hasher(window(count), 4, &clock, Seed::new(1)).partition(share),
        Limiter::with_clock(budget, &clock),
    );
    let mut models =
        <(Member<Slots>, Member<Bucket>, Member<Streak>, Member<Window>, Member<Ledger>)>::default();
    let (mut now, mut wait, mut held) = (0, MS, Vec::new());
    for step in &timeline.steps {
        // For each member: on the part, under its own rule, and the cost.
        let costs = [1, 1, 1, 1, 1, 2, 0, 5];
        let [a, b, c, d, e] = step.members.map(|member| match member {
            Asked::Not => None,
            Asked::Plain { part, cost } => Some((part, false, pick(&costs, cost))),
            Asked::UnderItsOwnRule { part, cost } => Some((part, true, pick(&costs, cost))),
        });
        let other = 1 + u64::from(step.own_count % 9);
        let asks = (
            a.map(|(part, own, cost)| {
                let slots = if own { other } else { slots };
                (InFlight::new(slots), part.then(|| InFlight::try_new(slots / of).ok()), own, cost)
            }),
            b.map(|(part, own, cost)| {
                let (ms, burst) = if own { (other_ms, other_burst) } else { (ms, burst) };
                (bucket(ms, burst), part.then(|| Some(bucket(ms * of, (burst / of).max(1)))), own, cost)
            }),
            c.map(|(.., cost)| (breaker, None, false, cost)),
            d.map(|(part, own, cost)| {
                let count = if own { other } else { count };
                (window(count), part.then(|| (count >= of).then(|| window(count / of))), own, cost)
            }),
            e.map(|(.., cost)| (budget, None, false, cost)),
        );
        macro_rules! member {
            ($at:tt $(, $key:ident)?) => {
                asks.$at.map(|(rule, part, own, cost)| {
                    let side = if part.is_some() { stores.$at.part() } else { stores.$at.whole() };
                    let claim = side$(.$key(7))?.cost(cost);
                    if own { claim.rule(rule) } else { claim }
                })
            };
        }
        macro_rules! each {
            (|$model:ident, $ask:ident| $body:expr) => {
                each!(|$model, $ask| $body, 0 1 2 3 4)
            };
            (|$model:ident, $ask:ident| $body:expr, $($at:tt)+) => {
                ($({
                    let ($model, $ask) = (&mut models.$at, asks.$at);
                    $body
                },)+)
            };
        }
        let (breaker, budget) =
            (c.map(|(.., cost)| stores.2.cost(cost)), e.map(|(.., cost)| stores.4.cost(cost)));
        let claim = all((member!(0), member!(1), breaker, member!(3, key), budget));
        let remaining: [u64; 5] = each!(|model, ask| model.remaining(ask, now)).into();
        assert_eq!(Some(claim.remaining()), remaining.into_iter().min());
        let refusals: [_; 5] = each!(|model, ask| model.refusals(ask, now)).into();
        let expected = reported(refusals.into());
        let described = |refusal: Refusal| (seen(refusal), refusal.index(), refusal.is_share());
        assert_eq!(claim.check().map_err(described), expected);
        match claim.try_acquire() {
            Ok(permits) => {
                held.push((expected.map(|()| each!(|model, ask| model.take(ask, now))).unwrap(), permits))
            }
            Err(refusal) => {
                assert_eq!(Err(described(refusal)), expected);
                wait = seen(refusal).1.unwrap_or(wait);
            }
        }
        if let Some(end) = step.oldest_permit.filter(|_| !held.is_empty()) {
            let (tickets, permits) = held.remove(0);
            models.0.settle(tickets.0, end, now);
            models.1.settle(tickets.1, end, now);
            models.2.settle(tickets.2, end, now);
            models.3.settle(tickets.3, end, now);
            models.4.settle(tickets.4, end, now);
            finish(permits, end);
        }
        if let Some(gap) = step.gap {
            now = gap.after(now, wait);
            clock.set(Duration::from_nanos(now));
        }
    }
}
