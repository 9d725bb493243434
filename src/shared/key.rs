//! A key as Redis knows it. This is part of layout 1: a change here orphans what is stored.

use core::fmt::Display;
use core::net::IpAddr;
use std::string::String;
use std::vec::Vec;

use crate::claim::for_tuples;

/// A key of a shared limit: text, bytes, an integer, an address, `()`, or a tuple of keys.
///
/// A tuple's first member is its *scope*, and any other key is its own. Limits with one scope are in one slot of a
/// cluster. `Hash` will not do for a shared key, since its bytes differ between machines and releases. An integer
/// or an address is the same key as its text.
#[diagnostic::on_unimplemented(
    message = "a shared limit's key must be the same on every server: implement `SharedKey` for `{Self}`"
)]
pub trait SharedKey {
    /// Hands each of the key's parts to `part`, in order.
    fn parts(&self, part: &mut dyn FnMut(&[u8]));

    /// Hands the parts of its scope to `scope`, and the others to `rest`.
    // On a `String` or a `Vec`, this would hide a method of `str` or of a slice that had the same name.
    #[doc(hidden)]
    fn scope_and_rest(&self, scope: &mut dyn FnMut(&[u8]), _rest: &mut dyn FnMut(&[u8])) {
        self.parts(scope);
    }
}

impl<K: SharedKey + ?Sized> SharedKey for &K {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        K::parts(self, part);
    }

    fn scope_and_rest(&self, scope: &mut dyn FnMut(&[u8]), rest: &mut dyn FnMut(&[u8])) {
        K::scope_and_rest(self, scope, rest);
    }
}

impl SharedKey for () {
    fn parts(&self, _: &mut dyn FnMut(&[u8])) {}
}

impl SharedKey for str {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        part(self.as_bytes());
    }
}

impl SharedKey for String {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        part(self.as_bytes());
    }
}

impl SharedKey for [u8] {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        part(self);
    }
}

impl SharedKey for Vec<u8> {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        part(self);
    }
}

/// The longest is the lowest `i128`.
fn text_of(key: &dyn Display) -> heapless::String<40> {
    heapless::format!("{key}").expect("an integer or an address fits")
}

macro_rules! as_text {
    ($($key:ty)+) => {$(
        impl SharedKey for $key {
            fn parts(&self, part: &mut dyn FnMut(&[u8])) {
                part(text_of(self).as_bytes());
            }
        }
    )+};
}
as_text!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize IpAddr);

macro_rules! tuple {
    (A 0 $($member:ident $at:tt)*) => {
        impl<A: SharedKey, $($member: SharedKey),*> SharedKey for (A, $($member),*) {
            fn parts(&self, part: &mut dyn FnMut(&[u8])) {
                self.0.parts(part);
                $(self.$at.parts(part);)*
            }

            fn scope_and_rest(&self, scope: &mut dyn FnMut(&[u8]), _rest: &mut dyn FnMut(&[u8])) {
                self.0.parts(scope);
                $(self.$at.parts(_rest);)*
            }
        }
    };
}
for_tuples!(tuple);
