//! The hash that a key is known by.
//!
//! Two keys with one hash share a limit, so the odds of that must be small for every pair of keys, not only for
//! most. Hashes that fold a product's two halves together fail that: a key and its complement collide under one
//! seed in 10⁸. This one is universal: any two keys collide under about one seed in 2⁶². Integers go through
//! Dietzfelbinger's multiply-shift, the top half of a sum of products with secret 128-bit factors. Bytes first go
//! through UMAC's NH, which takes one product for every sixteen, and its sum is one more such integer.

use core::fmt;
use core::hash::{BuildHasher, Hash, Hasher};

use crate::cpu::rarely;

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

/// The default hasher. Whoever does not know its secret cannot choose keys that are likelier to collide.
#[derive(Clone)]
pub struct Seed {
    /// The odd factor of NH's sum.
    factor: u128,
    /// The pads of a key's first pieces. Those of a longer key are worked out as they are needed.
    pads: [Pad; 8],
    secret: u128,
}

/// The secret's words for one piece of a key, which is an integer or up to sixteen bytes.
#[derive(Clone, Copy)]
struct Pad {
    low: u64,
    high: u64,
    for_length: u64,
}

impl Seed {
    /// A hasher with this secret. Take it from a source of randomness if keys come from outside.
    ///
    /// ```
    /// # use catraca::*;
    /// // Firmware whose keys are its own can write the secret down.
    /// static PORTS: StaticKeyed<u8, InFlight, 16> = StaticKeyed::new(InFlight::new(2), Seed::new(0x5eed));
    /// ```
    pub const fn new(secret: u128) -> Self {
        let first = Pad::new(secret, 0);
        let (mut seed, mut at) = (Self { factor: first.wide() | 1, pads: [first; 8], secret }, 0);
        while at < seed.pads.len() {
            seed.pads[at] = Pad::new(secret, at + 1);
            at += 1;
        }
        seed
    }

    /// A hasher with a secret from the operating system's randomness, or in a browser from `crypto.getRandomValues`.
    ///
    /// ```
    /// # use catraca::*;
    /// let ports = StaticKeyed::<u16, _, 64>::new(InFlight::new(2), Seed::random());
    /// ```
    #[cfg(feature = "std")]
    pub fn random() -> Self {
        let [high, low] = crate::host::secret();
        Self::new((u128::from(high) << 64) + u128::from(low))
    }

    #[inline]
    fn pad(&self, piece: usize) -> Pad {
        self.pads.get(piece).copied().unwrap_or_else(|| Pad::new(self.secret, piece + 1))
    }

    /// NH's terms for any bytes from any piece on, and the factor for their length. It is out of line so that
    /// `write`, which takes the usual case, is small enough for the standard library to inline.
    #[inline(never)]
    fn terms(&self, piece: usize, bytes: &[u8]) -> (u128, u64) {
        let (whole, _) = bytes[..bytes.len().saturating_sub(1)].as_chunks();
        // The last sixteen may overlap those before them.
        let last = bytes.last_chunk().map_or_else(|| short(bytes), |last| u128::from_le_bytes(*last));
        let term = |(pad, chunk): (Pad, &[u8; 16])| pad.term(u128::from_le_bytes(*chunk));
        if let Some([pads @ .., pad]) = self.pads.get(piece..=piece + whole.len()) {
            return (
                pads.iter().copied().zip(whole).map(term).fold(pad.term(last), u128::wrapping_add),
                pad.for_length,
            );
        }
        rarely(move || {
            let (pads, pad) = ((piece..).map(|piece| self.pad(piece)), self.pad(piece + whole.len()));
            (pads.zip(whole).map(term).fold(pad.term(last), u128::wrapping_add), pad.for_length)
        })
    }
}

impl Pad {
    const fn new(secret: u128, number: usize) -> Self {
        const fn word(secret: u128, number: u64) -> u64 {
            let low = spread(spread((secret as u64).wrapping_add(number.wrapping_mul(GOLDEN))));
            spread(spread(low ^ (secret >> 64) as u64))
        }
        let at = 3 * number as u64;
        Self { low: word(secret, at + 1), high: word(secret, at + 2), for_length: word(secret, at + 3) }
    }

    #[inline]
    const fn wide(self) -> u128 {
        (self.high as u128) << 64 | self.low as u128
    }

    /// NH's term for sixteen bytes.
    #[inline]
    fn term(self, bytes: u128) -> u128 {
        u128::from(self.low.wrapping_add(bytes as u64))
            * u128::from(self.high.wrapping_add((bytes >> 64) as u64))
    }
}

impl KeyHasher for Seed {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hash_key(&self, key: impl Hash) -> u64 {
        let mut sum = Sum { seed: self, pieces: 0, of_bytes: 0, of_integers: 0, length_factor: None };
        key.hash(&mut sum);
        sum.finish()
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seed").finish_non_exhaustive()
    }
}

struct Sum<'a> {
    seed: &'a Seed,
    pieces: usize,
    of_bytes: u128,
    of_integers: u128,
    /// The factor of the last piece's length, if that piece was bytes. Text is written as its bytes and then one
    /// byte more, which goes in above the length instead of taking a piece of its own.
    length_factor: Option<u64>,
}

/// Fewer than 16 bytes as one number, which is a different one for different bytes of one length.
#[cfg_attr(not(debug_assertions), inline(always))]
fn short(bytes: &[u8]) -> u128 {
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first)) << 64 | u128::from(u64::from_le_bytes(*last))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u32::from_le_bytes(*first)) << 64 | u128::from(u32::from_le_bytes(*last))
    } else if let (Some(first), Some(last)) = (bytes.first(), bytes.last()) {
        u32::from_le_bytes([*first, bytes[bytes.len() / 2], *last, 0]).into()
    } else {
        0
    }
}

impl Hasher for Sum<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write(&mut self, bytes: &[u8]) {
        let (terms, factor) = match self.seed.pads.get(self.pieces) {
            Some(pad) if bytes.len() < 16 => (pad.term(short(bytes)), pad.for_length),
            _ => {
                let terms = self.seed.terms(self.pieces, bytes);
                self.pieces += bytes.len().saturating_sub(1) / 16;
                terms
            }
        };
        let length = u128::from(factor) * bytes.len() as u128;
        self.of_bytes = self.of_bytes.wrapping_add(terms).wrapping_add(length);
        (self.pieces, self.length_factor) = (self.pieces + 1, Some(factor));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_u8(&mut self, number: u8) {
        let Some(factor) = self.length_factor.take() else { return self.write_u64(number.into()) };
        self.of_bytes = self.of_bytes.wrapping_add(u128::from(factor) * ((u128::from(number) + 1) << 55));
    }

    #[inline]
    fn write_u16(&mut self, number: u16) {
        self.write_u64(number.into());
    }

    #[inline]
    fn write_u32(&mut self, number: u32) {
        self.write_u64(number.into());
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        let product = self.seed.pad(self.pieces).wide().wrapping_mul(number.into());
        self.of_integers = self.of_integers.wrapping_add(product);
        (self.pieces, self.length_factor) = (self.pieces + 1, None);
    }

    #[inline]
    fn write_u128(&mut self, number: u128) {
        self.write_u64(number as u64);
        self.write_u64((number >> 64) as u64);
    }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        (self.of_bytes.wrapping_mul(self.seed.factor).wrapping_add(self.of_integers) >> 64) as u64
    }
}

/// 2⁶⁴ over the golden ratio, whose multiples lie as far apart as any number's can.
pub(super) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads any pattern in a hash over both its halves, which pick a key's two buckets. It is one to one,
/// so it adds no collision.
#[inline]
pub(super) const fn spread(hash: u64) -> u64 {
    let product = (hash ^ (hash >> 32)).wrapping_mul(GOLDEN);
    product ^ (product >> 29)
}

#[cfg(feature = "std")]
#[test]
fn both_halves_of_a_random_secret_are_random() {
    let [one, other] = [0; 2].map(|_| Seed::random().secret);
    assert!((one >> 64).abs_diff(other >> 64) > 1 && one as u64 != other as u64);
}
