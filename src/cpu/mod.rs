//! What depends on the processor. The crate's only `unsafe` is here: a few instructions for which Rust has no
//! safe form.

#![allow(unsafe_code)]

pub(crate) mod bytes;
#[cfg(feature = "alloc")]
pub(crate) mod wide;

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
    // SAFETY: a prefetch cannot fault on any address.
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    unsafe {
        core::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(readonly, nostack, preserves_flags));
    }
}

/// Waits for earlier loads. Without it the processor may read its counter, even twice, before
/// a contended word has arrived, and so hold a time older than the word's.
#[inline]
pub(crate) fn finish_loads() {
    // SAFETY: the target has SSE2.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(miri)))]
    unsafe {
        core::arch::x86_64::_mm_lfence();
    }
    // SAFETY: both are barriers that any program may run.
    #[cfg(all(target_arch = "aarch64", target_os = "linux", not(miri)))]
    unsafe {
        core::arch::asm!("dsb ld", "isb", options(nostack, preserves_flags));
    }
}

/// Runs a slow path out of line. The closure copies what it needs only when it is taken, which lets the
/// fast path around it keep everything in registers.
#[cold]
#[inline(never)]
pub(crate) fn rarely<T>(path: impl FnOnce() -> T) -> T {
    path()
}

/// What Linux calls the counter that `ticks` reads, if it reads one.
#[cfg(feature = "std")]
pub(crate) const COUNTER_NAME: Option<&str> = if cfg!(any(miri, not(target_os = "linux"))) {
    None
} else if cfg!(target_arch = "x86_64") {
    Some("tsc")
} else if cfg!(target_arch = "aarch64") {
    Some("arch_sys_counter")
} else {
    None
};

/// The processor's counter, or zero where it is not read. quanta reads it through a call that cannot be inlined.
#[cfg(feature = "std")]
#[inline]
pub(crate) fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    return unsafe { core::arch::x86_64::_rdtsc() };
    // SAFETY: Linux lets a program read the register. On a processor whose counter is faulty, it answers in its place.
    #[cfg(all(target_arch = "aarch64", target_os = "linux", not(miri)))]
    return unsafe {
        let ticks;
        core::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        ticks
    };
    #[cfg(any(miri, not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_os = "linux")))))]
    0
}
