//! Rules: pure arithmetic on one state word. No atomics, no clock, no I/O.

mod adaptive;
mod breaker;
mod budget;
#[cfg(feature = "calendar")]
mod cycle;
mod gcra;
mod grid;
mod in_flight;
pub(crate) mod past;
mod pause;
mod ratio_breaker;
mod script;
mod sliding;
mod window;

use core::fmt::Debug;
use core::time::Duration;

pub use adaptive::Adaptive;
pub use breaker::Breaker;
pub use budget::Budget;
#[cfg(feature = "calendar")]
pub use cycle::Cycle;
pub use gcra::Gcra;
pub use in_flight::InFlight;
pub use past::{Past, Snapshot};
pub use pause::{Pause, Pausing};
pub use ratio_breaker::RatioBreaker;
pub use script::{Script, Scripted};
pub use sliding::SlidingWindow;
pub use window::FixedWindow;

// A rule names the types of its permit and its ring, from the layers above, and never makes either.
use crate::claim::{Charge, Settle};
use crate::clock::nanos;
use crate::config_error::ConfigError;
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::share::Share;
use crate::status::Status;
use crate::store::{Handle, Ring};

pub(crate) const MILLI: u64 = 1_000_000;
pub(crate) const DAY: u64 = 86_400_000 * MILLI;

/// The longest that a debt, a restored state or a pause of any length lasts.
pub(crate) const CENTURY: u64 = 100 * 366 * DAY;

/// The latest time that every rule's word can hold.
pub(crate) const LAST_TIME: u64 = 270 * 366 * DAY;

/// Rules are never handed a later time, which leaves each room to add its longest wait.
pub(crate) const END_OF_TIME: u64 = 250 * 366 * DAY;

/// A limit's arithmetic, such as [`Gcra`]. The crate's page lists them.
///
/// Use it as a bound, for code that takes any rule. It is sealed, and its methods are for the stores. In them
/// a *word* is the 64 bits of one limit's state: zero is fresh, and the two highest belong to the table. The
/// time is a function, so that a rule that does not need it costs no reading of the clock, and likewise
/// the [`Past`].
#[diagnostic::on_unimplemented(
    note = "the rules are `Gcra`, `FixedWindow`, `SlidingWindow`, `InFlight`, `Adaptive`, `Breaker`, `RatioBreaker`, \
            `Budget` and `Cycle`"
)]
pub trait Rule: Sealed + Copy + Eq + Debug + Send + Sync + 'static {
    /// What a claim gives when it passes. `P` is how it holds the store, such as `&Limiter<Gcra>`.
    type Permit<P: Handle>: Settle + From<Charge<P>>;

    /// What it keeps beside each word: nothing, unless it has a past.
    type Ring: Ring;

    /// Where a store keeps it: a cell for each of its figures.
    type Kept: Ring;

    /// Whether it goes by the segments in a ring, as well as its word.
    const HAS_PAST: bool = false;

    /// What a change of the store's rule does to a word.
    const CARRY: Carry = Carry::Nothing;

    /// Whether the word is the time by which every charge has refilled. A refund then shrinks as time passes.
    const REFILLS: bool = false;

    /// Whether time makes a word idle, and it then says nothing. So it is no matter which idle word loses its slot.
    const EXPIRES: bool = false;

    /// Whether a charge outlasts its permit, and so can be owed, settled and refunded.
    const IS_METERED: bool = true;

    /// Whether `end` is the word less the cost, whatever the word and the rule.
    const ENDS_BY_SUBTRACTING: bool = false;

    /// A word that refuses only what every word does.
    const ROOMIEST: u64 = 0;

    /// Why it refuses when it has too little room.
    const REASON: Reason;

    /// Its arithmetic on Redis.
    const SCRIPT: Script;

    /// Charges `cost`, which is at least 1.
    ///
    /// # Errors
    /// A refusal, if the word has too little room.
    fn charge(
        &self,
        word: u64,
        cost: u64,
        now: impl FnOnce() -> u64,
        past: impl Fn() -> Past,
    ) -> Result<Receipt, Refusal>;

    /// Whether the charge that left this word may have taken room, for its end to give back.
    fn holds_room(_charged: u64) -> bool {
        true
    }

    /// The word once a charge of `cost` has ended. Only a rule whose permit reports is told an outcome.
    fn end(&self, word: u64, cost: u64, receipt: Receipt, end: End, now: impl FnOnce() -> u64) -> u64;

    /// The word with `cost` more counted, whether or not there is room. What it cannot hold saturates.
    fn owe(&self, word: u64, _cost: u64, _now: impl FnOnce() -> u64) -> u64 {
        word
    }

    /// Where the word stands. Its `remaining` is the largest cost that `charge` accepts.
    fn status(&self, word: u64, now: impl FnOnce() -> u64, past: impl FnOnce() -> Past) -> Status;

    /// The word, made no looser than a state that was saved.
    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64;

    /// The nanoseconds in which time brings back its whole capacity, or zero if it does not.
    fn lap(&self) -> u64 {
        0
    }

    /// Whether its waiters may make up for a late timer.
    fn makes_up(&self) -> bool {
        false
    }

    /// Whether a table may give this word's slot to another key.
    fn is_idle(&self, word: u64, now: impl FnOnce() -> u64) -> bool;

    /// The word as this rule keeps it, in a store whose rule was another until now.
    fn carry(&self, _before: &Self, word: u64, _now: impl FnOnce() -> u64) -> u64 {
        word
    }

    /// Whether a unit moves the word as far under this rule as it did under `before`.
    fn has_units_of(&self, _before: &Self) -> bool {
        true
    }

    /// The word after an operator's reset.
    fn reset(_word: u64) -> u64 {
        0
    }

    /// A new key's word, in a table that has seen this many resets.
    fn fresh(_resets: u64) -> u64 {
        0
    }

    /// The rule as plain numbers, which a store can keep in atomics.
    fn to_figures(&self) -> Figures;

    /// The rule that gave these numbers.
    fn from_figures(figures: Figures) -> Self;

    /// Hands `figure` what its Lua needs for a charge of `cost`, each below 2⁵³.
    fn script_figures(&self, cost: u64, figure: &mut dyn FnMut(u64));

    /// The word for the three numbers that its Lua stores. `time` turns Redis's nanoseconds into ours.
    fn word_of_stored(stored: [u64; 3], time: impl Fn(u64) -> u64) -> u64;

    /// What a server keeps in place of its `own` word, once it has `heard` Redis's. Other servers free their slots
    /// unseen, so it counts only its own.
    fn remembered(_own: u64, heard: u64) -> u64 {
        heard
    }
}

/// A rule as plain numbers.
pub type Figures = [u64; 10];

/// A rule's figures, and zeros in place of those that it has no use for.
const fn padded<const N: usize>(own: [u64; N]) -> Figures {
    let mut figures = [0; 10];
    figures.split_at_mut(N).0.copy_from_slice(&own);
    figures
}

/// What a rule must be told of a charge when it ends.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    /// The word that the charge left.
    pub(crate) word: u64,
    /// When it was made, if the rule goes by time.
    pub(crate) at: u64,
}

/// A [`Status`] that is being restored.
#[derive(Clone, Copy, Debug)]
pub struct Saved {
    pub(crate) status: Status,
    /// The nanoseconds that are left of its `reset`.
    pub(crate) left: u64,
}

impl Saved {
    /// A status that does not say when its units come back has them counted as if they were used now.
    pub(crate) fn new(rule: impl Rule, status: Status, elapsed: Duration, now: u64) -> Self {
        let left = match status.reset {
            Some(reset) => Some(reset.saturating_sub(elapsed)),
            None => rule.status(rule.owe(0, status.used().max(1), || now), || now, Past::default).reset,
        };
        Self { status, left: left.map_or(0, nanos).min(CENTURY) }
    }

    /// The millisecond by which it has all come back.
    fn end_ms(self, now: u64) -> u64 {
        (now + self.left).min(LAST_TIME).div_ceil(MILLI)
    }
}

/// How the work behind a charge ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The holder gives the charge back, or is done with its slots.
    Refund,
    /// The request was refused after all, and its work never began.
    Undo,
    /// The work's real cost is this. A rule is only told of a lower one, as a charge of the difference that ends.
    Settle(u64),
    /// The work succeeded or failed.
    Report(Outcome),
}

/// How the work behind a breaker's permit, or an adaptive cap's, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Outcome {
    /// The upstream did the work.
    Success,
    /// It failed, or was too busy.
    Failure,
}

/// How often a word may go through [`Rule::carry`] for one change of rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carry {
    /// It need not: the word means the same under any rule.
    Nothing,
    /// Exactly once, and before the new rule judges it. The rule keeps its words below 2⁶³ − 2⁵³, and the store
    /// marks in the rest whether that has happened.
    Once,
    /// At least once. The rule before does not matter to it.
    Repeatedly,
}

/// A rule that can be partitioned.
#[diagnostic::on_unimplemented(note = "only `Gcra`, `FixedWindow` and `InFlight` can be partitioned")]
pub trait Divisible: Rule {
    /// Whether `follow` gives a part a time of its whole's. Its `carry` must then be safe to repeat.
    const FOLLOWS: bool = false;

    /// The rule of a part with this share.
    ///
    /// # Errors
    /// If the share comes to nothing.
    fn part(&self, share: Share) -> Result<Self, ConfigError>;

    /// Brings a part's word into step with its whole's, when both have just been charged `cost`.
    fn follow(part: u64, _whole: u64, _cost: u64) -> u64 {
        part
    }
}

/// A rule whose units can be taken ahead of their use.
#[diagnostic::on_unimplemented(note = "only `Gcra` and `FixedWindow` have a batch handle")]
pub trait Batchable: Rule {}

/// A rule whose count can be read and set by hand.
#[diagnostic::on_unimplemented(note = "only `Budget` and `Cycle` have a count that can be set")]
pub trait Spending: Rule {
    /// The word with this count, or with the most that it can be set to.
    fn with_spent(&self, word: u64, spent: u64, now: impl FnOnce() -> u64) -> u64;
}
