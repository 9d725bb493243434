use core::time::Duration;

use super::{Carry, DAY, End, Figures, MILLI, Receipt, Rule, Saved, Script};
use crate::claim::Attempt;
use crate::config_error::{ConfigError, or_panic, require};
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::status::Status;
use crate::store::Handle;

/// In place of a streak, which never gets this long.
const PAUSED: u64 = (1 << 14) - 1;
const TAGS: u64 = (1 << 7) - 1;

/// A pause after so many failures in a row. Its permit, an [`Attempt`], reports the outcome.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let upstream = Limiter::new(Breaker::new(2, Duration::from_secs(30)));
/// upstream.try_acquire()?.failure();
/// upstream.try_acquire()?.failure();
/// assert_eq!(upstream.check().unwrap_err().reason(), Reason::Paused);
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Breaker {
    failures: u64,
    pause_ms: u64,
}

/// The word: `| until_ms: 43 | tag: 7 | streak: 14 |`.
#[derive(Clone, Copy, Debug)]
struct State {
    /// The end of the pause, or the time from which a table may forget the streak.
    until_ms: u64,
    /// Numbers the pauses from 1 to 127, round and round. Zero when none is remembered.
    tag: u64,
    streak: u64,
}

impl State {
    #[inline]
    fn of(word: u64) -> Self {
        Self { until_ms: word >> 21, tag: word >> 14 & TAGS, streak: word & PAUSED }
    }

    #[inline]
    fn word(self) -> u64 {
        (self.until_ms << 21) + (self.tag << 14) + self.streak
    }

    #[inline]
    fn healthy(self) -> u64 {
        Self { until_ms: 0, streak: 0, ..self }.word()
    }
}

/// How the work behind a breaker's permit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Ends the streak.
    Success,
    /// Adds to the streak.
    Failure,
}

impl Breaker {
    /// Pauses for `pause` on the `failures`th failure in a row.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(failures: u64, pause: Duration) -> Self {
        or_panic(Self::try_new(failures, pause))
    }

    /// Pauses for `pause` on the `failures`th failure in a row.
    ///
    /// # Errors
    /// Unless `failures` is from 1 to 16,383, and `pause` is whole milliseconds from 1 ms to 366 days.
    pub const fn try_new(failures: u64, pause: Duration) -> Result<Self, ConfigError> {
        let nanos = pause.as_nanos();
        require!(failures > 0, "the number of failures is zero: it must be at least 1");
        require!(failures <= PAUSED, "the number of failures is above 16,383");
        require!(nanos > 0, "the pause is zero: it must be at least 1 ms");
        require!(nanos.is_multiple_of(MILLI as u128), "the pause must be whole milliseconds");
        require!(nanos <= 366 * DAY as u128, "the pause is above 366 days");
        Ok(Self { failures, pause_ms: pause.as_millis() as u64 })
    }

    /// The failures in a row that start a pause.
    pub const fn failures(&self) -> u64 {
        self.failures
    }

    /// The length of a pause.
    pub const fn pause(&self) -> Duration {
        Duration::from_millis(self.pause_ms)
    }

    pub(crate) fn trip(&self, word: u64, now: u64) -> u64 {
        let (state, until_ms) = (State::of(word), now / MILLI + self.pause_ms);
        match state.streak {
            PAUSED => State { until_ms: until_ms.max(state.until_ms), ..state }.word(),
            _ => State { until_ms, tag: state.tag % TAGS + 1, streak: PAUSED }.word(),
        }
    }
}

impl Sealed for Breaker {}

impl Rule for Breaker {
    type Permit<P: Handle> = Attempt<P>;

    const IS_METERED: bool = false;
    const SCRIPT: Script =
        Script { kind: "breaker", lua: include_str!("breaker.lua"), has_refunds: false, has_leases: false };
    const CARRY: Carry = Carry::Repeatedly;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn charge(&self, word: u64, _: u64, now: impl FnOnce() -> u64) -> Result<Receipt, Refusal> {
        let state = State::of(word);
        if state.streak != PAUSED {
            return Ok(Receipt { word, at: 0 });
        }
        match (state.until_ms * MILLI).saturating_sub(now()) {
            0 => Ok(Receipt { word: state.healthy(), at: 0 }),
            wait => Err(Refusal::timed(Reason::Paused, wait)),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end(&self, word: u64, _: u64, receipt: Receipt, end: End, now: impl FnOnce() -> u64) -> u64 {
        let state = State::of(word);
        if state.streak == 0 && end == End::Report(Outcome::Success) {
            return word;
        }
        // A slot that was reused has lost its tag, and dropping its failures would hide an outage.
        let late = state.streak == PAUSED || (state.tag != State::of(receipt.word).tag && state.tag != 0);
        match end {
            End::Report(Outcome::Success) if !late => state.healthy(),
            End::Report(Outcome::Failure) if !late && state.streak + 1 >= self.failures => {
                self.trip(word, now())
            }
            End::Report(Outcome::Failure) if !late => {
                State { until_ms: now() / MILLI + self.pause_ms + 1, streak: state.streak + 1, ..state }
                    .word()
            }
            _ => word,
        }
    }

    fn status(&self, word: u64, now: impl FnOnce() -> u64) -> Status {
        match self.charge(word, 1, now) {
            Ok(receipt) => Status { debt: State::of(receipt.word).streak, ..Status::UNLIMITED },
            Err(refusal) => Status::new(u64::MAX, 0, refusal.wait()),
        }
    }

    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64 {
        let (state, streak) = (State::of(word), saved.status.debt.min(self.failures - 1));
        match state.streak {
            PAUSED => State { until_ms: saved.end_ms(now).max(state.until_ms), ..state }.word(),
            _ if saved.left > 0 => {
                State { until_ms: saved.end_ms(now), tag: state.tag % TAGS + 1, streak: PAUSED }.word()
            }
            _ if streak > state.streak => {
                State { until_ms: now / MILLI + self.pause_ms + 1, streak, ..state }.word()
            }
            _ => word,
        }
    }

    #[inline]
    fn is_idle(word: u64, now: impl FnOnce() -> u64) -> bool {
        let state = State::of(word);
        state.streak == 0 || state.until_ms * MILLI <= now()
    }

    /// The streak stays, and a pause ends no later than one that began now.
    fn carry(&self, _: &Self, word: u64, now: impl FnOnce() -> u64) -> u64 {
        let state = State::of(word);
        match state.streak {
            PAUSED => State { until_ms: state.until_ms.min(now() / MILLI + self.pause_ms), ..state }.word(),
            _ => word,
        }
    }

    fn reset(word: u64) -> u64 {
        State::of(word).healthy()
    }

    fn to_figures(&self) -> Figures {
        [self.failures, self.pause_ms, 0, 0, 0]
    }

    #[inline]
    fn from_figures([failures, pause_ms, ..]: Figures) -> Self {
        Self { failures, pause_ms }
    }

    fn script_figures(&self, _: u64, figure: &mut dyn FnMut(u64)) {
        [self.failures, self.pause_ms].into_iter().for_each(figure);
    }

    fn word_of_stored([until_ms, tag, streak]: [u64; 3], time: impl Fn(u64) -> u64) -> u64 {
        let until_ms = if streak == 0 { 0 } else { time(until_ms.saturating_mul(MILLI)) / MILLI };
        State { until_ms, tag: tag.min(TAGS), streak: streak.min(PAUSED) }.word()
    }
}
