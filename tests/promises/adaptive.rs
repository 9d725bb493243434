//! The cap that finds its own size.

use std::time::Duration;

use catraca::*;

use crate::refusal;

/// Takes every slot, tells them all the same, and gives the size that this leaves.
fn round(cap: &Limiter<Adaptive>, outcome: Outcome) -> u64 {
    let slots: Vec<_> = std::iter::from_fn(|| cap.try_acquire().ok()).collect();
    slots.into_iter().for_each(|mut slot| slot.report(outcome));
    cap.status().limit
}

#[test]
fn it_doubles_until_a_failure_and_then_adds_one_and_takes_off_a_tenth() {
    let cap = Limiter::new(Adaptive::new(3, 50));
    let sizes =
        "...x..xx".chars().map(|it| round(&cap, if it == 'x' { Outcome::Failure } else { Outcome::Success }));
    assert_eq!(sizes.collect::<Vec<_>>(), [6, 12, 24, 22, 23, 24, 22, 20]);
    assert_eq!([0; 99].map(|_| round(&cap, Outcome::Success))[98], 50);
    assert_eq!([0; 99].map(|_| round(&cap, Outcome::Failure))[98], 3);
    assert_eq!(refusal(cap.cost(4)), (Reason::TooLarge, None));
}

#[test]
fn it_does_not_grow_while_under_half_is_in_use() {
    let cap = Limiter::new(Adaptive::new(10, 200));
    for _ in 0..1_000 {
        [0; 4].map(|_| cap.try_acquire().unwrap()).into_iter().for_each(AdaptiveSlot::success);
    }
    assert_eq!(cap.status().limit, 10);
}

#[test]
fn a_reported_slot_stays_held_until_it_drops_and_only_its_first_report_counts() {
    let cap = Limiter::new(Adaptive::new(1, 9));
    let mut slot = cap.try_acquire().unwrap();
    slot.report(Outcome::Success);
    slot.report(Outcome::Failure);
    assert_eq!(refusal(&cap), (Reason::InFlight, None));
    drop(slot);
    assert_eq!(cap.status(), Status::new(2, 2, Some(Duration::ZERO)));
}

#[test]
fn its_size_is_restored_and_then_grows_by_ones() {
    let cap = Limiter::new(Adaptive::new(1, 200));
    cap.restore(Status::new(40, 3, None), Duration::ZERO).unwrap();
    cap.restore(Status::new(90, 3, None), Duration::ZERO).unwrap();
    assert_eq!((cap.remaining(), round(&cap, Outcome::Success)), (40, 41));
}

/// Work takes about 100 ticks. The server turns away what it has no room for, and the news takes `refusal_ticks`.
fn follows_a_server(refusal_ticks: u64) {
    let (cap, mut random) = (Limiter::new(Adaptive::new(1, 200)), fastrand::Rng::with_seed(refusal_ticks));
    let mut out: Vec<(u64, bool, AdaptiveSlot<_>)> = Vec::new();
    for (phase, (room, most_failed)) in [(40, 0.02), (10, 0.10), (40, 0.02)].into_iter().enumerate() {
        let (mut used, mut sent, mut failed) = (0, 0, 0);
        for now in (0..30_000).map(|tick| 30_000 * phase as u64 + tick) {
            for (_, is_served, slot) in out.extract_if(.., |(due, ..)| *due <= now) {
                if is_served { slot.success() } else { slot.failure() }
            }
            let mut serving = out.iter().filter(|(_, is_served, _)| *is_served).count();
            while let Ok(slot) = cap.try_acquire() {
                let is_served = serving < room;
                out.push((
                    now + if is_served { random.u64(80..=120) } else { refusal_ticks },
                    is_served,
                    slot,
                ));
                (serving, sent, failed) =
                    (serving + usize::from(is_served), sent + 1, failed + u32::from(!is_served));
            }
            used += serving.min(room);
        }
        let (usage, failures) = (used as f64 / (30_000 * room) as f64, f64::from(failed) / f64::from(sent));
        println!("refused in {refusal_ticks}, room for {room}: {usage:.3} used, {failures:.3} failed");
        assert!(usage >= 0.85 && failures < most_failed);
    }
}

#[test]
fn it_follows_a_server_that_takes_40_then_10_then_40() {
    [1, 20, 100].into_iter().for_each(follows_a_server);
}

/// Reports so many successes, one at a time, and gives the size that this leaves.
fn succeed(cap: &Limiter<Adaptive>, times: u32) -> u64 {
    (0..times).for_each(|_| cap.try_acquire().unwrap().success());
    cap.status().limit
}

#[test]
fn each_round_grows_it_only_if_half_was_in_use_in_that_round() {
    let cap = Limiter::new(Adaptive::new(10, 200));
    let four = cap.cost(4).try_acquire().unwrap();
    assert_eq!([succeed(&cap, 10), succeed(&cap, 99)], [20, 20]);
    drop(four);
    cap.reset();
    assert_eq!(succeed(&cap, 99), 10);

    cap.restore(Status::new(11, 11, None), Duration::ZERO).unwrap();
    let from_the_last_round = cap.cost(6).try_acquire().unwrap();
    assert_eq!(succeed(&cap, 11), 12);
    drop(from_the_last_round);
    assert_eq!(succeed(&cap, 99), 13);
}

#[test]
fn named_twice_for_more_than_its_least_it_is_only_busy() {
    let cap = Limiter::new(Adaptive::new(1, 9));
    assert_eq!(round(&cap, Outcome::Success), 2);
    let _slot = cap.try_acquire().unwrap();
    assert_eq!(refusal(all((&cap, &cap))).0, Reason::InFlight);
}
