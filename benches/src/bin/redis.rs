//! A decision on Redis beside a bare command, on loopback. It starts its own `redis-server`.

#[path = "../../../tests/support/redis_server.rs"]
mod redis_server;

use std::time::Instant;

use catraca::*;
use catraca_bench::jobs::{DEEP, bucket};
use catraca_bench::median;
use futures_util::future::join_all;
use redis::io::tcp::TcpSettings;
use redis::{IntoConnectionInfo, aio::MultiplexedConnection};
use redis_server::Server;

const ROUNDS: usize = 11;
const JOBS: [&str; 6] = [
    "PING",
    "INCR",
    "One bucket",
    "Four limits",
    "Four limits, one at 7/s",
    "Four limits with a slot, and its release",
];

type Table<R> = Shared<Keyed<u64, R>>;

struct Limits {
    backend: Backend,
    buckets: [Table<Gcra>; 3],
    window: Table<FixedWindow>,
    plan: Table<Budget>,
    busy: Table<InFlight>,
}

impl Limits {
    fn new(backend: Backend) -> Self {
        let table = |(name, per_second)| Keyed::new(bucket(per_second, DEEP), 64).shared(name, &backend);
        Self {
            buckets: [("a", 64), ("b", 80), ("c", 7)].map(table),
            window: Keyed::new(FixedWindow::new(Rate::per_second(1_000_000)), 64).shared("window", &backend),
            plan: Keyed::new(Budget::new(1 << 40), 64).shared("plan", &backend),
            busy: Keyed::new(InFlight::new(1 << 40), 64).shared("busy", &backend),
            backend,
        }
    }
}

async fn run(job: usize, key: u64, limits: &Limits, mut bare: MultiplexedConnection) {
    let Limits { backend, buckets: [a, b, c], window, plan, busy } = limits;
    let four = async |second: &Table<Gcra>| {
        all((a.key(key), second.key(key), window.key(key), plan.key(key))).decide().await.is_ok()
    };
    assert!(match job {
        0 => redis::cmd("PING").exec_async(&mut bare).await.is_ok(),
        1 => redis::cmd("INCR").arg(key).exec_async(&mut bare).await.is_ok(),
        2 => a.key(key).decide().await.is_ok(),
        3 => four(b).await,
        4 => four(c).await,
        _ => {
            let passed =
                all((a.key(key), busy.key(key), window.key(key), plan.key(key))).decide().await.is_ok();
            passed && backend.flush().await.is_ok()
        }
    });
}

/// The processor time that the server has used.
fn server_secs(server: &Server) -> f64 {
    let info: redis::InfoDict = server.run("INFO cpu");
    ["used_cpu_sys", "used_cpu_user"].iter().filter_map(|field| info.get::<f64>(field)).sum()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::start();
    let limits = Limits::new(Redis::connect(server.bare_url()).await?.into());
    let info =
        server.bare_url().into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let bare = redis::Client::open(info)?.get_multiplexed_async_connection().await?;
    // The seconds for each call: by the wall clock, and of the server's processor.
    let time = async |job, callers: u64, each: u64| {
        let (used, start) = (server_secs(&server), Instant::now());
        let caller = async |key| {
            for _ in 0..each {
                run(job, key, &limits, bare.clone()).await;
            }
        };
        join_all((0..callers).map(caller)).await;
        [start.elapsed().as_secs_f64(), server_secs(&server) - used]
            .map(|secs| secs / (callers * each) as f64)
    };
    let mut samples = JOBS.map(|_| [0; 3].map(|_| Vec::new()));
    for job in (0..JOBS.len()).cycle().take(ROUNDS * JOBS.len()) {
        let ([alone, _], [crowded, processor]) = (time(job, 1, 1_500).await, time(job, 64, 100).await);
        samples[job].iter_mut().zip([alone, crowded, processor]).for_each(|(all, one)| all.push(one));
    }
    let medians = samples.map(|job| job.map(median));
    println!(
        "| Call | µs, one caller | Over `PING` | A second, 64 callers | Server µs a call |\n|---|--:|--:|--:|--:|"
    );
    for (name, [alone, crowded, processor]) in JOBS.into_iter().zip(medians) {
        let (ratio, rate) = (alone / medians[0][0], 1.0 / crowded);
        println!("| {name} | {:.1} | {ratio:.2} | {rate:.0} | {:.1} |", alone * 1e6, processor * 1e6);
    }
    Ok(())
}
