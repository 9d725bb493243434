//! Waiting for a limit with no `std`, on the smallest of executors.

use core::future::poll_fn;
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use catraca::*;

/// The executor moves it a millisecond whenever there is nothing to do.
static CLOCK: ManualClock = ManualClock::new();
static SENDS: Limiter<Gcra, &ManualClock> = Limiter::with_clock(Gcra::new(Rate::per_second(10), 1), &CLOCK);

/// What an executor's timer would be.
fn sleep(time: Duration) -> impl Future<Output = ()> {
    let end = CLOCK.now_nanos() + time.as_nanos() as u64;
    poll_fn(move |_| if CLOCK.now_nanos() < end { Poll::Pending } else { Poll::Ready(()) })
}

/// How long they take.
pub fn five_sends() -> Duration {
    let mut sends = pin!(async {
        for _ in 0..5 {
            assert!(SENDS.acquire_with(sleep).await.is_ok());
        }
    });
    while sends.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        CLOCK.advance(Duration::from_millis(1));
    }
    Duration::from_nanos(CLOCK.now_nanos())
}
