//! What a shorter rule does to a word that has no mark, a sliding window's or a breaker's, and to a window's part
//! that has followed its whole to an old rule's end.
//!
//! It *cuts* the word: each end moves back to that of a charge that is made now. Later charges then come to have
//! the ends that earlier ones had, so the store's ledger counts the cuts, for whoever has kept an end from before one.
//!
//! That includes a call that has stalled between its load and its swap. A window's word may be just as it was, though it is
//! another segment's, and it has no bit to spare to say so. So a call that a cut has overlapped checks its work.

use super::cell::{Cell, View};
use super::decision::{Record, Terms};
use super::on_drop::OnDrop;
use super::ring::read;
use super::words::Words;
use crate::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use crate::atomic::fence;
use crate::clock::Clock;
use crate::refusal::Refusal;
use crate::rule::past::{Segment, is_closed, is_same_segment};
use crate::rule::{Carry, Receipt, Rule};

/// What a cell becomes when its word is replaced with `next`, which ends sooner. Every cell must end before its word does.
fn cut_cell(cell: u64, word: u64, next: u64) -> u64 {
    let (segment, from_ms) = (Segment::of(cell), Segment::of(next).end_ms);
    if (from_ms..Segment::of(word).end_ms).contains(&segment.end_ms) {
        Segment { end_ms: from_ms - 1, ..segment }.word()
    } else {
        cell
    }
}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    /// A bucket is never cut, and has another use for the ledger.
    const HAS_CUTS: bool = !matches!(R::CARRY, Carry::Nothing) && !R::REFILLS;

    /// How many cuts the store has finished. It is read before the word that it is to vouch for.
    #[inline]
    pub(super) fn cuts(self) -> u64 {
        if Self::HAS_CUTS { self.state.ledger.finished() } else { 0 }
    }

    /// Whether the word may have been cut since the store had finished so many.
    #[inline]
    pub(super) fn may_be_cut_since(self, cuts: u64) -> bool {
        Self::HAS_CUTS && self.state.ledger.since(cuts) != 0
    }

    /// Counts a cut, which lasts until this is dropped.
    fn begin_cut(self) -> impl Drop {
        self.state.ledger.begin(1);
        OnDrop(move || self.state.ledger.finish(1))
    }

    /// A word with no mark can be written under the old rule just after `set_rule` has passed it, so the writer
    /// carries it over.
    pub(super) fn carry_if_changed(self, changes: u64) {
        // Pairs with the fence of `State::carry_over`.
        fence(SeqCst);
        if self.state.setting.changes() != changes {
            self.carry();
        }
    }

    /// Carries the word over to the rule in force, for a rule whose `carry` is safe to repeat.
    pub(super) fn carry(self) {
        let carried = |View::<R> { word, rule, .. }| rule.carry(&rule, word, || self.now());
        if R::HAS_PAST {
            self.cut_ring(carried);
        } else {
            let _cutting = self.begin_cut();
            self.retry(|view| (carried(view), ()));
        }
    }

    /// Cuts the ring to fit what `change` makes of the word, and then replaces the word. That is done only while one
    /// open segment lasts, since then nobody has anything to file.
    fn cut_ring(self, change: impl Fn(View<R>) -> u64) {
        while let Some((found, view, past)) = self.load_with_past()
            && let next = change(view)
            && next != view.word
        {
            if is_closed(view.word) {
                self.reopen(found, view.rule, self.now());
                continue;
            }
            let _cutting = self.begin_cut();
            let is_cut = self.state.words.ring(found.slot).iter().zip(past.0).all(|(cell, old)| {
                let new = cut_cell(old, view.word, next);
                new == old || cell.compare_exchange(old, new, AcqRel, Acquire).is_ok()
            });
            // A busy window is charged many times while its ring is cut, and that alone is no reason to start again.
            let replace = |later: View<R>| {
                let next = change(later);
                // After another's cut, a longer rule's segment can have the end that this one had, and a new cell behind it.
                let cells = read(self.state.words.ring(later.slot)).0;
                let fits = later.changes == view.changes
                    && is_same_segment(view.word, later.word)
                    && cells.into_iter().all(|cell| cut_cell(cell, later.word, next) == cell);
                (if fits { next } else { later.word }, fits)
            };
            if is_cut && self.retry(replace) == Some(true) {
                return;
            }
        }
    }

    /// A cut moves a cell that ends just where it does to the millisecond before, so a refund looks there too. If that is an
    /// earlier segment's place, the refund errs on the safe side.
    pub(super) fn receipt_after_cuts(self, Record { receipt, ledger, .. }: Record) -> Receipt {
        let charged = Segment::of(receipt.word);
        let end_ms = charged.end_ms - u64::from(self.may_be_cut_since(ledger));
        Receipt { word: Segment { end_ms, ..charged }.word(), ..receipt }
    }

    /// What follows a sliding window's charge that moved its end, or that a cut may have overlapped.
    pub(super) fn review_charge(self, terms: Terms<R>, record: Record) -> Result<(), Refusal> {
        let verdict = if self.may_be_cut_since(record.ledger) { self.recount(terms, record) } else { Ok(()) };
        if terms.rule.is_none() {
            self.carry_if_changed(record.changes);
        }
        verdict
    }

    /// Judges a charge that has been made again, on the ring as it now stands, and takes it back if it does not fit.
    ///
    /// If the word has changed since, there is no telling where a cut has left the units, so they stay counted.
    fn recount(self, terms: Terms<R>, record: Record) -> Result<(), Refusal> {
        let Some((found, view, past)) = self.load_with_past() else { return Ok(()) };
        let rule = terms.rule_or(self.state.setting.rule_after(record.changes).unwrap_or(view.rule));
        let charged = Segment::of(record.receipt.word).word();
        let verdict = rule.charge(charged - terms.cost, terms.cost, || record.receipt.at, || past);
        if verdict.is_err() && view.word == charged && self.swap(found, charged - terms.cost) {
            self.made_room();
        }
        verdict.map(drop)
    }

    /// Charges the units of a refund again, if a cut has come since its `view` and would have ruled it out.
    pub(super) fn review_refund(self, given: Terms<R>, record: Record, view: View<R>, now: impl Fn() -> u64) {
        if given.cost == 0 || !self.may_be_cut_since(view.cuts) {
            return;
        }
        let (rule, changes) = self.state.setting.current();
        if !self.honours(record, View { rule, changes, ..view }) {
            // If the refund left the slot to another key and the table is full, there is nowhere to count them.
            let _ = self.force(given.rule, |rule, word| rule.owe(word, given.cost, &now));
        }
    }
}
