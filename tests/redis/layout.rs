//! What is stored, and for how long.

use std::time::Duration;

use catraca::*;

use crate::{BUSY, HOUR, ONCE, PLAN, Server, connect, passes, patient, refusal, table, until};

#[tokio::test]
async fn odd_keys_stay_distinct_and_unreadable_and_pick_no_slot() {
    let server = Server::start();
    let (backend, large) = (connect(&server).await, "x".repeat(1 << 20));
    let keys = ["{", "}", "{a}", ":", "a:b", "\0", "\n", "", "secret", &large, &large[1..]];
    for expected in [true, false] {
        // New tables, which remember nothing.
        let two = table::<(String, String), _>(ONCE, "once", &backend);
        let in_scope = table::<((String, String), ()), _>(ONCE, "once", &backend);
        let three = table::<(String, String, String), _>(ONCE, "once", &backend);
        for key in keys {
            assert_eq!(passes(two.key(("a", key))).await, expected);
            assert_eq!(passes(in_scope.key((("b", key), ()))).await, expected);
        }
        for (first, second) in [("ab", "c"), ("a", "bc"), ("a", "b")] {
            assert_eq!(passes(three.key(("a", first, second))).await, expected);
        }
    }
    let shape = |key: &String| key.replace(|c: char| c.is_ascii_hexdigit(), "x");
    let expected = shape(&format!("catraca:1:{{{0}}}:once:window:{0}", "0".repeat(32)));
    assert!(server.keys().iter().all(|key| shape(key) == expected));
    for options in [patient().secret("pepper"), patient().prefix("staging")] {
        let other = Backend::from(options.connect(server.url()).await.unwrap());
        assert!(passes(table::<(String, String), _>(ONCE, "once", &other).key(("a", "secret"))).await);
        assert!(!format!("{other:?}").contains("pepper"));
    }
}

#[tokio::test]
async fn every_key_expires_but_a_budgets() {
    let server = Server::start();
    let (backend, brief) = (connect(&server).await, Rate::new(1, Duration::from_millis(30)));
    let breaker = Limiter::new(Breaker::new(2, HOUR)).shared("a", &backend);
    let fast = Limiter::new(Gcra::new(Rate::per_second(300_000_000), 1)).shared("fast", &backend);
    let bucket = Limiter::new(Gcra::new(brief, 1)).shared("a", &backend);
    let window = Limiter::new(FixedWindow::new(brief)).shared("a", &backend);
    let (busy, plan) = (Limiter::new(BUSY).shared("a", &backend), Limiter::new(PLAN).shared("a", &backend));
    let mut permit = all((&fast, &bucket, &window, &busy, &breaker, &plan)).decide().await.unwrap();
    until(async || server.keys().len() == 2).await;
    let hours_left = |kind: &str| {
        let key = server.keys().into_iter().find(|key| key.contains(kind)).unwrap();
        u64::try_from(server.run::<i64>(&format!("TTL {key}"))).ok().map(|secs| (secs + 1_800) / 3_600)
    };
    assert_eq!((hours_left(":slots:"), hours_left(":budget:")), (Some(0), None));
    permit.report(Outcome::Failure);
    backend.flush().await.unwrap();
    assert_eq!(hours_left(":breaker:"), Some(31 * 24 + 1));
    breaker.trip().await.unwrap();
    assert_eq!(hours_left(":breaker:"), Some(2));
}

/// A dump's times are in the year 2200, so its windows and pauses are still running.
async fn with_dump(server: &Server, dump: &str) -> Backend {
    dump.lines().filter(|line| !line.starts_with('#')).for_each(|line| {
        let words: Vec<&str> = line.split('\t').collect();
        let mut connection = redis::Client::open(server.bare_url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).exec(&mut connection).unwrap();
    });
    Backend::from(patient().secret("pepper").connect(server.url()).await.unwrap())
}

#[tokio::test]
async fn a_dump_of_the_other_kinds_opens_whole() {
    async fn stored(rule: impl Rule, backend: &Backend) -> [u64; 3] {
        let table = table::<(String, String, u64), _>(rule, "more", backend);
        table.key(("acme", "key", 5511)).remaining().await.unwrap();
        let Status { limit, remaining, debt, .. } = table.key(("acme", "key", 5511)).status();
        [limit, remaining, debt]
    }
    let server = Server::start();
    let backend = &with_dump(&server, include_str!("layout-1-more.txt")).await;
    let gentle = Breaker::new(10, HOUR).doubling(9 * HOUR);
    assert_eq!(stored(gentle.probes(2), backend).await, [u64::MAX, 0, 30]);
    assert_eq!(stored(gentle.probes(3), backend).await, [u64::MAX, u64::MAX, 30]);
    assert_eq!(stored(RatioBreaker::new(Share::percent(50), 20, HOUR), backend).await[2], 7);
    assert_eq!(stored(SlidingWindow::new(Rate::per_minute(120)), backend).await, [120, 40, 0]);
    assert_eq!(stored(Cycle::monthly(12, 1), backend).await, [12, 0, 987_654_321_000]);
    assert_eq!(stored(Adaptive::new(1, 200), backend).await, [40, 37, 0]);
}

#[tokio::test]
async fn a_dump_of_layout_1_opens_whole() {
    let server = Server::start();
    let backend = with_dump(&server, include_str!("layout-1.txt")).await;
    type Key = (String, String, u64);
    let key = ("acme", "key", 5511);
    let sends = table::<Key, _>(Gcra::new(Rate::per_second(64), 64), "sends", &backend);
    let meta = table::<Key, _>(Breaker::new(20, HOUR), "meta", &backend);
    for refusal in [refusal(sends.key(key)).await, refusal(meta.key(key)).await] {
        let end = refusal.wait().unwrap() + std::time::UNIX_EPOCH.elapsed().unwrap();
        assert!(end.as_secs().abs_diff(7_258_118_400) < 600);
    }
    let route =
        Keyed::<Key, _>::new(FixedWindow::new(Rate::per_minute(120)), 9).partition(Share::percent(10));
    let route = route.shared("route", &backend);
    assert_eq!(route.whole().key(key).remaining().await.unwrap(), 20);
    assert_eq!(route.part().key(key).remaining().await.unwrap(), 5);
    assert_eq!(table::<Key, _>(InFlight::new(9), "busy", &backend).key(key).remaining().await.unwrap(), 6);
    assert_eq!(
        table::<String, _>(PLAN, "plan", &backend).key("acme").spent().await.unwrap(),
        9_876_543_210_123
    );
}
