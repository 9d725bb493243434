//! How much of a rate waiters get on the real clock, and what they cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use catraca::*;
use catraca_bench::jobs::quota;
use catraca_bench::median;
use cpu_time::ProcessTime;
use tokio::io::AsyncReadExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

const TIME: Duration = Duration::from_secs(2);
const RATE: u32 = 5_000;
const BYTES: u32 = 10 << 20;
const CHUNK: u32 = 16 << 10;

/// So many tasks loop on `wait`. Gives the waits that end in a second, and the share of a core that they take.
fn pace<F: Future + Send>(tasks: usize, wait: impl Fn() -> F + Clone + Send + 'static) -> [f64; 2] {
    let done = Arc::new(AtomicU64::new(0));
    Runtime::new().expect("a runtime").block_on(async {
        for (wait, done) in std::iter::repeat_n((wait, done.clone()), tasks) {
            tokio::spawn(async move {
                loop {
                    wait().await;
                    done.fetch_add(1, Relaxed);
                }
            });
        }
        tokio::time::sleep(TIME / 4).await;
        let (before, start, cpu) = (done.load(Relaxed), Instant::now(), ProcessTime::now());
        tokio::time::sleep(TIME).await;
        [(done.load(Relaxed) - before) as f64, cpu.elapsed().as_secs_f64()]
            .map(|it| it / start.elapsed().as_secs_f64())
    })
}

fn row(job: &str, name: &str, whole: f64, [waits, core]: [f64; 2]) {
    println!("| {job} | {name} | {:.1} % | {:.1} % |", 100.0 * waits / whole, 100.0 * core);
}

/// Each waits for `cost` units of a bucket that holds just so many.
fn compare(job: &str, tasks: usize, rate: u32, cost: u32) {
    let whole = f64::from(rate) / f64::from(cost);
    let ours: &_ = Box::leak(Box::new(Limiter::new(Gcra::new(Rate::per_second(rate.into()), cost.into()))));
    let through_a_reader = move || async move {
        Throttled::new(tokio::io::repeat(7), ours).read_exact(&mut [0; CHUNK as usize]).await
    };
    row(
        job,
        "catraca",
        whole,
        if cost == 1 { pace(tasks, move || ours.acquire()) } else { pace(tasks, through_a_reader) },
    );
    let governor: &_ = Box::leak(Box::new(governor::RateLimiter::direct(quota(rate, cost))));
    let units = cost.try_into().expect("it is not zero");
    row("", "governor", whole, pace(tasks, move || governor.until_n_ready(units)));
    // It counts whole milliseconds, and keeps its default burst, which is larger than the others'.
    let mut leaky = leaky_bucket::RateLimiter::builder();
    let leaky: &_ =
        Box::leak(Box::new(leaky.interval(Duration::from_millis(1)).refill(rate as usize / 1_000).build()));
    row("", "leaky-bucket", whole, pace(tasks, move || leaky.acquire(cost as usize)));
}

/// The CPU seconds that so many waiters on a rate and a cap take, on paused time.
fn crowd(waiters: u64) -> f64 {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().expect("a runtime");
    let cpu = ProcessTime::now();
    runtime.block_on(async {
        let rate = Arc::new(Limiter::with_clock(Gcra::new(Rate::per_second(100), 5), TokioClock::new()));
        let slots = Arc::new(Limiter::new(InFlight::new(4)));
        let work = |waiter| {
            let claim = all((rate.owned(), slots.owned()));
            async move {
                let _permits = claim.acquire().await;
                tokio::time::sleep(Duration::from_millis(30 + waiter * 8 % 21)).await;
            }
        };
        (0..waiters).map(work).collect::<JoinSet<_>>().join_all().await;
    });
    cpu.elapsed().as_secs_f64()
}

fn main() {
    DefaultClock::init();
    println!("| Job | Limiter | Of the rate | Of a core |\n|---|---|--:|--:|");
    compare("5,000 a second, one task", 1, RATE, 1);
    compare("5,000 a second, 10,000 tasks", 10_000, RATE, 1);
    compare("10 MiB/s in reads of 16 KiB", 1, BYTES, CHUNK);
    let runs: Vec<[f64; 2]> = (0..9).map(|_| [crowd(10_000), crowd(100_000)]).collect();
    let [few, many] = [0, 1].map(|at| median(runs.iter().map(|run| run[at]).collect()));
    println!(
        "\n10,000 waiters take {:.0} ms of CPU, and 100,000 take {:.1} times that",
        1e3 * few,
        many / few
    );
}
