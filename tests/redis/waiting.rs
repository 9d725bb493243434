//! Waiting for a limit on Redis.

use std::sync::Arc;
use std::time::Instant;

use catraca::*;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{HOUR, MILLI, ONCE, PLAN, SECOND, Server, connect, limiter, passes};

#[tokio::test]
async fn waiters_on_two_servers_keep_to_one_rate_with_a_few_calls_each() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let limits = backends.each_ref().map(|backend| limiter(Gcra::new(Rate::per_second(25), 1), backend));
    let start = Instant::now();
    let sends = join_all(limits.iter().cycle().take(40).map(WaitShared::acquire_shared)).await;
    assert!(sends.iter().all(Result::is_ok) && start.elapsed() >= 39 * 40 * MILLI);
    assert!(server.calls() <= 4 * 40, "{}", server.calls());
}

#[tokio::test]
async fn one_waiter_asks_for_a_slot_that_another_server_holds() {
    let server = Server::start();
    let [here, there] = [connect(&server).await, connect(&server).await]
        .map(|backend| Arc::new(limiter(InFlight::new(20), &backend)));
    let held = there.cost(20).decide().await.unwrap();
    let waiters: tokio::task::JoinSet<_> =
        (0..100).map(|_| here.owned()).map(async |claim| claim.acquire_shared().await.is_ok()).collect();
    sleep(SECOND).await;
    let calls = server.calls();
    sleep(2 * SECOND).await;
    assert!(server.calls() - calls <= 8, "{calls}, then {}", server.calls());
    drop(held);
    assert_eq!(waiters.join_all().await, [true; 100]);
}

#[tokio::test]
async fn a_waiter_gives_up_as_a_local_one_does_and_wakes_for_this_servers_reset_or_refund() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (once, plan) = (limiter(ONCE, &backend), limiter(PLAN, &backend));
    let permit = once.acquire_shared().await.unwrap();
    assert_eq!(plan.cost(9).acquire_shared().await.unwrap_err().refusal().unwrap().reason(), Reason::Budget);
    assert!(
        once.acquire_shared_timeout(HOUR / 2).await.unwrap_err().refusal().unwrap().wait() > Some(HOUR / 2)
    );
    let refund = async { (sleep(50 * MILLI).await, permit.refund()) };
    assert!(tokio::join!(once.acquire_shared(), refund).0.is_ok());
    let reset = async { (sleep(50 * MILLI).await, once.reset().await.unwrap()) };
    assert!(tokio::join!(once.acquire_shared(), reset).0.is_ok() && !passes(&once).await);
}
