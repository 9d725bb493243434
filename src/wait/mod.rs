//! Waiting for a claim, blocking or async.

mod lines;
mod turn;

use core::fmt;
use core::task::Waker;
use core::time::Duration;
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::Instant;

use crate::claim::{AnyClaim, Claim};
use crate::refusal::Refusal;
use turn::{Step, Turn};

/// Why a wait ended without a permit. Nothing was charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitError<L = ()> {
    /// Waiting cannot help: the budget is spent, or the cost is too large.
    Hopeless(Refusal<L>),
    /// The claim cannot pass in the time allowed. It has no refusal if it was only behind earlier waiters.
    TimedOut(Option<Refusal<L>>),
}

impl<L: Copy> fmt::Display for WaitError<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hopeless(refusal) => write!(f, "waiting cannot help: {refusal}"),
            Self::TimedOut(Some(refusal)) => write!(f, "out of time: {refusal}"),
            Self::TimedOut(None) => f.write_str("out of time, behind earlier waiters"),
        }
    }
}

impl<L: Copy + fmt::Debug> core::error::Error for WaitError<L> {}

type Waited<C> = Result<<C as AnyClaim>::Permit, WaitError<<C as AnyClaim>::Label>>;

/// Waiting, for any claim.
///
/// A waiter sleeps, and has taken nothing until it returns a permit. Waiters on one limit are served in the
/// order that they came, whatever their costs. `try_acquire` does not stand in their line.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let sends = Limiter::new(Gcra::new(Rate::per_second(200), 1));
/// sends.wait()?;
/// sends.wait_timeout(Duration::from_secs(1))?; // sleeps for 5 ms
/// # Ok::<(), WaitError>(())
/// ```
pub trait Wait: Claim + Sized {
    /// Blocks the thread until the claim passes.
    ///
    /// # Errors
    /// At once, if waiting cannot help.
    fn wait(self) -> Waited<Self> {
        self.wait_timeout(Duration::MAX)
    }

    /// Blocks the thread until the claim passes, for at most `timeout`.
    ///
    /// # Errors
    /// When the time is up; or at once, if the wait is known to be longer or cannot help.
    fn wait_timeout(self, timeout: Duration) -> Waited<Self> {
        std::thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
        let (start, mut turn) = (Instant::now(), Turn::new());
        loop {
            match WAKER.with(|waker| turn.attempt(&self, waker, timeout.saturating_sub(start.elapsed()))) {
                Step::Done(result) => return result,
                Step::Sleep(time) => thread::park_timeout(time),
            }
        }
    }

    /// Resolves when the claim passes. Dropping the future cancels the wait.
    #[cfg(feature = "tokio")]
    fn acquire(self) -> Acquire<Self> {
        self.acquire_timeout(Duration::MAX)
    }

    /// [`acquire`](Self::acquire), which gives up as [`wait_timeout`](Self::wait_timeout) does.
    #[cfg(feature = "tokio")]
    fn acquire_timeout(self, timeout: Duration) -> Acquire<Self> {
        Acquire::new(self, timeout)
    }
}

impl<C: Claim> Wait for C {}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cfg(feature = "tokio")]
mod future;
#[cfg(feature = "tokio")]
pub use future::{Acquire, TokioClock};
