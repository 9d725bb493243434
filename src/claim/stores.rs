//! How each store gives claims.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
use alloc::sync::Arc;
use core::ops::Deref;

use super::{Awaited, Claim, StoreClaim, verbs};
use crate::clock::Reading;
use crate::rule::Divisible;
use crate::store::{Handle, Memory};
use crate::{Breaker, Budget, Clock, Key, KeyHasher, KeyedStore, Limiter, Partition, Refusal, Rule};

impl<R: Rule, C: Clock> Limiter<R, C> {
    #[inline]
    fn claim(&self) -> StoreClaim<&Self> {
        StoreClaim::new(self, 0, false)
    }

    verbs!(StoreClaim<&Self>, |limiter| &limiter.claim());

    /// A claim of `cost` units. See [`StoreClaim::cost`].
    #[inline]
    pub fn cost(&self, cost: u64) -> StoreClaim<&Self> {
        self.claim().cost(cost)
    }

    /// A claim on the same state, judged by another rule. See [`StoreClaim::rule`].
    #[inline]
    pub fn rule(&self, rule: R) -> StoreClaim<&Self> {
        self.claim().rule(rule)
    }

    /// Makes the state fresh, and starts a budget's next cycle. In-flight slots stay held.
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
        StoreClaim::new(Arc::clone(self), 0, false)
    }
}

// A limiter's word always exists, so what may need a slot on a key cannot fail here.
impl<C: Clock> Limiter<Breaker, C> {
    /// Starts the pause now. A pause that is running starts over.
    pub fn trip(&self) {
        let _ = self.claim().trip();
    }
}

impl<C: Clock> Limiter<Budget, C> {
    /// The units charged in this cycle.
    pub fn spent(&self) -> u64 {
        self.claim().spent()
    }

    /// Sets the units charged in this cycle. See [`StoreClaim::set_spent`].
    pub fn set_spent(&self, spent: u64) {
        let _ = self.claim().set_spent(spent);
    }
}

/// Makes a type a claim that stands for another.
macro_rules! stands_for {
    ([$($generics:tt)+] $type:ty => $claim:ty, |$this:ident| $as_claim:expr) => {
        impl<'a, $($generics)+> Claim for &'a $type {
            type Permit = <$claim as Claim>::Permit;
            type Label = <$claim as Claim>::Label;
            type Plan = <$claim as Claim>::Plan;

            #[inline(always)]
            fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal<Self::Label>> {
                let $this = *self;
                <$claim>::look($as_claim, shared)
            }

            #[inline(always)]
            fn commit(&self, plan: Self::Plan) -> Result<Self::Permit, Refusal<Self::Label>> {
                let $this = *self;
                <$claim>::commit($as_claim, plan)
            }

            fn room(&self, shared: &mut Reading) -> u64 {
                let $this = *self;
                <$claim>::room($as_claim, shared)
            }

            fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
                let $this = *self;
                <$claim>::each_word($as_claim, visit);
            }
        }
    };
}
stands_for!([T: Claim] T => T, |claim| claim);
stands_for!([R: Rule, C: Clock] Limiter<R, C> => StoreClaim<&'a Limiter<R, C>>, |limiter| &limiter.claim());
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
stands_for!([R: Rule, C: Clock] Arc<Limiter<R, C>> => StoreClaim<&'a Limiter<R, C>>, |limiter| &limiter.claim());

/// A keyed store, or one side of a keyed partition, before a key is named.
#[derive(Clone, Copy, Debug)]
pub struct Keys<P> {
    store: P,
    part: bool,
}

/// A store whose words are found by key.
pub trait HasKeys {
    type Key;

    fn hash_of(&self, key: impl Key<Self::Key>) -> u64;
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> HasKeys for KeyedStore<K, R, C, H, M> {
    type Key = K;

    #[inline(always)]
    fn hash_of(&self, key: impl Key<K>) -> u64 {
        self.hash(key)
    }
}

impl<S: HasKeys + crate::store::Store> HasKeys for Partition<S> {
    type Key = S::Key;

    #[inline(always)]
    fn hash_of(&self, key: impl Key<S::Key>) -> u64 {
        self.whole.hash_of(key)
    }
}

impl<S: HasKeys, P: Handle + Deref<Target = S>> Keys<P> {
    /// A claim of cost 1 on this key.
    #[inline(always)]
    pub fn key(&self, key: impl Key<S::Key>) -> StoreClaim<P> {
        StoreClaim::new(self.store.clone(), self.store.hash_of(key), self.part)
    }
}

impl<K, R: Rule, C: Clock, H: KeyHasher, M: Memory> KeyedStore<K, R, C, H, M> {
    /// A claim of cost 1 on this key. It keeps the key's hash, and does not borrow the key.
    #[inline(always)]
    pub fn key(&self, key: impl Key<K>) -> StoreClaim<&Self> {
        StoreClaim::new(self, self.hash(key), false)
    }

    /// Forgets a key's state, which frees its slot, and tells whether there was any to forget.
    /// A key with in-flight slots held stays until they are dropped.
    pub fn remove(&self, key: impl Key<K>) -> bool {
        self.key(key).clear()
    }

    /// Gives claims whose permits keep the table alive, and so can move to another thread or task.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn owned(self: &Arc<Self>) -> Keys<Arc<Self>> {
        Keys { store: Arc::clone(self), part: false }
    }
}

macro_rules! sides {
    ($side:ident, $new:expr) => {
        /// The traffic that is capped at the share, and charged to the whole as well.
        #[inline]
        pub fn part(&self) -> $side<&Self> {
            $new(self, true)
        }

        /// All other traffic.
        #[inline]
        pub fn whole(&self) -> $side<&Self> {
            $new(self, false)
        }

        /// [`part`](Self::part), with permits that keep the partition alive.
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        pub fn owned_part(self: &Arc<Self>) -> $side<Arc<Self>> {
            $new(Arc::clone(self), true)
        }

        /// [`whole`](Self::whole), with permits that keep the partition alive.
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        pub fn owned_whole(self: &Arc<Self>) -> $side<Arc<Self>> {
            $new(Arc::clone(self), false)
        }
    };
}

impl<R: Divisible, C: Clock> Partition<Limiter<R, C>> {
    sides!(StoreClaim, |store, part| StoreClaim::new(store, 0, part));
}

impl<K, R: Divisible, C: Clock, H: KeyHasher, M: Memory> Partition<KeyedStore<K, R, C, H, M>> {
    sides!(Keys, |store, part| Keys { store, part });

    /// See [`KeyedStore::remove`].
    pub fn remove(&self, key: impl Key<K>) -> bool {
        self.whole().key(key).clear()
    }

    /// The whole's [`live_keys`](KeyedStore::live_keys).
    pub fn live_keys(&self) -> usize {
        self.whole.live_keys()
    }
}
