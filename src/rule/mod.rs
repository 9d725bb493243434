//! Rules: pure arithmetic on one state word. No atomics, no clock, no I/O.

pub(crate) mod breaker;
pub(crate) mod budget;
pub(crate) mod gcra;
pub(crate) mod in_flight;
pub(crate) mod kind;
pub(crate) mod window;

use core::fmt::Debug;

use crate::{ConfigError, Outcome, Refusal, Share};

pub(crate) const MILLI: u64 = 1_000_000;
pub(crate) const DAY: u64 = 86_400_000 * MILLI;

/// Rules are never handed a later time, which leaves each room to add its longest wait.
pub(crate) const END_OF_TIME: u64 = 250 * 366 * DAY;

/// The time, not yet read, so that a rule that does not need it costs no reading of the clock.
pub trait Time {
    fn nanos(self) -> u64;
}

impl Time for u64 {
    #[inline]
    fn nanos(self) -> u64 {
        self
    }
}

/// A limit's arithmetic: [`Gcra`](crate::Gcra), [`FixedWindow`](crate::FixedWindow),
/// [`InFlight`](crate::InFlight), [`Breaker`](crate::Breaker) or [`Budget`](crate::Budget).
#[diagnostic::on_unimplemented(
    note = "the rules are `Gcra`, `FixedWindow`, `InFlight`, `Breaker` and `Budget`"
)]
pub trait Rule: Arithmetic {}

impl<R: Arithmetic> Rule for R {}

/// What a store asks of a rule. The word zero is fresh, and the two highest words belong to the table.
pub trait Arithmetic: Copy + Debug + Send + Sync + 'static {
    /// Which type of permit it gives.
    type Kind: kind::Kind;
    /// What a permit must remember of its charge.
    type Receipt: Copy + Debug + Send + Sync;

    /// A bit that a waiter may set in the word, to be woken by the next `refund`, which clears it.
    const WATCH: u64 = 0;

    /// The word after a charge of `cost`, which is at least 1.
    fn charge(&self, word: u64, now: impl Time, cost: u64) -> Result<(u64, Self::Receipt), Refusal>;

    /// The largest cost that `charge` accepts.
    fn remaining(&self, word: u64, now: impl Time) -> u64;

    /// Whether a table may give this word's slot to another key.
    fn is_idle(word: u64, now: impl Time) -> bool;

    fn refund(word: u64, receipt: Self::Receipt, now: impl Time) -> u64;

    /// A refund for a request that never went ahead.
    fn undo(word: u64, receipt: Self::Receipt, now: impl Time) -> u64 {
        Self::refund(word, receipt, now)
    }

    fn report(word: u64, _: Self::Receipt, _: Outcome, _now: impl Time) -> u64 {
        word
    }

    fn reset(_word: u64) -> u64 {
        0
    }

    /// A new key's word, in a table that has seen this many resets.
    fn fresh(_resets: u64) -> u64 {
        0
    }
}

/// A rule that can be partitioned.
#[diagnostic::on_unimplemented(note = "only `Gcra`, `FixedWindow` and `InFlight` can be partitioned")]
pub trait Divisible: Arithmetic {
    fn part(&self, share: Share) -> Result<Self, ConfigError>;
}

/// A rule whose units can be taken ahead of their use.
#[diagnostic::on_unimplemented(note = "only `Gcra` and `FixedWindow` have a batch handle")]
pub trait Batchable: Arithmetic {
    /// The receipt for `unused` of the `taken` units.
    fn portion(receipt: Self::Receipt, unused: u64, taken: u64) -> Self::Receipt;
}
