//! The rules' promises, between servers.

use catraca::*;

use crate::{Server, connect, passes};

#[tokio::test]
async fn two_servers_with_different_rules_admit_no_more_than_their_two_bursts() {
    let server = Server::start();
    let scopes = [connect(&server).await.scope("a"), connect(&server).await.scope("a")];
    let rules = [100, 200].map(|count| Gcra::new(Rate::per_day(count), 20));
    let mut admitted = 0;
    for (scope, rule) in scopes.iter().zip(rules).cycle().take(1_000) {
        admitted += u32::from(passes(scope, RedisLimit::new("sends", rule).key(()).rule(rule)).await);
    }
    assert!((20..=40).contains(&admitted), "{admitted}");
}

#[tokio::test]
async fn a_limit_named_twice_is_asked_for_the_sum() {
    let server = Server::start();
    let (scope, limit) =
        (connect(&server).await.scope("a"), RedisLimit::new("a", Gcra::new(Rate::per_hour(1), 5)));
    let twice = |cost| (limit.key(1).cost(cost), limit.key(1).cost(cost));
    for denied in [scope.check(twice(3)).await, scope.try_acquire(twice(3)).await.map(drop)] {
        assert_eq!(denied.or_admit().unwrap_err().reason(), Reason::TooLarge);
    }
    assert!(passes(&scope, limit.key(1).cost(5)).await);
    let wait = scope.check(twice(2)).await.or_admit().unwrap_err().wait().unwrap();
    assert_eq!(wait.as_secs().div_ceil(3_600), 4);
}
