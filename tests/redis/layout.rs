//! What is stored, and for how long.

use std::time::Duration;

use catraca::*;

use crate::{BUSY, HOUR, ONCE, PLAN, Server, connect, passes, patient, until};

#[tokio::test]
async fn odd_keys_stay_distinct_and_unreadable_and_pick_no_slot() {
    let server = Server::start();
    let (redis, large) = (connect(&server).await, "x".repeat(1 << 20));
    let keys = ["{", "}", "{a}", ":", "a:b", "\0", "\n", "", "secret", &large, &large[1..]];
    for expected in [true, false] {
        for key in keys {
            assert_eq!(passes(&redis.scope("a"), ONCE.key(key)).await, expected);
            assert_eq!(passes(&redis.scope(("b", key)), ONCE.key(())).await, expected);
        }
        for pair in [("ab", "c"), ("a", "bc"), ("a", "b")] {
            assert_eq!(passes(&redis.scope("a"), ONCE.key(pair)).await, expected);
        }
    }
    let shape = |key: &String| key.replace(|c: char| c.is_ascii_hexdigit(), "x");
    let expected = shape(&format!("catraca:1:{{{0}}}:once:window:{0}", "0".repeat(32)));
    assert!(server.keys().iter().all(|key| shape(key) == expected));
    for options in [patient().secret("pepper"), patient().prefix("staging")] {
        let other = options.connect(server.url()).await.unwrap();
        assert!(
            passes(&other.scope("a"), ONCE.key("secret")).await && !format!("{other:?}").contains("pepper")
        );
    }
}

#[tokio::test]
async fn every_key_expires_but_a_budgets() {
    let server = Server::start();
    let (scope, brief) = (connect(&server).await.scope("a"), Rate::new(1, Duration::from_millis(30)));
    let breaker = RedisLimit::new("breaker", Breaker::new(2, HOUR)).key(1);
    let fast = RedisLimit::new("fast", Gcra::new(Rate::per_second(300_000_000), 1)).key(1);
    let (bucket, window) =
        (RedisLimit::new("a", Gcra::new(brief, 1)), RedisLimit::new("a", FixedWindow::new(brief)));
    let mut permit = scope
        .try_acquire((fast, bucket.key(1), window.key(1), BUSY.key(1), breaker, PLAN.key(1)))
        .await
        .unwrap();
    until(async || server.keys().len() == 2).await;
    let hours_left = |kind: &str| {
        let key = server.keys().into_iter().find(|key| key.contains(kind)).unwrap();
        u64::try_from(server.run::<i64>(&format!("TTL {key}"))).ok().map(|secs| (secs + 1_800) / 3_600)
    };
    assert_eq!((hours_left(":slots:"), hours_left(":budget:")), (Some(0), None));
    permit.report(Outcome::Failure).await.unwrap();
    assert_eq!(hours_left(":breaker:"), Some(31 * 24 + 1));
    scope.trip(breaker).await.unwrap();
    assert_eq!(hours_left(":breaker:"), Some(2));
}

/// The dump's times are in the year 2200, so its windows and pauses are still running.
#[tokio::test]
async fn a_dump_of_layout_1_opens_whole() {
    let server = Server::start();
    include_str!("layout-1.txt").lines().filter(|line| !line.starts_with('#')).for_each(|line| {
        let words: Vec<&str> = line.split('\t').collect();
        let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).exec(&mut connection).unwrap();
    });
    let scope = patient().secret("pepper").connect(server.url()).await.unwrap().scope("acme");
    let key = ("key", 5511);
    let lifted_in_2200 = async |decision: Result<(), Denied>| {
        let wait = decision.or_admit().unwrap_err().wait().unwrap();
        assert!((wait + std::time::UNIX_EPOCH.elapsed().unwrap()).as_secs().abs_diff(7_258_118_400) < 600);
    };
    lifted_in_2200(scope.check(RedisLimit::new("sends", Gcra::new(Rate::per_second(64), 64)).key(key)).await)
        .await;
    lifted_in_2200(scope.check(RedisLimit::new("meta", Breaker::new(20, HOUR)).key(key)).await).await;
    let route =
        RedisLimit::new("route", FixedWindow::new(Rate::per_minute(120))).partition(Share::percent(10));
    assert_eq!(scope.remaining(route.whole().key(key)).await.unwrap(), 20);
    assert_eq!(scope.remaining(route.part().key(key)).await.unwrap(), 5);
    assert_eq!(scope.remaining(BUSY.key(key).rule(InFlight::new(9))).await.unwrap(), 6);
    assert_eq!(scope.spent(PLAN.key(())).await.unwrap(), 9_876_543_210_123);
}
