//! What follows a pause: probes, and longer pauses.

use std::time::Duration;

use catraca::*;

use crate::{HOUR, MILLI, MINUTE, NANO, SECOND, passes, refusal};

const PROBING: Breaker = Breaker::new(5, MINUTE).probes(1);

fn after_a_pause(rule: Breaker, clock: &ManualClock) -> Limiter<Breaker, &ManualClock> {
    let breaker = Limiter::with_clock(rule, clock);
    breaker.trip();
    clock.advance(rule.pause());
    breaker
}

#[test]
fn after_a_pause_one_of_a_thousand_racers_passes() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(PROBING, &clock);
    let race = || (0..250).filter_map(|_| breaker.try_acquire().ok()).collect::<Vec<_>>();
    let probes =
        std::thread::scope(|scope| [0; 4].map(|_| scope.spawn(race)).map(|racer| racer.join().unwrap()));
    let [probe] = probes.into_iter().flatten().collect::<Vec<_>>().try_into().unwrap();
    probe.success();
    assert_eq!(race().len(), 250);
}

#[test]
fn a_probe_that_is_dropped_frees_its_place_and_one_that_hangs_loses_it() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(PROBING, &clock);
    assert_eq!(passes(&breaker, 9), 9);
    let hung = breaker.try_acquire().unwrap();
    clock.advance(MINUTE - NANO);
    assert_eq!(refusal(&breaker), (Reason::Paused, Some(NANO)));
    clock.advance(NANO);
    let next = breaker.try_acquire().unwrap();
    drop(hung);
    assert_eq!(breaker.remaining(), 0, "the place is no longer the first probe's to free");
    next.failure();
    assert_eq!(refusal(&breaker), (Reason::Paused, Some(MINUTE)));
}

#[test]
fn a_probe_that_is_slower_than_the_pause_still_closes_the_breaker() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(PROBING, &clock);
    let slow = breaker.try_acquire().unwrap();
    clock.advance(MINUTE);
    let _next = breaker.try_acquire().unwrap();
    slow.success();
    assert_eq!(breaker.remaining(), u64::MAX);
}

#[test]
fn a_probes_success_wakes_those_who_wait() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(Breaker::new(1, HOUR).probes(1), &clock);
    let probe = breaker.try_acquire().unwrap();
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| breaker.wait().map(drop));
        std::thread::sleep(20 * MILLI);
        probe.success();
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn pauses_in_a_row_double_to_the_most_until_a_success() {
    for rule in [Breaker::new(3, MINUTE), PROBING].map(|rule| rule.doubling(5 * MINUTE)) {
        let clock = ManualClock::new();
        let breaker = Limiter::with_clock(rule, &clock);
        let next_pause = || {
            while let Ok(attempt) = breaker.try_acquire() {
                attempt.failure();
            }
            let pause = refusal(&breaker).1.unwrap();
            clock.advance(pause);
            pause.as_secs() / 60
        };
        assert_eq!([0; 40].map(|_| next_pause())[..5], [1, 2, 4, 5, 5]);
        assert_eq!(next_pause(), 5);
        breaker.try_acquire().unwrap().success();
        assert_eq!([next_pause(), next_pause()], [1, 2]);
    }
}

#[test]
fn a_flood_of_new_keys_does_not_end_a_run_or_skip_the_probe() {
    for (rule, kept) in [(Breaker::new(1, MINUTE).doubling(HOUR), HOUR), (PROBING, MINUTE)] {
        let clock = ManualClock::new();
        let logins = Keyed::<u64, _, _>::with_clock(rule, 1, &clock);
        logins.key(0).trip().unwrap();
        clock.advance(MINUTE + kept - NANO);
        (1..99).for_each(|key| _ = logins.key(key).trip());
        logins.key(0).try_acquire().unwrap().failure();
        assert_eq!(
            refusal(logins.key(0)).1,
            Some(if kept == HOUR { 2 * MINUTE } else { MINUTE } - MILLI + NANO)
        );
        clock.advance(2 * MINUTE + kept);
        assert_eq!(logins.live_keys(), 0);
    }
}

#[test]
fn a_run_and_the_need_to_probe_are_restored() {
    let (rule, clock) = (PROBING.doubling(HOUR), ManualClock::new());
    let (before, after) = (after_a_pause(rule, &clock), Limiter::with_clock(rule, &clock));
    before.try_acquire().unwrap().failure();
    after.restore(before.status(), 10 * MINUTE).unwrap();
    let probe = after.try_acquire().unwrap();
    assert_eq!(after.remaining(), 0);
    probe.failure();
    assert_eq!(refusal(&after).1, Some(4 * MINUTE));
}

#[test]
fn trip_for_pauses_for_at_least_any_time_and_never_shortens_a_pause() {
    let breaker = Limiter::with_clock(Breaker::new(5, MINUTE), ManualClock::new());
    let after = |time| (breaker.trip_for(time), breaker.status().reset.unwrap()).1;
    let times = [Duration::ZERO, NANO, 3 * SECOND / 2, SECOND, Duration::MAX];
    assert_eq!(times.map(after), [Duration::ZERO, MILLI, 3 * SECOND / 2, 3 * SECOND / 2, 36_600 * 24 * HOUR]);
}

#[test]
fn the_longest_streak_is_counted_to_its_end() {
    let breaker = Limiter::with_clock(Breaker::new(16_383, MINUTE), ManualClock::new());
    assert_eq!(std::iter::from_fn(|| breaker.try_acquire().ok()).map(Attempt::failure).count(), 16_383);
}

#[test]
fn a_breaker_that_is_named_more_often_than_it_has_probes_is_too_large() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(PROBING, &clock);
    assert_eq!(refusal(all((&breaker, &breaker))), (Reason::TooLarge, None));
    assert_eq!(passes(&breaker, 1), 1);
}

#[test]
fn a_probe_whose_time_a_new_rule_cut_short_frees_nobody_elses_place() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(PROBING, &clock);
    let old = breaker.try_acquire().unwrap();
    breaker.set_rule(Breaker::new(5, SECOND).probes(1));
    clock.advance(SECOND);
    let _new = breaker.try_acquire().unwrap();
    drop(old);
    assert_eq!(refusal(&breaker), (Reason::Paused, Some(SECOND)));
}

const DOUBLING: Breaker = Breaker::new(3, MINUTE).doubling(HOUR);

#[test]
fn a_trip_doubles_the_pause_from_the_moment_that_the_last_has_ended() {
    let clock = ManualClock::new();
    let breaker = after_a_pause(DOUBLING.probes(1), &clock);
    let pauses = [0; 2].map(|_| (breaker.trip(), refusal(&breaker).1).1);
    assert_eq!(pauses, [Some(2 * MINUTE); 2]);
}

#[test]
fn a_key_is_live_for_just_as_long_as_its_pause_or_its_failures_count() {
    let clock = ManualClock::new();
    let [plain, doubling] =
        [Breaker::new(3, MINUTE), DOUBLING].map(|rule| Keyed::<u8, _, _>::with_clock(rule, 9, &clock));
    plain.key(1).trip().and(doubling.key(1).trip()).unwrap();
    let live_after = |time| (clock.advance(time), [plain.live_keys(), doubling.live_keys()]).1;
    assert_eq!([MINUTE - NANO, NANO].map(live_after), [[1, 1], [0, 1]]);
    all((plain.key(1), doubling.key(1))).try_acquire().unwrap().report(Outcome::Failure);
    clock.advance(MINUTE / 2);
    plain.key(1).restore(plain.key(1).status(), Duration::ZERO).unwrap();
    assert_eq!(
        [MINUTE / 2, MILLI, HOUR - 2 * MINUTE, 2 * MINUTE].map(live_after),
        [[1, 1], [0, 1], [0, 1], [0, 0]]
    );
}

#[test]
fn each_pause_of_a_run_counts_as_its_failures_and_all_of_that_is_restored() {
    let clock = ManualClock::new();
    let before = after_a_pause(DOUBLING, &clock);
    before.trip();
    let paused = before.status();
    clock.advance(2 * MINUTE);
    before.try_acquire().unwrap().failure();
    assert_eq!((paused.debt, before.status().debt), (2 * 3, 2 * 3 + 1));

    let restored = |status, is_tripped: bool| {
        let after = Limiter::with_clock(DOUBLING, &clock);
        is_tripped.then(|| after.trip());
        after.restore(status, Duration::ZERO).unwrap();
        (after.status().debt, after.status().reset.unwrap())
    };
    assert_eq!(restored(paused, false), (6, 2 * MINUTE));
    assert_eq!(restored(before.status(), false), (7, Duration::ZERO));
    assert_eq!(restored(before.status(), true), (6, MINUTE));
}

#[test]
fn a_streak_is_never_taken_for_a_pause() {
    let [before, after] = [0; 2].map(|_| Limiter::with_clock(PROBING, ManualClock::new()));
    (0..4).for_each(|_| before.try_acquire().unwrap().failure());
    assert_eq!(before.rule(Breaker::new(3, MINUTE)).status().debt, 2);
    after.restore(before.status(), Duration::ZERO).unwrap();
    let _attempt = after.try_acquire().unwrap();
    assert_eq!(after.status(), before.status());
}

#[test]
fn a_paused_breaker_that_is_named_twice_waits_for_its_pause() {
    let breaker = Limiter::with_clock(Breaker::new(1, MINUTE), ManualClock::new());
    breaker.trip();
    assert_eq!(refusal(all((&breaker, &breaker))), (Reason::Paused, Some(MINUTE)));
}
