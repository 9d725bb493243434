//! Random timelines, in a real Redis and in memory. To reach exact instants, the scripts' one call of `TIME`
//! reads a list that the test sets; nothing else in them differs.

#[path = "../../tests/support/redis_server.rs"]
mod redis_server;

use core::time::Duration;
use std::format;
use std::vec::Vec;

use fastrand::Rng;

use super::{DECIDE, SETTLE};
use crate::*;
use redis_server::Server;

/// In the year 2100: 16 digits of microseconds, and late enough that Redis itself expires nothing.
const START_MICROS: u64 = 4_102_444_800_123_457;

/// Sets the time, and deletes the keys that would have expired by then.
const SET_TIME: &str = "
    for _, key in ipairs(redis.call('KEYS', 'catraca:*')) do
        local expiry = redis.call('PEXPIRETIME', key)
        if expiry > 0 and expiry < ARGV[3] + 0 and redis.call('TYPE', key).ok == 'string' then redis.call('DEL', key) end
    end
    redis.call('DEL', 'time')
    redis.call('RPUSH', 'time', ARGV[1], ARGV[2])";

fn bucket(random: &mut Rng) -> Gcra {
    let (count, nanos, burst) = match random.u8(..6) {
        0 => (random.u64(1..1_000_000_000), 1_000_000_000, random.u64(1..10_000_000)),
        1 => (random.u64(1 << 20..1 << 40), u64::MAX / 2 - random.u64(..99), 1),
        2 => (64, 1_000_000_000, random.u64(1..9)),
        _ => (random.u64(1..12), random.u64(1..9) * 1_000_000, random.u64(1..9)),
    };
    Gcra::try_new(Rate::new(count, Duration::from_nanos(nanos)), burst).expect("a valid rate")
}

fn window(random: &mut Rng, least: u64) -> FixedWindow {
    let rule = FixedWindow::new(Rate::new(random.u64(least..9), Duration::from_millis(random.u64(1..30))));
    if random.bool() { rule.aligned() } else { rule }
}

fn breaker(random: &mut Rng) -> Breaker {
    Breaker::new(random.u64(1..4), Duration::from_millis(random.u64(1..30)))
}

async fn timeline(redis: &Redis, admin: &mut ::redis::Connection, seed: u64) -> [u32; 2] {
    let (random, clock, half) = (&mut Rng::with_seed(seed), ManualClock::new(), Share::new(1, 2));
    let rules =
        (bucket(random), window(random, 2), InFlight::new(6), breaker(random), Budget::new(random.u64(..99)));
    let others =
        (bucket(random), window(random, 1), InFlight::new(1), breaker(random), Budget::new(10u64.pow(13)));
    let local = (
        Limiter::with_clock(rules.0, &clock).partition(half),
        Limiter::with_clock(rules.1, &clock).partition(half),
        Limiter::with_clock(rules.2, &clock).partition(half),
        Limiter::with_clock(rules.3, &clock),
        Limiter::with_clock(rules.4, &clock),
    );
    let remote = (
        RedisLimit::new("a", rules.0).partition(half),
        RedisLimit::new("a", rules.1).partition(half),
        RedisLimit::new("a", rules.2).partition(half),
        RedisLimit::new("a", rules.3),
        RedisLimit::new("a", rules.4),
    );
    let (scope, focus) = (redis.scope(seed), random.usize(..8));
    let (mut micros, mut wait, mut held, mut counts) = (START_MICROS, 1u64, Vec::new(), [0; 2]);
    for step in 0..120 {
        let steps = [0, 0, 0, 1, wait, wait - 1, wait / 2, 1_000, random.u64(..3_000)];
        micros += random.choice(steps).unwrap().min(10_000_000);
        clock.set(Duration::from_micros(micros));
        let time = [micros / 1_000_000, micros % 1_000_000, micros / 1_000];
        ::redis::cmd("EVAL").arg(SET_TIME).arg(0).arg(&time).exec(admin).unwrap();

        // The same claim on both stores.
        macro_rules! both {
            ($at:tt, $local:expr, $remote:expr) => {{
                let (here, there) = ($local, $remote.key(()));
                let (here, there) = if random.u8(..6) == 0 {
                    (here.rule(others.$at), there.rule(others.$at))
                } else {
                    (here, there)
                };
                let most = here.remaining();
                let cost = random
                    .choice([1, 1, 1, 1, 1, 1, 1, 1, 2, 0, most, most / 2, most.saturating_add(1)])
                    .unwrap();
                (focus == $at || random.u8(..if focus < 5 { 12 } else { 2 }) == 0)
                    .then(|| (here.cost(cost), there.cost(cost)))
                    .unzip()
            }};
            ($at:tt) => {{
                let part = random.bool();
                both!(
                    $at,
                    if part { local.$at.part() } else { local.$at.whole() },
                    if part { remote.$at.part() } else { remote.$at.whole() }
                )
            }};
        }
        let (a, b, c) = (both!(0), both!(1), both!(2));
        let (d, e) = (both!(3, local.3.cost(1), remote.3), both!(4, local.4.cost(1), remote.4));
        let (here, there) = (all((a.0, b.0, c.0, d.0, e.0)), (a.1, b.1, c.1, d.1, e.1));
        let refusal = |denied| match denied {
            Denied::Refused(refusal) => refusal,
            Denied::Failed(failure) => panic!("{failure}"),
        };
        let at = format!("seed {seed}, step {step}: {there:?}");
        assert_eq!(scope.remaining(there).await.unwrap(), here.remaining(), "{at}");
        match random.u8(..40) {
            0..=3 => assert_eq!(scope.check(there).await.map_err(refusal), here.check(), "{at}"),
            4 => (local.3.trip(), scope.trip(remote.3.key(())).await.unwrap()).0,
            5 => (local.4.set_spent(step), scope.set_spent(remote.4.key(()), step).await.unwrap()).0,
            6 => {
                // After a reset the manual leaves earlier permits' refunds open.
                for (_, permit) in held.drain(..) {
                    RedisPermit::release(permit).await.unwrap();
                }
                local.0.whole().reset();
                local.1.part().reset();
                local.3.reset();
                scope.reset(remote.0.whole().key(())).await.unwrap();
                scope.reset(remote.1.part().key(())).await.unwrap();
                scope.reset(remote.3.key(())).await.unwrap();
            }
            7 => (local.4.reset(), scope.reset(remote.4.key(())).await.unwrap()).0,
            _ => match (here.try_acquire(), scope.try_acquire(there).await.map_err(refusal)) {
                (Ok(here), Ok(there)) => (held.push((here, there)), counts[0] += 1).0,
                (here, there) => {
                    assert_eq!(there.as_ref().err(), here.as_ref().err(), "{at}");
                    wait =
                        here.unwrap_err().wait().map_or(wait, |wait| wait.as_nanos().div_ceil(1_000) as u64);
                    counts[1] += 1;
                }
            },
        }
        if !held.is_empty() && (held.len() > 3 || random.bool()) {
            let (mut here, mut there) = held.swap_remove(random.usize(..held.len()));
            match random
                .choice([None, None, Some(Outcome::Success), Some(Outcome::Failure), Some(Outcome::Failure)])
                .unwrap()
            {
                None => (here.refund(), there.refund().await.unwrap()).0,
                Some(outcome) => {
                    (here.report(outcome), there.report(outcome).await.and(there.release().await).unwrap()).0
                }
            }
        }
        assert_eq!(scope.spent(remote.4.key(())).await.unwrap(), local.4.spent(), "{at}");
    }
    for (_, permit) in held {
        permit.release().await.unwrap();
    }
    counts
}

#[tokio::test]
async fn random_timelines_give_the_same_decisions_in_redis_as_in_memory() {
    let server = Server::start();
    let [decide, settle] =
        [DECIDE, SETTLE].map(|script| script.replace("call('TIME')", "call('LRANGE', 'time', 0, 1)"));
    let options = RedisOptions::new().deadline(Duration::from_secs(20)).lease(Duration::from_secs(86_400));
    let redis = Redis::open(server.url(), options, [&decide, &settle]).await.unwrap();
    let (mut admin, mut totals) =
        (::redis::Client::open(server.url()).unwrap().get_connection().unwrap(), [0; 2]);
    for seed in 0..150 {
        let [admitted, refused] = timeline(&redis, &mut admin, seed).await;
        totals = [totals[0] + admitted, totals[1] + refused];
        server.run::<()>("FLUSHALL");
    }
    assert!(totals.iter().all(|total| *total > 3_000), "{totals:?}");
}
