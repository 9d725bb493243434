//! In-flight slots across servers.

use std::time::Duration;

use catraca::*;
use futures_util::future::join_all;

use crate::{BUSY, MILLI, Server, connect, limiter, passes, until};

const LEASE: Duration = Duration::from_millis(2_400);

async fn short_leases(url: String) -> Backend {
    RedisOptions::new().deadline(LEASE / 4).lease(LEASE).connect(url).await.unwrap().into()
}

#[tokio::test]
async fn a_live_permit_outlasts_its_lease_even_one_that_redis_lost_and_a_dropped_one_frees_its_slots() {
    let server = Server::start();
    let here = std::sync::Arc::new(limiter(BUSY, &short_leases(server.url()).await));
    let (permit, there) =
        (here.owned().cost(2).decide().await.unwrap(), limiter(BUSY, &connect(&server).await));
    tokio::time::sleep(LEASE * 3 / 2).await;
    assert!(!passes(&there).await);
    server.run::<()>("FLUSHALL");
    until(async || there.remaining().await.unwrap() == 0).await;
    drop(here);
    std::thread::spawn(move || drop(permit));
    until(async || server.keys().is_empty()).await;
    // The backend is gone, and so is its connection.
    until(async || server.run::<String>("CLIENT LIST").lines().count() == 2).await;
}

#[tokio::test]
async fn a_dead_servers_slots_come_free_when_their_lease_ends() {
    let server = Server::start();
    let (backend, url) = (connect(&server).await, server.url());
    let busy = limiter(BUSY, &backend);
    let live = busy.decide().await.unwrap();
    // A runtime that ends with the permit held sends nothing more, as a process that is killed does not.
    let dies = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let busy = limiter(BUSY, &runtime.block_on(short_leases(url)));
        std::mem::forget(runtime.block_on(busy.decide()).unwrap());
        drop(runtime);
        assert!(matches!(crate::policies::now(busy.remaining()), Err(RedisFailure::Stopped)));
    };
    std::thread::spawn(dies).join().unwrap();
    assert!(!passes(&busy).await);
    until(async || busy.remaining().await.unwrap() == 1).await;
    let next = busy.decide().await.unwrap();
    assert_eq!(busy.remaining().await.unwrap(), 0);
    drop((next, live));
    backend.flush().await.unwrap();
    assert!(server.keys().is_empty());
}

#[tokio::test]
async fn slots_that_are_dropped_while_redis_stalls_or_vanishes_are_freed_when_it_answers() {
    let server = Server::start();
    // No lease ends in this test.
    let options = RedisOptions::new().deadline(500 * MILLI).lease(Duration::from_secs(3_600));
    let backend = Backend::from(options.connect(server.url()).await.unwrap());
    let busy = limiter(InFlight::new(200), &backend);
    for vanishes in [false, true] {
        let slots: Vec<_> =
            join_all((0..200).map(|_| busy.decide())).await.into_iter().map(Result::unwrap).collect();
        if vanishes {
            server.relay.cut()
        } else {
            server.signal("STOP")
        }
        drop(slots);
        tokio::time::sleep(1_400 * MILLI).await;
        server.signal("CONT");
        backend.flush().await.unwrap();
        assert_eq!(busy.remaining().await.unwrap(), 200);
    }
}
