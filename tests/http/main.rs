//! The layer and the gateway, over real loopback sockets.

#[path = "../support/gateway.rs"]
mod gateway;
#[path = "../support/rows.rs"]
mod rows;

mod examples;
mod layer;
#[cfg(feature = "tokio")]
mod pace;
