//! The promises of `docs/promises.md`, in one program so that it is linked once.

#[path = "../support/flag.rs"]
mod flag;
#[path = "../model/mod.rs"]
mod model;
#[path = "../../examples/policies/mod.rs"]
mod policies;

mod adaptive;
mod allocation;
mod arithmetic;
#[cfg(feature = "tokio")]
mod awaiting;
#[cfg(feature = "backoff")]
mod backoff;
mod batch;
mod breaker;
mod by_hand;
mod clocks;
mod compiler;
#[cfg(feature = "serde")]
mod config;
mod costs;
mod cuts;
mod cycle;
mod figures;
mod hashes;
mod interrupts;
mod keys;
mod late_refunds;
mod lines;
mod models;
mod oracle;
mod pacing;
mod panics;
mod races;
mod ratio;
mod recovery;
mod rule_changes;
mod serial;
mod several;
mod shadow;
mod shared;
mod sliding;
mod status;
mod synergy;
mod text;
mod tour;
mod undercounts;
mod waiting;
mod wrappers;
mod zynzap;

use std::time::Duration;

use catraca::{Backend, Claim, ManualClock, Reason};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed};

const NANO: Duration = Duration::from_nanos(1);
const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);

/// The default generator, unoptimised, takes four fifths of a property's time.
fn seeded(cases: u32) -> Config {
    let cases = if cfg!(catraca_emulated) { cases.div_ceil(5) } else { cases };
    Config {
        cases,
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(2_718),
        failure_persistence: None,
        ..Config::default()
    }
}

/// How many of so many tries pass.
fn passes(claim: impl Claim, tries: u64) -> u64 {
    (0..tries).filter(|_| claim.try_acquire().is_ok()).count() as u64
}

#[track_caller]
fn refusal(claim: impl Claim) -> (Reason, Option<Duration>) {
    let refusal = claim.try_acquire().err().expect("it is refused");
    (refusal.reason(), refusal.wait())
}

/// Where the policies' tests run. `tests/redis` runs the same files in a world of its own.
struct World {
    backend: Backend,
    clock: std::sync::Arc<ManualClock>,
}

impl World {
    fn new() -> Self {
        Self { backend: Backend::memory(), clock: Default::default() }
    }

    fn cases(cases: u32) -> Config {
        seeded(cases)
    }

    fn set_millis(&self, millis: u64) {
        self.clock.set(Duration::from_millis(millis));
    }

    fn run<T>(&self, decision: impl Future<Output = T>) -> T {
        policies::now(decision)
    }
}
