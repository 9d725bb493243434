//! Jobs on one word.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use catraca::{
    Adaptive, Breaker, Cycle, FixedWindow, Gcra, InFlight, Limiter, Rate, RatioBreaker, Share, SlidingWindow,
};
use failsafe::CircuitBreaker;

use super::{DEEP, bucket, quota};
use crate::{Alone, Contender, Job, count, race};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3_600);

/// A contender that gets a new limiter for each timing, and makes `calls` calls with `run`.
fn running<T: Sync>(
    name: &'static str,
    new: impl Fn() -> T + Copy + 'static,
    run: impl Fn(&T, u64) -> u64 + Copy + Sync + 'static,
) -> Contender {
    let timer = move |threads, calls| {
        let limiter = Box::new(Alone(new()));
        race(threads, calls, |_, calls| run(black_box(&limiter.0), calls))
    };
    Contender { name, set_up: Box::new(move || Box::new(timer)) }
}

fn one<T: Sync>(
    name: &'static str,
    new: impl Fn() -> T + Copy + 'static,
    call: impl Fn(&T) -> bool + Copy + Sync + 'static,
) -> Contender {
    running(name, new, move |limiter, calls| count(calls, || call(limiter)))
}

/// A contender whose limiter holds one unit, which is taken before the timing.
fn drained<T: Sync + 'static>(
    name: &'static str,
    new: fn() -> T,
    admits: impl Fn(&T) -> bool + Copy + Sync + 'static,
) -> Contender {
    let new = move || {
        let limiter = new();
        admits(&limiter);
        limiter
    };
    one(name, new, move |limiter| !admits(limiter))
}

fn ours(per_second: u32) -> Contender {
    one("catraca", move || Limiter::new(bucket(per_second, DEEP)), |l| l.try_acquire().is_ok())
}

fn changed() -> Contender {
    let new = || {
        let limiter = Limiter::new(bucket(500, DEEP));
        limiter.set_rule(bucket(1_000, DEEP));
        limiter
    };
    one("catraca", new, |l| l.try_acquire().is_ok())
}

fn governor(per_second: u32) -> Contender {
    one("governor", move || governor::RateLimiter::direct(quota(per_second, DEEP)), |l| l.check().is_ok())
}

fn ratelimit(count: u64, period: Duration, burst: u64) -> ratelimit::Ratelimiter {
    let builder = ratelimit::Ratelimiter::builder(count).period(period);
    builder.max_tokens(burst).initial_available(burst).build().expect("valid figures")
}

fn admit() -> Vec<Contender> {
    let better = || {
        better_bucket::Bucket::builder().capacity(DEEP).refill(1_000, SECOND).initial(DEEP).build().unwrap()
    };
    let rate_net = || rate_net::RateLimiter::builder().per_second(1_000).burst(DEEP).build_direct();
    let throttle = || throttle_net::Throttle::builder().per_second(1_000).burst(DEEP).build();
    let floor = || (quanta::Clock::new(), AtomicU64::new(0));
    vec![
        ours(1_000),
        governor(1_000),
        one("ratelimit", || ratelimit(1_000, SECOND, DEEP.into()), |l| l.try_wait().is_ok()),
        one("better-bucket", better, |l| l.try_acquire(1)),
        one("rate-net", rate_net, |l| l.check().is_allow()),
        one("throttle-net", throttle, |l| l.try_acquire()),
        one("the floor", floor, |(clock, word)| {
            word.fetch_add(clock.raw() & 0xff, Ordering::AcqRel) < u64::MAX
        }),
    ]
}

/// Each thread has a limiter of its own.
fn neighbours() -> Vec<Contender> {
    fn pair<T: Sync + 'static>(
        name: &'static str,
        new: fn() -> T,
        limiter: fn(&T) -> &Limiter<Gcra>,
    ) -> Contender {
        let timer = move |threads, calls| {
            let pair = Box::new([new(), new()]);
            race(threads, calls, |thread, calls| {
                let own = black_box(limiter(&pair[thread as usize]));
                count(calls, || own.try_acquire().is_ok())
            })
        };
        Contender { name, set_up: Box::new(move || Box::new(timer)) }
    }
    fn new() -> Limiter<Gcra> {
        Limiter::new(bucket(1_000, DEEP))
    }
    vec![pair("catraca", new, |own| own), pair("catraca, far apart", || (new(), [0_u8; 4_500]), |own| &own.0)]
}

fn refuse() -> Vec<Contender> {
    let governor = || governor::RateLimiter::direct(governor::Quota::per_hour(NonZeroU32::MIN));
    vec![
        drained("catraca", || Limiter::new(Gcra::new(Rate::per_hour(1), 1)), |l| l.try_acquire().is_ok()),
        drained("governor", governor, |l| l.check().is_ok()),
        drained("ratelimit", || ratelimit(1, HOUR, 1), |l| l.try_wait().is_ok()),
        drained("better-bucket", || better_bucket::Bucket::per_duration(1, HOUR), |l| l.try_acquire(1)),
        drained(
            "rate-net",
            || rate_net::RateLimiter::builder().quota(1, HOUR).build_direct(),
            |l| l.check().is_allow(),
        ),
        drained("throttle-net", || throttle_net::Throttle::per_duration(1, HOUR), |l| l.try_acquire()),
    ]
}

fn batch() -> Vec<Contender> {
    let run = |limiter: &Limiter<Gcra>, calls| {
        let mut local = limiter.batch(64);
        count(calls, || black_box(&mut local).try_acquire().is_ok())
    };
    vec![running("catraca", || Limiter::new(bucket(1_000, 2 * DEEP)), run), governor(1_000)]
}

fn window() -> Vec<Contender> {
    let ours = || Limiter::new(FixedWindow::new(Rate::new(1_000_000, Duration::from_millis(2))));
    let rate_net = || {
        rate_net::RateLimiter::builder()
            .algorithm(rate_net::Algorithm::FixedWindow)
            .per_second(500_000_000)
            .build_direct()
    };
    vec![
        one("catraca", ours, |l| l.try_acquire().is_ok()),
        one(
            "pingora-limits",
            || pingora_limits::rate::Rate::new(SECOND),
            |l| l.observe(&(), 1) <= 500_000_000,
        ),
        one("rate-net", rate_net, |l| l.check().is_allow()),
    ]
}

/// Each is a million in 2 ms, which no run reaches.
fn sliding() -> Vec<Contender> {
    let rate = Rate::new(1_000_000, Duration::from_millis(2));
    let rate_net = move |algorithm| {
        move || {
            rate_net::RateLimiter::builder()
                .algorithm(algorithm)
                .quota(1_000_000, rate.period())
                .build_direct()
        }
    };
    vec![
        one("catraca", move || Limiter::new(SlidingWindow::new(rate)), |l| l.try_acquire().is_ok()),
        one("rate-net's counter", rate_net(rate_net::Algorithm::SlidingWindowCounter), |l| {
            l.check().is_allow()
        }),
        one("rate-net's log", rate_net(rate_net::Algorithm::SlidingWindowLog), |l| l.check().is_allow()),
    ]
}

fn adaptive() -> Vec<Contender> {
    let throttle = || {
        let limiter = throttle_net::AdaptiveLimiter::builder().floor(8).ceiling(200).initial(8);
        limiter.build(throttle_net::Aimd::new(1, 0.9))
    };
    vec![
        one(
            "catraca",
            || Limiter::new(Adaptive::new(8, 200)),
            |l| l.try_acquire().map(|s| s.success()).is_ok(),
        ),
        one("throttle-net", throttle, |l| l.try_acquire().map(|s| s.success()).is_some()),
    ]
}

/// Calls of which one in `one_in` fails, against a breaker that pauses at half of 100.
fn ratio(one_in: u64) -> Vec<Contender> {
    let outcomes = move |calls, call: &dyn Fn(Result<(), ()>) -> bool| {
        let mut left = one_in;
        count(calls, || {
            left = left.checked_sub(1).unwrap_or(one_in - 1);
            call(if left == 0 { Err(()) } else { Ok(()) })
        })
    };
    let failsafe = || {
        let pause = failsafe::backoff::constant(HOUR);
        let policy = failsafe::failure_policy::success_rate_over_time_window(0.5, 100, 30 * SECOND, pause);
        failsafe::Config::new().failure_policy(policy).build()
    };
    let recloser = || recloser::Recloser::custom().error_rate(0.5).closed_len(100).open_wait(HOUR).build();
    vec![
        running(
            "catraca",
            || Limiter::new(RatioBreaker::new(Share::percent(50), 100, HOUR)),
            move |l, calls| {
                outcomes(calls, &|work| {
                    l.try_acquire().map(|a| if work.is_ok() { a.success() } else { a.failure() }).is_ok()
                })
            },
        ),
        running("failsafe", failsafe, move |l, calls| {
            outcomes(calls, &|work| !matches!(l.call(|| work), Err(failsafe::Error::Rejected)))
        }),
        running("recloser", recloser, move |l, calls| {
            outcomes(calls, &|work| !matches!(l.call(|| work), Err(recloser::Error::Rejected)))
        }),
    ]
}

fn in_flight() -> Vec<Contender> {
    vec![
        one("catraca", || Limiter::new(InFlight::new(200)), |l| l.try_acquire().is_ok()),
        one("tokio", || tokio::sync::Semaphore::new(200), |l| l.try_acquire().is_ok()),
        one("pingora-limits", pingora_limits::inflight::Inflight::new, |l| l.incr((), 1).1 <= 200),
        one("throttle-net", || throttle_net::Bulkhead::new(200), |l| l.try_acquire().is_some()),
        one(
            "the floor",
            || AtomicU64::new(0),
            |held| held.fetch_add(1, Ordering::AcqRel) < 200 && held.fetch_sub(1, Ordering::AcqRel) > 0,
        ),
    ]
}

fn breaker() -> Vec<Contender> {
    let failsafe = || {
        let policy = failsafe::failure_policy::consecutive_failures(20, failsafe::backoff::constant(HOUR));
        failsafe::Config::new().failure_policy(policy).build()
    };
    vec![
        one(
            "catraca",
            || Limiter::new(Breaker::new(20, HOUR)),
            |l| l.try_acquire().map(|a| a.success()).is_ok(),
        ),
        one("failsafe", failsafe, |l| l.call(|| Ok::<(), ()>(())).is_ok()),
        one("recloser", recloser::Recloser::default, |l| l.call(|| Ok::<(), ()>(())).is_ok()),
    ]
}

pub fn jobs() -> Vec<Job> {
    let budget = one("catraca", || Limiter::new(catraca::Budget::new(1 << 40)), |l| l.try_acquire().is_ok());
    let cycle = one("catraca", || Limiter::new(Cycle::monthly(1 << 39, 15)), |l| l.try_acquire().is_ok());
    let add =
        one("an atomic add", || AtomicU64::new(0), |word| word.fetch_add(1, Ordering::AcqRel) < 1 << 40);
    let job = |name: &str, rivals, contenders| Job { name: name.into(), contenders, rivals };
    vec![
        job("Bucket, admit", 1, admit()),
        job("Bucket, refuse", 1, refuse()),
        job("Bucket, admit at 30/s", 1, vec![ours(30), governor(30)]),
        job("Bucket, after a change of rule", 1, vec![changed(), governor(1_000)]),
        job("Two buckets side by side", 0, neighbours()),
        job("Bucket, batch of 64", 1, batch()),
        job("Fixed window", 2, window()),
        job("Sliding window", 2, sliding()),
        job("In flight, acquire and drop", 1, in_flight()),
        job("Adaptive cap, a success", 1, adaptive()),
        job("Breaker, a success", 2, breaker()),
        job("Ratio breaker, no failures", 2, ratio(u64::MAX)),
        job("Ratio breaker, 5 % failures", 2, ratio(20)),
        job("Budget", 0, vec![budget, add]),
        job("Cycle", 0, vec![cycle]),
    ]
}
