//! The bounded table: one word for each key's hash.
//!
//! A slot is `| word: 64 | hash: 64 |`, changed as one, so that reusing it cannot charge the wrong key.
//! Slots come in buckets of eight. A key lives in one of two buckets, one in each half of the table, and
//! a byte of its hash is the slot's tag, so that a lookup reads one slot and not sixteen.

use core::hint::select_unpredictable;
use core::ops::Range;

use super::hasher::spread;
use super::memory::Memory;
use super::words::{Found, Full, Spot, Words};
use crate::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU64, AtomicU128, fence};
use crate::config_error::ConfigError;
use crate::cpu::bytes::places_of;
use crate::cpu::rarely;
use crate::seal::Sealed;

pub(super) const BUCKET: usize = 8;
/// The tags of so many buckets stay in cache, though their slots may not. They are 128 KiB, for about 60,000 keys.
const MOST_CACHED_BUCKETS: usize = 16_384;

/// In place of a word, while a slot's new owner looks for a racer with the same key.
const TENTATIVE: u64 = u64::MAX;
/// In place of `TENTATIVE`, put there by such a racer or by a change of rule. Only the owner takes a slot out of either state,
/// so only the owner writes its tag.
const OVERRULED: u64 = u64::MAX - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    /// Zero in a slot that holds no key; no key's hash is.
    hash: u64,
    word: u64,
}

impl Entry {
    #[inline]
    fn of(bits: u128) -> Self {
        Self { hash: bits as u64, word: (bits >> 64) as u64 }
    }

    #[inline]
    fn bits(self) -> u128 {
        (u128::from(self.word) << 64) + u128::from(self.hash)
    }

    #[inline]
    fn is_settled(self) -> bool {
        self.word < OVERRULED
    }

    #[inline]
    fn found(self, hash: u64, slot: usize) -> Option<Found> {
        (self.hash == hash && self.is_settled()).then_some(Found { slot, word: self.word })
    }
}

/// How many of up to eight entries are free, and the place of the one that has been so for longest.
#[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
fn oldest(hash: u64, entries: &[Entry], mut is_free: impl FnMut(&Entry) -> bool) -> (usize, usize) {
    let (mut count, mut least) = (0, u64::MAX);
    for (at, entry) in entries.iter().enumerate() {
        // Ties go by an order of the key's own, so that two busy keys do not keep taking one slot from each other.
        let order = entry.hash.wrapping_mul(hash | 1) >> 59;
        let (rank, is_free) = ((entry.word & !0xff) + order * BUCKET as u64 + at as u64, is_free(entry));
        least = least.min(select_unpredictable(is_free, rank, u64::MAX));
        count += usize::from(is_free);
    }
    (count, least as usize % entries.len())
}

/// A key's hash as a table knows it. Its tag is not zero, which is left for a slot that was never used.
#[inline]
pub(super) fn with_a_tag(hash: u64) -> u64 {
    hash + u64::from(tag(hash) == 0)
}

#[inline]
fn tag(hash: u64) -> u8 {
    hash as u8
}

/// The slot at one of a key's sixteen places. From 8 on they are the right bucket's, so those count from the one before.
#[inline]
fn slot_at([left, right]: [usize; 2], place: usize) -> usize {
    select_unpredictable(place < BUCKET, left, right - 1) * BUCKET + place
}

/// One word for each key's hash, in memory of type `M`.
#[derive(Debug)]
pub struct Table<M> {
    memory: M,
    resets: AtomicU64,
}

impl<M: Memory> Table<M> {
    pub(super) const fn new(memory: M) -> Self {
        Self { memory, resets: AtomicU64::new(0) }
    }

    pub(super) fn empty_twin(&self) -> Result<Self, ConfigError> {
        self.memory.empty_twin().map(Self::new)
    }

    pub(super) fn count(&self, mut is_idle: impl FnMut(u64) -> bool) -> usize {
        self.slots().filter(|slot| self.is_live(*slot, &mut is_idle)).count()
    }

    /// `is_idle` can misread a word that changes of rule have replaced since it was read, so the slot must hold meanwhile.
    fn is_live(&self, slot: usize, mut is_idle: impl FnMut(u64) -> bool) -> bool {
        loop {
            let entry = self.read(slot);
            let is_live = entry.is_settled() && !is_idle(entry.word);
            if self.read(slot) == entry {
                return is_live;
            }
        }
    }

    fn slots(&self) -> Range<usize> {
        0..self.memory.half() * 2 * BUCKET
    }

    #[inline]
    fn read(&self, slot: usize) -> Entry {
        Entry::of(self.memory.read(self.memory.slot(slot)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn replace(&self, slot: usize, old: Entry, new: Entry) -> Result<u128, Entry> {
        self.memory.replace(self.memory.slot(slot), old.bits(), new.bits()).map_err(Entry::of)
    }

    #[inline]
    fn buckets(&self, hash: u64) -> [usize; 2] {
        let half = self.memory.half();
        let scale = |bits: u32| ((u64::from(bits) * half as u64) >> 32) as usize;
        [scale((hash >> 32) as u32), half + scale(hash as u32)]
    }

    /// Every slot of the key's buckets that has its tag, and now and then one more.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn tagged(&self, hash: u64) -> impl Iterator<Item = usize> {
        let buckets = self.buckets(hash);
        places_of(tag(hash), self.memory.tags(buckets)()).map(move |place| slot_at(buckets, place))
    }

    /// The key's slot and its word, which is `TENTATIVE` if it has none. An `Option<Found>` would come back through
    /// memory, and so would that of the caller's usual path.
    #[cold]
    #[inline(never)]
    fn search(&self, hash: u64) -> (usize, u64) {
        if self.memory.is_large() {
            self.buckets(hash)
                .into_iter()
                .for_each(|bucket| self.memory.prefetch(bucket * BUCKET + BUCKET / 2));
        }
        for slot in self.tagged(hash) {
            if let Some(found) = self.reload(hash, slot) {
                return (slot, found.word);
            }
        }
        (0, TENTATIVE)
    }

    /// The first of the slots at the end of a bucket that were never used, in whichever of the key's two has more. The tags
    /// tell, except that a slot that a racer has just taken has none yet.
    #[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
    fn unused(&self, hash: u64) -> Option<usize> {
        let buckets = self.buckets(hash);
        let tags = self.memory.tags(buckets)();
        let [left, right] = [0, 1].map(|side| (tags[side].leading_zeros() as usize / 8, buckets[side]));
        let (unused, bucket) = select_unpredictable(right.0 > left.0, right, left);
        (unused > 0).then(|| (bucket + 1) * BUCKET - unused)
    }

    /// The slot for a new key as `prepare` gives it, with what it holds.
    ///
    /// Keys stay evenly spread because each goes to the emptier of its two buckets. But a bucket that has half of its
    /// slots unused or idle is far from full, and so will do without a look at the rest. One unused slot is not enough: the
    /// other seven may be live, and buckets that were filled so would refuse keys within the table's capacity.
    ///
    /// A slot that was never used, or is drawn by lot, is prepared before it is read. Little is then left to do once its
    /// line arrives, and the processor can run on to the caller's next key meanwhile.
    #[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
    fn vacancy<S>(
        &self,
        hash: u64,
        mut is_idle: impl FnMut(u64) -> bool,
        lot: impl FnOnce() -> Option<u64>,
        prepare: impl Fn(usize) -> S,
    ) -> Option<(S, Entry)> {
        const HALF: usize = BUCKET / 2;
        let unused = self.unused(hash);
        if let Some(slot) = unused.filter(|slot| slot % BUCKET <= HALF)
            && let prepared = prepare(slot)
            && self.read(slot).hash == 0
        {
            return Some((prepared, Entry::of(0)));
        }
        let (buckets, choice) = (self.buckets(hash), hash as usize >> 8);
        let first = match unused {
            Some(slot) => slot - slot % BUCKET,
            None => buckets[choice % 2] * BUCKET + choice / 2 % 2 * HALF,
        };
        let drawn = lot().map(|lot| (spread(lot ^ hash) >> 32) as usize % HALF);
        let prepared = unused.or(drawn.map(|at| first + at)).map(&prepare);
        let slot = |at| self.memory.slot(first + (at ^ drawn.unwrap_or(0)));
        let (mut entries, mut is_half_idle) = ([Entry::of(0); HALF], true);
        for (entry, slot) in entries.iter_mut().zip([slot(0), slot(1), slot(2), slot(3)]) {
            *entry = Entry::of(self.memory.read(slot));
            is_half_idle = entry.is_settled() && is_idle(entry.word);
            if !is_half_idle {
                break;
            }
        }
        if !is_half_idle || unused.is_some_and(|slot| self.read(slot).hash != 0) {
            let (slot, idle) = rarely(move || self.scarce_vacancy(hash, is_idle))?;
            return Some((prepare(slot), idle));
        }
        if let Some(prepared) = prepared {
            return Some((prepared, if unused.is_some() { Entry::of(0) } else { entries[0] }));
        }
        let (_, at) = oldest(hash, &entries, |_| true);
        Some((prepare(first + at), entries[at]))
    }

    /// The same, after a look at all of the key's slots.
    fn scarce_vacancy(&self, hash: u64, mut is_idle: impl FnMut(u64) -> bool) -> Option<(usize, Entry)> {
        // A flood on a full table is turned away sooner by not ranking its slots.
        if !self.has_room(hash, &mut is_idle) {
            return None;
        }
        let [left, right] = self.buckets(hash).map(|bucket| {
            let entries: [Entry; BUCKET] = core::array::from_fn(|at| self.read(bucket * BUCKET + at));
            let (idle, at) = oldest(hash, &entries, |entry| entry.is_settled() & is_idle(entry.word));
            (idle, (bucket * BUCKET + at, entries[at]))
        });
        let (idle, vacancy) = if right.0 > left.0 { right } else { left };
        (idle > 0).then_some(vacancy)
    }

    /// Whether the key has no other slot. Overrules any racer that is about to give it one.
    #[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
    fn is_alone(&self, hash: u64, own: usize, tags: impl Fn() -> [u64; 2]) -> bool {
        // Pairs with this same fence in a racer: at least one of the two sees the other's slot and tag.
        fence(SeqCst);
        places_of(tag(hash), tags()).nth(1).is_none()
            || rarely(move || self.tagged(hash).all(|slot| slot == own || self.overrule(hash, slot)))
    }

    /// Keeps the key from settling in this slot, unless it has already.
    fn overrule(&self, hash: u64, slot: usize) -> bool {
        let mut entry = self.read(slot);
        while entry == (Entry { hash, word: TENTATIVE }) {
            match self.replace(slot, entry, Entry { hash, word: OVERRULED }) {
                Ok(_) => return true,
                Err(newer) => entry = newer,
            }
        }
        entry.found(hash, slot).is_none()
    }
}

/// Empties a slot that its owner did not get to fill, even because the user's clock panicked.
struct Vacate<'a>(&'a AtomicU128);

impl Drop for Vacate<'_> {
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

impl<M> Sealed for Table<M> {}

impl<M: Memory> Words for Table<M> {
    const HAS_KEYS: bool = true;

    /// Tags that are in cache point to the slot, and others are fetched. So is the first half of each of a large table's
    /// buckets, where most keys are. The processor waits for only so many lines at a time, so `search` fetches the rest.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn spot(&self, hash: u64) -> Spot {
        let buckets = self.buckets(hash);
        if self.memory.is_large() {
            buckets.into_iter().for_each(|bucket| self.memory.prefetch(bucket * BUCKET));
            if 2 * self.memory.half() > MOST_CACHED_BUCKETS {
                buckets.into_iter().for_each(|bucket| self.memory.prefetch_tags(bucket));
                return Spot::of(hash);
            }
        }
        // With no tag to go by, any slot will do. 64 is what counting no bits gives, so this takes no branch.
        let place = places_of(tag(hash), self.memory.tags(buckets)()).next().unwrap_or(64) % (2 * BUCKET);
        Spot { hash, guess: slot_at(buckets, place) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn load(&self, Spot { hash, guess }: Spot) -> Option<Found> {
        if self.memory.has_slot(guess)
            && let Some(found) = self.reload(hash, guess)
        {
            return Some(found);
        }
        let (slot, word) = self.search(hash);
        Entry { hash, word }.found(hash, slot)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn reload(&self, hash: u64, slot: usize) -> Option<Found> {
        self.read(slot).found(hash, slot)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn swap(&self, hash: u64, Found { slot, word }: Found, new: u64) -> bool {
        self.replace(slot, Entry { hash, word }, Entry { hash, word: new }).is_ok()
    }

    #[inline]
    fn prefetch(&self, hash: u64) {
        if self.memory.is_large() {
            self.tagged(hash).take(1).for_each(|slot| self.memory.prefetch(slot));
        }
    }

    fn rewrite(&self, mut change: impl FnMut(u64, u64) -> u64) {
        for slot in self.slots() {
            let mut entry = self.read(slot);
            while entry.hash != 0 && entry.word != OVERRULED {
                // The owner of a tentative slot may have worked its word out already, so it must start again.
                let word = if entry.is_settled() { change(entry.hash, entry.word) } else { OVERRULED };
                match (word != entry.word).then(|| self.replace(slot, entry, Entry { word, ..entry })) {
                    Some(Err(newer)) => entry = newer,
                    _ => break,
                }
            }
        }
    }

    #[inline]
    fn ring(&self, slot: usize) -> &[AtomicU64] {
        self.memory.ring(slot)
    }

    fn has_room(&self, hash: u64, mut is_idle: impl FnMut(u64) -> bool) -> bool {
        if self.unused(hash).is_some() {
            return true;
        }
        for bucket in self.buckets(hash) {
            for slot in bucket * BUCKET..(bucket + 1) * BUCKET {
                let entry = self.read(slot);
                if entry.hash == hash || (entry.is_settled() && is_idle(entry.word)) {
                    return true;
                }
            }
        }
        false
    }

    #[cfg_attr(not(any(debug_assertions, target_os = "none")), inline(always))]
    fn insert<T>(
        &self,
        hash: u64,
        is_idle: impl FnMut(u64) -> bool,
        lot: impl FnOnce() -> Option<u64>,
        first: impl FnOnce(u64) -> Option<(u64, T)>,
    ) -> Result<Option<T>, Full> {
        let (memory, tags) = (&self.memory, self.memory.tags(self.buckets(hash)));
        let prepare = |slot| (slot, memory.slot(slot), memory.tag_setter(slot, tag(hash)));
        let Some(((own, slot, set_tag), idle)) = self.vacancy(hash, is_idle, lot, prepare) else {
            // A racer may have taken the last slot for this very key.
            return self.load(Spot::of(hash)).map(|_| None).ok_or(Full);
        };
        let tentative = Entry { hash, word: TENTATIVE }.bits();
        // An idle slot that is this key's already holds state, such as a breaker's streak, that it must keep.
        if idle.hash == hash || memory.replace(slot, idle.bits(), tentative).is_err() {
            return Ok(None);
        }
        let vacate = Vacate(slot);
        set_tag();
        // `first` runs only now, so that the clock is read after any earlier life of this key has ended.
        if self.is_alone(hash, own, tags)
            && let Some((word, result)) = first(self.resets.load(Relaxed))
            && memory.replace(slot, tentative, Entry { hash, word }.bits()).is_ok()
        {
            core::mem::forget(vacate);
            return Ok(Some(result));
        }
        Ok(None)
    }

    /// Keys fall evenly within each half, so the start of each stands for the rest of it.
    fn utilization(&self, mut is_idle: impl FnMut(u64) -> bool) -> Option<f64> {
        let half = self.slots().len() / 2;
        let sample = half.min(1_024);
        let live =
            (0..sample).chain(half..half + sample).filter(|slot| self.is_live(*slot, &mut is_idle)).count();
        Some(live as f64 / sample as f64 * half as f64 / self.memory.capacity() as f64)
    }

    /// The swap that follows publishes the count to whoever reuses the slot.
    fn count_reset(&self) {
        let _ = self.resets.fetch_update(Relaxed, Relaxed, |resets| Some(resets.wrapping_add(1)));
    }
}

#[test]
fn no_keys_tag_is_that_of_an_unused_slot() {
    assert_eq!([0, 1, 0x700, 0x701, u64::MAX].map(with_a_tag), [1, 1, 0x701, 0x701, u64::MAX]);
}
