//! Takes a script call to the node that has its slot. A call is sent again only after a reply that proves it
//! did not run.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::time::Duration;
use std::boxed::Box;
use std::string::String;
use std::sync::{Arc, PoisonError, RwLock};
use std::vec::Vec;

use ::redis::{
    Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, RedisResult, ServerErrorKind, Value, from_redis_value,
};
use tokio::time::{sleep, timeout};

use super::RedisFailure;
use super::node::{Link, Node};

const SLOTS: u16 = 16_384;

pub(super) fn slot_of(tag: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) % SLOTS
}

pub(super) struct Script {
    source: String,
    sha: String,
}

impl Script {
    pub(super) fn new(source: &str) -> Self {
        Self { source: source.into(), sha: ::redis::Script::new(source).get_hash().into() }
    }
}

/// A script's arguments: each word's key and figures, and the tickets of an earlier charge.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) slot: u16,
    pub(super) words: Vec<(String, Vec<u8>)>,
    pub(super) tickets: Vec<u8>,
}

impl Call {
    pub(super) fn only(&self, wanted: impl Iterator<Item = bool>) -> Self {
        let words = self.words.iter().zip(wanted).filter(|(_, wanted)| *wanted).map(|(word, _)| word.clone());
        Self { slot: self.slot, words: words.collect(), tickets: Vec::new() }
    }

    fn command(&self, name: &str, script: &str, operation: &str) -> Cmd {
        let mut command = Cmd::with_capacity(5 + 2 * self.words.len(), 64 + 200 * self.words.len());
        command.arg(name).arg(script).arg(self.words.len());
        self.words.iter().fold(&mut command, |command, (key, _)| command.arg(key)).arg(operation);
        self.words.iter().fold(&mut command, |command, (_, figures)| command.arg(figures)).arg(&self.tickets);
        command
    }
}

pub(super) struct Router {
    /// The one that the user named, and then the others as they become known.
    nodes: RwLock<Vec<Arc<Node>>>,
    /// For each slot, its node's place in `nodes`, modulo their number.
    owners: Box<[AtomicUsize]>,
    deadline: Duration,
}

impl Router {
    pub(super) async fn connect(seed: ConnectionInfo, deadline: Duration) -> Result<Self, RedisFailure> {
        let nodes = RwLock::new(Vec::from([Arc::new(Node::new(seed))]));
        let router = Self { nodes, owners: (0..SLOTS).map(|_| AtomicUsize::new(0)).collect(), deadline };
        let mut seed = router.in_time(router.node(0).link()).await?;
        if seed.is_cluster {
            let ask =
                async { Ok(::redis::cmd("CLUSTER").arg("SLOTS").query_async(&mut seed.connection).await?) };
            let ranges: Vec<Vec<Value>> = router.in_time(ask).await?;
            for range in ranges {
                let (slots, host, port) = primary(range).ok_or(RedisFailure::Reply)?;
                let at = router.place_of(&host, port, 0);
                router.in_time(router.node(at).link()).await?;
                router
                    .owners
                    .get(slots)
                    .ok_or(RedisFailure::Reply)?
                    .iter()
                    .for_each(|owner| owner.store(at, Relaxed));
            }
        }
        Ok(router)
    }

    pub(super) async fn run(
        &self,
        script: &Script,
        operation: &str,
        call: &Call,
    ) -> Result<Vec<u8>, RedisFailure> {
        let owner = &self.owners[usize::from(call.slot)];
        let (mut at, mut used) = (owner.load(Relaxed), None);
        let exchange = async {
            let (mut command, mut asking) = (call.command("EVALSHA", &script.sha, operation), false);
            loop {
                let error = match send(used.insert(self.node(at).link().await?), &command, asking).await {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                };
                let target = error.redirect_node().and_then(|(address, _)| address.rsplit_once(':'));
                match (error.kind(), target.and_then(|(host, port)| Some((host, port.parse().ok()?)))) {
                    (kind, Some((host, port))) => {
                        (at, asking) =
                            (self.place_of(host, port, at), kind == ErrorKind::Server(ServerErrorKind::Ask));
                        if !asking {
                            owner.store(at, Relaxed);
                        }
                    }
                    (ErrorKind::Server(ServerErrorKind::NoScript), _) => {
                        command = call.command("EVAL", &script.source, operation);
                    }
                    (ErrorKind::Server(ServerErrorKind::TryAgain), _) => {
                        sleep(Duration::from_millis(5)).await
                    }
                    _ => return Err(error.into()),
                }
            }
        };
        let result = self.in_time(exchange).await;
        if result.as_ref().is_err_and(blames_the_node) {
            used.iter().for_each(Link::retire);
            // Another node of a cluster will know who has the slot after a failover.
            owner.store(at.wrapping_add(1), Relaxed);
        }
        result
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, RedisFailure>>,
    ) -> Result<T, RedisFailure> {
        timeout(self.deadline, work).await.unwrap_or(Err(RedisFailure::Deadline))
    }

    fn node(&self, at: usize) -> Arc<Node> {
        let nodes = self.nodes.read().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(&nodes[at % nodes.len()])
    }

    /// The place of the node at this address. An empty host is that of the node that `told` of it.
    fn place_of(&self, new_host: &str, new_port: u16, told: usize) -> usize {
        let info = self.node(told).info.clone();
        let mut address = info.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                *port = new_port;
                if !new_host.is_empty() {
                    *host = new_host.into();
                }
            }
            other => *other = ConnectionAddr::Tcp(new_host.into(), new_port),
        }
        let mut nodes = self.nodes.write().unwrap_or_else(PoisonError::into_inner);
        nodes.iter().position(|node| *node.info.addr() == address).unwrap_or_else(|| {
            nodes.push(Arc::new(Node::new(info.set_addr(address))));
            nodes.len() - 1
        })
    }
}

async fn send(link: &mut Link, command: &Cmd, asking: bool) -> RedisResult<Vec<u8>> {
    if !asking {
        return command.query_async(&mut link.connection).await;
    }
    // One pipeline, so that no other caller's command comes between the two.
    let mut both = ::redis::pipe();
    both.cmd("ASKING").add_command(command.clone()).ignore_errors();
    let mut replies: Vec<RedisResult<Value>> = both.query_async(&mut link.connection).await?;
    Ok(from_redis_value(replies.pop().unwrap_or(Ok(Value::Nil))?)?)
}

/// A range of `CLUSTER SLOTS`: its slots, and its primary's address.
fn primary(range: Vec<Value>) -> Option<(core::ops::RangeInclusive<usize>, String, u16)> {
    let mut fields = range.into_iter();
    let slots = from_redis_value(fields.next()?).ok()?..=from_redis_value(fields.next()?).ok()?;
    let mut node = fields.next()?.into_sequence().ok()?.into_iter();
    let host: Option<String> = from_redis_value(node.next()?).ok()?;
    Some((slots, host.unwrap_or_default(), from_redis_value(node.next()?).ok()?))
}

fn blames_the_node(failure: &RedisFailure) -> bool {
    match failure {
        RedisFailure::Redis(error) => {
            error.is_io_error()
                || error.is_unrecoverable_error()
                || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
        }
        _ => true,
    }
}
