//! The manual's examples are tests too.

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/rules.md")]
mod rules {}

#[doc = include_str!("../docs/recipes.md")]
mod recipes {}

#[doc = include_str!("../docs/keys.md")]
mod keys {}

#[doc = include_str!("../docs/combining.md")]
mod combining {}

#[cfg(feature = "serde")]
#[doc = include_str!("../docs/configuration.md")]
mod configuration {}

#[cfg(feature = "tower")]
#[doc = include_str!("../docs/servers.md")]
mod servers {}

#[cfg(all(feature = "tokio", feature = "tower"))]
#[doc = include_str!("../docs/clients.md")]
mod clients {}

#[doc = include_str!("../docs/redis.md")]
mod redis {}
