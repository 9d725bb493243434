//! Two vendors' published limits. The examples, the tests and the benchmarks all use these modules.

#![allow(dead_code, reason = "each program uses some of the rows")]

pub mod calls;
#[cfg(feature = "backoff")]
pub mod clients;
#[cfg(feature = "redis")]
pub mod shared;
pub mod synergy;
pub mod zynzap;
