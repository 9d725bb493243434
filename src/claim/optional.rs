//! A claim that may not apply. `None` always passes.

use core::borrow::BorrowMut;

use super::{AnyClaim, Member, Settle};
use crate::refusal::Refusal;
use crate::rule::End;
use crate::store::{Pass, Visitor};

impl<C: AnyClaim> AnyClaim for Option<C> {
    type Permit = <C::Permit as Settle>::Within<Option<C::Permit>>;
    type Label = C::Label;
    type Place = C::Place;
    type Plan = Option<C::Plan>;

    const JOINS: bool = C::JOINS;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal<C::Label>> {
        match self {
            Some(claim) => claim.look(pass).map(Some),
            None => Ok(None),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<C::Label>> {
        match (self, plan) {
            (Some(claim), Some(plan)) => Ok(Some(claim.commit(plan)?).into()),
            _ => Ok(None.into()),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl AnyClaim<Label = C::Label> {
        self.as_ref().map(C::copied)
    }

    fn charge(&self) -> Result<(), Refusal<C::Label>> {
        self.as_ref().map_or(Ok(()), C::charge)
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut(C::Label, Member<'_>)) {
        self.iter().for_each(|claim| claim.statuses(pass, visit));
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = C::Label> {
        self.as_ref().map(|claim| claim.with_cost(cost))
    }

    fn each_labelled(&self, permit: &mut Self::Permit, choose: &mut dyn FnMut(C::Label) -> Option<End>) {
        if let (Some(claim), Some(permit)) = (self, permit.borrow_mut()) {
            claim.each_labelled(permit, choose);
        }
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.as_ref().map_or(u64::MAX, |claim| claim.room(pass))
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<C::Label>> {
        self.as_ref()?.each_word(visit)
    }
}

impl<P: Settle> Settle for Option<P> {
    type Within<T: Settle> = P::Within<T>;
    type Lasting = Option<P::Lasting>;

    fn lasting(self) -> Self::Lasting {
        self.map(P::lasting)
    }

    #[inline]
    fn end(&mut self, end: End) {
        if let Some(permit) = self {
            permit.end(end);
        }
    }
}
