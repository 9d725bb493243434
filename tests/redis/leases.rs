//! In-flight slots across servers.

use std::time::Duration;

use catraca::*;

use crate::{BUSY, Server, connect, passes, until};

const LEASE: Duration = Duration::from_millis(1_600);

async fn short_leases(url: String) -> RedisScope {
    RedisOptions::new().deadline(LEASE / 4).lease(LEASE).connect(url).await.unwrap().scope("a")
}

#[tokio::test]
async fn a_live_permit_outlasts_its_lease_even_one_that_redis_lost_and_a_dropped_one_frees_its_slots() {
    let server = Server::start();
    let (scope, other) = (short_leases(server.url()).await, connect(&server).await.scope("a"));
    let permit = scope.try_acquire(BUSY.key(1).cost(2)).await.unwrap();
    tokio::time::sleep(LEASE * 3 / 2).await;
    assert!(!passes(&other, BUSY.key(1)).await);
    server.run::<()>("FLUSHALL");
    until(async || other.remaining(BUSY.key(1)).await.unwrap() == 0).await;
    std::thread::spawn(move || drop(permit));
    until(async || server.keys().is_empty()).await;
}

#[tokio::test]
async fn a_dead_servers_slots_come_free_when_their_lease_ends() {
    let server = Server::start();
    let (scope, url) = (connect(&server).await.scope("a"), server.url());
    let live = scope.try_acquire(BUSY.key(1)).await.unwrap();
    // A runtime that ends with the permit held sends nothing more, as a process that is killed does not.
    let dies = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            std::mem::forget(short_leases(url).await.try_acquire(BUSY.key(1)).await.unwrap())
        });
    };
    std::thread::spawn(dies).join().unwrap();
    assert!(!passes(&scope, BUSY.key(1)).await);
    until(async || scope.remaining(BUSY.key(1)).await.unwrap() == 1).await;
    let next = scope.try_acquire(BUSY.key(1)).await.unwrap();
    assert_eq!(scope.remaining(BUSY.key(1)).await.unwrap(), 0);
    next.release().await.and(live.release().await).unwrap();
    assert!(server.keys().is_empty());
}
