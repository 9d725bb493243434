//! Memory, seen through an allocator that counts for each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use catraca::*;

use crate::{HOUR, passes};

thread_local!(static BYTES: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes straight to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get().saturating_add(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocated(work: impl FnOnce()) -> usize {
    let before = BYTES.get();
    work();
    BYTES.get() - before
}

const ONCE: FixedWindow = FixedWindow::new(Rate::per_hour(1));

#[test]
fn no_decision_allocates() {
    DefaultClock::init();
    let bucket = Limiter::new(Gcra::new(Rate::per_hour(7), 100)).partition(Share::percent(10));
    let (window, busy) = (Limiter::new(ONCE), Limiter::new(InFlight::new(2)));
    let (breaker, plan) = (Limiter::new(Breaker::new(3, HOUR)), Limiter::new(Budget::new(50)));
    let pairs: Keyed<(String, String), _> = Keyed::new(ONCE, 10);
    let bytes = allocated(|| {
        for round in 0..200 {
            let key =
                pairs.key(("key", ["a", "b", "c"][round % 3])).rule(FixedWindow::new(Rate::per_minute(9)));
            let claim = all((bucket.part(), key, &busy, &breaker, all_of::<2, _>([&plan, &plan]).unwrap()));
            let _ = (claim.check(), claim.remaining(), window.batch(4).try_acquire());
            match claim.try_acquire() {
                Ok(permits) if round % 2 == 0 => permits.refund(),
                Ok(mut permits) => permits.report(Outcome::Failure),
                Err(_) => breaker.reset(),
            }
        }
    });
    assert_eq!((bytes, bucket.part().remaining()), (0, 0));
}

#[test]
fn no_verb_of_any_rule_allocates() {
    fn check(rule: impl Rule) {
        let clock = ManualClock::new();
        let table = Keyed::<u8, _, _>::with_clock(rule, 9, &clock);
        let step = |step: u8| {
            clock.advance(HOUR / 9);
            let claim = table.key(step % 3);
            claim.restore(claim.status(), HOUR).and(claim.charge()).unwrap();
            claim.try_acquire_up_to(2).into_iter().for_each(|(_, permit)| permit.settle(1));
            claim.shadow(drop).try_acquire().ok().report(Outcome::Failure);
        };
        assert_eq!(allocated(|| (0..200).for_each(step)), 0);
    }
    check(SlidingWindow::new(Rate::per_day(99)));
    check(Cycle::monthly(99, 3));
    check(Adaptive::new(1, 9));
    check(RatioBreaker::new(Share::percent(50), 4, HOUR).probes(1).doubling(9 * HOUR));
}

#[test]
fn a_sliding_windows_table_takes_at_most_320_bytes_a_key_and_5_kib() {
    for keys in [1, 7, 1_025, 65_537] {
        let bytes =
            allocated(|| drop(Keyed::<u64, _>::new(SlidingWindow::new(Rate::per_day(1_000_000)), keys)));
        assert!(bytes <= 320 * keys + 5 * 1_024, "{bytes} bytes for {keys} keys");
    }
    assert!(size_of::<StaticKeyed<String, SlidingWindow, 1_000>>() <= 320 * 1_000);
}

#[test]
fn a_decision_on_the_memory_backend_is_ready_at_once_and_allocates_nothing() {
    DefaultClock::init();
    let backend = Backend::open("memory").unwrap();
    let pairs = Keyed::<(String, u64), _>::new(ONCE, 10).shared("pairs", &backend);
    let busy = Limiter::new(InFlight::new(2)).partition(Share::percent(50)).shared("busy", &backend);
    let decide = || crate::policies::now(all((pairs.key(("acme", 1)), busy.part())).decide()).is_ok();
    assert_eq!(allocated(|| assert_eq!([decide(), decide()], [true, false])), 0);
}

#[test]
fn a_table_takes_at_most_36_bytes_a_key_and_1_kib() {
    type Table = Keyed<[String; 9], FixedWindow>;
    for keys in [1, 2, 7, 100, 1_025, 65_537, 300_001] {
        let bytes = allocated(|| drop(Table::new(ONCE, keys))) + size_of::<Table>();
        assert!((36 * keys..=36 * keys + 1_024).contains(&bytes), "{bytes} bytes for {keys} keys");
        let wide = FixedWindow::new(Rate::per_hour(2));
        assert!(allocated(|| drop(Table::new(wide, keys).partition(Share::percent(50)))) <= 2 * bytes);
    }
    assert!(size_of::<StaticKeyed<String, FixedWindow, 1_000>>() <= 36 * 1_000 + 1_024);
}

fn flood(keys: u64) {
    let table = Keyed::<u64, _, _>::with_clock(ONCE, 1_000, ManualClock::new());
    assert_eq!(passes(table.key(0), 2), 1);
    assert_eq!(allocated(|| (1..=keys).for_each(|key| drop(table.key(key).try_acquire()))), 0);
    assert_eq!(crate::refusal(table.key(0)), (Reason::Window, Some(HOUR)));
}

#[test]
fn slow_a_flood_of_a_million_keys_resets_nobody_and_allocates_nothing() {
    flood(1_000_000);
}

#[test]
#[ignore = "takes a release build: cargo test --release -- --ignored"]
fn a_flood_of_a_hundred_million_keys_allocates_nothing() {
    flood(100_000_000);
}
