//! Jobs on tables. Keys are asked for in a random order, and every one stays live.

use std::hash::Hash;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use catraca::{Backend, Clock, DefaultClock, Denied, Gcra, Keyed, Rate, Reason, StoreClaim};
use governor::{Quota, RateLimiter};

use super::{DEEP, bucket, quota};
use crate::policies::now;
use crate::{Contender, Job, Timer, count, race};

/// Each key is charged a day's refill before the timing.
const DAY: NonZeroU32 = NonZeroU32::new(86_400).unwrap();

trait Sample: Hash + Eq + Clone + Send + Sync + 'static {
    fn nth(n: u64) -> Self;
}

impl Sample for u64 {
    fn nth(n: u64) -> Self {
        n
    }
}

impl Sample for String {
    fn nth(n: u64) -> Self {
        format!("{:08x}-5f3a-4c1e-9b7d-{n:012x}", (n as u32).wrapping_mul(0x9e37_79b1))
    }
}

/// The order in which keys are asked for, laid out in that order, as a request's key is already in cache.
/// It is too long for a branch predictor to learn.
struct Traffic<K> {
    keys: Vec<K>,
    next: AtomicUsize,
}

impl<K: Sample> Traffic<K> {
    fn new(keys: u64) -> Self {
        let mut order: Vec<u64> = (0..keys).cycle().take(keys.max(50_000) as usize).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        Self { keys: order.into_iter().map(K::nth).collect(), next: AtomicUsize::new(0) }
    }

    /// One for all the contenders of a job.
    fn shared(keys: u64) -> impl Fn() -> Arc<Self> + Clone {
        let kept = Arc::new(Mutex::new(Weak::new()));
        move || {
            let mut kept = kept.lock().unwrap();
            let traffic = kept.upgrade().unwrap_or_else(|| Arc::new(Self::new(keys)));
            *kept = Arc::downgrade(&traffic);
            traffic
        }
    }

    fn timer<T: Sync + 'static>(
        self: Arc<Self>,
        table: T,
        call: impl Fn(&T, &K) -> bool + Sync + 'static,
    ) -> Timer {
        Box::new(move |threads, calls| {
            let (from, len) = (self.next.fetch_add(calls as usize, Relaxed), self.keys.len());
            race(threads, calls, |thread, calls| {
                let (table, mut at) =
                    (black_box(&table), (from + thread as usize * len / threads as usize) % len);
                count(calls, || {
                    at = if at + 1 == len { 0 } else { at + 1 };
                    call(table, &self.keys[at])
                })
            })
        })
    }
}

fn contender(name: &'static str, set_up: impl Fn() -> Timer + 'static) -> Contender {
    Contender { name, set_up: Box::new(set_up) }
}

fn our_table<K: Sample>(keys: u64) -> Keyed<K, Gcra> {
    let table = Keyed::new(bucket(1, DEEP), keys as usize);
    assert!((0..keys).all(|n| table.key(&K::nth(n)).cost(DAY.get().into()).try_acquire().is_ok()));
    assert_eq!(table.live_keys() as u64, keys);
    table
}

macro_rules! their_table {
    ($table:expr, $keys:expr, $key:ty) => {{
        let table = $table;
        assert!((0..$keys).all(|n| matches!(table.check_key_n(&<$key>::nth(n), DAY), Ok(Ok(())))));
        table.retain_recent();
        assert_eq!(table.len() as u64, $keys);
        table
    }};
}

fn known<K: Sample>(name: String, keys: u64) -> Job {
    let a = Traffic::<K>::shared(keys);
    let (b, c) = (a.clone(), a.clone());
    let ours = move || a().timer(our_table::<K>(keys), |t, key| t.key(key).try_acquire().is_ok());
    let governor = move || {
        b().timer(their_table!(RateLimiter::keyed(quota(1, DEEP)), keys, K), |t, key| {
            t.check_key(key).is_ok()
        })
    };
    let tuned = move || {
        let table = RateLimiter::dashmap_with_hasher(quota(1, DEEP), foldhash::fast::RandomState::default());
        c().timer(their_table!(table, keys, K), |t, key| t.check_key(key).is_ok())
    };
    let contenders = vec![
        contender("catraca", ours),
        contender("governor", governor),
        contender("governor on foldhash", tuned),
    ];
    Job { name, contenders, rivals: 1 }
}

fn changed_table(keys: u64) -> Keyed<u64, Gcra> {
    let table = our_table(keys);
    table.set_rule(bucket(2, DEEP));
    table
}

fn changed() -> Job {
    let ours = || {
        Arc::new(Traffic::<u64>::new(1_000))
            .timer(changed_table(1_000), |t, key| t.key(key).try_acquire().is_ok())
    };
    let governor = known::<u64>(String::new(), 1_000).contenders.remove(1);
    let contenders = vec![contender("catraca", ours), governor];
    Job { name: "Keyed, 1,000 integers, after a change of rule".into(), contenders, rivals: 1 }
}

/// governor has no way to ask ahead, so it is asked one key at a time.
fn sixteen_at_a_time() -> Job {
    const KEYS: u64 = 1_000_000;
    let ours = || -> Timer {
        let (traffic, table) = (Traffic::<u64>::new(KEYS), our_table::<u64>(KEYS));
        Box::new(move |threads, calls| {
            let from = traffic.next.fetch_add(calls as usize / 16, Relaxed);
            race(threads, calls.next_multiple_of(16 * threads), |thread, calls| {
                let (table, groups) = (black_box(&table), traffic.keys.as_chunks::<16>().0);
                let groups =
                    groups.iter().cycle().skip((from + thread as usize * groups.len() / 2) % groups.len());
                let decide = |keys: &[u64; 16]| {
                    let claims = keys.map(|key| table.key(key));
                    claims.iter().for_each(StoreClaim::prefetch);
                    claims.iter().filter(|claim| claim.try_acquire().is_ok()).count() as u64
                };
                groups.take(calls as usize / 16).map(decide).sum()
            })
        })
    };
    let governor = known::<u64>(String::new(), KEYS).contenders.remove(1);
    let contenders = vec![contender("catraca", ours), governor];
    Job { name: "Keyed, 1 million integers, 16 at a time".into(), contenders, rivals: 1 }
}

/// One read of a random cache line among as many bytes as the table has, each waiting for the last. `then` gets the line.
fn memory_read(keys: u64, then: impl Fn(&[AtomicUsize; 8]) + Sync + 'static) -> Timer {
    let lines = (keys * 36 / 64) as usize;
    let mut order: Vec<usize> = (0..lines).collect();
    fastrand::Rng::with_seed(2).shuffle(&mut order);
    let chain: Vec<[AtomicUsize; 8]> = (0..lines).map(|_| Default::default()).collect();
    (0..lines).for_each(|n| chain[order[n]][0].store(order[(n + 1) % lines], Relaxed));
    Box::new(move |threads, calls| {
        race(threads, calls, |_, calls| {
            let mut at = fastrand::usize(..lines);
            count(calls, || {
                then(&chain[at]);
                at = chain[at][0].load(Relaxed);
                at < lines
            })
        })
    })
}

/// What a new key cannot do without: its slot's line, a swap to take it, one for its tag, the time, and a swap to settle.
fn new_key_floor() -> Contender {
    let steps = |line: &[AtomicUsize; 8]| {
        let swap = |new| _ = line[1].compare_exchange(line[1].load(Relaxed), new, SeqCst, Relaxed);
        swap(1);
        swap(2);
        swap(DefaultClock.now_nanos() as usize);
    };
    contender("the floor", move || memory_read(1_000_000, steps))
}

fn other_tables() -> [Contender; 2] {
    let rate_net = || {
        let table = rate_net::RateLimiter::builder().per_second(1).burst(DEEP).build();
        Arc::new(Traffic::<u64>::new(1_000)).timer(table, |t, key| t.check(*key).is_allow())
    };
    let throttle_net = || {
        let table = throttle_net::PerKey::builder().per_second(1).burst(DEEP).build();
        Arc::new(Traffic::<u64>::new(1_000)).timer(table, |t, key| t.try_acquire(key))
    };
    [contender("rate-net", rate_net), contender("throttle-net", throttle_net)]
}

fn four_limits(name: &str, table: fn(u64) -> Keyed<u64, Gcra>) -> Job {
    let ours = move || {
        Arc::new(Traffic::<u64>::new(1_000)).timer([1_000; 4].map(table), |[a, b, c, d], key| {
            catraca::all((a.key(key), b.key(key), c.key(key), d.key(key))).try_acquire().is_ok()
        })
    };
    let governor = || {
        let tables = [1_000; 4].map(|keys| their_table!(RateLimiter::keyed(quota(1, DEEP)), keys, u64));
        Arc::new(Traffic::<u64>::new(1_000))
            .timer(tables, |tables, key| tables.iter().all(|t| t.check_key(key).is_ok()))
    };
    let contenders = vec![contender("catraca", ours), contender("governor", governor)];
    Job { name: name.into(), contenders, rivals: 1 }
}

/// The limit at `spent` allows one an hour, which each key has had. governor is not asked about those after it.
fn four_limits_refused(name: &str, spent: usize) -> Job {
    let ours = move || {
        let mut tables = [1_000; 4].map(our_table::<u64>);
        tables[spent] = Keyed::new(Gcra::new(Rate::per_hour(1), 1), 1_000);
        assert!((0..1_000).all(|key| tables[spent].key(key).try_acquire().is_ok()));
        Arc::new(Traffic::<u64>::new(1_000)).timer(tables, move |[a, b, c, d], key| {
            let claim = catraca::all((a.key(key), b.key(key), c.key(key), d.key(key)));
            claim.try_acquire().is_err_and(|refusal| refusal.index() == spent)
        })
    };
    let governor = move || {
        let mut tables = [1_000; 4].map(|keys| their_table!(RateLimiter::keyed(quota(1, DEEP)), keys, u64));
        tables[spent] = RateLimiter::keyed(Quota::per_hour(NonZeroU32::MIN));
        assert!((0..1_000).all(|key| tables[spent].check_key(&key).is_ok()));
        Arc::new(Traffic::<u64>::new(1_000)).timer(tables, move |tables, key| {
            tables.iter().position(|t| t.check_key(key).is_err()) == Some(spent)
        })
    };
    let contenders = vec![contender("catraca", ours), contender("governor", governor)];
    Job { name: name.into(), contenders, rivals: 1 }
}

/// The same `all` as in `four_limits`, on the memory backend.
fn four_shared_limits() -> Job {
    let tables = || [1_000; 4].map(|keys| our_table::<u64>(keys).shared("limit", &Backend::memory()));
    let matched = move || {
        Arc::new(Traffic::<u64>::new(1_000)).timer(tables(), |[a, b, c, d], key| {
            match now(catraca::all((a.key(key), b.key(key), c.key(key), d.key(key))).decide()) {
                Ok(_permits) => true,
                Err(Denied::Refused(_)) => false,
                Err(Denied::Failed(failure)) => panic!("{failure}"),
            }
        })
    };
    let unopened = move || {
        Arc::new(Traffic::<u64>::new(1_000)).timer(tables(), |[a, b, c, d], key| {
            now(catraca::all((a.key(key), b.key(key), c.key(key), d.key(key))).decide()).is_ok()
        })
    };
    let unshared = Contender { name: "catraca, unshared", ..four_limits("", our_table).contenders.remove(0) };
    Job {
        name: "Four shared limits, in memory".into(),
        contenders: vec![contender("catraca", matched), unshared, contender("catraca, `is_ok()`", unopened)],
        rivals: 0,
    }
}

/// Times calls on keys never seen before, in runs of at most a million on a table from `new`.
fn strangers<T: Sync + 'static>(new: fn() -> T, call: impl Fn(&T, u64) -> bool + Sync + 'static) -> Timer {
    Box::new(move |threads, calls| {
        let runs = (0..calls).step_by(1_000_000).map(|done| (calls - done).min(1_000_000));
        let time = |calls| {
            let table = new();
            race(threads, calls, |thread, calls| {
                let mut keys = (thread + 1) << 40..;
                count(calls, || call(&table, keys.next().unwrap_or_default()))
            })
        };
        runs.map(time).sum()
    })
}

/// Each key is live for a millisecond, in tables that have held a million. governor's is swept after each million, as its
/// manual says to, and that is timed too.
fn reusing() -> Job {
    fn timer<T: Sync + 'static>(
        table: T,
        call: impl Fn(&T, u64) -> bool + Sync + 'static,
        sweep: fn(&T),
    ) -> Timer {
        let runs = AtomicUsize::new(0);
        let timer = move |threads, calls| {
            let (run, start) = (runs.fetch_add(1, Relaxed) as u64, Instant::now());
            sweep(&table);
            start.elapsed()
                + race(threads, calls, |thread, calls| {
                    let mut keys = (2 * run + thread) << 32..;
                    count(calls, || call(&table, keys.next().unwrap_or_default()))
                })
        };
        (0..3).for_each(|_| _ = timer(1, 1_000_000));
        Box::new(timer)
    }
    let ours = || {
        timer(
            Keyed::<u64, _>::new(bucket(1_000, 1), 1_000_000),
            |t, key| t.key(key).try_acquire().is_ok(),
            |_| (),
        )
    };
    let governor = || {
        timer(RateLimiter::keyed(quota(1_000, 1)), |t, key| t.check_key(&key).is_ok(), |t| t.retain_recent())
    };
    let contenders = vec![contender("catraca", ours), contender("governor", governor), new_key_floor()];
    Job { name: "A new key, reusing".into(), contenders, rivals: 1 }
}

fn new_keys() -> [Job; 3] {
    let ours = || {
        strangers(|| Keyed::<u64, _>::new(bucket(1, 1), 1_000_000), |t, key| t.key(key).try_acquire().is_ok())
    };
    let governor = || strangers(|| RateLimiter::keyed(quota(1, 1)), |t, key| t.check_key(&key).is_ok());
    let full = || {
        let table = our_table::<u64>(1_000);
        (1_000..100_000).for_each(|key| drop(table.key(key).cost(DAY.get().into()).try_acquire()));
        table
    };
    let refuse = move || {
        strangers(full, |t, key| t.key(key).try_acquire().is_err_and(|r| r.reason() == Reason::TableFull))
    };
    [
        Job {
            name: "A new key, filling".into(),
            contenders: vec![contender("catraca", ours), contender("governor", governor), new_key_floor()],
            rivals: 1,
        },
        reusing(),
        Job {
            name: "Refusal by a full table".into(),
            contenders: vec![contender("catraca", refuse)],
            rivals: 0,
        },
    ]
}

pub fn jobs() -> Vec<Job> {
    let mut jobs = Vec::new();
    for (size, keys) in [("1,000", 1_000), ("1 million", 1_000_000), ("10 million", 10_000_000)] {
        let mut integers = known::<u64>(format!("Keyed, {size} integers"), keys);
        if keys == 1_000 {
            integers.contenders.extend(other_tables());
        }
        integers.contenders.push(contender("a random memory read", move || memory_read(keys, |_| ())));
        jobs.extend([integers, known::<String>(format!("Keyed, {size} texts"), keys)]);
    }
    jobs.extend([
        changed(),
        sixteen_at_a_time(),
        four_limits("Four keyed limits", our_table),
        four_limits("Four keyed limits, after changes of rule", changed_table),
        four_limits_refused("Four keyed limits, the first refuses", 0),
        four_limits_refused("Four keyed limits, the last refuses", 3),
        four_shared_limits(),
    ]);
    jobs.extend(new_keys());
    jobs
}
