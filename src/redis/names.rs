//! From a user's key to its names in Redis. This is part of layout 1: a change here orphans what is stored.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::shared::SharedKey;

/// A key's scope, and the rest of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Names {
    pub(super) scope: [u8; 16],
    pub(super) key: [u8; 16],
}

pub(super) struct Namer(Hmac<Sha256>);

impl Namer {
    pub(super) fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// Each name is the first 128 bits of the HMAC of the SHA-256 of its parts, each after its length.
    pub(super) fn names(&self, key: &impl SharedKey) -> Names {
        let add = |hash: &mut Sha256, part: &[u8]| {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        };
        let (mut scope, mut rest) = (Sha256::new(), Sha256::new());
        key.split(&mut |part| add(&mut scope, part), &mut |part| add(&mut rest, part));
        let [scope, key] = [scope, rest].map(|hash| {
            let mac = self.0.clone().chain_update(hash.finalize()).finalize().into_bytes();
            core::array::from_fn(|at| mac[at])
        });
        Names { scope, key }
    }
}
