//! Keeps a crowd of callers from taking turns with Redis.
//!
//! Redis answers together all the commands that it has read. If their callers are woken together and ask again, their next
//! commands arrive together too, and each side sits idle while the other works, for as long as the crowd lasts. So half of
//! such a crowd is woken a moment later, when the other half's next calls are on their way. They have their replies by
//! then, so no deadline is at stake.

use core::task::Waker;
use core::time::Duration;
use std::vec::Vec;

use super::link::MOST_IN_A_BATCH;

/// A runtime that takes longer than this to run the first half has other work, and is not kept waiting by Redis.
pub(super) const MOMENT: Duration = Duration::from_micros(500);
/// Half of a larger crowd would take more than a moment.
const LARGEST_CROWD: usize = 8 * MOST_IN_A_BATCH;

/// Wakes the callers who have their replies: some at once, and the rest when it is told to or dropped.
#[derive(Default)]
pub(super) struct Stagger {
    /// How many more are woken at once, if not all are.
    first_half: Option<usize>,
    held: Vec<Waker>,
}

impl Stagger {
    /// So many replies have come together. They are a crowd if they were several batches, and more than Redis has left to do.
    pub(super) fn expect(&mut self, replies: usize, backlog: usize) {
        let is_a_crowd = backlog < replies && (MOST_IN_A_BATCH + 1..=LARGEST_CROWD).contains(&replies);
        self.first_half = is_a_crowd.then(|| (replies / 2).next_multiple_of(MOST_IN_A_BATCH));
    }

    pub(super) fn wake_in_turn(&mut self, caller: Waker) {
        if self.first_half == Some(0) {
            self.held.push(caller);
        } else {
            self.first_half = self.first_half.map(|left| left - 1);
            caller.wake();
        }
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn wake_the_rest(&mut self) {
        self.held.drain(..).for_each(Waker::wake);
    }
}

impl Drop for Stagger {
    fn drop(&mut self) {
        self.wake_the_rest();
    }
}

#[test]
fn half_of_a_crowd_is_woken_at_once_and_the_rest_even_if_the_driver_stops() {
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::sync::Arc;

    struct Woken(AtomicUsize);
    impl std::task::Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    for (replies, backlog, at_once) in
        [(32, 0, 32), (33, 0, 32), (64, 64, 64), (96, 32, 64), (256, 0, 128), (257, 0, 257)]
    {
        let (mut stagger, woken) = (Stagger::default(), Arc::new(Woken(AtomicUsize::new(0))));
        stagger.expect(replies, backlog);
        (0..replies).for_each(|_| stagger.wake_in_turn(Arc::clone(&woken).into()));
        assert_eq!((woken.0.load(Relaxed), stagger.holds_any()), (at_once, at_once < replies));
        drop(stagger);
        assert_eq!(woken.0.load(Relaxed), replies);
    }
}
