//! What a store shows of its words to those who wait for them, whatever its rule.

use super::cell::Cell;
use super::words::{Spot, Words};
use crate::clock::Clock;
use crate::cpu::finish_loads;
use crate::refusal::Reason;
use crate::rule::{Figures, Rule, Snapshot};

/// Nothing announces that a full table has room again.
const FULL_TABLE_NANOS: u64 = 100_000_000;

/// One word under one rule, as it stands.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    /// Why it refuses when it has too little room.
    pub(crate) reason: Reason,
    /// The time, unless it is a cap on work in flight, which goes by none.
    pub(crate) now: Option<u64>,
    pub(crate) room: u64,
    pub(crate) limit: u64,
    /// The rule's [`lap`](Rule::lap).
    pub(crate) lap: u64,
}

impl Outlook {
    /// The nanoseconds that so many units take to come back, at the rule's average pace.
    pub(crate) fn worth(&self, units: u64) -> u64 {
        (u128::from(self.lap) * u128::from(units.min(self.limit)) / u128::from(self.limit.max(1))) as u64
    }
}

/// A store's words. Each is named by its hash, and judged by a claim's own rule or else the store's.
pub trait Gauge {
    /// Where the word stands.
    fn outlook(&self, hash: u64, rule: Option<Figures>) -> Outlook;

    /// The nanoseconds until the last of so many units passes, if each is taken as soon as it can be. They may be more
    /// than the capacity. `None` if time is not enough.
    fn time_for(&self, hash: u64, rule: Option<Figures>, units: u64) -> Option<u64>;

    /// For a table, its live keys as a share of those that it was made for. A large one is sampled.
    fn utilization(&self) -> Option<f64>;
}

impl<R: Rule, W: Words, C: Clock> Cell<'_, R, W, C> {
    /// The rule, the state unless its key can get no slot, and then the time.
    fn gauged(self, hash: u64, own: Option<Figures>) -> (R, Option<Snapshot>, Option<u64>) {
        let cell = Self { spot: Spot::of(hash), ..self };
        let state = cell.snapshot().or_else(|| cell.has_room().then(Snapshot::default));
        finish_loads();
        let now = (R::REASON != Reason::InFlight).then(|| self.now());
        (own.map_or_else(|| self.state.rule(), R::from_figures), state, now)
    }
}

impl<R: Rule, W: Words, C: Clock> Gauge for Cell<'_, R, W, C> {
    fn outlook(&self, hash: u64, rule: Option<Figures>) -> Outlook {
        let (rule, state, now) = self.gauged(hash, rule);
        let status = state.unwrap_or_default().status(rule, now.unwrap_or(0));
        let (reason, room) = state.map_or((Reason::TableFull, 0), |_| (R::REASON, status.remaining));
        Outlook { reason, now, room, limit: status.limit, lap: rule.lap() }
    }

    fn time_for(&self, hash: u64, rule: Option<Figures>, units: u64) -> Option<u64> {
        let (rule, Some(state), now) = self.gauged(hash, rule) else { return Some(FULL_TABLE_NANOS) };
        let (now, before_last) = (now?, units.saturating_sub(1));
        let limit = state.status(rule, now).limit.max(1);
        // Some units first, and then so many times the whole capacity.
        let (first, laps) = (before_last % limit + 1, before_last / limit);
        let (wait, laps) = match state.charged(rule, first, now) {
            Ok(_) if laps == 0 => (0, 0),
            Ok(state) => (crate::clock::nanos(state.status(rule, now).reset?), laps - 1),
            Err(refusal) => (crate::clock::nanos(refusal.wait()?), laps),
        };
        Some(wait.saturating_add(laps.saturating_mul(rule.lap())))
    }

    fn utilization(&self) -> Option<f64> {
        self.state.words.utilization(self.state.idle_test(self.clock))
    }
}
