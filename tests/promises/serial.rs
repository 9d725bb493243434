//! A call that others interrupt, at any reading of the clock, ends as if it had been made before, between or after them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use catraca::store::{Handle, LocalStore};
use catraca::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest_derive::Arbitrary;

use crate::interrupts::Hooked;
use crate::{HOUR, MINUTE, SECOND, seeded};

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    #[proptest(weight = 3)]
    Take(#[proptest(strategy = "1..5u64")] u64),
    /// Takes units that cannot be refunded.
    Keep(#[proptest(strategy = "1..5u64")] u64),
    Charge(#[proptest(strategy = "1..5u64")] u64),
    Refund,
    Settle(#[proptest(strategy = "0..5u64")] u64),
    Fail,
    Succeed,
    Reset,
    Wait(#[proptest(strategy = "1..13u32")] u32),
    #[proptest(weight = 3)]
    SetRule(#[proptest(strategy = "0..3usize")] usize),
}

#[derive(Arbitrary, Clone, Debug)]
struct Race {
    /// Each step is by one of the two callers, and is followed by so many seconds.
    #[proptest(strategy = "vec((any::<Step>(), 0..2usize, 0..40u32), 0..6)")]
    history: Vec<(Step, usize, u32)>,
    call: Step,
    #[proptest(strategy = "vec(any::<Step>(), 1..4)")]
    others: Vec<Step>,
    /// Like the history. It shows what the race has left in the permits.
    #[proptest(strategy = "vec((any::<Step>(), 0..2usize, 0..40u32), 0..6)")]
    sequel: Vec<(Step, usize, u32)>,
}

impl Race {
    /// A breaker's or a sliding window's call that began before a longer rule may go by the old one to its end. That
    /// is as if it came first, unless there are steps after the change.
    fn up_to_a_change(mut self) -> Self {
        let change = self.others.iter().position(|step| matches!(step, Step::SetRule(_)));
        self.others.truncate(change.map_or(usize::MAX, |at| at + 1));
        self
    }

    /// A call that comes after some of the others may bear the time at which it began. A refund may not if they have
    /// charged since, or it would give back what had refilled for them.
    fn may_backdate(&self, are_refused: &[bool]) -> bool {
        let charges = |(step, is_refused): (&Step, &bool)| {
            matches!(step, Step::Take(_) | Step::Keep(_) | Step::Charge(_)) && !is_refused
        };
        let is_refund = matches!(self.call, Step::Refund | Step::Settle(_));
        !(is_refund && self.others.iter().zip(are_refused).any(charges))
    }

    /// What the others' steps may come to. A permit that a sliding window gives during a cut may be cut with the rest.
    fn ways(&self, has_cuts: bool) -> Vec<Vec<Step>> {
        let mut ways = vec![self.others.clone()];
        for (at, step) in self.others.iter().enumerate() {
            if let (Step::SetRule(_), Step::Take(cost), true) = (self.call, *step, has_cuts) {
                let mut kept = ways.clone();
                kept.iter_mut().for_each(|steps| steps[at] = Step::Keep(cost));
                ways.extend(kept);
            }
        }
        ways
    }
}

#[derive(Clone, Default)]
pub struct Time(pub Rc<Hooked>);

impl Clock for Time {
    fn now_nanos(&self) -> u64 {
        self.0.now_nanos()
    }
}

type PermitOf<P> = <<P as Handle>::Rule as Rule>::Permit<P>;

/// A limit with two callers, each of whom holds its last permit.
struct Callers<P: Handle> {
    claim: StoreClaim<P>,
    clock: Time,
    set_rule: Box<dyn Fn(usize)>,
    permits: [Cell<Option<PermitOf<P>>>; 2],
}

/// Any `Callers`, so that the search is compiled once.
trait Limit {
    /// Tells whether the step was refused.
    fn step(&self, step: Step, caller: usize) -> bool;
    fn status(&self) -> Status;
}

impl<P: Handle<Target: LocalStore>> Limit for Callers<P> {
    fn step(&self, step: Step, caller: usize) -> bool {
        let (claim, permit) = (self.claim.clone(), &self.permits[caller]);
        match step {
            Step::Take(cost) => match claim.cost(cost).try_acquire() {
                // To drop the last one would be a second step.
                Ok(new) => std::mem::forget(permit.replace(Some(new))),
                Err(_) => return true,
            },
            Step::Keep(cost) => {
                let is_refused = self.step(Step::Take(cost), caller);
                std::mem::forget((!is_refused).then(|| permit.take()));
                return is_refused;
            }
            Step::Charge(cost) => return claim.cost(cost).charge().is_err(),
            Step::Refund => permit.take().refund(),
            Step::Settle(real) => permit.take().settle(real),
            Step::Fail => permit.take().report(Outcome::Failure),
            Step::Succeed => permit.take().report(Outcome::Success),
            Step::Wait(fives) => self.clock.0.time.advance(fives * 5 * SECOND),
            Step::Reset => claim.reset(),
            Step::SetRule(rule) => (self.set_rule)(rule),
        }
        false
    }

    fn status(&self) -> Status {
        self.claim.status()
    }
}

/// Tells which of the steps were refused.
fn play(limit: &dyn Limit, clock: &Hooked, steps: &[(Step, usize, u32)]) -> Vec<bool> {
    let play = |&(step, caller, seconds)| (limit.step(step, caller), clock.time.advance(seconds * SECOND)).0;
    steps.iter().map(play).collect()
}

/// What remains, the debt, and the time until both are back.
type Standing = (u64, u64, Option<u128>);

/// Where the limit stands now and later. A shorter rule may end a sliding window's earlier segments a millisecond
/// before its last, so the time is rounded.
fn afterwards(limit: &dyn Limit, clock: &Hooked, race: &Race) -> (Vec<bool>, [Standing; 3]) {
    let refused = play(limit, clock, &race.sequel);
    let statuses = [Duration::ZERO, 5 * SECOND, MINUTE].map(|wait| {
        clock.time.advance(wait);
        let Status { remaining, debt, reset, .. } = limit.status();
        (remaining, debt, reset.map(|reset| reset.as_millis().div_ceil(2)))
    });
    (refused, statuses)
}

fn is_serial(race: &Race, has_cuts: bool, new: &dyn Fn(Time) -> Rc<dyn Limit>) {
    let set_up = || {
        let clock = Time::default();
        let limit = new(clock.clone());
        play(&*limit, &clock.0, &race.history);
        (limit, clock.0)
    };
    let steps =
        |limit: &dyn Limit, steps: &[Step]| Vec::from_iter(steps.iter().map(|step| limit.step(*step, 1)));
    let in_order = |others: &[Step], at: usize, is_backdated: bool| {
        let (limit, clock) = set_up();
        let time = || Duration::from_nanos(clock.time.now_nanos());
        let (began, before, now) = (time(), steps(&*limit, &others[..at]), time());
        clock.time.set(if is_backdated && race.may_backdate(&before) { began } else { now });
        let call = limit.step(race.call, 0);
        clock.time.set(now);
        (call, [before, steps(&*limit, &others[at..])].concat(), afterwards(&*limit, &clock, race))
    };
    // Only a call that has read the clock before the others come may be backdated, so those orders are added second.
    let mut serial = Vec::new();
    for is_read_first in [false, true] {
        for others in race.ways(has_cuts) {
            serial.extend((0..=others.len()).map(|at| in_order(&others, at, is_read_first)));
        }
        for reading in 0.. {
            let ((limit, clock), said) = (set_up(), Rc::new(Cell::new(Vec::new())));
            let (same, others, says) = (limit.clone(), race.others.clone(), said.clone());
            clock.readings_before.set(reading);
            clock.is_read_first.set(is_read_first);
            clock.interrupt(move || says.set(steps(&*same, &others)));
            let call = limit.step(race.call, 0);
            if clock.handler.take().is_some() {
                break;
            }
            let outcome = (call, said.take(), afterwards(&*limit, &clock, race));
            assert!(
                serial.contains(&outcome),
                "{race:?} at reading {reading}, read first: {is_read_first}: {outcome:?} is none of {serial:?}"
            );
        }
    }
}

/// In a limiter and in a table.
fn are_serial<R: Rule>(race: &Race, rules: [R; 3]) {
    // A change is in force before each word is carried over it, so it has no one time.
    if matches!(race.call, Step::SetRule(_)) && race.others.iter().any(|step| matches!(step, Step::Wait(_))) {
        return;
    }
    is_serial(race, R::HAS_PAST, &|clock| {
        let limiter = Arc::new(Limiter::with_clock(rules[0], clock.clone()));
        let claim = limiter.owned();
        let set_rule = Box::new(move |rule: usize| limiter.set_rule(rules[rule]));
        Rc::new(Callers { claim, clock, set_rule, permits: Default::default() })
    });
    is_serial(race, R::HAS_PAST, &|clock| {
        let table = Arc::new(StaticKeyed::<u8, _, 1, _>::with_clock(rules[0], clock.clone(), Seed::new(1)));
        let claim = table.owned().key(1);
        let set_rule = Box::new(move |rule: usize| table.set_rule(rules[rule]));
        Rc::new(Callers { claim, clock, set_rule, permits: Default::default() })
    });
}

const RATES: [Rate; 3] = [Rate::new(6, MINUTE), Rate::new(5, Duration::from_secs(10)), Rate::new(8, HOUR)];

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn a_buckets_a_windows_and_a_cycles_calls_are_serial(race: Race) {
        are_serial(&race, RATES.map(|rate| Gcra::new(rate, rate.count())));
        are_serial(&race, RATES.map(FixedWindow::new));
        are_serial(&race, [Cycle::daily(6), Cycle::monthly(5, 3), Cycle::monthly(8, 20)]);
    }

    #[test]
    fn a_sliding_windows_calls_are_serial(race: Race) {
        are_serial(&race.up_to_a_change(), RATES.map(SlidingWindow::new));
    }

    #[test]
    fn a_breakers_calls_are_serial(race: Race) {
        let (race, pauses) = (race.up_to_a_change(), RATES.map(|rate| rate.period() / 5));
        are_serial(&race, pauses.map(|pause| Breaker::new(1, pause)));
        are_serial(&race, pauses.map(|pause| Breaker::new(1, pause).probes(1).doubling(5 * pause)));
        are_serial(&race, pauses.map(|pause| RatioBreaker::new(Share::percent(50), 2, pause).probes(2)));
    }
}

/// The others' refund and charge often leave the word as the call read it, which a random race seldom does.
#[test]
fn a_buckets_refund_is_serial_though_others_restore_its_word_later() {
    let (ends, costs) = ([Step::Refund, Step::Settle(0), Step::Settle(1)], [1, 2, 3].map(Step::Take));
    for (call, end) in ends.into_iter().flat_map(|call| ends.map(|end| (call, end))) {
        for (first, second, again) in (0..27).map(|n| (costs[n / 9], costs[n / 3 % 3], costs[n % 3])) {
            for wait in (1..7).map(Step::Wait) {
                for others in [vec![wait, end, again], vec![end, wait, again]] {
                    let history = vec![(first, 0, 0), (second, 1, 0)];
                    let race = Race { history, call, others, sequel: Vec::new() };
                    are_serial(&race, RATES.map(|rate| Gcra::new(rate, rate.count())));
                }
            }
        }
    }
}
