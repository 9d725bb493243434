//! Figures from bytes, leaning towards the small and the extreme.

use arbitrary::Unstructured;

pub const MS: u64 = 1_000_000;
pub const DAY: u64 = 86_400_000 * MS;
pub const CENTURY: u64 = 36_600 * DAY;

pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub fn has_more(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn between(&mut self, low: u64, high: u64) -> u64 {
        self.0.int_in_range(low..=high).unwrap()
    }

    pub fn one_in(&mut self, n: u64) -> bool {
        self.between(1, n) == n
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.0.choose(choices).unwrap()
    }

    /// From 1 to `most`.
    pub fn figure(&mut self, most: u64) -> u64 {
        match self.between(0, 7) {
            0..=4 => self.between(1, most.min(6)),
            5 => self.between(1, most.min(1_000)),
            6 => self.between(1, most),
            _ => most,
        }
    }

    pub fn cost(&mut self, remaining: u64) -> u64 {
        match self.between(0, 11) {
            0..=5 => 1,
            6 => self.between(0, 4),
            7 | 8 => remaining,
            9 => remaining.saturating_add(1),
            10 => self.figure(u64::MAX),
            _ => remaining / 2,
        }
    }

    /// The next time on a timeline whose last refusal had this `wait`.
    pub fn later(&mut self, now: u64, wait: u64) -> u64 {
        let step = match self.between(0, 15) {
            0..=2 => wait,
            3..=5 => wait.saturating_sub(1),
            6 | 7 => wait / 2,
            8 | 9 => self.between(1, 3),
            10..=12 => self.between(1, 3) * MS,
            13 => self.between(0, 2 * MS),
            14 => self.figure(DAY),
            _ => self.figure(CENTURY),
        };
        now.saturating_add(step).min(2 * CENTURY)
    }

    pub fn earlier(&mut self, now: u64) -> u64 {
        now.saturating_sub(self.pick(&[1, 800, MS, MS + 1, 2 * MS, 5_000 * MS, CENTURY]))
    }
}
