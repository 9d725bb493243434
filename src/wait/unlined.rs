//! A waiter without `std`, where there is no line: it sleeps for its refusal's wait, and tries again.

use core::task::Waker;
use core::time::Duration;

use super::{Step, try_in_turn};
use crate::claim::AnyClaim;
use crate::store::Word;

/// Nothing tells it of a freed slot.
const RETRY: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct Turn {
    /// Whether it is sleeping for a time that a rule named.
    is_timed: bool,
}

impl Turn {
    pub(super) fn attempt<C: AnyClaim>(&mut self, claim: &C, _: &Waker, left: Duration) -> Step<C> {
        if self.is_timed {
            claim.each_word(&mut |word: &dyn Word| {
                word.woke();
                None
            });
        }
        try_in_turn(claim).map_or_else(
            |refusal| {
                self.is_timed = refusal.wait().is_some();
                Step::after(refusal, RETRY, left)
            },
            |permit| Step::Done(Ok(permit)),
        )
    }

    pub(crate) fn leave(&mut self, _: &impl AnyClaim) {
        self.is_timed = false;
    }
}
