/// The fastest sound clock of the machine. It is a [`Clock`](crate::Clock) with the `std` feature.
///
/// On Linux, where the kernel lists `tsc` as a clock source, it reads the processor's time-stamp counter.
/// Elsewhere it is the operating system's monotonic clock. It runs no thread, and its zero is its first use.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultClock;

#[cfg(feature = "std")]
mod hosted {
    use std::sync::OnceLock;
    use std::time::Instant;

    use super::DefaultClock;
    use crate::clock::{Clock, nanos};
    use crate::seal::Seal;

    const CLOCK_SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    const FRACTION_BITS: u32 = 32;

    static SOURCE: OnceLock<Source> = OnceLock::new();

    enum Source {
        Counter { counter: quanta::Clock, zero: u64, nanos_per_tick: u64 },
        System(Instant),
    }

    impl Source {
        /// quanta asks only the processor, which does not know that its cores' counters disagree. The
        /// kernel does, and takes `tsc` off its list.
        fn choose(kernel_list: &str) -> Self {
            // A browser has no `Instant`; there quanta reads `performance.now()`.
            let browser = cfg!(all(target_family = "wasm", target_os = "unknown"));
            if !browser && !kernel_list.split_whitespace().any(|source| source == "tsc") {
                return Self::System(Instant::now());
            }
            let counter = quanta::Clock::new();
            let nanos_per_tick = counter.delta_as_nanos(0, 1 << FRACTION_BITS);
            Self::Counter { zero: counter.raw(), counter, nanos_per_tick }
        }

        #[inline]
        fn get() -> &'static Self {
            SOURCE.get_or_init(|| Self::choose(&std::fs::read_to_string(CLOCK_SOURCES).unwrap_or_default()))
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn now_nanos(&self) -> u64 {
            match self {
                Self::Counter { counter, zero, nanos_per_tick } => {
                    let ticks = counter.raw().saturating_sub(*zero);
                    ((u128::from(ticks) * u128::from(*nanos_per_tick)) >> FRACTION_BITS) as u64
                }
                Self::System(zero) => system_nanos(zero),
            }
        }
    }

    #[inline(never)]
    fn system_nanos(zero: &Instant) -> u64 {
        nanos(zero.elapsed())
    }

    impl DefaultClock {
        /// Sets the clock up now, so that the first decision does not. Setting up reads one file and
        /// calibrates the counter, which takes from one millisecond to 200.
        pub fn init() {
            Source::get();
        }
    }

    impl Clock for DefaultClock {
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn now_nanos(&self) -> u64 {
            Source::get().now_nanos()
        }

        #[inline]
        fn is_default(&self, _: Seal) -> bool {
            true
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;
        use std::time::Duration;

        /// Brackets each reading between two of the system's, so that no stall can fail it.
        fn keeps_time(source: &Source) {
            let bracket = || (Instant::now(), source.now_nanos(), Instant::now());
            let first = bracket();
            std::thread::sleep(Duration::from_millis(30));
            let last = bracket();
            let measured = Duration::from_nanos(last.1 - first.1);
            assert!(measured >= (last.0 - first.2).mul_f64(0.99), "{measured:?}");
            assert!(measured <= (last.2 - first.0).mul_f64(1.01), "{measured:?}");
            assert!((0..100_000).map(|_| source.now_nanos()).is_sorted());
        }

        #[test]
        fn a_kernel_that_lists_tsc_gets_the_counter() {
            let source = Source::choose("kvm-clock tsc acpi_pm \n");
            assert!(matches!(source, Source::Counter { .. }));
            keeps_time(&source);
        }

        #[test]
        fn any_other_kernel_gets_the_system_clock() {
            for list in ["hpet acpi_pm\n", "tsc-early hyperv_clocksource_tsc_page\n", ""] {
                let source = Source::choose(list);
                assert!(matches!(source, Source::System(_)), "{list}");
                keeps_time(&source);
            }
        }
    }
}
