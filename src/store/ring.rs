//! The cells that a sliding window keeps beside each word, and how they change.
//!
//! A charge that begins a new segment takes three steps: it closes the word, copies it into the ring, and replaces
//! it. A closed word does not change, so anyone who finds one can take the other two steps, and nobody waits. The
//! word goes last, so whoever reads a word finds every earlier segment in the ring.
//!
//! A reset has three steps too: it marks the word as clearing, blanks the cells, and zeroes the word. It takes effect
//! with the first, since anyone who finds the mark takes the other two before doing anything else.
//!
//! In a table the ring belongs to the slot. A slot is reused only when its word has ended, and then so has every
//! cell, so the next key needs nothing cleared.

use super::cell::{Cell, View};
use super::decision::{Record, Terms};
use super::hasher::spread;
use super::words::{Found, Words};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire};
use crate::clock::Clock;
use crate::cpu::finish_loads;
use crate::rule::past::{CELLS, CLOSED, Segment, blank, clearing, has_segment, is_closed, is_same_segment};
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

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    /// The word and its ring as they stood together. A ring that was read after a later segment began could have an
    /// earlier one merged into that, where the word would not count it.
    #[inline]
    pub(super) fn load_with_past(self) -> Option<(Found, View<R>, Past)> {
        loop {
            let (found, view) = self.load()?;
            if !R::HAS_PAST {
                return Some((found, view, Past::default()));
            }
            let past = read(self.state.words.ring(found.slot));
            if self.is_still_last(found) {
                return Some((found, view, past));
            }
        }
    }

    /// Whether no segment has begun since this word was loaded. If one has, a ring that was read meanwhile may not go with
    /// it: the word's own cell may have been cut short, and would then count as another segment.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_still_last(self, found: Found) -> bool {
        let later = || self.state.words.reload(self.spot.hash, found.slot);
        !R::HAS_PAST || later().is_some_and(|later| is_same_segment(found.word, later.word))
    }

    /// The three steps. `next` is without its `CLOSED`.
    pub(super) fn close(self, found: Found, next: u64) -> bool {
        let (words, closed) = (&self.state.words, Found { word: found.word | CLOSED, ..found });
        if found != closed && !words.swap(self.spot.hash, found, closed.word) {
            return false;
        }
        let is_current = || words.load(self.spot) == Some(closed);
        file(words.ring(found.slot), closed.word, || self.now(), is_current)
            && words.swap(self.spot.hash, closed, next)
    }

    /// Begins an empty segment after a closed word, which must not change in any other way.
    pub(super) fn reopen(self, found: Found, rule: R, now: u64) {
        self.swap(found, rule.owe(found.word, 0, || now));
    }

    /// Resets the word and its ring, and gives the word that it found.
    pub(super) fn clear_ring(self) -> Option<u64> {
        loop {
            let (found, view) = self.load()?;
            if found.word == 0 {
                return Some(0);
            }
            if is_closed(found.word) {
                self.reopen(found, view.rule, self.now());
            } else if self.state.words.swap(self.spot.hash, found, clearing(found.word)) {
                self.finish_clearing(Found { word: clearing(found.word), ..found });
                return Some(found.word);
            }
        }
    }

    /// A cell gets a value that it has not had, so that a stalled racer who was about to file into it finds it changed.
    #[cold]
    pub(super) fn finish_clearing(self, found: Found) {
        let (words, hash) = (&self.state.words, self.spot.hash);
        let ring = words.ring(found.slot);
        let blanks = |(cell, old): (&AtomicU64, u64)| {
            !has_segment(old) || cell.compare_exchange(old, blank(spread(!old)), AcqRel, Acquire).is_ok()
        };
        loop {
            let past = read(ring);
            if words.reload(hash, found.slot) != Some(found) {
                return;
            }
            if ring.iter().zip(past.0).all(blanks) {
                words.swap(hash, found, 0);
                return;
            }
        }
    }

    /// Takes units out of the one word or cell that has them.
    pub(super) fn give_back_to_ring(self, terms: Terms<R>, record: Record, end: End, now: impl Fn() -> u64) {
        while let Some((found, view, past)) = self.load_with_past()
            && self.honours(record, view)
        {
            let (rule, time) = (terms.rule_or(view.rule), now());
            // A change that came as the clock was read may rule the refund out, and it then need not be reviewed.
            if self.state.setting.changes() != view.changes {
                continue;
            }
            let receipt = self.receipt_after_cuts(record);
            let holder = past.holder(view.word, receipt.word);
            let segment = holder.map_or(view.word, |at| past.0[at]);
            let next = rule.end(segment, terms.cost, receipt, end, || time);
            let is_done = match holder {
                Some(at) => {
                    let cell = &self.state.words.ring(found.slot)[at];
                    cell.compare_exchange(segment, next, AcqRel, Acquire).is_ok()
                }
                None if is_closed(view.word) => {
                    self.reopen(found, rule, time);
                    if terms.rule.is_none() {
                        self.carry_if_changed(view.changes);
                    }
                    false
                }
                None => {
                    let is_emptied = next != segment && Segment::of(next).units == 0 && past.has_ended(time);
                    self.swap(found, if is_emptied { 0 } else { next })
                }
            };
            if is_done {
                return self.review_refund(Terms { cost: segment - next, ..terms }, record, view, now);
            }
        }
    }
}
