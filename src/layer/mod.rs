//! A tower layer, and what a request is keyed by.

mod body;
mod client_addr;
mod limit_layer;
mod policy;
mod service;

pub use body::HoldingBody;
pub use client_addr::ClientAddr;
pub use limit_layer::{LimitLayer, Respond, TooManyRequests};
pub use policy::{Holds, PerClient, PerHeader, Policy};
pub use service::{Limit, LimitFuture};
