//! One limit across many servers. `docs/redis.md` has the key layout and what differs from memory.

mod failure;
mod key;
mod limit;
mod member;
mod node;
mod options;
mod permit;
mod router;
mod scope;
#[cfg(test)]
mod timelines;

use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering};
use std::format;
use std::string::String;
use std::sync::Arc;

use ::redis::IntoConnectionInfo;

pub use failure::{Admitted, Denied, Fallback, RedisFailure};
pub use key::RedisKey;
pub use limit::{RedisClaim, RedisClaims, RedisLimit, RedisPartition};
pub use options::RedisOptions;
pub use permit::RedisPermit;
pub use scope::RedisScope;

use crate::{KeyHasher, Seed};
use key::Namer;
use router::{Router, Script};

const DECIDE: &str = concat!(include_str!("scripts/common.lua"), include_str!("scripts/decide.lua"));
const SETTLE: &str = concat!(include_str!("scripts/common.lua"), include_str!("scripts/settle.lua"));

/// A connection to Redis or Valkey, one server or a cluster. Clones share it, and it reconnects by itself.
///
/// ```no_run
/// use catraca::*;
///
/// const SENDS: RedisLimit<Gcra> = RedisLimit::new("sends", Gcra::new(Rate::per_second(64), 64));
/// const BUSY: RedisLimit<InFlight> = RedisLimit::new("busy", InFlight::new(200));
///
/// # async fn send() -> Result<(), Box<dyn core::error::Error>> {
/// let redis = Redis::connect("redis://127.0.0.1").await?;
/// let _permit = redis.scope("acme").try_acquire((SENDS.key(5511), BUSY.key(5511))).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    router: Router,
    namer: Namer,
    options: RedisOptions,
    decide: Script,
    settle: Script,
    /// With `leases`, names each lease apart from every other server's.
    identity: u64,
    leases: AtomicU64,
}

impl Redis {
    /// Connects with the default [options](RedisOptions). For a cluster, name any of its nodes.
    ///
    /// # Errors
    /// As [`RedisOptions::connect`].
    pub async fn connect(url: impl IntoConnectionInfo) -> Result<Self, RedisFailure> {
        RedisOptions::new().connect(url).await
    }

    async fn open(
        url: impl IntoConnectionInfo,
        options: RedisOptions,
        scripts: [&str; 2],
    ) -> Result<Self, RedisFailure> {
        let router = Router::connect(url.into_connection_info()?, options.deadline).await?;
        let [decide, settle] = scripts.map(Script::new);
        let (namer, identity) = (Namer::new(&options.secret), Seed::random().hash_key(0));
        Ok(Self(Arc::new(Shared {
            router,
            namer,
            options,
            decide,
            settle,
            identity,
            leases: AtomicU64::new(0),
        })))
    }

    /// The limits of one tenant, or of whatever else the limits of a decision have in common. Each scope
    /// counts its keys apart from every other's, and lives on one node of a cluster.
    pub fn scope(&self, scope: impl RedisKey) -> RedisScope {
        RedisScope::new(self.clone(), &key::digest(&scope))
    }

    fn new_lease(&self) -> String {
        format!("{:x}-{:x}", self.0.identity, self.0.leases.fetch_add(1, Ordering::Relaxed))
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redis").field(&self.0.options).finish()
    }
}
