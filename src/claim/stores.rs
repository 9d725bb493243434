//! How each store gives claims.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
use alloc::sync::Arc;
use core::time::Duration;

use super::{AnyClaim, Claim, Here, Member, StoreClaim};
use crate::clock::Clock;
use crate::refusal::Refusal;
use crate::rule::{Divisible, Pausing, Rule, Spending};
use crate::status::Status;
use crate::store::{
    Handle, HasKeys, Key, KeyHasher, KeyedStore, Limiter, LocalStore, Memory, Partition, Pass, Plan, Side,
    Spot, Visitor,
};

impl<R: Rule, C: Clock> Limiter<R, C> {
    #[inline]
    fn claim(&self) -> StoreClaim<&Self> {
        StoreClaim::new(self, Spot::ONLY)
    }

    /// Charges the claim if it passes now.
    ///
    /// ```
    /// # use catraca::*;
    /// let sends = Limiter::new(Gcra::new(Rate::per_hour(10), 1));
    /// assert!(sends.try_acquire().is_ok());
    /// assert!(sends.try_acquire().is_err());
    /// ```
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[doc(alias("check", "check_n", "check_key", "check_key_n"))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_acquire(&self) -> Result<R::Permit<&Self>, Refusal> {
        Claim::try_acquire(&self.claim())
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// ```
    /// # use catraca::*;
    /// let sends = Limiter::new(Gcra::new(Rate::per_hour(10), 1));
    /// assert!(sends.check().is_ok() && sends.check().is_ok());
    /// ```
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    pub fn check(&self) -> Result<(), Refusal> {
        Claim::check(&self.claim())
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Limiter::new(Gcra::new(Rate::per_second(10), 20)).remaining(), 20);
    /// ```
    #[inline]
    pub fn remaining(&self) -> u64 {
        Claim::remaining(&self.claim())
    }

    /// Charges as many units as there are, from 1 to `most`. See [`StoreClaim::try_acquire_up_to`].
    ///
    /// ```
    /// # use catraca::*;
    /// assert_eq!(Limiter::new(Budget::new(30)).try_acquire_up_to(100)?.0, 30);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The refusal of one unit.
    pub fn try_acquire_up_to(&self, most: u64) -> Result<(u64, R::Permit<&Self>), Refusal> {
        self.claim().try_acquire_up_to(most)
    }

    /// Where the limit stands. It only reads.
    ///
    /// ```
    /// # use catraca::*;
    /// let busy = Limiter::new(InFlight::new(8));
    /// let _slot = busy.try_acquire()?;
    /// assert_eq!((busy.status().limit, busy.status().remaining), (8, 7));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn status(&self) -> Status {
        self.claim().status()
    }

    /// Brings back a status that was read `elapsed` ago. See [`StoreClaim::restore`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// let plan = Limiter::new(Budget::new(100));
    /// plan.restore(Status::new(100, 60, None), Duration::ZERO)?;
    /// assert_eq!(plan.spent(), 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// None: only a table can be full. The type is the same, so that one line restores any claim.
    pub fn restore(&self, status: Status, elapsed: Duration) -> Result<(), Refusal> {
        self.claim().restore(status, elapsed)
    }

    /// A claim of `cost` units. See [`StoreClaim::cost`].
    ///
    /// ```
    /// # use catraca::*;
    /// let bytes = Limiter::new(Gcra::new(Rate::per_second(1 << 20), 64 << 10));
    /// bytes.cost(1_500).try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[inline]
    pub fn cost(&self, cost: u64) -> StoreClaim<&Self> {
        self.claim().cost(cost)
    }

    /// A claim on the same state, judged by another rule. See [`StoreClaim::rule`].
    ///
    /// ```
    /// # use catraca::*;
    /// let busy = Limiter::new(InFlight::new(200));
    /// let _background = busy.rule(InFlight::new(150)).try_acquire()?; // leaves 50 slots for the rest
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[inline]
    pub fn rule(&self, rule: R) -> StoreClaim<&Self> {
        self.claim().rule(rule)
    }

    /// Makes the state fresh, and starts a budget's next cycle. In-flight slots stay held.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(100));
    /// plan.cost(100).try_acquire()?;
    /// plan.reset();
    /// assert_eq!(plan.remaining(), 100);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn reset(&self) {
        self.claim().reset();
    }

    /// A claim whose permits keep the limiter alive, and so can move to another thread or task.
    ///
    /// ```
    /// use catraca::*;
    /// use std::sync::Arc;
    ///
    /// let busy = Arc::new(Limiter::new(InFlight::new(1)));
    /// let slot = busy.owned().try_acquire()?;
    /// std::thread::spawn(move || drop(slot)).join().unwrap();
    /// assert_eq!(busy.remaining(), 1);
    /// # Ok::<(), Refusal>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned(self: &Arc<Self>) -> StoreClaim<Arc<Self>> {
        StoreClaim::new(Arc::clone(self), Spot::ONLY)
    }
}

// A limiter's word always exists, so what may need a slot on a key cannot fail here.
impl<R: Pausing, C: Clock> Limiter<R, C> {
    /// Starts the pause now. A pause that is running starts over.
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// let upstream = Limiter::new(Breaker::new(5, Duration::from_secs(30)));
    /// upstream.trip();
    /// assert!(upstream.check().is_err());
    /// ```
    pub fn trip(&self) {
        let _ = self.claim().trip();
    }

    /// Pauses for at least `time`. See [`StoreClaim::trip_for`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// let upstream = Limiter::with_clock(Breaker::new(5, Duration::from_secs(1)), ManualClock::new());
    /// upstream.trip_for(Duration::from_secs(90));
    /// assert_eq!(upstream.check().unwrap_err().retry_after_secs(), Some(90));
    /// ```
    pub fn trip_for(&self, time: Duration) {
        let _ = self.claim().trip_for(time);
    }
}

impl<R: Spending, C: Clock> Limiter<R, C> {
    /// The units charged in this cycle.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(100));
    /// plan.cost(40).try_acquire()?;
    /// assert_eq!(plan.spent(), 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn spent(&self) -> u64 {
        self.claim().spent()
    }

    /// Sets the units charged in this cycle. See [`StoreClaim::set_spent`].
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(100));
    /// plan.set_spent(40);
    /// assert_eq!(plan.remaining(), 60);
    /// ```
    pub fn set_spent(&self, spent: u64) {
        let _ = self.claim().set_spent(spent);
    }
}

impl<'a, R: Rule, C: Clock> AnyClaim for &'a Limiter<R, C> {
    type Permit = R::Permit<&'a Limiter<R, C>>;
    type Label = ();
    type Place = Here;
    type Plan = Option<Plan>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Option<Plan>, Refusal> {
        self.claim().look(pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Option<Plan>) -> Result<Self::Permit, Refusal> {
        self.claim().commit(plan)
    }

    #[inline]
    fn copied(&self) -> impl AnyClaim<Label = ()> {
        *self
    }

    fn charge(&self) -> Result<(), Refusal> {
        self.claim().charge()
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut((), Member<'_>)) {
        self.claim().statuses(pass, visit);
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = ()> {
        self.claim().cost(cost)
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.claim().room(pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal> {
        self.claim().each_word(visit)
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<'a, R: Rule, C: Clock> AnyClaim for &'a Arc<Limiter<R, C>> {
    type Permit = R::Permit<&'a Limiter<R, C>>;
    type Label = ();
    type Place = Here;
    type Plan = Option<Plan>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Option<Plan>, Refusal> {
        self.claim().look(pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Option<Plan>) -> Result<Self::Permit, Refusal> {
        self.claim().commit(plan)
    }

    #[inline]
    fn copied(&self) -> impl AnyClaim<Label = ()> {
        *self
    }

    fn charge(&self) -> Result<(), Refusal> {
        self.claim().charge()
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut((), Member<'_>)) {
        self.claim().statuses(pass, visit);
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = ()> {
        self.claim().cost(cost)
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.claim().room(pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal> {
        self.claim().each_word(visit)
    }
}

/// A keyed store, or one side of a keyed partition, before a key is named.
#[derive(Clone, Copy, Debug)]
pub struct Keys<P, A = Spot> {
    store: P,
    side: A,
}

impl<P: Handle<Target: HasKeys<Address = A>>, A: Copy> Keys<P, A> {
    /// A claim of cost 1 on this key.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let busy = Arc::new(Keyed::<String, _>::new(InFlight::new(4), 1_000));
    /// let _slot = busy.owned().key("ana").try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, key: impl Key<<P::Target as HasKeys>::Key>) -> StoreClaim<P> {
        StoreClaim::new(self.store.clone(), self.store.address(self.side, &key))
    }
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> KeyedStore<K, R, C, H, M> {
    /// A claim of cost 1 on this key. It keeps the key's hash, and does not borrow the key.
    ///
    /// ```
    /// # use catraca::*;
    /// let sends: Keyed<(String, u64), _> = Keyed::new(Gcra::new(Rate::per_second(10), 20), 1_000);
    /// sends.key(("acme", 5511)).try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, key: impl Key<K>) -> StoreClaim<&Self> {
        StoreClaim::new(self, self.address(Spot::ONLY, &key))
    }

    /// Forgets a key's state, which frees its slot, and tells whether there was any to forget.
    /// A key with in-flight slots held stays until they are dropped.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// plans.key(7).try_acquire()?;
    /// assert!(plans.remove(7) && !plans.remove(7));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn remove(&self, key: impl Key<K>) -> bool {
        self.clear(self.address(Spot::ONLY, &key))
    }

    /// Gives claims whose permits keep the table alive, and so can move to another thread or task.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let busy = Arc::new(Keyed::<u64, _>::new(InFlight::new(4), 1_000));
    /// let slot = busy.owned().key(7).try_acquire()?;
    /// std::thread::spawn(move || drop(slot));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned(self: &Arc<Self>) -> Keys<Arc<Self>> {
        Keys { store: Arc::clone(self), side: Spot::ONLY }
    }
}

impl<R: Divisible, C: Clock> Partition<Limiter<R, C>> {
    /// The traffic that is capped at the share, and charged to the whole as well.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
    /// assert_eq!(queue.part().remaining(), 20);
    /// ```
    #[inline]
    pub fn part(&self) -> StoreClaim<&Self> {
        StoreClaim::new(self, Side::PART)
    }

    /// All other traffic.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
    /// let _reply = queue.part().try_acquire()?;
    /// assert_eq!(queue.whole().remaining(), 199);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[inline]
    pub fn whole(&self) -> StoreClaim<&Self> {
        StoreClaim::new(self, Side::WHOLE)
    }

    /// [`part`](Self::part), with permits that keep the partition alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let queue = Arc::new(Limiter::new(InFlight::new(200)).partition(Share::percent(10)));
    /// let reply = queue.owned_part().try_acquire()?;
    /// std::thread::spawn(move || drop(reply));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned_part(self: &Arc<Self>) -> StoreClaim<Arc<Self>> {
        StoreClaim::new(Arc::clone(self), Side::PART)
    }

    /// [`whole`](Self::whole), with permits that keep the partition alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let queue = Arc::new(Limiter::new(InFlight::new(200)).partition(Share::percent(10)));
    /// let send = queue.owned_whole().try_acquire()?;
    /// std::thread::spawn(move || drop(send));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned_whole(self: &Arc<Self>) -> StoreClaim<Arc<Self>> {
        StoreClaim::new(Arc::clone(self), Side::WHOLE)
    }
}

impl<K, R: Divisible, C: Clock, H: KeyHasher, M: Memory> Partition<KeyedStore<K, R, C, H, M>> {
    /// The traffic that is capped at the share, and charged to the whole as well.
    ///
    /// ```
    /// # use catraca::*;
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// assert_eq!(queues.part().key(7).remaining(), 20);
    /// ```
    #[inline]
    pub fn part(&self) -> Keys<&Self, Side> {
        Keys { store: self, side: Side::PART }
    }

    /// All other traffic.
    ///
    /// ```
    /// # use catraca::*;
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// assert_eq!(queues.whole().key(7).remaining(), 200);
    /// ```
    #[inline]
    pub fn whole(&self) -> Keys<&Self, Side> {
        Keys { store: self, side: Side::WHOLE }
    }

    /// [`part`](Self::part), with permits that keep the partition alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let queues = Arc::new(Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10)));
    /// let _reply = queues.owned_part().key(7).try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned_part(self: &Arc<Self>) -> Keys<Arc<Self>, Side> {
        Keys { store: Arc::clone(self), side: Side::PART }
    }

    /// [`whole`](Self::whole), with permits that keep the partition alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// let queues = Arc::new(Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10)));
    /// let _send = queues.owned_whole().key(7).try_acquire()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned_whole(self: &Arc<Self>) -> Keys<Arc<Self>, Side> {
        Keys { store: Arc::clone(self), side: Side::WHOLE }
    }

    /// See [`KeyedStore::remove`].
    ///
    /// ```
    /// # use catraca::*;
    /// let routes = Keyed::<u64, _>::new(FixedWindow::new(Rate::per_hour(20)), 1_000).partition(Share::percent(10));
    /// routes.part().key(7).try_acquire()?;
    /// assert!(routes.remove(7));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn remove(&self, key: impl Key<K>) -> bool {
        self.clear(self.address(Side::WHOLE, &key))
    }
}
