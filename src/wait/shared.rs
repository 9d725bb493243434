//! Waiting for a claim that may have members on Redis.
//!
//! The waiters stand in the lines of what this server remembers of Redis, so only one whose turn has come makes a
//! call. If Redis refuses it, the reply tells them all how long to sleep.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::future::Timer;
use super::{Step, Waiter};
use crate::claim::{AnyClaim, Settle};
use crate::shared::{Decision, Denied};

/// Waiting, for any claim, shared or local.
///
/// ```
/// use catraca::*;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn core::error::Error>> {
/// let sends = Limiter::new(Gcra::new(Rate::per_second(200), 1)).shared("sends", &Backend::open("memory")?);
/// sends.acquire_shared().await?;
/// sends.acquire_shared().await?; // 5 ms later
/// # Ok(())
/// # }
/// ```
pub trait WaitShared: AnyClaim + Clone {
    /// [`acquire`](crate::Wait::acquire), for a claim that may have shared members. It gives the refusal where that
    /// would give up, and a failure of Redis as [`decide`](crate::Decide::decide) does.
    fn acquire_shared(self) -> AcquireShared<Self, Self::Permit, Self::Label> {
        self.acquire_shared_timeout(Duration::MAX)
    }

    /// [`acquire_shared`](Self::acquire_shared), for at most `timeout` and the call that may then be under way.
    fn acquire_shared_timeout(self, timeout: Duration) -> AcquireShared<Self, Self::Permit, Self::Label> {
        AcquireShared {
            waiter: Waiter::new(self),
            asking: None,
            retry: Duration::ZERO,
            timer: Timer::new(timeout),
        }
    }
}

impl<C: AnyClaim + Clone> WaitShared for C {}

pin_project_lite::pin_project! {
    /// The future of [`WaitShared::acquire_shared`], for a claim `C` with permits `P` and labels `L`.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct AcquireShared<C: AnyClaim, P: Settle, L> {
        waiter: Waiter<C>,
        asking: Option<Decision<C, P, L>>,
        // How long it last slept for a slot that another server holds.
        retry: Duration,
        #[pin]
        timer: Timer,
    }
}

/// What follows Redis's refusal, unless it is to stand in line for what this server now remembers.
#[cfg(feature = "redis")]
fn after_refusal<C: AnyClaim>(
    Waiter { claim, turn }: &mut Waiter<C>,
    refusal: crate::refusal::Refusal<C::Label>,
    retry: &mut Duration,
    (waker, left): (&core::task::Waker, Duration),
) -> Step<C> {
    turn.survey_needs(claim);
    // Nothing tells this server of a slot that another frees, so one waiter asks again, less and less often.
    *retry = (*retry * 2).clamp(Duration::from_millis(5), Duration::from_millis(500));
    match Step::after(refusal, *retry, left) {
        done @ Step::Done(_) => done,
        sleep => turn.hold_up(claim, waker, left).unwrap_or_else(|| {
            let is_asking_again = refusal.wait().is_some() || turn.wait_for_redis(claim, waker);
            if is_asking_again { sleep } else { Step::sleep(None, left) }
        }),
    }
}

impl<C: AnyClaim<Permit = P, Label = L> + Clone, P: Settle, L: Copy> Future for AcquireShared<C, P, L> {
    type Output = Result<P, Denied<L>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        ready!(this.timer.as_mut().start(context));
        let result = loop {
            let left = this.timer.left();
            let step = match this.asking {
                #[cfg(feature = "redis")]
                Some(asking) => match (ready!(Pin::new(asking).poll(context)), *this.asking = None).0 {
                    Err(Denied::Refused(refusal)) => {
                        after_refusal(this.waiter, refusal, this.retry, (context.waker(), left))
                    }
                    decided => break decided,
                },
                #[cfg(feature = "redis")]
                None if crate::store::Pass::meets_redis(|pass| drop(this.waiter.claim.look(pass))) => {
                    let Waiter { claim, turn } = this.waiter;
                    let Some(step) = turn.hold_up(claim, context.waker(), left) else {
                        *this.asking = Some(crate::shared::Decide::decide(claim.clone()));
                        continue;
                    };
                    step
                }
                _ => this.waiter.attempt(context.waker(), left),
            };
            match step {
                Step::Done(result) => break result.map_err(|(_, refusal)| refusal.into()),
                Step::Sleep(time) => ready!(this.timer.as_mut().sleep(time, context)),
            }
        };
        this.waiter.turn.leave(&this.waiter.claim);
        Poll::Ready(result)
    }
}

impl<C: AnyClaim, P: Settle, L> fmt::Debug for AcquireShared<C, P, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcquireShared").finish_non_exhaustive()
    }
}
