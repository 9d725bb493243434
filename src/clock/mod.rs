//! Clocks: monotonic nanoseconds.

#[cfg(feature = "std")]
mod counter;
mod default;
mod manual;
#[cfg(feature = "std")]
mod system;
mod tick;
#[cfg(feature = "std")]
mod utc;

pub use default::DefaultClock;
pub use manual::ManualClock;
pub use tick::TickClock;
#[cfg(feature = "std")]
pub use utc::UtcClock;

use crate::rule::END_OF_TIME;
use crate::seal::Seal;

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
    fn is_default(&self, _: Seal) -> bool {
        false
    }
}

impl<C: Clock + ?Sized> Clock for &C {
    #[inline]
    fn now_nanos(&self) -> u64 {
        C::now_nanos(self)
    }

    #[inline]
    fn is_default(&self, seal: Seal) -> bool {
        C::is_default(self, seal)
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<C: Clock + ?Sized> Clock for alloc::sync::Arc<C> {
    #[inline]
    fn now_nanos(&self) -> u64 {
        C::now_nanos(self)
    }

    #[inline]
    fn is_default(&self, seal: Seal) -> bool {
        C::is_default(self, seal)
    }
}

/// The time as rules get it. The default clock stops at the end of time by itself.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn now(clock: &impl Clock) -> u64 {
    if clock.is_default(Seal) { clock.now_nanos() } else { clock.now_nanos().min(END_OF_TIME) }
}

/// A reading of a clock that is taken when it is first needed, and then kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading(Option<u64>);

impl Reading {
    pub(crate) const fn at(nanos: u64) -> Self {
        Self(Some(nanos))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn of(&mut self, clock: &impl Clock) -> u64 {
        match self.0 {
            Some(nanos) => nanos,
            None => *self.0.insert(now(clock)),
        }
    }

    #[inline]
    pub(crate) fn is_taken(&self) -> bool {
        self.0.is_some()
    }

    /// The reading for a member of an `all`. Those on the default clock share this one.
    #[inline]
    pub(crate) fn or<'a>(&'a mut self, own: &'a mut Self, clock: &impl Clock) -> &'a mut Self {
        if clock.is_default(Seal) { self } else { own }
    }
}

/// Whole nanoseconds, for a clock: a span too long for them is the latest time there is.
pub(crate) const fn nanos(span: core::time::Duration) -> u64 {
    span.as_secs().saturating_mul(1_000_000_000).saturating_add(span.subsec_nanos() as u64)
}
