use core::fmt;
use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use ::redis::IntoConnectionInfo;

use super::key::is_name;
use super::{DECIDE, Redis, RedisFailure, SETTLE};
use crate::config_error::ConfigError;
use crate::config_error::require;

/// How to use Redis. Servers that share limits must agree on the prefix and the secret.
#[derive(Clone)]
#[must_use]
pub struct RedisOptions {
    pub(super) deadline: Duration,
    pub(super) lease: Duration,
    pub(super) prefix: String,
    pub(super) secret: Vec<u8>,
}

impl RedisOptions {
    /// A deadline of 250 ms, leases of 10 s, the prefix `catraca`, and no secret.
    pub fn new() -> Self {
        let (deadline, lease) = (Duration::from_millis(250), Duration::from_secs(10));
        Self { deadline, lease, prefix: "catraca".into(), secret: Vec::new() }
    }

    /// The longest that a call takes, reconnecting included.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// How long the in-flight slots of a server that has died stay held. A live permit renews its lease
    /// three times in this span.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// What every key in Redis starts with.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Keys are always hashed. With a secret, those who can read Redis cannot test a guess either, which
    /// matters for keys as easy to guess as phone numbers.
    pub fn secret(self, secret: impl Into<Vec<u8>>) -> Self {
        Self { secret: secret.into(), ..self }
    }

    /// Connects, to each primary if `url` names a node of a cluster.
    ///
    /// # Errors
    /// If an option is out of range, Redis cannot be reached within the deadline, or it may evict keys.
    pub async fn connect(self, url: impl IntoConnectionInfo) -> Result<Redis, RedisFailure> {
        self.check().map_err(RedisFailure::Config)?;
        Redis::open(url, self, [DECIDE, SETTLE]).await
    }

    fn check(&self) -> Result<(), ConfigError> {
        require!(self.deadline.as_millis() > 0, "the deadline is below 1 ms");
        require!(self.lease <= Duration::from_secs(86_400), "the lease is above a day");
        require!(self.lease / 4 >= self.deadline, "the lease must be at least four times the deadline");
        require!(is_name(&self.prefix), "the prefix must be 1 to 64 ASCII letters, digits, `-`, `_` or `.`");
        Ok(())
    }
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { deadline, lease, prefix, .. } = self;
        let mut options = f.debug_struct("RedisOptions");
        options
            .field("deadline", deadline)
            .field("lease", lease)
            .field("prefix", prefix)
            .finish_non_exhaustive()
    }
}
