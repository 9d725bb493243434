//! One call in the middle of another, as a racer's or an interrupt handler's is: at each reading of the clock in turn.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use catraca::*;

use crate::{HOUR, MINUTE, SECOND, passes, refusal};

#[derive(Default)]
pub struct Hooked {
    pub time: ManualClock,
    pub readings_before: Cell<u32>,
    pub handler: Cell<Option<Box<dyn FnOnce()>>>,
    /// Whether the handler comes just after the reading, and not just before it.
    pub is_read_first: Cell<bool>,
}

impl Hooked {
    /// Runs `handler` at the next reading, or after `readings_before` more.
    pub fn interrupt(&self, handler: impl FnOnce() + 'static) {
        self.handler.set(Some(Box::new(handler)));
    }
}

impl Clock for Hooked {
    fn now_nanos(&self) -> u64 {
        let first = self.is_read_first.get().then(|| self.time.now_nanos());
        match self.readings_before.get().checked_sub(1) {
            Some(fewer) => self.readings_before.set(fewer),
            None => self.handler.take().into_iter().for_each(|handler| handler()),
        }
        first.unwrap_or_else(|| self.time.now_nanos())
    }
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The different outcomes, when `handler` interrupts `call` at each of its readings.
fn outcomes<S: 'static, T: Ord>(
    set_up: impl Fn(&'static Hooked) -> S,
    call: impl Fn(&S),
    handler: fn(&S),
    outcome: impl Fn(&S, &ManualClock) -> T,
) -> Vec<T> {
    let at_reading = |readings_before| {
        let clock = leak(Hooked::default());
        let store = leak(set_up(clock));
        clock.readings_before.set(readings_before);
        clock.interrupt(move || handler(store));
        call(store);
        clock.handler.take().is_none().then(|| outcome(store, &clock.time))
    };
    Vec::from_iter((0..).map_while(at_reading).collect::<BTreeSet<_>>())
}

const fn sliding(period: Duration) -> SlidingWindow {
    SlidingWindow::new(Rate::new(20, period))
}

/// What remains at each of these seconds.
fn remaining_at<const N: usize>(claim: impl Claim, clock: &ManualClock, seconds: [u32; N]) -> [u64; N] {
    seconds.map(|second| (clock.set(second * SECOND), claim.remaining()).1)
}

#[test]
fn a_sliding_window_counts_each_unit_once_whatever_interrupts_the_start_of_a_segment() {
    type Window = &'static Limiter<SlidingWindow, &'static Hooked>;
    type Handler = fn(&(Window, Cell<Option<Permit<Window>>>));
    // Nine units at 0 s, four at 10 s, and the call's three at 20 s.
    let with = |handler: Handler| {
        let set_up = |clock: &'static Hooked| {
            let window = leak(Limiter::with_clock(sliding(MINUTE), clock));
            let [_, permit] =
                [9, 1].map(|cost| (window.cost(cost).try_acquire(), clock.time.set(10 * SECOND)).0);
            window.cost(3).try_acquire().unwrap();
            clock.time.set(20 * SECOND);
            (window, Cell::new(permit.ok()))
        };
        let call = |(window, _): &(Window, _)| assert_eq!(passes(window.cost(3), 1), 1);
        outcomes(set_up, call, handler, |(window, _), clock| {
            remaining_at(*window, clock, [20, 25, 60, 71, 80])
        })
    };
    assert_eq!(with(|(window, _)| assert_eq!(window.remaining(), 7)), [[4, 4, 13, 17, 20]]);
    assert_eq!(with(|(window, _)| assert_eq!(passes(*window, 2), 2)), [[2, 2, 11, 15, 20]]);
    assert_eq!(with(|(_, permit)| permit.take().refund()), [[5, 5, 14, 17, 20]]);
    assert_eq!(with(|(window, _)| window.reset()), [[17, 17, 17, 17, 20]]);
    assert_eq!(with(|(window, _)| window.set_rule(sliding(5 * SECOND))), [[4, 20, 20, 20, 20]]);
    // Two units that are restored are taken to be among the newest four, unless those are being filed away.
    assert_eq!(
        with(|(window, _)| {
            window.restore(Status::new(20, 18, Some(SECOND)), Duration::ZERO).unwrap();
            assert!(window.remaining() <= 7);
        }),
        [[2, 2, 11, 17, 20], [4, 4, 13, 17, 20]]
    );
}

#[test]
fn a_table_that_is_reset_or_shortened_as_a_segment_begins_keeps_no_unit_too_long() {
    type Table = Keyed<u8, SlidingWindow, &'static Hooked>;
    // The cell that the call files into is one that an earlier reset has blanked.
    let with = |handler: fn(&Table)| {
        let set_up = |clock: &'static Hooked| {
            let table = Table::with_clock(sliding(MINUTE), 1, clock);
            passes(table.key(1), 1);
            passes(table.key(1).rule(sliding(HOUR)), 1);
            table.reset_all();
            passes(table.key(1), 4);
            clock.time.set(20 * SECOND);
            table
        };
        let call = |table: &Table| assert_eq!(passes(table.key(1).cost(3), 1), 1);
        outcomes(set_up, call, handler, |table, clock| remaining_at(table.key(1), clock, [20, 25]))
    };
    assert_eq!(with(|table| table.reset_all()), [[17, 17]]);
    assert_eq!(with(|table| table.key(1).reset()), [[17, 17]]);
    assert_eq!(with(|table| table.set_rule(sliding(5 * SECOND))), [[13, 20]]);
}

#[test]
fn a_first_charge_or_a_trip_that_a_shorter_rule_interrupts_is_cut_to_it() {
    let window = outcomes(
        |clock| Limiter::with_clock(sliding(HOUR), clock),
        |window| assert_eq!(passes(window.cost(20), 1), 1),
        |window| window.set_rule(sliding(MINUTE)),
        |window, _| refusal(window).1,
    );
    let breaker = outcomes(
        |clock| Limiter::with_clock(Breaker::new(1, HOUR), clock),
        Limiter::trip,
        |breaker| breaker.set_rule(Breaker::new(1, MINUTE)),
        |breaker, _| refusal(breaker).1,
    );
    assert_eq!([window, breaker], [[Some(MINUTE)]; 2]);
}

#[test]
fn a_probe_that_a_shorter_rule_interrupts_keeps_its_place_no_longer_than_that_rule_says() {
    let waits = outcomes(
        |clock| {
            let breaker = Limiter::with_clock(Breaker::new(1, HOUR).probes(1), clock);
            breaker.trip();
            clock.time.set(HOUR);
            breaker
        },
        |breaker| std::mem::forget(breaker.try_acquire().unwrap()),
        |breaker| breaker.set_rule(Breaker::new(1, MINUTE).probes(1)),
        |breaker, _| refusal(breaker).1,
    );
    assert_eq!(waits, [Some(MINUTE)]);
}

#[test]
fn a_change_of_rule_reaches_a_key_that_is_charged_while_it_is_being_changed() {
    let set_up = |clock| {
        let table = Keyed::<u8, _, _>::with_clock(sliding(HOUR), 1, clock);
        assert_eq!(passes(table.key(1), 19), 19);
        table
    };
    let waits = outcomes(
        set_up,
        |table| table.set_rule(sliding(MINUTE)),
        |table| assert_eq!(passes(table.key(1), 2), 1),
        |table, _| refusal(table.key(1)).1,
    );
    assert_eq!(waits, [Some(MINUTE)]);
}

#[test]
fn a_stores_first_new_rule_is_in_force_while_its_words_are_being_carried_over() {
    let remaining = outcomes(
        |clock| Limiter::with_clock(Gcra::new(Rate::per_second(1), 100), clock),
        |bucket| bucket.set_rule(Gcra::new(Rate::per_second(1), 10)),
        |bucket| assert_eq!(refusal(bucket.cost(11)).0, Reason::TooLarge),
        |bucket, _| bucket.remaining(),
    );
    assert_eq!(remaining, [10]);
}

#[test]
fn two_first_requests_for_the_last_slot_evict_no_live_key() {
    let set_up = |clock| {
        let table =
            StaticKeyed::<u8, _, 1, _>::with_clock(FixedWindow::new(Rate::per_hour(1)), clock, Seed::new(1));
        assert!((1..16).all(|key| passes(table.key(key), 1) == 1));
        table
    };
    let kept = outcomes(
        set_up,
        |table| _ = passes(table.key(0), 1),
        |table| _ = passes(table.key(0), 1),
        |table, _| (0..16).filter(|key| refusal(table.key(*key)).0 == Reason::Window).count(),
    );
    assert_eq!(kept, [16]);
}

#[test]
fn a_panic_gives_back_nothing_that_has_refilled_and_gone_to_a_racer() {
    let once = Gcra::new(Rate::per_second(1), 1);
    let remaining = outcomes(
        |clock| {
            (Limiter::with_clock(once, &clock.time), Keyed::<u8, _, _>::with_clock(once, 1, clock), clock)
        },
        |(bucket, table, _)| _ = catch_unwind(AssertUnwindSafe(|| passes(all((bucket, table.key(1))), 1))),
        |(bucket, _, clock)| {
            clock.time.advance(SECOND);
            bucket.try_acquire().unwrap();
            resume_unwind(Box::new(()))
        },
        |(bucket, ..), _| bucket.remaining(),
    );
    assert_eq!(remaining, [0]);
}

#[test]
fn a_panic_gives_back_nothing_after_a_racers_refund_though_the_bucket_looks_untouched() {
    let rule = Gcra::new(Rate::per_second(1), 3);
    let set_up = |clock: &'static Hooked| {
        let bucket = leak(Limiter::with_clock(rule, &clock.time));
        (bucket, Keyed::<u8, _, _>::with_clock(rule, 1, clock), Cell::new(bucket.try_acquire().ok()))
    };
    let remaining = outcomes(
        set_up,
        |(bucket, table, _)| _ = catch_unwind(AssertUnwindSafe(|| passes(all((*bucket, table.key(1))), 1))),
        |(bucket, _, earlier)| {
            earlier.take().refund();
            bucket.try_acquire().unwrap();
            resume_unwind(Box::new(()))
        },
        |(bucket, ..), _| bucket.remaining(),
    );
    assert_eq!(remaining, [1]);
}

#[test]
fn a_part_that_loses_a_race_still_ends_with_its_whole() {
    let set_up = |clock: &'static Hooked| {
        let window =
            Limiter::with_clock(FixedWindow::new(Rate::per_minute(10)), clock).partition(Share::percent(50));
        assert_eq!(passes(window.part(), 1), 1);
        clock.time.set(30 * SECOND);
        window
    };
    let remaining = outcomes(
        set_up,
        |window| assert_eq!(passes(window.part(), 1), 1),
        |window| window.part().reset(),
        |window, clock| remaining_at(window.part(), clock, [59, 60]),
    );
    assert_eq!(remaining, [[4, 5]]);
}

#[test]
fn a_part_that_a_shorter_rule_interrupts_still_ends_with_its_whole() {
    type Table = Partition<Keyed<u8, FixedWindow, &'static Hooked>>;
    let with = |call: fn(&Table)| {
        outcomes(
            |clock| {
                Keyed::with_clock(FixedWindow::new(Rate::per_hour(10)), 9, clock)
                    .partition(Share::percent(50))
            },
            call,
            |table| table.set_rule(FixedWindow::new(Rate::per_minute(10))).unwrap(),
            |table, clock| remaining_at(table.part().key(1), clock, [59, 60]),
        )
    };
    let acquired = with(|table| assert_eq!(passes(table.part().key(1), 1), 1));
    assert_eq!([acquired, with(|table| table.part().key(1).charge().unwrap())], [[[4, 5]]; 2]);
}

#[test]
fn a_segment_that_a_refund_begins_as_a_shorter_rule_is_set_is_cut_to_it() {
    type Window = &'static Limiter<SlidingWindow, &'static Hooked>;
    let set_up = |clock: &'static Hooked| {
        let window = leak(Limiter::with_clock(sliding(MINUTE), clock));
        window.try_acquire().unwrap();
        let permit = window.try_acquire().ok();
        clock.time.set(20 * SECOND);
        (window, Cell::new(permit), clock)
    };
    // The call has closed the word when the refund finds it, and the refund is interrupted in its turn.
    let refund = |(window, permit, clock): &(Window, Cell<Option<Permit<Window>>>, &Hooked)| {
        let window = *window;
        clock.interrupt(move || window.set_rule(sliding(50 * SECOND)));
        permit.take().refund();
    };
    let remaining = outcomes(
        set_up,
        |(window, ..)| assert_eq!(passes(window.cost(3), 1), 1),
        refund,
        |(window, ..), clock| remaining_at(*window, clock, [69, 70]),
    );
    assert_eq!(remaining, [[17, 20]]);
}

#[test]
fn a_segment_that_is_filed_and_cut_during_a_decision_is_not_counted_twice() {
    type Window = &'static Limiter<SlidingWindow, &'static Hooked>;
    fn file_and_cut(window: Window, clock: &Hooked, cost: u64, period: Duration) {
        clock.time.advance(10 * MINUTE);
        window.cost(cost).try_acquire().unwrap();
        window.set_rule(sliding(period));
    }
    // The first time sends the call to its slow path, and the second comes at a reading of that.
    for reading in 0..2 {
        let clock = leak(Hooked::default());
        let window = leak(Limiter::with_clock(sliding(HOUR), clock));
        window.cost(10).try_acquire().unwrap();
        clock.interrupt(move || {
            file_and_cut(window, clock, 5, 40 * MINUTE);
            clock.readings_before.set(reading);
            clock.interrupt(move || file_and_cut(window, clock, 1, 20 * MINUTE));
        });
        assert_eq!((passes(window, 1), window.remaining()), (1, 3));
    }
}

#[test]
fn a_batch_that_was_refused_asks_for_less_though_a_racer_has_made_room() {
    let set_up = |clock| {
        let bucket = Limiter::with_clock(Gcra::new(Rate::per_second(1), 8), clock);
        bucket.cost(8).try_acquire().unwrap();
        bucket
    };
    let take = |bucket: &Limiter<_, _>| {
        let mut batch = bucket.batch(4);
        let _ = batch.try_acquire();
        std::mem::forget(batch);
    };
    assert_eq!(outcomes(set_up, take, Limiter::reset, |bucket, _| 8 - bucket.remaining()), [0, 1, 3]);
}

#[test]
fn an_undo_after_a_racers_refund_leaves_a_bucket_not_a_nanosecond_fuller_than_if_neither_had_been_charged() {
    for (count, start) in [1, 3, 7, 30].into_iter().flat_map(|count| (0..40).map(move |at| (count, at))) {
        let (rule, unit) = (Gcra::new(Rate::per_second(count), 9), SECOND / count as u32);
        let set_up = |clock: &'static Hooked| {
            clock.time.set(unit * start / 7);
            let [bucket, twin] = [0; 2].map(|_| leak(Limiter::with_clock(rule, &clock.time)));
            let permit = Cell::new(bucket.try_acquire().ok());
            assert_eq!(passes(all((bucket, twin)), 1), 1);
            let once = Keyed::<u8, _, _>::with_clock(FixedWindow::new(Rate::per_hour(1)), 1, clock);
            (bucket, twin, once, permit, (clock, unit))
        };
        let is_no_fuller = outcomes(
            set_up,
            |(bucket, _, once, ..)| _ = passes(all((*bucket, once.key(1))), 1),
            |(bucket, twin, once, permit, (clock, unit))| {
                permit.take().refund();
                clock.time.advance(*unit * 3 / 2);
                assert_eq!(passes(all((*bucket, *twin)), 1) + passes(once.key(1), 1), 2);
            },
            |(bucket, twin, ..), _| bucket.status().reset >= twin.status().reset,
        );
        assert_eq!(is_no_fuller, [true], "{count} a second, from {start}");
    }
}

const fn bucket(per_second: u64) -> Gcra {
    Gcra::new(Rate::per_second(per_second), 100)
}

type Buckets = Keyed<u8, Gcra, &'static Hooked>;

/// Makes a table whose rate has been set so many times, last to 100 a second, and in which key 1 has used some units.
fn buckets(changes: u64, used: u64) -> impl Fn(&'static Hooked) -> Buckets {
    move |clock| {
        let table = Keyed::with_clock(bucket(100 + changes), 9, clock);
        (0..changes).rev().for_each(|left| table.set_rule(bucket(100 + left)));
        table.key(1).try_acquire().unwrap().refund();
        table.key(1).cost(used).try_acquire().unwrap();
        table
    }
}

#[test]
fn a_charge_is_counted_in_the_last_rules_units_though_two_changes_leave_its_word_as_it_was() {
    let calls: [fn(&Buckets); 2] = [
        |table| assert_eq!(passes(table.key(1).cost(30), 1), 1),
        |table| table.key(1).cost(30).charge().unwrap(),
    ];
    let slow_down: fn(&Buckets) = |table| [7, 10].into_iter().for_each(|rate| table.set_rule(bucket(rate)));
    // Five units at 100 a second are as long as fifty at 1,000.
    let speed_up: fn(&Buckets) = |table| {
        [7, 1_000].into_iter().for_each(|rate| table.set_rule(bucket(rate)));
        table.key(1).cost(45).try_acquire().unwrap();
    };
    for changes in 0..3 {
        for call in calls {
            let remaining = |used, handler| {
                outcomes(buckets(changes, used), call, handler, |table, _| table.key(1).remaining())
            };
            assert_eq!((remaining(0, slow_down), remaining(5, speed_up)), (vec![70], vec![20]));
        }
    }
}

#[test]
fn a_change_of_rate_that_is_finished_and_taken_back_meanwhile_leaves_the_units_as_they_were() {
    let after_one_more = |table: &Buckets, _: &_| (table.set_rule(bucket(1)), table.key(1).remaining()).1;
    for changes in 0..3 {
        let [call, handler]: [fn(&Buckets); 2] =
            [|table| table.set_rule(bucket(10)), |table| table.set_rule(bucket(100))];
        assert_eq!(outcomes(buckets(changes, 60), call, handler, after_one_more), [40]);
    }
}

#[test]
fn a_window_that_opens_while_its_period_is_changed_twice_ends_by_the_last() {
    let window = |period| FixedWindow::new(Rate::new(1, period));
    let waits = outcomes(
        |clock| (Limiter::with_clock(window(HOUR), clock), [MINUTE, SECOND].map(window)),
        |(limiter, _)| assert_eq!(passes(limiter, 1), 1),
        |(limiter, rules)| rules.iter().for_each(|rule| limiter.set_rule(*rule)),
        |(limiter, _), _| refusal(limiter).1,
    );
    assert_eq!(waits, [Some(SECOND)]);
}

#[test]
fn a_new_key_gets_a_tables_one_idle_slot_though_the_rule_changes_during_the_search() {
    for idle in 0..16 {
        let set_up = |clock| {
            let table = StaticKeyed::<u8, _, 1, _>::with_clock(bucket(100), clock, Seed::new(1));
            let permits = Vec::from_iter((0..16).map(|key| table.key(key).try_acquire().unwrap()));
            permits.into_iter().nth(idle).refund();
            table
        };
        let live = outcomes(
            set_up,
            |table| assert_eq!(passes(table.key(16), 1), 1),
            |table| table.set_rule(bucket(10)),
            |table, _| table.live_keys(),
        );
        assert_eq!(live, [16]);
    }
}

#[test]
fn a_count_of_live_keys_judges_no_word_that_has_been_replaced_meanwhile() {
    let set_up = |clock| (buckets(0, 60)(clock), Cell::new(9));
    let counts = outcomes(
        set_up,
        |(table, count)| count.set(table.live_keys()),
        |(table, _)| table.key(1).reset(),
        |(_, count), _| count.get(),
    );
    assert_eq!(counts, [0]);
}
