use super::{AnyClaim, Claim, Member, Pending, for_tuples};
use crate::refusal::{Refusal, merged};
use crate::rule::End;
use crate::store::{Pass, Visitor};

/// Claims that pass together or not at all. [`all`] and [`all_of`](super::all_of) make it.
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct All<T>(pub(super) T);

/// Joins a tuple of up to 12 claims into one, which gives their permits in order or charges nothing.
///
/// If a member refuses for a reason that waiting cannot help, the first such is reported. Otherwise the
/// first member that refuses is, with the longest wait among those that do. A limit that is named twice is
/// asked for the sum.
///
/// It is not a transaction: a racer may be refused for the instant that a charge stands before it is given
/// back. No limit is ever exceeded.
///
/// ```
/// use catraca::*;
///
/// let account = Limiter::new(FixedWindow::new(Rate::per_minute(120)));
/// let busy = Limiter::new(InFlight::new(1));
///
/// let (_, _slot) = all((&account, &busy)).try_acquire()?;
/// assert_eq!(all((&account, &busy)).try_acquire().unwrap_err().index(), 1);
/// assert_eq!(account.remaining(), 119);
/// # Ok::<(), Refusal>(())
/// ```
#[inline]
pub const fn all<T>(members: T) -> All<T> {
    All(members)
}

// With the bounds here, and no return type that depends on them, a wrong member gets one error that names it.
impl<T> All<T> {
    /// Charges the claim if it passes now.
    ///
    /// ```
    /// # use catraca::*;
    /// let (plan, busy) = (Limiter::new(Budget::new(5)), Limiter::new(InFlight::new(8)));
    /// let (_charge, _slot) = all((&plan, &busy)).try_acquire()?;
    /// assert_eq!((plan.remaining(), busy.remaining()), (4, 7));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[doc(alias("check", "check_n", "check_key", "check_key_n"))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_acquire<P, L>(&self) -> Result<P, Refusal<L>>
    where
        Self: Claim<Permit = P, Label = L>,
    {
        Claim::try_acquire(self)
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(5)), Limiter::new(Budget::new(50)));
    /// all((&user, &team)).check()?;
    /// assert_eq!(user.spent(), 0);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    pub fn check<L>(&self) -> Result<(), Refusal<L>>
    where
        Self: Claim<Label = L>,
    {
        Claim::check(self)
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(5)), Limiter::new(Budget::new(50)));
    /// assert_eq!(all((&user, &team)).remaining(), 5);
    /// ```
    #[inline]
    pub fn remaining(&self) -> u64
    where
        Self: Claim,
    {
        Claim::remaining(self)
    }
}

/// Holds between two labels of one type. It exists for its error message.
#[diagnostic::on_unimplemented(
    message = "give every member of this `all` a `.label(..)` of one type, or give none any",
    label = "one member's label is `{L}` and another's is `{Self}`"
)]
pub trait SameLabel<L>: Sized {
    /// The label, as it is.
    fn label(label: Self) -> L;
}

#[diagnostic::do_not_recommend]
impl<L> SameLabel<L> for L {
    #[inline]
    fn label(label: L) -> L {
        label
    }
}

/// A member's refusal, as its `all` reports it.
#[inline]
pub(super) fn placed<M: SameLabel<L> + Copy, L: Copy>(refusal: Refusal<M>, index: usize) -> Refusal<L> {
    refusal.with_label(M::label(refusal.label())).with_index(index)
}

/// A member's plan, or its refusal merged into `refused`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn look_at<C: AnyClaim<Label: SameLabel<L>>, L: Copy>(
    (index, member): (usize, &C),
    pass: &mut Pass,
    refused: &mut Option<Refusal<L>>,
) -> Option<C::Plan> {
    match member.look(pass) {
        Ok(plan) => return Some(plan),
        Err(refusal) => *refused = Some(placed(refusal, index).after(*refused)),
    }
    None
}

macro_rules! tuple {
    (A 0 $($member:ident $at:tt)*) => {
        tuple!([A: AnyClaim, $($member: AnyClaim<Label: SameLabel<A::Label>>),*] A 0 $($member $at)*);
    };
    ([$($bounds:tt)+] $($member:ident $at:tt)+) => {
        impl<$($bounds)+> AnyClaim for All<($($member,)+)> {
            type Permit = ($($member::Permit,)+);
            type Label = A::Label;
            type Place = ($($member::Place,)+);
            type Plan = ($($member::Plan,)+);

            const JOINS: bool = true;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal<A::Label>> {
                let mut refused = None;
                let plans = ($(look_at(($at, &self.0.$at), pass, &mut refused),)+);
                Ok(($(match (plans.$at, refused) {
                    (_, Some(refusal)) => return Err(refusal),
                    (plan, None) => plan.expect("no member has refused"),
                },)+))
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<A::Label>> {
                let permits = ($(match self.0.$at.commit(plan.$at) {
                    Ok(permit) => Pending::new(permit),
                    Err(lost) => return Err(placed(lost, $at)),
                },)+);
                Ok(($(permits.$at.keep(),)+))
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn copied(&self) -> impl AnyClaim<Label = A::Label> {
                All(($(self.0.$at.copied(),)+))
            }

            fn charge(&self) -> Result<(), Refusal<A::Label>> {
                let refusals = [$(self.0.$at.charge().err().map(|refusal| placed(refusal, $at))),+];
                refusals.into_iter().fold(None, merged).map_or(Ok(()), Err)
            }

            fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut(A::Label, Member<'_>)) {
                $(self.0.$at.statuses(pass, &mut |label, member| visit(SameLabel::label(label), member));)+
            }

            #[inline]
            fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = A::Label> {
                All(($(self.0.$at.with_cost(cost),)+))
            }

            fn each_labelled(&self, permit: &mut Self::Permit, choose: &mut dyn FnMut(A::Label) -> Option<End>) {
                $(self.0.$at.each_labelled(&mut permit.$at, &mut |label| choose(SameLabel::label(label)));)+
            }

            fn room(&self, pass: &mut Pass) -> u64 {
                u64::MAX$(.min(self.0.$at.room(pass)))+
            }

            #[inline]
            fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<A::Label>> {
                let refusals = [$(self.0.$at.each_word(visit).map(|refusal| placed(refusal, $at))),+];
                refusals.into_iter().fold(None, merged)
            }
        }
    };
}
for_tuples!(tuple);
