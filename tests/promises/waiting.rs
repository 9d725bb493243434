//! Blocking waits. Nothing here is timed: a lost wake-up shows as a timeout, and an early one as a count.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use catraca::*;

use crate::{HOUR, MILLI, SECOND};

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(20);

#[test]
fn a_waiter_sleeps_for_its_wait_and_does_not_spin() {
    struct Counted(AtomicU64);
    impl Clock for Counted {
        fn now_nanos(&self) -> u64 {
            self.0.fetch_add(1, SeqCst);
            DefaultClock.now_nanos()
        }
    }
    let (clock, start) = (Counted(AtomicU64::new(0)), DefaultClock.now_nanos());
    let limiter = Limiter::with_clock(Gcra::new(Rate::new(1, 30 * MILLI), 1), &clock);
    assert!((0..3).all(|_| limiter.wait_timeout(PATIENCE).is_ok()));
    assert!(DefaultClock.now_nanos() - start >= 60_000_000);
    assert!(clock.0.into_inner() < 60);
}

#[test]
fn what_waiting_cannot_help_returns_at_once() {
    let (plan, hourly) = (Limiter::new(Budget::new(0)), Limiter::new(Gcra::new(Rate::per_hour(1), 1)));
    assert_eq!(
        all((&hourly, &plan)).wait().unwrap_err(),
        WaitError::Hopeless(all((&hourly, &plan)).check().unwrap_err())
    );
    assert!(matches!(hourly.cost(2).wait(), Err(WaitError::Hopeless(_))));
    hourly.wait().unwrap();
    let error = hourly.wait_timeout(HOUR / 2).unwrap_err();
    assert!(error.to_string().starts_with("out of time: rate limit reached"), "{error}");
}

#[test]
fn a_waiter_for_a_slot_wakes_when_it_is_freed() {
    let (busy, done) =
        (Keyed::<u8, _>::new(InFlight::new(2), 1).partition(Share::percent(50)), AtomicU64::new(0));
    let plan = Limiter::new(Budget::new(1_000));
    let held = busy.part().key(1).try_acquire().unwrap();
    assert!(matches!(busy.part().key(1).wait_timeout(MILLI), Err(WaitError::TimedOut(Some(_)))));
    assert_eq!((busy.part().key(1).remaining(), busy.whole().key(1).remaining()), (0, 1));
    let work = || {
        for _ in 0..200 {
            let start = std::time::Instant::now();
            let claim = all((Some(all_of::<1, _>([busy.part().key(1).label(())]).unwrap()), &plan));
            let _permits = claim.wait_timeout(PATIENCE).unwrap();
            assert!(start.elapsed() < PATIENCE - SECOND, "only the timeout woke it");
            done.fetch_add(1, SeqCst);
            thread::yield_now();
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(work)));
        thread::sleep(20 * MILLI);
        assert_eq!(done.load(SeqCst), 0);
        drop(held);
    });
    assert_eq!((plan.spent(), busy.live_keys()), (800, 0));
}

#[test]
fn moving_a_manual_clock_wakes_its_waiters_through_a_clock_that_wraps_it() {
    struct Ahead;
    impl Clock for Ahead {
        fn now_nanos(&self) -> u64 {
            CLOCK.now_nanos() + 7
        }
    }
    static CLOCK: ManualClock = ManualClock::new();
    static HOURLY: Limiter<Gcra, Ahead> = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 1), Ahead);
    let (done, finished) = std::sync::mpsc::channel();
    for done in [0; 4].map(|_| done.clone()) {
        thread::spawn(move || done.send(HOURLY.wait().is_ok()));
    }
    for _ in 0..4 {
        assert_eq!(
            (finished.recv_timeout(PATIENCE), finished.recv_timeout(20 * MILLI).is_ok()),
            (Ok(true), false)
        );
        CLOCK.advance(HOUR);
    }
}

#[test]
fn acquire_with_waits_under_smol_and_on_a_simulated_sleep() {
    let (sends, start) = (Limiter::new(Gcra::new(Rate::new(1, 10 * MILLI), 1)), DefaultClock.now_nanos());
    let waits = (0..4).map(|_| sends.acquire_with(smol::Timer::after));
    assert!(smol::block_on(futures_util::future::join_all(waits)).iter().all(Result::is_ok));
    assert!(DefaultClock.now_nanos() - start >= 30_000_000);

    let clock = ManualClock::new();
    let hourly = Limiter::with_clock(Gcra::new(Rate::per_hour(1), 1), &clock);
    assert!((0..3).all(|_| smol::block_on(hourly.acquire_with(async |time| clock.advance(time))).is_ok()));
    assert_eq!(u128::from(clock.now_nanos()), 2 * HOUR.as_nanos());
}
