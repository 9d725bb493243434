//! Stores: where words live, and the one place where they change.
//!
//! Users name the stores themselves, and [`Handle`] in code that takes any claim or permit. The rest of this
//! module is how a claim talks to its store.

mod bucket_refund;
mod cell;
mod cut;
mod decision;
#[cfg(feature = "std")]
mod gauge;
mod give_back;
mod hasher;
#[cfg(feature = "std")]
mod hook;
mod key;
mod keyed;
mod late;
mod ledger;
mod limiter;
mod mark;
mod memory;
mod on_drop;
mod partition;
mod partitioning;
mod pass;
mod ring;
mod setting;
mod state;
mod table;
mod word;
mod words;

use core::fmt::Debug;
use core::ops::Deref;

pub use decision::{Plan, Record, Terms};
#[cfg(feature = "std")]
pub use gauge::{Gauge, Outlook};
pub use hasher::{KeyHasher, Seed};
#[cfg(feature = "std")]
pub use hook::Listener;
pub use key::Key;
#[cfg(feature = "alloc")]
pub use keyed::Keyed;
pub use keyed::{KeyedStore, StaticKeyed};
#[cfg(feature = "std")]
pub(crate) use late::MOST_LATE_NANOS;
pub use limiter::Limiter;
#[cfg(feature = "alloc")]
pub use memory::Heap;
pub use memory::{Inline, Memory};
pub use partition::{Partition, Side};
pub use pass::Pass;
pub use ring::{Cells, Numbers, Ring};
pub use state::State;
pub use table::Table;
#[cfg(feature = "std")]
pub(crate) use word::Every;
pub use word::{Visit, Visitor, Word, WordId};
pub use words::{Found, Full, OneWord, Spot, Words};

use crate::clock::{Clock, Reading};
use crate::refusal::Refusal;
use crate::rule::{End, Rule};
use crate::seal::Sealed;
use crate::status::Status;
use cell::Cell;
use word::Asked;

/// How a claim or a permit holds its store: a reference or an `Arc`.
///
/// ```
/// use catraca::*;
///
/// fn hold<P: Handle>(slot: Slot<P>) {
///     drop(slot);
/// }
///
/// hold(Limiter::new(InFlight::new(1)).try_acquire()?);
/// # Ok::<(), Refusal>(())
/// ```
pub trait Handle: Deref<Target: Store<Rule = Self::Rule>> + Clone {
    /// The store's rule.
    type Rule: Rule;
}

impl<P: Deref<Target: Store> + Clone> Handle for P {
    type Rule = <P::Target as Store>::Rule;
}

/// What a claim asks of its store. A decision is `look` and then `commit`, so that an [`all`](crate::all) can
/// look at every member before it charges any.
#[expect(clippy::missing_errors_doc, reason = "each error is the refusal")]
pub trait Store: Sealed {
    /// The rule that judges its words.
    type Rule: Rule;
    /// Which of its words a claim is on.
    type Address: Copy + Debug + Send + Sync;
    /// A charge that is worked out and not yet made.
    type Plan;
    /// A charge that is made.
    type Record: Send + Sync;

    /// Starts fetching what a decision on this address will read.
    fn prefetch(&self, at: Self::Address);

    /// Decides, and charges nothing.
    fn look(
        &self,
        at: Self::Address,
        terms: Terms<Self::Rule>,
        pass: &mut Pass,
    ) -> Result<Self::Plan, Refusal>;

    /// Charges, deciding again if a racer has changed a word since `look`.
    fn commit(
        &self,
        at: Self::Address,
        terms: Terms<Self::Rule>,
        plan: Self::Plan,
    ) -> Result<Self::Record, Refusal>;

    /// Ends a charge.
    fn end(&self, at: Self::Address, terms: Terms<Self::Rule>, record: Self::Record, end: End);

    /// Charges whether or not there is room, and fails only if a new key can get no slot.
    fn owe(&self, at: Self::Address, terms: Terms<Self::Rule>) -> Result<(), Refusal>;

    /// Where the limit stands, as far as this process knows.
    fn status(&self, at: Self::Address, rule: Option<Self::Rule>, pass: &mut Pass) -> Status;

    /// The largest cost that would pass.
    fn room(&self, at: Self::Address, rule: Option<Self::Rule>, pass: &mut Pass) -> u64 {
        self.status(at, rule, pass).remaining
    }

    /// Shows `visit` each word that these terms charge, and gives the refusal to report of those that it returns.
    fn each_word(
        &self,
        at: Self::Address,
        terms: Terms<Self::Rule>,
        visit: &mut Visitor<'_>,
    ) -> Option<Refusal>;
}

/// A store in this process's memory, which can be read and changed with no waiting.
#[expect(clippy::missing_errors_doc, reason = "each error is the refusal")]
pub trait LocalStore: Store {
    /// Resets, and tells whether that ended a live state.
    fn clear(&self, at: Self::Address) -> bool;

    /// Shows `visit` each word that `clear` resets.
    fn each_cleared(&self, at: Self::Address, visit: &mut Visitor<'_>) -> Option<Refusal> {
        self.each_word(at, Terms { cost: 1, rule: None }, visit)
    }

    /// Whether the key has a slot.
    fn has_word(&self, at: Self::Address) -> bool;

    /// Replaces the word with what `change` makes of the rule, the word and the time, giving its key a slot if
    /// it needs one. On a partition's part, that is the part's word alone.
    fn force(
        &self,
        at: Self::Address,
        rule: Option<Self::Rule>,
        change: impl Fn(Self::Rule, u64, &dyn Fn() -> u64) -> u64,
    ) -> Result<(), Refusal>;
}

/// A store whose words are found by key.
pub trait HasKeys: LocalStore {
    /// The type of its keys.
    type Key;

    /// The address of this key, on the same side of a partition as `side`.
    fn address(&self, side: Self::Address, key: &impl Key<Self::Key>) -> Self::Address;
}

/// A store that is one [`State`] and a clock: a limiter or a table.
pub trait Plain: Sealed {
    /// The rule that judges its words.
    type Rule: Rule;
    /// Its clock.
    type Clock: Clock;
    /// One word, or a table.
    type Words: Words;

    /// The state and the clock.
    fn parts(&self) -> (&State<Self::Rule, Self::Words>, &Self::Clock);
}

#[inline]
fn cell<S: Plain>(store: &S, spot: Spot) -> Cell<'_, S::Rule, S::Words, S::Clock> {
    let (state, clock) = store.parts();
    Cell { state, clock, spot }
}

impl<S: Plain> Store for S {
    type Rule = S::Rule;
    type Address = Spot;
    type Plan = Plan;
    type Record = Record;

    #[inline]
    fn prefetch(&self, spot: Spot) {
        self.parts().0.words.prefetch(spot.hash);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, spot: Spot, terms: Terms<S::Rule>, pass: &mut Pass) -> Result<Plan, Refusal> {
        let cell = cell(self, spot);
        if S::Rule::HAS_PAST && pass.is_a_check {
            return cell.check_afresh(terms, false);
        }
        cell.look(terms, pass.reading.or(&mut Reading::default(), cell.clock), pass.is_waiting, pass.is_alone)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, spot: Spot, terms: Terms<S::Rule>, plan: Plan) -> Result<Record, Refusal> {
        cell(self, spot).commit(terms, plan, |word| word)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end(&self, spot: Spot, terms: Terms<S::Rule>, record: Record, end: End) {
        cell(self, spot).end(terms, record, end);
    }

    fn owe(&self, spot: Spot, terms: Terms<S::Rule>) -> Result<(), Refusal> {
        Ok(cell(self, spot).owe(terms, |word| word).map(drop)?)
    }

    #[inline]
    fn status(&self, spot: Spot, rule: Option<S::Rule>, pass: &mut Pass) -> Status {
        let cell = cell(self, spot);
        cell.status(rule, pass.reading.or(&mut Reading::default(), cell.clock))
    }

    #[inline]
    fn each_word(&self, spot: Spot, terms: Terms<S::Rule>, visit: &mut Visitor<'_>) -> Option<Refusal> {
        visit.visit(&Asked { cell: cell(self, spot), terms, is_part: false })
    }
}

impl<S: Plain> LocalStore for S {
    fn clear(&self, spot: Spot) -> bool {
        cell(self, spot).reset()
    }

    fn has_word(&self, spot: Spot) -> bool {
        cell(self, spot).load().is_some()
    }

    fn force(
        &self,
        spot: Spot,
        rule: Option<S::Rule>,
        change: impl Fn(S::Rule, u64, &dyn Fn() -> u64) -> u64,
    ) -> Result<(), Refusal> {
        Ok(cell(self, spot).set(rule, change)?)
    }
}
