//! A rate whose interval need not be whole nanoseconds, on a word that is.
//!
//! Unit k of `count` in each `period` is due at k·period/count, and its point on the grid is that time rounded
//! down. Moving a word from point to point makes the roundings cancel, where a rounded interval would let them
//! add up. A word between two points keeps its distance from the last, so each word stands for one exact time.

use core::fmt;

/// `count` units in `period` nanoseconds, in lowest terms.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Grid {
    pub(super) count: u64,
    pub(super) period: u64,
    // The rest let a charge multiply, where it would divide.
    /// The interval's whole nanoseconds.
    whole: u64,
    /// What is left of the interval, rounded up.
    rest: Fraction,
    /// The units in a nanosecond, rounded down to something less.
    rate: Fraction,
}

/// A number below 1 in 128 bits, the high half first. Times any 64-bit figure, its error is below 2⁻⁶⁴. That is less
/// than the step between two fractions of a `count` or a `period`, so the whole part comes out exact.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Fraction([u64; 2]);

impl Fraction {
    const fn from_bits(bits: u128) -> Self {
        Self([(bits >> 64) as u64, bits as u64])
    }

    /// The least that is not below `part / whole`.
    const fn at_least(part: u64, whole: u64) -> u128 {
        let (part, whole) = ((part as u128) << 64, whole as u128);
        ((part / whole) << 64) + ((part % whole) << 64).div_ceil(whole)
    }

    /// The whole part and the fraction of `self × times + plus`.
    #[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
    fn times(self, times: u64, plus: Self) -> (u64, Self) {
        let low = u128::from(self.0[1]) * u128::from(times) + u128::from(plus.0[1]);
        let high = u128::from(self.0[0]) * u128::from(times) + u128::from(plus.0[0]) + (low >> 64);
        ((high >> 64) as u64, Self([high as u64, low as u64]))
    }
}

impl fmt::Debug for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grid")
            .field("count", &self.count)
            .field("period", &self.period)
            .finish_non_exhaustive()
    }
}

impl Grid {
    pub(super) const fn new(count: u64, period: u64) -> Self {
        let (rest, rate) = match count {
            1 => (0, 0),
            _ => (Fraction::at_least(period % count, count), Fraction::at_least(count, period) - 1),
        };
        Self {
            count,
            period,
            whole: period / count,
            rest: Fraction::from_bits(rest),
            rate: Fraction::from_bits(rate),
        }
    }

    pub(super) fn to_figures(self) -> [u64; 7] {
        let Self { count, period, whole, rest: Fraction(rest), rate: Fraction(rate) } = self;
        [count, period, whole, rest[0], rest[1], rate[0], rate[1]]
    }

    #[inline]
    pub(super) fn from_figures([count, period, whole, rest_high, rest_low, rate @ ..]: [u64; 7]) -> Self {
        Self { count, period, whole, rest: Fraction([rest_high, rest_low]), rate: Fraction(rate) }
    }

    /// What was rounded off the last point at or before `word`, in `count`ths of a nanosecond.
    fn rounded_off(self, word: u64) -> u64 {
        let past = ((u128::from(word) + 1) * u128::from(self.count) - 1) % u128::from(self.period);
        self.count - 1 - past as u64 % self.count
    }

    /// The time that a word stands for, in `count`ths of a nanosecond. One unit is `period` of those.
    #[inline(never)]
    pub(super) fn exact(self, word: u64) -> u128 {
        u128::from(word) * u128::from(self.count) + u128::from(self.rounded_off(word))
    }

    /// The nanoseconds that so many units take, from `start`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn span(self, start: u64, units: u64) -> u64 {
        if self.count == 1 {
            return units * self.period;
        }
        const ZERO: Fraction = Fraction([0; 2]);
        let (last_point, _) = self.rate.times(start + 1, ZERO);
        let (_, rounded_off) = self.rest.times(last_point, ZERO);
        units * self.whole + self.rest.times(units, rounded_off).0
    }

    /// The most units whose span from `start` is at most `nanos`.
    pub(super) fn units_within(self, start: u64, nanos: u64) -> u64 {
        let exact =
            (u128::from(nanos) + 1) * u128::from(self.count) - 1 - u128::from(self.rounded_off(start));
        (exact / u128::from(self.period)) as u64
    }

    /// Moves a word back by so many units less `elapsed` nanoseconds. Where that is between two words it takes
    /// the later, so that no run of refunds gains a nanosecond.
    pub(super) fn back(self, word: u64, units: u64, elapsed: u64) -> u64 {
        if self.count == 1 {
            return word.saturating_sub((units * self.period).saturating_sub(elapsed));
        }
        let count = u128::from(self.count);
        let by = (u128::from(units) * u128::from(self.period)).saturating_sub(u128::from(elapsed) * count);
        let time = self.exact(word).saturating_sub(by);
        let rounded_down = (time / count) as u64;
        rounded_down + u64::from(self.exact(rounded_down) < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn going_back_ends_on_the_first_word_that_gains_nothing() {
        let grid = Grid::new(7, 40);
        for (word, elapsed) in (100..140).flat_map(|word| (0..12).map(move |elapsed| (word, elapsed))) {
            let (back, time) = (grid.back(word, 2, elapsed), grid.exact(word) - 80 + 7 * u128::from(elapsed));
            assert!(grid.exact(back - 1) < time && time <= grid.exact(back), "{word} {elapsed}");
        }
    }

    #[test]
    fn multiplying_gives_the_span_that_dividing_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut figure = |bits: u32| random.u64(..) >> random.u32(64 - bits..64);
        for _ in 0..300_000 {
            let count = figure(63) + 1;
            let period = if figure(2) == 0 { 1 << figure(6) } else { figure(64) }.max(count);
            if count == period {
                continue;
            }
            let (grid, units) = (Grid::new(count, period), figure(62) / (period / count + 1));
            let point = (u128::from(figure(62) / (period / count + 1)) * u128::from(period)
                / u128::from(count)) as u64;
            for start in [figure(63), point.saturating_sub(1), point, point + 1] {
                let exact = u128::from(grid.rounded_off(start)) + u128::from(units) * u128::from(period);
                assert_eq!(
                    u128::from(grid.span(start, units)),
                    exact / u128::from(count),
                    "{grid:?} {start} {units}"
                );
            }
        }
    }
}
