//! Whatever is refunded around a change of rule, a sliding window still counts every other unit that is not yet due back.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use catraca::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest_derive::Arbitrary;

use crate::serial::Time;
use crate::{MILLI, seeded};

/// The waits take a clock from one period's ends to another's.
const PERIODS: [u64; 2] = [100, 40];
const WAITS: [u32; 6] = [1, 1, 2, 39, 59, 60];

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Act {
    #[proptest(weight = 3)]
    Take(#[proptest(strategy = "1..4u64")] u64),
    /// Under a rule of its own, with this period.
    TakeFor(#[proptest(strategy = "1..4u64")] u64, #[proptest(strategy = "select(&PERIODS)")] u64),
    #[proptest(weight = 2)]
    Refund(usize),
    #[proptest(weight = 2)]
    SetPeriod(#[proptest(strategy = "select(&PERIODS)")] u64),
    #[proptest(weight = 2)]
    Wait(#[proptest(strategy = "select(&WAITS)")] u32),
}

/// An act, and those that interrupt it at one of its readings of the clock.
#[derive(Arbitrary, Clone, Debug)]
struct Step {
    act: Act,
    #[proptest(strategy = "0..4u32")]
    reading: u32,
    is_read_first: bool,
    #[proptest(strategy = "vec(any::<Act>(), 0..4)")]
    others: Vec<Act>,
}

type Window = Arc<Limiter<SlidingWindow, Time>>;

struct Admitted {
    units: u64,
    /// The first millisecond in which they may be back.
    due: u64,
    permit: Permit<Window>,
}

struct Run {
    window: Window,
    clock: Time,
    log: RefCell<Vec<Admitted>>,
    /// When the step began, and the shortest period that the store has had since.
    began: Cell<(u64, u64)>,
}

fn rule(period: u64) -> SlidingWindow {
    SlidingWindow::new(Rate::new(1_000, Duration::from_millis(period)))
}

impl Run {
    fn now(&self) -> u64 {
        self.clock.0.time.now_nanos() / 1_000_000
    }

    fn act(&self, act: Act) {
        let (claim, (began, shortest)) = (self.window.owned(), self.began.get());
        let admit = |units, period, permit: Result<_, _>| {
            self.log.borrow_mut().push(Admitted { units, due: began + period, permit: permit.unwrap() });
        };
        match act {
            Act::Take(units) => admit(units, shortest, claim.cost(units).try_acquire()),
            Act::TakeFor(units, period) => {
                admit(units, period, claim.cost(units).rule(rule(period)).try_acquire())
            }
            Act::Refund(choice) => {
                let at = choice.checked_rem(self.log.borrow().len());
                at.map(|at| self.log.borrow_mut().remove(at).permit).refund();
            }
            Act::SetPeriod(period) => {
                self.began.set((began, shortest.min(period)));
                self.window.set_rule(rule(period));
            }
            Act::Wait(millis) => self.clock.0.time.advance(millis * MILLI),
        }
    }

    fn step(self: &Rc<Self>, Step { act, reading, is_read_first, others }: Step) {
        let (hooked, run) = (&self.clock.0, self.clone());
        let has_a_change = others.iter().chain([&act]).any(|act| matches!(act, Act::SetPeriod(_)));
        self.began.set((self.now(), self.window.current_rule().rate().period().as_millis() as u64));
        hooked.readings_before.set(reading);
        hooked.is_read_first.set(is_read_first);
        hooked.interrupt(move || others.into_iter().for_each(|act| run.act(act)));
        self.act(act);
        hooked.handler.take();
        // A shorter rule may end the earlier segments a millisecond before the last.
        let (began, shortest) = self.began.get();
        for admitted in self.log.borrow_mut().iter_mut().filter(|_| has_a_change) {
            admitted.due = admitted.due.min(began + shortest - 1);
        }
        self.audit();
    }

    fn audit(&self) {
        let out: u64 =
            self.log.borrow().iter().filter(|them| self.now() < them.due).map(|them| them.units).sum();
        assert!(1_000 - self.window.remaining() >= out, "{out} units are out at {} ms", self.now());
    }
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn a_sliding_window_counts_every_unit_that_is_not_due_back(steps in vec(any::<Step>(), 1..16)) {
        let clock = Time::default();
        #[expect(clippy::arc_with_non_send_sync, reason = "a claim that owns its store takes an `Arc`")]
        let window = Arc::new(Limiter::with_clock(rule(PERIODS[0]), clock.clone()));
        let run = Rc::new(Run { window, clock, log: RefCell::default(), began: Cell::default() });
        steps.into_iter().for_each(|step| run.step(step));
        for _ in 0..PERIODS[0] {
            run.act(Act::Wait(1));
            run.audit();
        }
    }
}
