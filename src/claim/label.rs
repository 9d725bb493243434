use super::{Awaited, Claim, verbs};
use crate::Refusal;
use crate::clock::Reading;

/// A claim whose refusals carry a value of your own. [`Claim::label`] makes it.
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

impl<C: Claim, L: Copy> Labelled<C, L> {
    verbs!(Self, |claim| claim);
}

impl<C: Claim, L: Copy> Claim for Labelled<C, L> {
    type Permit = C::Permit;
    type Label = L;
    type Plan = C::Plan;

    #[inline(always)]
    fn look(&self, shared: &mut Reading) -> Result<C::Plan, Refusal<L>> {
        self.claim.look(shared).map_err(|refusal| refusal.labelled(self.label))
    }

    #[inline(always)]
    fn commit(&self, plan: C::Plan) -> Result<C::Permit, Refusal<L>> {
        self.claim.commit(plan).map_err(|refusal| refusal.labelled(self.label))
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        self.claim.room(shared)
    }

    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
        self.claim.each_word(visit);
    }
}
