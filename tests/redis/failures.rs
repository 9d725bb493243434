//! Redis restarts, stops, freezes, is late and forgets.

use std::sync::Arc;

use catraca::*;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{MILLI, ONCE, PLAN, SECOND, Server, connect, failure, hasty, hook, limiter, passes, until};

const ENDLESS: Budget = Budget::new(1 << 40);

#[tokio::test]
async fn the_call_after_a_script_flush_or_a_restart_works_and_a_budget_survives() {
    let mut server = Server::with("--appendonly yes --appendfsync always");
    let plan = limiter(PLAN, &connect(&server).await);
    let permit = plan.cost(5).decide().await.unwrap();
    server.run::<()>("SCRIPT FLUSH");
    permit.refund();
    assert!(passes(&plan).await, "the refund is still first");
    server.restart();
    assert!(passes(&plan).await);
    server.kill();
    assert!(matches!(failure(&plan).await, RedisFailure::Redis(_)));
    server.restart();
    until(async || plan.spent().await.is_ok_and(|spent| spent == 2)).await;
}

#[tokio::test]
async fn it_starts_while_redis_is_down_and_limits_on_redis_once_it_can() {
    let mut server = Server::start();
    server.kill();
    let backend = Backend::open(&server.url()).unwrap();
    let (plan, told) = (limiter(PLAN, &backend).on_failure(OnFailure::Local), hook(&backend));
    assert!(backend.ready().await.is_err() && passes(plan.cost(5)).await && !passes(&plan).await);
    assert_eq!(told.lock().unwrap().len(), 2);
    server.restart();
    until(async || backend.ready().await.is_ok()).await;
    until(async || passes(&plan).await && server.keys().len() == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_stall_under_load_it_is_back_on_the_same_connection() {
    let server = Server::start();
    let plan = Arc::new(limiter(ENDLESS, &Redis::connect(server.url()).await.unwrap().into()));
    let (mut ticks, mut calls) = (tokio::time::interval(MILLI), Vec::new());
    for millis in 0..3_000 {
        match millis {
            400 => server.signal("STOP"),
            1_000 => server.signal("CONT"),
            _ => {}
        }
        calls.extend([0; 2].map(|_| tokio::spawn(plan.owned().decide())));
        ticks.tick().await;
    }
    let passed: Vec<bool> = join_all(calls).await.into_iter().map(|call| call.unwrap().is_ok()).collect();
    let count = |calls: &[bool]| calls.iter().filter(|passed| **passed).count();
    assert!(count(&passed) < 5_900 && count(&passed[4_000..]) > 1_000, "{}", count(&passed));
    assert!(server.relay.connections() <= 3, "{}", server.relay.connections());
    // Those that failed ran late or not at all, and are not charged either way.
    until(async || plan.spent().await.is_ok_and(|spent| spent == count(&passed) as u64)).await;
}

#[tokio::test]
async fn one_late_reply_is_one_failure() {
    let server = Server::start();
    server.relay.set_round_trip(90 * MILLI);
    let plan = limiter(ENDLESS, &hasty(&server).await);
    assert!(passes(&plan).await);
    server.relay.hold_replies(1_400 * MILLI);
    assert!(matches!(failure(&plan).await, RedisFailure::Deadline));
    for _ in 0..10 {
        assert!(passes(&plan).await);
    }
    assert_eq!((server.relay.connections(), plan.spent().await.unwrap()), (1, 11));
}

#[tokio::test]
async fn a_redis_that_is_known_to_be_down_costs_no_wait_and_is_sent_nothing() {
    let server = Server::start();
    let (plan, local) = (limiter(ENDLESS, &hasty(&server).await), Limiter::new(Budget::new(1)));
    server.signal("STOP");
    for _ in 0..3 {
        assert!(matches!(failure(all((&local, &plan))).await, RedisFailure::Deadline));
    }
    // A deadline each would take hours.
    let flood = async {
        for _ in 0..10_000 {
            failure(all((&local, &plan))).await;
        }
    };
    timeout(60 * SECOND, flood).await.unwrap();
    server.signal("CONT");
    until(async || plan.spent().await.is_ok_and(|spent| spent == 0)).await;
    assert!(local.spent() == 0 && server.calls() < 100, "{}", server.calls());
}

#[tokio::test]
async fn a_charge_whose_reply_is_lost_is_not_sent_again_and_a_vanished_host_is_replaced() {
    let server = Server::start();
    let backend = hasty(&server).await;
    let (plan, told) = (limiter(PLAN, &backend), hook(&backend));
    let permit = plan.decide().await.unwrap();
    server.relay.hold_replies(3_600 * SECOND);
    let lose = async {
        until(async || server.calls() == 2).await;
        server.relay.cut();
        server.relay.hold_replies(MILLI);
    };
    tokio::join!(failure(&plan), lose);
    permit.refund();
    assert!(backend.flush().await.is_err());
    assert!(matches!(&told.lock().unwrap()[..], [RedisFailure::Undelivered(_)]));
    assert_eq!((plan.spent().await.unwrap(), server.relay.connections()), (2, 2));
}

#[tokio::test]
async fn a_decision_that_is_cancelled_has_taken_nothing() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (plan, busy, local) =
        (limiter(PLAN, &backend), limiter(InFlight::new(1), &backend), Limiter::new(PLAN));
    server.relay.hold_replies(SECOND);
    tokio::select! {
        _ = all((&local, &plan, &busy)).decide() => panic!("its reply is held"),
        () = until(async || server.keys().len() == 2) => {}
    }
    until(async || all((&local, &plan)).remaining_shared().await.unwrap() == 5 && passes(&busy).await).await;
}

#[tokio::test]
async fn a_refund_waits_for_a_redis_that_is_down_and_is_reported_if_that_takes_too_long() {
    let mut server = Server::with("--appendonly yes --appendfsync always");
    let backend = Backend::from(
        RedisOptions::new().deadline(SECOND).lease(4 * SECOND).connect(server.url()).await.unwrap(),
    );
    let (plan, told) = (limiter(PLAN, &backend), hook(&backend));
    let permits = [plan.decide().await.unwrap(), plan.decide().await.unwrap()];
    for (permit, is_delivered) in permits.into_iter().zip([false, true]) {
        server.kill();
        until(async || backend.ready().await.is_err()).await;
        permit.refund();
        sleep(100 * MILLI).await;
        if is_delivered {
            server.restart();
        }
        assert_eq!((backend.flush().await.is_ok(), told.lock().unwrap().len()), (is_delivered, 1));
    }
    assert_eq!(plan.spent().await.unwrap(), 1);
}

#[tokio::test]
async fn a_damaged_key_fails_the_decision_before_anything_is_written() {
    let server = Server::start();
    let backend = connect(&server).await;
    assert!(passes(&limiter(ONCE, &backend)).await);
    server.run::<()>(&format!("SET {} nonsense", server.keys()[0]));
    let failure = failure(all((&limiter(PLAN, &backend), &limiter(ONCE, &backend)))).await;
    assert!(failure.to_string().contains("does not hold a limit"), "{failure}");
    assert_eq!(server.keys().len(), 1);
}

#[tokio::test]
async fn an_adaptive_cap_that_falls_back_counts_only_this_servers_slots() {
    let mut server = Server::start();
    let [here, there] = [connect(&server).await, connect(&server).await]
        .map(|backend| limiter(Adaptive::new(3, 3), &backend).on_failure(OnFailure::Local));
    let _theirs = there.cost(2).decide().await.unwrap();
    assert_eq!(here.remaining().await.unwrap(), 1);
    server.kill();
    assert!(passes(here.cost(3)).await);
}
