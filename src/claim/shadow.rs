use core::borrow::BorrowMut;
use core::fmt;

use super::{AnyClaim, Claim, Member, Settle, acquire_after};
use crate::refusal::Refusal;
use crate::rule::End;
use crate::store::{Pass, Visitor};

/// A claim that counts, and tells what it would refuse, but always passes. [`AnyClaim::shadow`] makes it.
///
/// Its permit is an `Option`, which is `None` where it would have refused.
///
/// ```
/// use catraca::*;
/// use core::cell::Cell;
///
/// let (proposed, refused) = (Limiter::new(Budget::new(2)), Cell::new(0));
/// for _ in 0..5 {
///     proposed.shadow(|_| refused.set(refused.get() + 1)).try_acquire()?;
/// }
/// assert_eq!((proposed.spent(), refused.get()), (2, 3));
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct Shadow<C, F> {
    pub(super) claim: C,
    pub(super) would_refuse: F,
}

impl<C: Claim, F: Fn(Refusal<C::Label>)> Shadow<C, F> {
    /// Charges the claim if it passes now, and calls the function if not.
    ///
    /// ```
    /// # use catraca::*;
    /// let proposed = Limiter::new(Budget::new(0));
    /// assert!(proposed.shadow(|refusal| eprintln!("would refuse: {refusal}")).try_acquire()?.is_none());
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// None. The type is every claim's, so that the same line works with and without the shadow.
    #[inline]
    pub fn try_acquire(&self) -> Result<<Self as AnyClaim>::Permit, Refusal<C::Label>> {
        Claim::try_acquire(self)
    }
}

impl<C: AnyClaim, F: Fn(Refusal<C::Label>)> AnyClaim for Shadow<C, F> {
    type Permit = <C::Permit as Settle>::Within<Option<C::Permit>>;
    type Label = C::Label;
    type Place = C::Place;
    /// The claim's own plan or refusal, unless the function has been told already in this decision.
    type Plan = Option<Result<C::Plan, Refusal<C::Label>>>;

    #[inline]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal<C::Label>> {
        pass.in_shadow(|pass| self.claim.look(pass))
    }

    /// The function is called here, so that a `check`, or a request that another member refuses, tells it nothing.
    #[inline]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<C::Label>> {
        Ok(plan.and_then(|looked| acquire_after(&self.claim, looked).map_err(&self.would_refuse).ok()).into())
    }

    fn copied(&self) -> impl AnyClaim<Label = C::Label> {
        self
    }

    fn charge(&self) -> Result<(), Refusal<C::Label>> {
        let _ = self.claim.charge().map_err(&self.would_refuse);
        Ok(())
    }

    fn statuses(&self, _: &mut Pass, _: &mut dyn FnMut(C::Label, Member<'_>)) {}

    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = C::Label> {
        Shadow { claim: self.claim.with_cost(cost), would_refuse: &self.would_refuse }
    }

    fn each_labelled(&self, permit: &mut Self::Permit, choose: &mut dyn FnMut(C::Label) -> Option<End>) {
        if let Some(permit) = permit.borrow_mut() {
            self.claim.each_labelled(permit, choose);
        }
    }

    fn room(&self, _: &mut Pass) -> u64 {
        u64::MAX
    }

    /// It shows no word, so that nobody waits for one.
    #[inline]
    fn each_word(&self, _: &mut Visitor<'_>) -> Option<Refusal<C::Label>> {
        None
    }
}

impl<C: fmt::Debug, F> fmt::Debug for Shadow<C, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shadow").field("claim", &self.claim).finish_non_exhaustive()
    }
}
