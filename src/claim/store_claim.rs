use core::fmt;
use core::time::Duration;

use super::permit::Charge;
use super::{AnyClaim, Claim, Here, Member};
use crate::clock::nanos;
use crate::refusal::Refusal;
use crate::rule::{CENTURY, Pausing, Rule, Saved, Spending};
use crate::status::Status;
use crate::store::{Handle, LocalStore, Pass, Store, Terms, Visitor};

/// A claim on one store: perhaps with a key, a cost, another rule, or a partition's share.
///
/// `P` is how it holds the store: `&Limiter<Gcra>`, say, or `Arc<Keyed<String, InFlight>>`.
#[must_use = "a claim does nothing until it is acquired"]
pub struct StoreClaim<P: Handle> {
    pub(crate) store: P,
    pub(crate) address: <P::Target as Store>::Address,
    pub(crate) terms: Terms<P::Rule>,
}

impl<P: Handle> StoreClaim<P> {
    #[inline]
    pub(crate) fn new(store: P, address: <P::Target as Store>::Address) -> Self {
        Self { store, address, terms: Terms { cost: 1, rule: None } }
    }

    /// Asks for `cost` units in place of 1. A cost of 0 always passes, and changes nothing.
    ///
    /// ```
    /// # use catraca::*;
    /// let rows: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// rows.key(7).cost(40).try_acquire()?;
    /// assert_eq!(rows.key(7).remaining(), 60);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[inline]
    pub fn cost(self, cost: u64) -> Self {
        Self { terms: Terms { cost, ..self.terms }, ..self }
    }

    /// Judges the same state by another rule: counts stay, a bucket keeps its time until full, and a window or
    /// a pause its end. On a partition's `part()`, `rule` is the whole's.
    ///
    /// ```
    /// # use catraca::*;
    /// const PRO: Budget = Budget::new(5_000);
    /// let plans: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// plans.key(7).cost(100).try_acquire()?;
    /// assert_eq!(plans.key(7).rule(PRO).remaining(), 4_900);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    #[inline]
    pub fn rule(self, rule: P::Rule) -> Self {
        Self { terms: Terms { rule: Some(rule), ..self.terms }, ..self }
    }

    /// Starts fetching the key's state into the processor's cache, and changes nothing. In a table too large for that
    /// cache, claims that are all made and prefetched before any is decided wait for memory together.
    ///
    /// ```
    /// use catraca::*;
    ///
    /// let senders: Keyed<u32, Gcra> = Keyed::new(Gcra::new(Rate::per_second(10), 1), 1_000_000);
    /// let claims = [7, 8, 7].map(|sender| senders.key(sender));
    /// claims.iter().for_each(StoreClaim::prefetch);
    /// assert_eq!(claims.map(|claim| claim.try_acquire().is_ok()), [true, true, false]);
    /// ```
    #[inline]
    pub fn prefetch(&self) {
        self.store.prefetch(self.address);
    }

    /// Charges the claim if it passes now.
    ///
    /// ```
    /// # use catraca::*;
    /// let logins: Keyed<String, _> = Keyed::new(FixedWindow::new(Rate::per_hour(1)), 1_000);
    /// assert_eq!(["ana", "bia", "ana"].map(|name| logins.key(name).try_acquire().is_ok()), [true, true, false]);
    /// ```
    ///
    /// # Errors
    /// A refusal, which charges nothing.
    #[doc(alias("check", "check_n", "check_key", "check_key_n"))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_acquire(&self) -> Result<<P::Rule as Rule>::Permit<P>, Refusal> {
        Claim::try_acquire(self)
    }

    /// Charges nothing, and so limits nothing: it only tells whether the claim would pass now. The call that
    /// limits, as governor's `check` does, is [`try_acquire`](Self::try_acquire).
    ///
    /// ```
    /// # use catraca::*;
    /// let rows: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// rows.key(7).cost(100).check()?;
    /// assert_eq!(rows.key(7).spent(), 0);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The refusal that `try_acquire` would give.
    #[inline]
    pub fn check(&self) -> Result<(), Refusal> {
        Claim::check(self)
    }

    /// The largest cost that would pass now.
    ///
    /// ```
    /// # use catraca::*;
    /// let rows: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// assert_eq!(rows.key(7).remaining(), 100);
    /// ```
    #[inline]
    pub fn remaining(&self) -> u64 {
        Claim::remaining(self)
    }

    /// Charges as many units as there are, from 1 to `most`, in place of the claim's cost, and tells how many.
    ///
    /// ```
    /// use catraca::*;
    ///
    /// let rows: Keyed<u64, Budget> = Keyed::new(Budget::new(30), 100);
    /// let (granted, _permit) = rows.key(7).try_acquire_up_to(100)?;
    /// assert_eq!(granted, 30);
    /// # Ok::<(), Refusal>(())
    /// ```
    ///
    /// # Errors
    /// The refusal of one unit.
    pub fn try_acquire_up_to(&self, most: u64) -> Result<(u64, <Self as AnyClaim>::Permit), Refusal> {
        Claim::try_acquire_up_to(self, most)
    }

    /// Charges a cost that is known only afterwards, whether or not there is room. See [`AnyClaim::charge`].
    ///
    /// ```
    /// use catraca::*;
    ///
    /// let plan = Limiter::new(Budget::new(100));
    /// plan.cost(250).charge()?;
    /// assert_eq!((plan.remaining(), plan.spent()), (0, 250));
    /// # Ok::<(), Refusal>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn charge(&self) -> Result<(), Refusal> {
        AnyClaim::charge(self)
    }

    /// Where the limit stands. It only reads.
    ///
    /// ```
    /// # use catraca::*;
    /// let rows: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// rows.key(7).cost(40).try_acquire()?;
    /// assert_eq!(rows.key(7).status(), Status::new(100, 60, None));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn status(&self) -> Status {
        self.store.status(self.address, self.terms.rule, &mut Pass::default())
    }

    /// Brings back a [`status`](Self::status) that was read `elapsed` ago, as after a restart or a deep sleep.
    ///
    /// Where the state is stricter already, it stays. In-flight slots are not brought back. On a partition, each
    /// side is saved and restored by itself.
    ///
    /// ```
    /// use catraca::*;
    /// use core::time::Duration;
    ///
    /// let new = || Limiter::with_clock(Gcra::new(Rate::per_minute(60), 60), ManualClock::new());
    /// let (before, after) = (new(), new());
    /// before.cost(60).try_acquire()?;
    /// after.restore(before.status(), Duration::from_secs(10))?;
    /// assert_eq!(after.remaining(), 10);
    /// # Ok::<(), Refusal>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn restore(&self, status: Status, elapsed: Duration) -> Result<(), Refusal>
    where
        P::Target: LocalStore,
    {
        self.store.force(self.address, self.terms.rule, |rule, word, now| {
            let now = now();
            rule.restore(word, Saved::new(rule, status, elapsed, now), now)
        })
    }

    /// Makes the state fresh, and starts a budget's next cycle. In-flight slots stay held.
    /// On a partition, `part()` resets the part alone and `whole()` resets both.
    ///
    /// ```
    /// # use catraca::*;
    /// let logins: Keyed<String, _> = Keyed::new(FixedWindow::new(Rate::per_hour(5)), 1_000);
    /// logins.key("ana").try_acquire()?;
    /// logins.key("ana").reset(); // she got her password right
    /// assert_eq!(logins.key("ana").remaining(), 5);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn reset(&self)
    where
        P::Target: LocalStore,
    {
        self.store.clear(self.address);
    }

    /// `commit`, before the charge becomes its rule's kind of permit.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take(&self, plan: <Self as AnyClaim>::Plan) -> Result<Charge<P>, Refusal> {
        let record = match plan {
            Some(plan) => Some(self.store.commit(self.address, self.terms, plan)?),
            None => None,
        };
        Ok(Charge { claim: self.clone(), record })
    }
}

impl<P: Handle<Rule: Pausing, Target: LocalStore>> StoreClaim<P> {
    /// Starts the pause now. A pause that is running starts over.
    ///
    /// ```
    /// # use {catraca::*, std::time::Duration};
    /// let hosts: Keyed<String, _> = Keyed::new(Breaker::new(5, Duration::from_secs(30)), 100);
    /// hosts.key("api").trip()?;
    /// assert_eq!(hosts.key("api").check().unwrap_err().reason(), Reason::Paused);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn trip(&self) -> Result<(), Refusal> {
        self.store.force(self.address, self.terms.rule, |rule, word, now| rule.pausing().trip(word, now()))
    }

    /// Pauses for at least `time`, as a `Retry-After` asks, and at most a century. A pause that is running is never
    /// shortened.
    ///
    /// ```
    /// use catraca::*;
    /// use core::time::Duration;
    ///
    /// let hosts = Keyed::<String, _, _>::with_clock(Breaker::new(5, Duration::from_secs(1)), 100, ManualClock::new());
    /// hosts.key("api").trip_for(Duration::from_secs(90))?;
    /// assert_eq!(hosts.key("api").check().unwrap_err().retry_after_secs(), Some(90));
    /// # Ok::<(), Refusal>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn trip_for(&self, time: Duration) -> Result<(), Refusal> {
        let nanos = nanos(time).min(CENTURY);
        self.store.force(self.address, self.terms.rule, |rule, word, now| {
            rule.pausing().trip_for(word, nanos, now())
        })
    }
}

impl<P: Handle<Rule: Spending, Target: LocalStore>> StoreClaim<P> {
    /// The units charged in this cycle.
    ///
    /// ```
    /// # use catraca::*;
    /// let plans: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// plans.key(7).cost(40).try_acquire()?;
    /// assert_eq!(plans.key(7).spent(), 40);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn spent(&self) -> u64 {
        if self.store.has_word(self.address) { self.status().used() } else { 0 }
    }

    /// Sets the units charged in this cycle, to restore a saved figure. One that would exhaust
    /// any rule is kept as 10¹³, or by a `Cycle` as 1.04 × 10¹².
    ///
    /// ```
    /// # use catraca::*;
    /// let plans: Keyed<u64, Budget> = Keyed::new(Budget::new(100), 1_000);
    /// plans.key(7).set_spent(40)?;
    /// assert_eq!(plans.key(7).remaining(), 60);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn set_spent(&self, spent: u64) -> Result<(), Refusal> {
        self.store.force(self.address, self.terms.rule, |rule, word, now| rule.with_spent(word, spent, now))
    }
}

impl<P: Handle> AnyClaim for StoreClaim<P> {
    type Permit = <P::Rule as Rule>::Permit<P>;
    type Label = ();
    type Place = Here;
    /// `None` for a cost of 0, which the store is never asked about.
    type Plan = Option<<P::Target as Store>::Plan>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        if self.terms.cost == 0 {
            Ok(None)
        } else {
            Ok(Some(self.store.look(self.address, self.terms, pass)?))
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal> {
        Ok(self.take(plan)?.into())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copied(&self) -> impl AnyClaim<Label = ()> {
        StoreClaim { store: &*self.store, address: self.address, terms: self.terms }
    }

    fn charge(&self) -> Result<(), Refusal> {
        if self.terms.cost == 0 || !P::Rule::IS_METERED {
            Ok(())
        } else {
            self.store.owe(self.address, self.terms)
        }
    }

    fn statuses(&self, pass: &mut Pass, visit: &mut dyn FnMut((), Member<'_>)) {
        let status = self.store.status(self.address, self.terms.rule, pass);
        let words = &|visit: &mut Visitor<'_>| _ = self.store.each_word(self.address, self.terms, visit);
        visit((), Member { status, reason: P::Rule::REASON, words });
    }

    #[inline]
    fn with_cost(&self, cost: u64) -> impl AnyClaim<Permit = Self::Permit, Label = ()> {
        self.clone().cost(cost)
    }

    fn room(&self, pass: &mut Pass) -> u64 {
        self.store.room(self.address, self.terms.rule, pass)
    }

    #[inline]
    fn each_word(&self, visit: &mut Visitor<'_>) -> Option<Refusal> {
        if self.terms.cost == 0 { None } else { self.store.each_word(self.address, self.terms, visit) }
    }
}

impl<P: Handle> Clone for StoreClaim<P> {
    #[inline]
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), ..*self }
    }
}

impl<P: Handle + Copy> Copy for StoreClaim<P> {}

impl<P: Handle> fmt::Debug for StoreClaim<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Terms { cost, rule } = &self.terms;
        f.debug_struct("StoreClaim").field("cost", cost).field("rule", rule).finish_non_exhaustive()
    }
}
