//! The Redis backend, on real servers that the tests start, each behind a relay that adds delay.

#[path = "../support/flag.rs"]
mod flag;
#[path = "../support/gateway.rs"]
mod gateway;
#[path = "../support/http_server.rs"]
mod http_server;
#[path = "../../examples/policies/mod.rs"]
mod policies;
#[path = "../support/redis_server.rs"]
mod redis_server;
#[path = "../support/rows.rs"]
mod rows;
#[path = "../support/tour.rs"]
mod tour;

mod calls;
mod cluster;
mod failures;
mod floods;
mod gateways;
mod layer;
mod layout;
mod leases;
#[cfg(all(feature = "metrics", feature = "serde"))]
mod llm_gateway;
mod rules;
mod servers;
mod soak;
#[path = "../promises/synergy.rs"]
mod synergy;
mod timelines;
mod waiting;
mod world;
#[path = "../promises/zynzap.rs"]
mod zynzap;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use catraca::*;
use redis_server::Server;
use world::World;

const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3_600);
const PLAN: Budget = Budget::new(5);
const ONCE: FixedWindow = FixedWindow::new(Rate::per_hour(1));
const BUSY: InFlight = InFlight::new(2);

/// A deadline that no busy machine misses.
fn patient() -> RedisOptions {
    RedisOptions::new().deadline(10 * SECOND).lease(40 * SECOND)
}

async fn connect(server: &Server) -> Backend {
    patient().connect(server.url()).await.unwrap().into()
}

/// For a test that waits for a deadline to pass.
async fn hasty(server: &Server) -> Backend {
    RedisOptions::new().deadline(SECOND).connect(server.url()).await.unwrap().into()
}

/// Adds the user that the manual gives, and gives its URL.
fn manuals_user(server: &Server) -> String {
    let rule =
        include_str!("../../docs/redis.md").lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    server.run::<()>(&rule.replace("PASSWORD", "secret"));
    server.url().replace("//", "//limits:secret@")
}

fn table<K, R: Rule>(rule: R, name: &str, backend: &Backend) -> Shared<Keyed<K, R>> {
    Keyed::new(rule, 1_000).shared(name, backend)
}

fn limiter<R: Rule>(rule: R, backend: &Backend) -> Shared<Limiter<R>> {
    Limiter::new(rule).shared("limit", backend)
}

/// Panics on a failure, which must never pass for a refusal.
async fn passes(claim: impl Decide) -> bool {
    match claim.decide().await {
        Ok(_) => true,
        Err(Denied::Refused(_)) => false,
        Err(Denied::Failed(failure)) => panic!("{failure}"),
    }
}

async fn refusal<C: Decide>(claim: C) -> Refusal<C::Label> {
    match claim.decide().await.err().expect("it does not pass") {
        Denied::Refused(refusal) => refusal,
        Denied::Failed(failure) => panic!("{failure}"),
    }
}

async fn failure(claim: impl Decide) -> RedisFailure {
    match claim.decide().await.err().expect("it does not pass") {
        Denied::Refused(refusal) => panic!("{refusal}"),
        Denied::Failed(failure) => failure,
    }
}

/// What the backend's hook is told.
fn hook(backend: &Backend) -> Arc<Mutex<Vec<RedisFailure>>> {
    let told = Arc::<Mutex<Vec<_>>>::default();
    let kept = told.clone();
    backend.on_error(move |failure| kept.lock().unwrap().push(failure.clone()));
    told
}

/// Tries for twenty seconds.
async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds().await {
        assert!(start.elapsed() < 20 * SECOND, "it never held");
        tokio::time::sleep(10 * MILLI).await;
    }
}
