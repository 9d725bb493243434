//! Limits in Redis, and claims on them.

use std::vec::Vec;

use super::RedisKey;
use super::key::{KeyDigest, digest, is_name};
use super::member::{AnyRule, Member};
use crate::config_error::{or_panic, require};
use crate::{ConfigError, FixedWindow, Gcra, InFlight, Share};

/// A rule, and the name that its state has in Redis. It holds no connection, so it can be a `const`.
#[derive(Clone, Copy, Debug)]
pub struct RedisLimit<R> {
    name: &'static str,
    rule: R,
    /// A partition's share, and whether this is its part.
    share: Option<(Share, bool)>,
}

impl<R: Copy + Into<AnyRule>> RedisLimit<R> {
    /// A limit with this name.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub const fn new(name: &'static str, rule: R) -> Self {
        or_panic(Self::try_new(name, rule))
    }

    /// A limit with this name.
    ///
    /// # Errors
    /// Unless `name` is 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub const fn try_new(name: &'static str, rule: R) -> Result<Self, ConfigError> {
        require!(is_name(name), "the limit's name must be 1 to 64 ASCII letters, digits, `-`, `_` or `.`");
        Ok(Self { name, rule, share: None })
    }

    /// A claim of cost 1 on this key. `()` is one limit for the whole scope.
    pub fn key(&self, key: impl RedisKey) -> RedisClaim<R> {
        RedisClaim { limit: *self, key: digest(&key), cost: 1, label: () }
    }
}

/// A [`RedisLimit`] with a ceiling for one kind of traffic, as a [`Partition`](crate::Partition) is.
#[derive(Clone, Copy, Debug)]
pub struct RedisPartition<R>(RedisLimit<R>, Share);

macro_rules! partition {
    ($($rule:ty),+) => {$(
        impl RedisLimit<$rule> {
            /// Adds a ceiling of `share` for each key.
            ///
            /// # Panics
            /// Where [`try_partition`](Self::try_partition) fails.
            #[track_caller]
            pub const fn partition(self, share: Share) -> RedisPartition<$rule> {
                or_panic(self.try_partition(share))
            }

            /// Adds a ceiling of `share` for each key.
            ///
            /// # Errors
            /// If the share of the rule comes to nothing.
            pub const fn try_partition(self, share: Share) -> Result<RedisPartition<$rule>, ConfigError> {
                match self.rule.try_share(share) {
                    Ok(_) => Ok(RedisPartition(self, share)),
                    Err(error) => Err(error),
                }
            }
        }
    )+};
}
partition!(Gcra, FixedWindow, InFlight);

impl<R: Copy> RedisPartition<R> {
    /// The traffic that is capped at the share, and charged to the whole as well.
    pub const fn part(&self) -> RedisLimit<R> {
        RedisLimit { share: Some((self.1, true)), ..self.0 }
    }

    /// All other traffic.
    pub const fn whole(&self) -> RedisLimit<R> {
        RedisLimit { share: Some((self.1, false)), ..self.0 }
    }
}

/// A request not yet made of one key of a [`RedisLimit`]. A [`RedisScope`](super::RedisScope) decides it.
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct RedisClaim<R, L = ()> {
    limit: RedisLimit<R>,
    key: KeyDigest,
    cost: u64,
    label: L,
}

impl<R: Copy + Into<AnyRule>, L: Copy> RedisClaim<R, L> {
    /// See [`StoreClaim::cost`](crate::StoreClaim::cost).
    pub fn cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// See [`StoreClaim::rule`](crate::StoreClaim::rule).
    pub fn rule(self, rule: R) -> Self {
        Self { limit: RedisLimit { rule, ..self.limit }, ..self }
    }

    /// See [`Claim::label`](crate::Claim::label).
    pub fn label<M: Copy>(self, label: M) -> RedisClaim<R, M> {
        RedisClaim { limit: self.limit, key: self.key, cost: self.cost, label }
    }

    fn member(&self, index: usize, share: Option<Share>) -> Member<L> {
        let Self { limit: RedisLimit { name, rule, .. }, key, cost, label } = *self;
        Member { name, key, whole: rule.into(), share, cost, index, label }
    }

    /// The words that a reset clears: a part's own, or a whole's and its part's.
    pub(super) fn reset_members(&self) -> Vec<Member<L>> {
        let part = self.limit.share.map(|(share, _)| self.member(0, Some(share)));
        let whole = (!matches!(self.limit.share, Some((_, true)))).then(|| self.member(0, None));
        part.into_iter().chain(whole).collect()
    }
}

/// What one call decides, all or nothing: a [`RedisClaim`], or an `Option`, a `Vec` or a tuple of up to 12.
#[diagnostic::on_unimplemented(note = "pass `LIMIT.key(..)`, or an `Option`, a `Vec` or a tuple of those")]
pub trait RedisClaims {
    /// What its refusals are labelled with.
    type Label: Copy;

    /// Lists each word. `index` is the position that an outer list has given them, if any has.
    #[doc(hidden)]
    fn list(&self, index: Option<usize>, members: &mut Vec<Member<Self::Label>>);
}

impl<R: Copy + Into<AnyRule>, L: Copy> RedisClaims for RedisClaim<R, L> {
    type Label = L;

    fn list(&self, index: Option<usize>, members: &mut Vec<Member<L>>) {
        let part = self.limit.share.and_then(|(share, part)| part.then_some(Some(share)));
        members.extend(part.into_iter().chain([None]).map(|share| self.member(index.unwrap_or(0), share)));
    }
}

impl<C: RedisClaims> RedisClaims for Option<C> {
    type Label = C::Label;

    fn list(&self, index: Option<usize>, members: &mut Vec<Member<C::Label>>) {
        self.iter().for_each(|claim| claim.list(index, members));
    }
}

impl<C: RedisClaims> RedisClaims for Vec<C> {
    type Label = C::Label;

    fn list(&self, index: Option<usize>, members: &mut Vec<Member<C::Label>>) {
        self.iter().enumerate().for_each(|(at, claim)| claim.list(index.or(Some(at)), members));
    }
}

macro_rules! tuple {
    ($($member:ident $at:tt)+) => {
        impl<L: Copy, $($member: RedisClaims<Label = L>),+> RedisClaims for ($($member,)+) {
            type Label = L;

            fn list(&self, index: Option<usize>, members: &mut Vec<Member<L>>) {
                $(self.$at.list(index.or(Some($at)), members);)+
            }
        }
    };
}
crate::claim::for_tuples!(tuple);
