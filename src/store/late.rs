//! How waiters on a bucket make up for a timer that was late.
//!
//! A bucket that is full refills no further. With a small burst, a waiter that wakes a millisecond late has lost that
//! millisecond's units, and at 5,000 a second that is most of them. So it is charged as of the time when the bucket
//! filled, and so are the waiters that follow, until the word has caught up with the time that it woke.

use super::cell::Cell;
use super::words::Words;
use crate::atomic::Ordering::Relaxed;
use crate::clock::{Clock, Reading};
use crate::rule::Rule;

/// The most lateness that is made up.
pub(crate) const MOST_LATE_NANOS: u64 = 2_000_000;

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    /// Notes that a waiter has slept for this word, and is about to charge it.
    pub(super) fn woke(self) {
        if R::REFILLS {
            self.state.woke_at.store(self.now(), Relaxed);
        }
    }

    /// The earlier time that a waiter is charged as of, if there is lateness to make up.
    pub(super) fn made_up(self, own: Option<R>) -> Option<Reading> {
        let (_, view) = self.load().filter(|(_, view)| own.unwrap_or(view.rule).makes_up())?;
        let woke_at =
            Some(self.state.woke_at.load(Relaxed)).filter(|woke_at| (1..*woke_at).contains(&view.word))?;
        let earliest = self.now().saturating_sub(MOST_LATE_NANOS);
        (earliest < woke_at).then(|| Reading::at(view.word.max(earliest)))
    }
}
