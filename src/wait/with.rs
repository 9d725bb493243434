use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::{Step, Waited, Waiter};
use crate::claim::{AnyClaim, Claim};

pin_project_lite::pin_project! {
    /// The future of [`Wait::acquire_with`](crate::Wait::acquire_with).
    #[must_use = "a future does nothing until it is awaited"]
    pub struct AcquireWith<C: AnyClaim, S, T> {
        waiter: Waiter<C>,
        sleep: S,
        #[pin]
        timer: Option<T>,
        is_started: bool,
    }
}

impl<C: AnyClaim, S, T> AcquireWith<C, S, T> {
    pub(super) fn new(claim: C, sleep: S) -> Self {
        Self { waiter: Waiter::new(claim), sleep, timer: None, is_started: false }
    }
}

/// True of one wait in 128 on a thread, so that a loop of waits that all pass lets other tasks run.
fn is_time_to_yield() -> bool {
    #[cfg(feature = "std")]
    {
        std::thread_local!(static WAITS: core::cell::Cell<u8> = const { core::cell::Cell::new(0) });
        !cfg!(catraca_loom) && WAITS.replace((WAITS.get() + 1) % 128) == 127
    }
    #[cfg(not(feature = "std"))]
    false
}

impl<C: Claim, S: FnMut(Duration) -> T, T: Future> Future for AcquireWith<C, S, T> {
    type Output = Waited<C>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Waited<C>> {
        let mut this = self.project();
        if !core::mem::replace(this.is_started, true) && is_time_to_yield() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        loop {
            match this.waiter.attempt(context.waker(), Duration::MAX) {
                Step::Done(result) => return Poll::Ready(result.map_err(|(error, _)| error)),
                Step::Sleep(time) => this.timer.set(time.map(&mut *this.sleep)),
            }
            if this.timer.as_mut().as_pin_mut().is_none_or(|timer| timer.poll(context).is_pending()) {
                return Poll::Pending;
            }
        }
    }
}

impl<C: AnyClaim, S, T> fmt::Debug for AcquireWith<C, S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcquireWith").finish_non_exhaustive()
    }
}
