//! Claims: requests not yet made, and the permits that they give.

mod all;
mod ask;
mod batch;
mod label;
mod permit;
mod store_claim;
mod stores;

pub use all::{All, all, all_of};
pub use batch::Batch;
pub use label::Labelled;
pub use permit::{Attempt, Permit, Slot};
pub use store_claim::StoreClaim;
pub use stores::Keys;

use crate::clock::Reading;
use crate::{Refusal, Settle};

/// A request not yet made: a `&Limiter`, a [`StoreClaim`], an [`all`], or an `Option` of one, which passes
/// when it is `None`.
///
/// Each of those has the verbs as its own methods too. The trait is for code that takes any claim:
///
/// ```
/// use catraca::*;
///
/// fn status(claim: impl Claim) -> u16 {
///     if claim.try_acquire().is_ok() { 200 } else { 429 }
/// }
///
/// let plan = Limiter::new(Budget::new(3));
/// assert_eq!([status(&plan), status(plan.cost(5))], [200, 429]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a claim",
    note = "a claim is `&limiter`, `table.key(..)`, `partition.part()`, `all(..)`, or an `Option` of one"
)]
pub trait Claim {
    /// What it gives when it passes.
    type Permit: Settle;
    /// What its refusals are [labelled](Self::label) with: `()` if nothing.
    type Label: Copy;

    /// Charges the claim if it passes now.
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[inline(always)]
    fn try_acquire(&self) -> Result<Self::Permit, Refusal<Self::Label>> {
        self.commit(self.look(&mut Reading::default())?)
    }

    /// Tells whether the claim would pass now, and charges nothing.
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    fn check(&self) -> Result<(), Refusal<Self::Label>> {
        self.look(&mut Reading::default()).map(drop)
    }

    /// The largest cost that would pass now.
    #[inline]
    fn remaining(&self) -> u64 {
        self.room(&mut Reading::default())
    }

    /// Puts a value of your own on this claim's refusals, to tell the members of an [`all`] apart.
    fn label<L: Copy>(self, label: L) -> Labelled<Self, L>
    where
        Self: Sized,
    {
        Labelled { claim: self, label }
    }

    /// What `look` hands to `commit`.
    #[doc(hidden)]
    type Plan;

    /// Decides without charging. Claims on the default clock share the reading.
    #[doc(hidden)]
    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<Self::Label>>;

    /// Charges, deciding again if a racer has changed a word since `look`.
    #[doc(hidden)]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<Self::Label>>;

    #[doc(hidden)]
    fn room(&self, shared: &mut Reading) -> u64;

    #[doc(hidden)]
    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited));
}

/// One of the words that a claim charges, as a waiter sees it.
pub trait Awaited {
    #[cfg(feature = "std")]
    fn line(&self) -> crate::store::lines::Line;

    /// Asks to be woken when a slot is freed, and then gives the word's refusal as it stands.
    fn watch(&self) -> Option<Refusal>;
}

/// The verbs of `Claim` as a type's own methods, so that they need no import.
macro_rules! verbs {
    ($claim:ty, |$this:ident| $as_claim:expr) => {
        /// Charges the claim if it passes now.
        ///
        /// # Errors
        /// A refusal, which charges nothing.
        #[inline(always)]
        pub fn try_acquire(
            &self,
        ) -> Result<<$claim as Claim>::Permit, $crate::Refusal<<$claim as Claim>::Label>> {
            let $this = self;
            Claim::try_acquire($as_claim)
        }

        /// Tells whether the claim would pass now, and charges nothing.
        ///
        /// # Errors
        /// The refusal that `try_acquire` would give.
        #[inline]
        pub fn check(&self) -> Result<(), $crate::Refusal<<$claim as Claim>::Label>> {
            let $this = self;
            Claim::check($as_claim)
        }

        /// The largest cost that would pass now.
        #[inline]
        pub fn remaining(&self) -> u64 {
            let $this = self;
            Claim::remaining($as_claim)
        }
    };
}
use verbs;

impl<C: Claim> Claim for Option<C> {
    type Permit = Option<C::Permit>;
    type Label = C::Label;
    type Plan = Option<C::Plan>;

    #[inline(always)]
    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<C::Label>> {
        match self {
            Some(claim) => claim.look(shared).map(Some),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<C::Label>> {
        match (self, plan) {
            (Some(claim), Some(plan)) => claim.commit(plan).map(Some),
            _ => Ok(None),
        }
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        self.as_ref().map_or(u64::MAX, |claim| claim.room(shared))
    }

    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
        self.iter().for_each(|claim| claim.each_word(visit));
    }
}
