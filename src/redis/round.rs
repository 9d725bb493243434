//! The words that one decision has on Redis, and the calls that ask about them.
//!
//! A claim is a tree of members whose types are known only to it. So a round is carried through the claim more than
//! once, and its `Stage` tells each shared member what to do. The members meet it in the same order each time.

use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};
use std::sync::{Arc, Weak};
use std::vec;
use std::vec::Vec;

use super::call::{Call, Entry, Fate, Operation};
use super::command::MAX_WORDS;
use super::reply::{GIGA, Reply, Stored};
use super::shadow::Shadows;
use super::{Few, Redis};
use crate::claim::sum::refusal_of_sum;
use crate::config_error::ConfigError;
use crate::refusal::Refusal;
use crate::rule::{Saved, Snapshot};
use crate::shared::{OnFailure, RedisFailure};

/// The script counts in doubles.
const MOST_UNITS: u64 = (1 << 53) - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// List the words, and refuse where the memory of Redis is sure to.
    #[default]
    Gather,
    /// Only list them.
    List,
    /// Remember what Redis said, and give its verdict.
    Learn,
    /// Decide again: in place of the calls that failed, and without the shadows that refused.
    FallBack,
}

pub(super) struct Asked {
    pub(super) redis: Redis,
    pub(super) entry: Arc<Entry>,
    /// The local store's clock, as the word was listed.
    pub(super) listed_at: u64,
    /// Whether its memory refuses, and is too old to go by.
    pub(super) is_stale: bool,
    /// Its call, and its place in that.
    pub(super) place: (usize, usize),
    /// In a shadow, whether a plan or a permit still has it. Without one, the request goes ahead all the same.
    pub(super) holder: Weak<()>,
}

struct Sent {
    redis: Redis,
    call: Arc<Call>,
}

impl Sent {
    fn failure(&self) -> Option<&RedisFailure> {
        self.call.outcome()?.as_ref().err()
    }

    fn disown(&self, fates: Vec<Fate>) {
        self.call.disown(fates).into_iter().for_each(|undo| self.redis.send(undo));
    }
}

#[derive(Default)]
pub(crate) struct Round {
    pub(super) stage: Stage,
    pub(super) words: Few<Asked>,
    /// The next word that a pass will meet.
    pub(super) next: usize,
    /// The strictest of the members'.
    pub(super) on_failure: Option<OnFailure>,
    pub(super) shadows: Shadows,
    /// Set for a claim of one unit that is to take as many as there are, up to this.
    pub(super) most: Option<u64>,
    calls: Few<Sent>,
    is_kept: bool,
}

impl Round {
    pub(super) fn restart(&mut self, stage: Stage) {
        (self.stage, self.next, self.shadows.next) = (stage, 0, 0);
    }

    /// Whether a refusal that was worked out here might not be the one that Redis would report.
    pub(super) fn is_in_doubt(&self) -> bool {
        let is_repeat = |at: usize| self.namings(at).count() > 1;
        self.words.len() > MAX_WORDS
            || (0..self.words.len()).any(|at| self.words[at].is_stale || is_repeat(at))
    }

    /// The words up to this one that are the same word.
    fn namings(&self, at: usize) -> impl Iterator<Item = &Asked> + Clone {
        let word = &self.words[at];
        self.words[..=at].iter().filter(move |other| {
            other.entry.key == word.entry.key
                && other.entry.shadow == word.entry.shadow
                && other.goes_with(word)
        })
    }

    /// Makes one call for each server, or for each slot of a cluster.
    pub(super) fn send(&mut self, operation: Operation) -> Result<(), RedisFailure> {
        if self.words.len() > MAX_WORDS {
            return Err(ConfigError("a decision has more than 256 limits on Redis").into());
        }
        // Each call's first word, and its entries.
        let mut groups: Few<(usize, Few<Arc<Entry>>)> = Few::new();
        let mut order: Few<usize> = (0..self.words.len()).collect();
        order.sort_by_key(|at| self.words[*at].entry.shadow);
        for at in order {
            let word = &self.words[at];
            let is_one_server = word.redis.common.is_one_server.load(Relaxed);
            let joins = |first: &Asked| {
                word.goes_with(first)
                    && (is_one_server || first.entry.cluster_slot == word.entry.cluster_slot)
            };
            let group =
                groups.iter().position(|(first, _)| joins(&self.words[*first])).unwrap_or_else(|| {
                    groups.push((at, Few::with_capacity(self.words.len())));
                    groups.len() - 1
                });
            if word.is_stale {
                word.entry.heard.asking_again(word.entry.id);
            }
            groups[group].1.push(Arc::clone(&word.entry));
            self.words[at].place = (group, groups[group].1.len() - 1);
        }
        let capacities =
            self.words.iter().map(|word| word.entry.terms.status(word.entry.terms.roomiest(), 0).limit);
        self.most = self.most.map(|most| capacities.fold(most.min(MOST_UNITS), u64::min));
        let saved = match (operation, self.words.first()) {
            (Operation::Restore(status, elapsed), Some(word)) => {
                let Saved { left, .. } = word.entry.terms.saved(status, elapsed, word.listed_at);
                Some([left / GIGA, left % GIGA, status.used(), status.debt, status.limit])
            }
            (Operation::Take, _) => self.most.map(|most| [most, 0, 0, 0, 0]),
            _ => None,
        };
        for (first, entries) in groups {
            let (redis, call) = (self.words[first].redis.clone(), Call::new(operation, entries, saved));
            redis.send(Arc::clone(&call));
            self.calls.push(Sent { redis, call });
        }
        Ok(())
    }

    pub(super) fn poll(&self, context: &Context<'_>) -> Poll<()> {
        if self.calls.iter().all(|sent| sent.call.poll(context).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Why a call that counts failed, if one did. An overload comes first, since nothing may stand in for it.
    pub(super) fn failure(&self) -> Option<RedisFailure> {
        let failures = self.calls.iter().filter(|sent| !sent.call.is_in_shadow()).filter_map(Sent::failure);
        failures.min_by_key(|failure| !matches!(failure, RedisFailure::Overloaded)).cloned()
    }

    /// Tells the hook of the failures, when the caller is not going to be told.
    pub(super) fn absorb_failures(&self) {
        for sent in &self.calls {
            let damage = sent.call.reply().and_then(|reply| reply.damage.as_ref());
            sent.failure().or(damage).into_iter().for_each(|failure| sent.redis.common.report(failure));
        }
    }

    /// Whether Redis has answered for a word, and has not charged it.
    fn is_uncharged(&self, word: usize) -> bool {
        self.reply(word).is_some_and(|(_, reply)| !reply.states[self.words[word].place.1].is_charged)
    }

    pub(super) fn is_refused(&self) -> bool {
        (0..self.words.len()).any(|at| self.words[at].entry.shadow.is_none() && self.is_uncharged(at))
    }

    /// Whether Redis has charged each word that it answered for, with the cost that its claim has.
    pub(super) fn is_charged_as_asked(&self) -> bool {
        self.most.is_none() && !(0..self.words.len()).any(|at| self.is_uncharged(at))
    }

    /// A word's call and the reply to it, unless that failed.
    pub(super) fn reply(&self, word: usize) -> Option<(&Call, &Reply)> {
        let call = &self.calls[self.words[word].place.0].call;
        Some((call, call.reply()?))
    }

    /// A word as Redis left it, and Redis's time.
    pub(super) fn state(&self, word: usize) -> Option<(Snapshot, u64)> {
        let (Asked { entry, place, .. }, (_, reply)) = (&self.words[word], self.reply(word)?);
        let Stored { numbers, past, .. } = &reply.states[place.1];
        Some((entry.terms.snapshot(*numbers, past, &|time| time), reply.now))
    }

    /// The script only says whether a limit admits. The refusal comes from the rule's own code, run on the state
    /// and the time that the script saw.
    pub(super) fn refusal(&self, word: usize) -> Option<Refusal> {
        let (state, now) = self.is_uncharged(word).then(|| self.state(word))??;
        refusal_of_sum(state, self.words[word].entry.terms.roomiest(), now, |state, now| {
            self.namings(word).try_fold(state, |state, asked| asked.entry.terms.charge(state, now))
        })
    }

    /// Hands the charges over to the permits. The request goes ahead, so a call that failed and runs late is
    /// rightly charged, and only its slots are freed.
    pub(super) fn keep(&mut self) {
        self.is_kept = true;
        let mut unheld = Vec::new();
        for (at, word) in self.words.iter().enumerate().filter(|(at, _)| !self.is_uncharged(*at)) {
            match self.reply(at) {
                _ if word.entry.shadow.is_some() && word.holder.strong_count() == 0 => {
                    unheld.push((word.place, Fate::Refunded));
                }
                Some((_, reply)) => drop(word.entry.receipt.set(reply.receipt(word.place.1))),
                None => unheld.push((word.place, Fate::Unheld)),
            }
        }
        unheld.sort_by_key(|(place, _)| *place);
        for of_one_call in unheld.chunk_by(|(one, _), (next, _)| one.0 == next.0) {
            let sent = &self.calls[of_one_call[0].0.0];
            let mut fates = vec![Fate::Held; sent.call.entries.len()];
            of_one_call.iter().for_each(|((_, at), fate)| fates[*at] = *fate);
            sent.disown(fates);
        }
    }
}

impl Asked {
    /// Whether the two are on one backend.
    fn goes_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.redis.common, &other.redis.common)
    }
}

/// A request that was refused, failed or cancelled leaves nothing charged.
impl Drop for Round {
    fn drop(&mut self) {
        for sent in self.calls.iter().filter(|sent| !self.is_kept && sent.call.operation == Operation::Take) {
            if sent.call.outcome().is_none() {
                sent.call.tell(Err(RedisFailure::Stopped));
            }
            sent.disown(vec![Fate::Refunded; sent.call.entries.len()]);
        }
    }
}

impl core::fmt::Debug for Round {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Round").field("stage", &self.stage).finish_non_exhaustive()
    }
}
