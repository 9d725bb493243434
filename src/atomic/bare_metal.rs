//! Atomics for a target with interrupts and without wide compare-and-swap: each operation is one
//! short critical section.

#[cfg(not(feature = "critical-section"))]
compile_error!(
    "this target lacks the wide atomics that catraca needs, and a lock in their place would deadlock in an \
     interrupt handler: turn on catraca's `critical-section` feature, and link an implementation (on a \
     single-core Cortex-M, the `critical-section-single-core` feature of the cortex-m crate)"
);

use core::cell::Cell;
use core::sync::atomic::Ordering;

pub use portable_atomic::{AtomicU8, fence};

#[cfg(target_has_atomic = "64")]
pub use portable_atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
pub type AtomicU64 = Guarded<u64>;
pub type AtomicU128 = Guarded<u128>;

#[derive(Debug)]
#[allow(unnameable_types, reason = "it is only in a method of a sealed trait")]
pub struct Guarded<T: Copy>(critical_section::Mutex<Cell<T>>);

impl<T: Copy + Default> Default for Guarded<T> {
    fn default() -> Self {
        Self(critical_section::Mutex::new(Cell::default()))
    }
}

impl<T: Copy + Eq> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(critical_section::Mutex::new(Cell::new(value)))
    }

    fn with<U>(&self, operation: impl FnOnce(&Cell<T>) -> U) -> U {
        critical_section::with(|section| operation(self.0.borrow(section)))
    }

    pub fn load(&self, _: Ordering) -> T {
        self.with(Cell::get)
    }

    pub fn store(&self, value: T, _: Ordering) {
        self.with(|cell| cell.set(value));
    }

    pub fn compare_exchange(&self, old: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
        self.with(|cell| if cell.get() == old { Ok(cell.replace(new)) } else { Err(cell.get()) })
    }

    pub fn fetch_update(
        &self,
        _: Ordering,
        _: Ordering,
        change: impl FnOnce(T) -> Option<T>,
    ) -> Result<T, T> {
        self.with(|cell| change(cell.get()).map(|new| cell.replace(new)).ok_or(cell.get()))
    }
}

#[cfg(not(target_has_atomic = "64"))]
impl Guarded<u64> {
    pub fn fetch_sub(&self, less: u64, _: Ordering) -> u64 {
        self.with(|cell| cell.replace(cell.get().wrapping_sub(less)))
    }
}
