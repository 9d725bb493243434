//! Each rule as the manual words it, in wide integers and unpacked fields.

use std::time::Duration;

use catraca::*;

use super::figures::{CENTURY, DAY, Figure, MS};

/// A refusal's reason and its wait in nanoseconds.
pub type No = (Reason, Option<u64>);

#[derive(Clone, Copy, Debug, PartialEq, arbitrary::Arbitrary)]
#[cfg_attr(test, derive(proptest_derive::Arbitrary))]
pub enum End {
    Dropped,
    #[cfg_attr(test, proptest(weight = 2))]
    Refunded,
    Succeeded,
    #[cfg_attr(test, proptest(weight = 2))]
    Failed,
}

/// What a rule is made from: two figures, and a choice of form.
pub type Recipe = (Figure, Figure, u8);

#[derive(PartialEq)]
pub enum Restores {
    Exactly,
    NoLooser,
    Nothing,
}

pub trait Model: Default {
    type Rule: Rule;
    type Ticket;

    fn rule(recipe: Recipe) -> Self::Rule;
    fn remaining(&self, rule: Self::Rule, now: u64) -> u64;
    /// Why a cost above `remaining` is refused.
    fn refuse(&self, rule: Self::Rule, now: u64, cost: u64) -> No;
    fn take(&mut self, rule: Self::Rule, now: u64, cost: u64) -> Self::Ticket;
    /// Returns how the real permit is to end: as asked, unless the manual leaves the result open.
    fn settle(&mut self, rule: Self::Rule, ticket: Self::Ticket, end: End, now: u64) -> End;
    fn reset(&mut self);
    fn is_live(&self, now: u64) -> bool;

    /// Until all of it is back.
    fn reset_in(&self, _: Self::Rule, now: u64) -> Option<u64> {
        (!self.is_live(now)).then_some(0)
    }

    /// Whether `restore` brings back all that time will show of the state.
    const RESTORES: Restores = Restores::Exactly;

    /// Whether the manual says just what it does when a clock goes back.
    const CAN_GO_BACK: bool = true;

    /// A cost that is never refused.
    fn owe(&mut self, _rule: Self::Rule, _now: u64, _cost: u64) {}

    /// So many of a permit's units were not used. Returns false where the manual leaves the result open.
    fn unused(&mut self, rule: Self::Rule, ticket: Self::Ticket, _units: u64, now: u64) -> bool {
        self.settle(rule, ticket, End::Dropped, now);
        true
    }

    /// Whether it has made a choice that the manual leaves open, and so can predict no more.
    fn has_guessed(&self) -> bool {
        false
    }

    /// A table may have given the slot away while it was idle.
    fn may_be_evicted(&mut self) {}

    /// This is the store's rule from now on.
    fn in_store(&mut self, _rule: Self::Rule) {}

    /// The store's rule has changed.
    fn carry(&mut self, _before: Self::Rule, _rule: Self::Rule, _now: u64) {}

    /// This is a part, and it and its whole have just been charged.
    fn follow(&mut self, _whole: &Self) {}

    /// `trip` or `set_spent`.
    fn force(&mut self, _rule: Self::Rule, _now: u64, _figure: u64) {}

    fn ask(&self, rule: Self::Rule, now: u64, cost: u64) -> Result<(), No> {
        if cost <= self.remaining(rule, now) { Ok(()) } else { Err(self.refuse(rule, now, cost)) }
    }
}

/// For rules whose interval is whole nanoseconds. `grid` checks the others.
#[derive(Default)]
pub struct Bucket {
    full_at: u64,
    resets: u64,
}

fn interval(rule: Gcra) -> u64 {
    rule.rate().period().as_nanos() as u64 / rule.rate().count()
}

impl Model for Bucket {
    type Rule = Gcra;
    /// When, how many nanoseconds' worth, after how many resets, and the end of its place.
    type Ticket = (u64, u64, u64, u64);

    fn rule((interval, burst, form): Recipe) -> Gcra {
        let interval = if form % 2 == 0 { interval.up_to(366 * DAY) } else { interval.up_to(1_000) * MS };
        let count = 1 + u64::from(form / 2 % 4);
        Gcra::new(Rate::new(count, Duration::from_nanos(count * interval)), burst.up_to(CENTURY / interval))
    }

    fn remaining(&self, rule: Gcra, now: u64) -> u64 {
        rule.burst().saturating_sub(self.full_at.saturating_sub(now).div_ceil(interval(rule)))
    }

    fn refuse(&self, rule: Gcra, now: u64, cost: u64) -> No {
        if cost > rule.burst() {
            return (Reason::TooLarge, None);
        }
        (Reason::Rate, Some(self.full_at - now - (rule.burst() - cost) * interval(rule)))
    }

    fn take(&mut self, rule: Gcra, now: u64, cost: u64) -> Self::Ticket {
        self.full_at = self.full_at.max(now) + cost * interval(rule);
        (now, cost * interval(rule), self.resets, self.full_at)
    }

    fn settle(&mut self, _: Gcra, (at, worth, resets, _): Self::Ticket, end: End, now: u64) -> End {
        if resets != self.resets {
            return End::Dropped;
        }
        if end == End::Refunded && self.full_at > now {
            self.full_at = self.full_at.saturating_sub(worth.saturating_sub(now.saturating_sub(at))).max(now);
        }
        end
    }

    fn unused(&mut self, rule: Gcra, (.., resets, place): Self::Ticket, units: u64, now: u64) -> bool {
        if resets == self.resets && self.full_at > now {
            let not_yet_due = (units * interval(rule)).min(place.saturating_sub(now));
            self.full_at = self.full_at.saturating_sub(not_yet_due).max(now);
        }
        resets == self.resets
    }

    fn owe(&mut self, rule: Gcra, now: u64, cost: u64) {
        let owed = self.full_at.max(now).saturating_add(cost.saturating_mul(interval(rule)));
        self.full_at = self.full_at.max(owed.min(now + CENTURY));
    }

    fn reset_in(&self, _: Self::Rule, now: u64) -> Option<u64> {
        Some(self.full_at.saturating_sub(now))
    }

    fn reset(&mut self) {
        *self = Self { full_at: 0, resets: self.resets + 1 };
    }

    fn carry(&mut self, before: Gcra, rule: Gcra, now: u64) {
        let missing = u128::from(self.full_at.saturating_sub(now)) * u128::from(interval(rule));
        let wait = missing.div_ceil(interval(before).into()).min((rule.burst() * interval(rule)).into());
        *self = Self { full_at: self.full_at.min(now) + wait as u64, resets: self.resets + 1 };
    }

    fn is_live(&self, now: u64) -> bool {
        self.full_at > now
    }
}

#[derive(Default)]
pub struct Window {
    start: u64,
    end: u64,
    used: u64,
    serial: u64,
    resets: u64,
}

pub const MOST_COUNTED: u64 = 1_048_575;

fn window_end(rule: FixedWindow, now: u64) -> u64 {
    let period = rule.rate().period().as_nanos() as u64;
    if rule == rule.aligned() { (now / period + 1) * period } else { now / MS * MS + period }
}

impl Model for Window {
    type Rule = FixedWindow;
    /// The cost, when, the window's serial number, and the resets before it.
    type Ticket = [u64; 4];

    fn rule((period, count, form): Recipe) -> FixedWindow {
        let period = Duration::from_millis(period.up_to(31 * DAY / MS));
        let rule = FixedWindow::new(Rate::new(count.up_to(MOST_COUNTED), period));
        if form % 3 == 2 { rule.aligned() } else { rule }
    }

    fn remaining(&self, rule: FixedWindow, now: u64) -> u64 {
        rule.rate().count().saturating_sub(if self.is_live(now) { self.used } else { 0 })
    }

    fn refuse(&self, rule: FixedWindow, now: u64, cost: u64) -> No {
        if cost > rule.rate().count() {
            return (Reason::TooLarge, None);
        }
        (Reason::Window, Some(self.end - now))
    }

    fn take(&mut self, rule: FixedWindow, now: u64, cost: u64) -> Self::Ticket {
        let mut at = now;
        if !self.is_live(now) {
            at = now.max(self.end);
            (self.start, self.end, self.used, self.serial) =
                (at / MS * MS, window_end(rule, at), 0, self.serial + 1);
        }
        self.used = self.used.saturating_add(cost).min(MOST_COUNTED);
        [cost, at, self.serial, self.resets]
    }

    fn settle(
        &mut self,
        rule: FixedWindow,
        [cost, at, serial, resets]: Self::Ticket,
        end: End,
        now: u64,
    ) -> End {
        let both_before_the_window = serial == self.serial && at.max(now) < self.start;
        if resets != self.resets || both_before_the_window {
            return End::Dropped;
        }
        let has_saturated = self.used == MOST_COUNTED && rule.rate().count() < MOST_COUNTED;
        if end == End::Refunded && serial == self.serial && self.is_live(now) && !has_saturated {
            self.used = self.used.saturating_sub(cost);
            if self.used == 0 {
                self.end = at.max(now) / MS * MS;
            }
        }
        end
    }

    fn unused(
        &mut self,
        rule: FixedWindow,
        [_, at, serial, resets]: Self::Ticket,
        units: u64,
        now: u64,
    ) -> bool {
        self.settle(rule, [units, at, serial, resets], End::Refunded, now) == End::Refunded
    }

    fn owe(&mut self, rule: FixedWindow, now: u64, cost: u64) {
        self.take(rule, now, cost);
    }

    fn reset_in(&self, _: Self::Rule, now: u64) -> Option<u64> {
        Some(if self.is_live(now) { self.end - now } else { 0 })
    }

    fn reset(&mut self) {
        *self = Self { resets: self.resets + 1, end: 0, used: 0, ..*self };
    }

    fn carry(&mut self, _: FixedWindow, rule: FixedWindow, now: u64) {
        (self.end, self.resets) = (self.end.min(window_end(rule, now)), self.resets + 1);
    }

    fn follow(&mut self, whole: &Self) {
        self.end = whole.end;
    }

    fn is_live(&self, now: u64) -> bool {
        self.used > 0 && now < self.end
    }
}

#[derive(Default)]
pub struct Slots(u64);

impl Model for Slots {
    type Rule = InFlight;
    type Ticket = u64;

    const RESTORES: Restores = Restores::Nothing;

    fn rule((slots, ..): Recipe) -> InFlight {
        InFlight::new(slots.up_to(10u64.pow(15)))
    }

    fn remaining(&self, rule: InFlight, _: u64) -> u64 {
        rule.slots().saturating_sub(self.0)
    }

    fn refuse(&self, rule: InFlight, _: u64, cost: u64) -> No {
        (if cost > rule.slots() { Reason::TooLarge } else { Reason::InFlight }, None)
    }

    fn take(&mut self, _: InFlight, _: u64, cost: u64) -> u64 {
        self.0 += cost;
        cost
    }

    fn settle(&mut self, _: InFlight, cost: u64, end: End, _: u64) -> End {
        self.0 -= cost;
        end
    }

    fn reset(&mut self) {}

    fn is_live(&self, _: u64) -> bool {
        self.0 > 0
    }
}

#[derive(Default)]
pub struct Ledger {
    spent: u64,
    cycle: u64,
    evictable: bool,
    zeroed: u64,
}

const MOST_OWED: u64 = 17_000_000_000_000;

impl Model for Ledger {
    type Rule = Budget;
    /// The cost, the cycle, and how often the count had been set by hand.
    type Ticket = [u64; 3];

    fn rule((limit, ..): Recipe) -> Budget {
        Budget::new(limit.up_to(10u64.pow(13) + 1) - 1)
    }

    fn remaining(&self, rule: Budget, _: u64) -> u64 {
        rule.limit().saturating_sub(self.spent)
    }

    fn refuse(&self, _: Budget, _: u64, _: u64) -> No {
        (Reason::Budget, None)
    }

    fn take(&mut self, _: Budget, _: u64, cost: u64) -> Self::Ticket {
        self.spent = self.spent.saturating_add(cost).min(MOST_OWED);
        [cost, self.cycle, self.zeroed]
    }

    fn settle(&mut self, _: Budget, [cost, cycle, zeroed]: Self::Ticket, end: End, _: u64) -> End {
        // Setting the count by hand can leave it at zero with permits out, and the slot free.
        if self.evictable && zeroed != self.zeroed {
            return End::Dropped;
        }
        if end == End::Refunded && cycle == self.cycle && self.spent < MOST_OWED {
            self.spent = self.spent.saturating_sub(cost);
        }
        end
    }

    fn unused(&mut self, rule: Budget, [_, cycle, zeroed]: Self::Ticket, units: u64, now: u64) -> bool {
        self.settle(rule, [units, cycle, zeroed], End::Refunded, now) == End::Refunded
    }

    fn owe(&mut self, rule: Budget, now: u64, cost: u64) {
        self.take(rule, now, cost);
    }

    fn reset(&mut self) {
        (self.spent, self.cycle) = (0, self.cycle + 1);
    }

    fn is_live(&self, _: u64) -> bool {
        self.spent > 0
    }

    fn may_be_evicted(&mut self) {
        self.evictable = true;
    }

    fn force(&mut self, _: Budget, _: u64, spent: u64) {
        (self.spent, self.zeroed) = (spent.min(10u64.pow(13)), self.zeroed + 1);
    }
}
