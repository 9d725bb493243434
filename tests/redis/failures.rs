//! Redis restarts, stops, freezes and forgets.

use std::time::Duration;

use catraca::*;

use crate::{ONCE, PLAN, Server, connect, passes, until};

async fn hasty(server: &Server) -> RedisScope {
    RedisOptions::new().deadline(Duration::from_millis(500)).connect(server.url()).await.unwrap().scope("a")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_call_after_a_script_flush_or_a_restart_works_and_a_budget_survives() {
    let mut server = Server::with("--appendonly yes --appendfsync always");
    let scope = connect(&server).await.scope("a");
    assert!(passes(&scope, PLAN.key(1)).await);
    server.run::<()>("SCRIPT FLUSH");
    assert!(passes(&scope, PLAN.key(1)).await);
    server.restart();
    assert!(passes(&scope, PLAN.key(1)).await);
    assert_eq!(scope.spent(PLAN.key(1)).await.unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_redis_is_a_failure_and_the_caller_chooses_what_follows() {
    let mut server = Server::start();
    let (scope, local) = (hasty(&server).await, Limiter::new(Budget::new(1)));
    assert!(matches!(scope.try_acquire(ONCE.key(1)).await.or_admit(), Ok(Admitted::Shared(_))));
    assert_eq!(scope.try_acquire(ONCE.key(1)).await.or_local(&local).unwrap_err().reason(), Reason::Window);
    server.kill();
    let denied = scope.try_acquire_behind(&local, PLAN.key(1)).await.unwrap_err();
    assert!(matches!(denied, Denied::Failed(RedisFailure::Redis(_))) && denied.retry_after_secs() == Some(1));
    assert!(matches!(scope.try_acquire(PLAN.key(1)).await.or_admit(), Ok(Admitted::Fallback((), _))));
    assert!(matches!(scope.try_acquire(PLAN.key(1)).await.or_local(&local), Ok(Admitted::Fallback(..))));
    assert_eq!(scope.try_acquire(PLAN.key(1)).await.or_local(&local).unwrap_err().reason(), Reason::Budget);
    server.restart();
    assert!(passes(&scope, PLAN.key(1)).await);
}

#[tokio::test]
async fn a_frozen_redis_misses_the_deadline_and_the_lost_call_is_charged_once() {
    let server = Server::start();
    let (scope, local) = (hasty(&server).await, Limiter::new(Budget::new(1)));
    assert!(passes(&scope, PLAN.key(1)).await);
    server.signal("STOP");
    // The first is sent and gets no reply; the second cannot even connect.
    for _ in 0..2 {
        let denied = scope.try_acquire_behind(&local, PLAN.key(1)).await.unwrap_err();
        assert!(matches!(denied, Denied::Failed(RedisFailure::Deadline)), "{denied}");
    }
    let cancelled =
        tokio::time::timeout(Duration::from_millis(20), scope.try_acquire_behind(&local, PLAN.key(1)));
    assert!(cancelled.await.is_err());
    assert_eq!(local.spent(), 0);
    server.signal("CONT");
    until(async || scope.spent(PLAN.key(1)).await.is_ok_and(|spent| spent > 1)).await;
    assert_eq!(scope.spent(PLAN.key(1)).await.unwrap(), 2);
}

#[tokio::test]
async fn a_local_limit_in_front_spares_redis_and_is_given_back_when_redis_refuses() {
    let server = Server::start();
    let (scope, local) = (connect(&server).await.scope("a"), Limiter::new(Budget::new(2)));
    let mut refusals = Vec::new();
    for key in [1, 1, 2, 3] {
        let decision = scope.try_acquire_behind(&local, (PLAN.key(()), ONCE.key(key))).await;
        refusals.push(decision.or_admit().err().map(|refusal| refusal.index()));
    }
    assert_eq!(refusals, [None, Some(2), None, Some(0)]);
    assert_eq!(scope.spent(PLAN.key(())).await.unwrap(), 2);
}

#[tokio::test]
async fn a_damaged_key_fails_the_decision_before_anything_is_written() {
    let server = Server::start();
    let scope = connect(&server).await.scope("a");
    assert!(passes(&scope, ONCE.key(1)).await);
    server.run::<()>(&format!("SET {} nonsense", server.keys()[0]));
    let denied = scope.try_acquire((PLAN.key(1), ONCE.key(1))).await.unwrap_err();
    assert!(denied.to_string().contains("does not hold a limit"), "{denied}");
    assert_eq!(server.keys().len(), 1);
}

#[tokio::test]
async fn a_limit_named_twice_is_all_or_nothing() {
    let server = Server::start();
    let scope = connect(&server).await.scope("a");
    assert!(!passes(&scope, vec![PLAN.key(1).cost(3); 2]).await && server.keys().is_empty());
    let permit = scope.try_acquire(vec![PLAN.key(1).cost(2); 2]).await.unwrap();
    assert_eq!(scope.spent(PLAN.key(1)).await.unwrap(), 4);
    permit.refund().await.unwrap();
    assert_eq!(scope.spent(PLAN.key(1)).await.unwrap(), 0);
    assert!(scope.check(vec![PLAN.key(1); 257]).await.unwrap_err().to_string().contains("more than 256"));
}

#[tokio::test]
async fn a_server_that_evicts_and_options_out_of_range_are_refused_at_connection() {
    let server = Server::with("--maxmemory-policy volatile-lru");
    for (options, words) in [
        (crate::patient(), "volatile-lru"),
        (RedisOptions::new().prefix("a{b}"), "prefix"),
        (RedisOptions::new().deadline(Duration::ZERO), "deadline"),
        (RedisOptions::new().lease(Duration::from_millis(999)), "four times"),
    ] {
        let failure = options.connect(server.url()).await.unwrap_err().to_string();
        assert!(failure.contains(words), "{failure}");
    }
    assert!(RedisLimit::try_new("a:b", Budget::new(1)).is_err());
}
