//! The lines that waiters stand in, one for each word that is waited on. They live here and not in the
//! stores, so that a store that nobody waits on pays nothing for them.

use core::sync::atomic::{AtomicUsize, Ordering};
use core::task::Waker;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A waiter's place in every line: the lower goes first.
pub(crate) type Ticket = usize;

type Waiters = BTreeMap<(Line, Ticket), Waker>;

struct Shard {
    /// The length of `waiters`, to skip the lock when there are none.
    standing: AtomicUsize,
    waiters: Mutex<Waiters>,
}

static SHARDS: [Shard; 64] =
    [const { Shard { standing: AtomicUsize::new(0), waiters: Mutex::new(BTreeMap::new()) } }; 64];

/// A word's identity. A waiter holds its store, so the address is not reused while it stands in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    address: usize,
    hash: u64,
}

impl Line {
    pub(crate) fn new(address: usize, hash: u64) -> Self {
        Self { address, hash }
    }

    fn shard(self) -> &'static Shard {
        &SHARDS[((self.address / 8) ^ self.hash as usize) % SHARDS.len()]
    }

    fn lock(self) -> MutexGuard<'static, Waiters> {
        self.shard().waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn first(self, waiters: &Waiters) -> Option<(Ticket, &Waker)> {
        waiters.range((self, 0)..=(self, Ticket::MAX)).next().map(|((_, ticket), waker)| (*ticket, waker))
    }

    pub(crate) fn has_anyone_before(self, ticket: Ticket) -> bool {
        self.shard().standing.load(Ordering::Relaxed) > 0
            && self.first(&self.lock()).is_some_and(|(first, _)| first < ticket)
    }

    pub(crate) fn join(self, ticket: Ticket, waker: &Waker) {
        let mut waiters = self.lock();
        let replaced = waiters.insert((self, ticket), waker.clone());
        self.shard().standing.store(waiters.len(), Ordering::Relaxed);
        // Dropping a waker can drop a task, which may itself leave a line.
        drop(waiters);
        drop(replaced);
    }

    pub(crate) fn leave(self, ticket: Ticket) {
        let mut waiters = self.lock();
        let removed = waiters.remove(&(self, ticket));
        self.shard().standing.store(waiters.len(), Ordering::Relaxed);
        let next = self.first(&waiters).filter(|(first, _)| *first > ticket).map(|(_, waker)| waker.clone());
        drop(waiters);
        drop(removed);
        next.into_iter().for_each(Waker::wake);
    }

    #[cold]
    pub(crate) fn wake_first(self) {
        let first = self.first(&self.lock()).map(|(_, waker)| waker.clone());
        first.into_iter().for_each(Waker::wake);
    }
}
