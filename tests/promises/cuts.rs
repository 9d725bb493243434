//! A shorter rule moves a sliding window's ends back, and a probe's, so later units can come to have the ends that earlier ones had.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use catraca::*;

use crate::interrupts::{Hooked, leak};
use crate::{HOUR, MINUTE, SECOND, passes};

type Window = &'static Limiter<SlidingWindow, &'static Hooked>;

const LONG: SlidingWindow = SlidingWindow::new(Rate::new(6, MINUTE));
const SHORT: SlidingWindow = SlidingWindow::new(Rate::new(6, Duration::from_secs(10)));

fn window() -> (Window, &'static Hooked) {
    let clock = leak(Hooked::default());
    (leak(Limiter::with_clock(LONG, clock)), clock)
}

/// Sets the shorter rule, and runs `step` when that is in force and the window has yet to be cut.
fn during_the_change(window: Window, clock: &Hooked, step: impl FnOnce() + 'static) {
    clock.interrupt(step);
    window.set_rule(SHORT);
}

#[test]
fn a_permit_from_just_before_a_cut_refunds_none_of_the_units_that_later_have_its_end() {
    for next_rule in [SHORT, LONG] {
        let ((window, clock), permit) = (window(), leak(Cell::new(None)));
        window.try_acquire().unwrap();
        during_the_change(window, clock, move || permit.set(window.cost(3).try_acquire().ok()));
        window.set_rule(next_rule);
        clock.time.set(55 * SECOND);
        assert_eq!(passes(window, 9), 6);
        permit.take().unwrap().refund();
        assert_eq!(window.remaining(), 0);
    }
}

#[test]
fn a_permit_that_a_change_did_not_cut_is_refunded_though_other_keys_were() {
    let (clock, permit) = (leak(Hooked::default()), leak(Cell::new(None)));
    let table = leak(Keyed::<u8, _, _>::with_clock(LONG, 9, clock));
    table.key(1).try_acquire().unwrap();
    clock.interrupt(move || permit.set(table.key(2).cost(3).try_acquire().ok()));
    table.set_rule(SHORT);
    permit.take().unwrap().refund();
    assert_eq!(table.key(2).remaining(), 6);
}

#[test]
fn a_clock_that_panics_in_a_cut_costs_no_later_refund() {
    for reading in 0..3 {
        let (window, clock) = window();
        window.try_acquire().unwrap();
        clock.readings_before.set(reading);
        let change = || during_the_change(window, clock, || resume_unwind(Box::new(())));
        assert!(catch_unwind(AssertUnwindSafe(change)).is_err());
        window.set_rule(SHORT);
        window.rule(SlidingWindow::new(Rate::new(6, HOUR))).try_acquire().unwrap().refund();
        assert_eq!(window.remaining(), 5);
    }
}

#[test]
fn a_refund_that_stalls_while_a_cut_restores_its_word_leaves_the_newer_segment_counted() {
    let (window, clock) = window();
    let permit = window.cost(3).try_acquire().unwrap();
    clock.time.set(50 * SECOND);
    clock.interrupt(move || {
        window.cost(3).try_acquire().unwrap();
        window.set_rule(SHORT);
    });
    permit.refund();
    assert_eq!(window.remaining(), 0);
}

#[test]
fn a_refund_that_stalls_until_later_units_restore_its_word_leaves_those_counted() {
    for (woken_at, remaining) in [(50, 2), (60, 6)] {
        let (window, clock) = window();
        window.try_acquire().unwrap();
        during_the_change(window, clock, move || {
            let permit = window.cost(3).try_acquire().unwrap();
            clock.interrupt(move || {
                window.set_rule(SHORT);
                clock.time.set(50 * SECOND);
                window.cost(4).try_acquire().unwrap();
                clock.time.set(woken_at * SECOND);
            });
            permit.refund();
        });
        assert_eq!(window.remaining(), remaining);
    }
}

#[test]
fn a_charge_that_stalls_while_a_cut_restores_its_word_counts_the_newer_segment() {
    for (cost, admitted) in [(2, 1), (3, 0)] {
        let (window, clock) = window();
        let other = Limiter::with_clock(FixedWindow::new(Rate::per_hour(1)), clock);
        window.cost(2).try_acquire().unwrap();
        clock.time.set(50 * SECOND);
        // The second reading is the other member's, when the window's charge has been worked out.
        clock.readings_before.set(1);
        clock.interrupt(move || {
            window.cost(2).try_acquire().unwrap();
            window.set_rule(SHORT);
        });
        assert_eq!(passes(all((window.cost(cost), &other)), 1), admitted);
        let Status { remaining, debt, .. } = window.status();
        assert_eq!([remaining, debt, other.remaining()], if admitted == 1 { [0, 0, 0] } else { [2, 0, 1] });
        clock.time.set(MINUTE);
        assert_eq!(window.remaining(), 6);
    }
}

#[test]
fn a_probe_from_just_before_a_cut_frees_no_place_that_has_gone_to_another() {
    let (clock, probe) = (leak(Hooked::default()), leak(Cell::new(None)));
    let breaker = leak(Limiter::with_clock(Breaker::new(1, HOUR).probes(2), clock));
    breaker.trip();
    clock.time.set(HOUR);
    std::mem::forget(breaker.try_acquire().unwrap());
    clock.interrupt(move || probe.set(breaker.try_acquire().ok()));
    breaker.set_rule(Breaker::new(1, MINUTE).probes(2));
    clock.time.advance(MINUTE);
    let _later = [0; 2].map(|_| breaker.try_acquire().unwrap());
    drop(probe.take().unwrap());
    assert!(breaker.check().is_err());
}

#[test]
fn a_part_that_followed_its_whole_through_a_cut_refunds_nothing_of_a_later_window() {
    let window = |period| FixedWindow::new(Rate::new(10, period)).aligned();
    for reading in 0..2 {
        let clock = leak(Hooked::default());
        let table = leak(Keyed::<u8, _, _>::with_clock(window(HOUR), 9, clock).partition(Share::percent(50)));
        // A new key reads the clock as it is charged, in the whole and then in the part.
        clock.readings_before.set(reading);
        clock.interrupt(move || table.set_rule(window(MINUTE)).unwrap());
        let permit = table.part().key(1).cost(3).try_acquire().unwrap();
        assert_eq!(table.current_rule(), window(MINUTE));
        clock.time.set(59 * MINUTE);
        assert_eq!(passes(table.part().key(1), 9), 5);
        permit.refund();
        assert_eq!(table.part().key(1).remaining(), 0);
    }
}

#[test]
fn a_permit_that_ends_just_where_a_cut_does_refunds_its_own_segment() {
    let (window, clock) = window();
    let roomy = SlidingWindow::new(Rate::new(20, 10 * SECOND));
    let permit = window.cost(5).rule(SHORT).try_acquire().unwrap();
    window.try_acquire().unwrap();
    window.set_rule(roomy);
    clock.time.set(SECOND / 2);
    window.cost(4).try_acquire().unwrap();
    permit.refund();
    assert_eq!(window.remaining(), 15);
    clock.time.set(10 * SECOND);
    assert_eq!(window.remaining(), 15);
}
