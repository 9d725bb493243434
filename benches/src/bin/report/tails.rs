//! What an average hides: the slowest calls, and the unluckiest thread.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use catraca::{Gcra, Keyed, Limiter, Rate};
use catraca_bench::jobs::{DEEP, bucket, quota};
use governor::RateLimiter;

const FLOOD: u64 = 10_000_000;

fn flood_line(name: &str, admits: impl Fn(u64) -> bool) -> String {
    let mut times = vec![Duration::MAX; FLOOD as usize];
    for (key, time) in (0..).zip(&mut times) {
        let start = Instant::now();
        let admitted = admits(key);
        *time = start.elapsed();
        assert!(admitted, "each key is new, and there is room for it");
    }
    times.sort_unstable();
    let at = |thousandths: usize| times[(times.len() - 1) * thousandths / 1_000];
    format!("| {name} | {:.0?} | {:.1?} | {:.1?} |\n", at(500), at(999), at(1_000))
}

pub fn flood() -> String {
    let ours = Keyed::<u64, _>::new(Gcra::new(Rate::per_hour(1), 1), FLOOD as usize);
    let governor = RateLimiter::keyed(governor::Quota::per_hour(std::num::NonZeroU32::MIN));
    "| Limiter | Median | 99.9th percentile | Worst call |\n|---|--:|--:|--:|\n".to_owned()
        + &flood_line("catraca", |key| ours.key(key).try_acquire().is_ok())
        + &flood_line("governor", |key| governor.check_key(&key).is_ok())
}

/// The fewest and the most calls that one thread made in a second, against an even share.
fn shares(threads: usize, admits: impl Fn() -> bool + Sync) -> String {
    let gate = Barrier::new(threads);
    let work = || {
        gate.wait();
        let start = Instant::now();
        let rounds = (0..).take_while(|_| start.elapsed() < Duration::from_secs(1));
        rounds.inspect(|_: &u64| assert!((0..1_000).all(|_| admits()))).count() as f64
    };
    let mut calls: Vec<f64> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect()
    });
    calls.sort_by(f64::total_cmp);
    let even = calls.iter().sum::<f64>() / threads as f64;
    format!("{:.2} to {:.2}", calls[0] / even, calls[threads - 1] / even)
}

pub fn fairness() -> String {
    let (ours, governor) = (Limiter::new(bucket(1_000, DEEP)), RateLimiter::direct(quota(1_000, DEEP)));
    let [ours_2, ours_8] = [2, 8].map(|threads| shares(threads, || ours.try_acquire().is_ok()));
    let [theirs_2, theirs_8] = [2, 8].map(|threads| shares(threads, || governor.check().is_ok()));
    format!(
        "| Limiter | 2 threads | 8 threads |\n|---|--:|--:|\n\
         | catraca | {ours_2} | {ours_8} |\n| governor | {theirs_2} | {theirs_8} |\n"
    )
}
