//! Floods, and what a server remembers of Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use catraca::*;
use futures_util::future::join_all;

use crate::{
    ONCE, PLAN, SECOND, Server, connect, failure, hook, limiter, passes, patient, refusal, table, until,
};

const fn hourly(count: u64) -> FixedWindow {
    FixedWindow::new(Rate::per_hour(count))
}

async fn admitted(claim: impl Decide + Copy, tries: u32) -> u32 {
    let mut admitted = 0;
    for _ in 0..tries {
        admitted += u32::from(passes(claim).await);
    }
    admitted
}

#[tokio::test]
async fn a_flood_over_a_limit_makes_few_calls_and_local_limits_hold_in_an_outage() {
    let mut server = Server::start();
    let (backend, local) = (connect(&server).await, Limiter::new(hourly(150)));
    let (limit, told, start) =
        (limiter(hourly(100), &backend).on_failure(OnFailure::Admit), hook(&backend), Instant::now());
    assert_eq!((admitted(all((&local, &limit)), 5_000).await, local.remaining()), (100, 50));
    // It asks again twice a second.
    assert!(server.calls() <= 102 + 2 * start.elapsed().as_secs(), "{}", server.calls());
    server.kill();
    tokio::time::sleep(SECOND).await;
    assert_eq!((admitted(all((&local, &limit)), 5_000).await, told.lock().unwrap().len()), (50, 50));
}

#[tokio::test]
async fn a_local_limit_in_front_spares_redis_a_flood_that_comes_all_at_once() {
    let server = Server::start();
    let (limit, local) = (limiter(hourly(100), &connect(&server).await), Limiter::new(hourly(150)));
    let passed = join_all((0..5_000).map(|_| passes(all((&local, &limit))))).await;
    assert_eq!((passed.into_iter().filter(|passed| *passed).count(), local.remaining()), (100, 50));
    assert!(server.calls() <= 200, "{}", server.calls());
}

#[tokio::test(flavor = "multi_thread")]
async fn overload_is_not_a_way_past_a_limit() {
    let server = Server::start();
    let backend = Backend::from(Redis::connect(server.url()).await.unwrap());
    let limit = Arc::new(limiter(hourly(100), &backend).on_failure(OnFailure::Admit));
    let (passed, start) = (Arc::new(AtomicU64::new(0)), Instant::now());
    let callers = (0..20_000).map(|_| {
        let (limit, passed) = (limit.clone(), passed.clone());
        tokio::spawn(async move {
            while start.elapsed() < 3 * SECOND {
                passed.fetch_add(limit.decide().await.is_ok().into(), Relaxed);
            }
        })
    });
    join_all(callers.collect::<Vec<_>>()).await;
    assert!(passed.load(Relaxed) <= 100, "{passed:?}");
    // What was charged for a caller that had been told of a failure is given back.
    let rest = async || limit.remaining().await.is_ok_and(|left| left + passed.load(Relaxed) == 100);
    until(rest).await;
}

#[tokio::test]
async fn past_the_queues_bound_a_caller_fails_at_once_whatever_it_would_do_in_an_outage() {
    let server = Server::start();
    let backend = Backend::from(patient().queue(3).connect(server.url()).await.unwrap());
    let (limit, told) = (limiter(Budget::new(99), &backend).on_failure(OnFailure::Admit), hook(&backend));
    let mut decisions = [0; 4].map(|_| limit.decide());
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let polled = decisions.each_mut().map(|decision| std::pin::Pin::new(decision).poll(&mut context));
    assert!(matches!(polled[3], std::task::Poll::Ready(Err(Denied::Failed(RedisFailure::Overloaded)))));
    let mut permits = join_all(decisions.into_iter().take(3)).await;
    permits.push(limit.decide().await);
    permits.into_iter().for_each(|permit| permit.unwrap().refund());
    assert!(
        matches!(&told.lock().unwrap()[..], [RedisFailure::Undelivered(why)] if matches!(**why, RedisFailure::Overloaded))
    );
    assert_eq!(limit.spent().await.unwrap(), 1);
}

#[tokio::test]
async fn a_fallback_goes_on_from_the_last_count_and_the_strictest_choice_wins() {
    let mut server = Server::start();
    let (backend, other) = (connect(&server).await, connect(&server).await);
    let limit = |name, on_failure| Limiter::new(hourly(120)).shared(name, &backend).on_failure(on_failure);
    let (local, admit, refuse) =
        (limit("limit", OnFailure::Local), limit("b", OnFailure::Admit), limit("c", OnFailure::Refuse));
    assert!(passes(limiter(hourly(120), &other).cost(80)).await);
    assert!(join_all((0..30).map(|_| passes(&local))).await.into_iter().all(|passed| passed));
    server.kill();
    failure(all((&local, &admit, &refuse))).await;
    assert_eq!((admitted(all((&admit, &local)), 99).await, admitted(&admit, 200).await), (10, 200));
}

#[tokio::test]
async fn this_servers_refund_is_seen_at_once_and_anothers_reset_or_freed_slot_soon() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(ONCE, backend));
    let permit = here.decide().await.unwrap();
    assert!(!passes(&here).await);
    permit.refund();
    assert!(passes(&here).await && !passes(&here).await);
    there.reset().await.unwrap();
    tokio::time::sleep(SECOND).await;
    assert!(passes(&here).await);

    let [here, there] = backends.each_ref().map(|backend| limiter(InFlight::new(1), backend));
    let slot = there.decide().await.unwrap();
    assert!(!passes(&here).await);
    drop(slot);
    backends[1].flush().await.unwrap();
    assert!(passes(&here).await);
}

#[tokio::test]
async fn a_full_local_table_loses_only_its_memory() {
    let server = Server::start();
    let plans = StaticKeyed::<u8, _, 1>::new(PLAN, Seed::new(1)).shared("plan", &connect(&server).await);
    for key in 0..40 {
        assert!(passes(plans.key(key).cost(5)).await);
        assert_eq!(refusal(plans.key(key)).await.reason(), Reason::Budget);
    }
}

#[tokio::test]
async fn a_full_local_table_still_has_all_of_a_sliding_windows_status() {
    let server = Server::start();
    let rule = SlidingWindow::new(Rate::per_hour(100));
    let windows = StaticKeyed::<u8, _, 1>::new(rule, Seed::new(1)).shared("sliding", &connect(&server).await);
    for key in 0..17 {
        assert!(passes(windows.key(key)).await);
    }
    let later = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() + 600_000;
    let mut bare = redis::Client::open(server.bare_url()).unwrap();
    let text = format!("{} 7 {later} 20 {} 1", later - 900_000, later + 300_000);
    server.keys().iter().for_each(|key| redis::cmd("SET").arg(key).arg(&text).exec(&mut bare).unwrap());
    assert_eq!((windows.key(16).remaining().await.unwrap(), windows.key(16).status().remaining), (79, 79));
}

#[tokio::test]
async fn a_table_remembers_a_key_that_is_new_to_it_and_refuses_its_flood_with_few_calls() {
    let server = Server::start();
    let (limits, start) = (table::<u64, _>(hourly(3), "limit", &connect(&server).await), Instant::now());
    assert_eq!(admitted(limits.key(7), 200).await, 3);
    assert!(server.calls() <= 5 + 2 * start.elapsed().as_secs(), "{}", server.calls());
}

#[tokio::test]
async fn a_full_table_that_only_remembers_is_not_blamed_for_a_local_limit_that_is_named_twice() {
    let server = Server::start();
    let (full, local) = (Keyed::<u64, _>::new(ONCE, 1), Limiter::new(hourly(2)));
    (0..99).for_each(|key| _ = full.key(key).try_acquire());
    let full = full.shared("limit", &connect(&server).await);
    local.try_acquire().unwrap();
    assert_eq!(refusal(all((full.key(99), &local, &local))).await.reason(), Reason::Window);
}
