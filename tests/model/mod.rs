//! Plain models of the rules, and timelines that compare the crate with them. A timeline is made from
//! bytes, so the property tests and the fuzz targets run the very same checks.

pub mod combined;
#[cfg(feature = "tower")]
pub mod forwarded;
pub mod grid;
pub mod input;
pub mod rate_text;
#[cfg(feature = "backoff")]
pub mod retry_after;
pub mod rules;
pub mod timeline;
