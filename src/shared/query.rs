use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::RedisFailure;
use crate::store::Pass;

/// The future of [`check_shared`](super::Decide::check_shared) and of
/// [`remaining_shared`](super::Decide::remaining_shared), for a claim `C`.
//
// It is not an `async` block for the reason that a `Decision` is not.
#[must_use = "a future does nothing until it is awaited"]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub struct Query<'a, C, T> {
    pub(super) claim: &'a C,
    /// The answer when no member is on Redis.
    pub(super) locally: fn(&C) -> T,
    /// One pass through the members, which gives the answer once those on Redis have their states.
    pub(super) through: fn(&C, &mut Pass) -> T,
    pub(super) failed: fn(RedisFailure) -> T,
    #[cfg(feature = "redis")]
    pub(super) round: Option<std::boxed::Box<crate::redis::Round>>,
}

impl<C, T> Future for Query<'_, C, T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, _context: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        #[cfg(feature = "redis")]
        {
            let through = |pass: &mut Pass| (this.through)(this.claim, pass);
            if let Some(result) =
                core::task::ready!(crate::redis::poll_read(&mut this.round, through, _context))
            {
                return Poll::Ready(result.unwrap_or_else(this.failed));
            }
        }
        Poll::Ready((this.locally)(this.claim))
    }
}

impl<C, T> fmt::Debug for Query<'_, C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query").finish_non_exhaustive()
    }
}
