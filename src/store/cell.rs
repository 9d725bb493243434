//! One word of a store, with the compare-and-swap loop that changes it.

use super::mark::{marked, unmarked};
use super::state::State;
use super::words::{Found, Full, Spot, Words};
use crate::clock::{Clock, Reading, now};
use crate::cpu::{pause, rarely};
use crate::rule::past::{CLOSED, is_clearing, is_closed};
use crate::rule::{Carry, Rule, Snapshot};

/// A word, and the store's rule that goes with it.
#[derive(Clone, Copy)]
pub(super) struct View<R> {
    pub(super) word: u64,
    /// Where its ring is. A fresh word's is never read.
    pub(super) slot: usize,
    pub(super) rule: R,
    /// How many changes led to that rule.
    pub(super) changes: u64,
    /// [`Cell::cuts`], before the word was loaded.
    pub(super) cuts: u64,
}

/// A `step` maps a view to the next word and a result. It may run more than once, and a step that leaves the
/// word as it is writes nothing.
pub(super) struct Cell<'a, R: Rule, W, C> {
    pub(super) state: &'a State<R, W>,
    pub(super) clock: &'a C,
    pub(super) spot: Spot,
}

impl<R: Rule, W, C> Clone for Cell<'_, R, W, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R: Rule, W, C> Copy for Cell<'_, R, W, C> {}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    #[inline]
    pub(super) fn now(self) -> u64 {
        now(self.clock)
    }

    /// Whether a reset of the word is under way. Only `load` goes on from such a word.
    #[inline]
    fn is_clearing(found: Found) -> bool {
        R::HAS_PAST && is_clearing(found.word)
    }

    /// A word that has just been loaded, if the store's rule has never been changed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn if_unchanged(self, found: Found) -> Option<View<R>> {
        // The rule is read last, so that a path that has no use for it does not read it at all.
        if !self.state.setting.is_unchanged() || Self::is_clearing(found) {
            return None;
        }
        Some(View { word: found.word, slot: found.slot, rule: self.state.setting.first, changes: 0, cuts: 0 })
    }

    /// The word again, if it is still in this slot and has been carried over every change of rule. Its mark tells that
    /// only if the number of changes is the same before the load and after it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn reload(self, slot: usize) -> Option<(Found, View<R>)> {
        let State { setting, words, .. } = self.state;
        let (changes, cuts) = (setting.changes(), self.cuts());
        let found = words.reload(self.spot.hash, slot)?;
        let (word, is_behind) = unmarked::<R>(found.word, changes);
        if is_behind || Self::is_clearing(found) {
            return None;
        }
        Some((found, View { word, slot, rule: setting.rule_in_force(changes)?, changes, cuts }))
    }

    /// The word, if its key has one, as the rule in force keeps it.
    #[inline]
    pub(super) fn load(self) -> Option<(Found, View<R>)> {
        let State { setting, words, .. } = self.state;
        loop {
            let ((rule, changes), cuts) = (setting.current(), self.cuts());
            let found = words.load(self.spot)?;
            if Self::is_clearing(found) {
                self.finish_clearing(found);
                continue;
            }
            let word = match unmarked::<R>(found.word, changes) {
                _ if setting.changes() != changes => continue,
                (word, false) => word,
                (word, true) => match setting.rule_after(changes - 1) {
                    Some(before) => rule.carry(&before, word, || self.now()),
                    // The old rule is let go only when every word has been carried, so look again.
                    None => continue,
                },
            };
            return Some((found, View { word, slot: found.slot, rule, changes, cuts }));
        }
    }

    /// A copy of the state, if its key has one.
    pub(super) fn snapshot(self) -> Option<Snapshot> {
        self.load_with_past().map(|(_, view, past)| Snapshot { word: view.word, past })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn swap(self, found: Found, next: u64) -> bool {
        if R::HAS_PAST && is_closed(next) && next != found.word {
            return rarely(move || self.close(found, next - CLOSED));
        }
        if next == found.word {
            self.is_still_last(found)
        } else {
            self.state.words.swap(self.spot.hash, found, next)
        }
    }

    /// Steps the word, if the key has one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn update<T>(self, mut step: impl FnMut(View<R>) -> (u64, T)) -> Option<T> {
        let mut lost_race = false;
        if let Some(found) = self.state.words.load(self.spot)
            && let Some(view) = self.if_unchanged(found)
        {
            let (next, result) = step(view);
            if self.swap(found, next) {
                return Some(result);
            }
            lost_race = true;
        }
        rarely(move || {
            lost_race.then(pause);
            self.retry(step)
        })
    }

    /// Steps the word until it holds, with no pause: a lost compare-and-swap leaves the cache line here, so the
    /// very next try is the one most likely to win.
    pub(super) fn retry<T>(self, mut step: impl FnMut(View<R>) -> (u64, T)) -> Option<T> {
        loop {
            let (found, view) = self.load()?;
            let (next, result) = step(view);
            if self.swap(found, marked::<R>(next, view.changes)) {
                return Some(result);
            }
        }
    }

    /// Steps the word, first giving the key a slot if it has none.
    pub(super) fn upsert<T>(self, mut step: impl FnMut(View<R>) -> (u64, T)) -> Result<T, Full> {
        loop {
            if let Some(result) = self.retry(&mut step) {
                return Ok(result);
            }
            let first = |resets| {
                let (rule, changes) = self.state.setting.current();
                let view = View { word: R::fresh(resets), slot: 0, rule, changes, cuts: self.cuts() };
                let (word, result) = step(view);
                Some((marked::<R>(word, changes), result))
            };
            let changes = self.state.setting.changes();
            match self.state.words.insert(self.spot.hash, self.state.idle_test(self.clock), || None, first) {
                Ok(Some(result)) => return Ok(result),
                Err(Full) if self.state.setting.changes() == changes => return Err(Full),
                _ => pause(),
            }
        }
    }

    /// Changes the word under the claim's `own` rule, or else the store's, giving the key a slot if it has none.
    /// Gives the word that it left.
    pub(super) fn force(self, own: Option<R>, change: impl Fn(R, u64) -> u64) -> Result<u64, Full> {
        let step = |view: View<R>| {
            let word = change(own.unwrap_or(view.rule), view.word);
            (word, (word, view.changes))
        };
        let (word, changes) = self.update(step).map_or_else(|| self.upsert(step), Ok)?;
        if R::CARRY == Carry::Repeatedly && own.is_none() && R::holds_room(word) {
            self.carry_if_changed(changes);
        }
        Ok(word)
    }

    /// An operator's change to the word. One that leaves a fresh word as it is needs no slot.
    pub(super) fn set(
        self,
        own: Option<R>,
        change: impl Fn(R, u64, &dyn Fn() -> u64) -> u64,
    ) -> Result<(), Full> {
        let change = |rule, word| change(rule, word, &|| self.now());
        if self.load().is_some() || change(own.unwrap_or(self.state.rule()), 0) != 0 {
            self.force(own, change)?;
            self.made_room();
        }
        Ok(())
    }

    pub(super) fn has_room(self) -> bool {
        loop {
            let changes = self.state.setting.changes();
            let has_room = self.state.words.has_room(self.spot.hash, self.state.idle_test(self.clock));
            if self.state.setting.changes() == changes {
                return has_room;
            }
        }
    }

    /// Resets the word, and tells whether that ended a live state.
    pub(super) fn reset(self) -> bool {
        self.state.words.count_reset();
        let (rule, mut reading) = (self.state.rule(), Reading::default());
        let mut is_idle = |word| rule.is_idle(word, || reading.of(self.clock));
        let old =
            if R::HAS_PAST { self.clear_ring() } else { self.retry(|view| (R::reset(view.word), view.word)) };
        self.made_room();
        old.is_some_and(|word| !is_idle(word) && is_idle(R::reset(word)))
    }

    #[inline]
    pub(super) fn made_room(self) {
        self.state.made_room(Some(self.spot.hash), self.clock);
    }
}
