use super::{Arithmetic, Divisible, Time, kind};
use crate::config_error::{or_panic, require};
use crate::{ConfigError, Reason, Refusal, Share};

const MAX_SLOTS: u64 = 1_000_000_000_000_000;

/// A cap on work in progress. Its permit, a [`Slot`](crate::Slot), is freed when it drops.
///
/// ```
/// use catraca::*;
///
/// let busy = Limiter::new(InFlight::new(1));
/// let slot = busy.try_acquire()?;
/// assert_eq!(busy.check().unwrap_err().reason(), Reason::InFlight);
/// drop(slot);
/// busy.check()?;
/// # Ok::<(), Refusal>(())
/// ```
//
// The word: `| 0: 1 | watched: 1 | slots held: 62 |`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InFlight {
    slots: u64,
}

impl InFlight {
    /// At most `slots` units at a time.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(slots: u64) -> Self {
        or_panic(Self::try_new(slots))
    }

    /// At most `slots` units at a time.
    ///
    /// # Errors
    /// Unless `slots` is from 1 to 10¹⁵.
    pub const fn try_new(slots: u64) -> Result<Self, ConfigError> {
        require!(slots > 0, "the number of slots is zero: it must be at least 1");
        require!(slots <= MAX_SLOTS, "the number of slots is above 10^15");
        Ok(Self { slots })
    }

    /// The slots' share, rounded down.
    ///
    /// # Panics
    /// Where [`try_share`](Self::try_share) fails.
    #[track_caller]
    pub const fn share(&self, share: Share) -> Self {
        or_panic(self.try_share(share))
    }

    /// See [`share`](Self::share).
    ///
    /// # Errors
    /// If the share is less than one slot.
    pub const fn try_share(&self, share: Share) -> Result<Self, ConfigError> {
        let slots = share.floor(self.slots);
        require!(slots > 0, "the share of the slots is less than 1");
        Ok(Self { slots })
    }

    /// The most units at a time.
    pub const fn slots(&self) -> u64 {
        self.slots
    }
}

#[inline]
fn held(word: u64) -> u64 {
    word & !InFlight::WATCH
}

impl Arithmetic for InFlight {
    type Kind = kind::Held;
    /// The cost.
    type Receipt = u64;

    const WATCH: u64 = 1 << 62;

    #[inline(always)]
    fn charge(&self, word: u64, _: impl Time, cost: u64) -> Result<(u64, u64), Refusal> {
        if cost > self.slots {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        if held(word) + cost > self.slots {
            return Err(Refusal::untimed(Reason::InFlight));
        }
        Ok((word + cost, cost))
    }

    fn remaining(&self, word: u64, _: impl Time) -> u64 {
        self.slots.saturating_sub(held(word))
    }

    #[inline]
    fn is_idle(word: u64, _: impl Time) -> bool {
        held(word) == 0
    }

    #[inline]
    fn refund(word: u64, cost: u64, _: impl Time) -> u64 {
        held(word) - cost
    }

    fn reset(word: u64) -> u64 {
        word
    }
}

impl Divisible for InFlight {
    fn part(&self, share: Share) -> Result<Self, ConfigError> {
        self.try_share(share)
    }
}
