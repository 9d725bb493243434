//! The sliding window as the manual words it: a list of what comes back when.

use std::time::Duration;

use catraca::*;

use super::figures::{DAY, MS};
use super::rules::{End, MOST_COUNTED, Model, No, Recipe, Restores};

#[derive(Default)]
pub struct Log {
    /// The newest 17 groups of units, oldest first, each after the millisecond at which it comes back.
    groups: Vec<(u64, u64)>,
    overrides: u64,
    /// Whether the oldest group was merged when another was as old. The store may have taken either.
    has_guessed: bool,
}

fn end_from(rule: SlidingWindow, now: u64) -> u64 {
    now.div_ceil(MS) + rule.rate().period().as_millis() as u64
}

impl Log {
    fn out(&self, now: u64) -> impl Iterator<Item = (u64, u64)> {
        let newest = self.groups.last().map_or(0, |(end, _)| *end);
        let earlier = self.groups.iter().rev().skip(1).filter(move |(end, _)| *end < newest);
        earlier.chain(self.groups.last()).copied().filter(move |(end, _)| now < end * MS)
    }

    fn used(&self, now: u64) -> u64 {
        self.out(now).map(|(_, units)| units).sum()
    }
}

impl Model for Log {
    type Rule = SlidingWindow;
    /// The cost, when it was to come back, and the resets and changes of rule before it.
    type Ticket = [u64; 3];

    const RESTORES: Restores = Restores::NoLooser;
    const CAN_GO_BACK: bool = false;

    fn rule((period, count, form): Recipe) -> SlidingWindow {
        let period =
            Duration::from_millis(if form % 2 == 0 { period.up_to(31 * DAY / MS) } else { period.up_to(40) });
        SlidingWindow::new(Rate::new(count.up_to(MOST_COUNTED), period))
    }

    fn remaining(&self, rule: SlidingWindow, now: u64) -> u64 {
        rule.rate().count().saturating_sub(self.used(now))
    }

    fn refuse(&self, rule: SlidingWindow, now: u64, cost: u64) -> No {
        let ends = self.out(now).map(|(end, _)| end * MS);
        match ends.filter(|end| self.remaining(rule, *end) >= cost).min() {
            Some(end) => (Reason::Window, Some(end - now)),
            None => (Reason::TooLarge, None),
        }
    }

    fn reset_in(&self, _: SlidingWindow, now: u64) -> Option<u64> {
        Some(self.out(now).filter(|(_, units)| *units > 0).map(|(end, _)| end * MS - now).max().unwrap_or(0))
    }

    fn take(&mut self, rule: SlidingWindow, now: u64, cost: u64) -> Self::Ticket {
        let sixteenth = |ms: u64| ms * 16 / rule.rate().period().as_millis() as u64;
        let (mut end, mut units) = (end_from(rule, now), cost);
        self.groups.retain(|(end, _)| now < end * MS);
        match self.groups.pop() {
            Some((last, more)) if sixteenth(end) <= sixteenth(last) => {
                (end, units) = (end.max(last), cost.saturating_add(more))
            }
            Some((last, more @ 1..)) => {
                self.has_guessed |= self.groups.len() == 16 && self.groups[0].0 == self.groups[1].0;
                let oldest = if self.groups.len() == 16 { self.groups.remove(0).1 } else { 0 };
                self.groups.push((last, MOST_COUNTED.min(more + oldest)));
            }
            _ => {}
        }
        self.groups.push((end, units.min(MOST_COUNTED)));
        [cost, end, self.overrides]
    }

    fn settle(
        &mut self,
        rule: SlidingWindow,
        [cost, due, overrides]: Self::Ticket,
        end: End,
        now: u64,
    ) -> End {
        if overrides != self.overrides {
            return End::Dropped;
        }
        self.groups.retain(|(end, _)| now < end * MS);
        let is_alone = self.groups.len() == 1;
        if let Some((_, units)) = self.groups.iter_mut().find(|(end, _)| *end >= due)
            && end == End::Refunded
            && now < due * MS
            && (*units < MOST_COUNTED || rule.rate().count() == MOST_COUNTED)
        {
            *units -= cost.min(*units);
            if *units == 0 && is_alone {
                self.groups.clear();
            }
        }
        end
    }

    fn unused(
        &mut self,
        rule: SlidingWindow,
        [_, due, overrides]: Self::Ticket,
        units: u64,
        now: u64,
    ) -> bool {
        self.settle(rule, [units, due, overrides], End::Refunded, now) == End::Refunded
    }

    fn owe(&mut self, rule: SlidingWindow, now: u64, cost: u64) {
        self.take(rule, now, cost);
    }

    fn reset(&mut self) {
        *self = Self { overrides: self.overrides + 1, ..Self::default() };
    }

    fn carry(&mut self, _: SlidingWindow, rule: SlidingWindow, now: u64) {
        let latest = end_from(rule, now);
        if let Some((_, units)) = self.groups.pop_if(|(end, _)| *end > latest) {
            self.groups.iter_mut().for_each(|(end, _)| *end = (*end).min(latest - 1));
            self.groups.push((latest, units));
        }
        self.overrides += 1;
    }

    fn has_guessed(&self) -> bool {
        self.has_guessed
    }

    fn is_live(&self, now: u64) -> bool {
        self.out(now).next().is_some()
    }
}
