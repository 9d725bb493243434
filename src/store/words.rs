use super::ring::Ring;
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Acquire, SeqCst};
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;

/// A word as it was read, and the table's slot that held it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub(super) slot: usize,
    pub(super) word: u64,
}

/// Which of a store's words a claim is on.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub(super) hash: u64,
    /// The slot that the key seemed to have when the claim was made, where a decision looks first.
    pub(super) guess: usize,
}

impl Spot {
    /// A limiter's one word.
    pub(crate) const ONLY: Self = Self::of(0);

    /// With a guess that is no slot of any table.
    pub(super) const fn of(hash: u64) -> Self {
        Self { hash, guess: usize::MAX / 2 }
    }
}

/// The table has no slot for a new key.
#[derive(Debug)]
pub struct Full;

impl From<Full> for Refusal {
    fn from(_: Full) -> Self {
        Self::untimed(Reason::TableFull)
    }
}

/// One word, or one for each key's hash. The defaults are those of a word that always exists.
pub trait Words: Sealed {
    /// Whether it is a table.
    const HAS_KEYS: bool = false;

    /// Begins to look for a key. That is done as a claim is made, and not as it is decided, so that the members of an
    /// `all` wait for memory together.
    #[inline]
    fn spot(&self, hash: u64) -> Spot {
        Spot::of(hash)
    }

    /// The key's word, if it has one.
    fn load(&self, spot: Spot) -> Option<Found>;

    /// The word again, if it is still in this slot.
    #[inline]
    fn reload(&self, hash: u64, _slot: usize) -> Option<Found> {
        self.load(Spot::of(hash))
    }

    /// Replaces what was found, unless a racer has changed it.
    fn swap(&self, hash: u64, found: Found, new: u64) -> bool;

    /// Replaces every word with what `change` makes of its key's hash and it, one at a time. A word that comes back as
    /// it was is not written, so `change` may replace it by other means.
    fn rewrite(&self, change: impl FnMut(u64, u64) -> u64);

    #[doc(hidden)]
    fn ring(&self, slot: usize) -> &[AtomicU64];

    /// Starts fetching the slot that the key's tags point to.
    fn prefetch(&self, _hash: u64) {}

    /// Takes units off the word in one step that cannot lose a race, if it has such a step. A table has none, since a
    /// slot is changed whole.
    fn subtract(&self, _units: u64) -> bool {
        false
    }

    /// Whether the key has a slot, or could get one.
    fn has_room(&self, _hash: u64, _is_idle: impl FnMut(u64) -> bool) -> bool {
        true
    }

    /// Gives the key a slot, with the word that `first` makes from the count of resets.
    /// `None` is a lost race, or that `first` made none, and is to be tried again from `load`.
    ///
    /// If any idle slot will do, `lot` gives a number to draw one by, which differs from call to call.
    ///
    /// # Errors
    /// If every slot that the key could have is live.
    fn insert<T>(
        &self,
        _hash: u64,
        _is_idle: impl FnMut(u64) -> bool,
        _lot: impl FnOnce() -> Option<u64>,
        _first: impl FnOnce(u64) -> Option<(u64, T)>,
    ) -> Result<Option<T>, Full> {
        Ok(None)
    }

    /// See `Gauge::utilization`.
    fn utilization(&self, _is_idle: impl FnMut(u64) -> bool) -> Option<f64> {
        None
    }

    /// Notes that a word is about to be reset.
    fn count_reset(&self) {}
}

/// A limiter's word, and its ring.
///
/// It has a cache line to itself. On one with the limiter's rule, or with a neighbour's, each charge would take that
/// from every other core. Apple's processors and POWER have lines of 128 bytes, and bare metal has no use for any.
#[derive(Debug)]
#[cfg_attr(any(unix, windows), repr(align(64)))]
#[cfg_attr(
    any(all(target_arch = "aarch64", target_vendor = "apple"), target_arch = "powerpc64"),
    repr(align(128))
)]
pub struct OneWord<G>(AtomicU64, G);

impl<G: Ring> OneWord<G> {
    pub(super) const fn new() -> Self {
        Self(AtomicU64::new(0), G::EMPTY)
    }
}

impl<G> Sealed for OneWord<G> {}

// Each `Acquire` pairs with the last swap, so that the work done under an in-flight slot is seen by whoever
// takes the slot next. A swap is `SeqCst` for the sake of `Hook::call`.
impl<G: Ring> Words for OneWord<G> {
    #[inline]
    fn load(&self, _: Spot) -> Option<Found> {
        Some(Found { slot: 0, word: self.0.load(Acquire) })
    }

    #[inline]
    fn swap(&self, _: u64, found: Found, new: u64) -> bool {
        self.0.compare_exchange(found.word, new, SeqCst, Acquire).is_ok()
    }

    #[inline]
    fn subtract(&self, units: u64) -> bool {
        self.0.fetch_sub(units, SeqCst);
        true
    }

    fn rewrite(&self, mut change: impl FnMut(u64, u64) -> u64) {
        // Not `fetch_update`, which on bare metal would run the user's clock in a critical section.
        while let Some(found) = self.load(Spot::ONLY) {
            let word = change(0, found.word);
            if word == found.word || self.swap(0, found, word) {
                return;
            }
        }
    }

    #[inline]
    fn ring(&self, _: usize) -> &[AtomicU64] {
        self.1.cells()
    }
}
