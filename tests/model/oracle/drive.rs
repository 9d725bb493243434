//! Runs a timeline on a store, and logs what it admits.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use catraca::*;

use super::super::figures::{MS, pick};
use super::{Admission, Event, Promise};

#[derive(Clone, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Timeline {
    in_a_table: bool,
    /// The store's first rule, and two more.
    rules: [[u8; 3]; 3],
    steps: Vec<Step>,
}

#[derive(Clone, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Step {
    #[cfg_attr(test, proptest(weight = 8))]
    Alone(Act),
    /// The claim is charged in an `all` whose next member loses a race. Before the charge is given back,
    /// earlier permits are refunded, time passes, and other things happen, in that order.
    #[cfg_attr(test, proptest(weight = 2))]
    LoseARace { ask: Ask, before: [Act; 2], refunds: u8, half_millis: u8, meanwhile: [Act; 2] },
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Act {
    #[cfg_attr(test, proptest(weight = 4))]
    Wait {
        half_millis: u8,
    },
    WaitNanos(u16),
    #[cfg_attr(test, proptest(weight = 5))]
    Take(Ask),
    #[cfg_attr(test, proptest(weight = 2))]
    Flood(Ask),
    #[cfg_attr(test, proptest(weight = 2))]
    Check(Ask),
    #[cfg_attr(test, proptest(weight = 2))]
    Work {
        ask: Ask,
        fails: bool,
    },
    /// Counted from the newest permit.
    #[cfg_attr(test, proptest(weight = 4))]
    Refund(u8),
    Release(u8),
    SetRule(u8),
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub struct Ask {
    rule: u8,
    cost: u8,
}

/// A clock that stands still, and runs a racer whenever it is read.
pub struct Racer<F>(pub F);

impl<F: Fn()> Clock for Racer<F> {
    fn now_nanos(&self) -> u64 {
        self.0();
        0
    }
}

/// Has `claim` charged in an `all` that then loses its next member to a racer, and runs `meanwhile` before
/// the charge is given back. It relies only on `all` reading a member's clock after it loses a race.
pub fn lose_a_race(claim: impl Claim<Label = ()>, meanwhile: impl Fn()) {
    let (once, is_lost) = (FixedWindow::new(Rate::per_day(1)), Cell::new(false));
    let interrupt = Racer(|| _ = is_lost.take().then(&meanwhile));
    let contested = Limiter::with_clock(once, interrupt);
    let race = Racer(|| is_lost.set(claim.check().is_ok() && contested.try_acquire().is_ok()));
    assert!(all((&claim, &contested, &Limiter::with_clock(once, race))).try_acquire().is_err());
}

struct Run<'a, R, C: Claim> {
    clock: &'a ManualClock,
    rules: [R; 3],
    stored: Cell<R>,
    claim: &'a dyn Fn(Option<R>, u64) -> C,
    set_rule: &'a dyn Fn(R),
    log: RefCell<Vec<Event<R>>>,
    /// Each with its admission's line.
    permits: RefCell<Vec<(usize, C::Permit)>>,
}

impl<R: Promise, C: Claim<Label = ()>> Run<'_, R, C> {
    fn figures(&self, ask: Ask) -> (Option<R>, u64) {
        let own = pick(&[None, None, None, Some(self.rules[1]), Some(self.rules[2])], ask.rule);
        (own, pick(&[1, 1, 1, 2], ask.cost))
    }

    fn take(&self, ask: Ask) -> Option<(usize, C::Permit)> {
        let ((own, cost), now) = (self.figures(ask), self.clock.now_nanos());
        let permit = (self.claim)(own, cost).try_acquire().ok()?;
        let (rule, own) = (own.unwrap_or(self.stored.get()), own.is_some());
        let admission = Admission { from: now, to: now, rule, own, cost, refunded: None };
        Some((self.write(Event::Admitted(admission)), permit))
    }

    fn write(&self, event: Event<R>) -> usize {
        self.log.borrow_mut().push(event);
        self.log.borrow().len() - 1
    }

    fn permit(&self, choice: u8) -> Option<(usize, C::Permit)> {
        let mut permits = self.permits.borrow_mut();
        let newest = permits.len().checked_sub(1)?;
        Some(permits.remove(newest.saturating_sub(pick(&[0, 0, 0, 1, 2, 9], choice))))
    }

    fn act(&self, act: Act) -> Option<()> {
        match act {
            Act::Wait { half_millis } => {
                self.clock.advance(Duration::from_nanos(u64::from(half_millis % 8) * MS / 2));
            }
            Act::WaitNanos(nanos) => self.clock.advance(Duration::from_nanos(nanos.into())),
            Act::Take(ask) => self.permits.borrow_mut().extend(self.take(ask)),
            Act::Flood(ask) => self.permits.borrow_mut().extend((0..7).map_while(|_| self.take(ask))),
            Act::Check(ask) => {
                let (own, cost) = self.figures(ask);
                (self.claim)(own, cost).check().ok()?;
            }
            Act::Work { ask, fails } => {
                let (line, mut permit) = self.take(ask)?;
                permit.report(if fails { Outcome::Failure } else { Outcome::Success });
                let rule = self.figures(ask).0.unwrap_or(self.stored.get());
                self.write(Event::Reported { failed: fails, rule, at: self.clock.now_nanos() });
                self.write(Event::Released(line));
            }
            Act::Refund(choice) => {
                let (line, permit) = self.permit(choice)?;
                permit.refund();
                let now = self.write(Event::Released(line));
                if let Event::Admitted(admission) = &mut self.log.borrow_mut()[line] {
                    admission.refunded = Some(now);
                }
            }
            Act::Release(choice) => drop(self.write(Event::Released(self.permit(choice)?.0))),
            // A change hides what went before it from most audits, so it is rare.
            Act::SetRule(choice) => {
                let rule =
                    *self.rules.get(usize::from(choice % 6)).filter(|rule| **rule != self.stored.get())?;
                (self.set_rule)(rule);
                self.stored.set(rule);
                self.write(Event::RuleSet { rule, at: self.clock.now_nanos() });
            }
        }
        Some(())
    }

    fn audit(&self, steps: &[Step]) {
        for step in steps {
            match *step {
                Step::Alone(act) => drop(self.act(act)),
                Step::LoseARace { ask, before, refunds, half_millis, meanwhile } => {
                    before.into_iter().for_each(|act| _ = self.act(act));
                    let (own, cost) = self.figures(ask);
                    let rule = own.unwrap_or(self.stored.get());
                    let refunds = (0..refunds % 3).map(|_| Act::Refund(0));
                    let acts = refunds.chain([Act::Wait { half_millis }]).chain(meanwhile);
                    lose_a_race((self.claim)(own, cost), || acts.clone().for_each(|act| _ = self.act(act)));
                    self.write(Event::Undone(rule));
                    self.act(Act::Flood(ask));
                }
            }
        }
        R::audit(&self.log.borrow());
    }
}

fn run<R: Promise, C: Claim<Label = ()>>(
    steps: &[Step],
    clock: &ManualClock,
    rules: [R; 3],
    set_rule: &dyn Fn(R),
    claim: &dyn Fn(Option<R>, u64) -> C,
) {
    let (stored, log) = (Cell::new(rules[0]), RefCell::new(vec![Event::RuleSet { rule: rules[0], at: 0 }]));
    Run { clock, rules, stored, claim, set_rule, log, permits: RefCell::default() }.audit(steps);
}

pub fn keeps_its_promise<R: Promise>(timeline: &Timeline) {
    keeps_its_promise_with(timeline, |rule: R| rule);
}

/// `option` is put on every rule of the timeline.
pub fn keeps_its_promise_with<R: Promise>(timeline: &Timeline, option: fn(R) -> R) {
    let (clock, rules) = (&ManualClock::new(), timeline.rules.map(R::small).map(option));
    clock.set(Duration::from_nanos(R::START));
    // An audit compares every pair of admissions.
    let steps = &timeline.steps[..timeline.steps.len().min(100)];
    if timeline.in_a_table {
        let table = Keyed::<u8, R, _>::with_hasher(rules[0], 1, clock, Seed::new(1));
        let claim = |cost| table.key(7).cost(cost);
        run(steps, clock, rules, &|rule| table.set_rule(rule), &|own, cost| {
            own.map_or(claim(cost), |own| claim(cost).rule(own))
        });
    } else {
        let limiter = Limiter::with_clock(rules[0], clock);
        let claim = |cost| limiter.cost(cost);
        run(steps, clock, rules, &|rule| limiter.set_rule(rule), &|own, cost| {
            own.map_or(claim(cost), |own| claim(cost).rule(own))
        });
    }
}
