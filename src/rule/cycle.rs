use jiff::Timestamp;
use jiff::tz::Offset;

use super::{Carry, DAY, End, Figures, Past, Receipt, Rule, Saved, Script, Spending, padded};
use crate::claim::Permit;
use crate::config_error::{ConfigError, or_panic, require};
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::status::Status;
use crate::store::{Handle, Numbers};

const MAX_LIMIT: u64 = 1_000_000_000_000;
/// Where a debt saturates. It may then be more than any refund would pay, so none is made.
const MAX_OWED: u64 = 1_040_000_000_000;
const MINUTE: u64 = DAY / 1_440;
const QUARTER: u64 = 15 * MINUTE;
/// A month past the end of time, and low enough to leave the store room for its mark.
const LAST_QUARTER: u64 = 8_800_000;

/// A budget that starts again by itself at midnight: each day, or on one day of each month.
///
/// Its clock's zero must be the Unix epoch, as the default clock's and `UtcClock`'s are.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let clock = ManualClock::new(); // 1 January 1970
/// let plan = Limiter::with_clock(Cycle::monthly(10_000, 15), &clock);
/// plan.cost(10_000).try_acquire()?;
/// assert_eq!(plan.check().unwrap_err().wait(), Some(Duration::from_secs(14 * 86_400)));
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cycle {
    limit: u64,
    /// Zero for every day.
    day: u8,
    offset_minutes: i16,
}

/// The word is `end * (MAX_OWED + 1) + spent`, since the two do not fit in whole bits.
#[derive(Clone, Copy, Debug)]
struct State {
    /// In quarters of an hour, rounded up. Every zone in use is on one; for another offset the rule has the rest.
    end: u64,
    spent: u64,
}

impl State {
    #[inline]
    fn of(word: u64) -> Self {
        Self { end: word / (MAX_OWED + 1), spent: word % (MAX_OWED + 1) }
    }

    #[inline]
    fn word(self) -> u64 {
        self.end * (MAX_OWED + 1) + self.spent.min(MAX_OWED)
    }
}

impl Cycle {
    /// `limit` units from each midnight to the next.
    ///
    /// ```
    /// # use catraca::*;
    /// static EXPORTS: Limiter<Cycle> = Limiter::new(Cycle::daily(20));
    /// ```
    ///
    /// # Panics
    /// Where [`try_daily`](Self::try_daily) fails.
    #[track_caller]
    pub const fn daily(limit: u64) -> Self {
        or_panic(Self::try_daily(limit))
    }

    /// See [`daily`](Self::daily). A limit of zero is allowed, and refuses everything.
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Cycle::try_daily(u64::MAX).is_err());
    /// ```
    ///
    /// # Errors
    /// If `limit` is above 10¹².
    pub const fn try_daily(limit: u64) -> Result<Self, ConfigError> {
        require!(limit <= MAX_LIMIT, "the cycle's limit is above 10^12");
        Ok(Self { limit, day: 0, offset_minutes: 0 })
    }

    /// `limit` units from the start of this `day` of each month. In a month that lacks the day, it is the last.
    ///
    /// ```
    /// # use catraca::*;
    /// const PLAN: Cycle = Cycle::monthly(10_000, 31); // renews on the last day of each month
    /// ```
    ///
    /// # Panics
    /// Where [`try_monthly`](Self::try_monthly) fails.
    #[track_caller]
    pub const fn monthly(limit: u64, day: u8) -> Self {
        or_panic(Self::try_monthly(limit, day))
    }

    /// See [`monthly`](Self::monthly).
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Cycle::try_monthly(10_000, 32).is_err());
    /// ```
    ///
    /// # Errors
    /// If `limit` is above 10¹², or `day` is not from 1 to 31.
    pub const fn try_monthly(limit: u64, day: u8) -> Result<Self, ConfigError> {
        require!(matches!(day, 1..=31), "the day of the month must be from 1 to 31");
        match Self::try_daily(limit) {
            Ok(rule) => Ok(Self { day, ..rule }),
            error => error,
        }
    }

    /// Puts midnight in a zone this far ahead of UTC: -180 for Brasília. The offset is fixed, with no summer time.
    ///
    /// ```
    /// # use catraca::*;
    /// let clock = ManualClock::new(); // midnight in UTC, and 21:00 in Brasília
    /// let daily = Limiter::with_clock(Cycle::daily(1).utc_offset_minutes(-180), &clock);
    /// daily.try_acquire()?;
    /// assert_eq!(daily.check().unwrap_err().retry_after_secs(), Some(3 * 3_600));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// Where [`try_utc_offset_minutes`](Self::try_utc_offset_minutes) fails.
    #[must_use]
    #[track_caller]
    pub const fn utc_offset_minutes(self, minutes: i32) -> Self {
        or_panic(self.try_utc_offset_minutes(minutes))
    }

    /// See [`utc_offset_minutes`](Self::utc_offset_minutes).
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Cycle::daily(20).try_utc_offset_minutes(24 * 60).is_err());
    /// ```
    ///
    /// # Errors
    /// If the offset is a day or more, either way.
    pub const fn try_utc_offset_minutes(self, minutes: i32) -> Result<Self, ConfigError> {
        require!(minutes.unsigned_abs() < 1_440, "the UTC offset must be less than 24 hours either way");
        Ok(Self { offset_minutes: minutes as i16, ..self })
    }

    /// The same calendar with another limit, as for a top-up.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Cycle::monthly(10_000, 15);
    /// assert_eq!(plan.try_with_limit(plan.limit() + 500)?, Cycle::monthly(10_500, 15));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `limit` is above 10¹².
    pub const fn try_with_limit(self, limit: u64) -> Result<Self, ConfigError> {
        match Self::try_daily(limit) {
            Ok(_) => Ok(Self { limit, ..self }),
            error => error,
        }
    }

    /// The units in a cycle.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Cycle::daily(20).limit(), 20);
    /// ```
    pub const fn limit(&self) -> u64 {
        self.limit
    }

    /// The day of the month on which a cycle starts, unless it is daily.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!((Cycle::monthly(20, 15).day(), Cycle::daily(20).day()), (Some(15), None));
    /// ```
    pub const fn day(&self) -> Option<u8> {
        if self.day == 0 { None } else { Some(self.day) }
    }

    /// How far its zone is ahead of UTC.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Cycle::daily(20).utc_offset_minutes(-180).offset_minutes(), -180);
    /// ```
    pub const fn offset_minutes(&self) -> i32 {
        self.offset_minutes as i32
    }

    /// The nanoseconds until the word's cycle ends, or zero.
    #[inline]
    fn left(&self, state: State, now: u64) -> u64 {
        (state.end * QUARTER).saturating_sub(now + self.offset_minutes.rem_euclid(15) as u64 * MINUTE)
    }

    /// The end of the cycle that holds this time.
    #[inline(never)]
    fn end_from(&self, now: u64) -> u64 {
        const IN_RANGE: &str = "a clock's 250 years and an offset under a day are in jiff's range";
        let time = Timestamp::from_second((now / 1_000_000_000) as i64).expect(IN_RANGE);
        let local = Offset::from_seconds(60 * self.offset_minutes()).expect(IN_RANGE).to_datetime(time);
        let (today, named) = (local.date(), self.day as i8);
        let next_month = today.last_of_month().tomorrow().expect(IN_RANGE);
        let days = match named.min(today.days_in_month()) - today.day() {
            _ if self.day == 0 => 1,
            days @ 1.. => days,
            _ => today.days_in_month() - today.day() + named.min(next_month.days_in_month()),
        };
        let minutes = days as u64 * 1_440 - local.hour() as u64 * 60 - local.minute() as u64;
        (now / MINUTE + minutes).div_ceil(15)
    }

    /// The word's cycle, or a new one if that has ended. A stale reading cannot go back to an earlier one.
    #[inline]
    fn current(&self, word: u64, now: u64) -> State {
        let state = State::of(word);
        if self.left(state, now) > 0 { state } else { State { end: self.end_from(now), spent: 0 } }
    }
}

impl Sealed for Cycle {}

impl Rule for Cycle {
    type Permit<P: Handle> = Permit<P>;
    type Ring = ();
    type Kept = Numbers<3>;

    const EXPIRES: bool = true;
    const REASON: Reason = Reason::Window;
    const SCRIPT: Script = Script { kind: "cycle", lua: include_str!("cycle.lua"), has_leases: false };
    const CARRY: Carry = Carry::Once;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn charge(
        &self,
        word: u64,
        cost: u64,
        now: impl FnOnce() -> u64,
        _: impl FnOnce() -> Past,
    ) -> Result<Receipt, Refusal> {
        if cost > self.limit {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let now = now();
        let state = self.current(word, now);
        if state.spent + cost > self.limit {
            return Err(Refusal::timed(Reason::Window, self.left(state, now)));
        }
        Ok(Receipt { word: State { spent: state.spent + cost, ..state }.word(), at: now })
    }

    fn end(&self, word: u64, cost: u64, receipt: Receipt, _: End, _: impl FnOnce() -> u64) -> u64 {
        let state = State::of(word);
        let is_due = state.end == State::of(receipt.word).end && state.spent < MAX_OWED;
        if is_due { word - cost.min(state.spent) } else { word }
    }

    fn owe(&self, word: u64, cost: u64, now: impl FnOnce() -> u64) -> u64 {
        let state = self.current(word, now());
        State { spent: state.spent.saturating_add(cost), ..state }.word()
    }

    fn status(&self, word: u64, now: impl FnOnce() -> u64, _: impl FnOnce() -> Past) -> Status {
        let state = State::of(word);
        let left = if state.spent == 0 { 0 } else { self.left(state, now()) };
        Status::of_count(self.limit, if left == 0 { 0 } else { state.spent }, Some(left))
    }

    /// The calendar says when the cycle ends. The saved time only says whether this is still that cycle, and is
    /// taken to be right within an hour.
    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64 {
        let state = self.current(word, now);
        let is_over = saved.left == 0 || (saved.left < 4 * QUARTER && self.left(state, now) > DAY / 2);
        let spent = saved.status.used();
        if is_over || spent <= state.spent { word } else { State { spent, ..state }.word() }
    }

    /// For a month, the shortest.
    fn lap(&self) -> u64 {
        if self.day == 0 { DAY } else { 28 * DAY }
    }

    #[inline]
    fn is_idle(&self, word: u64, now: impl FnOnce() -> u64) -> bool {
        let state = State::of(word);
        state.spent == 0 || state.end * QUARTER <= now()
    }

    /// The count stays. Under another calendar, the cycle ends no later than one that began now. A change of the
    /// limit alone leaves the keys that have billing days of their own as they are.
    fn carry(&self, before: &Self, word: u64, now: impl FnOnce() -> u64) -> u64 {
        let state = State::of(word);
        if state.end == 0 || (self.day, self.offset_minutes) == (before.day, before.offset_minutes) {
            return word;
        }
        State { end: state.end.min(self.end_from(now())), ..state }.word()
    }

    fn to_figures(&self) -> Figures {
        padded([self.limit, self.day.into(), (self.offset_minutes + 1_440) as u64])
    }

    #[inline]
    fn from_figures([limit, day, offset, ..]: Figures) -> Self {
        Self { limit, day: day as u8, offset_minutes: offset as i16 - 1_440 }
    }

    fn script_figures(&self, _: u64, figure: &mut dyn FnMut(u64)) {
        self.to_figures().into_iter().take(3).for_each(figure);
    }

    /// To the nearest quarter, since two clocks that keep the calendar differ by far less.
    fn word_of_stored([end_ms, spent, _]: [u64; 3], time: impl Fn(u64) -> u64) -> u64 {
        let end = (time(end_ms.saturating_mul(super::MILLI)) + QUARTER / 2) / QUARTER;
        if end_ms == 0 { 0 } else { State { end: end.min(LAST_QUARTER), spent }.word() }
    }
}

impl Spending for Cycle {
    fn with_spent(&self, word: u64, spent: u64, now: impl FnOnce() -> u64) -> u64 {
        if word == 0 && spent == 0 { 0 } else { State { spent, ..self.current(word, now()) }.word() }
    }
}
