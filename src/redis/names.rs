//! From a user's key to its names in Redis. This is part of layout 1: a change here orphans what is stored.

use std::string::String;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::shared::SharedKey;

pub(super) const CLUSTER_SLOTS: u16 = 16_384;

/// A key's scope, and the rest of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Names {
    pub(super) scope: [u8; 16],
    pub(super) key: [u8; 16],
}

impl Names {
    /// The key in Redis, and its hash slot in a cluster.
    pub(super) fn full_key(&self, prefix: &str, name: &str, kind: &str, is_part: bool) -> (String, u16) {
        let (mut scope, mut key) = (const_hex::Buffer::<16>::new(), const_hex::Buffer::<16>::new());
        let (scope, key) = (&*scope.format(&self.scope), &*key.format(&self.key));
        let whole = [prefix, ":1:{", scope, "}:", name, ":", kind, if is_part { ".part:" } else { ":" }, key];
        (whole.concat(), crc16::State::<crc16::XMODEM>::calculate(scope.as_bytes()) % CLUSTER_SLOTS)
    }
}

pub(super) struct Namer {
    mac: Hmac<Sha256>,
    /// The name of no parts, which is the rest of every key that is not a tuple.
    empty: [u8; 16],
}

fn name(mac: &Hmac<Sha256>, parts: Sha256) -> [u8; 16] {
    let mac = mac.clone().chain_update(parts.finalize()).finalize().into_bytes();
    core::array::from_fn(|at| mac[at])
}

impl Namer {
    pub(super) fn new(secret: &[u8]) -> Self {
        let mac = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        Self { empty: name(&mac, Sha256::new()), mac }
    }

    /// Each name is the first 128 bits of the HMAC of the SHA-256 of its parts, each after its length.
    pub(super) fn names(&self, key: &impl SharedKey) -> Names {
        let add = |hash: &mut Option<Sha256>, part: &[u8]| {
            let hash = hash.get_or_insert_default();
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        };
        let (mut scope, mut rest) = (None, None);
        key.scope_and_rest(&mut |part| add(&mut scope, part), &mut |part| add(&mut rest, part));
        let [scope, key] =
            [scope, rest].map(|parts| parts.map_or(self.empty, |parts| name(&self.mac, parts)));
        Names { scope, key }
    }
}
