//! One server, and the connection to it.
//!
//! The redis crate's managers learn of a closed connection from the call that fails on it, and its cluster
//! client sends a call again when the reply is lost. Neither will do for a charge.

use core::sync::atomic::{AtomicBool, Ordering};
use std::string::String;
use std::sync::Arc;

use ::redis::aio::MultiplexedConnection;
use ::redis::{AsyncConnectionConfig, Client, ConnectionInfo, InfoDict, ProtocolVersion, PushInfo, PushKind};
use tokio::sync::Mutex;

use super::RedisFailure;

#[derive(Clone)]
pub(super) struct Link {
    pub(super) connection: MultiplexedConnection,
    pub(super) is_cluster: bool,
    closed: Arc<AtomicBool>,
}

impl Link {
    /// Makes the next call connect afresh. Calls under way keep this connection.
    pub(super) fn retire(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }
}

pub(super) struct Node {
    pub(super) info: ConnectionInfo,
    link: Mutex<Option<Link>>,
}

impl Node {
    pub(super) fn new(info: ConnectionInfo) -> Self {
        // Only with RESP3 does the client report a disconnection as it happens.
        let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        Self { info: info.set_redis_settings(redis).set_tcp_settings(tcp), link: Mutex::new(None) }
    }

    pub(super) async fn link(&self) -> Result<Link, RedisFailure> {
        let mut link = self.link.lock().await;
        match &*link {
            Some(open) if !open.closed.load(Ordering::Relaxed) => Ok(open.clone()),
            _ => Ok(link.insert(std::boxed::Box::pin(self.connect()).await?).clone()),
        }
    }

    async fn connect(&self) -> Result<Link, RedisFailure> {
        let closed = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&closed);
        let watch = move |push: PushInfo| {
            flag.fetch_or(push.kind == PushKind::Disconnection, Ordering::Relaxed);
            Ok::<(), ()>(())
        };
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = Client::open(self.info.clone())?;
        let mut connection =
            client.get_multiplexed_async_connection_with_config(&config.set_push_sender(watch)).await?;
        // Hosted servers often forbid CONFIG GET, and INFO has the same setting.
        let info: InfoDict = ::redis::cmd("INFO").query_async(&mut connection).await?;
        match info.get::<String>("maxmemory_policy") {
            Some(policy) if policy != "noeviction" => Err(RedisFailure::Evicts(policy)),
            _ => Ok(Link { connection, is_cluster: info.get("cluster_enabled") == Some(1), closed }),
        }
    }
}
