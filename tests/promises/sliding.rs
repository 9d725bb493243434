//! The window that holds in any stretch.

use std::sync::Mutex;
use std::time::Duration;

use catraca::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{HOUR, MILLI, MINUTE, SECOND, passes, refusal, seeded};

const VENDOR: SlidingWindow = SlidingWindow::new(Rate::per_minute(120));

#[test]
fn it_sends_1200_at_120_a_minute_in_nine_minutes() {
    let clock = ManualClock::new();
    let vendor = Limiter::with_clock(VENDOR, &clock);
    let send = |_| {
        vendor.check().err().into_iter().for_each(|refusal| clock.advance(refusal.wait().unwrap()));
        vendor.try_acquire().unwrap();
        clock.advance(Duration::from_micros(3_300));
        Duration::from_nanos(clock.now_nanos())
    };
    let sent: Vec<_> = (0..1_200).map(send).collect();
    assert!(sent.windows(121).all(|stretch| stretch[120] - stretch[0] >= MINUTE));
    assert!(sent[1_199] <= 545 * SECOND, "{:?}", sent[1_199]);
}

#[test]
fn no_minute_holds_121_under_racing_threads() {
    let (clock, log) = (ManualClock::new(), Mutex::new(Vec::new()));
    let (vendor, table) =
        (Limiter::with_clock(VENDOR, &clock), Keyed::<u8, _, _>::with_clock(VENDOR, 1, &clock));
    let race = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..100_000 {
            let (from, in_table) = (clock.now_nanos(), random.bool());
            if if in_table { table.key(1).try_acquire().is_ok() } else { vendor.try_acquire().is_ok() } {
                let to = clock.now_nanos();
                log.lock().unwrap().push((in_table, from, to));
            }
            clock.advance(Duration::from_micros(random.u64(..100_000)));
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || race(seed)))));
    let mut log = log.into_inner().unwrap();
    log.sort();
    for (at, (in_table, from, _)) in log.iter().enumerate() {
        let end = from + MINUTE.as_nanos() as u64;
        let within = log[at..].iter().take_while(|later| later.0 == *in_table && later.1 < end);
        assert!(within.filter(|(.., to)| *to < end).count() <= 120, "from {from}");
    }
    assert!(log.len() as u64 > 2 * 110 * (clock.now_nanos() / 60_000_000_000));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_unit_comes_back_neither_early_nor_more_than_a_sixteenth_late(
        (count, period_ms) in (1..300_u64, 1..3_000_u64),
        steps in vec((0..150_u64, 1..4_u64), 1..600),
    ) {
        let (clock, period) = (ManualClock::new(), 1_000_000 * period_ms);
        let window = Limiter::with_clock(SlidingWindow::new(Rate::new(count, Duration::from_nanos(period))), &clock);
        let (mut log, mut now) = (Vec::<(u64, u64)>::new(), 0);
        for (thousandths, cost) in steps {
            now += thousandths.saturating_sub(60) * period / 1_000;
            clock.set(Duration::from_nanos(now));
            let left = |age| count.saturating_sub(log.iter().filter(|(at, _)| now < at + age).map(|(_, cost)| cost).sum());
            let late = 1_000_000 * period_ms.div_ceil(16);
            prop_assert!((left(period + late)..=left(period)).contains(&window.remaining()));
            log.extend(window.cost(cost).try_acquire().map(|_| (now, cost)));
        }
    }
}

#[test]
fn a_refund_reaches_its_own_units_however_long_ago_they_were_admitted() {
    let clock = ManualClock::new();
    let vendor = Limiter::with_clock(VENDOR, &clock);
    let [first, second, _] =
        [0; 3].map(|_| (vendor.cost(40).try_acquire().unwrap(), clock.advance(20 * SECOND)).0);
    first.refund();
    second.settle(15);
    assert_eq!(vendor.status(), Status::new(120, 65, Some(40 * SECOND)));
    assert_eq!(refusal(vendor.cost(80)), (Reason::Window, Some(20 * SECOND)));
}

#[test]
fn a_key_that_is_reset_leaves_nothing_for_itself_or_its_slots_next_key() {
    let clock = ManualClock::new();
    let table = StaticKeyed::<u64, _, 1, _>::with_clock(VENDOR, &clock, Seed::new(1));
    for round in 0..6 {
        for _ in 0..4 {
            assert_eq!((0..16).map(|key| passes(table.key(round / 2 * 16 + key), 30)).sum::<u64>(), 16 * 30);
            clock.advance(4 * SECOND);
        }
        if round % 3 == 0 { table.reset_all() } else { (0..48).for_each(|key| table.key(key).reset()) }
    }
}

#[test]
fn a_clock_that_goes_back_gains_nothing() {
    let clock = ManualClock::new();
    let vendor = Limiter::with_clock(VENDOR, &clock);
    for second in 0..200 {
        clock.set(second * SECOND);
        passes(&vendor, 3);
    }
    let left = vendor.remaining();
    let back = [MILLI, 5 * SECOND, MINUTE, HOUR]
        .map(|by| (clock.set((199 * SECOND).saturating_sub(by)), passes(&vendor, 200)).1);
    assert!(back.iter().sum::<u64>() <= left);
}

#[test]
fn no_unit_is_lost_when_mixed_periods_make_more_segments_than_there_are_cells() {
    let vendor = Limiter::with_clock(VENDOR, ManualClock::new());
    for step in 0..20 {
        let period = Duration::from_secs((100.0 * 1.2_f64.powi(step)) as u64);
        vendor.rule(SlidingWindow::new(Rate::new(120, period))).cost(2).try_acquire().unwrap();
    }
    assert_eq!(vendor.remaining(), 80);
}

#[test]
fn named_several_times_at_the_start_of_a_segment_it_is_asked_for_the_sum() {
    let clock = ManualClock::new();
    let vendor = Limiter::with_clock(VENDOR, &clock);
    vendor.cost(40).try_acquire().unwrap();
    clock.advance(10 * SECOND);
    let check = |last| all((vendor.cost(30), vendor.cost(30), vendor.cost(last))).check();
    assert_eq!((check(20), check(21).unwrap_err().wait()), (Ok(()), Some(50 * SECOND)));
}
