//! A rule and the words that it judges, and how the words follow a change of rule.
//!
//! A bucket's word is a time, and the same time is more units under a faster rule. A new rule that judged a word
//! as the old one left it would admit too much or too little, and a table's words cannot all change at once. So
//! each word has a [mark](super::mark) of the change after which it was written. Whoever finds the last change's
//! carries the word over first, be that `set_rule` or a decision. And since every word changes, a decision
//! that read an old rule loses its compare-and-swap and starts again.

use core::fmt;

use super::cell::Cell;
#[cfg(feature = "std")]
use super::hook::Hook;
use super::ledger::Ledger;
use super::mark::{LAST_WORD, marked, unmarked};
use super::setting::{Busy, Setting};
use super::words::{Spot, Words};
use crate::atomic::Ordering::SeqCst;
use crate::atomic::{AtomicU64, fence};
use crate::clock::{Clock, Reading, now};
use crate::rule::{Carry, Rule};

/// A rule and the words that it judges: all of a store but its clock and its hasher.
pub struct State<R: Rule, W> {
    pub(super) ledger: Ledger,
    #[cfg(feature = "std")]
    pub(super) hook: Hook,
    /// The most waiters in the line for one word.
    pub(super) max_waiters: u32,
    /// When a waiter on a bucket last woke.
    pub(super) woke_at: AtomicU64,
    pub(super) setting: Setting<R>,
    pub(super) words: W,
}

impl<R: Rule, W> State<R, W> {
    pub(super) const fn new(rule: R, words: W) -> Self {
        Self {
            ledger: Ledger::new(),
            #[cfg(feature = "std")]
            hook: Hook::new(),
            max_waiters: u32::MAX,
            woke_at: AtomicU64::new(0),
            setting: Setting::new(rule),
            words,
        }
    }

    pub(super) fn rule(&self) -> R {
        self.setting.current().0
    }

    /// Tells of a stored word whether it is idle, on one reading of the clock. It can err if the rule changes meanwhile.
    pub(super) fn idle_test(&self, clock: &impl Clock) -> impl FnMut(u64) -> bool {
        let (rule, mut reading) = (self.rule(), Reading::default());
        move |stored| {
            // An empty slot has no mark.
            let word = if stored == 0 { 0 } else { unmarked::<R>(stored, self.setting.changes()).0 };
            rule.is_idle(word, || reading.of(clock))
        }
    }

    #[inline]
    pub(super) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }
}

impl<R: Rule, W: Words> State<R, W> {
    /// Tells whoever asked that the word with this hash has more room, or that any may have.
    #[inline]
    pub(super) fn made_room(&self, _hash: Option<u64>, _clock: &impl Clock) {
        #[cfg(feature = "std")]
        self.hook.call(move |listener| {
            listener(self.address(), _hash, &Cell { state: self, clock: _clock, spot: Spot::ONLY });
        });
    }

    pub(super) fn set_rule(&self, rule: R, clock: &impl Clock) {
        if R::REFILLS && self.setting.is_unchanged() && rule != self.setting.first {
            // A later word would seem to have the first change's mark already.
            let capped = |_, word: u64| if self.setting.is_unchanged() { word.min(LAST_WORD) } else { word };
            self.words.rewrite(capped);
        }
        loop {
            match self.setting.replace(rule) {
                Ok(()) => break,
                Err(Busy::Carrying) => self.carry_over(clock),
                Err(Busy::Writing) if crate::atomic::yield_now() => {}
                // This may be an interrupt handler, and the writer the code that it interrupted. The two changes
                // overlap, so either may be the last, and that one is.
                Err(Busy::Writing) => return,
            }
        }
        self.carry_over(clock);
        self.made_room(None, clock);
    }

    /// Finishes the change of rule that is under way, whoever began it.
    fn carry_over(&self, clock: &impl Clock) {
        let Some(change) = self.setting.carrying() else { return };
        // Pairs with the fences of a new key and of `Cell::force`: it sees the new rule, or this sees its word.
        fence(SeqCst);
        let rules = self.setting.rule_after(change - 1).zip(self.setting.rule_after(change));
        if let Some((before, rule)) = rules.filter(|_| R::CARRY != Carry::Nothing) {
            self.words.rewrite(|hash, stored| match unmarked::<R>(stored, change) {
                // Another caller has finished this change and made the next.
                _ if self.setting.changes() != change => stored,
                _ if R::CARRY == Carry::Repeatedly => {
                    if rule.carry(&before, stored, || now(clock)) != stored {
                        Cell { state: self, clock, spot: Spot::of(hash) }.carry();
                    }
                    stored
                }
                (_, false) => stored,
                (word, true) => marked::<R>(rule.carry(&before, word, || now(clock)), change),
            });
        }
        self.setting.carried(change);
    }

    pub(super) fn reset_all(&self, clock: &impl Clock) {
        self.words.count_reset();
        self.words.rewrite(|hash, stored| {
            if R::HAS_PAST {
                Cell { state: self, clock, spot: Spot::of(hash) }.clear_ring();
                return stored;
            }
            let changes = self.setting.changes();
            let (word, is_behind) = unmarked::<R>(stored, changes);
            marked::<R>(R::reset(word), changes - u64::from(is_behind))
        });
        self.made_room(None, clock);
    }
}

impl<R: Rule, W> fmt::Debug for State<R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("rule", &self.rule()).finish_non_exhaustive()
    }
}
