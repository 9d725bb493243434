//! How fresh a limit's memory of Redis is, for each key.
//!
//! The local store keeps what Redis last said of a key for as long as the key is live, for a fallback to go on
//! from. But another server may have reset or refunded it, so it refuses without a call only while that is fresh.

use core::time::Duration;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::lock;
use crate::store::WordId;

/// With a round trip to spare, another server's reset is seen within a second.
const FRESH: Duration = Duration::from_millis(500);
/// Long enough to order a reply against those that were on their way with it.
const KEPT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
struct Note {
    made: Instant,
    /// The `order` of the reply that the local store holds.
    order: u64,
    /// Whether Redis said it, and nothing that this server has done since may have made room.
    is_sure: bool,
    /// The last time that this server did such a thing.
    doubted: Option<Instant>,
    unstored: Option<u64>,
}

/// What the local store made of a reply.
pub(super) struct Kept {
    /// Whether a refusal by the local store is now as good as Redis's.
    pub(super) can_refuse: bool,
    /// The word, if the local store does not have it: its table is full, or it counts only this server's slots.
    pub(super) unstored: Option<u64>,
}

#[derive(Debug)]
struct Shard {
    notes: HashMap<WordId, Note>,
    swept: Instant,
}

/// It has a note for each key that Redis has spoken of in the last few seconds.
#[derive(Debug)]
pub(super) struct Heard([Mutex<Shard>; 8]);

impl Heard {
    pub(super) fn new() -> Self {
        Self(core::array::from_fn(|_| Mutex::new(Shard { notes: HashMap::new(), swept: Instant::now() })))
    }

    fn shard(&self, id: WordId) -> MutexGuard<'_, Shard> {
        lock(&self.0[id.hash as usize % self.0.len()])
    }

    /// Runs `change` on a word's note, under its lock.
    fn note(&self, id: WordId, change: impl FnOnce(&mut Note, Instant)) {
        let (mut shard, now) = (self.shard(id), Instant::now());
        if now - shard.swept > KEPT {
            shard.notes.retain(|_, note| now - note.made < KEPT);
            shard.notes.shrink_to_fit();
            shard.swept = now;
        }
        change(
            shard.notes.entry(id).or_insert(Note {
                made: now,
                order: 0,
                is_sure: false,
                doubted: None,
                unstored: None,
            }),
            now,
        );
    }

    /// Whether the memory is fresh, and `refuses`. That runs under the lock, so it never sees half of a reply.
    pub(super) fn confirms(&self, id: WordId, refuses: impl FnOnce() -> bool) -> bool {
        self.shard(id)
            .notes
            .get(&id)
            .is_some_and(|note| note.is_sure && note.made.elapsed() < FRESH && refuses())
    }

    /// Runs `read` under the lock, with what Redis last said of a word if the local store does not have that.
    pub(super) fn with_unstored<T>(&self, id: WordId, read: impl FnOnce(Option<u64>) -> T) -> T {
        read(self.shard(id).notes.get(&id).and_then(|note| note.unstored))
    }

    /// Notes that a call is asking again about a refusal, so that the rest of a flood need not.
    pub(super) fn asking_again(&self, id: WordId) {
        self.note(id, |note, now| note.made = now);
    }

    /// Notes a reply to a call that was made at `asked`, and has `store` keep it unless a later one is there.
    pub(super) fn hear(&self, id: WordId, order: u64, asked: Instant, store: impl FnOnce() -> Kept) {
        self.note(id, |note, now| {
            if order >= note.order {
                let Kept { can_refuse, unstored } = store();
                let is_sure = can_refuse && note.doubted.is_none_or(|doubted| doubted < asked);
                *note = Note { made: now, order, is_sure, unstored, ..*note };
            }
        });
    }

    /// Makes the next refusal of this word ask Redis.
    pub(super) fn doubt(&self, id: WordId) {
        self.note(id, |note, now| *note = Note { made: now, is_sure: false, doubted: Some(now), ..*note });
    }

    pub(super) fn doubt_all(&self) {
        self.0.iter().for_each(|shard| lock(shard).notes.values_mut().for_each(|note| note.is_sure = false));
    }
}
