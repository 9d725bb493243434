use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::Waited;
use super::turn::{Step, Turn};
use crate::claim::Claim;
use crate::clock::Clock;

pin_project_lite::pin_project! {
    /// The future of [`Wait::acquire`](crate::Wait::acquire). It needs a tokio runtime with its timer.
    #[derive(Debug)]
    #[must_use = "a future does nothing until it is awaited"]
    pub struct Acquire<C> {
        // Before the claim, so that it leaves its lines while the store is still alive.
        turn: Turn,
        claim: C,
        timeout: Duration,
        start: Option<Instant>,
        #[pin]
        timer: Option<Sleep>,
    }
}

impl<C> Acquire<C> {
    pub(super) fn new(claim: C, timeout: Duration) -> Self {
        Self { turn: Turn::new(), claim, timeout, start: None, timer: None }
    }
}

impl<C: Claim> Future for Acquire<C> {
    type Output = Waited<C>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Waited<C>> {
        let mut this = self.project();
        loop {
            let left = this.timeout.saturating_sub(this.start.get_or_insert_with(Instant::now).elapsed());
            match this.turn.attempt(this.claim, context.waker(), left) {
                Step::Done(result) => return Poll::Ready(result),
                Step::Sleep(time) => this.timer.set(Some(sleep(time))),
            }
            if let Some(timer) = this.timer.as_mut().as_pin_mut() {
                ready!(timer.poll(context));
            }
        }
    }
}

/// tokio's clock, which stands still and jumps with a test's paused time.
///
/// ```
/// use catraca::*;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), WaitError> {
/// let hourly = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 1), TokioClock::new());
/// hourly.acquire().await?;
/// hourly.acquire().await?; // an hour later, in no real time
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TokioClock(Instant);

impl TokioClock {
    /// A clock whose zero is now.
    pub fn new() -> Self {
        Self(Instant::now())
    }
}

impl Default for TokioClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for TokioClock {
    fn now_nanos(&self) -> u64 {
        crate::clock::nanos(self.0.elapsed())
    }
}
