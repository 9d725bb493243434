use core::time::Duration;

use super::{Arithmetic, Batchable, DAY, Divisible, MILLI, Time, kind};
use crate::config_error::{or_panic, require};
use crate::{ConfigError, Rate, Reason, Refusal, Share};

const MAX_COUNT: u64 = (1 << 20) - 1;

/// So many units in each period. A window opens at the first request that finds none open, and
/// refusals do not extend it.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let route = Limiter::with_clock(FixedWindow::new(Rate::per_minute(120)), ManualClock::new());
/// route.cost(120).try_acquire()?;
/// assert_eq!(route.check().unwrap_err().wait(), Some(Duration::from_secs(60)));
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FixedWindow {
    pub(crate) count: u32,
    pub(crate) period_ms: u32,
    pub(crate) aligned: bool,
}

/// The word: `| end_ms: 43 | cuts: 1 | used: 20 |`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    /// With nothing used, the window is closed and this is when it closed.
    pub(crate) end_ms: u64,
    /// Flips on each cut, so that a later window that ends where the cut one would have is not taken for it.
    pub(crate) cuts: u64,
    pub(crate) used: u64,
}

impl State {
    #[inline]
    fn of(word: u64) -> Self {
        Self { end_ms: word >> 21, cuts: word >> 20 & 1, used: word & MAX_COUNT }
    }

    #[inline]
    pub(crate) fn word(self) -> u64 {
        (self.end_ms << 21) + (self.cuts << 20) + self.used
    }

    #[inline]
    fn is_open(self, now: impl Time) -> bool {
        self.used > 0 && now.nanos() < self.end_ms * MILLI
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    /// The window that was charged, with the cost in place of its count.
    charged: State,
    at_ms: u64,
}

impl FixedWindow {
    /// `rate`'s count in each of its periods.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(rate: Rate) -> Self {
        or_panic(Self::try_new(rate))
    }

    /// `rate`'s count in each of its periods.
    ///
    /// # Errors
    /// Unless the count is from 1 to 1,048,575, and the period is whole milliseconds from 1 ms to 31 days.
    pub const fn try_new(rate: Rate) -> Result<Self, ConfigError> {
        let nanos = rate.period().as_nanos();
        require!(rate.count() > 0, "the window's count is zero: it must be at least 1");
        require!(rate.count() <= MAX_COUNT, "the window's count is above 1,048,575");
        require!(nanos > 0, "the window's period is zero: it must be at least 1 ms");
        require!(nanos.is_multiple_of(MILLI as u128), "the window's period must be whole milliseconds");
        require!(nanos <= 31 * DAY as u128, "the window's period is above 31 days");
        Ok(Self { count: rate.count() as u32, period_ms: rate.period().as_millis() as u32, aligned: false })
    }

    /// Puts windows on multiples of the period, counted from the clock's zero.
    #[must_use]
    pub const fn aligned(self) -> Self {
        Self { aligned: true, ..self }
    }

    /// The same window, with its count's share rounded down.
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
    /// If the share is less than one unit.
    pub const fn try_share(&self, share: Share) -> Result<Self, ConfigError> {
        let count = share.floor(self.count as u64) as u32;
        require!(count > 0, "the share of the window's count is less than 1");
        Ok(Self { count, ..*self })
    }

    /// The count and the period.
    pub const fn rate(&self) -> Rate {
        Rate::new(self.count as u64, Duration::from_millis(self.period_ms as u64))
    }

    /// The end of a window that opens on this millisecond.
    #[inline]
    fn end_from(&self, ms: u64) -> u64 {
        let period = u64::from(self.period_ms);
        if self.aligned { ms - ms % period + period } else { ms + period }
    }
}

impl Arithmetic for FixedWindow {
    type Kind = kind::Spent;
    type Receipt = Receipt;

    #[inline(always)]
    fn charge(&self, word: u64, now: impl Time, cost: u64) -> Result<(u64, Receipt), Refusal> {
        if cost > u64::from(self.count) {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let (mut state, now) = (State::of(word), now.nanos());
        let mut at_ms = now / MILLI;
        if !state.is_open(now) {
            // A stale reading must not open a window before the last one closed.
            at_ms = at_ms.max(state.end_ms);
            state = State { end_ms: self.end_from(at_ms), used: 0, ..state };
        } else if state.used + cost > u64::from(self.count) {
            return Err(Refusal::timed(Reason::Window, state.end_ms * MILLI - now));
        }
        Ok((state.word() + cost, Receipt { charged: State { used: cost, ..state }, at_ms }))
    }

    fn remaining(&self, word: u64, now: impl Time) -> u64 {
        let state = State::of(word);
        u64::from(self.count).saturating_sub(if state.is_open(now) { state.used } else { 0 })
    }

    #[inline]
    fn is_idle(word: u64, now: impl Time) -> bool {
        !State::of(word).is_open(now)
    }

    fn refund(word: u64, Receipt { charged, at_ms }: Receipt, now: impl Time) -> u64 {
        let (state, now) = (State::of(word), now.nanos());
        if (state.end_ms, state.cuts) != (charged.end_ms, charged.cuts) || !state.is_open(now) {
            return word;
        }
        match state.used.saturating_sub(charged.used) {
            0 => State { end_ms: at_ms.max(now / MILLI), used: 0, ..state }.word(),
            used => State { used, ..state }.word(),
        }
    }
}

impl Divisible for FixedWindow {
    fn part(&self, share: Share) -> Result<Self, ConfigError> {
        self.try_share(share)
    }
}

impl Batchable for FixedWindow {
    fn portion(receipt: Receipt, unused: u64, _: u64) -> Receipt {
        Receipt { charged: State { used: unused, ..receipt.charged }, ..receipt }
    }
}
