use core::net::IpAddr;
use std::sync::Arc;
use std::vec::Vec;

use http::{HeaderName, HeaderValue, Request};

use super::{ClientAddr, HoldingBody};
use crate::claim::{AdaptiveSlot, AnyClaim, Attempt, Claim, Permit, Slot, StoreClaim};
use crate::rule::Rule;
use crate::store::{Handle, Keyed};

type PermitOf<C> = <C as AnyClaim>::Permit;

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
        HoldingBody::holding(body, permits)
    }
}

/// What a response's body must hold of one permit. Only a slot needs holding, and leaving any other body as it
/// is spares axum from boxing it again.
pub trait Holds: Sized {
    /// The body, with what it holds.
    type Body<B>;

    /// Ties the permit to the body. A refusal has none.
    fn hold<B>(body: B, permit: Option<Self>) -> Self::Body<B>;
}

impl<P: Handle> Holds for Slot<P> {
    type Body<B> = HoldingBody<B, Self>;

    fn hold<B>(body: B, slot: Option<Self>) -> HoldingBody<B, Self> {
        HoldingBody::holding(body, slot)
    }
}

impl<P: Handle> Holds for AdaptiveSlot<P> {
    type Body<B> = HoldingBody<B, Self>;

    fn hold<B>(body: B, slot: Option<Self>) -> HoldingBody<B, Self> {
        HoldingBody::holding(body, slot)
    }
}

impl<P: Handle> Holds for Permit<P> {
    type Body<B> = B;

    fn hold<B>(body: B, _: Option<Self>) -> B {
        body
    }
}

impl<P: Handle> Holds for Attempt<P> {
    type Body<B> = B;

    fn hold<B>(body: B, _: Option<Self>) -> B {
        body
    }
}

/// The policy of [`LimitLayer::per_client`](super::LimitLayer::per_client).
#[derive(Debug)]
pub struct PerClient<R: Rule> {
    pub(super) table: Arc<Keyed<IpAddr, R>>,
    pub(super) client: ClientAddr,
}

/// The policy of [`LimitLayer::per_header`](super::LimitLayer::per_header).
#[derive(Debug)]
pub struct PerHeader<R: Rule> {
    pub(super) table: Arc<Keyed<Vec<u8>, R>>,
    pub(super) name: HeaderName,
}

impl<B, R: Rule<Permit<Arc<Keyed<IpAddr, R>>>: Holds>> Policy<B> for PerClient<R> {
    type Claim = StoreClaim<Arc<Keyed<IpAddr, R>>>;
    type Body<Out> = <PermitOf<Self::Claim> as Holds>::Body<Out>;

    fn claim(&self, request: &Request<B>) -> Self::Claim {
        self.table.owned().key(self.client.of(request))
    }

    fn hold<Out>(body: Out, permit: Option<PermitOf<Self::Claim>>) -> Self::Body<Out> {
        Holds::hold(body, permit)
    }
}

impl<B, R: Rule<Permit<Arc<Keyed<Vec<u8>, R>>>: Holds>> Policy<B> for PerHeader<R> {
    type Claim = StoreClaim<Arc<Keyed<Vec<u8>, R>>>;
    type Body<Out> = <PermitOf<Self::Claim> as Holds>::Body<Out>;

    fn claim(&self, request: &Request<B>) -> Self::Claim {
        self.table.owned().key(request.headers().get(&self.name).map_or(&[][..], HeaderValue::as_bytes))
    }

    fn hold<Out>(body: Out, permit: Option<PermitOf<Self::Claim>>) -> Self::Body<Out> {
        Holds::hold(body, permit)
    }
}
