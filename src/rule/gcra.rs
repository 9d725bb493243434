use core::time::Duration;

use super::{Arithmetic, Batchable, DAY, Divisible, MILLI, Time, kind};
use crate::config_error::{or_panic, require};
use crate::{ConfigError, Rate, Reason, Refusal, Share};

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
// The word is the time at which the bucket is full again, in plain nanoseconds so that any rule can
// read it. Unit k is due at g(k) = ⌊k·period/count⌋, and a charge moves the word along that grid, so
// that roundings cancel instead of adding up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gcra {
    /// `count` units in `period` nanoseconds, in lowest terms.
    pub(crate) count: u64,
    pub(crate) period: u64,
    pub(crate) burst: u64,
    /// How far the word may run ahead of now.
    pub(crate) depth: u64,
}

/// A charge made `at` a time, which moved the word by `span` to `end`.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    at: u64,
    span: u64,
    end: u64,
}

impl Gcra {
    /// A bucket that holds `burst` units and refills at `rate`.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(rate: Rate, burst: u64) -> Self {
        or_panic(Self::try_new(rate, burst))
    }

    /// A bucket that holds `burst` units and refills at `rate`.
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
    /// # Errors
    /// As [`try_new`](Self::try_new), and if `burst` is above the count.
    pub const fn try_at_most(limit: Rate, burst: u64) -> Result<Self, ConfigError> {
        if let Err(error) = Self::try_new(limit, burst) {
            return Err(error);
        }
        require!(burst <= limit.count(), "the burst is above the count that it must stay within");
        // The last refill of a period would be one too many, so it lands just past the end, by more than
        // the grid's error.
        Self::build((limit.count() - burst + 1) as u128, limit.period().as_nanos() + 4, burst)
    }

    /// The exact fraction of the rate, with the burst rounded down but at least 1.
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
    /// If the share's rate is below one a year.
    pub const fn try_share(&self, share: Share) -> Result<Self, ConfigError> {
        let burst = match share.floor(self.burst) {
            0 => 1,
            burst => burst,
        };
        Self::build(self.count as u128 * share.parts as u128, self.period as u128 * share.of as u128, burst)
    }

    /// The rate of refill, in lowest terms.
    pub const fn rate(&self) -> Rate {
        Rate::new(self.count, Duration::from_nanos(self.period))
    }

    /// The units in a full bucket.
    pub const fn burst(&self) -> u64 {
        self.burst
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
        let common = gcd(count, period);
        let (count, period) = (count / common, period / common);
        require!(period <= u64::MAX as u128, "the rate's period, in lowest terms, is above 584 years");
        let refill = (burst as u128 * period).div_ceil(count);
        require!(refill <= 100 * YEAR, "the burst is too large: it must refill within a century");
        // Between two grid points, a run of charges can be one nanosecond longer than on them.
        let depth = refill as u64 + (count > 1) as u64;
        Ok(Self { count: count as u64, period: period as u64, burst, depth })
    }

    /// The nanoseconds that `cost` units take, from `start`.
    #[inline(always)]
    fn span(&self, start: u64, cost: u64) -> u64 {
        if self.count == 1 { cost * self.period } else { span_on_grid(self.count, self.period, start, cost) }
    }
}

/// What g rounded off the last grid point at or before `time`, in `count`ths of a nanosecond.
fn rounded_off(count: u64, period: u64, time: u64) -> u64 {
    let past = ((u128::from(time) + 1) * u128::from(count) - 1) % u128::from(period);
    count - 1 - past as u64 % count
}

#[inline(never)]
fn span_on_grid(count: u64, period: u64, start: u64, cost: u64) -> u64 {
    let exact = u128::from(rounded_off(count, period, start)) + u128::from(cost) * u128::from(period);
    (exact / u128::from(count)) as u64
}

const fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// Gives back the part of a charge that is not yet `due`.
fn give_back(word: u64, receipt: Receipt, due: u64, now: u64) -> u64 {
    // A word that owes less than this one charge has lost it already, to a cut or a reset.
    if word + MILLI < receipt.at + receipt.span {
        return word;
    }
    word.saturating_sub(receipt.span.min(due.saturating_sub(now)))
}

impl Arithmetic for Gcra {
    type Kind = kind::Spent;
    type Receipt = Receipt;

    #[inline(always)]
    fn charge(&self, word: u64, now: impl Time, cost: u64) -> Result<(u64, Receipt), Refusal> {
        if cost > self.burst {
            return Err(Refusal::untimed(Reason::TooLarge));
        }
        let now = now.nanos();
        let start = word.max(now);
        let span = self.span(start, cost);
        let (end, limit) = (start + span, now + self.depth);
        if end > limit {
            return Err(Refusal::timed(Reason::Rate, end - limit));
        }
        Ok((end, Receipt { at: now, span, end }))
    }

    fn remaining(&self, word: u64, now: impl Time) -> u64 {
        let now = now.nanos();
        let start = word.max(now);
        let Some(room) = (now + self.depth).checked_sub(start) else { return 0 };
        let exact = (u128::from(room) + 1) * u128::from(self.count)
            - 1
            - u128::from(rounded_off(self.count, self.period, start));
        self.burst.min((exact / u128::from(self.period)) as u64)
    }

    #[inline]
    fn is_idle(word: u64, now: impl Time) -> bool {
        word == 0 || word <= now.nanos()
    }

    fn refund(word: u64, receipt: Receipt, now: impl Time) -> u64 {
        give_back(word, receipt, receipt.at + receipt.span, now.nanos())
    }

    /// Refill that went to earlier charges is not held against this one, or each lost race would leave
    /// its own duration charged.
    fn undo(word: u64, receipt: Receipt, now: impl Time) -> u64 {
        give_back(word, receipt, receipt.end, now.nanos())
    }
}

impl Divisible for Gcra {
    fn part(&self, share: Share) -> Result<Self, ConfigError> {
        self.try_share(share)
    }
}

impl Batchable for Gcra {
    fn portion(receipt: Receipt, unused: u64, taken: u64) -> Receipt {
        Receipt { span: Share { parts: unused, of: taken }.floor(receipt.span), ..receipt }
    }
}
