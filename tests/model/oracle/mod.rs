//! A log of what a store admitted, held against what each rule promises.
//!
//! A model predicts each answer, so it can share a wrong idea with the code. The oracle predicts nothing and
//! knows nothing of words: it reads the log afterwards, as a customer's auditor would. A new rule adds one
//! [`Promise`], and `drive` then tries it under mixed rules, refunds, lost races and changes of rule.

pub mod drive;
pub mod promises;

use catraca::Rule;

/// One line of the log.
#[derive(Clone, Copy, Debug)]
pub enum Event<R> {
    Admitted(Admission<R>),
    /// A request under this rule was charged, and then refused by another member.
    Undone(R),
    /// The permit of the admission on this line was dropped.
    Released(usize),
    /// The permit was told that its work had failed, or that it had not.
    Reported {
        failed: bool,
        rule: R,
        at: u64,
    },
    RuleSet {
        rule: R,
        at: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Admission<R> {
    /// The clock before and after the call.
    pub from: u64,
    pub to: u64,
    pub rule: R,
    /// Whether the rule was the claim's own, and not the store's.
    pub own: bool,
    pub cost: u64,
    /// The line of the log by which it had been refunded.
    pub refunded: Option<usize>,
}

pub trait Promise: Rule + PartialEq {
    /// A small rule, so that a short timeline reaches its limit.
    fn small(figures: [u8; 3]) -> Self;

    /// The time at which a timeline starts.
    const START: u64 = 0;

    /// Panics if the log, which starts with the store's first rule, breaks the rule's promise.
    fn audit(log: &[Event<Self>]);
}

/// The admissions that were never refunded.
pub fn kept<R: Copy>(log: &[Event<R>]) -> impl Iterator<Item = Admission<R>> + Clone {
    log.iter().filter_map(|event| match event {
        Event::Admitted(admission) if admission.refunded.is_none() => Some(*admission),
        _ => None,
    })
}

/// The stretches of the log between changes of the store's rule, which may forgive what was used.
pub fn between_changes<R>(log: &[Event<R>]) -> impl Iterator<Item = &[Event<R>]> {
    log.split(|event| matches!(event, Event::RuleSet { .. }))
}
