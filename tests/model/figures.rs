//! The figures of a timeline. proptest makes and shrinks them, and the fuzzers make them from bytes.

pub const MS: u64 = 1_000_000;
pub const DAY: u64 = 86_400_000 * MS;
pub const CENTURY: u64 = 36_600 * DAY;

/// A count or a length, leaning towards the small and the extreme.
#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Figure {
    #[cfg_attr(test, proptest(weight = 5))]
    UpTo6(u8),
    UpTo1000(u16),
    Any(u64),
    Most,
}

impl Figure {
    /// From 1 to `most`.
    pub fn up_to(self, most: u64) -> u64 {
        match self {
            Self::UpTo6(figure) => 1 + u64::from(figure) % most.min(6),
            Self::UpTo1000(figure) => 1 + u64::from(figure) % most.min(1_000),
            Self::Any(figure) => 1 + figure % most,
            Self::Most => most,
        }
    }
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Cost {
    #[cfg_attr(test, proptest(weight = 6))]
    One,
    UpTo4(u8),
    #[cfg_attr(test, proptest(weight = 2))]
    AllThatRemains,
    HalfThatRemains,
    OneTooMany,
    Any(Figure),
}

impl Cost {
    pub fn given(self, remaining: u64) -> u64 {
        match self {
            Self::One => 1,
            Self::UpTo4(cost) => u64::from(cost % 5),
            Self::AllThatRemains => remaining,
            Self::HalfThatRemains => remaining / 2,
            Self::OneTooMany => remaining.saturating_add(1),
            Self::Any(cost) => cost.up_to(u64::MAX),
        }
    }
}

/// A step of the clock.
#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum Gap {
    #[cfg_attr(test, proptest(weight = 3))]
    TheLastWait,
    #[cfg_attr(test, proptest(weight = 3))]
    ANanoLess,
    #[cfg_attr(test, proptest(weight = 2))]
    HalfTheLastWait,
    #[cfg_attr(test, proptest(weight = 2))]
    UpTo3Nanos(u8),
    #[cfg_attr(test, proptest(weight = 3))]
    UpTo3Millis(u8),
    Within2Millis(u32),
    WithinADay(Figure),
    WithinACentury(Figure),
}

impl Gap {
    /// The next time on a timeline whose last refusal had this `wait`.
    pub fn after(self, now: u64, wait: u64) -> u64 {
        let gap = match self {
            Self::TheLastWait => wait,
            Self::ANanoLess => wait.saturating_sub(1),
            Self::HalfTheLastWait => wait / 2,
            Self::UpTo3Nanos(nanos) => 1 + u64::from(nanos % 3),
            Self::UpTo3Millis(millis) => (1 + u64::from(millis % 3)) * MS,
            Self::Within2Millis(nanos) => u64::from(nanos) % (2 * MS),
            Self::WithinADay(nanos) => nanos.up_to(DAY),
            Self::WithinACentury(nanos) => nanos.up_to(CENTURY),
        };
        now.saturating_add(gap).min(2 * CENTURY)
    }
}

/// How far a faulty clock goes back.
pub fn earlier(now: u64, choice: u8) -> u64 {
    now.saturating_sub(pick(&[1, 800, MS, MS + 1, 2 * MS, 5_000 * MS, CENTURY], choice))
}

pub fn pick<T: Copy>(choices: &[T], choice: u8) -> T {
    choices[usize::from(choice) % choices.len()]
}
