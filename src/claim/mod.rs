//! Claims: requests not yet made, and the permits that they give.

mod all;
mod batch;
mod label;
mod list;
mod member;
mod optional;
mod permit;
mod place;
mod settle;
mod shadow;
mod store_claim;
mod stores;
pub(crate) mod sum;

pub use all::{All, SameLabel, all};
pub use batch::Batch;
pub use label::Labelled;
pub use list::{List, all_of};
pub use member::Member;
pub use permit::{AdaptiveSlot, Attempt, Charge, Permit, Slot};
pub use place::{Here, InProcess, Remote};
pub use settle::{Held, Settle};
pub(crate) use settle::{Pending, for_tuples};
pub use shadow::Shadow;
pub use store_claim::StoreClaim;
pub use stores::Keys;

use crate::cpu::rarely;
use crate::refusal::Refusal;
use crate::rule::End;
use crate::status::Status;
use crate::store::{Pass, Visitor};

/// A request not yet made, that this process can decide at once: a `&Limiter`, a [`StoreClaim`], an [`all`](all()), or an `Option` of one, which passes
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
pub trait Claim: AnyClaim<Place: InProcess> {
    /// Charges the claim if it passes now.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(1));
    /// assert!(Some(&plan).try_acquire().is_ok());
    /// assert!(Some(&plan).try_acquire().is_err());
    /// ```
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn try_acquire(&self) -> Result<Self::Permit, Refusal<Self::Label>> {
        acquire(self)
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(1));
    /// assert!(Some(&plan).check().is_ok() && Some(&plan).check().is_ok());
    /// ```
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    fn check(&self) -> Result<(), Refusal<Self::Label>> {
        check(self)
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(5));
    /// assert_eq!(Some(&plan).remaining(), 5);
    /// ```
    #[inline]
    fn remaining(&self) -> u64 {
        self.room(&mut Pass::default())
    }

    /// Charges as many units as there are, from 1 to `most`, in place of the claim's cost, and tells how many. Each
    /// member of an [`all`](all()) is charged that many.
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(30)), Limiter::new(Budget::new(500)));
    /// let (rows, _permits) = all((&user, &team)).try_acquire_up_to(100)?;
    /// assert_eq!((rows, team.spent()), (30, 30));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The refusal of one unit.
    fn try_acquire_up_to(&self, most: u64) -> Result<(u64, Self::Permit), Refusal<Self::Label>> {
        let mut cost = most;
        loop {
            match acquire(&self.with_cost(cost)) {
                Ok(permit) => return Ok((cost, permit)),
                Err(refusal) if cost <= 1 => return Err(refusal),
                Err(_) => cost = fewer(cost, self.remaining()),
            }
        }
    }
}

impl<C: AnyClaim<Place: InProcess>> Claim for C {}

/// What to ask for once `cost` has been refused. If it seems to fit all the same, then a racer has come and gone, or
/// the claim names a word twice, and halving keeps the tries few.
pub(crate) fn fewer(cost: u64, remaining: u64) -> u64 {
    if remaining < cost { remaining.max(1) } else { cost / 2 }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn acquire<C: AnyClaim + ?Sized>(claim: &C) -> Result<C::Permit, Refusal<C::Label>> {
    acquire_after(claim, claim.look(&mut Pass::before_commit(!C::JOINS)))
}

/// The second half of a decision that needs no waiting.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn acquire_after<C: AnyClaim + ?Sized>(
    claim: &C,
    looked: Result<C::Plan, Refusal<C::Label>>,
) -> Result<C::Permit, Refusal<C::Label>> {
    let refusal = match looked {
        Ok(plan) => match claim.commit(plan) {
            Ok(permit) => return Ok(permit),
            Err(refusal) => refusal,
        },
        Err(refusal) => refusal,
    };
    if !C::JOINS {
        return Err(refusal);
    }
    let copy = claim.copied();
    Err(rarely(move || summed(&copy, refusal)))
}

/// The refusal to report, given one that was worked out with each member alone.
pub(crate) fn summed<C: AnyClaim>(claim: &C, refusal: Refusal<C::Label>) -> Refusal<C::Label> {
    sum::verdict(claim).and_then(Result::err).unwrap_or(refusal)
}

#[inline]
pub(crate) fn check<C: AnyClaim + ?Sized>(claim: &C) -> Result<(), Refusal<C::Label>> {
    let summed = if C::JOINS { sum::verdict(claim) } else { None };
    summed.unwrap_or_else(|| claim.look(&mut Pass::of_a_check()).map(drop))
}

/// A request not yet made: a [`Claim`], or one with a member on a backend, whose verb is `decide`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a claim: write `&limiter`, `table.key(..)` or `partition.part()`",
    label = "not a claim"
)]
pub trait AnyClaim {
    /// What it gives when it passes.
    type Permit: Settle;
    /// What its refusals are [labelled](Self::label) with: `()` if nothing.
    type Label: Copy;
    /// Where its members are: [`Here`], [`Remote`], or a tuple of those.
    type Place;

    /// Puts a value of your own on this claim's refusals, to tell the members of an [`all`](all()) apart.
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(5)), Limiter::new(Budget::new(0)));
    /// assert_eq!(all((user.label("user"), team.label("team"))).check().unwrap_err().label(), "team");
    /// ```
    fn label<L: Copy>(self, label: L) -> Labelled<Self, L>
    where
        Self: Sized,
    {
        Labelled { claim: self, label }
    }

    /// Tries a limit without enforcing it. Where the claim passes it is charged. Where it would refuse, it calls
    /// `would_refuse`, charges nothing, and passes.
    ///
    /// ```
    /// # use catraca::*;
    /// let (enforced, proposed) = (Limiter::new(Budget::new(5)), Limiter::new(Budget::new(0)));
    /// all((&enforced, proposed.shadow(|refusal| eprintln!("would refuse: {refusal}")))).try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    fn shadow<F: Fn(Refusal<Self::Label>)>(self, would_refuse: F) -> Shadow<Self, F>
    where
        Self: Sized,
    {
        Shadow { claim: self, would_refuse }
    }

    /// Charges a cost that is known only afterwards, whether or not there is room. What passes the capacity is
    /// debt: a bucket pays it off with time, and the other rules stay shut until they end or are lifted. Slots and
    /// breakers ignore it. On Redis it is queued, as a refund is.
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(30)), Limiter::new(Budget::new(500)));
    /// all((user.cost(45), team.cost(45))).charge()?;
    /// assert_eq!((user.status().debt, team.remaining()), (15, 455));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if a key is new and its table has no room. The other members of an [`all`](all()) are charged.
    fn charge(&self) -> Result<(), Refusal<Self::Label>>;

    /// Where the limit stands, or the member of an [`all`](all()) with the least remaining. It only reads. For a
    /// limit on Redis it is what Redis said in its last reply, and makes no call.
    ///
    /// ```
    /// # use catraca::*;
    /// let (user, team) = (Limiter::new(Budget::new(30)), Limiter::new(Budget::new(500)));
    /// assert_eq!(all((&user, &team)).status().limit, 30);
    /// ```
    fn status(&self) -> Status {
        let mut tightest = Status::UNLIMITED;
        self.each_status(|_, status| tightest = tightest.tighter(status));
        tightest
    }

    /// Shows `visit` the label and the [status](Self::status) of each member, in order.
    ///
    /// ```
    /// use catraca::*;
    ///
    /// let (plan, busy) = (Limiter::new(Budget::new(100)), Limiter::new(InFlight::new(8)));
    /// let mut lines = Vec::new();
    /// all((plan.label("plan"), busy.label("busy"))).each_status(|name, status| lines.push((name, status.remaining)));
    /// assert_eq!(lines, [("plan", 100), ("busy", 8)]);
    /// ```
    fn each_status(&self, mut visit: impl FnMut(Self::Label, Status)) {
        self.statuses(&mut Pass::default(), &mut |label, member| visit(label, member.status));
    }

    // The rest are `Store`'s steps, over all the stores that the claim is on.

    /// Whether it has members, and so may name a word twice.
    #[doc(hidden)]
    const JOINS: bool = false;

    #[doc(hidden)]
    type Plan;

    #[doc(hidden)]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal<Self::Label>>;

    #[doc(hidden)]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<Self::Label>>;

    #[doc(hidden)]
    fn room(&self, pass: &mut Pass) -> u64;

    #[doc(hidden)]
    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut(Self::Label, Member<'_>));

    /// Shows `choose` each label, and ends that member's permit as it says.
    #[doc(hidden)]
    fn each_labelled(&self, _permit: &mut Self::Permit, _choose: &mut dyn FnMut(Self::Label) -> Option<End>) {
    }

    /// The same claim, with this cost for each member.
    #[doc(hidden)]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = Self::Label>;

    #[doc(hidden)]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<Self::Label>>;

    /// The same claim, for a slow path. Handing that `self` would keep the claim in memory on the fast path too,
    /// where its cost and its rule are otherwise constants.
    #[doc(hidden)]
    fn copied(&self) -> impl AnyClaim<Label = Self::Label>;
}

impl<C: AnyClaim> AnyClaim for &C {
    type Permit = C::Permit;
    type Label = C::Label;
    type Place = C::Place;
    type Plan = C::Plan;

    const JOINS: bool = C::JOINS;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<C::Plan, Refusal<C::Label>> {
        C::look(self, pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: C::Plan) -> Result<C::Permit, Refusal<C::Label>> {
        C::commit(self, plan)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl AnyClaim<Label = C::Label> {
        C::copied(self)
    }

    fn charge(&self) -> Result<(), Refusal<C::Label>> {
        C::charge(self)
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut(C::Label, Member<'_>)) {
        C::statuses(self, pass, visit);
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = C::Label> {
        C::with_cost(self, cost)
    }

    fn each_labelled(&self, permit: &mut Self::Permit, choose: &mut dyn FnMut(C::Label) -> Option<End>) {
        C::each_labelled(self, permit, choose);
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        C::room(self, pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal<C::Label>> {
        C::each_word(self, visit)
    }
}
