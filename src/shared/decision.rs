use core::fmt;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::{Denied, Query, RedisFailure};
use crate::claim::{All, AnyClaim, Settle, acquire_after, check};
use crate::store::Pass;
#[cfg(feature = "redis")]
use {crate::cpu::rarely, crate::redis::Asking, std::boxed::Box};

/// The verbs of any claim, shared or local.
pub trait Decide: AnyClaim + Sized {
    /// Charges the claim if it passes, as `try_acquire` does.
    ///
    /// Without a member on Redis it is ready at once, allocates nothing, and needs no runtime. Dropping the future
    /// takes back whatever it has charged.
    #[inline]
    fn decide(self) -> Decision<Self, Self::Permit, Self::Label> {
        Decision {
            claim: self,
            #[cfg(feature = "redis")]
            asking: None,
            gives: PhantomData,
        }
    }

    /// `check`, for a claim that may have shared members. It charges nothing, and uses no [`OnFailure`](super::OnFailure).
    fn check_shared(&self) -> Query<'_, Self, Result<(), Denied<Self::Label>>> {
        Query {
            claim: self,
            locally: |claim| Ok(check(claim)?),
            through: |claim, pass| Ok(claim.look(pass).map(drop)?),
            failed: |failure| Err(failure.into()),
            #[cfg(feature = "redis")]
            round: None,
        }
    }

    /// `remaining`, for a claim that may have shared members.
    fn remaining_shared(&self) -> Query<'_, Self, Result<u64, RedisFailure>> {
        Query {
            claim: self,
            locally: |claim| Ok(claim.room(&mut Pass::default())),
            through: |claim, pass| Ok(claim.room(pass)),
            failed: Err,
            #[cfg(feature = "redis")]
            round: None,
        }
    }
}

impl<C: AnyClaim> Decide for C {}

impl<T> All<T> {
    /// See [`Decide::decide`].
    #[inline]
    pub fn decide<P: Settle, L>(self) -> Decision<Self, P, L>
    where
        Self: AnyClaim<Permit = P, Label = L>,
    {
        Decide::decide(self)
    }
}

/// The future of [`Decide::decide`], for a claim `C` with permits `P` and labels `L`.
//
// `P` and `L` follow from `C`. But to see that a task is `Send`, the compiler would then have to work them out
// with every lifetime forgotten, and it cannot tell that two `&str` labels are of one type.
#[must_use = "a future does nothing until it is awaited"]
pub struct Decision<C, P: Settle, L> {
    claim: C,
    #[cfg(feature = "redis")]
    asking: Option<Box<Asking<P, L>>>,
    gives: PhantomData<fn() -> (P, L)>,
}

impl<C, P: Settle, L> Unpin for Decision<C, P, L> {}

impl<C: AnyClaim<Permit = P, Label = L>, P: Settle, L: Copy> Future for Decision<C, P, L> {
    type Output = Result<P, Denied<L>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, _context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        #[cfg(feature = "redis")]
        if this.asking.is_some() {
            return Asking::poll(&mut this.asking, &this.claim, _context);
        }
        let mut pass = Pass::default();
        let looked = this.claim.look(&mut pass);
        #[cfg(feature = "redis")]
        if let Some(round) = pass.round {
            // A flood that is refused from memory never waits, and would otherwise starve the backend's task.
            core::task::ready!(tokio::task::coop::poll_proceed(_context)).made_progress();
            let claim = &this.claim;
            this.asking = Some(rarely(move || Asking::start(claim, looked, round))?);
            return Asking::poll(&mut this.asking, &this.claim, _context);
        }
        Poll::Ready(Ok(acquire_after(&this.claim, looked)?))
    }
}

impl<C, P: Settle, L> fmt::Debug for Decision<C, P, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision").finish_non_exhaustive()
    }
}
