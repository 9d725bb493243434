//! The lines that waiters stand in, one for each word that is waited on. They live here and not in the
//! stores, so that a store that nobody waits on pays nothing for them.

use core::sync::atomic::{AtomicUsize, Ordering};
use core::task::Waker;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::store::WordId;

/// A waiter's place in every line: the lower goes first.
pub(super) type Ticket = usize;

type Waiters = BTreeMap<(Line, Ticket), Waker>;

struct Shard {
    /// The length of `waiters`, to skip the lock when there are none.
    standing: AtomicUsize,
    waiters: Mutex<Waiters>,
}

static SHARDS: [Shard; 64] =
    [const { Shard { standing: AtomicUsize::new(0), waiters: Mutex::new(BTreeMap::new()) } }; 64];

/// The line for one word. A waiter holds its store, so the address is not reused while it stands in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line(pub(super) WordId);

/// What a store calls when a word has more room, or with no hash when any of its words may have.
pub(super) fn wake(store: usize, hash: Option<u64>) {
    if let Some(hash) = hash {
        return Line(WordId { store, hash }).wake_first();
    }
    for shard in &SHARDS {
        let mut from = Some(0);
        while let Some(line) = from.and_then(|hash| shard.next_line(Line(WordId { store, hash })))
            && line.0.store == store
        {
            line.wake_first();
            from = line.0.hash.checked_add(1);
        }
    }
}

impl Shard {
    fn lock(&self) -> MutexGuard<'_, Waiters> {
        self.waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_line(&self, from: Line) -> Option<Line> {
        self.lock().range((from, 0)..).next().map(|((line, _), _)| *line)
    }
}

impl Line {
    fn shard(self) -> &'static Shard {
        &SHARDS[((self.0.store / 8) ^ self.0.hash as usize) % SHARDS.len()]
    }

    fn lock(self) -> MutexGuard<'static, Waiters> {
        self.shard().lock()
    }

    fn first(self, waiters: &Waiters) -> Option<(Ticket, &Waker)> {
        waiters.range((self, 0)..=(self, Ticket::MAX)).next().map(|((_, ticket), waker)| (*ticket, waker))
    }

    pub(super) fn has_anyone_before(self, ticket: Ticket) -> bool {
        self.shard().standing.load(Ordering::SeqCst) > 0
            && self.first(&self.lock()).is_some_and(|(first, _)| first < ticket)
    }

    pub(super) fn join(self, ticket: Ticket, waker: &Waker) {
        let mut waiters = self.lock();
        let replaced = waiters.insert((self, ticket), waker.clone());
        self.shard().standing.store(waiters.len(), Ordering::SeqCst);
        // Dropping a waker can drop a task, which may itself leave a line.
        drop(waiters);
        drop(replaced);
    }

    pub(super) fn leave(self, ticket: Ticket) {
        let mut waiters = self.lock();
        let removed = waiters.remove(&(self, ticket));
        self.shard().standing.store(waiters.len(), Ordering::SeqCst);
        let next = self.first(&waiters).filter(|(first, _)| *first > ticket).map(|(_, waker)| waker.clone());
        drop(waiters);
        drop(removed);
        next.into_iter().for_each(Waker::wake);
    }

    fn wake_first(self) {
        if self.shard().standing.load(Ordering::SeqCst) == 0 {
            return;
        }
        let first = self.first(&self.lock()).map(|(_, waker)| waker.clone());
        first.into_iter().for_each(Waker::wake);
    }
}
