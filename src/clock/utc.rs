use std::time::{Instant, SystemTime};

use super::{Clock, nanos};

/// A monotonic clock whose zero is the Unix epoch, so that [aligned](crate::FixedWindow::aligned)
/// windows are the hours and days of the UTC calendar.
///
/// It reads the wall clock once, when it is made, and does not follow later steps of it.
///
/// ```
/// use catraca::*;
///
/// let daily = Limiter::with_clock(FixedWindow::new(Rate::per_day(3)).aligned(), UtcClock::new());
/// assert_eq!(daily.remaining(), 3);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct UtcClock {
    made: Instant,
    made_nanos: u64,
}

impl UtcClock {
    /// A clock set from the system's wall clock.
    pub fn new() -> Self {
        Self { made: Instant::now(), made_nanos: nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()) }
    }
}

impl Default for UtcClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for UtcClock {
    fn now_nanos(&self) -> u64 {
        self.made_nanos.saturating_add(nanos(self.made.elapsed()))
    }
}
