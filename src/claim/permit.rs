use core::fmt;

use crate::rule::Arithmetic;
use crate::rule::kind::Kind;
use crate::store::{Cell, Handle, Store, rarely};
use crate::{Outcome, Settle};

pub(super) type Receipt<P> = <<P as Handle>::Rule as Arithmetic>::Receipt;

/// `Permit`, `Slot` or `Attempt`, as the rule says.
pub(super) type PermitOf<P> =
    <<<P as Handle>::Rule as Arithmetic>::Kind as Kind>::Pick<Permit<P>, Slot<P>, Attempt<P>>;

/// What a request charged. It names its key by hash and not by slot, so it can never reach another key.
#[derive(Debug)]
pub struct Charge<P: Handle> {
    pub(super) store: P,
    pub(super) hash: u64,
    pub(super) part: Option<Receipt<P>>,
    pub(super) whole: Option<Receipt<P>>,
}

impl<P: Handle> Charge<P> {
    /// The whole goes first, so that a racer that finds room in the part finds it in the whole too.
    #[inline(always)]
    fn give_back(&mut self, step: impl Fn(u64, Receipt<P>, Cell<'_, P::Target>) -> u64 + Copy) {
        if let Some(receipt) = self.whole.take() {
            let cell = Cell::new(&*self.store, self.store.words(), self.hash);
            cell.release(move |word| step(word, receipt, cell));
        }
        if let (Some((_, words)), Some(receipt)) = (self.store.part(), self.part.take()) {
            let cell = Cell::new(&*self.store, words, self.hash);
            cell.release(move |word| step(word, receipt, cell));
        }
    }

    #[inline(always)]
    fn refund(&mut self) {
        self.give_back(|word, receipt, cell| P::Rule::refund(word, receipt, cell.clock));
    }

    pub(super) fn undo(&mut self) {
        self.give_back(|word, receipt, cell| P::Rule::undo(word, receipt, cell.clock));
    }

    #[inline(always)]
    fn report(&mut self, outcome: Outcome) {
        let Some(receipt) = self.whole.take() else { return };
        let cell = Cell::new(&*self.store, self.store.words(), self.hash);
        let step = move |word| (P::Rule::report(word, receipt, outcome, cell.clock), ());
        match outcome {
            Outcome::Success => drop(cell.update(step)),
            // If the table has filled since the permit was given, the failure has nowhere to be counted.
            Outcome::Failure => drop(rarely(move || cell.upsert(step))),
        }
    }
}

/// The permit of a [`Gcra`](crate::Gcra), a [`FixedWindow`](crate::FixedWindow) or a
/// [`Budget`](crate::Budget). Dropping it keeps the charge.
pub struct Permit<P: Handle>(pub(super) Charge<P>);

impl<P: Handle> Permit<P> {
    /// Gives the charge back, creating no capacity: a bucket gets the cost less what has refilled since,
    /// and a window or a budget gets it only if it is still the one that was charged.
    pub fn refund(mut self) {
        self.0.refund();
    }
}

/// The permit of an [`InFlight`](crate::InFlight) cap. Dropping it frees the slot.
#[must_use = "the slot is freed as soon as this is dropped"]
pub struct Slot<P: Handle>(Charge<P>);

impl<P: Handle> Drop for Slot<P> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.refund();
    }
}

/// The permit of a [`Breaker`](crate::Breaker). If it is only dropped, it counts as neither outcome.
pub struct Attempt<P: Handle>(Charge<P>);

impl<P: Handle> Attempt<P> {
    /// Ends the streak of failures.
    #[inline(always)]
    pub fn success(mut self) {
        self.0.report(Outcome::Success);
    }

    /// Adds to the streak, and starts the pause if that makes it long enough.
    pub fn failure(mut self) {
        self.0.report(Outcome::Failure);
    }
}

macro_rules! permit {
    ($name:ident, reports: $reports:literal) => {
        impl<P: Handle> From<Charge<P>> for $name<P> {
            #[inline]
            fn from(charge: Charge<P>) -> Self {
                Self(charge)
            }
        }

        impl<P: Handle> Settle for $name<P> {
            fn refund(mut self) {
                self.0.refund();
            }

            #[inline]
            fn report(&mut self, outcome: Outcome) {
                if $reports {
                    self.0.report(outcome);
                }
            }

            fn undo(mut self) {
                self.0.undo();
            }
        }

        impl<P: Handle> fmt::Debug for $name<P> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
permit!(Permit, reports: false);
permit!(Slot, reports: false);
permit!(Attempt, reports: true);
