//! Where a table's slots and tags are: on the heap, or inline.

use super::ring::Ring;
use super::table::BUCKET;
use crate::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::atomic::{AtomicU8, AtomicU64, AtomicU128};
use crate::config_error::ConfigError;
use crate::seal::Sealed;

/// Where a table's slots and tags are: [`Inline`], or on the heap.
//
// `tags` acquires what `tag_setter` releases: whoever sees a tag sees the slot that it was written for. Both find their
// atomics at once and use them later, so that a new key can do the first while it waits for memory.
pub trait Memory: Sealed + Sized {
    /// The buckets in each half of the table.
    fn half(&self) -> usize;

    /// The live keys that it was made for.
    fn capacity(&self) -> usize;

    #[doc(hidden)]
    fn slot(&self, slot: usize) -> &AtomicU128;

    /// Pairs with `replace`, as a `Limiter`'s load pairs with its swap.
    #[inline]
    fn read(&self, slot: &AtomicU128) -> u128 {
        slot.load(Acquire)
    }

    /// A compare-and-swap of a slot.
    ///
    /// # Errors
    /// What the slot holds, if that is not `old`.
    #[inline]
    fn replace(&self, slot: &AtomicU128, old: u128, new: u128) -> Result<u128, u128> {
        slot.compare_exchange(old, new, SeqCst, Acquire)
    }

    #[doc(hidden)]
    fn ring(&self, slot: usize) -> &[AtomicU64];

    /// What reads two buckets' tags, each with its first slot's in the lowest byte.
    fn tags(&self, buckets: [usize; 2]) -> impl Fn() -> [u64; 2];

    /// What gives a slot this tag.
    fn tag_setter(&self, slot: usize, tag: u8) -> impl FnOnce();

    /// As much memory again, with no key in it.
    ///
    /// # Errors
    /// If it cannot be had.
    fn empty_twin(&self) -> Result<Self, ConfigError>;

    /// Whether a slot has this number.
    fn has_slot(&self, slot: usize) -> bool;

    /// Whether it is too large to stay in cache, and can be fetched ahead.
    fn is_large(&self) -> bool {
        false
    }

    /// Starts fetching the cache line of a slot, so that it arrives with its bucket's tags and not after them.
    fn prefetch(&self, _slot: usize) {}

    /// Starts fetching a bucket's tags.
    fn prefetch_tags(&self, _bucket: usize) {}
}

/// Two `T` for each of `N` keys, and two buckets more. Stable Rust cannot write `[T; 2 * N + 16]`.
#[derive(Debug)]
struct Array<T, const N: usize>([[T; 2]; N], [T; 2 * BUCKET]);

impl<T, const N: usize> Array<T, N> {
    #[inline]
    fn get(&self, at: usize) -> &T {
        self.0.as_flattened().get(at).unwrap_or_else(|| &self.1[at - 2 * N])
    }
}

/// The memory of a [`StaticKeyed`](super::StaticKeyed): arrays for `N` keys, with a ring `G` for each slot.
#[derive(Debug)]
pub struct Inline<const N: usize, G = ()> {
    slots: Array<AtomicU128, N>,
    tags: Array<AtomicU8, N>,
    rings: Array<G, N>,
}

impl<const N: usize, G: Ring> Inline<N, G> {
    pub(super) const fn new() -> Self {
        const { assert!(N > 0, "the table's capacity is zero: it must be at least 1") };
        Self {
            slots: Array(
                [const { [const { AtomicU128::new(0) }; 2] }; N],
                [const { AtomicU128::new(0) }; 2 * BUCKET],
            ),
            tags: Array(
                [const { [const { AtomicU8::new(0) }; 2] }; N],
                [const { AtomicU8::new(0) }; 2 * BUCKET],
            ),
            rings: Array([const { [G::EMPTY; 2] }; N], [G::EMPTY; 2 * BUCKET]),
        }
    }
}

impl<const N: usize, G> Sealed for Inline<N, G> {}

impl<const N: usize, G: Ring> Memory for Inline<N, G> {
    fn half(&self) -> usize {
        N / BUCKET + 1
    }

    fn capacity(&self) -> usize {
        N
    }

    fn has_slot(&self, slot: usize) -> bool {
        slot < self.half() * 2 * BUCKET
    }

    fn slot(&self, slot: usize) -> &AtomicU128 {
        self.slots.get(slot)
    }

    fn ring(&self, slot: usize) -> &[AtomicU64] {
        self.rings.get(slot).cells()
    }

    fn tags(&self, buckets: [usize; 2]) -> impl Fn() -> [u64; 2] {
        let of = |bucket| core::array::from_fn(|at| self.tags.get(bucket * BUCKET + at).load(Acquire));
        move || buckets.map(|bucket: usize| u64::from_le_bytes(of(bucket)))
    }

    fn tag_setter(&self, slot: usize, tag: u8) -> impl FnOnce() {
        move || self.tags.get(slot).store(tag, Release)
    }

    fn empty_twin(&self) -> Result<Self, ConfigError> {
        Ok(Self::new())
    }
}

#[cfg(feature = "alloc")]
pub use heap::Heap;

#[cfg(feature = "alloc")]
mod heap {
    use alloc::boxed::Box;
    use alloc::vec::Vec;

    use super::{Acquire, AtomicU64, AtomicU128, BUCKET, ConfigError, Memory, Release, Ring, Sealed};
    use crate::config_error::require;
    use crate::cpu::prefetch;
    use crate::cpu::wide::WideAtomics;

    const NO_MEMORY: ConfigError = ConfigError("the table's capacity needs more memory than can be had");

    /// The memory of a [`Keyed`](crate::Keyed), with a ring `G` for each slot.
    #[derive(Debug)]
    pub struct Heap<G = ()> {
        /// From `first` on, where each bucket is exactly two cache lines.
        slots: Box<[AtomicU128]>,
        first: usize,
        wide: WideAtomics,
        tags: Box<[AtomicU64]>,
        rings: Box<[G]>,
        capacity: usize,
    }

    /// Writes every page now, so that no decision waits for the system to map one.
    fn zeroed<T>(len: usize, zero: fn() -> T) -> Result<Box<[T]>, ConfigError> {
        let mut items = Vec::new();
        items.try_reserve_exact(len).map_err(|_| NO_MEMORY)?;
        items.resize_with(len, zero);
        Ok(items.into_boxed_slice())
    }

    impl<G: Ring> Heap<G> {
        /// As many buckets as 36 bytes a key will buy, and 384 bytes more for the smallest tables. Rings are
        /// on top of that.
        pub(in crate::store) fn for_keys(capacity: usize) -> Result<Self, ConfigError> {
            require!(capacity > 0, "the table's capacity is zero: it must be at least 1");
            require!(capacity <= 1_000_000_000, "the table's capacity is above 10^9 keys");
            let bytes = capacity.checked_mul(36).and_then(|bytes| bytes.checked_add(384)).ok_or(NO_MEMORY)?;
            let half = bytes / (2 * BUCKET * 17);
            let slots: Box<[AtomicU128]> = zeroed((2 * half + 1) * BUCKET - 1, AtomicU128::default)?;
            let first = slots.as_ptr().addr().wrapping_neg() % 128 / 16;
            let (tags, rings) =
                (zeroed(2 * half, AtomicU64::default)?, zeroed(2 * half * BUCKET, || G::EMPTY)?);
            Ok(Self { slots, first, wide: WideAtomics::detect(), tags, rings, capacity })
        }
    }

    impl<G> Sealed for Heap<G> {}

    impl<G: Ring> Memory for Heap<G> {
        #[inline]
        fn half(&self) -> usize {
            self.tags.len() / 2
        }

        fn capacity(&self) -> usize {
            self.capacity
        }

        #[inline]
        fn slot(&self, slot: usize) -> &AtomicU128 {
            &self.slots[self.first + slot]
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn read(&self, slot: &AtomicU128) -> u128 {
            self.wide.load(slot)
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn replace(&self, slot: &AtomicU128, old: u128, new: u128) -> Result<u128, u128> {
            self.wide.compare_exchange(slot, old, new)
        }

        #[inline]
        fn ring(&self, slot: usize) -> &[AtomicU64] {
            self.rings[slot].cells()
        }

        #[inline]
        fn tags(&self, [left, right]: [usize; 2]) -> impl Fn() -> [u64; 2] {
            let (left, right) = (&self.tags[left], &self.tags[right]);
            || [left.load(Acquire), right.load(Acquire)]
        }

        #[inline]
        fn has_slot(&self, slot: usize) -> bool {
            self.first + slot < self.slots.len()
        }

        /// A table of under 256 KiB is in cache already.
        #[inline]
        fn is_large(&self) -> bool {
            self.tags.len() > 2_048
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn prefetch(&self, slot: usize) {
            prefetch(self.slots.as_ptr().wrapping_add(self.first + slot).cast());
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn prefetch_tags(&self, bucket: usize) {
            prefetch(self.tags.as_ptr().wrapping_add(bucket).cast());
        }

        #[inline]
        fn tag_setter(&self, slot: usize, tag: u8) -> impl FnOnce() {
            // Only the slot's owner writes this byte, so a subtraction sets it, whatever racers do to the other seven.
            let (tags, shift) = (&self.tags[slot / BUCKET], slot % BUCKET * 8);
            let (mask, tag) = (0xff << shift, u64::from(tag) << shift);
            move || _ = tags.fetch_sub((tags.load(Acquire) & mask).wrapping_sub(tag), Release)
        }

        fn empty_twin(&self) -> Result<Self, ConfigError> {
            Self::for_keys(self.capacity)
        }
    }
}
