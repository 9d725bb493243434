//! Figures from bytes, for the checks of parsers, which also read those bytes as text.

use arbitrary::Unstructured;

use super::figures::Figure;

pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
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
        self.0.arbitrary::<Figure>().unwrap().up_to(most)
    }
}
