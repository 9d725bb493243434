//! A bucket's refund that stalls on its reading of the clock while others come and go, and is then interrupted again.

use catraca::*;

use crate::interrupts::{Hooked, leak};
use crate::{HOUR, SECOND, passes};

type Table = &'static Keyed<u8, Gcra, &'static Hooked>;

fn table() -> (Table, &'static Hooked) {
    let clock = leak(Hooked::default());
    clock.is_read_first.set(true);
    (leak(Keyed::with_clock(Gcra::new(Rate::per_second(1), 100), 2, clock)), clock)
}

/// Ten units are refunded as of 0 s, though by the swap six have refilled and gone to another, who has twenty out.
/// `then` comes between that swap and the refund's return.
fn status_after(then: fn(Table, &ManualClock)) -> Status {
    let (table, clock) = table();
    let [first, second] = [10, 20].map(|cost| table.key(1).cost(cost).try_acquire().unwrap());
    clock.interrupt(move || {
        clock.time.advance(6 * SECOND);
        second.settle(0);
        assert_eq!(passes(table.key(1).cost(20), 1), 1);
        clock.is_read_first.set(false);
        clock.interrupt(move || then(table, &clock.time));
    });
    first.refund();
    assert!(clock.handler.take().is_none());
    table.key(1).status()
}

#[test]
fn a_stalled_refund_gives_back_nothing_that_has_refilled_meanwhile() {
    assert_eq!(status_after(|_, _| ()).remaining, 80);
    assert_eq!(status_after(|table, _| _ = passes(table.key(1), 3)).remaining, 77);
}

#[test]
fn a_refund_that_stalls_again_after_a_racers_charge_errs_on_the_safe_side() {
    // Four of the 23 are still out at 25 s.
    let status = status_after(|table, clock| (passes(table.key(1), 3), clock.set(25 * SECOND)).1);
    assert!((90..=96).contains(&status.remaining), "{status:?}");
}

#[test]
fn what_a_stalled_refund_takes_back_is_in_a_new_rules_units() {
    const FASTER: Gcra = Gcra::new(Rate::per_second(1_000), 100);
    const SLOWER: Gcra = Gcra::new(Rate::per_minute(1), 100);
    assert_eq!(status_after(|table, _| table.set_rule(FASTER)).remaining, 80);
    assert_eq!(status_after(|table, _| table.set_rule(SLOWER)).remaining, 80);
}

#[test]
fn what_a_stalled_refund_takes_back_adds_nothing_to_a_centurys_debt() {
    let status = status_after(|table, _| table.key(1).cost(u64::MAX).charge().unwrap());
    assert_eq!(status.reset, Some(100 * 366 * 24 * HOUR));
}

#[test]
fn a_refund_gives_back_no_more_for_a_clock_that_goes_back_during_it() {
    let (table, clock) = table();
    let [own, other, _] = [1, 2, 1].map(|key| table.key(key).cost(10).try_acquire().unwrap());
    clock.time.set(6 * SECOND);
    clock.interrupt(move || (other.refund(), clock.time.set(SECOND)).1);
    own.refund();
    assert_eq!(table.key(1).remaining(), 85);
}

#[test]
fn a_refund_that_filled_its_bucket_takes_nothing_from_a_later_charge() {
    let (table, clock) = table();
    let [own, other] = [1, 2].map(|key| table.key(key).cost(10).try_acquire().unwrap());
    clock.interrupt(move || {
        other.refund();
        clock.time.advance(6 * SECOND);
        clock.interrupt(move || _ = passes(table.key(1), 3));
    });
    own.refund();
    assert_eq!(table.key(1).remaining(), 97);
}
