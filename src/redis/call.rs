//! One call to Redis: what it asks, what its caller is told, and what became of it in Redis.
//!
//! The last two differ. A caller is told of a failure at its deadline, and the call may run later all the same. If
//! it then charges for a request that did not go ahead, the charge is given back.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::boxed::Box;
use std::string::String;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;
use std::vec::Vec;

use smallvec::smallvec;

use super::heard::Heard;
use super::reply::Reply;
use super::{Common, Few, lock};
use crate::rule::{Script, Scripted};
use crate::shared::RedisFailure;
use crate::status::Status;
use crate::store::WordId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Take,
    Read,
    Reset,
    Trip,
    TripFor,
    Set,
    /// A status, and the time since it was read.
    Restore(Status, Duration),
    // Nobody waits for the rest.
    Owe,
    Settle,
    Refund,
    Success,
    Failure,
    Release,
    Renew,
    /// Not a script: it has Redis tell of the key's next change.
    Watch,
}

impl Operation {
    /// The function of each rule's Lua that it runs.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Take => "take",
            Self::Read => "read",
            Self::Reset => "reset",
            Self::Trip => "trip",
            Self::TripFor => "trip_for",
            Self::Set => "set",
            Self::Restore(..) => "restore",
            Self::Owe => "owe",
            Self::Settle => "settle",
            Self::Refund => "refund",
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Release => "release",
            Self::Renew => "renew",
            Self::Watch => "watch",
        }
    }

    /// Whether the driver makes it, and will make another soon.
    pub(super) fn is_routine(self) -> bool {
        matches!(self, Self::Renew | Self::Watch)
    }

    pub(super) fn is_awaited(self) -> bool {
        matches!(
            self,
            Self::Take
                | Self::Read
                | Self::Reset
                | Self::Trip
                | Self::TripFor
                | Self::Set
                | Self::Restore(..)
        )
    }
}

/// One word of a call.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) cluster_slot: u16,
    pub(super) script: Script,
    pub(super) terms: Box<dyn Scripted>,
    pub(super) is_part: bool,
    /// The terms' cost, until Redis has granted more.
    pub(super) cost: AtomicU64,
    /// For a slot, the length of its lease in milliseconds, and its ID.
    pub(super) lease: Option<(u64, String)>,
    /// The number of the shadow that it is in.
    pub(super) shadow: Option<usize>,
    /// Its word in the local store, and when Redis last spoke of that.
    pub(super) id: WordId,
    pub(super) heard: Arc<Heard>,
    /// Set once a permit holds its charge.
    pub(super) receipt: OnceLock<Receipt>,
    pub(super) is_released: AtomicBool,
}

impl Entry {
    /// Whether it is three numbers in Redis, that count by themselves.
    pub(super) fn is_plain(&self) -> bool {
        !(self.script.has_leases || self.is_part || self.shadow.is_some() || self.terms.has_past())
    }
}

/// The second and the nanosecond of a charge, and the state that it left. A status that is being restored goes in
/// the same place: the seconds and nanoseconds that are left of it, and its used units, debt and limit. So
/// does the most that a call may take, if it is to take as much as there is.
pub(super) type Receipt = [u64; 5];

/// What a call that takes did in Redis.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Nothing,
    /// What its reply says.
    Answered,
    /// Its reply was lost.
    Unknown,
}

/// What is to become of one word's charge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// A permit holds it.
    Held,
    /// The request went ahead without it. It stands, unless it is a slot.
    Unheld,
    Refunded,
}

pub(super) struct Call {
    pub(super) operation: Operation,
    /// Those that count come first, and then each shadow's.
    pub(super) entries: Few<Arc<Entry>>,
    pub(super) receipt: Option<Receipt>,
    pub(super) made: Instant,
    /// Set even if it comes after the caller has been told of a failure.
    reply: OnceLock<Reply>,
    outcome: OnceLock<Result<(), RedisFailure>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waker: Option<Waker>,
    /// Set while the call counts against the queue's bound.
    counted_in: Option<Arc<Common>>,
    /// What Redis has answered so far, while the call is being tried again.
    obstacle: Option<RedisFailure>,
    effect: Option<Effect>,
    /// Set once it is known that permits do not hold all its charges.
    fates: Option<Vec<Fate>>,
}

impl Call {
    pub(super) fn new(operation: Operation, entries: Few<Arc<Entry>>, receipt: Option<Receipt>) -> Arc<Self> {
        let (reply, outcome, state) = (OnceLock::new(), OnceLock::new(), Mutex::default());
        Arc::new(Self { operation, entries, receipt, made: Instant::now(), reply, outcome, state })
    }

    /// A call in the background, on one word.
    pub(super) fn ending(operation: Operation, entry: &Arc<Entry>, receipt: Receipt) -> Arc<Self> {
        let call = Self::new(operation, smallvec![Arc::clone(entry)], Some(receipt));
        entry.is_released.fetch_or(call.ends_a_lease(), Relaxed);
        call
    }

    /// An outcome on a lease frees it too.
    pub(super) fn ends_a_lease(&self) -> bool {
        matches!(self.operation, Operation::Release | Operation::Success | Operation::Failure)
            && self.entries[0].script.has_leases
    }

    /// Whether it takes as much as there is, up to its receipt's first number.
    pub(super) fn takes_most(&self) -> bool {
        self.operation == Operation::Take && self.receipt.is_some()
    }

    /// Whether it takes just its costs.
    pub(super) fn only_charges(&self) -> bool {
        self.operation == Operation::Take && !self.takes_most()
    }

    pub(super) fn cluster_slot(&self) -> usize {
        self.entries[0].cluster_slot.into()
    }

    /// The runs of its words that are all or nothing.
    pub(super) fn steps(&self) -> impl Iterator<Item = &[Arc<Entry>]> {
        self.entries.chunk_by(|one, next| one.shadow == next.shadow)
    }

    /// Whether it has no word but those of shadows, so that its failure stops nothing.
    pub(super) fn is_in_shadow(&self) -> bool {
        self.entries[0].shadow.is_some()
    }

    pub(super) fn outcome(&self) -> Option<&Result<(), RedisFailure>> {
        self.outcome.get()
    }

    /// The reply, unless its caller was told of a failure.
    pub(super) fn reply(&self) -> Option<&Reply> {
        self.outcome()?.as_ref().ok().and(self.reply.get())
    }

    /// Keeps the reply. A call that has one is never sent again.
    pub(super) fn answered(&self, reply: Reply) -> &Reply {
        self.reply.get_or_init(|| reply)
    }

    /// Whether there is no longer any point in sending it.
    pub(super) fn is_moot(&self) -> bool {
        self.outcome().is_some()
            || (self.operation == Operation::Renew && self.entries[0].is_released.load(Relaxed))
    }

    pub(super) fn poll(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if self.outcome().is_some() {
            return Poll::Ready(());
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// Tells the caller, unless it has been told already.
    pub(super) fn tell(&self, outcome: Result<(), RedisFailure>) {
        self.tell_quietly(outcome).into_iter().for_each(Waker::wake);
    }

    /// The same, but it leaves the caller to be woken.
    #[must_use]
    pub(super) fn tell_quietly(&self, outcome: Result<(), RedisFailure>) -> Option<Waker> {
        self.outcome.set(outcome).ok()?;
        #[cfg(feature = "metrics")]
        match self.outcome() {
            Some(Err(RedisFailure::Stopped)) => {}
            Some(Err(failure)) if self.operation != Operation::Watch => crate::metrics::redis_failed(failure),
            _ => {}
        }
        let mut state = lock(&self.state);
        let (waker, common) = (state.waker.take(), state.counted_in.take());
        drop(state);
        common.map(|common| self.count_in(&common).fetch_sub(1, Relaxed));
        waker
    }

    /// Counts it against its queue's bound until its caller is told, and tells whether it is within that.
    pub(super) fn count_against(&self, common: &Arc<Common>) -> bool {
        lock(&self.state).counted_in = Some(Arc::clone(common));
        self.count_in(common).fetch_add(1, Relaxed) < common.options.queue
    }

    fn count_in<'a>(&self, common: &'a Common) -> &'a AtomicUsize {
        if self.operation.is_awaited() { &common.awaited } else { &common.queued }
    }

    pub(super) fn held_up_by(&self, obstacle: RedisFailure) {
        lock(&self.state).obstacle = Some(obstacle);
    }

    pub(super) fn take_obstacle(&self) -> Option<RedisFailure> {
        lock(&self.state).obstacle.take()
    }

    /// Notes each word's fate. Gives the calls that undo the charges that are not held, if Redis has answered.
    pub(super) fn disown(&self, fates: Vec<Fate>) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        state.fates = Some(fates);
        self.undoing(&mut state)
    }

    /// Notes what the call did. Gives the calls that undo it, if it has been disowned.
    pub(super) fn had(&self, effect: Effect) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        state.effect = Some(effect);
        self.undoing(&mut state)
    }

    fn undoing(&self, state: &mut State) -> Vec<Arc<Self>> {
        let Some((fates, effect)) =
            state.fates.as_ref().and_then(|fates| Some((fates, state.effect.take()?)))
        else {
            return Vec::new();
        };
        let undo = |(at, entry): (usize, &Arc<Entry>)| match (effect, self.reply.get()) {
            _ if fates[at] == Fate::Held => None,
            (_, Some(reply)) if !reply.states[at].is_charged => None,
            (Effect::Answered | Effect::Unknown, _) if entry.script.has_leases => {
                Some(Self::ending(Operation::Release, entry, Receipt::default()))
            }
            (_, Some(reply))
                if fates[at] == Fate::Refunded && entry.terms.holds_room(reply.states[at].numbers) =>
            {
                entry.heard.doubt(entry.id);
                Some(Self::ending(Operation::Refund, entry, reply.receipt(at)))
            }
            _ => None,
        };
        self.entries.iter().enumerate().filter_map(undo).collect()
    }
}
