//! Two vendors' published limits. The examples, the tests and the benchmarks all use these modules.

#![allow(dead_code, reason = "each program uses some of the rows")]

pub mod calls;
#[cfg(feature = "backoff")]
pub mod clients;
pub mod synergy;
pub mod zynzap;

/// The result of a decision in memory, which is ready at once.
pub fn now<T>(decision: impl Future<Output = T>) -> T {
    futures_util::FutureExt::now_or_never(decision).expect("memory never waits")
}
