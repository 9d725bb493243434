//! The cells that a sliding window keeps beside each word, and how they change.
//!
//! A charge that begins a new segment takes three steps: it closes the word, copies it into the ring, and replaces
//! it. A closed word does not change, so anyone who finds one can take the other two steps, and nobody waits. The
//! word goes last, so whoever reads a word finds every earlier segment in the ring.
//!
//! In a table the ring belongs to the slot. A slot is reused only when its word has ended, and then so has every
//! cell, so the next key needs nothing cleared.

use super::cell::Cell;
use super::decision::{Record, Terms};
use super::words::{Found, Words};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire};
use crate::clock::Clock;
use crate::cpu::finish_loads;
use crate::rule::past::{CELLS, CLOSED, Segment, is_closed};
use crate::rule::{End, Past, Rule};
use crate::seal::Sealed;

/// So many atomics: the [`Cells`] that a rule keeps beside each word, the [`Numbers`] that hold the rule, or `()`.
pub trait Ring: Sealed + Send + Sync + core::fmt::Debug + 'static {
    /// With nothing in it.
    const EMPTY: Self;

    #[doc(hidden)]
    fn cells(&self) -> &[AtomicU64];
}

impl Sealed for () {}

impl Ring for () {
    const EMPTY: Self = ();

    fn cells(&self) -> &[AtomicU64] {
        &[]
    }
}

/// A rule's figures.
#[derive(Debug)]
pub struct Numbers<const N: usize>([AtomicU64; N]);

impl<const N: usize> Sealed for Numbers<N> {}

impl<const N: usize> Ring for Numbers<N> {
    #[allow(clippy::declare_interior_mutable_const, reason = "each use is meant to be a new one")]
    const EMPTY: Self = Self([const { AtomicU64::new(0) }; N]);

    #[inline]
    fn cells(&self) -> &[AtomicU64] {
        &self.0
    }
}

/// A sliding window's earlier segments: two cache lines, which a decision only reads.
#[derive(Debug)]
#[cfg_attr(not(target_os = "none"), repr(align(64)))]
pub struct Cells([AtomicU64; CELLS]);

impl Sealed for Cells {}

impl Ring for Cells {
    #[allow(clippy::declare_interior_mutable_const, reason = "each use is meant to be a new one")]
    const EMPTY: Self = Self([const { AtomicU64::new(0) }; CELLS]);

    #[inline]
    fn cells(&self) -> &[AtomicU64] {
        &self.0
    }
}

// A cell is published by the swap of the word that follows its filing. It is acquired all the same, so that a reading
// of the clock that follows is no older than the cell.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn read(ring: &[AtomicU64]) -> Past {
    Past(core::array::from_fn(|at| ring.get(at).map_or(0, |cell| cell.load(Acquire))))
}

/// Copies a closed word into its ring, unless it is no longer `current`. Whoever replaced it has copied it, and a second
/// copy could put back units that have been refunded since.
fn file(ring: &[AtomicU64], word: u64, now: impl Fn() -> u64, is_current: impl Fn() -> bool) -> bool {
    loop {
        let past = read(ring);
        if !is_current() {
            return false;
        }
        finish_loads();
        let Some((at, cell)) = past.filing(word, now()) else { return true };
        if ring[at].compare_exchange(past.0[at], cell, AcqRel, Acquire).is_ok() {
            return true;
        }
    }
}

/// Makes a ring ready for an operator to replace its `word` with one that ends sooner, or with zero. Every cell must
/// end before its word does. A cell that ends after `word` is a newer key's or a newer charge's, and is left.
pub(super) fn cut(ring: &[AtomicU64], word: u64, next: u64, now: impl Fn() -> u64) {
    if next == word {
        return;
    }
    if is_closed(word) && next != 0 {
        file(ring, word, now, || true);
    }
    let (from_ms, to_ms) = (Segment::of(next).end_ms, Segment::of(word).end_ms);
    for cell in ring {
        let _ = cell.fetch_update(AcqRel, Acquire, |cell| {
            let cell =
                Some(Segment::of(cell)).filter(|cell| (from_ms.max(1)..=to_ms).contains(&cell.end_ms))?;
            Some(if next == 0 { 0 } else { Segment { end_ms: from_ms - 1, ..cell }.word() })
        });
    }
}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn past(self, slot: usize) -> Past {
        read(self.state.words.ring(slot))
    }

    /// The three steps. `next` is without its `CLOSED`.
    pub(super) fn close(self, found: Found, next: u64) -> bool {
        let (words, closed) = (&self.state.words, Found { word: found.word | CLOSED, ..found });
        if found != closed && !words.swap(self.hash, found, closed.word) {
            return false;
        }
        let is_current = || words.load(self.hash) == Some(closed);
        file(words.ring(found.slot), closed.word, || self.now(), is_current)
            && words.swap(self.hash, closed, next)
    }

    /// Takes units out of the one word or cell that has them.
    pub(super) fn give_back_to_ring(self, terms: Terms<R>, record: Record, end: End, now: impl Fn() -> u64) {
        while let Some((found, view)) = self.load().filter(|(_, view)| self.honours(record, *view)) {
            let (rule, past, now) = (terms.rule_or(view.rule), self.past(found.slot), now());
            let ended = |segment| rule.end(segment, terms.cost, record.receipt, end, || now);
            let is_done = match past.holder(view.word, record.receipt.word) {
                Some(at) => {
                    let cell = &self.state.words.ring(found.slot)[at];
                    cell.compare_exchange(past.0[at], ended(past.0[at]), AcqRel, Acquire).is_ok()
                }
                // A closed word must not change, so an empty segment is begun after it first.
                None if is_closed(view.word) => {
                    self.swap(found, rule.owe(view.word, 0, || now));
                    false
                }
                None => {
                    let next = ended(view.word);
                    let is_emptied = next != view.word && Segment::of(next).units == 0 && past.has_ended(now);
                    self.swap(found, if is_emptied { 0 } else { next })
                }
            };
            if is_done {
                return;
            }
        }
    }
}
