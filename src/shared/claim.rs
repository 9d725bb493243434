use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use super::{Decide, Denied, RedisFailure, Shared, SharedAddress};
use crate::claim::{AnyClaim, Claim, Member, Remote, StoreClaim};
use crate::refusal::Refusal;
use crate::rule::{Pausing, Rule, Spending};
use crate::status::Status;
use crate::store::{Handle, LocalStore, Pass, Store, Visitor};
#[cfg(feature = "redis")]
use crate::{
    clock::nanos,
    redis::{Asking, Operation},
    rule::CENTURY,
    store::Terms,
};

/// A claim on a [`Shared`] store: perhaps with a key, a cost, another rule, or a partition's share.
///
/// Its verb is [`decide`](Decide::decide). Whatever else must ask Redis is async too.
#[must_use = "a claim does nothing until it is decided"]
pub struct SharedClaim<P: Handle>(StoreClaim<P>);

impl<P: Handle> SharedClaim<P> {
    #[inline]
    pub(super) fn new(store: P, address: <P::Target as Store>::Address) -> Self {
        Self(StoreClaim::new(store, address))
    }

    /// See [`StoreClaim::cost`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).cost(40).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn cost(self, cost: u64) -> Self {
        Self(self.0.cost(cost))
    }

    /// See [`StoreClaim::rule`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).rule(Budget::new(5_000)).cost(400).decide().await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn rule(self, rule: P::Rule) -> Self {
        Self(self.0.rule(rule))
    }

    /// See [`StoreClaim::prefetch`]. It asks nothing of Redis.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// let claims = [7, 8, 9].map(|tenant| plans.key(tenant));
    /// claims.iter().for_each(|claim| claim.prefetch());
    /// ```
    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch();
    }

    /// Does not compile: it is here for its error, which says to use `decide`.
    #[doc(hidden)]
    pub fn try_acquire<T>(&self) -> Result<T, Refusal>
    where
        Self: Claim<Permit = T, Label = ()>,
    {
        Claim::try_acquire(self)
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits is [`decide`](Decide::decide).
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// assert!(plans.key(7).cost(101).check().await.is_err());
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// The refusal that `decide` would give, or a failure of Redis.
    pub async fn check(&self) -> Result<(), Denied> {
        self.check_shared().await
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// assert_eq!(plans.key(7).remaining().await?, 100);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn remaining(&self) -> Result<u64, RedisFailure> {
        self.remaining_shared().await
    }

    /// [`StoreClaim::try_acquire_up_to`], for a shared claim. On Redis it is one call, for at most 2⁵³ − 1 units.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// assert_eq!(plans.key(7).decide_up_to(250).await?.0, 100);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// The refusal of one unit, or a failure of Redis.
    #[cfg_attr(not(feature = "redis"), allow(clippy::unused_async))]
    pub async fn decide_up_to(self, most: u64) -> Result<(u64, <Self as AnyClaim>::Permit), Denied> {
        let one = self.cost(most.min(1));
        #[cfg(feature = "redis")]
        if Pass::meets_redis(|pass| drop(one.look(pass))) {
            let mut asking = Asking::new(one);
            asking.units = Some(most);
            let permit = core::future::poll_fn(|context| asking.poll(context)).await?;
            return Ok((asking.units.unwrap_or(most), permit));
        }
        Ok(one.0.try_acquire_up_to(most)?)
    }

    /// Charges a cost that is known only afterwards. See [`AnyClaim::charge`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).cost(250).charge()?;
    /// assert_eq!(plans.key(7).spent().await?, 250);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// On memory, a full table.
    pub fn charge(&self) -> Result<(), Refusal> {
        self.0.charge()
    }

    /// Where the limit stands, by what Redis said in its last reply. It makes no call.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).decide().await?;
    /// assert_eq!(plans.key(7).status().remaining, 99);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    pub fn status(&self) -> Status {
        self.0.status()
    }
}

#[cfg_attr(not(feature = "redis"), allow(clippy::unused_async))]
impl<S: LocalStore, P: Clone + Deref<Target = Shared<S>>> SharedClaim<P> {
    /// The same claim on the local store.
    fn local(&self) -> StoreClaim<&S> {
        let SharedAddress { local, .. } = self.0.address;
        StoreClaim { store: &self.0.store.local, address: local, terms: self.0.terms }
    }

    /// Runs an operation on Redis, if that is the backend, and gives the status that it left.
    #[cfg(feature = "redis")]
    async fn run(&self, operation: Operation, cost: u64) -> Option<Result<Status, RedisFailure>> {
        let (shared, at, terms) = (&*self.0.store, self.0.address, Terms { cost, ..self.0.terms });
        Some(shared.remote.as_ref()?.run(operation, &shared.local, (at.local, at.names), terms).await)
    }

    /// See [`StoreClaim::reset`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).decide().await?;
    /// plans.key(7).reset().await?;
    /// assert_eq!(plans.key(7).spent().await?, 0);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn reset(&self) -> Result<(), RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::Reset, 1).await {
            return result.map(drop);
        }
        self.local().reset();
        Ok(())
    }

    /// See [`StoreClaim::restore`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).restore(Status::new(100, 60, None), Duration::ZERO).await?;
    /// assert_eq!(plans.key(7).spent().await?, 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis, or on memory a full table.
    pub async fn restore(&self, status: Status, elapsed: Duration) -> Result<(), RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::Restore(status, elapsed), 1).await {
            return result.map(drop);
        }
        self.local().restore(status, elapsed).map_err(|_| RedisFailure::TableFull)
    }
}

#[cfg_attr(not(feature = "redis"), allow(clippy::unused_async))]
impl<S: LocalStore<Rule: Pausing>, P: Clone + Deref<Target = Shared<S>>> SharedClaim<P> {
    /// See [`StoreClaim::trip`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let rule = Breaker::new(5, Duration::from_secs(30));
    /// let hosts = Keyed::<String, _>::new(rule, 100).shared("hosts", &Backend::memory());
    /// hosts.key("api").trip().await?;
    /// assert!(hosts.key("api").check().await.is_err());
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis, or on memory a full table.
    pub async fn trip(&self) -> Result<(), RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::Trip, 1).await {
            return result.map(drop);
        }
        self.local().trip().map_err(|_| RedisFailure::TableFull)
    }

    /// See [`StoreClaim::trip_for`].
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// # smol::block_on(async {
    /// let rule = Breaker::new(5, Duration::from_secs(30));
    /// let hosts = Keyed::<String, _>::new(rule, 100).shared("hosts", &Backend::memory());
    /// hosts.key("api").trip_for(Duration::from_secs(90)).await?;
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis, or on memory a full table.
    pub async fn trip_for(&self, time: Duration) -> Result<(), RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::TripFor, nanos(time).min(CENTURY).div_ceil(1_000)).await {
            return result.map(drop);
        }
        self.local().trip_for(time).map_err(|_| RedisFailure::TableFull)
    }
}

#[cfg_attr(not(feature = "redis"), allow(clippy::unused_async))]
impl<S: LocalStore<Rule: Spending>, P: Clone + Deref<Target = Shared<S>>> SharedClaim<P> {
    /// The units charged in this cycle.
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).cost(40).decide().await?;
    /// assert_eq!(plans.key(7).spent().await?, 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn spent(&self) -> Result<u64, RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::Read, 1).await {
            return result.map(Status::used);
        }
        Ok(self.local().spent())
    }

    /// See [`StoreClaim::set_spent`].
    ///
    /// ```
    /// # use catraca::*;
    /// # smol::block_on(async {
    /// let plans = Keyed::<u64, _>::new(Budget::new(100), 1_000).shared("plan", &Backend::memory());
    /// plans.key(7).set_spent(40).await?;
    /// assert_eq!(plans.key(7).remaining().await?, 60);
    /// # Ok::<(), Box<dyn core::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// A failure of Redis, or on memory a full table.
    pub async fn set_spent(&self, spent: u64) -> Result<(), RedisFailure> {
        #[cfg(feature = "redis")]
        if let Some(result) = self.run(Operation::Set, spent).await {
            return result.map(drop);
        }
        self.local().set_spent(spent).map_err(|_| RedisFailure::TableFull)
    }
}

impl<P: Handle> AnyClaim for SharedClaim<P> {
    type Permit = <P::Rule as Rule>::Permit<P>;
    type Label = ();
    type Place = Remote;
    type Plan = <StoreClaim<P> as AnyClaim>::Plan;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        self.0.look(pass)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal> {
        self.0.commit(plan)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl AnyClaim<Label = ()> {
        self.0.copied()
    }

    fn charge(&self) -> Result<(), Refusal> {
        self.0.charge()
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut((), Member<'_>)) {
        self.0.statuses(pass, visit);
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = ()> {
        self.clone().cost(cost)
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.0.room(pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal> {
        self.0.each_word(visit)
    }
}

impl<P: Handle> Clone for SharedClaim<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Handle + Copy> Copy for SharedClaim<P> {}

impl<P: Handle> fmt::Debug for SharedClaim<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedClaim").field(&self.0).finish()
    }
}
