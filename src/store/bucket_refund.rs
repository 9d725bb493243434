//! Giving units back to a bucket, whose word is the time at which it is full.
//!
//! A bucket's refund is its cost less the time since the charge, because without that charge the bucket might
//! have stood full. Applied to a request that an `all` charged and then refused, that would leave a busy bucket
//! short by as long as the charge stood. But a bucket that was busy until some time cannot have stood full before
//! it, so an undo need only count from then.
//!
//! That holds unless the earlier charges that kept it busy have been given back since, and the word cannot tell:
//! a refund and a new charge can leave it just as it was. The store's `Ledger` tells how much may have been.
//!
//! For the same reason a swap can succeed long after its reading of the clock, and give back what has refilled meanwhile.
//! So a refund that another has overlapped checks its work.

use super::cell::{Cell, View};
use super::decision::{Record, Terms};
use super::give_back::is_unwinding;
use super::words::Words;
use crate::clock::Clock;
use crate::rule::{CENTURY, End, Receipt, Rule};

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    pub(super) fn give_back_to_bucket(self, terms: Terms<R>, record: Record, end: End) {
        let (ledger, Receipt { word, at }) = (&self.state.ledger, record.receipt);
        // On a grid, a refund can be a nanosecond longer than its charge was.
        let most = word - record.before.max(at) + 1;
        let by_others = |finished| ledger.since(finished).wrapping_sub(most);
        let left_at = |view: View<R>, time| {
            let busy_until =
                if end == End::Undo { record.before.saturating_sub(by_others(record.ledger)) } else { 0 };
            let receipt = Receipt { word, at: at.max(busy_until) };
            terms.rule_or(view.rule).end(view.word, terms.cost, receipt, end, || time)
        };
        let (has_no_clock, finished) = (end == End::Undo && is_unwinding(), ledger.finished());
        ledger.begin(most);
        let swapped = self.update(|view| {
            // The time does not matter if nobody else has touched the word.
            let needs_clock = has_no_clock && (view.word != word || by_others(record.ledger) > 0);
            if needs_clock || !self.honours(record, view) {
                return (view.word, None);
            }
            let time = if has_no_clock { at } else { self.now() };
            let left = left_at(view, time);
            (left, (left != view.word).then_some((view, left, time)))
        });
        ledger.finish(most);
        if let Some((view, left, time)) = swapped.flatten().filter(|_| by_others(finished) > 0) {
            let now = if has_no_clock { view.word } else { self.now() }.max(time);
            self.take_back_excess(view, left, now, |time| left_at(view, time));
        }
    }

    /// Corrects a swap from `view` to `left`, which may have landed as late as `now`.
    ///
    /// If nobody has touched the word since, the refund is simply made as of now. If somebody has, the excess is at most
    /// what it would be had they come just as the bucket was full. Earlier less has refilled, and later it has overflowed.
    fn take_back_excess(self, view: View<R>, left: u64, now: u64, left_at: impl Fn(u64) -> u64) {
        let excess = left_at(left.min(now)).saturating_sub(left);
        self.retry(|later| {
            let word = match later.changes == view.changes {
                true if later.word == left => left_at(now),
                true => later.word + excess,
                false => later.word + (later.rule.carry(&view.rule, now + excess, || now) - now),
            };
            (word.min(later.word.max(now + CENTURY)), ())
        });
    }
}
