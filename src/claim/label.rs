use super::{AnyClaim, Claim, Member, Settle};
use crate::refusal::Refusal;
use crate::rule::End;
use crate::store::{Pass, Visitor};

/// A claim whose refusals carry a value of your own. [`AnyClaim::label`] makes it.
///
/// The members of one [`all`](crate::all) have labels of one type, or none has any.
///
/// ```
/// use catraca::*;
///
/// let (plan, busy) = (Limiter::new(Budget::new(0)), Limiter::new(InFlight::new(8)));
/// let refusal = all((busy.label("busy"), plan.label("plan"))).check().unwrap_err();
/// assert_eq!(refusal.label(), "plan");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct Labelled<C, L> {
    pub(super) claim: C,
    pub(super) label: L,
}

impl<C: AnyClaim, L: Copy> Labelled<C, L> {
    /// Charges the claim if it passes now.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(0));
    /// assert_eq!(plan.label("plan").try_acquire().unwrap_err().label(), "plan");
    /// ```
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[doc(alias("check", "check_n", "check_key", "check_key_n"))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_acquire(&self) -> Result<C::Permit, Refusal<L>>
    where
        C: Claim,
    {
        Claim::try_acquire(self)
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(5));
    /// assert_eq!(plan.cost(6).label("plan").check().unwrap_err().label(), "plan");
    /// ```
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    pub fn check(&self) -> Result<(), Refusal<L>>
    where
        C: Claim,
    {
        Claim::check(self)
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Limiter::new(Budget::new(5)).label("plan").remaining(), 5);
    /// ```
    #[inline]
    pub fn remaining(&self) -> u64
    where
        C: Claim,
    {
        Claim::remaining(self)
    }
}

impl<C: AnyClaim, L: Copy> AnyClaim for Labelled<C, L> {
    type Permit = C::Permit;
    type Label = L;
    type Place = C::Place;
    type Plan = C::Plan;

    const JOINS: bool = C::JOINS;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<C::Plan, Refusal<L>> {
        self.claim.look(pass).map_err(|refusal| refusal.with_label(self.label))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: C::Plan) -> Result<C::Permit, Refusal<L>> {
        self.claim.commit(plan).map_err(|refusal| refusal.with_label(self.label))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl AnyClaim<Label = L> {
        self.claim.copied().label(self.label)
    }

    fn charge(&self) -> Result<(), Refusal<L>> {
        self.claim.charge().map_err(|refusal| refusal.with_label(self.label))
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut(L, Member<'_>)) {
        self.claim.statuses(pass, &mut |_, member| visit(self.label, member));
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = L> {
        self.claim.with_cost(cost).label(self.label)
    }

    fn each_labelled(&self, permit: &mut Self::Permit, choose: &mut dyn FnMut(L) -> Option<End>) {
        choose(self.label).into_iter().for_each(|end| permit.end(end));
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.claim.room(pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<L>> {
        self.claim.each_word(visit).map(|refusal| refusal.with_label(self.label))
    }
}
