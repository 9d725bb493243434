//! Where a claim's members are, so that `try_acquire` on one that may have to wait does not compile.

use super::for_tuples;

/// In this process.
#[derive(Debug)]
pub enum Here {}

/// On a backend, which may be Redis.
#[derive(Debug)]
pub enum Remote {}

/// [`Here`], or a tuple of nothing else.
#[diagnostic::on_unimplemented(
    message = "this claim has a shared member, which may have to ask Redis: write `.decide().await`, or to wait `.acquire_shared().await`",
    label = "a shared claim is decided by `decide`"
)]
pub trait InProcess {}

impl InProcess for Here {}

macro_rules! tuple {
    ($($member:ident $at:tt)+) => {
        impl<$($member: InProcess),+> InProcess for ($($member,)+) {}
    };
}
for_tuples!(tuple);
