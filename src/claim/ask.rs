//! The decision on one word.

use super::Awaited;
use crate::clock::{Clock, Reading, Sealed};
use crate::cpu::{finish_loads, pause};
use crate::rule::Arithmetic;
use crate::store::{Cell, Found, Store, rarely};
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

/// A cost of at least 1, asked of one word.
pub(super) struct Ask<'a, S: Store + ?Sized> {
    pub(super) cell: Cell<'a, S>,
    pub(super) stored: &'a S::Rule,
    /// The claim's own rule.
    pub(super) own: Option<S::Rule>,
    pub(super) cost: u64,
}

impl<S: Store + ?Sized> Ask<'_, S> {
    #[inline(always)]
    pub(super) fn rule(&self) -> S::Rule {
        match self.own {
            Some(rule) => rule,
            None => *self.stored,
        }
    }

    /// `Ok(None)` passes too, but leaves `commit` to work the charge out.
    #[inline(always)]
    pub(super) fn look(self, shared: &mut Reading) -> Result<Option<Ready<Receipt<S>>>, Refusal> {
        let clock = self.cell.clock;
        let Some(found) = self.cell.load() else {
            rarely(move || self.look_without_slot())?;
            return Ok(None);
        };
        let mut unshared = Reading::default();
        let now = if clock.is_default(Sealed) { shared } else { &mut unshared };
        let predates_word = now.is_taken();
        let refusal = match self.rule().charge(found.word, now.of(clock), self.cost) {
            Ok((next, receipt)) => return Ok(Some(Ready { found, next, receipt })),
            Err(refusal) if refusal.wait_nanos == 0 => return Err(refusal),
            Err(refusal) => refusal,
        };
        if !predates_word && refusal.wait_nanos >= HAIR_NANOS {
            return Err(refusal);
        }
        rarely(move || self.recheck(0))?;
        Ok(None)
    }

    #[inline(always)]
    pub(super) fn commit(self, ready: Option<Ready<Receipt<S>>>) -> Result<Receipt<S>, Refusal> {
        let lost = match ready {
            Some(ready) if self.cell.swap(ready.found, ready.next).is_ok() => return Ok(ready.receipt),
            ready => ready.is_some(),
        };
        let receipt = rarely(move || self.acquire(lost))?;
        Ok(receipt)
    }

    pub(super) fn room(self, shared: &mut Reading) -> u64 {
        let word = match self.cell.load() {
            Some(found) => found.word,
            None if self.cell.has_room() => 0,
            None => return 0,
        };
        let mut unshared = Reading::default();
        let now = if self.cell.clock.is_default(Sealed) { shared } else { &mut unshared };
        self.rule().remaining(word, now.of(self.cell.clock))
    }

    fn look_without_slot(&self) -> Result<(), Refusal> {
        // What a fresh word refuses, it refuses at any time.
        self.rule().charge(0, 0, self.cost)?;
        if self.cell.has_room() { Ok(()) } else { Err(TABLE_FULL) }
    }

    /// Decides without charging. A refusal records `mark`.
    fn recheck(&self, mark: u64) -> Result<(), Refusal> {
        let verdict = self.cell.update(|word| match self.judge(word) {
            (_, Ok(_)) => (word, Ok(())),
            (_, Err(refusal)) => (word | mark, Err(refusal)),
        });
        verdict.unwrap_or_else(|| self.look_without_slot())
    }

    fn acquire(&self, lost_race: bool) -> Result<Receipt<S>, Refusal> {
        let mut now = Reading::default();
        if lost_race {
            pause();
        }
        let verdict = self.cell.upsert(|word| {
            // An old reading can only refuse too much, except on a fresh word, which has no time of its own.
            if word == 0 {
                now = Reading::default();
            }
            match self.rule().charge(word, now.of(self.cell.clock), self.cost) {
                Ok((next, receipt)) => (next, Ok(receipt)),
                Err(_) => self.judge(word),
            }
        });
        verdict.unwrap_or(Err(TABLE_FULL))
    }

    /// The word to store and the verdict, on a reading taken after the word was.
    fn judge(&self, word: u64) -> (u64, Result<Receipt<S>, Refusal>) {
        finish_loads();
        let (rule, mut now) = (self.rule(), Reading::default());
        match rule.charge(word, now.of(self.cell.clock), self.cost) {
            Ok((next, receipt)) => (next, Ok(receipt)),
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
        self.recheck(S::Rule::WATCH).err()
    }
}
