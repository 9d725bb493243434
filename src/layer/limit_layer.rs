use std::sync::Arc;

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, Response, StatusCode};
use tower_layer::Layer;

use super::{ClientAddr, Limit, PerClient, PerHeader};
use crate::refusal::Refusal;
use crate::rule::{Outcome, Rule};
use crate::store::Keyed;

pub(super) type Judge = fn(StatusCode, &HeaderMap) -> Option<Outcome>;

/// A tower layer that passes each request through a claim, for axum, hyper and tonic.
///
/// A refusal is answered with 429 and `Retry-After`. Permits live until the response's body ends or is
/// dropped. Every clone of the layer, and every service that it makes, shares the same limits.
///
/// It is for a server. In a client's stack it would make up 429s: use `PaceLayer` there, which waits.
///
/// ```
/// use axum::{Router, extract::ConnectInfo, routing::get};
/// use catraca::*;
///
/// static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(200));
/// let (rule, client) = (Gcra::new(Rate::per_second(10), 20), ClientAddr::from_extension::<ConnectInfo<_>>());
///
/// let app: Router = Router::new()
///     .route("/", get(async || "hello"))
///     .layer(LimitLayer::new(|_: &axum::extract::Request| &BUSY))
///     .layer(LimitLayer::per_client(rule, 100_000, client));
/// ```
#[derive(Debug)]
pub struct LimitLayer<P, R = TooManyRequests> {
    pub(super) policy: Arc<P>,
    pub(super) respond: R,
    pub(super) judge: Judge,
}

impl<P> LimitLayer<P> {
    /// A layer on a [`Policy`](super::Policy): a function from the request to a claim. Its permits outlive
    /// the call, so its stores are `static`, or in an `Arc` and claimed through `owned()`.
    pub fn new(policy: P) -> Self {
        let judge: Judge =
            |status, _| Some(if status.is_server_error() { Outcome::Failure } else { Outcome::Success });
        Self { policy: Arc::new(policy), respond: TooManyRequests, judge }
    }
}

impl<R: Rule> LimitLayer<PerClient<R>> {
    /// One limit for each client's address, for `capacity` clients at a time.
    ///
    /// # Panics
    /// As [`Keyed::new`](crate::store::KeyedStore::new) does.
    #[track_caller]
    pub fn per_client(rule: R, capacity: usize, client: ClientAddr) -> Self {
        Self::new(PerClient { table: Arc::new(Keyed::new(rule, capacity)), client })
    }
}

impl<R: Rule> LimitLayer<PerHeader<R>> {
    /// One limit for each value of a header, for `capacity` values at a time. Requests without the header
    /// share one limit. Put the layer behind authentication, or a caller can make up new values.
    ///
    /// # Panics
    /// If `name` is not a header's name, and as [`Keyed::new`](crate::store::KeyedStore::new) does.
    #[track_caller]
    pub fn per_header(rule: R, capacity: usize, name: impl AsRef<str>) -> Self {
        let name = name.as_ref().trim();
        let Ok(name) = HeaderName::try_from(name) else { panic!("{name:?} is not a header's name") };
        Self::new(PerHeader { table: Arc::new(Keyed::new(rule, capacity)), name })
    }
}

impl<P, R> LimitLayer<P, R> {
    /// Answers refusals with this function from the [`Refusal`] to a response. It is also the place to
    /// count them.
    pub fn on_refusal<F>(self, respond: F) -> LimitLayer<P, F> {
        LimitLayer { policy: self.policy, respond, judge: self.judge }
    }

    /// Decides what a response tells the claim's breakers; `None` is neither outcome. By default a 5xx is a
    /// failure and anything else a success. An error from the inner service is always a failure.
    #[must_use]
    pub fn outcome(self, judge: fn(StatusCode, &HeaderMap) -> Option<Outcome>) -> Self {
        Self { judge, ..self }
    }
}

impl<P, R: Clone> Clone for LimitLayer<P, R> {
    fn clone(&self) -> Self {
        Self { policy: Arc::clone(&self.policy), respond: self.respond.clone(), judge: self.judge }
    }
}

impl<S, P, R: Clone> Layer<S> for LimitLayer<P, R> {
    type Service = Limit<S, P, R>;

    fn layer(&self, inner: S) -> Limit<S, P, R> {
        Limit { inner, layer: self.clone() }
    }
}

/// What answers a refusal: [`TooManyRequests`], or any function from the refusal to a response.
pub trait Respond<L, B> {
    /// The response to this refusal.
    fn respond(&self, refusal: Refusal<L>) -> Response<B>;
}

impl<L, B, F: Fn(Refusal<L>) -> Response<B>> Respond<L, B> for F {
    fn respond(&self, refusal: Refusal<L>) -> Response<B> {
        self(refusal)
    }
}

/// The default answer: [`Refusal::to_response`] with an empty body.
#[derive(Clone, Copy, Debug)]
pub struct TooManyRequests;

impl<L: Copy, B: Default> Respond<L, B> for TooManyRequests {
    fn respond(&self, refusal: Refusal<L>) -> Response<B> {
        refusal.to_response(B::default())
    }
}

impl<L: Copy> Refusal<L> {
    /// A 429 with this body, `Retry-After` if waiting can help, and no other header.
    pub fn to_response<B>(&self, body: B) -> Response<B> {
        let mut response = Response::new(body);
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        response.headers_mut().extend(self.retry_after_secs().map(|secs| (RETRY_AFTER, secs.into())));
        response
    }
}
