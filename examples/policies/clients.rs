//! What each vendor asks of its clients. Each function gives the wait before the next try, or `None` if the
//! request must not be repeated.

use core::time::Duration;

use catraca::{Backoff, Jitter};

const SECOND: Duration = Duration::from_secs(1);

const SYNERGY_THROTTLED: Backoff =
    Backoff::new(SECOND, SECOND, 5).spread(Duration::from_millis(500)).patience(Duration::from_secs(3_600));
const SYNERGY_DOWN: Backoff = Backoff::new(SECOND, Duration::from_secs(60), 5).jitter(Jitter::None);
const ZYNZAP: Backoff = Backoff::new(SECOND, Duration::from_secs(60), 6).jitter(Jitter::Half);

/// A repeated send must carry the same `Idempotency-Key`.
pub fn synergy(
    status: u16,
    code: Option<u64>,
    retry_after: Option<Duration>,
    failures: u64,
) -> Option<Duration> {
    let backoff = match status {
        429 if code != Some(1_390_006) => SYNERGY_THROTTLED,
        500.. => SYNERGY_DOWN,
        _ => return None,
    };
    backoff.delay(failures, retry_after, fastrand::u32(..)).ok()
}

/// A paid operation that failed with 503 or 504 may have gone through.
pub fn zynzap(status: u16, paid: bool, failures: u64) -> Option<Duration> {
    (status == 429 || (status == 503 && !paid))
        .then(|| ZYNZAP.delay(failures, None, fastrand::u32(..)).ok())?
}
