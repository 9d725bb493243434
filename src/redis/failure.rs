use core::fmt;
use std::string::String;

use crate::{Claim, ConfigError, Refusal};

/// Redis gave no decision. This is never a refusal, and the call is not sent again.
#[derive(Debug)]
#[non_exhaustive]
pub enum RedisFailure {
    /// There was no reply within the deadline. The call may have been charged, once.
    Deadline,
    /// The connection failed, or the server answered with an error.
    Redis(::redis::RedisError),
    /// The server has this `maxmemory-policy`, under which it would silently reset limits.
    Evicts(String),
    /// An option is out of range, or a decision has too many limits.
    Config(ConfigError),
    /// The reply is not one that this crate's script gives.
    Reply,
}

impl From<::redis::RedisError> for RedisFailure {
    fn from(error: ::redis::RedisError) -> Self {
        Self::Redis(error)
    }
}

impl fmt::Display for RedisFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deadline => f.write_str("Redis did not answer within the deadline"),
            Self::Redis(error) => write!(f, "Redis failed: {error}"),
            Self::Evicts(policy) => {
                write!(
                    f,
                    "Redis's maxmemory-policy is {policy}, which would silently reset limits: set it to noeviction"
                )
            }
            Self::Config(error) => error.fmt(f),
            Self::Reply => f.write_str("Redis's reply is not a decision"),
        }
    }
}

impl core::error::Error for RedisFailure {}

/// Why a decision on Redis gave no permit. Treating both alike is to refuse while Redis is down;
/// [`Fallback`] has the other two choices.
#[derive(Debug)]
pub enum Denied<L = ()> {
    /// A limit refused, as it would in memory.
    Refused(Refusal<L>),
    /// Redis gave no decision.
    Failed(RedisFailure),
}

impl<L: Copy> Denied<L> {
    /// The refusal's [`retry_after_secs`](Refusal::retry_after_secs), and 1 for a failure.
    pub fn retry_after_secs(&self) -> Option<u64> {
        match self {
            Self::Refused(refusal) => refusal.retry_after_secs(),
            Self::Failed(_) => Some(1),
        }
    }
}

impl<L> From<RedisFailure> for Denied<L> {
    fn from(failure: RedisFailure) -> Self {
        Self::Failed(failure)
    }
}

impl<L: Copy> fmt::Display for Denied<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Failed(failure) => failure.fmt(f),
        }
    }
}

impl<L: Copy + fmt::Debug> core::error::Error for Denied<L> {}

/// A request that passed, and who let it.
#[derive(Debug)]
#[must_use = "it holds the permits, and says whether Redis failed"]
pub enum Admitted<T, P> {
    /// Redis did.
    Shared(T),
    /// The fallback did, after this failure.
    Fallback(P, RedisFailure),
}

/// What to do with a decision when Redis has failed. A refusal stays a refusal.
pub trait Fallback<T, L> {
    /// Admits the request.
    ///
    /// # Errors
    /// Redis's refusal.
    fn or_admit(self) -> Result<Admitted<T, ()>, Refusal<L>>;

    /// Lets a local claim decide.
    ///
    /// # Errors
    /// Redis's refusal, or the local claim's.
    fn or_local<C: Claim<Label = L>>(self, claim: C) -> Result<Admitted<T, C::Permit>, Refusal<L>>;
}

impl<T, L> Fallback<T, L> for Result<T, Denied<L>> {
    fn or_admit(self) -> Result<Admitted<T, ()>, Refusal<L>> {
        or_else(self, || Ok(()))
    }

    fn or_local<C: Claim<Label = L>>(self, claim: C) -> Result<Admitted<T, C::Permit>, Refusal<L>> {
        or_else(self, || claim.try_acquire())
    }
}

fn or_else<T, P, L>(
    decision: Result<T, Denied<L>>,
    fallback: impl FnOnce() -> Result<P, Refusal<L>>,
) -> Result<Admitted<T, P>, Refusal<L>> {
    match decision {
        Ok(permit) => Ok(Admitted::Shared(permit)),
        Err(Denied::Refused(refusal)) => Err(refusal),
        Err(Denied::Failed(failure)) => fallback().map(|permit| Admitted::Fallback(permit, failure)),
    }
}
