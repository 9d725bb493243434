use core::borrow::Borrow;
use core::hash::Hash;
use core::net::IpAddr;

/// What can name a key of type `K` without allocating: a reference to any borrowed form of it, an integer
/// or an address by value, or a tuple of those for a key of several parts.
///
/// ```
/// use catraca::*;
///
/// let edge: Keyed<(String, u64), FixedWindow> = Keyed::new(FixedWindow::new(Rate::per_minute(9)), 1_000);
/// edge.key(("api-key", 5511)).try_acquire()?;
/// assert_eq!(edge.key(&("api-key".to_owned(), 5511)).remaining(), 8);
/// # Ok::<(), Refusal>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "pass a reference to the key, as in `key(&name)`, or a tuple of references to its parts",
    label = "this is a `{Self}`, and the table's keys are `{K}`"
)]
pub trait Key<K>: Hash {}

impl<K: Borrow<Q>, Q: Hash + ?Sized> Key<K> for &Q {}

macro_rules! by_value {
    ($($key:ty)+) => {$(impl Key<$key> for $key {})+};
}
by_value!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize IpAddr);

impl Key<()> for () {}

macro_rules! parts {
    ($($part:ident $name:ident)+) => {
        impl<$($part, $name: Key<$part>),+> Key<($($part,)+)> for ($($name,)+) {}
    };
}
parts!(A P);
parts!(A P B Q);
parts!(A P B Q C R);
parts!(A P B Q C R D S);
parts!(A P B Q C R D S E T);
parts!(A P B Q C R D S E T F U);
