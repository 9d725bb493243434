//! The decision on one word.

use super::Awaited;
use crate::atomic::pause;
use crate::clock::{Clock, Reading, Sealed};
use crate::rule::Arithmetic;
use crate::store::{Cell, Found, Full, Store};
use crate::{Reason, Refusal};

/// A wait this short may be no more than a stale reading of the clock. Across cores the time-stamp
/// counter has been seen 0.8 µs behind.
const HAIR_NANOS: u64 = 10_000;

pub(super) const TABLE_FULL: Refusal = Refusal::untimed(Reason::TableFull);

type Receipt<S> = <<S as Store>::Rule as Arithmetic>::Receipt;

/// A charge worked out and not yet made.
#[derive(Clone, Copy, Debug)]
pub struct Ready<T> {
    found: Found,
    next: u64,
    receipt: T,
}

/// A cost of at least 1, asked of one word under one rule.
pub(super) struct Ask<'a, S: Store + ?Sized> {
    pub(super) cell: Cell<'a, S>,
    pub(super) rule: &'a S::Rule,
    pub(super) cost: u64,
    /// The rule is the claim's own, so a wait that it could not have caused is cut.
    pub(super) cuts: bool,
}

impl<S: Store + ?Sized> Ask<'_, S> {
    /// `Ok(None)` passes too, but leaves `commit` to work the charge out.
    #[inline(always)]
    pub(super) fn look(self, shared: &mut Reading) -> Result<Option<Ready<Receipt<S>>>, Refusal> {
        let Some(found) = self.cell.load() else { return self.look_without_slot() };
        let mut own = Reading::default();
        let now = if self.cell.clock.is_default(Sealed) { shared } else { &mut own };
        let predates_word = now.is_taken();
        match self.rule.charge(found.word, || now.get(self.cell.clock), self.cost) {
            Ok((next, receipt)) => Ok(Some(Ready { found, next, receipt })),
            Err(refusal) if refusal.wait_nanos == 0 => Err(refusal),
            Err(refusal) => {
                let is_cut = self.cuts && self.rule.cut(found.word, now.get(self.cell.clock)) != found.word;
                if is_cut || predates_word || refusal.wait_nanos < HAIR_NANOS {
                    self.look_again()
                } else {
                    Err(refusal)
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn commit(self, ready: Option<Ready<Receipt<S>>>) -> Result<Receipt<S>, Refusal> {
        match ready {
            Some(ready) if self.cell.swap(ready.found, ready.next).is_ok() => Ok(ready.receipt),
            _ => self.acquire(ready.is_some()),
        }
    }

    pub(super) fn room(self, shared: &mut Reading) -> u64 {
        let word = match self.cell.load() {
            Some(found) => found.word,
            None if self.cell.has_room() => 0,
            None => return 0,
        };
        let mut own = Reading::default();
        let now = if self.cell.clock.is_default(Sealed) { shared } else { &mut own };
        self.rule.remaining(word, || now.get(self.cell.clock))
    }

    #[cold]
    fn look_without_slot<T>(self) -> Result<Option<T>, Refusal> {
        // What a fresh word refuses, it refuses at any time.
        self.rule.charge(0, || 0, self.cost)?;
        if self.cell.has_room() { Ok(None) } else { Err(TABLE_FULL) }
    }

    #[cold]
    fn look_again<T>(self) -> Result<Option<T>, Refusal> {
        // Keeps the processor from reading the counter again before the first look has ended.
        core::hint::spin_loop();
        let verdict = self.cell.update(|word| match self.judge(word) {
            (_, Ok(_)) => (word, Ok(None)),
            (cut, Err(refusal)) => (cut, Err(refusal)),
        });
        verdict.unwrap_or_else(|| self.look_without_slot())
    }

    #[cold]
    fn acquire(self, lost_race: bool) -> Result<Receipt<S>, Refusal> {
        let mut now = Reading::default();
        if lost_race {
            pause();
        }
        let verdict = self.cell.upsert(|word| {
            // An old reading can only refuse too much, except on a fresh word, which has no time of its own.
            if word == 0 {
                now = Reading::default();
            }
            match self.rule.charge(word, || now.get(self.cell.clock), self.cost) {
                Ok((next, receipt)) => (next, Ok(receipt)),
                Err(_) => self.judge(word),
            }
        });
        verdict.unwrap_or_else(|Full| Err(TABLE_FULL))
    }

    /// The word to store and the verdict, on a reading taken after the word was.
    fn judge(&self, word: u64) -> (u64, Result<Receipt<S>, Refusal>) {
        let mut now = Reading::default();
        let mut now = || now.get(self.cell.clock);
        match self.rule.charge(word, &mut now, self.cost) {
            Ok((next, receipt)) => (next, Ok(receipt)),
            Err(refusal) if self.cuts && refusal.wait_nanos > 0 => {
                let cut = self.rule.cut(word, now());
                (cut, Err(self.rule.charge(cut, now, self.cost).err().unwrap_or(refusal)))
            }
            Err(refusal) => (word, Err(refusal)),
        }
    }
}

impl<S: Store + ?Sized> Awaited for Ask<'_, S> {
    #[cfg(feature = "std")]
    fn line(&self) -> crate::store::lines::Line {
        self.cell.line()
    }

    fn watch(&self) -> Option<Refusal> {
        let refusal = self.cell.update(|word| match self.judge(word) {
            (_, Ok(_)) => (word, None),
            (cut, Err(refusal)) => (cut | S::Rule::WATCH, Some(refusal)),
        });
        refusal.unwrap_or_else(|| Self { ..*self }.look_without_slot::<()>().err())
    }
}
