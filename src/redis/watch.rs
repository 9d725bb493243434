//! How Redis tells this server that a key has changed, while someone is waiting for it.
//!
//! This is Redis's tracking of keys for client-side caches. A connection reads a key, and is told once when anything
//! next changes it. So no script announces anything, and a limit that nobody waits for pays nothing. A change may
//! have come before that read, so the first waiter asks again after each.

use core::time::Duration;
use std::collections::BTreeMap;
use std::string::String;
use std::sync::Arc;
use std::time::Instant;
use std::vec::Vec;

use super::Few;
use super::call::Entry;
use super::driver::Message;
use super::round::{Asked, Round};
use crate::claim::AnyClaim;
use crate::rule::Snapshot;
use crate::store::WordId;
use crate::wait::{doubt, has_line};

/// A key that keeps changing is read again less and less often, from the first of these to the second.
const LEAST_GAP: Duration = Duration::from_millis(5);
const MOST_GAP: Duration = Duration::from_millis(500);

/// A claim's words on Redis, for one who waits for it.
pub(crate) struct Awaited(Few<Asked>);

impl Awaited {
    pub(crate) fn of(claim: &impl AnyClaim) -> Self {
        let mut words = core::mem::take(&mut Round::listing(|pass| drop(claim.look(pass))).words);
        words.retain(|word| word.entry.shadow.is_none());
        Self(words)
    }

    /// The first that had too little room when Redis last spoke, of those that the local store does not hold.
    pub(crate) fn short_on_redis(&self) -> Option<WordId> {
        let is_short = |word: &&Asked| {
            let Entry { heard, id, .. } = &*word.entry;
            let mut namings = self.0.iter().filter(|other| other.entry.id == *id);
            let charge = |state, other: &Asked| other.entry.terms.charge(state, word.listed_at);
            let state = heard.with_unstored(*id, |unstored| unstored.map(Snapshot::of));
            state.is_some_and(|state| namings.try_fold(state, charge).is_err())
        };
        self.0.iter().find(is_short).map(|word| word.entry.id)
    }

    /// Has the first in this word's line ask again whenever its key changes, for as long as there is a line.
    pub(crate) fn watch(&self, id: WordId) {
        if let Some(word) = self.0.iter().find(|word| word.entry.id == id) {
            let _ = word.redis.driver.send(Message::Watch(Arc::clone(&word.entry)));
        }
    }
}

struct Watch {
    entry: Arc<Entry>,
    /// When its key was last read, unless that is under way.
    read_at: Option<Instant>,
    /// Whether Redis has yet to tell of a change since.
    is_tracked: bool,
    gap: Duration,
}

/// The driver's list of the keys that are waited for. Two limits may name one key.
#[derive(Default)]
pub(super) struct Watches(BTreeMap<String, Vec<Watch>>);

impl Watches {
    /// Whether it is new, and so its key must be read.
    pub(super) fn add(&mut self, entry: &Arc<Entry>) -> bool {
        let watches = self.0.entry(entry.key.clone()).or_default();
        let is_new = watches.iter().all(|watch| watch.entry.id != entry.id);
        let watch = Watch { entry: Arc::clone(entry), read_at: None, is_tracked: true, gap: Duration::ZERO };
        watches.extend(is_new.then_some(watch));
        is_new
    }

    /// Notes that a key has changed, or with `None` that any may have.
    pub(super) fn changed(&mut self, key: Option<&str>) {
        let untrack = |watch: &mut Watch| watch.is_tracked = false;
        match key {
            Some(key) => self.0.get_mut(key).into_iter().flatten().for_each(untrack),
            None => self.0.values_mut().flatten().for_each(untrack),
        }
    }

    /// Notes how the read of a key ended. If Redis will not track it, time frees no slot, so asking is all there is.
    pub(super) fn was_read(&mut self, entry: &Entry, is_tracked: bool) {
        let Some(watches) = self.0.get_mut(&entry.key) else { return };
        watches.retain_mut(|watch| {
            if watch.entry.id != entry.id {
                return true;
            }
            (watch.read_at, watch.is_tracked) = (Some(Instant::now()), watch.is_tracked && is_tracked);
            if !is_tracked && !entry.script.has_leases {
                return true;
            }
            entry.heard.doubt(entry.id);
            doubt(entry.id)
        });
    }

    /// The keys to read again. A lease that lapses changes nothing in Redis, so each is also read once a `lease`.
    pub(super) fn due(&mut self, lease: Duration) -> Vec<Arc<Entry>> {
        let mut due = Vec::new();
        self.0.retain(|_, watches| {
            watches.retain_mut(|watch| {
                let pause = if watch.is_tracked { lease } else { watch.gap };
                let Some(quiet) = watch.read_at.map(|at| at.elapsed()).filter(|quiet| *quiet >= pause) else {
                    return true;
                };
                let gap = if quiet > 2 * MOST_GAP { LEAST_GAP } else { 2 * watch.gap };
                (watch.read_at, watch.is_tracked, watch.gap) = (None, true, gap.clamp(LEAST_GAP, MOST_GAP));
                let is_wanted = has_line(watch.entry.id);
                due.extend(is_wanted.then(|| Arc::clone(&watch.entry)));
                is_wanted
            });
            !watches.is_empty()
        });
        due
    }
}
