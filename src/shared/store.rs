//! A local store on a backend. On memory every step is the local store's. On Redis the local store is this
//! server's memory of what Redis said, and the steps that involve Redis are `RemoteLimit`'s.

use core::fmt;

use super::{Backend, OnFailure, SharedKey, is_name};
use crate::config_error::{ConfigError, require};
use crate::refusal::Refusal;
use crate::rule::End;
use crate::seal::Sealed;
use crate::status::Status;
use crate::store::{Pass, Store, Terms, Visitor};
#[cfg(feature = "redis")]
use {
    crate::cpu::rarely,
    crate::redis::{Boxed, Entries, Names, RemoteLimit},
    crate::refusal::Reason,
    std::sync::Arc,
};

/// A limit on a [`Backend`]: a [`Limiter`](crate::Limiter), a table or a partition, after `.shared(…)`.
///
/// It gives claims as the local store does, and [`decide`](super::Decide::decide) is their verb.
///
/// ```
/// use catraca::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn core::error::Error>> {
/// static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(200));
///
/// let backend = Backend::open("memory")?;
/// let sends: Shared<Keyed<(String, u64), Gcra>> =
///     Keyed::new(Gcra::new(Rate::per_second(64), 64), 1_000).shared("sends", &backend).on_failure(OnFailure::Local);
///
/// let (_, _slot) = all((sends.key(("acme", 5511)), &BUSY)).decide().await?;
/// # Ok(())
/// # }
/// ```
pub struct Shared<S> {
    pub(super) local: S,
    on_failure: OnFailure,
    #[cfg(feature = "redis")]
    pub(super) remote: Option<Arc<RemoteLimit>>,
}

/// An address in the local store, with the key's names on Redis.
#[derive(Clone, Copy, Debug)]
pub struct SharedAddress<A> {
    pub(super) local: A,
    #[cfg(feature = "redis")]
    pub(super) names: Names,
}

/// A plan or a record in the local store, on Redis, or both.
#[derive(Debug)]
pub struct Twin<T> {
    local: Option<T>,
    #[cfg(feature = "redis")]
    remote: Boxed<Entries, false>,
}

impl<T> Twin<T> {
    #[inline]
    fn local(local: T) -> Self {
        Self {
            local: Some(local),
            #[cfg(feature = "redis")]
            remote: Boxed::EMPTY,
        }
    }
}

impl<S: Store> Shared<S> {
    pub(super) fn new(local: S, name: &str, _backend: &Backend) -> Result<Self, ConfigError> {
        require!(is_name(name), "the limit's name must be 1 to 64 ASCII letters, digits, `-`, `_` or `.`");
        Ok(Self {
            local,
            on_failure: OnFailure::Refuse,
            #[cfg(feature = "redis")]
            remote: _backend.redis.as_ref().map(|redis| Arc::new(RemoteLimit::new(redis.clone(), name))),
        })
    }

    /// Sets what this limit does when Redis gives no decision. The default is to refuse.
    ///
    /// ```
    /// # use catraca::*;
    /// # let backend = Backend::memory();
    /// let busy = Limiter::new(InFlight::new(200)).shared("busy", &backend).on_failure(OnFailure::Local);
    /// ```
    #[must_use]
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn address(&self, local: S::Address, _key: impl SharedKey) -> SharedAddress<S::Address> {
        SharedAddress {
            local,
            #[cfg(feature = "redis")]
            names: match &self.remote {
                Some(remote) => rarely(move || remote.names(&_key)),
                None => Names::default(),
            },
        }
    }

    #[inline]
    fn is_remote(&self) -> bool {
        #[cfg(feature = "redis")]
        return self.remote.is_some();
        #[cfg(not(feature = "redis"))]
        false
    }
}

impl<S> Sealed for Shared<S> {}

impl<S: Store> Store for Shared<S> {
    type Rule = S::Rule;
    type Address = SharedAddress<S::Address>;
    type Plan = Twin<S::Plan>;
    type Record = Twin<S::Record>;

    #[inline]
    fn prefetch(&self, at: Self::Address) {
        self.local.prefetch(at.local);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, at: Self::Address, terms: Terms<S::Rule>, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            let Some(mut round) = pass.round.take() else {
                pass.lacks_round = true;
                return Err(Refusal::untimed(Reason::Rate));
            };
            let on_failure = self.on_failure;
            let (round, looked) = rarely(move || {
                let looked = remote.look(&self.local, (at.local, at.names), terms, on_failure, &mut round);
                (round, looked)
            });
            pass.round = Some(round);
            return looked.map(|(local, remote)| Twin { local, remote });
        }
        Ok(Twin::local(self.local.look(at.local, terms, pass)?))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(
        &self,
        at: Self::Address,
        terms: Terms<S::Rule>,
        plan: Self::Plan,
    ) -> Result<Self::Record, Refusal> {
        let local = match plan.local {
            Some(plan) => self.local.commit(at.local, terms, plan).map(Some),
            None => Ok(None),
        };
        #[cfg(feature = "redis")]
        let mut remote = plan.remote;
        #[cfg(feature = "redis")]
        let local = match remote.get() {
            Some(entries) if !entries.is_decided_locally => local.or(Ok(None)),
            _ => local,
        };
        Ok(Twin {
            local: local?,
            #[cfg(feature = "redis")]
            remote,
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end(&self, at: Self::Address, terms: Terms<S::Rule>, record: Self::Record, end: End) {
        #[cfg(feature = "redis")]
        if let (Some(entries), Some(remote)) = ({ record.remote }.take(), &self.remote) {
            rarely(move || remote.end(&self.local, (at.local, at.names), terms, &entries, end));
        }
        if let Some(record) = record.local {
            self.local.end(at.local, terms, record, end);
        }
    }

    /// The local store is charged on Redis too, for a fallback to go on from.
    fn owe(&self, at: Self::Address, terms: Terms<S::Rule>) -> Result<(), Refusal> {
        let locally = self.local.owe(at.local, terms);
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            remote.owe(&self.local, (at.local, at.names), terms);
            return Ok(());
        }
        locally
    }

    fn status(&self, at: Self::Address, rule: Option<S::Rule>, pass: &mut Pass) -> Status {
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            return remote.status(&self.local, at.local, rule);
        }
        self.local.status(at.local, rule, pass)
    }

    fn room(&self, at: Self::Address, rule: Option<S::Rule>, pass: &mut Pass) -> u64 {
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            pass.lacks_round |= pass.round.is_none();
            let room = |round| remote.room(&self.local, (at.local, at.names), rule, round);
            return pass.round.as_deref_mut().map_or(0, room);
        }
        self.local.room(at.local, rule, pass)
    }

    /// On Redis, a word that is named twice is found by the round that asks about it.
    #[inline]
    fn each_word(
        &self,
        at: Self::Address,
        terms: Terms<S::Rule>,
        visit: &mut Visitor<'_>,
    ) -> Option<Refusal> {
        if self.is_remote() && !visit.wants_remembered() {
            None
        } else {
            self.local.each_word(at.local, terms, visit)
        }
    }
}

impl<S: fmt::Debug> fmt::Debug for Shared<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shared = f.debug_struct("Shared");
        shared.field("local", &self.local).field("on_failure", &self.on_failure).finish_non_exhaustive()
    }
}
