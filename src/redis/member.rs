//! One word of a call: the figures that the scripts get, and what their reply means.
//!
//! The script only says whether a limit admits. The refusal and what remains come from the rule's own
//! code, run here on the state and the time that the script saw.

use std::format;
use std::vec::Vec;

use super::key::KeyDigest;
use crate::claim::sum::refusal_of_sum;
use crate::rule::budget::MAX_SPENT;
use crate::rule::grid::Grid;
use crate::rule::{Rule, breaker, window};
use crate::{Breaker, Budget, FixedWindow, Gcra, InFlight, Reason, Refusal, Share};

pub(super) const GIGA: u64 = 1_000_000_000;

/// The three numbers that a key holds.
pub(super) type State = [u64; 3];

macro_rules! any_rule {
    ($($rule:ident)+) => {
        #[derive(Clone, Copy, Debug)]
        #[allow(unnameable_types, reason = "it seals `RedisLimit`")]
        pub enum AnyRule {
            $($rule($rule)),+
        }

        $(impl From<$rule> for AnyRule {
            fn from(rule: $rule) -> Self {
                Self::$rule(rule)
            }
        })+

        impl AnyRule {
            fn charge(self, word: u64, now: u64, cost: u64) -> Result<u64, Refusal> {
                match self {
                    $(Self::$rule(rule) => Ok(rule.charge(word, cost, || now)?.word)),+
                }
            }

            fn remaining(self, state: State, now: u64) -> u64 {
                match self {
                    $(Self::$rule(rule) => rule.remaining(self.word(state), || now)),+
                }
            }
        }
    };
}
any_rule!(Gcra FixedWindow InFlight Breaker Budget);

impl AnyRule {
    fn word(self, [a, b, c]: State) -> u64 {
        match self {
            Self::Gcra(_) => a * GIGA + b,
            Self::FixedWindow(_) => window::State { end_ms: a, used: c }.word(),
            Self::Breaker(_) => breaker::State { until_ms: a, tag: b, streak: c }.word(),
            Self::InFlight(_) | Self::Budget(_) => a,
        }
    }

    fn share(self, share: Share) -> Option<Self> {
        match self {
            Self::Gcra(rule) => rule.try_share(share).ok().map(Self::Gcra),
            Self::FixedWindow(rule) => rule.try_share(share).ok().map(Self::FixedWindow),
            Self::InFlight(rule) => rule.try_share(share).ok().map(Self::InFlight),
            Self::Breaker(_) | Self::Budget(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
#[allow(unnameable_types, reason = "it seals `RedisClaims`")]
pub struct Member<L> {
    pub(super) name: &'static str,
    pub(super) key: KeyDigest,
    pub(super) whole: AnyRule,
    /// Set on a partition's part.
    pub(super) share: Option<Share>,
    pub(super) cost: u64,
    pub(super) index: usize,
    pub(super) label: L,
}

impl<L: Copy> Member<L> {
    /// `None` for a share of nothing.
    fn rule(&self) -> Option<AnyRule> {
        self.share.map_or(Some(self.whole), |share| self.whole.share(share))
    }

    /// The rule's number in the scripts, and its name in keys.
    pub(super) fn kind(&self) -> (u64, &'static str) {
        match self.whole {
            AnyRule::Gcra(_) => (1, "gcra"),
            AnyRule::FixedWindow(_) => (2, "window"),
            AnyRule::InFlight(_) => (3, "slots"),
            AnyRule::Breaker(_) => (4, "breaker"),
            AnyRule::Budget(_) => (5, "budget"),
        }
    }

    fn charge(&self, word: u64, now: u64) -> Result<u64, Refusal> {
        self.rule().ok_or(Refusal::untimed(Reason::TooLarge))?.charge(word, now, self.cost)
    }

    /// Its refusal, when it is asked after `earlier` members, some of which may name the same word.
    pub(super) fn refusal(&self, earlier: &[Self], state: State, now: u64) -> Option<Refusal<L>> {
        let id = |member: &Self| (member.key, member.name, member.kind().0, member.share.is_some());
        let namings = earlier.iter().filter(|member| id(member) == id(self)).chain([self]);
        let charge_all = |word, now| namings.clone().try_fold(word, |word, member| member.charge(word, now));
        let refusal = refusal_of_sum(self.whole.word(state), now, charge_all)?;
        let refusal = if self.share.is_some() { refusal.of_share() } else { refusal };
        Some(refusal.with_index(self.index).with_label(self.label))
    }

    pub(super) fn remaining(&self, state: State, now: u64) -> u64 {
        self.rule().map_or(0, |rule| rule.remaining(state, now))
    }

    /// Six doubles: the kind, the cost, and four of the rule's.
    /// Then a bucket's grid, if it needs one, or a slot's lease.
    pub(super) fn figures(&self, lease_ms: u64, lease: &str) -> Vec<u8> {
        let too_large = self.charge(0, 0).is_err_and(|refusal| refusal.reason() == Reason::TooLarge);
        let mut numbers = Vec::from([self.kind().0, self.cost]);
        match self.rule().filter(|_| !too_large) {
            // No kind, and a cost of 1 against a limit of 0: it refuses, and is never written.
            None => numbers = Vec::from([0, 1, 0, 0, 0, 0]),
            Some(AnyRule::Gcra(rule)) => numbers.extend(bucket(rule, self.cost)),
            Some(AnyRule::FixedWindow(rule)) => {
                numbers.extend([
                    rule.count.into(),
                    rule.period_ms.into(),
                    u64::from(rule.aligned),
                    self.share.is_some().into(),
                ]);
            }
            Some(AnyRule::InFlight(rule)) => numbers.extend([rule.slots(), lease_ms, 0, 0]),
            Some(AnyRule::Breaker(rule)) => numbers.extend([rule.failures, rule.pause_ms, 0, 0]),
            Some(AnyRule::Budget(rule)) => numbers.extend([rule.limit(), 0, 0, 0]),
        }
        let mut figures = Vec::with_capacity(8 * numbers.len());
        numbers.into_iter().for_each(|number| figures.extend((number as f64).to_le_bytes()));
        if self.is_slots() {
            figures.extend(format!("{lease}:{}", self.cost).into_bytes());
        }
        figures
    }

    pub(super) fn is_slots(&self) -> bool {
        matches!(self.whole, AnyRule::InFlight(_))
    }

    /// The member that sets a budget's count to `spent`.
    pub(super) fn spending(self, spent: u64) -> Self {
        Self { cost: spent.min(MAX_SPENT), ..self }
    }
}

/// Pairs of seconds and nanoseconds: the charge's span rounded down, and the bucket's depth. If the interval
/// is not whole nanoseconds, then what the script needs to find the grid without a wide multiplication.
fn bucket(rule: Gcra, cost: u64) -> impl Iterator<Item = u64> {
    let Grid { count, period } = rule.grid;
    let [count, period, giga] = [count, period, GIGA].map(u128::from);
    let (span, left) = (u128::from(cost) * period / count, u128::from(cost) * period % count);
    let figures = [span, rule.depth.into(), left, count, period, giga * count % period, giga % count];
    let needed = if count == 1 { 2 } else { figures.len() };
    figures.into_iter().take(needed).flat_map(|figure| [figure as u64 / GIGA, figure as u64 % GIGA])
}
