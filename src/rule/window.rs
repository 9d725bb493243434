use core::time::Duration;

use super::{
    Batchable, Carry, DAY, Divisible, End, Figures, MILLI, Past, Receipt, Rule, Saved, Script, padded,
};
use crate::claim::Permit;
use crate::config_error::{ConfigError, or_panic, require};
use crate::rate::Rate;
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::share::Share;
use crate::status::Status;
use crate::store::{Handle, Numbers};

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
    count: u32,
    period_ms: u32,
    pub(crate) aligned: bool,
}

/// The word: `| the store's: 1 | end_ms: 43 | used: 20 |`.
#[derive(Clone, Copy, Debug)]
struct State {
    /// With nothing used, the window is closed and this is when it closed.
    end_ms: u64,
    used: u64,
}

impl State {
    #[inline]
    fn of(word: u64) -> Self {
        Self { end_ms: word >> 20, used: word & MAX_COUNT }
    }

    #[inline]
    fn word(self) -> u64 {
        (self.end_ms << 20) + self.used
    }

    #[inline]
    fn is_open(self, now: impl FnOnce() -> u64) -> bool {
        self.used > 0 && now() < self.end_ms * MILLI
    }
}

impl FixedWindow {
    /// `rate`'s count in each of its periods.
    ///
    /// ```
    /// # use catraca::*;
    /// static ROUTE: Limiter<FixedWindow> = Limiter::new(FixedWindow::new(Rate::per_minute(120)));
    /// ```
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(rate: Rate) -> Self {
        or_panic(Self::try_new(rate))
    }

    /// `rate`'s count in each of its periods.
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// assert!(FixedWindow::try_new(Rate::new(5, Duration::from_micros(1_500))).is_err());
    /// ```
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

    /// Puts windows on multiples of the period, counted from the clock's zero. On the default clock those
    /// are the minutes, hours and days of the UTC calendar.
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// let clock = ManualClock::new();
    /// let route = Limiter::with_clock(FixedWindow::new(Rate::per_minute(1)).aligned(), &clock);
    /// clock.advance(Duration::from_secs(45));
    /// route.try_acquire()?;
    /// assert_eq!(route.check().unwrap_err().retry_after_secs(), Some(15));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[must_use]
    pub const fn aligned(self) -> Self {
        Self { aligned: true, ..self }
    }

    /// The same window, with its count's share rounded down.
    ///
    /// ```
    /// # use catraca::*;
    /// let tenth = FixedWindow::new(Rate::per_minute(125)).share(Share::percent(10));
    /// assert_eq!(tenth.rate(), Rate::per_minute(12));
    /// ```
    ///
    /// # Panics
    /// Where [`try_share`](Self::try_share) fails.
    #[track_caller]
    pub const fn share(&self, share: Share) -> Self {
        or_panic(self.try_share(share))
    }

    /// See [`share`](Self::share).
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(FixedWindow::new(Rate::per_minute(5)).try_share(Share::percent(10)).is_err());
    /// ```
    ///
    /// # Errors
    /// If the share is less than one unit.
    pub const fn try_share(&self, share: Share) -> Result<Self, ConfigError> {
        let count = share.floor(self.count as u64) as u32;
        require!(count > 0, "the share of the window's count is less than 1");
        Ok(Self { count, ..*self })
    }

    /// The count and the period.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(FixedWindow::new(Rate::per_minute(120)).rate().count(), 120);
    /// ```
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

impl Sealed for FixedWindow {}

impl Rule for FixedWindow {
    type Permit<P: Handle> = Permit<P>;
    type Ring = ();
    type Kept = Numbers<3>;

    const EXPIRES: bool = true;
    const REASON: Reason = Reason::Window;
    const SCRIPT: Script = Script { kind: "window", lua: include_str!("window.lua"), has_leases: false };
    const CARRY: Carry = Carry::Once;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn charge(
        &self,
        word: u64,
        cost: u64,
        now: impl FnOnce() -> u64,
        _: impl FnOnce() -> Past,
    ) -> Result<Receipt, Refusal> {
        if cost > u64::from(self.count) {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let (state, now) = (State::of(word), now());
        if !state.is_open(|| now) {
            // A stale reading must not open a window before the last one closed.
            let at = now.max(state.end_ms * MILLI);
            return Ok(Receipt { word: State { end_ms: self.end_from(at / MILLI), used: cost }.word(), at });
        }
        if state.used + cost > u64::from(self.count) {
            return Err(Refusal::timed(Reason::Window, state.end_ms * MILLI - now));
        }
        Ok(Receipt { word: word + cost, at: now })
    }

    fn end(&self, word: u64, cost: u64, receipt: Receipt, _: End, now: impl FnOnce() -> u64) -> u64 {
        let (state, now) = (State::of(word), now());
        // A debt that has saturated may be more than any refund would pay.
        let has_saturated = state.used == MAX_COUNT && u64::from(self.count) < MAX_COUNT;
        if state.end_ms != State::of(receipt.word).end_ms || !state.is_open(|| now) || has_saturated {
            return word;
        }
        match state.used.saturating_sub(cost) {
            0 => State { end_ms: receipt.at.max(now) / MILLI, used: 0 }.word(),
            used => State { used, ..state }.word(),
        }
    }

    fn owe(&self, word: u64, cost: u64, now: impl FnOnce() -> u64) -> u64 {
        let (state, now) = (State::of(word), now());
        if !state.is_open(|| now) {
            return State { end_ms: self.end_from(state.end_ms.max(now / MILLI)), used: cost.min(MAX_COUNT) }
                .word();
        }
        State { used: state.used.saturating_add(cost).min(MAX_COUNT), ..state }.word()
    }

    #[inline]
    fn status(&self, word: u64, now: impl FnOnce() -> u64, _: impl FnOnce() -> Past) -> Status {
        let state = State::of(word);
        let left = if state.used == 0 { 0 } else { (state.end_ms * MILLI).saturating_sub(now()) };
        Status::of_count(self.count.into(), if left == 0 { 0 } else { state.used }, Some(left))
    }

    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64 {
        let (state, used) = (State::of(word), saved.status.used().min(MAX_COUNT));
        if saved.left == 0 || used == 0 {
            return word;
        }
        let used = if state.is_open(|| now) { used.max(state.used) } else { used };
        State { end_ms: saved.end_ms(now).max(state.end_ms), used }.word()
    }

    fn lap(&self) -> u64 {
        u64::from(self.period_ms) * MILLI
    }

    #[inline]
    fn is_idle(&self, word: u64, now: impl FnOnce() -> u64) -> bool {
        !State::of(word).is_open(now)
    }

    /// The count stays, and the window ends no later than one that opened now.
    fn carry(&self, _: &Self, word: u64, now: impl FnOnce() -> u64) -> u64 {
        let state = State::of(word);
        State { end_ms: state.end_ms.min(self.end_from(now() / MILLI)), ..state }.word()
    }

    fn to_figures(&self) -> Figures {
        padded([self.count.into(), self.period_ms.into(), self.aligned.into()])
    }

    #[inline]
    fn from_figures([count, period_ms, aligned, ..]: Figures) -> Self {
        Self { count: count as u32, period_ms: period_ms as u32, aligned: aligned == 1 }
    }

    fn script_figures(&self, _: u64, figure: &mut dyn FnMut(u64)) {
        [self.count.into(), self.period_ms.into(), self.aligned.into()].into_iter().for_each(figure);
    }

    fn word_of_stored([end_ms, _, used]: [u64; 3], time: impl Fn(u64) -> u64) -> u64 {
        let end_ms = time(end_ms.saturating_mul(MILLI)) / MILLI;
        if used == 0 { 0 } else { State { end_ms, used: used.min(MAX_COUNT) }.word() }
    }
}

impl Divisible for FixedWindow {
    const FOLLOWS: bool = true;

    fn part(&self, share: Share) -> Result<Self, ConfigError> {
        self.try_share(share)
    }

    /// A part with windows of its own could put two of them in one of the whole's, and get twice its share.
    /// So it opens with the whole's end, and never ends before that.
    fn follow(part: u64, whole: u64, cost: u64) -> u64 {
        let (part, end_ms) = (State::of(part), State::of(whole).end_ms);
        let has_just_opened = part.used == cost;
        State { end_ms: if has_just_opened { end_ms } else { end_ms.max(part.end_ms) }, ..part }.word()
    }
}

impl Batchable for FixedWindow {}
