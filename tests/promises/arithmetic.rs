//! Arithmetic and time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use catraca::*;
use proptest::prelude::*;

use crate::{HOUR, MILLI, NANO, SECOND, passes, refusal, seeded};

/// Asks without pause, and gives the time of each unit that passes.
fn greedy<'a>(claim: impl Claim + 'a, clock: &'a ManualClock) -> impl Iterator<Item = u64> + 'a {
    std::iter::repeat_with(move || {
        if let Err(refusal) = claim.try_acquire() {
            clock.advance(refusal.wait().unwrap());
            assert!(claim.try_acquire().is_ok());
        }
        clock.now_nanos()
    })
}

#[test]
fn an_idle_bucket_refills_to_its_burst_and_no_further() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(1), 5), &clock);
    assert_eq!(passes(&limiter, 10), 5);
    clock.advance(HOUR);
    assert_eq!(passes(&limiter, 10), 5);
}

#[test]
fn an_interval_of_a_fraction_of_a_nanosecond_is_not_rounded() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(300_000_000), 3_000_000), &clock);
    let take_all = |_| {
        let offered = limiter.remaining();
        limiter.cost(offered).try_acquire().unwrap();
        clock.advance(MILLI);
        offered
    };
    assert!((0..=1_000).map(take_all).sum::<u64>().abs_diff(303_000_000) <= 2);
}

#[test]
fn slow_three_a_second_has_not_drifted_after_a_million_seconds() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(3), 2), &clock);
    assert!(greedy(&limiter, &clock).nth(2 + 2_999_999).unwrap().abs_diff(10u64.pow(15)) <= 4);
}

#[test]
fn a_burst_of_one_does_not_drift_either() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(7), 1), &clock);
    assert!(greedy(&limiter, &clock).nth(7_000).unwrap().abs_diff(10u64.pow(12)) <= 4);
}

#[test]
fn charges_land_on_exact_multiples_of_the_interval_rounded_down() {
    for (count, nanos) in [(7, 1_000), (3, 10), (2, 3), (999, 1_000)] {
        let limiter =
            Limiter::with_clock(Gcra::new(Rate::new(count, nanos * NANO), 5_000), ManualClock::new());
        // At one unit a nanosecond, what is missing from the bucket is the time until it is full.
        let until_full = || (1 << 40) - limiter.rule(Gcra::new(Rate::new(1, NANO), 1 << 40)).remaining();
        for units in 1..2_000 {
            limiter.try_acquire().unwrap();
            assert_eq!(until_full(), units * u64::from(nanos) / count);
        }
    }
}

#[test]
fn refunds_at_an_uneven_rate_give_back_whole_units_and_do_not_drift() {
    let clock = ManualClock::new();
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(3), 12), &clock);
    let (mut random, mut kept) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..3_000 {
        let mut is_refunded = [true, true, false, true, true, false];
        if round > 0 {
            random.shuffle(&mut is_refunded);
        }
        let permits = is_refunded.map(|is_refunded| bucket.try_acquire().ok().filter(|_| is_refunded));
        permits.into_iter().for_each(Settle::refund);
        assert!(round > 0 || bucket.remaining() == 10);
        kept += 2;
        let full_at = clock.now_nanos() + refusal(bucket.cost(12)).1.unwrap().as_nanos() as u64;
        assert!(full_at.abs_diff(kept * 1_000_000_000 / 3) <= 4, "{full_at} in round {round}");
        clock.set(Duration::from_nanos(full_at) - 100 * MILLI);
    }
}

#[test]
fn a_late_refund_costs_the_caller_at_most_a_nanosecond_and_never_gains_one() {
    let (clock, mut random) = (ManualClock::new(), fastrand::Rng::with_seed(2));
    let bucket = Limiter::with_clock(Gcra::new(Rate::new(7, 1_000 * NANO), 1 << 30), &clock);
    bucket.cost(7_000_000).try_acquire().unwrap();
    for rounds in 1..3_000 {
        let permit = bucket.try_acquire().unwrap();
        clock.advance(random.u32(..140) * NANO);
        permit.refund();
        // All the time that has passed is held against the refunds, so the wait should stand still.
        let drift = refusal(bucket.cost(1 << 30)).1.unwrap().as_nanos() as i64 - 1_000_000_000;
        assert!((-4..4 + rounds).contains(&drift), "{drift} ns after {rounds}");
    }
}

#[test]
fn a_cost_above_the_burst_is_too_large_and_charges_nothing() {
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(1), 10), ManualClock::new());
    for cost in [11, u64::MAX] {
        assert_eq!(refusal(limiter.cost(cost)), (Reason::TooLarge, None));
        assert_eq!(limiter.cost(cost).check().unwrap_err().retry_after_secs(), None);
    }
    assert_eq!(limiter.remaining(), 10);
}

#[test]
fn a_clock_that_goes_back_gains_nothing() {
    let clock = ManualClock::new();
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(10), 1), &clock);
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_second(1)).aligned(), &clock);
    for (secs, expected) in [(10, 1), (5, 0), (10, 0)] {
        clock.set(secs * SECOND);
        assert_eq!((passes(&bucket, 1), passes(&window, 1)), (expected, expected));
    }
}

#[test]
fn a_refund_on_a_clock_that_went_back_reopens_no_earlier_window() {
    let clock = ManualClock::new();
    let window = Limiter::with_clock(FixedWindow::new(Rate::per_second(1)), &clock);
    let first = window.try_acquire().unwrap();
    clock.set(SECOND);
    let second = window.try_acquire().unwrap();
    clock.set(Duration::ZERO);
    second.refund();
    assert_eq!(passes(&window, 2), 1);
    first.refund();
    clock.set(SECOND);
    assert_eq!(refusal(&window).1, Some(SECOND));
}

#[test]
fn the_latest_time_there_is_overflows_nothing() {
    let clock = ManualClock::new();
    let year = 366 * 24 * HOUR;
    let bucket = Limiter::with_clock(Gcra::new(Rate::new(1, year), 100), &clock);
    let window = Limiter::with_clock(FixedWindow::new(Rate::new(1, 31 * 24 * HOUR)), &clock);
    let breaker = Limiter::with_clock(Breaker::new(1, year), &clock);
    clock.set(Duration::MAX);
    clock.advance(HOUR);
    all((bucket.cost(100), &window, &breaker)).try_acquire().unwrap().report(Outcome::Failure);
    let waits = [refusal(bucket.cost(100)).1, refusal(&window).1, refusal(&breaker).1];
    assert_eq!(waits, [100 * year, 31 * 24 * HOUR, year].map(Some));
}

#[test]
fn a_counter_that_wraps_leaves_the_wait_as_it_was() {
    let waits = [1_000, u64::from(u32::MAX) - 100].map(|start| {
        let counter = AtomicU64::new(start);
        let clock = TickClock::new(|| counter.load(Relaxed) % (1 << 32), 32, 1_000_000);
        let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(1), 1), &clock);
        assert_eq!(passes(&limiter, 2), 1);
        counter.fetch_add(250_000, Relaxed);
        refusal(&limiter).1
    });
    assert_eq!(waits, [Some(750 * MILLI); 2]);
}

#[test]
fn a_watch_crystal_keeps_exact_time_over_many_wraps() {
    let counter = AtomicU64::new(0);
    let clock = TickClock::try_new(|| counter.fetch_add(49_152, Relaxed) % (1 << 16), 16, 32_768).unwrap();
    assert!((0..1_000).all(|reading| clock.now_nanos() == reading * 1_500_000_000));
}

#[test]
fn refusals_do_not_keep_a_window_open() {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(FixedWindow::new(Rate::per_minute(120)), &clock);
    let ask = |_| (passes(&limiter, 1), clock.advance(100 * MILLI)).0;
    assert_eq!([0; 3].map(|_| (0..600).map(ask).sum::<u64>()), [120; 3]);
}

#[test]
fn retry_after_rounds_up_and_a_client_that_waits_that_long_passes() {
    for (wait, header) in [(15 * MILLI, 1), (SECOND, 1), (SECOND + NANO, 2), (1_500 * MILLI, 2)] {
        let clock = ManualClock::new();
        let limiter = Limiter::with_clock(Gcra::new(Rate::new(1, wait), 1), &clock);
        limiter.try_acquire().unwrap();
        assert_eq!(limiter.check().unwrap_err().retry_after_secs(), Some(header));
        clock.advance(Duration::from_secs(header));
        assert_eq!(passes(&limiter, 1), 1);
    }
}

#[test]
fn a_reading_that_is_stale_by_a_hair_is_taken_again() {
    struct Readings(AtomicU64);
    impl Clock for Readings {
        fn now_nanos(&self) -> u64 {
            [5_000, 4_200, 5_000][self.0.fetch_add(1, Relaxed).min(2) as usize]
        }
    }
    let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(1), 2), Readings(AtomicU64::new(0)));
    assert_eq!(passes(&limiter, 3), 2);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_client_never_exceeds_120_in_any_60_seconds(burst in 1..=120u64, start in 0..10u64.pow(12), rest in 0..300usize) {
        let clock = ManualClock::new();
        clock.set(Duration::from_nanos(start));
        let limiter = Limiter::with_clock(Gcra::at_most(Rate::per_minute(120), burst), &clock);
        let mut times: Vec<u64> = greedy(&limiter, &clock).take(rest).collect();
        clock.advance(2 * HOUR);
        times.extend(greedy(&limiter, &clock).take(300));
        let shortest = times.windows(121).map(|run| run[120] - run[0]).min().unwrap();
        prop_assert!((60_000_000_001..60_000_000_009).contains(&shortest), "{shortest}");
    }

    #[test]
    fn a_full_bucket_admits_exactly_its_burst(rate in 1..=250_000_000u64, burst in 1..200u64, start in 0..1u64 << 61) {
        let clock = ManualClock::new();
        clock.set(Duration::from_nanos(start));
        let limiter = Limiter::with_clock(Gcra::new(Rate::per_second(rate), burst), &clock);
        prop_assert_eq!((limiter.remaining(), passes(&limiter, burst + 3)), (burst, burst));
    }

    #[test]
    fn the_documented_figures_hold_at_any_start(start in 0..1u64 << 40) {
        let clock = ManualClock::new();
        clock.set(Duration::from_millis(start));
        let gaps = |claim, burst| {
            assert_eq!(passes(claim, 200), burst);
            let times: Vec<u64> = [clock.now_nanos()].into_iter().chain(greedy(claim, &clock).take(9)).collect();
            times.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()
        };
        let tenth = Share::percent(10);
        let [sends, total, replies] = [64, 80, 64].map(|n| Limiter::with_clock(Gcra::new(Rate::per_second(n), n), &clock).partition(tenth));
        prop_assert_eq!(gaps(sends.whole(), 64), [15_625_000; 9]);
        prop_assert_eq!(gaps(total.whole(), 80), [12_500_000; 9]);
        prop_assert_eq!(gaps(replies.part(), 6), [156_250_000; 9]);
        prop_assert_eq!(passes(&Limiter::with_clock(FixedWindow::new(Rate::per_minute(120)), &clock), 121), 120);
        let queue = Limiter::with_clock(InFlight::new(200), &clock).partition(tenth);
        let held = [queue.part(), queue.whole()].map(|side| std::iter::from_fn(|| side.try_acquire().ok()).take(300).collect::<Vec<_>>());
        prop_assert_eq!((held[0].len(), held[1].len()), (20, 180));
        clock.set(Duration::from_millis(start + 9_000));
        let breaker = Limiter::with_clock(Breaker::new(20, HOUR), &clock);
        prop_assert_eq!((0..30).filter(|_| breaker.try_acquire().map(Attempt::failure).is_ok()).count(), 20);
        prop_assert_eq!(refusal(&breaker), (Reason::Paused, Some(HOUR)));
    }
}

#[test]
fn a_full_bucket_admits_its_burst_from_each_nanosecond_of_a_period() {
    for (count, nanos) in (2..12).flat_map(|count| (count..40).map(move |nanos| (count, nanos))) {
        for (start, burst) in (0..nanos).flat_map(|start| (1..=count).map(move |burst| (start, burst))) {
            let clock = ManualClock::new();
            let bucket =
                Limiter::with_clock(Gcra::new(Rate::new(count, Duration::from_nanos(nanos)), burst), &clock);
            clock.set(Duration::from_nanos(start));
            assert_eq!(passes(&bucket, burst), burst, "{count} in {nanos} ns, from {start}");
        }
    }
}
