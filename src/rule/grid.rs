//! A rate whose interval need not be whole nanoseconds, on a word that is.
//!
//! Unit k of `count` in each `period` is due at k·period/count, and its point on the grid is that time rounded
//! down. Moving a word from point to point makes the roundings cancel, where a rounded interval would let them
//! add up. A word between two points keeps its distance from the last, so each word stands for one exact time.

/// `count` units in `period` nanoseconds, in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Grid {
    pub(super) count: u64,
    pub(super) period: u64,
}

impl Grid {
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
    #[inline]
    pub(super) fn span(self, start: u64, units: u64) -> u64 {
        if self.count == 1 { units * self.period } else { self.uneven_span(start, units) }
    }

    #[inline(never)]
    fn uneven_span(self, start: u64, units: u64) -> u64 {
        // The grid repeats with each period, which for most rates keeps every figure within 64 bits.
        if self.count.checked_add(units).and_then(|units| units.checked_mul(self.period)).is_some() {
            let last_point = ((start % self.period + 1) * self.count - 1) / self.period;
            return (last_point + units) * self.period / self.count - last_point * self.period / self.count;
        }
        let exact = u128::from(self.rounded_off(start)) + u128::from(units) * u128::from(self.period);
        (exact / u128::from(self.count)) as u64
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
