//! The words that one decision has on Redis, and the calls that ask about them.
//!
//! A claim is a tree of members whose types are known only to it. So a round is carried through the claim more than
//! once, and its `Stage` tells each shared member what to do. The members meet it in the same order each time.

use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use super::Redis;
use super::call::{Call, Entry, GIGA, Operation, Reply};
use crate::claim::sum::refusal_of_sum;
use crate::config_error::ConfigError;
use crate::refusal::Refusal;
use crate::rule::{Saved, Scripted};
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
    /// Decide in place of the calls that failed.
    FallBack,
}

pub(super) struct Asked {
    pub(super) redis: Redis,
    pub(super) entry: Arc<Entry>,
    pub(super) terms: Box<dyn Scripted>,
    /// The local store's clock, as the word was listed.
    pub(super) listed_at: u64,
    /// Whether its memory refuses, and is too old to go by.
    pub(super) is_stale: bool,
    /// Its call, and its place in that.
    pub(super) place: (usize, usize),
}

#[derive(Default)]
pub(crate) struct Round {
    pub(super) stage: Stage,
    pub(super) words: Vec<Asked>,
    /// The next word that a pass will meet.
    pub(super) next: usize,
    /// The strictest of the members'.
    pub(super) on_failure: Option<OnFailure>,
    calls: Vec<(Redis, Arc<Call>)>,
    is_kept: bool,
}

impl Round {
    pub(super) fn listing() -> Box<Self> {
        let mut round = Box::<Self>::default();
        round.stage = Stage::List;
        round
    }

    pub(super) fn restart(&mut self, stage: Stage) {
        (self.stage, self.next) = (stage, 0);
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
            .filter(move |other| other.entry.key == word.entry.key && other.is_on(&word.redis))
    }

    /// Makes one call for each server, or for each slot of a cluster.
    pub(super) fn send(&mut self, operation: Operation) -> Result<(), RedisFailure> {
        if self.words.len() > MAX_WORDS {
            return Err(ConfigError("a decision has more than 256 limits on Redis").into());
        }
        let mut groups: Vec<(Redis, Option<u16>, Vec<Arc<Entry>>)> = Vec::new();
        for word in &mut self.words {
            let joins = |(redis, slot, _): &(Redis, Option<u16>, _)| {
                word.is_on(redis) && slot.is_none_or(|slot| slot == word.entry.cluster_slot)
            };
            let group = groups.iter().position(joins).unwrap_or_else(|| {
                let is_one_server = word.redis.common.is_one_server.load(Relaxed);
                groups.push((
                    word.redis.clone(),
                    (!is_one_server).then_some(word.entry.cluster_slot),
                    Vec::new(),
                ));
                groups.len() - 1
            });
            word.place = (group, groups[group].2.len());
            groups[group].2.push(Arc::clone(&word.entry));
            if word.is_stale {
                word.entry.heard.asking_again(word.entry.id);
            }
        }
        let saved = match (operation, self.words.first()) {
            (Operation::Restore(status, elapsed), Some(word)) => {
                let Saved { left, .. } = word.terms.saved(status, elapsed, word.listed_at);
                Some([left / GIGA, left % GIGA, status.used(), status.debt, status.limit])
            }
            _ => None,
        };
        self.calls = groups
            .into_iter()
            .map(|(redis, _, entries)| (redis, Call::new(operation, entries, saved)))
            .collect();
        self.calls.iter().for_each(|(redis, call)| redis.send(Arc::clone(call)));
        Ok(())
    }

    pub(super) fn poll(&self, context: &Context<'_>) -> Poll<()> {
        if self.calls.iter().all(|(_, call)| call.poll(context).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn failures(&self) -> impl Iterator<Item = (&Redis, &RedisFailure)> {
        self.calls.iter().filter_map(|(redis, call)| Some((redis, call.outcome()?.as_ref().err()?)))
    }

    /// Why a call failed, if one did. An overload comes first, since nothing may stand in for it.
    pub(super) fn failure(&self) -> Option<RedisFailure> {
        let failures = self.failures().map(|(_, failure)| failure);
        failures.min_by_key(|failure| !matches!(failure, RedisFailure::Overloaded)).cloned()
    }

    /// Tells the hook of the failures, when the caller is not going to be told.
    pub(super) fn absorb_failures(&self) {
        self.failures().for_each(|(redis, failure)| redis.common.report(failure));
    }

    pub(super) fn is_refused(&self) -> bool {
        self.calls.iter().any(|(_, call)| {
            call.outcome().is_some_and(|reply| reply.as_ref().is_ok_and(|reply| !reply.charged))
        })
    }

    /// A word's call and the reply to it, unless that failed.
    pub(super) fn reply(&self, word: usize) -> Option<(&Call, &Reply)> {
        let (_, call) = &self.calls[self.words[word].place.0];
        Some((call, call.outcome()?.as_ref().ok()?))
    }

    /// A word as Redis left it, and Redis's time.
    pub(super) fn state(&self, word: usize) -> Option<(u64, u64)> {
        let (Asked { terms, place, .. }, (_, reply)) = (&self.words[word], self.reply(word)?);
        Some((terms.word(reply.states[place.1], &|time| time), reply.now))
    }

    /// The script only says whether a limit admits. The refusal comes from the rule's own code, run on the state
    /// and the time that the script saw.
    pub(super) fn refusal(&self, word: usize) -> Option<Refusal> {
        self.reply(word).filter(|(_, reply)| !reply.charged)?;
        let (state, now) = self.state(word)?;
        refusal_of_sum(state, now, |state, now| {
            self.namings(word).try_fold(state, |state, asked| asked.terms.charge(state, now))
        })
    }

    /// Hands the charges over to the permits. The request goes ahead, so a call that failed and runs late is
    /// rightly charged, and only its slots are freed.
    pub(super) fn keep(&mut self) {
        self.is_kept = true;
        for (at, word) in self.words.iter().enumerate() {
            self.reply(at).map(|(_, reply)| word.entry.receipt.set(reply.receipt(word.place.1)));
        }
        for (redis, call) in self.calls.iter().filter(|(_, call)| call.outcome().is_some_and(Result::is_err))
        {
            call.disown(false).into_iter().for_each(|undo| redis.send(undo));
        }
    }
}

impl Asked {
    fn is_on(&self, redis: &Redis) -> bool {
        Arc::ptr_eq(&self.redis.common, &redis.common)
    }
}

/// A request that was refused, failed or cancelled leaves nothing charged.
impl Drop for Round {
    fn drop(&mut self) {
        for (redis, call) in
            self.calls.iter().filter(|(_, call)| !self.is_kept && call.operation == Operation::Take)
        {
            if call.outcome().is_none() {
                call.tell(Err(RedisFailure::Stopped));
            }
            call.disown(true).into_iter().for_each(|undo| redis.send(undo));
        }
    }
}

impl core::fmt::Debug for Round {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Round").field("stage", &self.stage).finish_non_exhaustive()
    }
}
