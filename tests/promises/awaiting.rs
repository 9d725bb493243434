//! Async waits, on tokio's paused time.

use std::sync::Arc;
use std::time::Duration;

use catraca::*;
use tokio::time::{Instant, sleep, timeout};

use crate::{HOUR, MILLI, MINUTE, SECOND};

fn bucket(per_second: u64, burst: u64) -> Arc<Limiter<Gcra, TokioClock>> {
    Arc::new(Limiter::with_clock(Gcra::new(Rate::per_second(per_second), burst), TokioClock::new()))
}

/// Three tasks that each ask for one unit again and again.
fn stream(limiter: &Arc<Limiter<Gcra, TokioClock>>) {
    for limiter in [0; 3].map(|_| limiter.clone()) {
        tokio::spawn(async move {
            for _ in 0..2_000 {
                limiter.acquire().await.unwrap();
            }
        });
    }
}

async fn took(future: impl Future) -> Duration {
    let start = Instant::now();
    timeout(10 * HOUR, future).await.expect("it ends");
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_waiter_for_10_among_waiters_for_1_is_served_in_its_turn() {
    let limiter = bucket(10, 10);
    stream(&limiter);
    sleep(1_050 * MILLI).await;
    // The three before it, and then its own ten.
    assert_eq!(took(limiter.cost(10).acquire()).await, 1_250 * MILLI);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_large_on_two_limits_is_served_too() {
    let (a, b) = (bucket(10, 10), bucket(8, 10));
    stream(&a);
    stream(&b);
    sleep(SECOND).await;
    assert!(took(all((a.cost(10), b.cost(10))).acquire()).await < 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_has_taken_nothing_and_holds_nobody_up() {
    let limiter = bucket(1, 10);
    limiter.cost(10).try_acquire().unwrap();
    let large = tokio::spawn(limiter.owned().cost(10).acquire());
    sleep(3 * SECOND).await;
    assert_eq!(limiter.acquire_timeout(SECOND).await.unwrap_err(), WaitError::TimedOut(None));
    assert!(matches!(limiter.cost(11).acquire().await, Err(WaitError::Hopeless(_))));
    assert_eq!(took(limiter.cost(0).acquire()).await, Duration::ZERO);
    let small = tokio::spawn(limiter.owned().acquire());
    sleep(SECOND).await;
    large.abort();
    assert_eq!((took(small).await, limiter.remaining()), (Duration::ZERO, 4));
}

#[tokio::test(start_paused = true)]
async fn a_slow_key_does_not_stall_the_limit_that_every_key_shares() {
    let shared = bucket(10, 1);
    let keys = Arc::new(Keyed::<u8, _, _>::with_clock(Gcra::new(Rate::per_hour(1), 1), 9, TokioClock::new()));
    shared.try_acquire().unwrap();
    let slow = [0; 3].map(|_| tokio::spawn(all((keys.owned().key(1), shared.owned())).acquire()));
    sleep(MINUTE).await;
    assert_eq!(took(all((keys.key(2), &*shared)).acquire()).await, Duration::ZERO);
    for waiter in slow {
        assert!(took(waiter).await <= HOUR);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_for_slots_wake_in_order_as_slots_are_freed() {
    let busy = Arc::new(Limiter::new(InFlight::new(3)));
    let mut held: Vec<_> = (0..3).map(|_| busy.try_acquire().unwrap()).collect();
    let [large, small] = [2, 1].map(|cost| {
        tokio::spawn(Some(all_of::<1, _>([busy.owned().cost(cost).label(cost)]).unwrap()).acquire())
    });
    for expected in [(false, false), (true, false), (true, true)] {
        sleep(HOUR + 37 * MILLI).await;
        held.pop();
        sleep(MILLI).await;
        assert_eq!((large.is_finished(), small.is_finished()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gets_into_a_full_table_once_it_has_room() {
    let rule = FixedWindow::new(Rate::per_minute(1));
    let table = StaticKeyed::<u8, _, 1, _>::with_clock(rule, TokioClock::new(), Seed::new(1));
    (0..16).for_each(|key| drop(table.key(key).try_acquire()));
    assert_eq!(took(table.key(99).acquire()).await, MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_new_rule_a_reset_and_a_refund_each_reach_a_waiter_at_once() {
    type Table = Keyed<u8, Gcra, TokioClock>;
    let lifts: [fn(&Table, Permit<&Table>); 4] = [
        |table, _| table.set_rule(Gcra::new(Rate::per_second(100), 100)),
        |table, _| table.reset_all(),
        |table, _| table.key(1).reset(),
        |_, permit| permit.refund(),
    ];
    for lift in lifts {
        let table = Arc::new(Table::with_clock(Gcra::new(Rate::per_hour(1), 1), 9, TokioClock::new()));
        let (permit, waiter) =
            (table.key(1).try_acquire().unwrap(), tokio::spawn(table.owned().key(1).acquire()));
        sleep(SECOND).await;
        lift(&table, permit);
        assert_eq!(took(waiter).await, Duration::ZERO);
    }
}
