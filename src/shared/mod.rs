//! One policy, in memory or on Redis.
//!
//! [`Shared`] puts any local store on a [`Backend`]. Its claims join local ones in an [`all`](crate::all) and give
//! the same permits. Only the verb differs, [`decide`](Decide::decide), since Redis must be waited for.

mod backend;
mod claim;
mod decision;
mod failure;
mod key;
mod query;
mod store;
mod stores;

pub use backend::Backend;
pub use claim::SharedClaim;
pub use decision::{Decide, Decision};
pub use failure::{Denied, OnFailure, RedisFailure};
pub use key::SharedKey;
pub use query::Query;
pub use store::{Shared, SharedAddress, Twin};
pub use stores::SharedKeys;

/// Whether a prefix or a limit's name can stand in a Redis key as it is.
pub(crate) fn is_name(name: &str) -> bool {
    matches!(name.len(), 1..=64)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
