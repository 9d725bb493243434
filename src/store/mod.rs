//! Stores: where words live, and the one place where they change.

mod cell;
mod hasher;
mod key;
mod keyed;
mod limiter;
#[cfg(feature = "std")]
pub(crate) mod lines;
mod memory;
mod partition;
mod table;

use core::ops::Deref;

pub(crate) use cell::{Cell, rarely};
pub use hasher::{KeyHasher, Seed};
pub use key::Key;
#[cfg(feature = "alloc")]
pub use keyed::Keyed;
pub use keyed::{KeyedStore, StaticKeyed};
pub use limiter::Limiter;
pub(crate) use memory::Memory;
pub use partition::Partition;

use crate::{Clock, Rule};

/// A rule, a clock, and the words that the rule judges.
pub trait Store {
    type Rule: Rule;
    type Clock: Clock;
    type Words: Words;

    fn rule(&self) -> &Self::Rule;
    fn clock(&self) -> &Self::Clock;
    fn words(&self) -> &Self::Words;

    /// A partition's second rule and words.
    #[inline]
    fn part(&self) -> Option<(&Self::Rule, &Self::Words)> {
        None
    }

    /// A partition's share of another rule, unless that share is nothing.
    fn share_of(&self, _: Self::Rule) -> Option<Self::Rule> {
        None
    }
}

/// How a claim or a permit holds its store: a reference or an `Arc`.
pub trait Handle: Deref<Target: Store<Rule = Self::Rule>> + Clone {
    type Rule: Rule;
}

impl<P: Deref<Target: Store> + Clone> Handle for P {
    type Rule = <P::Target as Store>::Rule;
}

/// A word as it was read, and the slot that held it.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub(crate) slot: usize,
    pub(crate) word: u64,
}

/// The table has no slot for a new key.
#[derive(Debug)]
pub struct Full;

/// One word, or one for each key's hash. The defaults are those of a word that always exists.
pub trait Words {
    fn load(&self, hash: u64) -> Option<Found>;

    /// Replaces what was found. On a lost race, gives what is there now, if the slot is still the key's.
    fn swap(&self, hash: u64, found: Found, new: u64) -> Result<(), Option<Found>>;

    fn has_room(&self, _hash: u64, _is_idle: impl FnMut(u64) -> bool) -> bool {
        true
    }

    /// Gives the key a slot, with the word that `first` makes from the count of resets.
    /// `None` is a lost race, to be tried again from `load`.
    fn insert<T>(
        &self,
        _hash: u64,
        _is_idle: impl FnMut(u64) -> bool,
        _first: impl FnOnce(u64) -> (u64, T),
    ) -> Result<Option<T>, Full> {
        Ok(None)
    }

    fn count_reset(&self) {}
}
