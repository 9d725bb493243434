use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire};

/// Running totals of what has moved a store's words back, which the words cannot show: the nanoseconds that its buckets
/// have been given back, or the [cuts](super::cut) of its words. One counts each before it is made and the
/// other after, so that none can land unseen between a reading of the second and of the first.
pub(super) struct Ledger {
    begun: AtomicU64,
    finished: AtomicU64,
}

impl Ledger {
    pub(super) const fn new() -> Self {
        Self { begun: AtomicU64::new(0), finished: AtomicU64::new(0) }
    }

    pub(super) fn begin(&self, amount: u64) {
        add(&self.begun, amount);
    }

    pub(super) fn finish(&self, amount: u64) {
        add(&self.finished, amount);
    }

    #[inline]
    pub(super) fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    /// The most that can have landed since this much had finished.
    #[inline]
    pub(super) fn since(&self, finished: u64) -> u64 {
        self.begun.load(Acquire).wrapping_sub(finished)
    }
}

fn add(total: &AtomicU64, amount: u64) {
    let _ = total.fetch_update(AcqRel, Acquire, |total| Some(total.wrapping_add(amount)));
}
