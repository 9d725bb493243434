//! Each row's documented status, code and header, from a gateway in memory or on Redis.

use std::future::ready;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::sleep;

use crate::gateway::{Gateway, Reply, reply};

#[track_caller]
fn assert_graph(reply: &Reply, code: u64, retry_after: u64) {
    assert_eq!(
        (reply.status, reply.body["error"]["code"].as_u64(), reply.retry_after),
        (429, Some(code), Some(retry_after))
    );
}

/// The refusals among so many calls. They go eight at a time, since one caller with a distant Redis may be too slow to
/// reach a rate.
async fn refusals(gateway: &Gateway, token: &str, route: &str, calls: usize) -> Vec<Reply> {
    let replies = stream::iter(0..calls).map(|_| gateway.call(token, route)).buffer_unordered(8);
    replies.filter(|reply| ready(reply.status != 200)).collect().await
}

/// Starts sends that stay in progress, at a pace that the rate allows, until the queue is full.
async fn fill_queue(gateway: &Gateway, token: &str, route: &str, slots: usize, gap: Duration) -> Reply {
    let mut sends = tokio::task::JoinSet::new();
    for _ in 0..=slots {
        sends.spawn(reply(gateway.request(token, &format!("{route}?work_ms=60000"))));
        sleep(gap).await;
    }
    let refused = sends.join_next().await.unwrap().unwrap();
    sleep(Duration::from_millis(100)).await;
    assert!(sends.try_join_next().is_none(), "only the one too many is refused");
    refused
}

/// The gateway's plan is 1,000.
pub async fn synergy(gateway: &Gateway) {
    let same = |route: &'static str| move |_| route.to_owned();
    for token in ["", "acme", "acme.", ".key", "acme.key.5", "a.b.c.d"] {
        assert_eq!(gateway.call(token, "GET /v1/webhooks").await.status, 401, "{token}");
    }

    let refused = refusals(gateway, "s1.k", "POST /v25.0/1/media", 2_010).await;
    assert_eq!(refused.len(), 10);
    refused.iter().for_each(|refused| assert_graph(refused, 130_429, 10));
    assert_graph(&gateway.call("s1.k", "POST /v25.0/1/messages").await, 130_429, 10);

    let (passed, refused) = gateway.until_refused("s2.k", same("GET /v1/webhooks")).await;
    assert_eq!(
        (passed, refused.retry_after, refused.body),
        (30, Some(60), json!({ "error": "Rate limit hit" }))
    );
    assert_eq!(gateway.call("s2.k", "DELETE /v1/webhooks/7").await.status, 429);
    assert_eq!(gateway.call("s2.other", "GET /v1/webhooks").await.status, 200);

    for (route, burst) in [
        ("POST /v25.0/13/messages", 64),
        ("POST /inbox/14/messages", 80),
        ("POST /v25.0/28/private_replies", 6),
    ] {
        let refused = refusals(gateway, "s3.k", route, 3 * burst).await;
        assert!((1..=2 * burst).contains(&refused.len()), "{route}: {}", refused.len());
        refused.iter().for_each(|refused| assert_graph(refused, 130_429, 1));
    }

    let (passed, refused) = gateway.until_refused("s6.k", |n| format!("POST /v25.0/1{n}/messages")).await;
    assert_eq!(passed, 1_000);
    assert_graph(&refused, 1_390_006, 60);
    assert!(refused.body["error"]["details"].as_str().unwrap().contains("https://"));
    assert_eq!(gateway.call("s6.k", "POST /v1/billing/top-up/3").await.body["volume"], 1_003);
    assert_eq!(gateway.until_refused("s6.k", same("POST /v25.0/1/messages")).await.0, 3);
    gateway.call("s6.k", "POST /v1/billing/next-cycle").await;
    assert_eq!(gateway.call("s6.k", "POST /v25.0/1/messages").await.status, 200);

    for (id, status) in [(20, 200), (10, 200), (90, 404)] {
        assert_eq!(gateway.call("s7.k", &format!("POST /v25.0/{id}/messages")).await.status, status);
    }
    assert_eq!(gateway.call("s7.k", "POST /inbox/90/messages").await.status, 404);
    let (passed, refused) = gateway.until_refused("s7.k", same("POST /v25.0/9/messages")).await;
    assert_eq!(passed, 29);
    assert_graph(&refused, 130_429, 1);
    for (id, status) in [(11, 200), (20, 200), (21, 429)] {
        assert_eq!(gateway.call("s7.k", &format!("POST /v25.0/{id}/messages")).await.status, status);
    }

    for envelope in 1..=62u64 {
        let body = gateway.call("s10.k", "POST /v1/envelopes/hook/2").await.body;
        assert_eq!(body, json!({ "delivered": envelope <= 60, "dropped": envelope.saturating_sub(60) }));
    }

    for (route, allowed) in
        [("cart/ana", 3), ("welcome/ana", 1), ("busy/{n}", 100), ("broken/{n}?meta=ineligible", 5)]
    {
        let route = |n: u64| format!("POST /v25.0/1/journeys/{}", route.replace("{n}", &n.to_string()));
        let (passed, refused) = gateway.until_refused("s12.k", route).await;
        assert_eq!(passed, allowed, "{}", route(0));
        assert_graph(&refused, 130_429, 1);
    }

    let (reply_gap, send_gap) = (Duration::from_millis(160), Duration::from_millis(16));
    let ineligible = async {
        for _ in 0..20 {
            assert_eq!(
                gateway.call("s9.k", "POST /v25.0/2/private_replies?meta=ineligible").await.status,
                400
            );
            sleep(reply_gap).await;
        }
        gateway.call("s9.k", "POST /v25.0/2/private_replies").await
    };
    let (s5, s8, s9) = tokio::join!(
        fill_queue(gateway, "s5.k", "POST /v25.0/1/messages", 200, send_gap),
        fill_queue(gateway, "s8.k", "POST /v25.0/2/private_replies", 20, reply_gap),
        ineligible,
    );
    assert_graph(&s5, 130_429, 1);
    assert_graph(&s8, 130_429, 60);
    assert_graph(&s9, 130_429, s9.retry_after.unwrap().clamp(3_500, 3_600));
}

pub async fn zynzap(gateway: &Gateway) {
    let rows: [(&str, &[&str], u64, &str); 6] = [
        ("z.k", &["POST /rpc/chats", "POST /messages/send"], 120, "RATE_LIMITED"),
        ("own.k.7", &["POST /rpc/chats", "GET /media/1"], 7, "API_KEY_RATE_LIMITED"),
        ("z.k", &["POST /billing/quotes"], 60, "RATE_LIMITED"),
        ("z.k", &["GET /media/1"], 60, "RATE_LIMITED"),
        ("z.k", &["GET /events"], 10, "RATE_LIMITED"),
        ("z.k", &["POST /sessions/create", "POST /sessions/resume"], 10, "RATE_LIMITED"),
    ];
    for (token, routes, allowed, code) in rows {
        let (passed, refused) =
            gateway.until_refused(token, |n| routes[n as usize % routes.len()].into()).await;
        assert_eq!(
            (passed, refused.retry_after, refused.body["error"]["code"].as_str()),
            (allowed, None, Some(code))
        );
    }
    assert_eq!(gateway.until_refused("own.sibling", |_| "POST /messages/send".into()).await.0, 116);
    for token in ["a.k.0", "a.k.121", "a.k.x"] {
        assert_eq!(gateway.call(token, "GET /media/1").await.status, 401);
    }
}
