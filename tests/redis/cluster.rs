//! A cluster of three nodes.

use catraca::*;

use crate::{BUSY, ONCE, PLAN, Server, connect, passes, until};

#[tokio::test]
async fn several_limits_in_one_call_work_and_scopes_spread_over_the_nodes() {
    let nodes = Server::cluster();
    let redis = connect(&nodes[0]).await;
    for tenant in 0..40 {
        let (scope, claims) = (redis.scope(tenant), (PLAN.key("{x}"), ONCE.key("}{y}"), BUSY.key(tenant)));
        scope.try_acquire(claims).await.unwrap().release().await.unwrap();
        assert!(!passes(&scope, claims).await);
        assert_eq!(scope.spent(claims.0).await.unwrap(), 1);
    }
    for node in &nodes {
        assert!(!node.keys().is_empty());
        assert!(
            !node.run::<String>("INFO errorstats").contains("MOVED"),
            "each call went straight to its node"
        );
    }
    nodes[2].run::<()>("CONFIG SET maxmemory-policy allkeys-lru");
    assert!(matches!(crate::patient().connect(nodes[0].url()).await, Err(RedisFailure::Evicts(_))));
}

#[tokio::test]
async fn a_limit_follows_its_slot_through_a_migration() {
    let nodes = Server::cluster();
    let scope = connect(&nodes[0]).await.scope("a");
    assert!(passes(&scope, PLAN.key(1)).await);
    let from = nodes.iter().position(|node| !node.keys().is_empty()).unwrap();
    let (from, to, key) = (&nodes[from], &nodes[(from + 1) % 3], nodes[from].keys().remove(0));
    let (slot, [from_id, to_id]) = (
        from.run::<u16>(&format!("CLUSTER KEYSLOT {key}")),
        [from, to].map(|node| node.run::<String>("CLUSTER MYID")),
    );
    to.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", to.port));
    assert!(passes(&scope, PLAN.key(1)).await);
    [to, from].iter().for_each(|node| node.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")));
    assert!(passes(&scope, PLAN.key(1)).await);
    assert_eq!(scope.spent(PLAN.key(1)).await.unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_follows_a_failover() {
    let mut nodes = Server::cluster();
    let bus = crate::redis_server::free_port();
    let replica =
        Server::with(&format!("--cluster-enabled yes --cluster-port {bus} --repl-diskless-sync-delay 0"));
    let redis = connect(&nodes[0]).await;
    let mut tenant = 0;
    while nodes[0].keys().is_empty() {
        tenant += 1;
        assert!(passes(&redis.scope(tenant), PLAN.key(1)).await);
    }
    for node in &nodes {
        node.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", replica.port));
    }
    nodes[0].run::<()>("CONFIG SET repl-diskless-sync-delay 0");
    let primary = nodes[0].run::<String>("CLUSTER MYID");
    until(async || replica.try_run::<()>(&format!("CLUSTER REPLICATE {primary}")).is_ok()).await;
    let is_known = |node: &Server| node.run::<String>("CLUSTER NODES").contains("slave");
    let is_ready = || replica.run::<String>("CLUSTER INFO").contains("cluster_state:ok");
    until(async || replica.try_run("DBSIZE") == Ok(1) && is_ready() && nodes.iter().all(is_known)).await;
    nodes[0].kill();
    replica.run::<()>("CLUSTER FAILOVER TAKEOVER");
    until(async || redis.scope(tenant).spent(PLAN.key(1)).await.is_ok_and(|spent| spent == 1)).await;
}
