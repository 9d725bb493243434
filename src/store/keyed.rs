use core::fmt;
use core::marker::PhantomData;

use super::hasher::{KeyHasher, Seed, spread};
use super::key::Key;
use super::memory::{Inline, Memory};
use super::state::State;
use super::table::{Table, with_a_tag};
use super::words::{Spot, Words};
use super::{HasKeys, Plain};
use crate::clock::{Clock, DefaultClock};
use crate::rule::Rule;
use crate::seal::Sealed;
#[cfg(feature = "alloc")]
use {
    super::memory::Heap,
    crate::config_error::{ConfigError, or_panic_owned},
};

/// One limit for each key, in a table of fixed size on the heap. Its methods are [`KeyedStore`]'s.
///
/// It takes at most 36 bytes for each key of its capacity (320 for a sliding window), needs no sweeper, and never
/// forgets a live key.
///
/// ```
/// use catraca::*;
///
/// let callers: Keyed<String, Gcra> = Keyed::new(Gcra::new(Rate::per_minute(1), 1), 100_000);
/// callers.key("ana").try_acquire()?;
/// callers.key("bia").try_acquire()?;
/// assert!(callers.key("ana").try_acquire().is_err());
/// assert_eq!(callers.live_keys(), 2);
/// # Ok::<(), Refusal>(())
/// ```
#[cfg(feature = "alloc")]
pub type Keyed<K, R, C = DefaultClock, H = Seed> = KeyedStore<K, R, C, H, Heap<<R as Rule>::Ring>>;

/// One limit for each of `N` live keys, in a table with no heap. Its methods are [`KeyedStore`]'s.
///
/// ```
/// use catraca::*;
///
/// static PORTS: StaticKeyed<u8, InFlight, 16> = StaticKeyed::new(InFlight::new(2), Seed::new(0x5eed));
///
/// let _slot = PORTS.key(3).try_acquire()?;
/// assert_eq!(PORTS.key(3).remaining(), 1);
/// # Ok::<(), Refusal>(())
/// ```
pub type StaticKeyed<K, R, const N: usize, C = DefaultClock, H = Seed> =
    KeyedStore<K, R, C, H, Inline<N, <R as Rule>::Ring>>;

/// The type behind `Keyed` and [`StaticKeyed`], which differ only in where their memory is.
pub struct KeyedStore<K, R: Rule, C, H, M> {
    pub(super) state: State<R, Table<M>>,
    hasher: H,
    clock: C,
    keys: PhantomData<fn(K)>,
}

#[cfg(feature = "std")]
impl<K, R: Rule> Keyed<K, R> {
    /// A table for `capacity` live keys, on the default clock.
    ///
    /// ```
    /// # use catraca::*;
    /// let callers: Keyed<String, Gcra> = Keyed::new(Gcra::new(Rate::per_second(10), 20), 100_000);
    /// ```
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub fn new(rule: R, capacity: usize) -> Self {
        Self::with_clock(rule, capacity, DefaultClock)
    }

    /// A table for `capacity` live keys, on the default clock.
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Keyed::<u64, _>::try_new(Budget::new(100), 0).is_err());
    /// ```
    ///
    /// # Errors
    /// As [`try_with_hasher`](Self::try_with_hasher).
    pub fn try_new(rule: R, capacity: usize) -> Result<Self, ConfigError> {
        Self::try_with_hasher(rule, capacity, DefaultClock, Seed::random())
    }
}

#[cfg(feature = "std")]
impl<K, R: Rule, C> Keyed<K, R, C> {
    /// A table for `capacity` live keys, on `clock`.
    ///
    /// ```
    /// # use catraca::*;
    /// let clock = ManualClock::new();
    /// let logins = Keyed::<String, _, _>::with_clock(FixedWindow::new(Rate::per_hour(5)), 1_000, &clock);
    /// ```
    ///
    /// # Panics
    /// Where [`try_with_hasher`](Self::try_with_hasher) fails.
    #[track_caller]
    pub fn with_clock(rule: R, capacity: usize, clock: C) -> Self {
        Self::with_hasher(rule, capacity, clock, Seed::random())
    }
}

#[cfg(feature = "alloc")]
impl<K, R: Rule, C, H: KeyHasher> Keyed<K, R, C, H> {
    /// A table for `capacity` live keys, on `clock`, with a [`Seed`] or a hasher of your own.
    ///
    /// ```
    /// # use catraca::*;
    /// let sip_hash = std::hash::RandomState::new();
    /// let plans = Keyed::<String, _, _, _>::with_hasher(Budget::new(100), 1_000, DefaultClock, sip_hash);
    /// ```
    ///
    /// # Panics
    /// Where [`try_with_hasher`](Self::try_with_hasher) fails.
    #[track_caller]
    pub fn with_hasher(rule: R, capacity: usize, clock: C, hasher: H) -> Self {
        or_panic_owned(Self::try_with_hasher(rule, capacity, clock, hasher))
    }

    /// A table for `capacity` live keys, on `clock`, with a [`Seed`] or a hasher of your own.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::try_with_hasher(Budget::new(100), 1_000, DefaultClock, Seed::random())?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Unless `capacity` is from 1 to 10⁹, and its memory can be had.
    pub fn try_with_hasher(rule: R, capacity: usize, clock: C, hasher: H) -> Result<Self, ConfigError> {
        Ok(Self {
            state: State::new(rule, Table::new(Heap::for_keys(capacity)?)),
            hasher,
            clock,
            keys: PhantomData,
        })
    }
}

impl<K, R: Rule, H: KeyHasher, const N: usize> StaticKeyed<K, R, N, DefaultClock, H> {
    /// An empty table on the default clock, with a [`Seed`] or a hasher of your own.
    ///
    /// ```
    /// # use catraca::*;
    /// static PORTS: StaticKeyed<u8, InFlight, 16> = StaticKeyed::new(InFlight::new(2), Seed::new(0x5eed));
    /// ```
    pub const fn new(rule: R, hasher: H) -> Self {
        Self::with_clock(rule, DefaultClock, hasher)
    }
}

impl<K, R: Rule, C, H: KeyHasher, const N: usize> StaticKeyed<K, R, N, C, H> {
    /// An empty table on `clock`, with a [`Seed`] or a hasher of your own.
    ///
    /// ```
    /// # use catraca::*;
    /// static CLOCK: ManualClock = ManualClock::new();
    /// static ALARMS: StaticKeyed<u8, Gcra, 16, &ManualClock> =
    ///     StaticKeyed::with_clock(Gcra::new(Rate::per_minute(1), 3), &CLOCK, Seed::new(0x5eed));
    /// ```
    pub const fn with_clock(rule: R, clock: C, hasher: H) -> Self {
        Self { state: State::new(rule, Table::new(Inline::new())), hasher, clock, keys: PhantomData }
    }
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> KeyedStore<K, R, C, H, M> {
    /// Lets at most so many wait for each key at a time. One more gets [`WaitError::Crowded`](crate::WaitError) at once.
    /// Without `std` nobody stands in line, and this does nothing.
    ///
    /// ```
    /// # use catraca::*;
    /// let hosts = Keyed::<String, _>::new(InFlight::new(4), 1_000).max_waiters(100);
    /// ```
    #[must_use]
    pub const fn max_waiters(mut self, waiters: u32) -> Self {
        self.state.max_waiters = waiters;
        self
    }

    /// The keys whose state the table must keep now. It reads every slot, so it is for a dashboard and
    /// not for each request.
    ///
    /// ```
    /// # use catraca::*;
    /// let busy = Keyed::<u64, _>::new(InFlight::new(4), 1_000);
    /// let slot = busy.key(7).try_acquire()?;
    /// assert_eq!(busy.live_keys(), 1);
    /// drop(slot);
    /// assert_eq!(busy.live_keys(), 0);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn live_keys(&self) -> usize {
        self.state.words.count(self.state.idle_test(&self.clock))
    }

    /// The rule that judges a claim that brings none of its own.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Keyed::<u64, _>::new(Budget::new(100), 1_000).current_rule().limit(), 100);
    /// ```
    pub fn current_rule(&self) -> R {
        self.state.rule()
    }

    /// Changes the rule for every key, as [`Limiter::set_rule`](super::Limiter::set_rule) does for one limit.
    ///
    /// Except for a cap or a budget, it visits every slot before it returns. Decisions go on meanwhile.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000);
    /// plans.key(7).cost(40).try_acquire()?;
    /// plans.set_rule(Budget::new(500));
    /// assert_eq!(plans.key(7).remaining(), 460);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn set_rule(&self, rule: R) {
        self.state.set_rule(rule, &self.clock);
    }

    /// Resets every key. It visits every slot, and decisions go on meanwhile. In-flight slots stay held.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000);
    /// plans.key(7).cost(40).try_acquire()?;
    /// plans.reset_all();
    /// assert_eq!(plans.key(7).spent(), 0);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn reset_all(&self) {
        self.state.reset_all(&self.clock);
    }
}

impl<K, R: Rule, C, H, M> Sealed for KeyedStore<K, R, C, H, M> {}

impl<K, R: Rule, C: Clock, H, M: Memory> Plain for KeyedStore<K, R, C, H, M> {
    type Rule = R;
    type Clock = C;
    type Words = Table<M>;

    #[inline]
    fn parts(&self) -> (&State<R, Table<M>>, &C) {
        (&self.state, &self.clock)
    }
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> HasKeys for KeyedStore<K, R, C, H, M> {
    type Key = K;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn address(&self, _: Spot, key: &impl Key<K>) -> Spot {
        self.state.words.spot(with_a_tag(spread(self.hasher.hash_key(key))))
    }
}

impl<K, R: Rule, C, H, M> fmt::Debug for KeyedStore<K, R, C, H, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed").field("rule", &self.state.rule()).finish_non_exhaustive()
    }
}
