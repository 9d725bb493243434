//! The end of a charge on one word.

use super::cell::{Cell, View};
use super::decision::{Record, Terms};
use super::words::Words;
use crate::clock::Clock;
use crate::cpu::rarely;
use crate::rule::{Carry, End, Outcome, Rule};

/// Whether the user's clock may be what is panicking. Reading it again would then abort the process.
pub(super) fn is_unwinding() -> bool {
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
        if R::ENDS_BY_SUBTRACTING && self.state.words.subtract(terms.cost) {
            return;
        }
        if R::REFILLS {
            return self.give_back_to_bucket(terms, record, end);
        }
        let now = move || if end == End::Undo && is_unwinding() { record.receipt.at } else { self.now() };
        if R::HAS_PAST {
            return self.give_back_to_ring(terms, record, end, now);
        }
        self.update(move |view| {
            if !self.honours(record, view) {
                return (view.word, ());
            }
            (terms.rule_or(view.rule).end(view.word, terms.cost, record.receipt, end, now), ())
        });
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
