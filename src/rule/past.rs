//! What a sliding window has admitted: its word, and the ring of cells beside it.
//!
//! Each holds a *segment*: units that were admitted close together, and come back together. The word is the newest,
//! and the only one that is ever added to. So one compare-and-swap still decides, however many cells it read.

use super::{MILLI, Rule};
use crate::refusal::Refusal;

/// The cells in a ring.
pub(crate) const CELLS: usize = 16;

pub(super) const MAX_UNITS: u64 = (1 << 20) - 1;

/// On a stored word: its segment takes no more units, and may be in the ring already. On a word that a rule gives
/// the store: the segment that it replaces must go into the ring first.
pub(crate) const CLOSED: u64 = 1 << 20;
const END_SHIFT: u32 = 21;
/// The least cell that is blank. It would end in a clock's 270th year, and time stands still from the 250th.
const BLANK: u64 = 31 << 59;

#[inline]
pub(crate) fn is_closed(word: u64) -> bool {
    word & CLOSED != 0
}

/// What a word is while a reset empties its ring: closed with no units, as no segment ever is.
pub(crate) fn clearing(word: u64) -> u64 {
    (word & !MAX_UNITS) + CLOSED
}

#[inline]
pub(crate) fn is_clearing(word: u64) -> bool {
    word % (1 << END_SHIFT) == CLOSED
}

/// Whether two readings of a word differ at most in their units, so that no segment was filed between them.
#[inline]
pub(crate) fn is_same_segment(word: u64, later: u64) -> bool {
    word ^ later <= MAX_UNITS
}

/// A cell with no segment, which some random bits tell from the other blanks.
pub(crate) fn blank(random: u64) -> u64 {
    (BLANK | random) >> END_SHIFT << END_SHIFT
}

pub(crate) fn has_segment(cell: u64) -> bool {
    (1..BLANK).contains(&cell)
}

/// A word or a cell: `| end_ms: 43 | CLOSED: 1 | units: 20 |`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    /// When its units come back.
    pub(crate) end_ms: u64,
    pub(crate) units: u64,
}

impl Segment {
    #[inline]
    pub(crate) fn of(word: u64) -> Self {
        Self { end_ms: word >> END_SHIFT, units: word & MAX_UNITS }
    }

    #[inline]
    pub(crate) fn word(self) -> u64 {
        (self.end_ms << END_SHIFT) + self.units.min(MAX_UNITS)
    }

    #[inline]
    pub(super) fn is_live(self, now: u64) -> bool {
        now < self.end_ms * MILLI
    }
}

/// The cells of a ring as they were read after its word, in no order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Past(pub(crate) [u64; CELLS]);

impl Past {
    fn segments(&self) -> impl Iterator<Item = Segment> {
        self.0.iter().map(|cell| Segment::of(if has_segment(*cell) { *cell } else { 0 }))
    }

    /// No fewer than the units that are out, and quicker to count: it does not ask which have come back. For a closed
    /// word it is above any count.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn units_at_most(&self, word: u64) -> u64 {
        // No cell is closed, which leaves room below the end for the units of two.
        let below_end = |word: u64| word % (1 << END_SHIFT);
        self.0
            .as_chunks()
            .0
            .iter()
            .fold(below_end(word), |units, [a, b]| units + below_end(a.wrapping_add(*b)))
    }

    /// The units that are still out after this millisecond.
    ///
    /// A cell that ends no sooner than the word is the word's own segment, or a later one that has been put there
    /// since the word was read. To count either would count some units twice.
    #[inline]
    pub(super) fn units_after(&self, word: u64, ms: u64) -> u64 {
        let last = Segment::of(word);
        let Some(span) = last.end_ms.checked_sub(ms + 1) else { return 0 };
        let (first, span) = ((ms + 1) << END_SHIFT, span << END_SHIFT);
        let earlier =
            self.0.iter().map(|cell| if cell.wrapping_sub(first) < span { cell & MAX_UNITS } else { 0 });
        earlier.sum::<u64>() + if !is_closed(word) { last.units } else { self.with_merged(last) }
    }

    /// A closed segment's units, with any that were merged into its cell.
    #[cold]
    fn with_merged(&self, last: Segment) -> u64 {
        self.segments()
            .filter(|cell| cell.end_ms == last.end_ms)
            .fold(last.units, |most, cell| most.max(cell.units))
    }

    /// The first millisecond after this one at which a segment ends.
    pub(super) fn next_end(&self, word: u64, ms: u64) -> u64 {
        self.segments()
            .map(|cell| cell.end_ms)
            .filter(|end| *end > ms)
            .fold(Segment::of(word).end_ms, u64::min)
    }

    /// The millisecond by which every unit is back.
    pub(super) fn last_end(&self, word: u64) -> u64 {
        let last = Segment::of(word);
        let counted =
            self.segments().chain([last]).filter(|cell| cell.units > 0 && cell.end_ms <= last.end_ms);
        counted.map(|cell| cell.end_ms).max().unwrap_or(0)
    }

    /// The cell that a closed word goes into and what that becomes, unless it is there already or long gone.
    ///
    /// Racers choose the same cell, the oldest. Under one period that has always ended. Where periods are mixed it
    /// may not have, and its units then come back with the word's, which is later.
    pub(crate) fn filing(&self, word: u64, now: u64) -> Option<(usize, u64)> {
        let closed = Segment::of(word);
        let cells = self.segments().enumerate();
        let (at, old) = cells.min_by_key(|(_, cell)| (cell.end_ms != closed.end_ms, cell.end_ms))?;
        let merged = if old.end_ms < closed.end_ms && old.is_live(now) { old.units } else { 0 };
        let cell = Segment { units: closed.units + merged, ..closed }.word();
        (cell > old.word()).then_some((at, cell))
    }

    /// The cell that has the charge which left the word `charged`, unless the word still has it.
    pub(crate) fn holder(&self, word: u64, charged: u64) -> Option<usize> {
        let ends = Segment::of(charged).end_ms..Segment::of(word).end_ms;
        let cells = self.segments().enumerate().filter(|(_, cell)| ends.contains(&cell.end_ms));
        cells.min_by_key(|(_, cell)| cell.end_ms).map(|(at, _)| at)
    }

    pub(crate) fn has_ended(&self, now: u64) -> bool {
        self.segments().all(|cell| !cell.is_live(now))
    }
}

/// A copy of all of one limit's state, to work on away from its store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    pub(crate) word: u64,
    pub(crate) past: Past,
}

impl Snapshot {
    pub(crate) fn of(word: u64) -> Self {
        Self { word, past: Past::default() }
    }

    pub(crate) fn charged<R: Rule>(mut self, rule: R, cost: u64, now: u64) -> Result<Self, Refusal> {
        let word = rule.charge(self.word, cost, || now, || self.past)?.word;
        if !R::HAS_PAST || !is_closed(word) {
            return Ok(Self { word, ..self });
        }
        if let Some((at, cell)) = self.past.filing(self.word, now) {
            self.past.0[at] = cell;
        }
        Ok(Self { word: word - CLOSED, ..self })
    }

    #[cfg(feature = "std")]
    pub(crate) fn status(self, rule: impl Rule, now: u64) -> crate::status::Status {
        rule.status(self.word, || now, || self.past)
    }

    /// One word that has all of its units, until the last of them comes back.
    #[cfg(feature = "redis")]
    pub(crate) fn in_one_word(&self, now: u64) -> u64 {
        if self.past.has_ended(now) {
            return self.word;
        }
        Segment { units: self.past.units_after(self.word, now / MILLI), ..Segment::of(self.word) }.word()
    }
}
