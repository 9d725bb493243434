use core::net::IpAddr;
use std::sync::Arc;
use std::vec::Vec;

use http::{HeaderName, HeaderValue, Request};

use super::ClientAddr;
use crate::{Claim, Keyed, Rule};

/// What a [`LimitLayer`](super::LimitLayer) asks of each request. Any function from `&Request<B>` to a
/// claim is one.
pub trait Policy<B> {
    /// The claim that a request must pass.
    type Claim: Claim;

    /// The claim for this request.
    fn claim(&self, request: &Request<B>) -> Self::Claim;
}

impl<B, C: Claim, F: Fn(&Request<B>) -> C> Policy<B> for F {
    type Claim = C;

    fn claim(&self, request: &Request<B>) -> C {
        self(request)
    }
}

/// The policy of [`LimitLayer::per_client`](super::LimitLayer::per_client).
#[derive(Debug)]
pub struct PerClient<R> {
    pub(super) table: Arc<Keyed<IpAddr, R>>,
    pub(super) client: ClientAddr,
}

impl<B, R: Rule> Policy<B> for PerClient<R> {
    type Claim = crate::StoreClaim<Arc<Keyed<IpAddr, R>>>;

    fn claim(&self, request: &Request<B>) -> Self::Claim {
        self.table.owned().key(self.client.of(request))
    }
}

/// The policy of [`LimitLayer::per_header`](super::LimitLayer::per_header).
#[derive(Debug)]
pub struct PerHeader<R> {
    pub(super) table: Arc<Keyed<Vec<u8>, R>>,
    pub(super) name: HeaderName,
}

impl<B, R: Rule> Policy<B> for PerHeader<R> {
    type Claim = crate::StoreClaim<Arc<Keyed<Vec<u8>, R>>>;

    fn claim(&self, request: &Request<B>) -> Self::Claim {
        self.table.owned().key(request.headers().get(&self.name).map_or(&[][..], HeaderValue::as_bytes))
    }
}
