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
