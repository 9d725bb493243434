use std::format;
use std::string::String;
use std::vec::Vec;

use super::key::KeyDigest;
use super::member::{AnyRule, GIGA, Member, State};
use super::permit::Leases;
use super::router::{Call, slot_of};
use super::{Denied, Redis, RedisClaim, RedisClaims, RedisFailure, RedisPermit};
use crate::claim::Pending;
use crate::rule::END_OF_TIME;
use crate::{Breaker, Budget, Claim, ConfigError, Refusal};

/// The most words in one call. A claim on a partition's part is two.
const MAX_WORDS: usize = 256;

/// The limits that one decision can join. [`Redis::scope`] makes it.
///
/// Each method is one script call: atomic, on Redis's clock, in one round trip.
#[derive(Clone, Debug)]
pub struct RedisScope {
    redis: Redis,
    /// What the scope's keys start with, up to and including its hash tag.
    stem: String,
    slot: u16,
}

/// The reply of the script that decides.
struct Reply {
    charged: bool,
    now: u64,
    states: Vec<State>,
}

impl Reply {
    fn parse(bytes: &[u8], members: usize) -> Result<Self, RedisFailure> {
        let numbers: Vec<u64> =
            bytes.as_chunks().0.iter().map(|double| f64::from_le_bytes(*double) as u64).collect();
        match numbers.as_chunks() {
            ([[charged, secs, nanos], states @ ..], [])
                if states.len() == members && *secs < END_OF_TIME / GIGA =>
            {
                Ok(Self { charged: *charged == 1, now: secs * GIGA + nanos, states: states.into() })
            }
            _ => Err(RedisFailure::Reply),
        }
    }

    fn refusal<L: Copy>(&self, members: &[Member<L>]) -> Option<Refusal<L>> {
        let refusal = |at: usize| members[at].refusal(&members[..at], self.states[at], self.now);
        (0..members.len()).map(refusal).fold(None, crate::refusal::merged)
    }
}

fn members_of<C: RedisClaims>(claims: C) -> Vec<Member<C::Label>> {
    let mut members = Vec::new();
    claims.list(None, &mut members);
    members
}

/// The members that charge anything.
fn charging<C: RedisClaims>(claims: C) -> Vec<Member<C::Label>> {
    members_of(claims).into_iter().filter(|member| member.cost > 0).collect()
}

impl RedisScope {
    pub(super) fn new(redis: Redis, scope: &KeyDigest) -> Self {
        let tag = redis.0.namer.name(scope);
        Self { stem: format!("{}:1:{{{tag}}}", redis.0.options.prefix), slot: slot_of(&tag), redis }
    }

    /// Charges every claim, or none. Refusals are chosen as [`all`](crate::all) chooses them.
    ///
    /// # Errors
    /// A refusal, or a failure of Redis.
    pub async fn try_acquire<C: RedisClaims>(&self, claims: C) -> Result<RedisPermit, Denied<C::Label>> {
        let members = charging(claims);
        let mut call = self.call(&members)?;
        // Before the call, so that slots are freed even if this future is dropped or the reply is lost.
        let leases = Leases::start(&self.redis, call.only(members.iter().map(Member::is_slots)));
        let Some((reply, tickets)) = self.decide("take", &call).await? else {
            return Ok(RedisPermit::new(self.redis.clone(), call, leases, false));
        };
        if !reply.charged {
            leases.cancel();
            return Err(reply.refusal(&members).map_or(RedisFailure::Reply.into(), Denied::Refused));
        }
        call.tickets = tickets;
        let has_breaker = members.iter().any(|member| matches!(member.whole, AnyRule::Breaker(_)));
        Ok(RedisPermit::new(self.redis.clone(), call, leases, has_breaker))
    }

    /// Charges a `local` claim and then the claims in Redis. If the local claim refuses, Redis is not asked;
    /// if Redis refuses or fails, the local charge is given back. The local claim is member 0, and the others
    /// count from 1.
    ///
    /// # Errors
    /// A refusal, or a failure of Redis.
    pub async fn try_acquire_behind<F: Claim, C: RedisClaims<Label = F::Label>>(
        &self,
        local: F,
        claims: C,
    ) -> Result<(F::Permit, RedisPermit), Denied<F::Label>> {
        let front =
            Pending::new(local.try_acquire().map_err(|refusal| Denied::Refused(refusal.with_index(0)))?);
        match self.try_acquire(claims).await {
            Ok(permit) => Ok((front.keep(), permit)),
            Err(Denied::Refused(refusal)) => Err(Denied::Refused(refusal.with_index(refusal.index() + 1))),
            Err(failed) => Err(failed),
        }
    }

    /// Tells whether the claims would pass now, and charges nothing.
    ///
    /// # Errors
    /// A refusal, or a failure of Redis.
    pub async fn check<C: RedisClaims>(&self, claims: C) -> Result<(), Denied<C::Label>> {
        let members = charging(claims);
        let reply = self.decide("check", &self.call(&members)?).await?;
        reply
            .and_then(|(reply, _)| reply.refusal(&members))
            .map_or(Ok(()), |refusal| Err(Denied::Refused(refusal)))
    }

    /// The largest cost that would pass now.
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn remaining(&self, claims: impl RedisClaims) -> Result<u64, RedisFailure> {
        // A cost that is too large would be sent as a bare refusal, with no state read.
        let members: Vec<_> =
            members_of(claims).into_iter().map(|member| Member { cost: 0, ..member }).collect();
        let Some((reply, _)) = self.decide("read", &self.call(&members)?).await? else { return Ok(u64::MAX) };
        let each =
            members.iter().zip(&reply.states).map(|(member, state)| member.remaining(*state, reply.now));
        Ok(each.fold(u64::MAX, u64::min))
    }

    /// The units charged to a budget in this cycle.
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn spent<L: Copy>(&self, claim: RedisClaim<Budget, L>) -> Result<u64, RedisFailure> {
        let reply = self.decide("read", &self.call(&members_of(claim))?).await?;
        Ok(reply.map_or(0, |(reply, _)| reply.states[0][0]))
    }

    /// See [`StoreClaim::set_spent`](crate::StoreClaim::set_spent).
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn set_spent<L: Copy>(
        &self,
        claim: RedisClaim<Budget, L>,
        spent: u64,
    ) -> Result<(), RedisFailure> {
        self.redis.settle("set", &self.call(&[members_of(claim)[0].spending(spent)])?).await
    }

    /// See [`StoreClaim::trip`](crate::StoreClaim::trip).
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn trip<L: Copy>(&self, claim: RedisClaim<Breaker, L>) -> Result<(), RedisFailure> {
        self.redis.settle("trip", &self.call(&members_of(claim))?).await
    }

    /// See [`StoreClaim::reset`](crate::StoreClaim::reset).
    ///
    /// # Errors
    /// A failure of Redis.
    pub async fn reset<R: Copy + Into<AnyRule>, L: Copy>(
        &self,
        claim: RedisClaim<R, L>,
    ) -> Result<(), RedisFailure> {
        self.redis.settle("reset", &self.call(&claim.cost(0).reset_members())?).await
    }

    fn call<L: Copy>(&self, members: &[Member<L>]) -> Result<Call, RedisFailure> {
        if members.len() > MAX_WORDS {
            return Err(RedisFailure::Config(ConfigError("a decision has more than 256 limits")));
        }
        let lease_ms = self.redis.0.options.lease.as_millis() as u64;
        let words = members.iter().map(|member| {
            let (kind, part) = (member.kind().1, if member.share.is_some() { ".part:" } else { ":" });
            let key = [&self.stem, ":", member.name, ":", kind, part, &self.redis.0.namer.name(&member.key)]
                .concat();
            let lease = if member.is_slots() { self.redis.new_lease() } else { String::new() };
            (key, member.figures(lease_ms, &lease))
        });
        Ok(Call { slot: self.slot, words: words.collect(), tickets: Vec::new() })
    }

    /// The reply, parsed and as it came. `None` if there is nothing to ask about.
    async fn decide(&self, operation: &str, call: &Call) -> Result<Option<(Reply, Vec<u8>)>, RedisFailure> {
        if call.words.is_empty() {
            return Ok(None);
        }
        let bytes = self.redis.0.router.run(&self.redis.0.decide, operation, call).await?;
        Ok(Some((Reply::parse(&bytes, call.words.len())?, bytes)))
    }
}
