//! Two vendors' published limits. The examples, the tests and the benchmarks all use these modules.

#![allow(dead_code, reason = "each program uses some of the rows")]

pub mod calls;
pub mod synergy;
pub mod zynzap;
