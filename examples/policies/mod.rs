//! Two vendors' published limits. The examples, the tests and the benchmarks all use these modules.

#![allow(dead_code, reason = "each program uses some of the rows")]

pub mod calls;
#[cfg(feature = "backoff")]
pub mod clients;
pub mod synergy;
pub mod zynzap;

use core::pin::pin;
use core::task::{Context, Poll, Waker};

/// The result of a decision in memory, which is ready at once.
#[inline(always)]
#[allow(clippy::inline_always, reason = "as `.await` does, which the benchmarks stand for")]
pub fn now<T>(decision: impl Future<Output = T>) -> T {
    match pin!(decision).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("memory never waits"),
    }
}
