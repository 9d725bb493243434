//! The adaptive cap as the manual words it.

use catraca::*;

use super::rules::{End, Model, No, Recipe, Restores};

#[derive(Default)]
pub struct Finder {
    held: u64,
    found: u64,
    successes: u64,
    was_busy: bool,
    has_failed: bool,
    cuts: u64,
}

impl Finder {
    fn size(&self, rule: Adaptive) -> u64 {
        self.found.clamp(rule.least(), rule.most())
    }

    fn start_round(&mut self, rule: Adaptive, size: u64) {
        self.found = size.clamp(rule.least(), rule.most());
        (self.successes, self.was_busy) = (0, 2 * self.held >= self.found);
    }
}

impl Model for Finder {
    type Rule = Adaptive;
    /// The cost, and the cuts before it.
    type Ticket = (u64, u64);

    const RESTORES: Restores = Restores::Nothing;

    fn rule((least, more, _): Recipe) -> Adaptive {
        let least = least.up_to(65_535);
        Adaptive::new(least, 65_535.min(least + more.up_to(65_535) - 1))
    }

    fn remaining(&self, rule: Adaptive, _: u64) -> u64 {
        self.size(rule).saturating_sub(self.held)
    }

    fn refuse(&self, rule: Adaptive, _: u64, cost: u64) -> No {
        (if cost > self.size(rule) { Reason::TooLarge } else { Reason::InFlight }, None)
    }

    fn take(&mut self, rule: Adaptive, _: u64, cost: u64) -> Self::Ticket {
        self.held += cost;
        self.was_busy |= 2 * self.held >= self.size(rule);
        (cost, self.cuts)
    }

    fn settle(&mut self, rule: Adaptive, (cost, cuts): Self::Ticket, end: End, _: u64) -> End {
        let size = self.size(rule);
        self.held -= cost;
        if cuts == self.cuts && end == End::Failed {
            (self.cuts, self.has_failed) = (cuts + 1, true);
            self.start_round(rule, size - 1.max(size / 10));
        }
        if cuts == self.cuts && end == End::Succeeded {
            self.successes += cost;
            if self.successes >= size {
                self.start_round(
                    rule,
                    size + u64::from(self.was_busy) * if self.has_failed { 1 } else { size },
                );
            }
        }
        end
    }

    fn reset(&mut self) {
        *self = Self { held: self.held, cuts: self.cuts + 1, ..Self::default() };
    }

    fn is_live(&self, _: u64) -> bool {
        self.held > 0
    }
}
