//! Clocks: monotonic nanoseconds.

mod default;
mod manual;
mod tick;
#[cfg(feature = "std")]
mod utc;

pub use default::DefaultClock;
pub use manual::ManualClock;
pub use tick::TickClock;
#[cfg(feature = "std")]
pub use utc::UtcClock;

use crate::rule::{END_OF_TIME, Time};

/// A source of time.
///
/// ```
/// struct Uptime(std::time::Instant);
///
/// impl catraca::Clock for Uptime {
///     fn now_nanos(&self) -> u64 {
///         self.0.elapsed().as_nanos() as u64
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "`DefaultClock` needs the `std` feature: without it, pass a `TickClock` or your own clock to `with_clock`"
)]
pub trait Clock {
    /// Nanoseconds since any fixed zero. It must not go back. Past 250 years, time stands still.
    fn now_nanos(&self) -> u64;

    #[doc(hidden)]
    #[inline]
    fn is_default(&self, _: Sealed) -> bool {
        false
    }
}

/// Keeps other crates from calling or overriding a method.
#[derive(Debug)]
pub struct Sealed;

macro_rules! through {
    ($pointer:ty) => {
        impl<C: Clock + ?Sized> Clock for $pointer {
            #[inline]
            fn now_nanos(&self) -> u64 {
                C::now_nanos(self)
            }

            #[inline]
            fn is_default(&self, sealed: Sealed) -> bool {
                C::is_default(self, sealed)
            }
        }
    };
}
through!(&C);
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
through!(alloc::sync::Arc<C>);

impl<C: Clock> Time for &C {
    #[inline(always)]
    fn nanos(self) -> u64 {
        self.now_nanos().min(END_OF_TIME)
    }
}

/// A reading that is taken when it is first needed, and then kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading(Option<u64>);

impl Reading {
    #[inline(always)]
    pub(crate) fn of<C: Clock>(&mut self, clock: &C) -> impl Time {
        (self, clock)
    }

    #[inline]
    pub(crate) fn is_taken(&self) -> bool {
        self.0.is_some()
    }
}

impl<C: Clock> Time for (&mut Reading, &C) {
    #[inline(always)]
    fn nanos(self) -> u64 {
        match self {
            (Reading(Some(nanos)), _) => *nanos,
            (Reading(unread), clock) => *unread.insert(clock.nanos()),
        }
    }
}

/// Whole nanoseconds, for a clock: a span too long for them is the latest time there is.
pub(crate) fn nanos(span: core::time::Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}
