//! The cycle as the manual words it, on a calendar that is counted out month by month.

use catraca::*;

use super::figures::{DAY, MS, pick};
use super::rules::{End, Model, No, Recipe, Restores};

const MINUTE: u64 = 60_000 * MS;
const MOST_OWED: u64 = 1_040_000_000_000;

/// The first start of a cycle after this time.
pub fn next_start(rule: Cycle, now: u64) -> u64 {
    let (day, offset) = (i128::from(DAY), i128::from(rule.offset_minutes()) * i128::from(MINUTE));
    let today = (i128::from(now) + offset).div_euclid(day);
    let (mut start, mut first, mut month) =
        (if rule.day().is_some() { today } else { today + 1 }, -31, 1969 * 12 + 11);
    while start <= today {
        let year = month / 12;
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = [31, 28 + i128::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month % 12];
        (start, first, month) =
            (first + days.min(rule.day().unwrap_or(1).into()) - 1, first + days, month + 1);
    }
    (start * day - offset) as u64
}

#[derive(Default)]
pub struct Plan {
    end: u64,
    spent: u64,
    overrides: u64,
}

impl Plan {
    fn renew(&mut self, rule: Cycle, now: u64) {
        if now >= self.end {
            (self.end, self.spent) = (next_start(rule, now), 0);
        }
    }
}

impl Model for Plan {
    type Rule = Cycle;
    /// The cost, the cycle's end, and the resets and changes of rule before it.
    type Ticket = [u64; 3];

    const RESTORES: Restores = Restores::Nothing;

    fn rule((limit, day, form): Recipe) -> Cycle {
        let limit = limit.up_to(10_u64.pow(12) + 1) - 1;
        let rule =
            if form % 3 == 0 { Cycle::daily(limit) } else { Cycle::monthly(limit, 32 - day.up_to(31) as u8) };
        rule.utc_offset_minutes(pick(&[0, -180, 345, 840, -1_425], form / 3))
    }

    fn remaining(&self, rule: Cycle, now: u64) -> u64 {
        rule.limit().saturating_sub(if now < self.end { self.spent } else { 0 })
    }

    fn refuse(&self, rule: Cycle, now: u64, cost: u64) -> No {
        if cost > rule.limit() { (Reason::TooLarge, None) } else { (Reason::Window, Some(self.end - now)) }
    }

    fn reset_in(&self, _: Cycle, now: u64) -> Option<u64> {
        Some(if self.is_live(now) { self.end - now } else { 0 })
    }

    fn take(&mut self, rule: Cycle, now: u64, cost: u64) -> Self::Ticket {
        self.renew(rule, now);
        self.spent = self.spent.saturating_add(cost).min(MOST_OWED);
        [cost, self.end, self.overrides]
    }

    fn settle(&mut self, _: Cycle, [cost, cycle, overrides]: Self::Ticket, end: End, _: u64) -> End {
        if overrides != self.overrides {
            return End::Dropped;
        }
        if end == End::Refunded && cycle == self.end && self.spent < MOST_OWED {
            self.spent = self.spent.saturating_sub(cost);
        }
        end
    }

    fn unused(&mut self, rule: Cycle, [_, cycle, overrides]: Self::Ticket, units: u64, now: u64) -> bool {
        self.settle(rule, [units, cycle, overrides], End::Refunded, now) == End::Refunded
    }

    fn owe(&mut self, rule: Cycle, now: u64, cost: u64) {
        self.take(rule, now, cost);
    }

    fn reset(&mut self) {
        *self = Self { overrides: self.overrides + 1, ..Self::default() };
    }

    fn carry(&mut self, before: Cycle, rule: Cycle, now: u64) {
        if (before.day(), before.offset_minutes()) != (rule.day(), rule.offset_minutes()) {
            self.end = self.end.min(next_start(rule, now));
        }
        self.overrides += 1;
    }

    fn force(&mut self, rule: Cycle, now: u64, spent: u64) {
        if spent > 0 || self.end > 0 {
            self.renew(rule, now);
            self.spent = spent.min(MOST_OWED);
        }
    }

    fn is_live(&self, now: u64) -> bool {
        self.spent > 0 && now < self.end
    }
}
