//! Claims: requests not yet made, and the permits that they give.

mod all;
mod batch;
mod label;
mod list;
mod optional;
mod permit;
mod settle;
mod store_claim;
mod stores;
pub(crate) mod sum;

pub use all::{All, SameLabel, all};
pub use batch::Batch;
pub use label::Labelled;
pub use list::{List, all_of};
pub use permit::{Attempt, Charge, Permit, Slot};
pub use settle::{Held, Settle};
pub(crate) use settle::{Pending, for_tuples};
pub use store_claim::StoreClaim;
pub use stores::Keys;

use crate::clock::Reading;
use crate::cpu::rarely;
use crate::refusal::Refusal;
use crate::store::Visitor;

/// A request not yet made: a `&Limiter`, a [`StoreClaim`], an [`all`](all()), or an `Option` of one, which passes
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
    message = "`{Self}` is not a claim: write `&limiter`, `table.key(..)` or `partition.part()`",
    label = "not a claim"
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn try_acquire(&self) -> Result<Self::Permit, Refusal<Self::Label>> {
        let refusal = match self.look(&mut Reading::default()) {
            Ok(plan) => match self.commit(plan) {
                Ok(permit) => return Ok(permit),
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        if !Self::JOINS {
            return Err(refusal);
        }
        let copy = self.copied();
        Err(rarely(move || sum::verdict(&copy).and_then(Result::err).unwrap_or(refusal)))
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    fn check(&self) -> Result<(), Refusal<Self::Label>> {
        let summed = if Self::JOINS { sum::verdict(self) } else { None };
        summed.unwrap_or_else(|| self.look(&mut Reading::default()).map(drop))
    }

    /// The largest cost that would pass now.
    #[inline]
    fn remaining(&self) -> u64 {
        self.room(&mut Reading::default())
    }

    /// Puts a value of your own on this claim's refusals, to tell the members of an [`all`](all()) apart.
    fn label<L: Copy>(self, label: L) -> Labelled<Self, L>
    where
        Self: Sized,
    {
        Labelled { claim: self, label }
    }

    // The rest are `Store`'s steps, over all the stores that the claim is on.

    /// Whether it has members, and so may name a word twice.
    #[doc(hidden)]
    const JOINS: bool = false;

    #[doc(hidden)]
    type Plan;

    #[doc(hidden)]
    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<Self::Label>>;

    #[doc(hidden)]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<Self::Label>>;

    #[doc(hidden)]
    fn room(&self, shared: &mut Reading) -> u64;

    #[doc(hidden)]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<Self::Label>>;

    /// The same claim, for a slow path. Handing that `self` would keep the claim in memory on the fast path too,
    /// where its cost and its rule are otherwise constants.
    #[doc(hidden)]
    fn copied(&self) -> impl Claim<Label = Self::Label>;
}

impl<C: Claim> Claim for &C {
    type Permit = C::Permit;
    type Label = C::Label;
    type Plan = C::Plan;

    const JOINS: bool = C::JOINS;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, shared: &mut Reading) -> Result<C::Plan, Refusal<C::Label>> {
        C::look(self, shared)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: C::Plan) -> Result<C::Permit, Refusal<C::Label>> {
        C::commit(self, plan)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl Claim<Label = C::Label> {
        C::copied(self)
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        C::room(self, shared)
    }

    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<C::Label>> {
        C::each_word(self, visit)
    }
}
