//! Plain models of the rules, and timelines that compare the crate with them. A timeline is a list of
//! typed steps, which proptest shrinks and the fuzzers make from bytes, so both run the very same checks.

pub mod adaptive;
pub mod breakers;
pub mod combined;
pub mod cycle;
pub mod figures;
#[cfg(feature = "tower")]
pub mod forwarded;
pub mod grid;
pub mod input;
pub mod oracle;
pub mod rate_text;
#[cfg(feature = "backoff")]
pub mod retry_after;
pub mod rules;
pub mod sliding;
pub mod timeline;
