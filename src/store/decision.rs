//! The decision on one word.
//!
//! `look` works a charge out, and `commit` makes it with one compare-and-swap. Both are inlined into the caller,
//! and leave whatever is unusual to the slow paths: `check` for a verdict, `acquire_new_key` for a key's first charge,
//! and `acquire` for any other, by way of `contend` after a lost race.

use core::cell::OnceCell;

use super::cell::{Cell, View};
use super::mark::marked;
use super::ring;
use super::state::State;
use super::words::{Found, Full, Words};
use crate::atomic::IS_MICROCONTROLLER;
use crate::clock::{Clock, Reading};
use crate::cpu::{finish_loads, pause, rarely};
use crate::refusal::Refusal;
use crate::rule::past::Segment;
use crate::rule::{Carry, Past, Receipt, Rule};
use crate::status::Status;

/// A wait shorter than this may be no more than a stale reading of the clock. Across cores the time-stamp
/// counter has been seen 0.8 µs behind.
const MOST_STALE_NANOS: u64 = 10_000;

/// What a claim asks of a word: a cost, perhaps under a rule of its own.
#[derive(Clone, Copy, Debug)]
pub struct Terms<R> {
    pub(crate) cost: u64,
    pub(crate) rule: Option<R>,
}

impl<R: Rule> Terms<R> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn rule_or(self, stored: R) -> R {
        match self.rule {
            Some(own) => own,
            None => stored,
        }
    }

    /// The verdict of a fresh word, which is the same at any time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_fresh_word(&self, stored: &R) -> Result<(), Refusal> {
        self.rule.as_ref().unwrap_or(stored).charge(0, self.cost, || 0, Past::default).map(drop)
    }
}

/// A charge on one word that would pass.
#[derive(Clone, Copy, Debug)]
pub struct Plan(Way);

#[derive(Clone, Copy, Debug)]
enum Way {
    /// It is worked out already.
    Swap(Swap),
    /// The key had no word, and the store's rule had never been changed.
    NewKey,
    /// It is to be decided again.
    Again,
}

#[derive(Clone, Copy, Debug)]
struct Swap {
    found: Found,
    /// The word that the charge leaves, as it is stored.
    next: u64,
    record: Record,
}

/// A charge on one word, with what it takes to give it back.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub(super) receipt: Receipt,
    /// The word that the charge found.
    pub(super) before: u64,
    /// How many times the store's rule had been changed.
    pub(super) changes: u64,
    /// The store's [`Ledger`](super::ledger::Ledger), as the charge found it.
    pub(super) ledger: u64,
}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    /// `rule` is the view's. Lent where it lies, only the figures that the charge needs are read, and only when it does.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn work_out(
        self,
        terms: Terms<R>,
        (view, rule): (View<R>, &R),
        reading: &mut Reading,
    ) -> Result<Record, Refusal> {
        let (words, slot) = (&self.state.words, view.slot);
        let ledger = if R::REFILLS { self.state.ledger.finished() } else { view.cuts };
        let receipt = terms.rule.as_ref().unwrap_or(rule).charge(
            view.word,
            terms.cost,
            || reading.of(self.clock),
            move || ring::read(words.ring(slot)),
        )?;
        Ok(Record { receipt, before: view.word, changes: view.changes, ledger })
    }

    /// Works the charge out on a reading that is sure to be later than the word.
    fn work_out_afresh(self, terms: Terms<R>, view: View<R>) -> Result<Record, Refusal> {
        finish_loads();
        self.work_out(terms, (view, &view.rule), &mut Reading::default())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn look(
        self,
        terms: Terms<R>,
        reading: &mut Reading,
        is_waiting: bool,
        is_alone: bool,
    ) -> Result<Plan, Refusal> {
        // The commit's slow path decides alike, and a program that has only that takes less flash.
        if IS_MICROCONTROLLER && is_alone && !W::HAS_KEYS {
            return Ok(Plan(Way::Again));
        }
        if R::REFILLS
            && is_waiting
            && let Some(mut earlier) = self.made_up(terms.rule)
        {
            return rarely(move || self.look_as_of(terms, &mut earlier, is_alone));
        }
        self.look_as_of(terms, reading, is_alone)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look_as_of(self, terms: Terms<R>, reading: &mut Reading, is_alone: bool) -> Result<Plan, Refusal> {
        let State { setting, words, .. } = self.state;
        let found = words.load(self.spot);
        if let Some(found) = found
            && let Some(view) = self.if_unchanged(found)
        {
            return self.look_at((found, view), &setting.first, terms, reading);
        }
        if W::HAS_KEYS && setting.is_unchanged() {
            if !is_alone || IS_MICROCONTROLLER {
                rarely(move || self.check_new_key(terms, is_alone))?;
            }
            return Ok(Plan(if IS_MICROCONTROLLER { Way::Again } else { Way::NewKey }));
        }
        if is_alone {
            return self.look_after_a_change(found, terms, reading, true);
        }
        // In line, it would slow an `all` whose stores were never changed, by as much as a third.
        let mut copy = *reading;
        let (plan, copy) = rarely(move || (self.look_after_a_change(found, terms, &mut copy, false), copy));
        *reading = copy;
        plan
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look_after_a_change(
        self,
        found: Option<Found>,
        terms: Terms<R>,
        reading: &mut Reading,
        is_alone: bool,
    ) -> Result<Plan, Refusal> {
        if let Some(found) = found
            && let Some(word) = self.reload(found.slot)
        {
            return self.look_at(word, &word.1.rule, terms, reading);
        }
        self.check_afresh(terms, is_alone)
    }

    /// A racer may have charged the word at a later time than our reading, which makes it look fuller than it
    /// is. So a timed refusal is looked at again if it is short, or if the reading was taken before the word.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look_at(
        self,
        (found, view): (Found, View<R>),
        rule: &R,
        terms: Terms<R>,
        reading: &mut Reading,
    ) -> Result<Plan, Refusal> {
        let is_old = reading.is_taken();
        match self.work_out(terms, (view, rule), reading) {
            Ok(record) => Ok(Plan(Way::Swap(Swap {
                found,
                next: marked::<R>(record.receipt.word, view.changes),
                record,
            }))),
            Err(refusal) if refusal.wait_nanos == 0 => Err(refusal),
            Err(refusal)
                if refusal.wait_nanos >= MOST_STALE_NANOS && !is_old && self.is_still_last(found) =>
            {
                Err(refusal)
            }
            Err(_) => self.check_afresh(terms, false),
        }
    }

    /// `adjust` has the last say on the word that the charge leaves.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn commit(
        self,
        terms: Terms<R>,
        plan: Plan,
        adjust: impl Fn(u64) -> u64,
    ) -> Result<Record, Refusal> {
        if let Way::Swap(Swap { found, next, mut record }) = plan.0 {
            let mark = next.wrapping_sub(record.receipt.word);
            record.receipt.word = adjust(record.receipt.word);
            if self.swap(found, record.receipt.word.wrapping_add(mark)) {
                self.after_commit(terms, record)?;
                return Ok(record);
            }
        }
        let lost_at = if let Way::Swap(swap) = plan.0 { Some(swap.found.slot) } else { None };
        let record = if W::HAS_KEYS && matches!(plan.0, Way::NewKey) {
            rarely(move || self.acquire_new_key(terms, adjust))?
        } else {
            rarely(move || self.acquire(terms, adjust, lost_at))?
        };
        self.after_commit(terms, record)?;
        Ok(record)
    }

    /// A sliding window's word and a breaker's have no mark. A charge that moved the window's end, or that took a probe's
    /// place, may have done so under an old rule. One that a cut overlapped may have overlooked a segment.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn after_commit(self, terms: Terms<R>, record: Record) -> Result<(), Refusal> {
        let Record { before, receipt, changes, ledger } = record;
        if R::HAS_PAST {
            if Segment::of(before).end_ms != Segment::of(receipt.word).end_ms || self.may_be_cut_since(ledger)
            {
                return rarely(move || self.review_charge(terms, record));
            }
        } else if R::CARRY == Carry::Repeatedly
            && R::holds_room(receipt.word)
            && receipt.word != before
            && terms.rule.is_none()
        {
            rarely(move || self.carry_if_changed(changes));
        }
        Ok(())
    }

    /// A look that works nothing out for its commit.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn check_afresh(self, terms: Terms<R>, assumes_room: bool) -> Result<Plan, Refusal> {
        rarely(move || self.check(terms, assumes_room)).map(|()| Plan(Way::Again))
    }

    pub(super) fn check(self, terms: Terms<R>, assumes_room: bool) -> Result<(), Refusal> {
        let Some((_, view, past)) = self.load_with_past() else {
            return self.check_new_key(terms, assumes_room);
        };
        finish_loads();
        terms.rule_or(view.rule).charge(view.word, terms.cost, || self.now(), || past).map(drop)
    }

    fn check_new_key(self, terms: Terms<R>, assumes_room: bool) -> Result<(), Refusal> {
        terms.on_fresh_word(&self.state.rule())?;
        if assumes_room || self.has_room() { Ok(()) } else { Err(Full.into()) }
    }

    /// One try at the usual first request for a key, with none of the steps that only a race or a change of rule needs.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn acquire_new_key(self, terms: Terms<R>, adjust: impl Fn(u64) -> u64) -> Result<Record, Refusal> {
        let (State { setting, words, .. }, time) = (self.state, OnceCell::new());
        let now = || *time.get_or_init(|| self.now());
        let rule = &setting.first;
        terms.on_fresh_word(rule)?;
        let first = |resets| {
            let view = setting.is_unchanged().then(|| View {
                word: R::fresh(resets),
                slot: 0,
                rule: *rule,
                changes: 0,
                cuts: 0,
            })?;
            let mut record = self.work_out(terms, (view, rule), &mut Reading::default()).ok()?;
            record.receipt.word = adjust(record.receipt.word);
            Some((record.receipt.word, record))
        };
        // After a change the word may have a mark, and only seem idle.
        let is_idle =
            |stored| (R::CARRY != Carry::Once || setting.is_unchanged()) && rule.is_idle(stored, now);
        match words.insert(self.spot.hash, is_idle, || R::EXPIRES.then(now), first) {
            Ok(Some(record)) => Ok(record),
            Err(Full) if setting.is_unchanged() => Err(Full.into()),
            _ => rarely(move || {
                pause();
                self.acquire(terms, adjust, None)
            }),
        }
    }

    /// `lost_at` is the slot of a swap that has just failed.
    fn acquire(
        self,
        terms: Terms<R>,
        adjust: impl Fn(u64) -> u64,
        lost_at: Option<usize>,
    ) -> Result<Record, Refusal> {
        // A microcontroller has no flash to spare for a second copy of the rule's code.
        if !IS_MICROCONTROLLER
            && let Some(record) = lost_at.and_then(|slot| self.contend(terms, &adjust, slot))
        {
            return Ok(record);
        }
        self.upsert(|view| match self.work_out_afresh(terms, view) {
            Ok(mut record) => {
                record.receipt.word = adjust(record.receipt.word);
                (record.receipt.word, Ok(record))
            }
            Err(refusal) => (view.word, Err(refusal)),
        })?
    }

    /// Steps aside for a racer, and then charges the word, unless it seems to refuse or has left its slot.
    ///
    /// From the load to the swap there is no call and no copy of the rule. With either, a racer on the fast path takes
    /// the cache line back first, and where the cores are far apart it does so hundreds of times in a row.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn contend(self, terms: Terms<R>, adjust: impl Fn(u64) -> u64, slot: usize) -> Option<Record> {
        pause();
        // The winner's decisions are longer, so the same run of them takes more time.
        R::HAS_PAST.then(pause);
        let mut reading = Reading::default();
        loop {
            let (found, view) = self.reload(slot)?;
            // An old reading can only refuse too much, except on a fresh word, which has no time of its own.
            if view.word == 0 {
                reading = Reading::default();
            }
            let mut record = self.work_out(terms, (view, &view.rule), &mut reading).ok()?;
            record.receipt.word = adjust(record.receipt.word);
            if self.swap(found, marked::<R>(record.receipt.word, view.changes)) {
                return Some(record);
            }
        }
    }

    /// Charges whether or not there is room. `adjust` has the last say on the word that it leaves, which it gives.
    pub(super) fn owe(self, terms: Terms<R>, adjust: impl Fn(u64) -> u64) -> Result<u64, Full> {
        self.force(terms.rule, |rule, word| adjust(rule.owe(word, terms.cost, || self.now())))
    }

    #[inline]
    pub(super) fn status(self, own: Option<R>, reading: &mut Reading) -> Status {
        if let Some((_, view, past)) = self.load_with_past() {
            return own.unwrap_or(view.rule).status(view.word, || reading.of(self.clock), || past);
        }
        let fresh = own.unwrap_or(self.state.rule()).status(0, || 0, Past::default);
        if self.has_room() { fresh } else { Status::new(fresh.limit, 0, None) }
    }
}
