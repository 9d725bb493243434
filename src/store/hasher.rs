use core::fmt;
use core::hash::{BuildHasher, Hash, Hasher};

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

/// What a table hashes its keys with: a [`Seed`], or any [`BuildHasher`].
pub trait KeyHasher {
    /// The 64 bits that the key is known by.
    fn hash_key(&self, key: impl Hash) -> u64;
}

impl<B: BuildHasher> KeyHasher for B {
    #[inline]
    fn hash_key(&self, key: impl Hash) -> u64 {
        self.hash_one(key)
    }
}

/// The default hasher: foldhash, with a secret that keeps callers from choosing keys that collide.
#[derive(Clone)]
pub struct Seed {
    own: u64,
    shared: SharedSeed,
}

impl Seed {
    /// A hasher with this secret. Take it from a source of randomness if keys come from outside.
    pub const fn new(secret: u128) -> Self {
        // foldhash wants well-mixed seeds, and a hand-typed secret is a small number.
        let (low, high) = (spread(secret as u64 ^ GOLDEN), (secret >> 64) as u64);
        Self { own: low, shared: SharedSeed::from_u64(spread(low) ^ high) }
    }

    /// A hasher with a secret from the operating system's randomness.
    #[cfg(feature = "std")]
    pub fn random() -> Self {
        let random = std::hash::RandomState::new();
        Self::new((u128::from(random.hash_one(0)) << 64) + u128::from(random.hash_one(1)))
    }
}

impl KeyHasher for Seed {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hash_key(&self, key: impl Hash) -> u64 {
        let mut hasher = FoldHasher::with_seed(self.own, &self.shared);
        key.hash(&mut hasher);
        hasher.finish()
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seed").finish_non_exhaustive()
    }
}

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads any pattern in a hash over both its halves, which pick a key's two buckets. It is one to one,
/// so it adds no collision.
#[inline]
pub(super) const fn spread(hash: u64) -> u64 {
    let product = (hash ^ (hash >> 32)).wrapping_mul(GOLDEN);
    product ^ (product >> 29)
}
