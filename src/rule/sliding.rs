use core::time::Duration;

use super::past::{CELLS, CLOSED, MAX_UNITS, Past, Segment, is_clearing, is_closed};
use super::{Carry, End, Figures, FixedWindow, MILLI, Receipt, Rule, Saved, Script, padded};
use crate::claim::Permit;
use crate::config_error::{ConfigError, or_panic};
use crate::cpu::rarely;
use crate::rate::Rate;
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::status::Status;
use crate::store::{Cells, Handle, Numbers};

/// Never more than so many units in any stretch of one period, and all of them at once if need be.
///
/// A unit comes back one period after it was admitted, on the next whole millisecond. Units that were admitted within
/// one sixteenth of a period come back with the last of them.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let clock = ManualClock::new();
/// let vendor = Limiter::with_clock(SlidingWindow::new(Rate::per_minute(120)), &clock);
/// vendor.cost(100).try_acquire()?;
/// clock.advance(Duration::from_secs(50));
/// vendor.cost(20).try_acquire()?;
/// clock.advance(Duration::from_secs(10));
/// assert_eq!(vendor.remaining(), 100);
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlidingWindow {
    count: u32,
    period_ms: u32,
}

impl SlidingWindow {
    /// At most `rate`'s count in any stretch of its period.
    ///
    /// ```
    /// # use catraca::*;
    /// static VENDOR: Limiter<SlidingWindow> = Limiter::new(SlidingWindow::new(Rate::per_minute(120)));
    /// ```
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(rate: Rate) -> Self {
        or_panic(Self::try_new(rate))
    }

    /// At most `rate`'s count in any stretch of its period.
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(SlidingWindow::try_new(Rate::per_minute(2_000_000)).is_err());
    /// ```
    ///
    /// # Errors
    /// As [`FixedWindow::try_new`].
    pub const fn try_new(rate: Rate) -> Result<Self, ConfigError> {
        match FixedWindow::try_new(rate) {
            Ok(_) => Ok(Self { count: rate.count() as u32, period_ms: rate.period().as_millis() as u32 }),
            Err(error) => Err(error),
        }
    }

    /// The count and the period.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(SlidingWindow::new(Rate::per_minute(120)).rate().to_string(), "120/min");
    /// ```
    pub const fn rate(&self) -> Rate {
        Rate::new(self.count as u64, Duration::from_millis(self.period_ms as u64))
    }

    /// When a unit that is admitted now comes back.
    #[inline]
    fn end_from(&self, now: u64) -> u64 {
        now.div_ceil(MILLI) + u64::from(self.period_ms)
    }

    /// The first millisecond of the sixteenth of a period that follows this millisecond's.
    fn next_sixteenth(self, ms: u64) -> u64 {
        let (period, parts) = (u64::from(self.period_ms), CELLS as u64);
        ((ms * parts / period + 1) * period).div_ceil(parts)
    }

    /// The word with `cost` more. A segment's end never goes back, so units come back in the order that they came.
    #[inline(never)]
    fn add(self, word: u64, cost: u64, now: u64) -> u64 {
        let (last, end_ms) = (Segment::of(word), self.end_from(now));
        if !last.is_live(now) {
            return Segment { end_ms, units: cost }.word();
        }
        if !is_closed(word) && (end_ms <= last.end_ms || end_ms < self.next_sixteenth(last.end_ms)) {
            return Segment { end_ms: end_ms.max(last.end_ms), units: last.units.saturating_add(cost) }
                .word();
        }
        // Whoever closed the word has seen the next sixteenth begin, even if this reading is older.
        let next = Segment { end_ms: end_ms.max(self.next_sixteenth(last.end_ms)), units: cost }.word();
        if last.units == 0 { next } else { next + CLOSED }
    }

    fn judge(&self, word: u64, past: &Past, cost: u64, now: u64) -> Result<(), Refusal> {
        let mut until_ms = now / MILLI;
        while past.units_after(word, until_ms) + cost > u64::from(self.count) {
            until_ms = past.next_end(word, until_ms);
        }
        if until_ms == now / MILLI {
            Ok(())
        } else {
            Err(Refusal::timed(Reason::Window, until_ms * MILLI - now))
        }
    }
}

impl Sealed for SlidingWindow {}

impl Rule for SlidingWindow {
    type Permit<P: Handle> = Permit<P>;
    type Ring = Cells;
    type Kept = Numbers<2>;

    const HAS_PAST: bool = true;
    const EXPIRES: bool = true;
    const REASON: Reason = Reason::Window;
    const SCRIPT: Script = Script { kind: "sliding", lua: include_str!("sliding.lua"), has_leases: false };
    const CARRY: Carry = Carry::Repeatedly;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn charge(
        &self,
        word: u64,
        cost: u64,
        now: impl FnOnce() -> u64,
        past: impl Fn() -> Past,
    ) -> Result<Receipt, Refusal> {
        if cost > u64::from(self.count) {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let now = now();
        let end = Segment::of(word).end_ms * MILLI;
        let is_roomy = now >= end || past().units_at_most(word) + cost <= u64::from(self.count);
        // On a busy window, nearly every charge is in the same millisecond as the last.
        if is_roomy && now + u64::from(self.period_ms) * MILLI <= end {
            return Ok(Receipt { word: word + cost, at: now });
        }
        let rule = *self;
        if !is_roomy {
            rarely(move || rule.judge(word, &past(), cost, now))?;
        }
        Ok(Receipt { word: rule.add(word, cost, now), at: now })
    }

    /// `segment` is the word or the cell that has the charge.
    fn end(&self, segment: u64, cost: u64, receipt: Receipt, _: End, now: impl FnOnce() -> u64) -> u64 {
        let (Segment { end_ms, units }, charged) = (Segment::of(segment), Segment::of(receipt.word));
        // A debt that has saturated may be more than any refund would pay.
        let has_saturated = units == MAX_UNITS && u64::from(self.count) < MAX_UNITS;
        if end_ms < charged.end_ms || has_saturated || !charged.is_live(now()) {
            segment
        } else {
            segment - cost.min(units)
        }
    }

    fn owe(&self, word: u64, cost: u64, now: impl FnOnce() -> u64) -> u64 {
        self.add(word, cost, now())
    }

    fn status(&self, word: u64, now: impl FnOnce() -> u64, past: impl FnOnce() -> Past) -> Status {
        let now = now();
        let past = if Segment::of(word).is_live(now) { past() } else { Past::default() };
        let left = (past.last_end(word) * MILLI).saturating_sub(now);
        Status::of_count(self.count.into(), past.units_after(word, now / MILLI), Some(left))
    }

    /// A status does not say when each unit comes back, so they all come back with the last.
    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64 {
        let (last, end_ms, units) = (Segment::of(word), saved.end_ms(now), saved.status.used());
        match last.is_live(now) {
            _ if saved.left == 0 || units == 0 => word,
            false => Segment { end_ms, units }.word(),
            true if !is_closed(word) => {
                Segment { end_ms: end_ms.max(last.end_ms), units: units.max(last.units) }.word()
            }
            true => Segment { end_ms: end_ms.max(last.end_ms + 1), units }.word() + CLOSED,
        }
    }

    fn lap(&self) -> u64 {
        u64::from(self.period_ms) * MILLI
    }

    /// A slot is not for another key while a reset may still write to its ring.
    #[inline]
    fn is_idle(&self, word: u64, now: impl FnOnce() -> u64) -> bool {
        word == 0 || !(is_clearing(word) || Segment::of(word).is_live(now()))
    }

    /// The units stay, and come back no later than one that was admitted now. The store cuts the ring to match.
    fn carry(&self, _: &Self, word: u64, now: impl FnOnce() -> u64) -> u64 {
        let (last, end_ms) = (Segment::of(word), self.end_from(now()));
        if last.end_ms <= end_ms { word } else { Segment { end_ms, ..last }.word() }
    }

    fn to_figures(&self) -> Figures {
        padded([self.count.into(), self.period_ms.into()])
    }

    #[inline]
    fn from_figures([count, period_ms, ..]: Figures) -> Self {
        Self { count: count as u32, period_ms: period_ms as u32 }
    }

    fn script_figures(&self, _: u64, figure: &mut dyn FnMut(u64)) {
        self.to_figures().into_iter().take(2).for_each(figure);
    }

    fn word_of_stored([end_ms, units, _]: [u64; 3], time: impl Fn(u64) -> u64) -> u64 {
        if end_ms == 0 {
            0
        } else {
            Segment { end_ms: time(end_ms.saturating_mul(MILLI)) / MILLI, units }.word()
        }
    }
}

#[test]
fn a_word_that_has_ended_keeps_its_slot_while_a_reset_clears_its_ring() {
    let (rule, word) = (SlidingWindow::new(Rate::per_second(1)), Segment { end_ms: 1, units: 1 }.word());
    assert_eq!([word, super::past::clearing(word)].map(|word| rule.is_idle(word, || MILLI)), [true, false]);
}
