//! One shared limit's part in a decision on Redis.

use core::future::poll_fn;
use core::sync::atomic::{AtomicBool, AtomicU64};
use std::boxed::Box;
use std::string::String;
use std::sync::{Arc, OnceLock, Weak};

use super::call::{Call, Entry, Operation};
use super::heard::{Heard, Kept};
use super::reply::Stored;
use super::round::{Asked, Round, Stage};
use super::{Boxed, Few, Names, Redis};
use crate::refusal::{Reason, Refusal};
use crate::rule::{End, Outcome, Rule, Snapshot};
use crate::shared::{OnFailure, RedisFailure, SharedKey};
use crate::status::Status;
use crate::store::{LocalStore, Pass, Store, Terms, Word};

pub(crate) struct RemoteLimit {
    redis: Redis,
    name: String,
    heard: Arc<Heard>,
}

/// The words that one claim has on Redis.
#[derive(Debug)]
pub(crate) struct Entries {
    entries: Few<Arc<Entry>>,
    /// Whether the local store decides in Redis's place. Otherwise its refusal does not count.
    pub(crate) is_decided_locally: bool,
    /// What the words of a shadow know that they are held by.
    _holder: Option<Arc<()>>,
}

impl RemoteLimit {
    pub(crate) fn new(redis: Redis, name: &str) -> Self {
        Self { redis, name: name.into(), heard: Arc::new(Heard::new()) }
    }

    pub(crate) fn names(&self, key: &impl SharedKey) -> Names {
        self.redis.common.namer.names(key)
    }

    pub(crate) fn doubt_all(&self) {
        self.heard.doubt_all();
    }

    /// `Store::look`, at whichever stage the round is. Gives a plan for the local store too, if that is charged.
    pub(crate) fn look<S: Store>(
        &self,
        local: &S,
        (at, names): (S::Address, Names),
        terms: Terms<S::Rule>,
        on_failure: OnFailure,
        round: &mut Round,
    ) -> Result<(Option<S::Plan>, Boxed<Entries, false>), Refusal> {
        let first = round.next;
        round.on_failure = round.on_failure.max(Some(on_failure));
        if let Some(refusal) =
            local.each_word(at, terms, &mut |word: &dyn Word| self.meet(word, names, round))
        {
            return Err(refusal);
        }
        if matches!(round.stage, Stage::List | Stage::Learn) {
            return Ok((None, Boxed::EMPTY));
        }
        let is_decided_locally = round.stage == Stage::FallBack
            && round.on_failure == Some(OnFailure::Local)
            && round.reply(first).is_none();
        // A slot and a breaker's permit change their word when they end, and no reply tells of that. So the local
        // store follows them itself. Other servers free their slots unseen, so it counts only this server's.
        let is_followed = !S::Rule::IS_METERED;
        let plan =
            match (is_decided_locally || is_followed).then(|| local.look(at, terms, &mut Pass::default())) {
                Some(Err(refusal)) if is_decided_locally => return Err(refusal),
                looked => looked.and_then(Result::ok),
            };
        let holder = round.shadows.current.is_some().then(Arc::default);
        let words = &mut round.words[first..round.next];
        if let Some(holder) = &holder {
            words.iter_mut().for_each(|word| word.holder = Arc::downgrade(holder));
        }
        let entries = words.iter().map(|word| Arc::clone(&word.entry)).collect();
        Ok((plan, Boxed::new(Box::new(Entries { entries, is_decided_locally, _holder: holder }))))
    }

    /// `Store::room`, for a round that lists or learns.
    pub(crate) fn room<S: Store>(
        &self,
        local: &S,
        (at, names): (S::Address, Names),
        rule: Option<S::Rule>,
        round: &mut Round,
    ) -> u64 {
        let mut room = u64::MAX;
        let no_share = local.each_word(at, Terms { cost: 1, rule }, &mut |word: &dyn Word| {
            self.meet(word, names, round);
            let at = round.next - 1;
            if let Some((state, now)) = (round.stage == Stage::Learn).then(|| round.state(at)).flatten() {
                room = room.min(round.words[at].entry.terms.status(state, now).remaining);
            }
            None
        });
        if no_share.is_some() { 0 } else { room }
    }

    /// `Store::status`, by Redis's last reply.
    pub(crate) fn status<S: Store>(&self, local: &S, at: S::Address, rule: Option<S::Rule>) -> Status {
        let mut part: Option<Status> = None;
        let no_share = local.each_word(at, Terms { cost: 1, rule }, &mut |word: &dyn Word| {
            let (state, now) = self.heard.with_unstored(word.id(), |unstored| {
                let (remembered, now) = word.read();
                (unstored.map_or(remembered, Snapshot::of), now)
            });
            let status = word.scripted().status(state, now);
            part = Some(part.map_or(status, |part| part.within(status)));
            None
        });
        part.filter(|_| no_share.is_none()).unwrap_or(Status::new(0, 0, None))
    }

    /// Runs an operation on one claim's words, and gives the status that it left the last of them in.
    pub(crate) async fn run<S: LocalStore>(
        &self,
        operation: Operation,
        local: &S,
        (at, names): (S::Address, Names),
        terms: Terms<S::Rule>,
    ) -> Result<Status, RedisFailure> {
        let pass = |round: &mut Round| {
            let visit = &mut |word: &dyn Word| match operation {
                // A part is restored without its whole.
                Operation::Restore(..) if round.next > 0 => None,
                _ => self.meet(word, names, round).filter(|_| false),
            };
            if operation == Operation::Reset {
                local.each_cleared(at, visit)
            } else {
                local.each_word(at, terms, visit)
            }
        };
        let mut round = Round::default();
        round.restart(Stage::List);
        pass(&mut round);
        round.send(operation)?;
        poll_fn(|context| round.poll(context)).await;
        round.restart(Stage::Learn);
        pass(&mut round);
        let last = round.words.len() - 1;
        let (word, now) = round.state(last).ok_or_else(|| round.failure().unwrap_or(RedisFailure::Reply))?;
        Ok(round.words[last].entry.terms.status(word, now))
    }

    /// Queues a debt.
    pub(crate) fn owe<S: Store>(&self, local: &S, at: (S::Address, Names), terms: Terms<S::Rule>) {
        let entries = self.entries(local, at, terms);
        self.redis.send(Call::new(Operation::Owe, entries.clone(), None));
        entries.iter().for_each(|entry| self.heard.doubt(entry.id));
    }

    /// Queues the end of a permit. The memory is doubted only after that, so no earlier call can refresh it.
    pub(crate) fn end<S: Store>(
        &self,
        local: &S,
        at: (S::Address, Names),
        terms: Terms<S::Rule>,
        charged: &Entries,
        end: End,
    ) {
        // A settlement gives back only the difference, which has figures of its own.
        let unused = matches!(end, End::Settle(_)).then(|| self.entries(local, at, terms));
        for (charge, entry) in charged.entries.iter().zip(unused.as_ref().unwrap_or(&charged.entries)).rev() {
            let Some(receipt @ [_, _, state @ ..]) = charge.receipt.get() else { continue };
            let operation = match end {
                End::Report(Outcome::Success) => Operation::Success,
                End::Report(Outcome::Failure) => Operation::Failure,
                End::Settle(_) => Operation::Settle,
                _ if entry.script.has_leases => Operation::Release,
                _ if entry.terms.holds_room(*state) => Operation::Refund,
                _ => continue,
            };
            self.redis.send(Call::ending(operation, entry, *receipt));
            self.heard.doubt(entry.id);
        }
        // The memory does not follow a refund, so the first who waits on it must ask again.
        if S::Rule::IS_METERED {
            charged.entries.iter().for_each(|entry| _ = crate::wait::doubt(entry.id));
        }
    }

    fn entries<S: Store>(
        &self,
        local: &S,
        (at, names): (S::Address, Names),
        terms: Terms<S::Rule>,
    ) -> Few<Arc<Entry>> {
        let mut entries = Few::new();
        local.each_word(at, terms, &mut |word: &dyn Word| {
            entries.push(self.entry(word, names, None));
            None
        });
        entries
    }

    /// Does the round's stage for one word, and gives its refusal.
    fn meet(&self, word: &dyn Word, names: Names, round: &mut Round) -> Option<Refusal> {
        let at = round.next;
        round.next += 1;
        match round.stage {
            Stage::Gather => {
                self.list(word, names, round);
                let asked = &mut round.words[at];
                let refusal = word.verdict().err().filter(|refusal| refusal.reason() != Reason::TableFull)?;
                // What the roomiest word refuses, Redis would refuse whatever it holds.
                let (terms, refuses) = (&asked.entry.terms, || word.verdict().is_err());
                asked.is_stale =
                    terms.charge(terms.roomiest(), 0).is_ok() && !self.heard.confirms(word.id(), refuses);
                (!asked.is_stale).then_some(refusal)
            }
            Stage::List => {
                self.list(word, names, round);
                None
            }
            Stage::Learn => {
                self.remember(word, round, at);
                round.refusal(at)
            }
            Stage::FallBack => round.refusal(at),
        }
    }

    fn list(&self, word: &dyn Word, names: Names, round: &mut Round) {
        round.words.push(Asked {
            redis: self.redis.clone(),
            entry: self.entry(word, names, round.shadows.current),
            listed_at: word.now(),
            is_stale: false,
            place: (0, 0),
            holder: Weak::new(),
        });
    }

    fn entry(&self, word: &dyn Word, names: Names, shadow: Option<usize>) -> Arc<Entry> {
        let (common, terms, is_part) = (&self.redis.common, word.scripted(), word.is_part());
        let script = terms.script();
        let (key, cluster_slot) = names.full_key(&common.options.prefix, &self.name, script.kind, is_part);
        Arc::new(Entry {
            key,
            cluster_slot,
            script,
            is_part,
            cost: AtomicU64::new(terms.cost()),
            terms,
            lease: script.has_leases.then(|| (common.options.lease.as_millis() as u64, common.new_lease())),
            shadow,
            id: word.id(),
            heard: Arc::clone(&self.heard),
            receipt: OnceLock::new(),
            is_released: AtomicBool::new(false),
        })
    }

    /// Puts what Redis said into the local store. Redis's time is taken to be the moment at which the word was
    /// listed, so the memory refuses nothing that a call made at that later moment would get.
    fn remember(&self, word: &dyn Word, round: &Round, at: usize) {
        let Asked { listed_at, place, entry, .. } = &round.words[at];
        let terms = &entry.terms;
        let Some((call, reply)) = round.reply(at) else { return self.heard.doubt(entry.id) };
        let Stored { numbers, past, .. } = &reply.states[place.1];
        let here =
            terms.snapshot(*numbers, past, &|time| time.saturating_add(*listed_at).saturating_sub(reply.now));
        self.heard.hear(entry.id, reply.order, call.made, || {
            let is_stored = word.overwrite(&here) && !entry.script.has_leases;
            let is_full = || entry.script.has_leases && terms.status(here, *listed_at).remaining == 0;
            Kept {
                can_refuse: is_stored || is_full(),
                unstored: (!is_stored).then(|| here.in_one_word(*listed_at)),
            }
        });
    }
}
