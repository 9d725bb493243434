//! The tower layers of a server and of a client, and what a request is keyed by.

mod body;
mod client_addr;
mod limit_layer;
#[cfg(feature = "tokio")]
mod pace;
mod policy;
#[cfg(feature = "tokio")]
mod said;
mod service;
#[cfg(feature = "tokio")]
mod upstream;

pub use body::HoldingBody;
pub use client_addr::ClientAddr;
pub use limit_layer::{LimitLayer, Respond, TooManyRequests};
#[cfg(feature = "tokio")]
pub use pace::{Pace, PaceLayer};
pub use policy::{Holds, PerClient, PerHeader, Policy};
pub use service::{Limit, LimitFuture};
