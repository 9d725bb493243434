//! What becomes of a request's permits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::{Request, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Router, body::Body, routing::get};
use catraca::*;
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use tower_http::timeout::TimeoutLayer;

use crate::http_server::{Server, routes, until};

const MILLI: Duration = Duration::from_millis(1);

fn breaker() -> Arc<Limiter<Breaker>> {
    Arc::new(Limiter::new(Breaker::new(3, Duration::from_secs(3_600))))
}

/// A 200 and some of a body, and then this.
fn ending(last: Result<&'static str, &'static str>) -> Body {
    let trailers =
        |code: &str| HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.parse().unwrap())]);
    let last =
        async move { (tokio::time::sleep(20 * MILLI).await, last.map(trailers).map(Frame::trailers)).1 };
    Body::new(StreamBody::new(stream::iter([Ok(Frame::data(Bytes::from("half")))]).chain(stream::once(last))))
}

#[tokio::test]
async fn a_body_that_fails_or_trailers_that_say_unavailable_trip_a_breaker_on_the_third() {
    let app = routes()
        .route("/broken", get(async || ending(Err("broken"))))
        .route("/unavailable", get(async || ending(Ok("14"))))
        .route("/not-found", get(async || ending(Ok("5"))));
    for path in ["/broken", "/unavailable"] {
        let breaker = breaker();
        let server =
            Server::start(app.clone().layer(LimitLayer::new(move |_: &Request| breaker.owned()))).await;
        for path in [path, path, "/not-found", path, path, path] {
            let response = server.get(path, &[]).await;
            assert_eq!(response.status(), 200, "{path}");
            let _ = response.text().await;
        }
        assert_eq!(server.get("/", &[]).await.status(), 429, "{path}");
    }
}

#[tokio::test]
async fn a_handler_that_hangs_under_a_timeout_trips_a_breaker_with_a_slow_time() {
    for (slow, last) in [(None, 504), (Some(50 * MILLI), 429)] {
        let breaker = breaker();
        let layer = LimitLayer::new(move |_: &Request| breaker.owned());
        let layer = slow.into_iter().fold(layer, LimitLayer::slow);
        let timeout = TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, 100 * MILLI);
        let app = Router::new().route("/", get(std::future::pending::<()>)).layer((timeout, layer));
        assert_eq!(Server::start(app).await.statuses("", &[&[][..]; 4]).await, [504, 504, 504, last]);
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_sooner_counts_as_neither() {
    let (breaker, busy) = (breaker(), Arc::new(Limiter::new(InFlight::new(1))));
    let claim = all((breaker.owned(), busy.owned()));
    let layer = LimitLayer::new(move |_: &Request| claim.clone()).slow(Duration::from_secs(3_600));
    let server = Server::start(routes().route("/hangs", get(std::future::pending::<()>)).layer(layer)).await;
    assert_eq!(server.get("/status/500", &[]).await.status(), 500);
    for _ in 0..3 {
        tokio::select! {
            _ = server.get("/hangs", &[]) => panic!("it hangs"),
            () = async { (until(|| busy.remaining() == 1).await, until(|| busy.remaining() == 0).await).1 } => {}
        }
        until(|| busy.remaining() == 1).await;
    }
    assert_eq!(breaker.status().debt, 1);
}

#[tokio::test]
async fn of_ten_websockets_two_stay_open_when_the_handler_takes_the_permits_along() {
    static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(2));
    let upgrade = async |Extension(permits): Extension<Permits>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            while let Some(Ok(_)) = socket.recv().await {}
            drop(permits);
        })
    };
    let layer = LimitLayer::new(|_: &Request| &BUSY).hand_permits();
    let server = Server::start(Router::new().route("/", get(upgrade)).layer(layer)).await;
    let mut open = Vec::new();
    for _ in 0..10 {
        let socket = tokio::net::TcpStream::connect(server.0).await.unwrap();
        open.extend(tokio_tungstenite::client_async(format!("ws://{}/", server.0), socket).await);
    }
    assert_eq!((open.len(), BUSY.remaining()), (2, 0));
    open.pop();
    until(|| BUSY.remaining() == 1).await;
}

#[tokio::test]
async fn a_handler_settles_one_label_and_a_client_that_hangs_up_pays_for_what_it_got() {
    static CALLS: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static TOKENS: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static OUTER: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static SENT: AtomicU64 = AtomicU64::new(0);
    let stream = async |Extension(permits): Extension<Permits>| {
        assert!(!permits.settle_labelled("nothing", 1));
        let word = move |count| {
            assert!(permits.settle_labelled("tokens", count) && SENT.swap(count, Relaxed) < count);
            Ok::<_, String>("word")
        };
        Body::from_stream(stream::iter(1..=3).map(word).chain(stream::pending()))
    };
    let inner =
        LimitLayer::new(|_: &Request| all((CALLS.label("calls"), Some(TOKENS.cost(100).label("tokens")))));
    let outer = LimitLayer::new(|_: &Request| all_of::<2, _>([OUTER.cost(50).label("tokens")]).unwrap());
    let app = Router::new()
        .route("/", get(stream))
        .route("/all", get(async |Extension(permits): Extension<Permits>| permits.settle(7)))
        .route("/free", get(async |Extension(permits): Extension<Permits>| permits.refund()));
    let server = Server::start(app.layer(inner.hand_permits()).layer(outer.hand_permits())).await;
    let spent = || [&CALLS, &TOKENS, &OUTER].map(Limiter::spent);

    let response = server.get("/", &[]).await;
    until(|| SENT.load(Relaxed) == 3).await;
    assert_eq!(spent(), [1, 100, 50]);
    drop(response);
    until(|| spent() == [1, 3, 3]).await;
    server.get("/free", &[]).await;
    server.get("/all", &[]).await;
    until(|| spent() == [8, 10, 10]).await;
}

#[tokio::test]
async fn only_a_handlers_last_figure_is_settled_and_none_after_a_refund() {
    static A: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static B: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static BARE: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    let twice = async |Extension(permits): Extension<Permits>| {
        permits.settle_labelled("b", 90);
        permits.settle(7);
        permits.settle_labelled("a", 50);
    };
    let free = async |Extension(permits): Extension<Permits>| {
        permits.settle(7);
        permits.refund();
    };
    let app = Router::new()
        .route("/twice", get(twice))
        .route("/free", get(free))
        .layer(LimitLayer::new(|_: &Request| all((A.label("a"), B.label("b")))).hand_permits())
        .layer(LimitLayer::new(|_: &Request| &BARE).hand_permits());
    let server = Server::start(app).await;
    server.get("/free", &[]).await;
    server.get("/twice", &[]).await;
    until(|| [&A, &B, &BARE].map(Limiter::spent) == [50, 7, 7]).await;
}

#[tokio::test]
async fn a_handler_settles_a_label_behind_a_reference_or_in_a_shadow() {
    static BEHIND: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    static TRIED: Limiter<Budget> = Limiter::new(Budget::new(1_000));
    let behind = &*Box::leak(Box::new(BEHIND.label("behind")));
    let layer = LimitLayer::new(move |_: &Request| all((behind, TRIED.label("tried").shadow(drop))));
    let settle = async |Extension(permits): Extension<Permits>| {
        assert!(permits.settle_labelled("behind", 7) && permits.settle_labelled("tried", 9));
    };
    Server::start(Router::new().route("/", get(settle)).layer(layer.hand_permits()))
        .await
        .get("/", &[])
        .await;
    until(|| [BEHIND.spent(), TRIED.spent()] == [7, 9]).await;
}

#[tokio::test]
async fn an_optional_slot_is_held_while_the_handler_runs() {
    static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(2));
    let app = Router::new().route("/", get(async || BUSY.remaining().to_string()));
    let server = Server::start(app.layer(LimitLayer::new(|_: &Request| Some(&BUSY)))).await;
    assert_eq!(server.get("/", &[]).await.text().await.unwrap(), "1");
}
