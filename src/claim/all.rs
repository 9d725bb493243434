use heapless::Vec;

use super::{Awaited, Claim, verbs};
use crate::clock::Reading;
use crate::config_error::require;
use crate::settle::for_tuples;
use crate::store::rarely;
use crate::{ConfigError, Refusal, Settle};

/// Claims that pass together or not at all. [`all`] and [`all_of`] make it.
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct All<T>(T);

/// Joins a tuple of up to 12 claims into one, which gives their permits in order or charges nothing.
///
/// If a member refuses for a reason that waiting cannot help, the first such is reported. Otherwise the
/// first member that refuses is, with the longest wait among those that do.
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

/// [`all`] over a list known only at run time, of at most `N` claims. Its permits are a [`heapless::Vec`].
///
/// ```
/// use catraca::*;
///
/// let inboxes: Keyed<String, Budget> = Keyed::new(Budget::new(5), 100);
/// let recipients = vec!["ana", "bia"];
/// let permits = all_of::<8, _>(recipients.iter().map(|name| inboxes.key(*name)))?.try_acquire()?;
/// assert_eq!(permits.len(), 2);
/// # Ok::<(), Box<dyn core::error::Error>>(())
/// ```
///
/// # Errors
/// If there are more than `N` claims.
pub fn all_of<const N: usize, C: Claim>(
    claims: impl IntoIterator<Item = C>,
) -> Result<All<Vec<C, N>>, ConfigError> {
    let mut members = Vec::new();
    for claim in claims {
        require!(members.push(claim).is_ok(), "the list has more claims than the N of `all_of::<N, _>`");
    }
    Ok(All(members))
}

impl<T> All<T>
where
    Self: Claim,
{
    verbs!(Self, |claim| claim);
}

/// A member's plan, or its refusal merged into `refused`.
#[inline(always)]
fn look_at<C: Claim>(
    (index, member): (usize, &C),
    shared: &mut Reading,
    refused: &mut Option<Refusal<C::Label>>,
) -> Option<C::Plan> {
    match member.look(shared) {
        Ok(plan) => return Some(plan),
        Err(refusal) => *refused = Some(refusal.at(index).after(*refused)),
    }
    None
}

macro_rules! tuple {
    ($($member:ident $at:tt)+) => {
        impl<L: Copy, $($member: Claim<Label = L>),+> Claim for All<($($member,)+)> {
            type Permit = ($($member::Permit,)+);
            type Label = L;
            type Plan = ($($member::Plan,)+);

            #[inline(always)]
            fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<L>> {
                let mut refused = None;
                let plans = ($(look_at(($at, &self.0.$at), shared, &mut refused),)+);
                Ok(($(match (plans.$at, refused) {
                    (_, Some(refusal)) => return Err(refusal),
                    (plan, None) => plan.expect("no member has refused"),
                },)+))
            }

            #[inline(always)]
            fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<L>> {
                let mut permits = ($(None::<$member::Permit>,)+);
                let lost = 'commit: {
                    $(match self.0.$at.commit(plan.$at) {
                        Ok(permit) => permits.$at = Some(permit),
                        Err(lost) => break 'commit lost.at($at),
                    })+
                    return Ok(($(permits.$at.expect("every member has passed"),)+));
                };
                rarely(move || permits.undo());
                Err(lost)
            }

            fn room(&self, shared: &mut Reading) -> u64 {
                u64::MAX$(.min(self.0.$at.room(shared)))+
            }

            fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
                $(self.0.$at.each_word(visit);)+
            }
        }
    };
}
for_tuples!(tuple);

impl<C: Claim, const N: usize> Claim for All<Vec<C, N>> {
    type Permit = Vec<C::Permit, N>;
    type Label = C::Label;
    type Plan = Vec<C::Plan, N>;

    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<C::Label>> {
        let mut refused = None;
        let plans =
            self.0.iter().enumerate().filter_map(|member| look_at(member, shared, &mut refused)).collect();
        refused.map_or(Ok(plans), Err)
    }

    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<C::Label>> {
        let mut permits = Self::Permit::new();
        for (member, plan) in self.0.iter().zip(plan) {
            match member.commit(plan) {
                Ok(permit) => permits.extend([permit]),
                Err(lost) => {
                    let lost = lost.at(permits.len());
                    permits.undo();
                    return Err(lost);
                }
            }
        }
        Ok(permits)
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        self.0.iter().map(|member| member.room(shared)).fold(u64::MAX, u64::min)
    }

    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
        self.0.iter().for_each(|member| member.each_word(visit));
    }
}
