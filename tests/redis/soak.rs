//! Two backends under load, while Redis is frozen, killed and restarted with its log, and failed over.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use catraca::*;

use crate::redis_server::eventually;
use crate::{MILLI, SECOND, Server, limiter, until};

const RATE: u64 = 300;
const BURST: u64 = 20;
const SLOTS: u64 = 4;

struct Limits {
    backend: Backend,
    bucket: Shared<Limiter<Gcra>>,
    busy: Shared<Limiter<InFlight>>,
    plan: Shared<Limiter<Budget>>,
}

struct Admission {
    server: usize,
    asked: Instant,
    answered: Instant,
    in_flight: u64,
    is_refunded: bool,
}

#[derive(Default)]
struct Ledger {
    admissions: Mutex<Vec<Admission>>,
    in_flight: AtomicU64,
    is_done: AtomicBool,
}

async fn load(limits: Arc<Limits>, server: usize, ledger: Arc<Ledger>, mut random: fastrand::Rng) {
    while !ledger.is_done.load(SeqCst) {
        let asked = Instant::now();
        if let Ok((_, _slot, volume)) = all((&limits.bucket, &limits.busy, &limits.plan)).decide().await {
            let (in_flight, is_refunded) = (ledger.in_flight.fetch_add(1, SeqCst) + 1, random.u8(..4) == 0);
            let admission = Admission { server, asked, answered: Instant::now(), in_flight, is_refunded };
            ledger.admissions.lock().unwrap().push(admission);
            tokio::time::sleep(random.u32(..15) * MILLI).await;
            is_refunded.then(|| volume.refund());
            ledger.in_flight.fetch_sub(1, SeqCst);
        }
        tokio::time::sleep(random.u32(..8) * MILLI).await;
    }
}

/// Gives how long each backend took, after each fault, to pass a request once Redis was ready.
fn soak(seed: u64, length: Duration) -> Vec<Duration> {
    let logged = "--appendonly yes --appendfsync always";
    let mut primary = Server::with(&format!("{logged} --replica-announce-port RELAY"));
    let mut replica = Server::replica_of(&primary, logged);
    let (sentinel, runtime) = (Server::sentinel(&primary), tokio::runtime::Runtime::new().unwrap());
    let (_entered, mut random, ledger) =
        (runtime.enter(), fastrand::Rng::with_seed(seed), Arc::new(Ledger::default()));
    let servers = [0, 1].map(|server| {
        let backend =
            Backend::open(&format!("redis+sentinel://127.0.0.1:{}/limits", sentinel.relay.port)).unwrap();
        let (bucket, busy) = (
            limiter(Gcra::new(Rate::per_second(RATE), BURST), &backend),
            limiter(InFlight::new(SLOTS), &backend),
        );
        let limits =
            Arc::new(Limits { bucket, busy, plan: limiter(Budget::new(1 << 40), &backend), backend });
        let callers =
            [0; 8].map(|_| runtime.spawn(load(limits.clone(), server, ledger.clone(), random.fork())));
        (limits, callers)
    });

    let (start, mut failovers, mut recoveries) = (Instant::now(), Vec::new(), Vec::new());
    let named = || sentinel.run::<(String, u16)>("SENTINEL get-master-addr-by-name limits").1;
    let mut faults = vec!["freeze", "restart", "fail over"];
    while let Some(fault) = faults.pop() {
        sleep(random.u32(500..1_500) * MILLI);
        match fault {
            "freeze" => {
                primary.signal("STOP");
                sleep(random.u32(100..900) * MILLI);
                primary.signal("CONT");
            }
            "restart" => primary.restart(),
            _ => {
                primary.kill();
                failovers.push(Instant::now());
                eventually(|| named() == replica.relay.port);
                std::mem::swap(&mut primary, &mut replica);
            }
        }
        let ready = Instant::now();
        for server in 0..2 {
            let passed = || {
                ledger
                    .admissions
                    .lock()
                    .unwrap()
                    .iter()
                    .rev()
                    .take_while(|one| one.answered > ready)
                    .filter(|one| one.server == server)
                    .last()
                    .map(|one| one.answered - ready)
            };
            eventually(|| passed().is_some());
            recoveries.extend(passed());
        }
        if fault == "fail over" {
            replica.restart();
            replica.follow(&primary);
            replica.run::<()>("CONFIG REWRITE");
            primary.run::<()>("CONFIG REWRITE");
        }
        // After a full copy, a replica can say that it is up a second before it gets any write. A failover in that second
        // loses the slots' releases, and they stay held for their lease.
        primary.run::<()>(&format!("SET mark {}", recoveries.len()));
        eventually(|| replica.try_run::<usize>("GET mark").is_ok_and(|mark| mark == recoveries.len()));
        sentinel.wait_for_a_replica();
        if faults.is_empty() && start.elapsed() < length {
            faults = vec!["freeze", "freeze", "freeze", "restart", "fail over"];
            random.shuffle(&mut faults);
        }
    }

    ledger.is_done.store(true, SeqCst);
    let limits = servers.map(|(limits, callers)| {
        callers.into_iter().for_each(|caller| runtime.block_on(caller).unwrap());
        let _ = runtime.block_on(limits.backend.flush());
        limits
    });
    runtime.block_on(until(async || limits[0].busy.remaining().await.is_ok_and(|free| free == SLOTS)));
    audit(&ledger.admissions.lock().unwrap(), &failovers, runtime.block_on(limits[0].plan.spent()).unwrap());
    recoveries
}

/// Only a failover may lose anything: the charges that had not reached the replica. Here that is a second's worth.
fn audit(admissions: &[Admission], failovers: &[Instant], spent: u64) {
    let near = |time: Instant, margin| failovers.iter().any(|at| time + margin > *at && time < *at + margin);
    let kept = admissions.iter().filter(|one| !one.is_refunded && !near(one.answered, SECOND)).count() as u64;
    assert!(kept > 100 && spent >= kept, "{kept} were admitted, and {spent} charged");
    for (at, first) in admissions.iter().enumerate() {
        assert!(first.in_flight <= SLOTS, "{} were in flight", first.in_flight);
        let (mut from, mut to) = (first.asked, first.answered);
        for (count, last) in (1..).zip(admissions[at..].iter().take(2_000)) {
            (from, to) = (from.min(last.asked), to.max(last.answered));
            let allowed = BURST + (RATE as f64 * (to - from).as_secs_f64()).ceil() as u64;
            assert!(count <= allowed, "{count} were admitted in {:?}", to - from);
        }
    }
}

#[test]
fn a_short_soak_lets_nothing_over_a_limit_and_leaves_no_slot_held() {
    assert_eq!(soak(1, Duration::ZERO).len(), 6);
}

#[test]
#[ignore = "takes ten minutes: cargo test --all-features --test redis -- --ignored --nocapture"]
fn a_long_soak_is_back_within_a_second_of_each_fault() {
    let mut recoveries = soak(2, 600 * SECOND);
    recoveries.sort();
    let (median, worst) = (recoveries[recoveries.len() / 2], recoveries[recoveries.len() - 1]);
    println!("{} faults: back in {median:?} at the median, and {worst:?} at worst", recoveries.len() / 2);
    assert!(worst < SECOND);
}
