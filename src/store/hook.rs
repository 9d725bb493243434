//! How a store tells the layers above it that a word has more room, without knowing who they are.

use std::sync::OnceLock;

use super::Gauge;
use crate::atomic::Ordering::SeqCst;
use crate::atomic::{AtomicU8, fence};

/// Is given a store's address, the hash of the word that has more room, and a way to read it. With no hash, any of
/// its words may have.
pub type Listener = fn(usize, Option<u64>, &dyn Gauge);

/// One function serves every store, so that each keeps only a flag.
static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Off until someone listens, so a store that nobody has waited on pays one load for it.
pub(super) struct Hook(AtomicU8);

impl Hook {
    pub(super) const fn new() -> Self {
        Self(AtomicU8::new(0))
    }

    pub(super) fn set(&self, listener: Listener) {
        LISTENER.get_or_init(|| listener);
        self.0.store(1, SeqCst);
        // Pairs with the swap of a word and the load in `call`: either whoever makes room sees the flag, or the
        // listener's next look sees the room.
        fence(SeqCst);
    }

    #[inline]
    pub(super) fn call(&self, tell: impl FnOnce(Listener)) {
        // loom orders only fences as `SeqCst`, where the hardware orders the swap and this load too.
        #[cfg(catraca_loom)]
        fence(SeqCst);
        if self.0.load(SeqCst) != 0 {
            crate::cpu::rarely(move || LISTENER.get().copied().map(tell));
        }
    }
}
