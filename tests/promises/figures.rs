//! Figures at and past their limits.

use std::time::Duration;

use catraca::*;

use crate::{HOUR, MILLI, NANO, SECOND};

const DAY: Duration = Duration::from_secs(86_400);

/// The figure on the left is honoured, and the one on the right is an error that has these words.
macro_rules! edges {
    ($($good:expr, $bad:expr => $words:literal;)+) => {$(
        assert!($good.is_ok(), stringify!($good));
        let error = $bad.err().expect(stringify!($bad)).to_string();
        assert!(error.contains($words), "{error}");
    )+};
}

#[test]
fn a_figure_that_cannot_be_honoured_is_an_error_that_names_it() {
    let bucket = |count, period, burst| Gcra::try_new(Rate::new(count, period), burst);
    let at_most = |burst| Gcra::try_at_most(Rate::per_minute(120), burst);
    let window = |count, period| FixedWindow::try_new(Rate::new(count, period));
    let table = |keys| Keyed::<u8, _>::try_new(Budget::new(0), keys);
    let ticks = |bits, hertz| TickClock::try_new(|| 0, bits, hertz);
    let (year, tenth, longest) = (366 * DAY, Share::percent(10), Duration::from_nanos(u64::MAX));
    let limiter = Limiter::new(Gcra::new(Rate::per_second(1), 1));
    let slots = |slots| Limiter::new(InFlight::new(slots)).try_partition(tenth);
    let keyed_slots = |slots| Keyed::<u8, _>::new(InFlight::new(slots), 1).try_partition(tenth);
    let (breaker, brief) = (Breaker::new(1, HOUR), Breaker::new(1, MILLI));
    edges! {
        bucket(1, SECOND, 1), bucket(0, SECOND, 1) => "count is zero";
        bucket(1, NANO, 1), bucket(5, Duration::ZERO, 1) => "period is zero";
        bucket(1_000_000_000, SECOND, 1), bucket(2_000_000_000, SECOND, 1) => "count is too high";
        bucket(1, SECOND, 1), bucket(1, SECOND, 0) => "burst is zero";
        bucket(1, year, 1), bucket(1, year + NANO, 1) => "period is too long";
        bucket(1, year, 100), bucket(1, year, 101) => "burst is too large";
        bucket(1, NANO, 1 << 61), bucket(1, SECOND, u64::MAX) => "burst is too large";
        bucket(1 << 20, longest, 1), bucket((1 << 20) + 3, longest + NANO, 1) => "584 years";
        bucket(10, year, 1).unwrap().try_share(tenth), bucket(9, year, 1).unwrap().try_share(tenth) => "one a year";
        at_most(120), at_most(121) => "burst is above";
        at_most(1), at_most(0) => "burst is zero";
        window(1, SECOND), window(0, SECOND) => "count is zero";
        window(1_048_575, SECOND), window(1_048_576, SECOND) => "count is above";
        window(1, MILLI), window(5, Duration::ZERO) => "period is zero";
        window(1, 2 * MILLI), window(1, MILLI + NANO) => "whole milliseconds";
        window(1, 31 * DAY), window(1, 31 * DAY + MILLI) => "period is above";
        window(10, HOUR).unwrap().try_share(tenth), window(9, HOUR).unwrap().try_share(tenth) => "share";
        InFlight::try_new(1), InFlight::try_new(0) => "slots is zero";
        InFlight::try_new(10u64.pow(15)), InFlight::try_new(10u64.pow(15) + 1) => "slots is above";
        slots(10), slots(5) => "share";
        keyed_slots(10), keyed_slots(5) => "share";
        Breaker::try_new(1, HOUR), Breaker::try_new(0, HOUR) => "failures is zero";
        Breaker::try_new(16_383, HOUR), Breaker::try_new(16_384, HOUR) => "failures is above";
        Breaker::try_new(1, MILLI), Breaker::try_new(1, Duration::ZERO) => "pause is zero";
        Breaker::try_new(1, MILLI), Breaker::try_new(1, NANO) => "whole milliseconds";
        Breaker::try_new(1, year), Breaker::try_new(1, year + MILLI) => "pause is above";
        breaker.try_probes(1), breaker.try_probes(0) => "probes is zero";
        breaker.try_probes(250), breaker.try_probes(251) => "probes is above";
        breaker.try_doubling(HOUR), breaker.try_doubling(HOUR - MILLI) => "longest pause is shorter";
        breaker.try_doubling(HOUR), breaker.try_doubling(HOUR + NANO) => "longest pause must be whole";
        breaker.try_doubling(year), breaker.try_doubling(year + MILLI) => "longest pause is above";
        brief.try_doubling(12 * DAY), brief.try_doubling(13 * DAY) => "2^30 times";
        Budget::try_new(10u64.pow(13)), Budget::try_new(10u64.pow(13) + 1) => "limit";
        RatioBreaker::try_new(tenth, 1, HOUR), RatioBreaker::try_new(tenth, 0, HOUR) => "outcomes is zero";
        RatioBreaker::try_new(tenth, 127, HOUR), RatioBreaker::try_new(tenth, 128, HOUR) => "outcomes is above";
        Adaptive::try_new(1, 1), Adaptive::try_new(0, 1) => "least number of slots is zero";
        Adaptive::try_new(2, 2), Adaptive::try_new(3, 2) => "above the most";
        Adaptive::try_new(1, 65_535), Adaptive::try_new(1, 65_536) => "most slots is above";
        Cycle::try_daily(10u64.pow(12)), Cycle::try_monthly(10u64.pow(12) + 1, 1) => "limit is above";
        Cycle::try_monthly(0, 1), Cycle::try_monthly(1, 0) => "day of the month";
        Cycle::try_monthly(1, 31), Cycle::try_monthly(1, 32) => "day of the month";
        Cycle::daily(1).try_utc_offset_minutes(-1_439), Cycle::daily(1).try_utc_offset_minutes(-1_440) => "UTC offset";
        SlidingWindow::try_new(Rate::per_day(1_048_575)), SlidingWindow::try_new(Rate::per_day(1_048_576)) => "count is above";
        Share::try_percent(1), Share::try_percent(0) => "share is zero";
        Share::try_percent(100), Share::try_percent(101) => "above 100";
        table(1), table(0) => "capacity is zero";
        table(1), table(1_000_000_001) => "capacity is above";
        ticks(1, 1), ticks(0, 1) => "width";
        ticks(64, 1), ticks(65, 1) => "width";
        ticks(8, 5_000_000_000), ticks(8, 0) => "frequency";
        limiter.try_batch(1), limiter.try_batch(0) => "size is zero";
        all_of::<2, _>([&limiter; 2]), all_of::<2, _>(std::iter::repeat(&limiter)) => "more claims";
    }
}

#[test]
#[should_panic = "the burst is zero"]
fn new_panics_with_the_message_of_try_new() {
    Gcra::new(Rate::per_second(1), 0);
}

#[test]
fn a_rule_gives_back_its_figures() {
    let bucket = Gcra::new(Rate::per_second(64), 32);
    assert_eq!((bucket.rate(), bucket.burst()), (Rate::per_second(64), 32));
    assert_eq!((bucket, bucket.limit()), (Gcra::new(Rate::new(1, 15_625_000 * NANO), 32), None));
    assert_eq!(bucket.share(Share::percent(10)).rate(), Rate::new(32, 5 * SECOND));
    assert_eq!(Gcra::at_most(Rate::per_minute(120), 20).limit(), Some(Rate::per_minute(120)));
    assert_eq!(FixedWindow::new(Rate::per_day(9)).rate(), Rate::new(9, DAY));
    assert_ne!(FixedWindow::new(Rate::per_day(9)).aligned(), FixedWindow::new(Rate::per_day(9)));
    assert_eq!((Breaker::new(20, HOUR).failures(), Breaker::new(20, HOUR).pause()), (20, HOUR));
    assert_eq!(Breaker::new(1, SECOND).doubling(HOUR).probes(2).longest_pause(), Some(HOUR));
    assert_eq!(Cycle::monthly(1, 5).try_with_limit(9), Ok(Cycle::monthly(9, 5)));
    assert_eq!((InFlight::new(7).slots(), Budget::new(8).limit()), (7, 8));
}

#[test]
fn debug_shows_the_rule_and_never_the_seed() {
    let seed = Seed::new(7);
    let table = StaticKeyed::<u8, _, 1>::new(InFlight::new(4), seed.clone()).partition(Share::percent(50));
    assert_eq!(
        format!("{seed:?} {:?} {table:?}", table.part().key(1).try_acquire().unwrap()),
        "Seed { .. } Slot { .. } Partition { whole: Keyed { rule: InFlight { slots: 4 }, .. }, \
         share: Share { parts: 50, of: 100 }, .. }"
    );
}

#[test]
fn buckets_hash_alike_only_if_they_are_equal() {
    let hash = |(count, period)| Seed::new(1).hash_key(Gcra::new(Rate::new(count, period), 1));
    let [hourly, same, other] = [(1, HOUR), (24, DAY), (2, HOUR)].map(hash);
    assert!(hourly == same && hourly != other);
}

#[test]
fn debug_names_each_value_that_a_user_holds() {
    let (bucket, cap) = (Limiter::new(Gcra::new(Rate::per_hour(1), 9)), Limiter::new(Adaptive::new(1, 2)));
    let (breaker, mut batch) = (Limiter::new(Breaker::new(7, HOUR)), bucket.batch(2));
    batch.try_acquire().unwrap();
    let shown: [(&dyn std::fmt::Debug, &str); 11] = [
        (&bucket, "Limiter { rule: Gcra { grid: Grid { count: 1, period: 3600000000000"),
        (&breaker, "Pause { failures: 7"),
        (&bucket.cost(2).shadow(drop), "Shadow { claim: StoreClaim { cost: 2"),
        (&bucket.cost(10).check(), "Refusal { reason: TooLarge"),
        (&bucket.try_acquire(), "Permit"),
        (&breaker.try_acquire(), "Attempt"),
        (&cap.try_acquire(), "AdaptiveSlot"),
        (&batch, "Charge"),
        (&(0..1).paced(&bucket), "TryPaced"),
        (&Throttled::new(7, &bucket), "Throttled { inner: 7"),
        (&bucket.acquire_with(async |_| ()), "AcquireWith"),
    ];
    shown.into_iter().for_each(|(value, words)| assert!(format!("{value:?}").contains(words), "{value:?}"));
}
