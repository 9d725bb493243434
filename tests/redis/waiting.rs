//! Waiting for a limit on Redis.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Context;
use std::time::Instant;

use catraca::*;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::flag::Flag;
use crate::{
    BUSY, HOUR, MILLI, ONCE, PLAN, SECOND, Server, connect, hook, limiter, manuals_user, passes, patient,
    table, until,
};

/// Well within the 40 s after which a waiter would look again untold.
async fn soon<T>(wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(15 * SECOND, wait).await.expect("it is told")
}

/// How often a key has been read to be tracked.
fn reads(server: &Server) -> Option<String> {
    let stats: String = server.run("INFO commandstats");
    stats.lines().find(|line| line.starts_with("cmdstat_exists")).map(String::from)
}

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
async fn waiters_for_a_slot_that_another_server_holds_make_no_call_until_it_is_freed() {
    let server = Server::start();
    let least = patient().connect(manuals_user(&server)).await.unwrap().into();
    let [here, there] =
        [least, connect(&server).await].map(|backend| Arc::new(limiter(InFlight::new(20), &backend)));
    let held = there.cost(20).decide().await.unwrap();
    let waiters: tokio::task::JoinSet<_> =
        (0..100).map(|_| here.owned()).map(async |claim| claim.acquire_shared().await.is_ok()).collect();
    sleep(SECOND).await;
    let before = (server.calls(), reads(&server));
    sleep(2 * SECOND).await;
    assert_eq!((server.calls(), reads(&server)), before);
    drop(held);
    assert_eq!(soon(waiters.join_all()).await, [true; 100]);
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

#[tokio::test]
async fn a_waiter_wakes_for_another_servers_refund_or_reset() {
    for servers in [vec![Server::start()], Server::cluster(3, false)] {
        let backends = [connect(&servers[0]).await, connect(&servers[0]).await];
        let [here, there] = backends.each_ref().map(|backend| limiter(ONCE, backend));
        let permit = there.decide().await.unwrap();
        let refund = async { (sleep(300 * MILLI).await, permit.refund()) };
        assert!(tokio::join!(soon(here.acquire_shared()), refund).0.is_ok());
        let reset = async { (sleep(300 * MILLI).await, there.reset().await.unwrap()) };
        assert!(tokio::join!(soon(here.acquire_shared()), reset).0.is_ok() && !passes(&here).await);
    }
}

#[tokio::test]
async fn a_waiter_on_two_caps_is_told_of_the_one_that_is_full() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| table::<u64, _>(InFlight::new(9), "busy", backend));
    let held = there.key(2).cost(8).decide().await.unwrap();
    let claim = all((here.key(1).rule(InFlight::new(1)), here.key(2).cost(2)));
    assert!(
        tokio::join!(soon(claim.acquire_shared()), async { (sleep(SECOND).await, drop(held)) }).0.is_ok()
    );
}

#[tokio::test]
async fn a_waiter_is_told_after_its_connection_was_lost_and_after_a_flush() {
    let server = Server::start();
    let once = limiter(ONCE, &connect(&server).await);
    assert!(passes(&once).await);
    let faults = async {
        for command in ["CLIENT KILL TYPE normal", "FLUSHALL"] {
            sleep(SECOND).await;
            server.run::<()>(command);
        }
    };
    assert!(tokio::join!(soon(once.acquire_shared()), faults).0.is_ok());
}

#[tokio::test]
async fn where_redis_will_not_track_keys_one_waiter_asks_for_a_slot_now_and_then() {
    let server = Server::start();
    server.run::<()>("ACL SETUSER default -client");
    let backends = [connect(&server).await, connect(&server).await];
    let ([here, there], told) =
        (backends.each_ref().map(|backend| limiter(BUSY, backend)), hook(&backends[0]));
    let held = there.cost(2).decide().await.unwrap();
    let waiters = join_all((0..10).map(async |_| here.acquire_shared().await.is_ok()));
    let free = async { (sleep(3 * SECOND).await, server.calls(), drop(held)).1 };
    let (served, calls) = tokio::join!(soon(waiters), free);
    assert!(served == [true; 10] && calls <= 25 && told.lock().unwrap().is_empty(), "{calls}");
}

#[tokio::test]
async fn a_waiter_gets_the_slot_of_a_server_that_died() {
    let server = Server::start();
    let options = || RedisOptions::new().deadline(SECOND / 2).lease(2 * SECOND).open(&server.url()).unwrap();
    let rule = Adaptive::new(1, 1);
    // Its runtime ends with the slot held. An adaptive cap's key outlives its leases, so Redis has nothing to tell.
    let die = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime
            .block_on(async { std::mem::forget(limiter(rule, &options().into()).decide().await.unwrap()) });
    };
    std::thread::scope(|scope| drop(scope.spawn(die)));
    assert!(soon(limiter(rule, &options().into()).acquire_shared()).await.is_ok());
}

#[tokio::test]
async fn news_that_comes_during_a_waiters_call_has_it_ask_again() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(InFlight::new(1), backend));
    let slot = there.decide().await.unwrap();
    let mut waiter = Box::pin((&here).acquire_shared());
    until(async || tokio::time::timeout(100 * MILLI, &mut waiter).await.is_err() && reads(&server).is_some())
        .await;
    here.remaining().await.unwrap();
    // Each change is told and the key read again. The waiter asks after the first, and sees its reply after the second.
    let told = async |before| {
        until(async || reads(&server) != before).await;
        sleep(100 * MILLI).await;
    };
    let before = (reads(&server), drop(slot)).0;
    let slot = there.decide().await.unwrap();
    told(before).await;
    let calls = server.calls();
    assert!((&mut waiter).now_or_never().is_none());
    until(async || server.calls() > calls).await;
    told((reads(&server), drop(slot)).0).await;
    assert!(tokio::time::timeout(8 * SECOND, waiter).await.expect("it asks again").is_ok());
}

#[tokio::test]
async fn a_waiter_that_only_redis_refuses_rests_and_is_woken_at_once_by_this_servers_freed_slot() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(InFlight::new(9), backend));
    let (own, _others) = (here.cost(2).decide().await.unwrap(), there.cost(6).decide().await.unwrap());
    let (mut waiter, woken) = (Box::pin(here.cost(2).acquire_shared()), Arc::new(Flag(true.into())));
    let waker = woken.clone().into();
    until(async || {
        if woken.0.swap(false, SeqCst) {
            assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        sleep(300 * MILLI).await;
        backends[0].flush().await.unwrap();
        reads(&server).is_some() && !woken.0.load(SeqCst)
    })
    .await;
    drop(own);
    assert!(woken.0.load(SeqCst) && soon(waiter).await.is_ok());
}

#[tokio::test]
async fn a_key_is_read_no_more_once_its_waiters_have_gone() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(ONCE, backend));
    // Lines for other words are kept beside this one's.
    let others = Keyed::<u32, _>::new(ONCE, 1_000);
    let mut crowd = Vec::from_iter((0..1_000).map(|key| {
        others.key(key).try_acquire().unwrap();
        Box::pin(others.key(key).acquire_with(|_| std::future::pending::<()>()))
    }));
    assert!(crowd.iter_mut().all(|waiter| waiter.now_or_never().is_none()) && passes(&there).await);
    let watched = async { (until(async || reads(&server).is_some()).await, sleep(300 * MILLI).await).1 };
    tokio::select!(_ = here.acquire_shared() => panic!("it is refused"), () = watched => {});
    sleep(300 * MILLI).await;
    let before = reads(&server);
    there.reset().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(reads(&server), before);
}
