use core::fmt;

use super::table::Table;
use super::{KeyedStore, Limiter, Memory, Store};
use crate::atomic::AtomicU64;
use crate::rule::Divisible;
use crate::{Clock, ConfigError, FixedWindow, Gcra, InFlight, Share};

/// A store with a ceiling for one kind of traffic. `part()` is capped at the share and is charged to the
/// whole as well; `whole()` may use all that the part leaves.
///
/// ```
/// use catraca::*;
///
/// static QUEUE: Partition<Limiter<InFlight>> = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
///
/// let _replies = QUEUE.part().cost(20).try_acquire()?;
/// assert!(QUEUE.part().check().unwrap_err().is_share());
/// assert_eq!(QUEUE.whole().remaining(), 180);
/// # Ok::<(), Refusal>(())
/// ```
pub struct Partition<S: Store> {
    pub(crate) whole: S,
    share: Share,
    part_rule: S::Rule,
    part_words: S::Words,
}

// One for each rule, since a `const fn` cannot call a trait's method.
macro_rules! const_partition {
    ($($rule:ty),+) => {$(
        impl<C: Clock> Limiter<$rule, C> {
            /// Adds a ceiling of `share` for the [partition](Partition)'s `part()`.
            ///
            /// # Panics
            /// Where [`try_partition`](Self::try_partition) fails.
            #[track_caller]
            pub const fn partition(self, share: Share) -> Partition<Self> {
                Partition { part_rule: self.rule.share(share), part_words: AtomicU64::new(0), share, whole: self }
            }
        }

        impl<K, C: Clock, H, const N: usize> super::StaticKeyed<K, $rule, N, C, H> {
            /// Adds a ceiling of `share` for each key, and doubles the memory.
            ///
            /// # Panics
            /// Where [`try_partition`](Self::try_partition) fails.
            #[track_caller]
            pub const fn partition(self, share: Share) -> Partition<Self> {
                let part_words = Table::new(super::memory::Inline::new());
                Partition { part_rule: self.rule.share(share), part_words, share, whole: self }
            }
        }
    )+};
}
const_partition!(Gcra, FixedWindow, InFlight);

impl<R: Divisible, C: Clock> Limiter<R, C> {
    /// Adds a ceiling of `share` for the [partition](Partition)'s `part()`.
    ///
    /// # Errors
    /// If the share of the rule comes to nothing.
    pub fn try_partition(self, share: Share) -> Result<Partition<Self>, ConfigError> {
        Ok(Partition {
            part_rule: self.rule.part(share)?,
            part_words: AtomicU64::default(),
            share,
            whole: self,
        })
    }
}

impl<K, R: Divisible, C: Clock, H, M: Memory> KeyedStore<K, R, C, H, M> {
    /// Adds a ceiling of `share` for each key, and doubles the memory.
    ///
    /// # Errors
    /// If the share of the rule comes to nothing, or the memory cannot be had.
    pub fn try_partition(self, share: Share) -> Result<Partition<Self>, ConfigError> {
        let part_rule = self.rule.part(share)?;
        Ok(Partition { part_rule, part_words: self.table.empty_twin()?, share, whole: self })
    }
}

#[cfg(feature = "alloc")]
impl<K, R: Divisible, C: Clock, H> super::Keyed<K, R, C, H> {
    /// Adds a ceiling of `share` for each key, and doubles the memory.
    ///
    /// # Panics
    /// Where [`try_partition`](Self::try_partition) fails.
    #[track_caller]
    pub fn partition(self, share: Share) -> Partition<Self> {
        super::keyed::or_panic(self.try_partition(share))
    }
}

impl<S: Store<Rule: Divisible>> Store for Partition<S> {
    type Rule = S::Rule;
    type Clock = S::Clock;
    type Words = S::Words;

    fn rule(&self) -> &S::Rule {
        self.whole.rule()
    }

    fn clock(&self) -> &S::Clock {
        self.whole.clock()
    }

    fn words(&self) -> &S::Words {
        self.whole.words()
    }

    fn part(&self) -> Option<(&S::Rule, &S::Words)> {
        Some((&self.part_rule, &self.part_words))
    }

    fn share_of(&self, rule: S::Rule) -> Option<S::Rule> {
        rule.part(self.share).ok()
    }
}

impl<S: Store + fmt::Debug> fmt::Debug for Partition<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition")
            .field("whole", &self.whole)
            .field("share", &self.share)
            .finish_non_exhaustive()
    }
}
