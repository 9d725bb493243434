//! The words that one decision has on Redis, and the calls that ask about them.
//!
//! A claim is a tree of members whose types are known only to it. So a round is carried through the claim more than
//! once, and its `Stage` tells each shared member what to do. The members meet it in the same order each time.

use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};
use std::sync::{Arc, Weak};
use std::vec::Vec;

use super::Redis;
use super::call::{Call, Entry, GIGA, Operation, Reply, Stored};
use super::shadow::Shadows;
use crate::claim::sum::refusal_of_sum;
use crate::config_error::ConfigError;
use crate::refusal::Refusal;
use crate::rule::{Saved, Snapshot};
use crate::shared::{OnFailure, RedisFailure};

/// The most words in one decision. A claim on a partition's part is two.
const MAX_WORDS: usize = 256;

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
    /// The shadow that it is in.
    pub(super) shadow: Option<usize>,
    /// In a shadow, whether a plan or a permit still has it. Without one, the request goes ahead all the same.
    pub(super) holder: Weak<()>,
}

struct Sent {
    redis: Redis,
    call: Arc<Call>,
    is_shadow: bool,
}

impl Sent {
    fn failure(&self) -> Option<&RedisFailure> {
        self.call.outcome()?.as_ref().err()
    }

    fn is_refused(&self) -> bool {
        matches!(self.call.outcome(), Some(Ok(reply)) if !reply.charged)
    }

    fn disown(&self, refund: bool) {
        self.call.disown(refund).into_iter().for_each(|undo| self.redis.send(undo));
    }
}

#[derive(Default)]
pub(crate) struct Round {
    pub(super) stage: Stage,
    pub(super) words: Vec<Asked>,
    /// The next word that a pass will meet.
    pub(super) next: usize,
    /// The strictest of the members'.
    pub(super) on_failure: Option<OnFailure>,
    pub(super) shadows: Shadows,
    calls: Vec<Sent>,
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
        self.words[..=at]
            .iter()
            .filter(move |other| other.entry.key == word.entry.key && other.goes_with(word))
    }

    /// Makes one call for each server, or for each slot of a cluster, and the same again for each shadow.
    pub(super) fn send(&mut self, operation: Operation) -> Result<(), RedisFailure> {
        if self.words.len() > MAX_WORDS {
            return Err(ConfigError("a decision has more than 256 limits on Redis").into());
        }
        // Each call's first word, and its entries.
        let mut groups: Vec<(usize, Vec<Arc<Entry>>)> = Vec::new();
        for at in 0..self.words.len() {
            let word = &self.words[at];
            let is_one_server = word.redis.common.is_one_server.load(Relaxed);
            let joins = |first: &Asked| {
                word.goes_with(first)
                    && (is_one_server || first.entry.cluster_slot == word.entry.cluster_slot)
            };
            let group =
                groups.iter().position(|(first, _)| joins(&self.words[*first])).unwrap_or_else(|| {
                    groups.push((at, Vec::new()));
                    groups.len() - 1
                });
            if word.is_stale {
                word.entry.heard.asking_again(word.entry.id);
            }
            groups[group].1.push(Arc::clone(&word.entry));
            self.words[at].place = (group, groups[group].1.len() - 1);
        }
        let saved = match (operation, self.words.first()) {
            (Operation::Restore(status, elapsed), Some(word)) => {
                let Saved { left, .. } = word.entry.terms.saved(status, elapsed, word.listed_at);
                Some([left / GIGA, left % GIGA, status.used(), status.debt, status.limit])
            }
            _ => None,
        };
        for (first, entries) in groups {
            let (Asked { redis, shadow, .. }, call) =
                (&self.words[first], Call::new(operation, entries, saved));
            redis.send(Arc::clone(&call));
            self.calls.push(Sent { redis: redis.clone(), call, is_shadow: shadow.is_some() });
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
        let failures = self.calls.iter().filter(|sent| !sent.is_shadow).filter_map(Sent::failure);
        failures.min_by_key(|failure| !matches!(failure, RedisFailure::Overloaded)).cloned()
    }

    /// Tells the hook of the failures, when the caller is not going to be told.
    pub(super) fn absorb_failures(&self) {
        for sent in &self.calls {
            sent.failure().into_iter().for_each(|failure| sent.redis.common.report(failure));
        }
    }

    pub(super) fn is_refused(&self) -> bool {
        self.calls.iter().any(|sent| !sent.is_shadow && sent.is_refused())
    }

    pub(super) fn is_refused_in_shadow(&self) -> bool {
        self.calls.iter().any(|sent| sent.is_shadow && sent.is_refused())
    }

    /// A word's call and the reply to it, unless that failed.
    pub(super) fn reply(&self, word: usize) -> Option<(&Call, &Reply)> {
        let call = &self.calls[self.words[word].place.0].call;
        Some((call, call.outcome()?.as_ref().ok()?))
    }

    /// A word as Redis left it, and Redis's time.
    pub(super) fn state(&self, word: usize) -> Option<(Snapshot, u64)> {
        let (Asked { entry, place, .. }, (_, reply)) = (&self.words[word], self.reply(word)?);
        let Stored { numbers, past } = &reply.states[place.1];
        Some((entry.terms.snapshot(*numbers, past, &|time| time), reply.now))
    }

    /// The script only says whether a limit admits. The refusal comes from the rule's own code, run on the state
    /// and the time that the script saw.
    pub(super) fn refusal(&self, word: usize) -> Option<Refusal> {
        self.reply(word).filter(|(_, reply)| !reply.charged)?;
        let (state, now) = self.state(word)?;
        refusal_of_sum(state, self.words[word].entry.terms.roomiest(), now, |state, now| {
            self.namings(word).try_fold(state, |state, asked| asked.entry.terms.charge(state, now))
        })
    }

    /// Hands the charges over to the permits. The request goes ahead, so a call that failed and runs late is
    /// rightly charged, and only its slots are freed.
    pub(super) fn keep(&mut self) {
        self.is_kept = true;
        for (at, word) in self.words.iter().enumerate() {
            self.reply(at).map(|(_, reply)| word.entry.receipt.set(reply.receipt(word.place.1)));
        }
        for (at, sent) in self.calls.iter().enumerate() {
            let is_unheld = |word: &Asked| word.place.0 == at && word.holder.strong_count() == 0;
            let is_abandoned = sent.is_shadow && self.words.iter().any(is_unheld);
            if is_abandoned || sent.failure().is_some() {
                sent.disown(is_abandoned);
            }
        }
    }
}

impl Asked {
    /// Whether the two are on one backend, and count for the request alike.
    fn goes_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.redis.common, &other.redis.common) && self.shadow == other.shadow
    }
}

/// A request that was refused, failed or cancelled leaves nothing charged.
impl Drop for Round {
    fn drop(&mut self) {
        for sent in self.calls.iter().filter(|sent| !self.is_kept && sent.call.operation == Operation::Take) {
            if sent.call.outcome().is_none() {
                sent.call.tell(Err(RedisFailure::Stopped));
            }
            sent.disown(true);
        }
    }
}

impl core::fmt::Debug for Round {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Round").field("stage", &self.stage).finish_non_exhaustive()
    }
}
