//! From a user's key to a name in Redis. This is part of layout 1: a change here orphans what is stored.

use core::net::IpAddr;
use std::format;
use std::string::{String, ToString};
use std::vec::Vec;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

pub(super) type KeyDigest = [u8; 32];

/// A key or a scope in Redis: text, bytes, an integer, an address, a tuple of those, or `()`.
///
/// `Hash` will not do, since its bytes differ between machines and releases. An integer or an address is
/// the same key as its text.
pub trait RedisKey {
    /// Hands each of the key's parts to `part`, in order.
    fn parts(&self, part: &mut dyn FnMut(&[u8]));
}

impl<K: RedisKey + ?Sized> RedisKey for &K {
    fn parts(&self, part: &mut dyn FnMut(&[u8])) {
        K::parts(self, part);
    }
}

impl RedisKey for () {
    fn parts(&self, _: &mut dyn FnMut(&[u8])) {}
}

macro_rules! one_part {
    (|$key:ident| $bytes:expr; $($type:ty),+) => {$(
        impl RedisKey for $type {
            fn parts(&self, part: &mut dyn FnMut(&[u8])) {
                let $key = self;
                part($bytes);
            }
        }
    )+};
}
one_part!(|key| key.as_bytes(); str, String);
one_part!(|key| key; [u8], Vec<u8>);
one_part!(|key| key.to_string().as_bytes(); u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, IpAddr);

macro_rules! tuple {
    ($($member:ident $at:tt)+) => {
        impl<$($member: RedisKey),+> RedisKey for ($($member,)+) {
            fn parts(&self, part: &mut dyn FnMut(&[u8])) {
                $(self.$at.parts(part);)+
            }
        }
    };
}
crate::claim::for_tuples!(tuple);

/// SHA-256 of the parts, each after its length as eight big-endian bytes.
pub(super) fn digest(key: &impl RedisKey) -> KeyDigest {
    let mut hash = Sha256::new();
    key.parts(&mut |part| {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    });
    hash.finalize().into()
}

pub(super) struct Namer(Hmac<Sha256>);

impl Namer {
    pub(super) fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// The first 128 bits of the digest's HMAC, in hexadecimal.
    pub(super) fn name(&self, digest: &KeyDigest) -> String {
        let mac = self.0.clone().chain_update(digest).finalize().into_bytes();
        format!("{:032x}", u128::from_be_bytes(core::array::from_fn(|at| mac[at])))
    }
}

/// Whether a prefix or a limit's name can stand in a key as it is.
pub(super) const fn is_name(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.', tail @ ..] = rest {
        rest = tail;
    }
    rest.is_empty() && matches!(name.len(), 1..=64)
}
