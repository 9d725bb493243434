//! Zynzap's routes, and the limits in front of them: size, then the key's, then the account's.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::{from_fn_with_state, map_request};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router};
use catraca::{Backend, DefaultClock};
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::timeout::TimeoutLayer;

use crate::KEYS;
use crate::caller::{Caller, OwnLimit, authenticate};
use crate::policies::calls::{Call, Routes};
use crate::policies::zynzap::{Zynzap, key_limit};
use crate::zynzap_handlers::{events, media, operation, pairing, session};

const LARGE_BODY: usize = 12 << 20; // Z7
const SMALL_BODY: usize = 4 << 10; // Z8
const DEADLINE: Duration = Duration::from_secs(30); // Z9

fn limited(policy: &'static Zynzap<DefaultClock>, routes: Routes, handler: MethodRouter) -> MethodRouter {
    handler.route_layer(map_request(
        move |Extension(caller): Extension<Caller>, request: Request| async move {
            let call = Call {
                account: &caller.account,
                api_key: &caller.api_key,
                own_limit: caller.own_limit,
                routes,
            };
            policy.call(&call).await.map(|()| request)
        },
    ))
}

/// Reads the whole body first, so that one of no stated length is measured before anything is charged.
fn sized(bytes: usize, handler: MethodRouter) -> MethodRouter {
    let read = map_request(async |parts: Parts, body: Bytes| Request::from_parts(parts, Body::from(body)));
    handler.route_layer((DefaultBodyLimit::disable(), read)).route_layer(RequestBodyLimitLayer::new(bytes))
}

pub fn router(backend: &Backend) -> Router {
    let app: &Zynzap<_> = Box::leak(Box::new(Zynzap::new(backend, KEYS, DefaultClock)));
    let operations = |routes| sized(LARGE_BODY, limited(app, routes, post(operation)));
    let sessions = || sized(SMALL_BODY, limited(app, Routes::Sessions, post(session)));
    Router::new()
        .route("/rpc/{operation}", operations(Routes::RpcAndSend))
        .route("/messages/send", operations(Routes::RpcAndSend))
        .route("/billing/quotes", operations(Routes::Quotes))
        .route("/media/{id}", limited(app, Routes::Media, get(media)))
        .route("/events", limited(app, Routes::Events, get(events)))
        .route("/sessions/pairing", limited(app, Routes::Events, get(pairing)))
        .route("/sessions/create", sessions())
        .route("/sessions/resume", sessions())
        .layer(TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, DEADLINE))
        .layer(from_fn_with_state(key_limit as OwnLimit, authenticate))
}
