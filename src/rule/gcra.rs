use core::hash::{Hash, Hasher};
use core::time::Duration;

use super::grid::Grid;
use super::{
    Batchable, CENTURY, Carry, DAY, Divisible, End, Figures, Past, Receipt, Rule, Saved, Script, padded,
};
use crate::claim::Permit;
use crate::config_error::{ConfigError, or_panic, require};
use crate::rate::Rate;
use crate::refusal::{Reason, Refusal};
use crate::seal::Sealed;
use crate::share::Share;
use crate::status::Status;
use crate::store::{Handle, Numbers};

const SECOND: u128 = 1_000_000_000;
const YEAR: u128 = 366 * DAY as u128;

/// A token bucket, kept as the generic cell rate algorithm keeps it. It starts full, and stays within
/// 4 ns of the exact rate however long it runs.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let sends = Limiter::with_clock(Gcra::new(Rate::per_second(64), 64), ManualClock::new());
/// sends.cost(64).try_acquire()?;
/// assert_eq!(sends.check().unwrap_err().wait(), Some(Duration::from_micros(15_625)));
/// # Ok::<(), Refusal>(())
/// ```
//
// The word is the time at which the bucket is full again, in plain nanoseconds so that any rule can read it.
#[derive(Clone, Copy, Debug)]
pub struct Gcra {
    grid: Grid,
    burst: u64,
    /// How far the word may run ahead of now.
    depth: u64,
    /// What the rate was divided by for the grid, and what `at_most` added to its period. These two only let
    /// the rule be shown as it was written, so equality ignores them.
    divisor: u64,
    added_nanos: u8,
}

/// `at_most` spreads its refills over this much more than the period. The last would be one too many within
/// it, so it lands just past the end, by more than the grid's error.
const PAST_THE_END: u8 = 4;

impl Gcra {
    /// A bucket that holds `burst` units and refills at `rate`.
    ///
    /// ```
    /// # use catraca::*;
    /// const SENDS: Gcra = Gcra::new(Rate::per_second(10), 20); // 20 at once, then one each 100 ms
    /// ```
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(rate: Rate, burst: u64) -> Self {
        or_panic(Self::try_new(rate, burst))
    }

    /// A bucket that holds `burst` units and refills at `rate`.
    ///
    /// ```
    /// # use catraca::*;
    /// let error = Gcra::try_new("10/s".parse()?, 0).unwrap_err();
    /// assert_eq!(error.to_string(), "the burst is zero: it must be at least 1");
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a figure is zero, the rate is outside one a year to 10⁹ a second, or the burst takes more than
    /// a century to refill.
    pub const fn try_new(rate: Rate, burst: u64) -> Result<Self, ConfigError> {
        Self::build(rate.count() as u128, rate.period().as_nanos(), burst)
    }

    /// A bucket that never admits more than `limit`'s count in any stretch of its period: `burst` at
    /// once, and the rest spread evenly. This is the rule for a client of someone else's limit.
    ///
    /// ```
    /// # use catraca::*;
    /// const POLITE: Gcra = Gcra::at_most(Rate::per_minute(120), 20); // 20 at once, then 101 a minute
    /// ```
    ///
    /// # Panics
    /// Where [`try_at_most`](Self::try_at_most) fails.
    #[track_caller]
    pub const fn at_most(limit: Rate, burst: u64) -> Self {
        or_panic(Self::try_at_most(limit, burst))
    }

    /// See [`at_most`](Self::at_most).
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Gcra::try_at_most(Rate::per_minute(120), 121).is_err());
    /// ```
    ///
    /// # Errors
    /// As [`try_new`](Self::try_new), and if `burst` is above the count.
    pub const fn try_at_most(limit: Rate, burst: u64) -> Result<Self, ConfigError> {
        if let Err(error) = Self::try_new(limit, burst) {
            return Err(error);
        }
        require!(burst <= limit.count(), "the burst is above the count that it must stay within");
        let period = limit.period().as_nanos() + PAST_THE_END as u128;
        match Self::build((limit.count() - burst + 1) as u128, period, burst) {
            Ok(rule) => Ok(Self { added_nanos: PAST_THE_END, ..rule }),
            error => error,
        }
    }

    /// The exact fraction of the rate, with the burst rounded down but at least 1.
    ///
    /// ```
    /// # use catraca::*;
    /// let tenth = Gcra::new(Rate::per_second(100), 50).share(Share::percent(10));
    /// assert_eq!(tenth, Gcra::new(Rate::per_second(10), 5));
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
    /// assert!(Gcra::new(Rate::per_day(1), 1).try_share(Share::new(1, 1_000)).is_err());
    /// ```
    ///
    /// # Errors
    /// If the share's rate is below one a year.
    pub const fn try_share(&self, share: Share) -> Result<Self, ConfigError> {
        let burst = match share.floor(self.burst) {
            0 => 1,
            burst => burst,
        };
        let Grid { count, period, .. } = self.grid;
        match Self::build(count as u128 * share.parts as u128, period as u128 * share.of as u128, burst) {
            Ok(rule) => Ok(rule.in_whole_seconds()),
            error => error,
        }
    }

    /// The rate of refill, as it was given to [`new`](Self::new).
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Gcra::new(Rate::per_second(10), 20).rate(), Rate::per_second(10));
    /// ```
    pub const fn rate(&self) -> Rate {
        let period = self.grid.period as u128 * self.divisor as u128;
        let period = Duration::new((period / SECOND) as u64, (period % SECOND) as u32);
        Rate::new(self.grid.count * self.divisor, period)
    }

    /// The units in a full bucket.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Gcra::new(Rate::per_second(10), 20).burst(), 20);
    /// ```
    pub const fn burst(&self) -> u64 {
        self.burst
    }

    /// The limit that was given to [`at_most`](Self::at_most), if that made the rule.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Gcra::at_most(Rate::per_minute(120), 20).limit(), Some(Rate::per_minute(120)));
    /// ```
    pub const fn limit(&self) -> Option<Rate> {
        if self.added_nanos == 0 {
            return None;
        }
        let refill = self.rate();
        Some(Rate::new(
            refill.count() - 1 + self.burst,
            refill.period().saturating_sub(Duration::from_nanos(self.added_nanos as u64)),
        ))
    }

    /// The same rule, shown as `32/5s` and not as `1/156250us`, where the figures allow.
    const fn in_whole_seconds(self) -> Self {
        let divisor = (SECOND / gcd(self.grid.period as u128, SECOND)) as u64;
        Self { divisor: if self.grid.count.checked_mul(divisor).is_some() { divisor } else { 1 }, ..self }
    }

    const fn build(count: u128, period: u128, burst: u64) -> Result<Self, ConfigError> {
        require!(count > 0, "the rate's count is zero: it must be at least 1");
        require!(period > 0, "the rate's period is zero: it must be at least 1 ns");
        require!(burst > 0, "the burst is zero: it must be at least 1");
        require!(count <= period, "the rate's count is too high for its period: the most is 10^9 a second");
        require!(
            period.div_ceil(count) <= YEAR,
            "the rate's period is too long for its count: the least is one a year"
        );
        let divisor = gcd(count, period);
        let (count, period) = (count / divisor, period / divisor);
        require!(period <= u64::MAX as u128, "the rate's period, in lowest terms, is above 584 years");
        let refill = (burst as u128 * period).div_ceil(count);
        require!(refill <= CENTURY as u128, "the burst is too large: it must refill within a century");
        // Between two grid points, a run of charges can be one nanosecond longer than on them.
        let depth = refill as u64 + (count > 1) as u64;
        let grid = Grid::new(count as u64, period as u64);
        Ok(Self { grid, burst, depth, divisor: divisor as u64, added_nanos: 0 })
    }

    /// The cost, or else a little over a century's worth, so that its span does not overflow.
    fn owed_at_most(&self, cost: u64) -> u64 {
        if cost <= self.burst { cost } else { cost.min(self.grid.units_within(0, CENTURY) + 2) }
    }

    /// The units that are missing stay missing, up to the burst, and come back at this rule's rate.
    /// It is out of line and not generic, so that firmware has one copy of its wide divisions.
    #[inline(never)]
    fn carry_at(&self, before: &Self, word: u64, now: u64) -> u64 {
        if word <= now || self.grid == before.grid {
            return word.min(now + self.depth);
        }
        let (missing, unit) =
            (before.grid.exact(word) - before.grid.exact(now), u128::from(before.grid.period));
        let (units, fraction) = ((missing / unit) as u64, missing % unit);
        if units >= self.burst {
            return now + self.grid.span(now, self.burst);
        }
        // Less than a nanosecond's worth is the old grid's rounding, which a slower rate would magnify.
        let fraction = if fraction < before.grid.count.into() { 0 } else { fraction };
        let nanos = (fraction * u128::from(self.grid.period)).div_ceil(unit).div_ceil(self.grid.count.into());
        now + self.grid.span(now, units) + nanos as u64
    }
}

const fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

impl PartialEq for Gcra {
    fn eq(&self, other: &Self) -> bool {
        (self.grid, self.burst) == (other.grid, other.burst)
    }
}

impl Eq for Gcra {}

impl Hash for Gcra {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.grid, self.burst).hash(hasher);
    }
}

impl Sealed for Gcra {}

impl Rule for Gcra {
    type Permit<P: Handle> = Permit<P>;
    type Ring = ();
    type Kept = Numbers<10>;

    const EXPIRES: bool = true;
    const REASON: Reason = Reason::Rate;
    const SCRIPT: Script = Script { kind: "gcra", lua: include_str!("gcra.lua"), has_leases: false };
    const CARRY: Carry = Carry::Once;
    const REFILLS: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn charge(
        &self,
        word: u64,
        cost: u64,
        now: impl FnOnce() -> u64,
        _: impl FnOnce() -> Past,
    ) -> Result<Receipt, Refusal> {
        // No burst is below 1, so the usual cost needs no test.
        if cost > 1 && cost > self.burst {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let now = now();
        let start = word.max(now);
        let (end, limit) = (start + self.grid.span(start, cost), now + self.depth);
        if end > limit {
            return Err(Refusal::timed(Reason::Rate, end - limit));
        }
        Ok(Receipt { word: end, at: now })
    }

    /// Without this charge the bucket might have been full ever since, and then the time that has passed would
    /// have refilled nothing. So that time is taken off what is given back.
    ///
    /// A settlement counts it only from when the unused units, the last of the charge's place in the bucket, began
    /// to refill. Else a busy bucket would keep most of each estimate.
    fn end(&self, word: u64, cost: u64, receipt: Receipt, end: End, now: impl FnOnce() -> u64) -> u64 {
        let now = now();
        let from = match end {
            End::Settle(_) => receipt.word.saturating_sub(self.grid.span(0, cost)),
            _ => receipt.at,
        };
        self.grid.back(word, cost, now.saturating_sub(from)).max(word.min(now))
    }

    fn owe(&self, word: u64, cost: u64, now: impl FnOnce() -> u64) -> u64 {
        let now = now();
        let start = word.max(now);
        (start + self.grid.span(start, self.owed_at_most(cost))).min(start.max(now + CENTURY))
    }

    #[inline]
    fn status(&self, word: u64, now: impl FnOnce() -> u64, _: impl FnOnce() -> Past) -> Status {
        let now = now();
        let start = word.max(now);
        let room = (now + self.depth).checked_sub(start);
        let remaining = room.map_or(0, |room| self.burst.min(self.grid.units_within(start, room)));
        Status::new(self.burst, remaining, Some(Duration::from_nanos(start - now)))
    }

    fn restore(&self, word: u64, saved: Saved, now: u64) -> u64 {
        if saved.left == 0 { word } else { word.max(now + saved.left) }
    }

    fn lap(&self) -> u64 {
        self.grid.span(0, self.burst)
    }

    /// `at_most` is someone else's ceiling, which holds over any stretch exactly.
    fn makes_up(&self) -> bool {
        self.added_nanos == 0
    }

    #[inline]
    fn is_idle(&self, word: u64, now: impl FnOnce() -> u64) -> bool {
        word == 0 || word <= now()
    }

    #[inline]
    fn carry(&self, before: &Self, word: u64, now: impl FnOnce() -> u64) -> u64 {
        self.carry_at(before, word, now())
    }

    fn has_units_of(&self, before: &Self) -> bool {
        self.grid == before.grid
    }

    fn to_figures(&self) -> Figures {
        let depth_and_form = self.depth << 1 | u64::from(self.added_nanos > 0);
        let mut figures = padded([self.burst, depth_and_form, self.divisor]);
        figures[3..].copy_from_slice(&self.grid.to_figures());
        figures
    }

    #[inline]
    fn from_figures([burst, depth_and_form, divisor, grid @ ..]: Figures) -> Self {
        let (depth, added_nanos) = (depth_and_form >> 1, (depth_and_form & 1) as u8 * PAST_THE_END);
        Self { grid: Grid::from_figures(grid), burst, depth, divisor, added_nanos }
    }

    /// The charge's span rounded down, and the bucket's depth. If the interval is not whole nanoseconds, then what
    /// the script needs to find the grid without a wide multiplication.
    fn script_figures(&self, cost: u64, figure: &mut dyn FnMut(u64)) {
        let [count, period, cost] =
            [self.grid.count, self.grid.period, self.owed_at_most(cost)].map(u128::from);
        let (span, lost) = (cost * period / count, cost * period % count);
        let wide = [span, self.depth.into(), lost, count, period, SECOND * count % period, SECOND % count];
        let needed = if count == 1 { &wide[..2] } else { &wide };
        needed.iter().flat_map(|wide| [wide / SECOND, wide % SECOND]).for_each(|half| figure(half as u64));
    }

    fn word_of_stored([secs, nanos, _]: [u64; 3], time: impl Fn(u64) -> u64) -> u64 {
        time(secs.saturating_mul(SECOND as u64).saturating_add(nanos))
    }
}

impl Divisible for Gcra {
    fn part(&self, share: Share) -> Result<Self, ConfigError> {
        self.try_share(share)
    }
}

impl Batchable for Gcra {}
