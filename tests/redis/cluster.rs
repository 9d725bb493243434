//! Clusters.

use catraca::*;
use futures_util::future::join_all;

use crate::redis_server::eventually;
use crate::{
    BUSY, ONCE, PLAN, SECOND, Server, connect, failure, hasty, limiter, passes, patient, refusal, table,
    until,
};

type Pair = (u64, String);

#[tokio::test]
async fn limits_of_one_scope_are_one_call_and_scopes_spread_over_the_nodes() {
    let nodes = Server::cluster(3, false);
    let backend = connect(&nodes[0]).await;
    let (plans, once) = (table::<u64, _>(PLAN, "plan", &backend), table::<Pair, _>(ONCE, "once", &backend));
    for tenant in 0..40 {
        assert!(
            passes(all((plans.key(tenant), once.key((tenant, "}{y}")), once.key((tenant, "{x}"))))).await
        );
    }
    assert_eq!(nodes.iter().map(Server::calls).sum::<u64>(), 40);
    for node in &nodes {
        assert!(!node.keys().is_empty() && !node.run::<String>("INFO errorstats").contains("MOVED"));
    }
    nodes[2].run::<()>("CONFIG SET maxmemory-policy allkeys-lru");
    nodes[2].run::<()>("CONFIG SET maxmemory 100mb");
    assert!(matches!(patient().connect(nodes[0].url()).await, Err(RedisFailure::Evicts(_))));
}

#[tokio::test]
async fn across_slots_the_charges_are_given_back_if_one_limit_refuses() {
    let nodes = Server::cluster(3, false);
    let backend = connect(&nodes[0]).await;
    let (plans, busy) = (table::<u64, _>(PLAN, "plan", &backend), table::<u64, _>(BUSY, "busy", &backend));
    assert!(passes(&limiter(ONCE, &backend)).await);
    for tenant in 0..20 {
        let (spent, tenants) =
            (limiter(ONCE, &backend), all((plans.key(tenant), busy.key(tenant + 1).cost(2))));
        assert_eq!(refusal(all((tenants, &spent))).await.index(), 1);
        assert_eq!((plans.key(tenant).spent().await.unwrap(), passes(tenants).await), (0, true));
    }
}

#[tokio::test]
async fn it_starts_while_a_primary_is_down_and_limits_on_the_others() {
    let mut nodes = Server::cluster(3, false);
    nodes[1].kill();
    let backend = Backend::from(patient().open(&nodes[0].url()).unwrap());
    let plans = table::<u64, _>(PLAN, "plan", &backend);
    assert!(backend.ready().await.is_err());
    let passed =
        async || join_all((0..90).map(|tenant| plans.key(tenant).decide())).await.iter().flatten().count();
    assert!((40..80).contains(&passed().await));
    nodes[1].restart();
    until(async || backend.ready().await.is_ok()).await;
    assert_eq!(passed().await, 90);
}

#[tokio::test]
async fn while_a_slot_migrates_the_connection_stays_and_then_the_limits_follow() {
    let nodes = Server::cluster(3, false);
    let plans = table::<Pair, _>(PLAN, "plan", &hasty(&nodes[0]).await);
    let (old, new) = (plans.key((1, "old")), plans.key((1, "new")));
    assert!(passes(old).await);
    let from = nodes.iter().position(|node| !node.keys().is_empty()).unwrap();
    let (from, to, key) = (&nodes[from], &nodes[(from + 1) % 3], nodes[from].keys().remove(0));
    let slot: u16 = from.run(&format!("CLUSTER KEYSLOT {key}"));
    let [from_id, to_id] = [from, to].map(|node| node.run::<String>("CLUSTER MYID"));
    to.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", to.port));
    let connections = || nodes.iter().map(|node| node.relay.connections()).sum::<u64>();
    let before = connections();
    assert!(passes(old).await);
    let failure = failure(all((old, new))).await.to_string();
    assert!(failure.contains("TryAgain") || failure.contains("TRYAGAIN"), "{failure}");
    let finish = async {
        tokio::time::sleep(SECOND / 10).await;
        [to, from].iter().for_each(|node| node.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")));
    };
    assert!(tokio::join!(passes(all((old, new))), finish).0);
    assert_eq!((old.spent().await.unwrap(), new.spent().await.unwrap(), connections()), (3, 1, before));
}

/// Kills the first primary, which is the one that the backend was told of, and has its replica take over.
async fn fails_over(primaries: usize) {
    let mut nodes = Server::cluster(primaries, true);
    // A replica is listed only once it has been sent something.
    let first = table::<u64, _>(PLAN, "first", &connect(&nodes[0]).await);
    join_all((0..30).map(|tenant| passes(first.key(tenant)))).await;
    eventually(|| {
        format!("{:?}", nodes[0].run::<redis::Value>("CLUSTER SLOTS"))
            .contains(&nodes[primaries].relay.port.to_string())
    });
    let plans = table::<u64, _>(PLAN, "first", &connect(&nodes[0]).await);
    eventually(|| nodes[primaries].keys().len() == nodes[0].keys().len());
    nodes[0].kill();
    nodes[primaries].run::<()>("CLUSTER FAILOVER TAKEOVER");
    let has_heard =
        |node: &Server| !node.run::<String>("CLUSTER NODES").contains("slave") && node.is_cluster_up();
    until(async || nodes[1..].iter().all(has_heard)).await;
    tokio::time::sleep(SECOND).await;
    let failed = join_all((0..1_000).map(|tenant| plans.key(tenant).decide()))
        .await
        .iter()
        .filter(|call| call.is_err())
        .count();
    assert_eq!(failed, 0);
    for tenant in 0..30 {
        assert_eq!(plans.key(tenant).spent().await.unwrap(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_failover_no_scopes_first_call_fails() {
    fails_over(3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_of_one_shard_is_followed_from_its_dead_primary_to_its_replica() {
    fails_over(1).await;
}

#[tokio::test]
async fn when_a_cluster_is_down_and_its_name_moves_the_calls_move_too() {
    let (old, new) = (Server::cluster(1, false).remove(0), Server::start());
    let plan = limiter(PLAN, &connect(&old).await);
    old.run::<()>("CLUSTER DELSLOTS 0");
    eventually(|| !old.is_cluster_up());
    assert!(failure(&plan).await.to_string().contains("the cluster is down"));
    old.relay.point_at(new.port);
    until(async || plan.decide().await.is_ok()).await;
    assert_eq!(new.keys().len(), 1);
}

/// Always on `redis-server`, since 6.2 has no such setting.
#[tokio::test]
async fn a_primary_that_is_announced_as_a_question_mark_is_named() {
    let node =
        Server::of("redis-server", "", "--cluster-enabled yes --cluster-preferred-endpoint-type hostname");
    node.run::<()>("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually(|| node.is_cluster_up());
    let backend = Backend::from(patient().open(&node.url()).unwrap());
    for said in [backend.ready().await.unwrap_err(), failure(&limiter(PLAN, &backend)).await] {
        assert!(said.to_string().contains("cluster-announce-hostname"), "{said}");
    }
    assert_eq!(node.relay.connections(), 1);
}
