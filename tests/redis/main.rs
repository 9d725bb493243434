//! The Redis store, on real servers that the tests start.

#[path = "../support/gateway.rs"]
mod gateway;
#[path = "../support/redis_server.rs"]
mod redis_server;
#[path = "../support/rows.rs"]
mod rows;

mod cluster;
mod failures;
mod gateways;
mod layout;
mod leases;
mod rules;

use std::time::Duration;

use catraca::*;
use redis_server::Server;

const HOUR: Duration = Duration::from_secs(3_600);
const PLAN: RedisLimit<Budget> = RedisLimit::new("plan", Budget::new(5));
const ONCE: RedisLimit<FixedWindow> = RedisLimit::new("once", FixedWindow::new(Rate::per_hour(1)));
const BUSY: RedisLimit<InFlight> = RedisLimit::new("busy", InFlight::new(2));

/// A deadline that no busy machine misses.
fn patient() -> RedisOptions {
    RedisOptions::new().deadline(Duration::from_secs(10)).lease(Duration::from_secs(40))
}

async fn connect(server: &Server) -> Redis {
    patient().connect(server.url()).await.unwrap()
}

/// Panics on a failure, which must never pass for a refusal.
async fn passes<C: RedisClaims>(scope: &RedisScope, claims: C) -> bool {
    match scope.try_acquire(claims).await {
        Ok(_) => true,
        Err(Denied::Refused(_)) => false,
        Err(Denied::Failed(failure)) => panic!("{failure}"),
    }
}

/// Tries for twenty seconds.
async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..2_000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never held");
}
