//! The end of a charge on one word.
//!
//! A bucket's refund is its cost less the time since the charge, because without that charge the bucket might
//! have stood full. Applied to a request that an `all` charged and then refused, that would leave a busy bucket
//! short by as long as the charge stood. But a bucket that was busy until some time cannot have stood full before
//! it, so an undo need only count from then.
//!
//! That holds unless the earlier charges that kept it busy have been given back since, and the word cannot tell:
//! a refund and a new charge can leave it just as it was. The store's `Ledger` tells how much may have been.

use super::cell::{Cell, View};
use super::decision::{Record, Terms};
use super::words::Words;
use crate::clock::Clock;
use crate::cpu::rarely;
use crate::rule::{Carry, End, Outcome, Receipt, Rule};

/// Whether the user's clock may be what is panicking. Reading it again would then abort the process.
fn is_unwinding() -> bool {
    #[cfg(feature = "std")]
    return std::thread::panicking();
    #[cfg(not(feature = "std"))]
    false
}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn end(self, terms: Terms<R>, record: Record, end: End) {
        let (receipt, holds_room) = (record.receipt, R::holds_room(record.receipt.word));
        match end {
            End::Report(Outcome::Success) => {
                self.update(move |view| {
                    let rule = terms.rule_or(view.rule);
                    (
                        rule.end(view.word, terms.cost, receipt, End::Report(Outcome::Success), move || {
                            self.now()
                        }),
                        (),
                    )
                });
            }
            // If the table has filled since the permit was given, the failure has nowhere to be counted.
            End::Report(Outcome::Failure) => rarely(move || {
                let _ = self
                    .force(terms.rule, |rule, word| rule.end(word, terms.cost, receipt, end, || self.now()));
            }),
            _ if !holds_room => {}
            // A breaker's permit seldom holds any, and its destructor must stay small enough to be inlined.
            _ if !R::holds_room(0) => rarely(move || self.give_back(terms, record, end)),
            _ => self.give_back(terms, record, end),
        }
        if holds_room {
            self.made_room();
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn give_back(self, terms: Terms<R>, record: Record, end: End) {
        let (ledger, Receipt { word, at }) = (&self.state.ledger, record.receipt);
        if R::ENDS_BY_SUBTRACTING && self.state.words.subtract(terms.cost) {
            return;
        }
        if R::HAS_PAST {
            let now = move || if end == End::Undo && is_unwinding() { at } else { self.now() };
            return self.give_back_to_ring(terms, record, end, now);
        }
        // On a grid, a refund can be a nanosecond longer than its charge was.
        let most = if R::REFILLS { word - record.before.max(at) + 1 } else { 0 };
        if R::REFILLS {
            ledger.begin(most);
        }
        self.update(move |view| {
            let (mut receipt, has_no_clock) = (record.receipt, end == End::Undo && is_unwinding());
            if R::REFILLS && end == End::Undo {
                let by_others = ledger.since(record.ledger).wrapping_sub(most);
                receipt.at = at.max(record.before.saturating_sub(by_others));
                // The time does not matter if nobody else has touched the word.
                if has_no_clock && (view.word != word || by_others > 0) {
                    return (view.word, ());
                }
            }
            if !self.honours(record, view) {
                return (view.word, ());
            }
            let now = || if has_no_clock { at } else { self.now() };
            (terms.rule_or(view.rule).end(view.word, terms.cost, receipt, end, now), ())
        });
        if R::REFILLS {
            ledger.finish(most);
        }
    }

    /// A change of rule may have rescaled a bucket, or cut a window or a probe's time short. A refund would then give
    /// back what others have used. It is safe after one change that would have left the charge as it was.
    ///
    /// The same goes for a charge that was made under the new rule, on a word that had yet to be cut to it.
    #[inline]
    pub(super) fn honours(self, Record { receipt, changes, ledger, .. }: Record, view: View<R>) -> bool {
        let stays = |rule: R, before: R| {
            rule.has_units_of(&before) && rule.carry(&before, receipt.word, || receipt.at) == receipt.word
        };
        let is_uncut = |before| !self.may_be_cut_since(ledger) || stays(before, before);
        let is_unmoved = |before| stays(view.rule, before) && is_uncut(before);
        R::CARRY == Carry::Nothing
            || (view.changes == changes && is_uncut(view.rule))
            || (view.changes == changes + 1 && self.state.setting.rule_after(changes).is_some_and(is_unmoved))
    }
}
