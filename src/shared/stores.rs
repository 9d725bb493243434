//! How each store becomes shared, and how it then gives claims.

use core::ops::Deref;
use core::time::Duration;
use std::sync::Arc;

use super::{Backend, Denied, RedisFailure, Shared, SharedClaim, SharedKey, Twin};
use crate::claim::{AnyClaim, Claim, Member, Remote};
use crate::clock::Clock;
use crate::config_error::{ConfigError, or_panic_owned};
use crate::refusal::Refusal;
use crate::rule::{Divisible, Pausing, Rule, Spending};
use crate::status::Status;
use crate::store::{
    HasKeys, Key, KeyHasher, KeyedStore, Limiter, Memory, Partition, Pass, Plain, Plan, Side, Spot, Visitor,
};

impl<R: Rule, C: Clock> Limiter<R, C> {
    /// Puts the limit on a backend. Servers that give it the same `name` share it.
    ///
    /// ```
    /// # use catraca::*;
    /// let busy = Limiter::new(InFlight::new(200)).shared("busy", &Backend::memory());
    /// ```
    ///
    /// # Panics
    /// Where [`try_shared`](Self::try_shared) fails.
    #[track_caller]
    pub fn shared(self, name: &str, backend: &Backend) -> Shared<Self> {
        or_panic_owned(self.try_shared(name, backend))
    }

    /// See [`shared`](Self::shared).
    ///
    /// ```
    /// # use catraca::*;
    /// assert!(Limiter::new(InFlight::new(200)).try_shared("no spaces", &Backend::memory()).is_err());
    /// ```
    ///
    /// # Errors
    /// Unless `name` is 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub fn try_shared(self, name: &str, backend: &Backend) -> Result<Shared<Self>, ConfigError> {
        Shared::new(self, name, backend)
    }
}

impl<K, R: Rule, C: Clock, H, M: Memory> KeyedStore<K, R, C, H, M> {
    /// Puts the limit on a backend. Servers that give it the same `name` share it.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// ```
    ///
    /// # Panics
    /// Where [`try_shared`](Self::try_shared) fails.
    #[track_caller]
    pub fn shared(self, name: &str, backend: &Backend) -> Shared<Self> {
        or_panic_owned(self.try_shared(name, backend))
    }

    /// See [`shared`](Self::shared).
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).try_shared("plan.v2", &Backend::memory())?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Unless `name` is 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub fn try_shared(self, name: &str, backend: &Backend) -> Result<Shared<Self>, ConfigError> {
        Shared::new(self, name, backend)
    }
}

impl<S: Plain<Rule: Divisible>> Partition<S> {
    /// Puts the limit on a backend. Servers that give it the same `name` share it.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// ```
    ///
    /// # Panics
    /// Where [`try_shared`](Self::try_shared) fails.
    #[track_caller]
    pub fn shared(self, name: &str, backend: &Backend) -> Shared<Self> {
        or_panic_owned(self.try_shared(name, backend))
    }

    /// See [`shared`](Self::shared).
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
    /// let queue = queue.try_shared("queue", &Backend::memory())?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Unless `name` is 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub fn try_shared(self, name: &str, backend: &Backend) -> Result<Shared<Self>, ConfigError> {
        Shared::new(self, name, backend)
    }
}

impl<R: Rule, C: Clock> Shared<Limiter<R, C>> {
    #[inline]
    fn claim(&self) -> SharedClaim<&Self> {
        SharedClaim::new(self, self.address(Spot::ONLY, ()))
    }

    /// A claim of `cost` units.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.cost(40).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn cost(&self, cost: u64) -> SharedClaim<&Self> {
        self.claim().cost(cost)
    }

    /// A claim on the same state, judged by another rule.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.rule(Budget::new(100 + 50)).cost(120).decide().await?; // with a top-up
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn rule(&self, rule: R) -> SharedClaim<&Self> {
        self.claim().rule(rule)
    }

    /// A claim whose permits keep the limit alive, and so can move to another task.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let busy = Arc::new(Limiter::new(InFlight::new(8)).shared("busy", &Backend::memory()));
    /// let slot = busy.owned().decide().await?;
    /// std::thread::spawn(move || drop(slot));
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned(self: &Arc<Self>) -> SharedClaim<Arc<Self>> {
        SharedClaim::new(Arc::clone(self), self.address(Spot::ONLY, ()))
    }

    /// Does not compile: it is here for its error, which says to use `decide`.
    #[doc(hidden)]
    pub fn try_acquire<'a, P>(&'a self) -> Result<P, Refusal>
    where
        &'a Self: Claim<Permit = P, Label = ()>,
    {
        Claim::try_acquire(&self)
    }

    /// The rule that judges this server's claims, unless they bring their own.
    ///
    /// ```
    /// # use catraca::*;
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// assert_eq!(plan.current_rule().limit(), 100);
    /// ```
    pub fn current_rule(&self) -> R {
        self.local.current_rule()
    }

    /// Changes this server's rule. On memory that carries the state over, as the local store's `set_rule` does. On
    /// Redis the state is left as it is, and judged as `.rule(rule)` would judge it.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.set_rule(Budget::new(500));
    /// assert_eq!(plan.remaining().await?, 500);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn set_rule(&self, rule: R) {
        #[cfg(feature = "redis")]
        self.remote.iter().for_each(|remote| remote.doubt_all());
        self.local.set_rule(rule);
    }

    /// See [`SharedClaim::check`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.check().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn check(&self) -> Result<(), Denied> {
        self.claim().check().await
    }

    /// See [`SharedClaim::remaining`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// assert_eq!(plan.remaining().await?, 100);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn remaining(&self) -> Result<u64, RedisFailure> {
        self.claim().remaining().await
    }

    /// See [`SharedClaim::decide_up_to`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// assert_eq!(plan.decide_up_to(250).await?.0, 100);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn decide_up_to(&self, most: u64) -> Result<(u64, R::Permit<&Self>), Denied> {
        self.claim().decide_up_to(most).await
    }

    /// See [`SharedClaim::status`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.decide().await?;
    /// assert_eq!(plan.status().remaining, 99);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn status(&self) -> Status {
        self.claim().status()
    }

    /// See [`SharedClaim::restore`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.restore(Status::new(100, 60, None), Duration::ZERO).await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn restore(&self, status: Status, elapsed: Duration) -> Result<(), RedisFailure> {
        self.claim().restore(status, elapsed).await
    }

    /// See [`SharedClaim::reset`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.reset().await?; // a new cycle, for every server
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn reset(&self) -> Result<(), RedisFailure> {
        self.claim().reset().await
    }
}

impl<R: Pausing, C: Clock> Shared<Limiter<R, C>> {
    /// See [`SharedClaim::trip`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let upstream = Limiter::new(Breaker::new(5, Duration::from_secs(30))).shared("upstream", &Backend::memory());
    /// upstream.trip().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn trip(&self) -> Result<(), RedisFailure> {
        self.claim().trip().await
    }

    /// See [`SharedClaim::trip_for`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let upstream = Limiter::new(Breaker::new(5, Duration::from_secs(30))).shared("upstream", &Backend::memory());
    /// upstream.trip_for(Duration::from_secs(90)).await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn trip_for(&self, time: Duration) -> Result<(), RedisFailure> {
        self.claim().trip_for(time).await
    }
}

impl<R: Spending, C: Clock> Shared<Limiter<R, C>> {
    /// See [`SharedClaim::spent`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.cost(40).decide().await?;
    /// assert_eq!(plan.spent().await?, 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn spent(&self) -> Result<u64, RedisFailure> {
        self.claim().spent().await
    }

    /// See [`SharedClaim::set_spent`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plan = Limiter::new(Budget::new(100)).shared("plan", &Backend::memory());
    /// plan.set_spent(40).await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As there.
    pub async fn set_spent(&self, spent: u64) -> Result<(), RedisFailure> {
        self.claim().set_spent(spent).await
    }
}

impl<'a, R: Rule, C: Clock> AnyClaim for &'a Shared<Limiter<R, C>> {
    type Permit = R::Permit<&'a Shared<Limiter<R, C>>>;
    type Label = ();
    type Place = Remote;
    type Plan = Option<Twin<Plan>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        self.claim().look(pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal> {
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

impl<'a, R: Rule, C: Clock> AnyClaim for &'a Arc<Shared<Limiter<R, C>>> {
    type Permit = R::Permit<&'a Shared<Limiter<R, C>>>;
    type Label = ();
    type Place = Remote;
    type Plan = Option<Twin<Plan>>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        self.claim().look(pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal> {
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

/// A shared table, or one side of a shared keyed partition, before a key is named.
#[derive(Clone, Copy, Debug)]
pub struct SharedKeys<P, A = Spot> {
    store: P,
    side: A,
}

impl<S: HasKeys<Address = A>, P: Clone + Deref<Target = Shared<S>>, A: Copy> SharedKeys<P, A> {
    /// A claim of cost 1 on this key.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let queues = queues.shared("queue", &Backend::memory());
    /// let _reply = queues.part().key(7).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, key: impl Key<S::Key> + SharedKey) -> SharedClaim<P> {
        SharedClaim::new(
            self.store.clone(),
            self.store.address(self.store.local.address(self.side, &key), key),
        )
    }
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> Shared<KeyedStore<K, R, C, H, M>> {
    /// A claim of cost 1 on this key. It does not borrow the key.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, key: impl Key<K> + SharedKey) -> SharedClaim<&Self> {
        SharedKeys { store: self, side: Spot::ONLY }.key(key)
    }

    /// Gives claims whose permits keep the limit alive, and so can move to another task.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let busy = Arc::new(Keyed::<u64, _>::new(InFlight::new(4), 1_000).shared("busy", &Backend::memory()));
    /// let slot = busy.owned().key(7).decide().await?;
    /// std::thread::spawn(move || drop(slot));
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned(self: &Arc<Self>) -> SharedKeys<Arc<Self>> {
        SharedKeys { store: Arc::clone(self), side: Spot::ONLY }
    }

    /// The rule that judges this server's claims, unless they bring their own.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// assert_eq!(plans.current_rule().limit(), 100);
    /// ```
    pub fn current_rule(&self) -> R {
        self.local.current_rule()
    }

    /// Changes this server's rule. On memory that carries the state over, as the local store's `set_rule` does. On
    /// Redis the state is left as it is, and judged as `.rule(rule)` would judge it.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.set_rule(Budget::new(500));
    /// ```
    pub fn set_rule(&self, rule: R) {
        #[cfg(feature = "redis")]
        self.remote.iter().for_each(|remote| remote.doubt_all());
        self.local.set_rule(rule);
    }
}

impl<R: Divisible, S: Plain<Rule = R>> Shared<Partition<S>> {
    /// The rule that judges this server's claims, unless they bring their own.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// assert_eq!(queue.current_rule().slots(), 200);
    /// ```
    pub fn current_rule(&self) -> R {
        self.local.current_rule()
    }

    /// Changes this server's rule. On memory that carries the state over, as the local store's `set_rule` does. On
    /// Redis the state is left as it is, and judged as `.rule(rule)` would judge it.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// queue.set_rule(InFlight::new(500))?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the share of the rule comes to nothing.
    pub fn set_rule(&self, rule: R) -> Result<(), ConfigError> {
        #[cfg(feature = "redis")]
        self.remote.iter().for_each(|remote| remote.doubt_all());
        self.local.set_rule(rule)
    }
}

impl<R: Divisible, C: Clock> Shared<Partition<Limiter<R, C>>> {
    /// See [`Partition`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// assert_eq!(queue.part().remaining().await?, 20);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn part(&self) -> SharedClaim<&Self> {
        SharedClaim::new(self, self.address(Side::PART, ()))
    }

    /// See [`Partition`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// assert_eq!(queue.whole().remaining().await?, 200);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn whole(&self) -> SharedClaim<&Self> {
        SharedClaim::new(self, self.address(Side::WHOLE, ()))
    }

    /// [`part`](Self::part), with permits that keep the limit alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// let _reply = Arc::new(queue).owned_part().decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned_part(self: &Arc<Self>) -> SharedClaim<Arc<Self>> {
        SharedClaim::new(Arc::clone(self), self.address(Side::PART, ()))
    }

    /// [`whole`](Self::whole), with permits that keep the limit alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10)).shared("queue", &Backend::memory());
    /// let _send = Arc::new(queue).owned_whole().decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned_whole(self: &Arc<Self>) -> SharedClaim<Arc<Self>> {
        SharedClaim::new(Arc::clone(self), self.address(Side::WHOLE, ()))
    }
}

impl<K, R: Divisible, C: Clock, H: KeyHasher, M: Memory> Shared<Partition<KeyedStore<K, R, C, H, M>>> {
    /// See [`Partition`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let queues = queues.shared("queue", &Backend::memory());
    /// assert_eq!(queues.part().key(7).remaining().await?, 20);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn part(&self) -> SharedKeys<&Self, Side> {
        SharedKeys { store: self, side: Side::PART }
    }

    /// See [`Partition`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let queues = queues.shared("queue", &Backend::memory());
    /// assert_eq!(queues.whole().key(7).remaining().await?, 200);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn whole(&self) -> SharedKeys<&Self, Side> {
        SharedKeys { store: self, side: Side::WHOLE }
    }

    /// [`part`](Self::part), with permits that keep the limit alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let queues = queues.shared("queue", &Backend::memory());
    /// let _reply = Arc::new(queues).owned_part().key(7).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned_part(self: &Arc<Self>) -> SharedKeys<Arc<Self>, Side> {
        SharedKeys { store: Arc::clone(self), side: Side::PART }
    }

    /// [`whole`](Self::whole), with permits that keep the limit alive.
    ///
    /// ```
    /// # use {catraca::*, std::sync::Arc};
    /// # smol::block_on(async {
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let queues = queues.shared("queue", &Backend::memory());
    /// let _send = Arc::new(queues).owned_whole().key(7).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn owned_whole(self: &Arc<Self>) -> SharedKeys<Arc<Self>, Side> {
        SharedKeys { store: Arc::clone(self), side: Side::WHOLE }
    }
}
