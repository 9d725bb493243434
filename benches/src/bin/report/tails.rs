//! What an average hides: the slowest calls, and the unluckiest thread.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use catraca::{Gcra, Keyed, Limiter, Rate};
use catraca_bench::jobs::{DEEP, bucket, quota};
use catraca_bench::race;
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

/// The time of a call that all but one in a thousand, and in ten thousand, stay within, while two threads call.
fn slow_calls(admits: impl Fn() -> bool + Sync) -> String {
    let times = Mutex::new(Vec::new());
    race(2, 4_000_000, |_, calls| {
        let time = |_| {
            let start = Instant::now();
            admits().then(|| start.elapsed())
        };
        let own: Vec<Duration> = (0..calls).filter_map(time).collect();
        times.lock().expect("no worker has panicked").extend(&own);
        own.len() as u64
    });
    let mut times: Vec<Duration> = times.into_inner().expect("no worker has panicked");
    times.sort_unstable();
    let all_but = |one_in: usize| times[times.len() - times.len() / one_in];
    format!("{:.1?} | {:.1?}", all_but(1_000), all_but(10_000))
}

fn fairness_line(name: &str, admits: impl Fn() -> bool + Sync) -> String {
    format!("| {name} | {} | {} | {} |\n", shares(2, &admits), shares(8, &admits), slow_calls(&admits))
}

pub fn fairness() -> String {
    let (ours, governor) = (Limiter::new(bucket(1_000, DEEP)), RateLimiter::direct(quota(1_000, DEEP)));
    "| Limiter | 2 threads | 8 threads | 99.9th percentile | 99.99th |\n|---|--:|--:|--:|--:|\n".to_owned()
        + &fairness_line("catraca", || ours.try_acquire().is_ok())
        + &fairness_line("governor", || governor.check().is_ok())
}
