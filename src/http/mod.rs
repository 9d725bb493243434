//! A tower layer, and what a request is keyed by.

mod body;
mod client_addr;
mod layer;
mod policy;
mod service;

pub use body::HoldingBody;
pub use client_addr::ClientAddr;
pub use layer::{LimitLayer, Respond, TooManyRequests};
pub use policy::{PerClient, PerHeader, Policy};
pub use service::{Limit, LimitFuture};
