use core::net::IpAddr;
use std::sync::Arc;
use std::vec::Vec;

use http::{HeaderName, HeaderValue, Request};

use super::{ClientAddr, HoldingBody};
use crate::rule::kind::{Held, Reported, Spent};
use crate::{Claim, Keyed, Rule, StoreClaim};

type PermitOf<C> = <C as Claim>::Permit;

/// What a [`LimitLayer`](super::LimitLayer) asks of each request. Any function from `&Request<B>` to a
/// claim is one.
pub trait Policy<B> {
    /// The claim that a request must pass.
    type Claim: Claim;
    /// A response's body, with whatever it must hold of the permits.
    type Body<Out>;

    /// The claim for this request.
    fn claim(&self, request: &Request<B>) -> Self::Claim;

    /// Ties the permits to the body. A refusal has none.
    fn hold<Out>(body: Out, permits: Option<PermitOf<Self::Claim>>) -> Self::Body<Out>;
}

impl<B, C: Claim, F: Fn(&Request<B>) -> C> Policy<B> for F {
    type Claim = C;
    type Body<Out> = HoldingBody<Out, C::Permit>;

    fn claim(&self, request: &Request<B>) -> C {
        self(request)
    }

    fn hold<Out>(body: Out, permits: Option<C::Permit>) -> Self::Body<Out> {
        Held::hold(body, permits)
    }
}

/// Only a slot needs holding. Leaving any other body as it is spares axum from boxing it again.
pub trait Holds {
    type Body<B, P>;

    fn hold<B, P>(body: B, permits: Option<P>) -> Self::Body<B, P>;
}

impl Holds for Held {
    type Body<B, P> = HoldingBody<B, P>;

    fn hold<B, P>(body: B, permits: Option<P>) -> HoldingBody<B, P> {
        HoldingBody::holding(body, permits)
    }
}

macro_rules! holds_nothing {
    ($($kind:ty),+) => {$(
        impl Holds for $kind {
            type Body<B, P> = B;

            fn hold<B, P>(body: B, _: Option<P>) -> B {
                body
            }
        }
    )+};
}
holds_nothing!(Spent, Reported);

/// The policy of [`LimitLayer::per_client`](super::LimitLayer::per_client).
#[derive(Debug)]
pub struct PerClient<R> {
    pub(super) table: Arc<Keyed<IpAddr, R>>,
    pub(super) client: ClientAddr,
}

/// The policy of [`LimitLayer::per_header`](super::LimitLayer::per_header).
#[derive(Debug)]
pub struct PerHeader<R> {
    pub(super) table: Arc<Keyed<Vec<u8>, R>>,
    pub(super) name: HeaderName,
}

macro_rules! keyed_policy {
    ($policy:ident, $key:ty, |$this:ident, $request:ident| $key_of:expr) => {
        impl<B, R: Rule<Kind: Holds>> Policy<B> for $policy<R> {
            type Claim = StoreClaim<Arc<Keyed<$key, R>>>;
            type Body<Out> = <R::Kind as Holds>::Body<Out, PermitOf<Self::Claim>>;

            fn claim(&self, $request: &Request<B>) -> Self::Claim {
                let $this = self;
                self.table.owned().key($key_of)
            }

            fn hold<Out>(body: Out, permits: Option<PermitOf<Self::Claim>>) -> Self::Body<Out> {
                R::Kind::hold(body, permits)
            }
        }
    };
}
keyed_policy!(PerClient, IpAddr, |policy, request| policy.client.of(request));
keyed_policy!(PerHeader, Vec<u8>, |policy, request| request
    .headers()
    .get(&policy.name)
    .map_or(&[][..], HeaderValue::as_bytes));
