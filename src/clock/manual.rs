use core::time::Duration;

use super::{Clock, nanos};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire, Release};

/// A clock that moves only when it is told to, for tests and simulations.
///
/// ```
/// use catraca::*;
/// use core::time::Duration;
///
/// let clock = ManualClock::new();
/// let daily = Limiter::with_clock(FixedWindow::new(Rate::per_day(1)), &clock);
/// daily.try_acquire()?;
/// clock.advance(Duration::from_secs(86_400));
/// daily.try_acquire()?;
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Debug, Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    /// A clock at zero.
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let _ = self.0.fetch_update(AcqRel, Acquire, |now| Some(now.saturating_add(nanos(by))));
    }

    /// Puts the clock at this time since its zero, even an earlier one.
    pub fn set(&self, time: Duration) {
        self.0.store(nanos(time), Release);
    }
}

impl Clock for ManualClock {
    #[inline]
    fn now_nanos(&self) -> u64 {
        self.0.load(Acquire)
    }
}
