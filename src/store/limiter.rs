use super::{Found, Store, Words};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire};
use crate::{Clock, DefaultClock, Rule};

/// One limit: a rule, and one word of state. It needs no lazy initialiser and no `Arc`.
///
/// A reference to it is a [claim](crate::Claim) of cost 1.
///
/// ```
/// use catraca::*;
///
/// static SENDS: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_minute(6), 3));
///
/// SENDS.try_acquire()?;
/// SENDS.cost(2).try_acquire()?;
/// assert_eq!(SENDS.remaining(), 0);
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Debug)]
pub struct Limiter<R, C = DefaultClock> {
    pub(super) rule: R,
    word: AtomicU64,
    clock: C,
}

impl<R: Rule> Limiter<R> {
    /// A fresh limiter on the default clock.
    pub const fn new(rule: R) -> Self {
        Self::with_clock(rule, DefaultClock)
    }
}

impl<R: Rule, C> Limiter<R, C> {
    /// A fresh limiter on `clock`.
    pub const fn with_clock(rule: R, clock: C) -> Self {
        Self { rule, word: AtomicU64::new(0), clock }
    }
}

impl<R: Rule, C: Clock> Store for Limiter<R, C> {
    type Rule = R;
    type Clock = C;
    type Words = AtomicU64;

    fn rule(&self) -> &R {
        &self.rule
    }

    fn clock(&self) -> &C {
        &self.clock
    }

    fn words(&self) -> &AtomicU64 {
        &self.word
    }
}

// Each `Acquire` pairs with the `AcqRel` of the last swap, so that the work done under an in-flight slot
// is seen by whoever takes the slot next.
impl Words for AtomicU64 {
    #[inline]
    fn load(&self, _: u64) -> Option<Found> {
        Some(Found { slot: 0, word: self.load(Acquire) })
    }

    #[inline]
    fn swap(&self, _: u64, found: Found, new: u64) -> Result<(), Option<Found>> {
        match self.compare_exchange(found.word, new, AcqRel, Acquire) {
            Ok(_) => Ok(()),
            Err(word) => Err(Some(Found { word, ..found })),
        }
    }
}
