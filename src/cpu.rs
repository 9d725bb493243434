//! What depends on the processor. The crate's only `unsafe` is here: three x86-64 instructions that touch no memory.

#![allow(unsafe_code)]

/// Steps aside after a lost compare-and-swap, so that the winner keeps the cache line for a run of
/// decisions instead of trading it on every one.
#[inline]
pub(crate) fn pause() {
    const SPINS: u32 = if cfg!(any(catraca_loom, target_os = "none")) { 0 } else { 32 };
    (0..SPINS).for_each(|_| core::hint::spin_loop());
}

/// Starts fetching the cache line at `address`.
#[cfg(feature = "alloc")]
#[inline(always)]
pub(crate) fn prefetch(_address: *const i8) {
    // SAFETY: the target has SSE2, and a prefetch cannot fault on any address.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(_address);
    }
}

/// Waits for earlier loads. Without it the processor may read the time-stamp counter, even twice, before
/// a contended word has arrived, and so hold a time older than the word's.
#[inline]
pub(crate) fn finish_loads() {
    // SAFETY: the target has SSE2.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(miri)))]
    unsafe {
        core::arch::x86_64::_mm_lfence();
    }
}

/// Runs a slow path out of line. The closure copies what it needs only when it is taken, which lets the
/// fast path around it keep everything in registers.
#[cold]
#[inline(never)]
pub(crate) fn rarely<T>(path: impl FnOnce() -> T) -> T {
    path()
}

/// The time-stamp counter, or zero where it is not read. quanta reads it through a call that cannot be inlined.
#[cfg(feature = "std")]
#[inline]
pub(crate) fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    return unsafe { core::arch::x86_64::_rdtsc() };
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    0
}
