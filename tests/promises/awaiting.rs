//! Async waits, on tokio's paused time.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use catraca::*;
use futures_util::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::{HOUR, MILLI, MINUTE, NANO, SECOND};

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
    let behind = Refusal::new(Reason::Rate, Some(8 * SECOND));
    assert_eq!(limiter.acquire_timeout(SECOND).await.unwrap_err(), WaitError::TimedOut(Some(behind)));
    assert!(matches!(limiter.cost(11).acquire().await, Err(WaitError::Hopeless(_))));
    assert_eq!(took(limiter.cost(0).acquire()).await, Duration::ZERO);
    let small = tokio::spawn(limiter.owned().acquire());
    sleep(SECOND).await;
    large.abort();
    assert_eq!((took(small).await, limiter.remaining()), (Duration::ZERO, 3));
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

#[tokio::test(start_paused = true)]
async fn futures_that_are_not_being_polled_do_not_hang_the_loop_around_them() {
    for burst in [10, 1] {
        let limiter = bucket(100, burst);
        let mut items = futures_util::stream::iter(0..50).map(|_| limiter.acquire()).buffer_unordered(8);
        let time = took(async {
            while items.next().await.is_some() {
                limiter.acquire().await.unwrap();
            }
        });
        // With a burst of 1 there is no room to keep an idle waiter's unit in, so each of its turns is lost.
        assert!(time.await <= if burst == 1 { 5 * SECOND } else { 1_100 * MILLI }, "{burst}");
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_that_are_never_polled_again_cost_only_their_own_units() {
    for stuck in [1, 2, 30] {
        let limiter = bucket(10, 1);
        limiter.try_acquire().unwrap();
        let mut waiters: Vec<_> = (0..stuck).map(|_| Box::pin(limiter.acquire())).collect();
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        let ten = took(async {
            for _ in 0..10 {
                limiter.acquire().await.unwrap();
            }
        });
        assert!(ten.await <= (stuck + 10) * 100 * MILLI + 3 * MILLI);
        assert!(took(waiters.remove(0)).await <= 101 * MILLI);
    }
    let busy = Limiter::new(InFlight::new(1));
    let (held, mut stuck) = (busy.try_acquire().unwrap(), Box::pin(busy.acquire()));
    assert!((&mut stuck).now_or_never().is_none());
    let mut behind = Box::pin(busy.acquire());
    assert!((&mut behind).now_or_never().is_none());
    busy.set_rule(InFlight::new(2));
    assert_eq!(took(async { tokio::join!(&mut behind, async { drop(held) }) }).await, Duration::ZERO);
}

/// The most polls that one waiter took, and how long they all did. Each works for about `work_ms`.
async fn crowd(waiters: u64, rate: u64, slots: u64, work_ms: u64) -> (u32, Duration) {
    let (pace, busy) = (bucket(rate, 5), Arc::new(Limiter::new(InFlight::new(slots))));
    let (mut random, mut tasks, start) = (fastrand::Rng::with_seed(waiters), JoinSet::new(), Instant::now());
    for _ in 0..waiters {
        let (mut waiter, mut polls) = (Box::pin(all((pace.owned(), busy.owned())).acquire()), 0);
        let work = Duration::from_millis(random.u64(work_ms / 2..=work_ms * 3 / 2));
        tasks.spawn(async move {
            let _permits = poll_fn(|context| (polls += 1, waiter.as_mut().poll(context)).1).await.unwrap();
            sleep(work).await;
            polls
        });
    }
    (tasks.join_all().await.into_iter().max().unwrap(), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn slow_any_number_of_waiters_on_a_rate_and_a_cap_take_at_most_10_polls_each() {
    // Both bind; then the rate; then the cap.
    for (waiters, rate, slots) in
        [(100_000, 100, 4), (1_000, 100, 4), (5_000, 100, 40), (5_000, 2_000, 4), (5_000, 80, 4)]
    {
        let (polls, time) = crowd(waiters, rate, slots, 40).await;
        let least = Duration::from_millis(waiters * 1_000 / rate.min(25 * slots));
        println!("{waiters} at {rate} a second on {slots} slots: {polls} polls, {time:?} for {least:?}");
        assert!(polls <= 10 && time < least.mul_f64(1.05));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_for_two_busy_caps_is_served_in_its_turn() {
    for sizes in [[4, 4], [4, 2], [2, 4]] {
        let (caps, mut loops) =
            (sizes.map(|slots| Arc::new(Limiter::new(InFlight::new(slots)))), JoinSet::new());
        for (at, cap) in caps.iter().cycle().take(12).cloned().enumerate() {
            loops.spawn(async move {
                loop {
                    let _slot = cap.acquire().await.unwrap();
                    sleep((90 + at as u32) * MILLI).await;
                }
            });
        }
        sleep(SECOND).await;
        assert!(took(all((&caps[0], &caps[1])).acquire()).await < 500 * MILLI);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_key_holds_no_slot_of_the_cap_that_every_key_shares() {
    let keys = Arc::new(Keyed::<u8, _, _>::with_clock(Gcra::new(Rate::per_hour(1), 1), 9, TokioClock::new()));
    let (busy, mut slow) = (Arc::new(Limiter::new(InFlight::new(2))), JoinSet::new());
    let held = busy.cost(2).try_acquire().unwrap();
    (0..20).for_each(|_| drop(slow.spawn(all((keys.owned().key(1), busy.owned())).acquire().map(drop))));
    sleep(MINUTE).await;
    drop(held);
    for key in 2..9 {
        assert_eq!(took(all((keys.key(key), busy.cost(2))).acquire()).await, Duration::ZERO);
        sleep(HOUR / 2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_breakers_reset_lets_every_waiter_through_at_once() {
    let breaker = Arc::new(Limiter::with_clock(Breaker::new(1, HOUR), TokioClock::new()));
    breaker.trip();
    let waiters: JoinSet<_> =
        (0..9).map(|_| breaker.owned().acquire().map(|attempt| attempt.is_ok())).collect();
    sleep(SECOND).await;
    breaker.reset();
    assert_eq!(took(waiters.join_all()).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_own_rule_has_room_stands_behind_nobody_and_a_lowered_cap_holds() {
    let (busy, most) = (Arc::new(Limiter::new(InFlight::new(32))), Arc::new(AtomicU64::new(0)));
    let job = |_| {
        let (busy, most) = (busy.clone(), most.clone());
        async move {
            let _slot = busy.acquire().await.unwrap();
            most.fetch_max(99 - busy.rule(InFlight::new(99)).remaining(), Relaxed);
            sleep(SECOND).await;
        }
    };
    let jobs: JoinSet<_> = (0..10_000).map(job).collect();
    sleep(SECOND / 2).await;
    assert_eq!(took(busy.rule(InFlight::new(33)).acquire()).await, Duration::ZERO);
    busy.set_rule(InFlight::new(4));
    assert_eq!(most.swap(0, Relaxed), 32);
    assert_eq!((took(jobs.join_all()).await.as_secs(), most.load(Relaxed)), (2_492, 4));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_keeps_its_own_rule_when_the_stores_equal_one_is_lowered() {
    let busy = Arc::new(Limiter::new(InFlight::new(2)));
    let [first, _second] = [0; 2].map(|_| busy.try_acquire().unwrap());
    let waiter = tokio::spawn(busy.owned().rule(InFlight::new(2)).acquire());
    sleep(SECOND).await;
    busy.set_rule(InFlight::new(1));
    sleep(SECOND).await;
    drop(first);
    assert_eq!(took(waiter).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn pacing_gives_the_whole_rate_and_no_more_with_a_burst_of_one() {
    for (rate, cost, tasks) in
        [(100, 1, 1), (1_000, 1, 1), (5_000, 1, 1), (7_000, 1, 300), (10 << 20, 16 << 10, 1)]
    {
        let (limiter, start) = (bucket(rate, cost), Instant::now());
        let send = |_| {
            let claim = limiter.owned().cost(cost);
            async move {
                let mut times = Vec::new();
                while start.elapsed() < SECOND {
                    times.push(claim.clone().acquire().await.map(|_| start.elapsed()).unwrap());
                }
                times
            }
        };
        let mut times = (0..tasks).map(send).collect::<JoinSet<_>>().join_all().await.concat();
        times.sort();
        let units = cost * times.iter().filter(|time| **time < SECOND).count() as u64;
        assert!(units >= rate * 97 / 100, "{units} of {rate}");
        for sends in [2, 10, 50] {
            let least = Duration::from_secs_f64(((sends - 1) * cost) as f64 / rate as f64);
            assert!(
                times
                    .windows(sends as usize)
                    .all(|run| run[run.len() - 1] - run[0] + 2 * MILLI + NANO >= least)
            );
        }
        sleep(15 * MILLI).await;
        let at_once =
            (0..9).filter_map(|_| tokio::task::unconstrained(limiter.cost(cost).acquire()).now_or_never());
        assert_eq!(at_once.count(), 1, "idle time is not made up");
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_makes_up_for_nothing() {
    let limiter = Limiter::with_clock(Gcra::at_most(Rate::new(50, 10 * MILLI), 1), TokioClock::new());
    let mut times = Vec::new();
    for _ in 0..300 {
        times.push(limiter.acquire().await.map(|_| Instant::now()).unwrap());
    }
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= MILLI / 5));
}

#[tokio::test]
async fn a_loop_of_waits_that_all_pass_lets_other_tasks_run() {
    let plan = Limiter::new(Budget::new(1_000_000));
    for is_on_tokio in [true, false] {
        let other = tokio::spawn(async {});
        while !other.is_finished() {
            if is_on_tokio { plan.acquire().await } else { plan.acquire_with(sleep).await }.unwrap();
        }
    }
    assert!(plan.spent() < 1_000);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_slot_sets_no_timer() {
    let busy = Arc::new(Limiter::new(InFlight::new(1)));
    let (slot, start) = (busy.owned().try_acquire().unwrap(), Instant::now());
    std::thread::spawn(move || (std::thread::sleep(100 * MILLI), drop(slot)));
    drop(busy.acquire().await.unwrap());
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_counts_the_waiters_ahead_and_gives_up_at_once() {
    async fn check(rule: impl Rule, reason: Reason, wait: Duration) {
        let (limiter, start) = (Limiter::with_clock(rule, TokioClock::new()), Instant::now());
        assert_eq!(limiter.try_acquire_up_to(99).ok().unwrap().0, 10);
        let mut ahead: Vec<_> =
            (0..999).map(|_| Box::pin(tokio::task::unconstrained(limiter.acquire()))).collect();
        assert!(ahead.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        let error = limiter.label("late").acquire_timeout(30 * SECOND).await.err().unwrap();
        assert_eq!(error, WaitError::TimedOut(Some(Refusal::new(reason, Some(wait)).with_label("late"))));
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
    let rate = Rate::new(10, 10 * SECOND);
    check(Gcra::new(rate, 10), Reason::Rate, 1_000 * SECOND).await;
    check(FixedWindow::new(rate), Reason::Window, 1_000 * SECOND).await;
    check(SlidingWindow::new(rate), Reason::Window, 1_000 * SECOND).await;
}

#[tokio::test(start_paused = true)]
async fn one_waiter_too_many_is_refused_at_once() {
    let rule = FixedWindow::new(Rate::per_minute(2));
    let table = Keyed::<u8, _, _>::with_clock(rule, 9, TokioClock::new())
        .max_waiters(3)
        .partition(Share::percent(50));
    let table = Arc::new(table);
    let waiters: JoinSet<_> =
        (0..4).map(|_| table.owned_part().key(1).acquire().map(|permit| permit.is_ok())).collect();
    sleep(SECOND).await;
    let crowded = Refusal::new(Reason::Window, Some(4 * MINUTE - SECOND)).of_share();
    assert_eq!(table.part().key(1).acquire().await.err(), Some(WaitError::Crowded(crowded)));
    assert_eq!(took(table.part().key(2).acquire()).await, Duration::ZERO);
    sleep(MINUTE).await;
    table.part().key(1).acquire().await.unwrap();
    assert_eq!(waiters.join_all().await, [true; 4]);
}

/// Tasks loop on random claims over five limits, while permits are refunded, waits cancelled and rules changed.
#[tokio::test(start_paused = true)]
async fn slow_every_waiter_of_a_mixed_crowd_has_a_bounded_wait() {
    for seed in 0..40 {
        let (a, b) = (bucket(40, 4), bucket(25, 5));
        let window =
            Arc::new(Limiter::with_clock(SlidingWindow::new(Rate::new(12, 300 * MILLI)), TokioClock::new()));
        let caps = [3, 5].map(|slots| Arc::new(Limiter::new(InFlight::new(slots))));
        let (start, mut tasks) = (Instant::now(), JoinSet::new());
        for task in 0..24 {
            let (mut random, a, b, window, caps) = (
                fastrand::Rng::with_seed(seed * 99 + task),
                a.owned(),
                b.clone(),
                window.owned(),
                caps.clone(),
            );
            tasks.spawn(async move {
                let mut longest = Duration::ZERO;
                while start.elapsed() < MINUTE {
                    // Most keep to one limit and a cost of 1, and so would starve the few that need much of several.
                    let mut cost =
                        |limit| if task < 18 { u64::from(task % 5 == limit) } else { random.u64(..=3) };
                    let limits = (a.clone().cost(cost(0)), b.cost(cost(1)), window.clone().cost(cost(2)));
                    let (claim, asked) =
                        (all((all(limits), caps[0].cost(cost(3)), caps[1].cost(cost(4)))), Instant::now());
                    let patience = if random.u8(..9) == 0 { 30 * MILLI } else { MINUTE };
                    let permits = timeout(patience, claim.acquire()).await.ok().map(Result::unwrap);
                    longest = longest.max(asked.elapsed());
                    sleep(random.u32(1..60) * MILLI).await;
                    match random.u8(..40) {
                        0..=3 => permits.refund(),
                        4 => b.set_rule(Gcra::new(Rate::per_second(random.u64(20..30)), 5)),
                        _ => {}
                    }
                }
                longest
            });
        }
        let longest = tasks.join_all().await.into_iter().max().unwrap();
        assert!(longest < 3 * SECOND, "seed {seed}: {longest:?}");
    }
}

#[tokio::test]
async fn every_kind_of_wait_can_be_spawned_with_text_labels() {
    static SENDS: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_second(1_000), 1));
    let shared = Limiter::new(InFlight::new(1)).shared("busy", &Backend::memory());
    let waits = tokio::spawn(async move {
        all((SENDS.label("a"), SENDS.cost(0).label("b"))).acquire().await.unwrap();
        all((SENDS.label("a"), SENDS.cost(0).label("b"))).acquire_with(sleep).await.unwrap();
        let claim = all((SENDS.label("a"), shared.label("b")));
        let _held = claim.acquire_shared().await.unwrap();
        claim.acquire_shared_timeout(9 * MILLI).await.err().unwrap().refusal().unwrap().label()
    });
    assert_eq!(waits.await.unwrap(), "b");
}

/// Whether a wait passes, and when it ends.
async fn ends(wait: impl Future<Output = Result<impl Sized, WaitError>>) -> (bool, Duration) {
    let start = Instant::now();
    (
        wait.await.inspect_err(|error| assert!(matches!(error, WaitError::TimedOut(_)))).is_ok(),
        start.elapsed(),
    )
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_is_just_the_wait_is_met_even_if_only_the_sum_of_two_rules_is_short() {
    for (patience, expected) in [(SECOND - NANO, (false, Duration::ZERO)), (SECOND, (true, SECOND))] {
        let limiter = bucket(1, 2);
        limiter.try_acquire().unwrap();
        let both = all((&limiter, limiter.rule(Gcra::new(Rate::per_second(1), 3)).cost(2)));
        assert_eq!(ends(both.acquire_timeout(patience)).await, expected);
        limiter.reset();
        limiter.cost(2).try_acquire().unwrap();
        assert_eq!(ends(limiter.acquire_timeout(patience)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gives_up_as_soon_as_a_new_rule_puts_its_turn_past_its_deadline() {
    let limiter = bucket(1, 1);
    limiter.try_acquire().unwrap();
    let slow_down = async { limiter.set_rule(Gcra::new(Rate::per_hour(1), 1)) };
    let waiter = limiter.acquire_timeout(MINUTE);
    assert!(format!("{:?}", limiter.owned().acquire_shared()).contains("AcquireShared"));
    assert_eq!(tokio::join!(ends(waiter), slow_down).0, (false, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn at_its_deadline_a_waiter_goes_before_a_younger_one_in_another_line() {
    let (limiter, busy) = (bucket(1, 1), Arc::new(Limiter::new(InFlight::new(2))));
    let _held = all((&limiter, &busy)).try_acquire().unwrap();
    let _younger = tokio::spawn(busy.owned().cost(2).acquire());
    assert_eq!(ends(all((&limiter, &busy)).acquire_timeout(SECOND)).await, (true, SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_shared_waiter_in_memory_makes_up_for_a_late_timer_as_a_local_one_does() {
    let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(5_000), 1), TokioClock::new());
    let bucket = bucket.shared("sends", &Backend::memory());
    let sends = async {
        for _ in 0..500 {
            bucket.acquire_shared().await.unwrap();
        }
    };
    assert!((99 * MILLI..=101 * MILLI).contains(&took(sends).await));
}
