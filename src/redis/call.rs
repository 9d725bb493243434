//! One script call: what it asks, what its caller is told, and what became of it in Redis.
//!
//! The last two differ. A caller is told of a failure at its deadline, and the call may run later all the same. If
//! it then charges for a request that did not go ahead, the charge is given back.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::boxed::Box;
use std::string::String;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;
use std::vec::Vec;

use ::redis::{Cmd, Value};

use super::heard::Heard;
use super::{Common, lock};
use crate::rule::{END_OF_TIME, Script, Scripted};
use crate::shared::RedisFailure;
use crate::status::Status;
use crate::store::WordId;

pub(super) const GIGA: u64 = 1_000_000_000;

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
}

impl Operation {
    /// The function of each rule's Lua that it runs.
    fn name(self) -> &'static str {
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
        }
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
    pub(super) figures: Vec<u8>,
    /// Its word in the local store, and when Redis last spoke of that.
    pub(super) id: WordId,
    pub(super) heard: Arc<Heard>,
    /// Set once a permit holds its charge.
    pub(super) receipt: OnceLock<Receipt>,
    pub(super) is_released: AtomicBool,
}

/// The second and the nanosecond of a charge, and the state that it left. A status that is being restored goes in
/// the same place: the seconds and nanoseconds that are left of it, and its used units, debt and limit.
pub(super) type Receipt = [u64; 5];

#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub(super) charged: bool,
    pub(super) now: u64,
    /// Each entry's, as the call left it.
    pub(super) states: Vec<Stored>,
    /// Greater for a later reply.
    pub(super) order: u64,
}

/// A limit's state in a reply. For a rule with a past, the third number is how many segments follow it.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) numbers: [u64; 3],
    pub(super) past: Vec<[u64; 2]>,
}

impl Reply {
    pub(super) fn parse(value: &Value, entries: &[Arc<Entry>], order: u64) -> Option<Self> {
        let Value::BulkString(bytes) = value else { return None };
        let mut numbers = bytes.as_chunks().0.iter().map(|double| f64::from_le_bytes(*double) as u64);
        let mut next = || numbers.next();
        let (charged, secs, nanos) =
            (next()? == 1, next().filter(|secs| *secs < END_OF_TIME / GIGA)?, next()?);
        let state = |entry: &Arc<Entry>| {
            let numbers = [next()?, next()?, next()?];
            let segments = if entry.terms.has_past() { numbers[2] } else { 0 };
            Some(Stored {
                numbers,
                past: (0..segments).map(|_| Some([next()?, next()?])).collect::<Option<_>>()?,
            })
        };
        let states = entries.iter().map(state).collect::<Option<_>>()?;
        numbers.next().is_none().then_some(Self { charged, now: secs * GIGA + nanos % GIGA, states, order })
    }

    pub(super) fn receipt(&self, entry: usize) -> Receipt {
        let [first, second, third] = self.states[entry].numbers;
        [self.now / GIGA, self.now % GIGA, first, second, third]
    }
}

pub(super) fn packed(numbers: impl IntoIterator<Item = u64>) -> impl Iterator<Item = u8> {
    numbers.into_iter().flat_map(|number| (number as f64).to_le_bytes())
}

/// What a call that takes did in Redis.
pub(super) enum Effect {
    Nothing,
    Charged(Reply),
    /// Its reply was lost.
    Unknown,
}

pub(super) struct Call {
    pub(super) operation: Operation,
    pub(super) entries: Vec<Arc<Entry>>,
    receipt: Option<Receipt>,
    pub(super) made: Instant,
    outcome: OnceLock<Result<Reply, RedisFailure>>,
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
    /// Set once it is known that no permit holds its charges: whether to refund them, besides freeing its slots.
    refund: Option<bool>,
}

impl Call {
    pub(super) fn new(operation: Operation, entries: Vec<Arc<Entry>>, receipt: Option<Receipt>) -> Arc<Self> {
        let (outcome, state) = (OnceLock::new(), Mutex::default());
        Arc::new(Self { operation, entries, receipt, made: Instant::now(), outcome, state })
    }

    /// A call in the background, on one word.
    pub(super) fn ending(operation: Operation, entry: &Arc<Entry>, receipt: Receipt) -> Arc<Self> {
        let call = Self::new(operation, [Arc::clone(entry)].into(), Some(receipt));
        entry.is_released.fetch_or(call.ends_a_lease(), Relaxed);
        call
    }

    /// An outcome on a lease frees it too.
    pub(super) fn ends_a_lease(&self) -> bool {
        matches!(self.operation, Operation::Release | Operation::Success | Operation::Failure)
            && self.entries[0].script.has_leases
    }

    pub(super) fn cluster_slot(&self) -> usize {
        self.entries[0].cluster_slot.into()
    }

    pub(super) fn command(&self, name: &str, script: &str) -> Cmd {
        let mut command = Cmd::with_capacity(5 + 3 * self.entries.len(), 128 + 200 * self.entries.len());
        command.arg(name).arg(script).arg(self.entries.len());
        self.entries
            .iter()
            .fold(&mut command, |command, entry| command.arg(&entry.key))
            .arg(self.operation.name());
        for entry in &self.entries {
            let kind = entry.script.kind;
            if entry.is_part { command.arg([kind, ".part"].concat()) } else { command.arg(kind) }
                .arg(&entry.figures);
        }
        command.arg(self.receipt.map(|receipt| packed(receipt).collect::<Vec<u8>>()));
        command
    }

    pub(super) fn outcome(&self) -> Option<&Result<Reply, RedisFailure>> {
        self.outcome.get()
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
    pub(super) fn tell(&self, outcome: Result<Reply, RedisFailure>) {
        if self.outcome.set(outcome).is_err() {
            return;
        }
        let mut state = lock(&self.state);
        let (waker, common) = (state.waker.take(), state.counted_in.take());
        drop(state);
        common.map(|common| self.count_in(&common).fetch_sub(1, Relaxed));
        waker.into_iter().for_each(Waker::wake);
    }

    fn count_in<'a>(&self, common: &'a Common) -> &'a core::sync::atomic::AtomicUsize {
        if self.operation.is_awaited() { &common.awaited } else { &common.queued }
    }

    pub(super) fn held_up_by(&self, obstacle: RedisFailure) {
        lock(&self.state).obstacle = Some(obstacle);
    }

    pub(super) fn take_obstacle(&self) -> Option<RedisFailure> {
        lock(&self.state).obstacle.take()
    }

    /// Notes that no permit holds this call's charges. Gives the calls that undo them, if Redis has answered.
    pub(super) fn disown(&self, refund: bool) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        state.refund = Some(refund);
        self.undoing(&mut state)
    }

    /// Notes what the call did. Gives the calls that undo it, if it has been disowned.
    pub(super) fn had(&self, effect: Effect) -> Vec<Arc<Self>> {
        let mut state = lock(&self.state);
        state.effect = Some(effect);
        self.undoing(&mut state)
    }

    fn undoing(&self, state: &mut State) -> Vec<Arc<Self>> {
        let Some((refund, effect)) = state.refund.and_then(|refund| Some((refund, state.effect.take()?)))
        else {
            return Vec::new();
        };
        let undo = |(at, entry): (usize, &Arc<Entry>)| match &effect {
            Effect::Charged(_) | Effect::Unknown if entry.script.has_leases => {
                Some(Self::ending(Operation::Release, entry, Receipt::default()))
            }
            Effect::Charged(reply) if refund && entry.terms.holds_room(reply.states[at].numbers) => {
                entry.heard.doubt(entry.id);
                Some(Self::ending(Operation::Refund, entry, reply.receipt(at)))
            }
            _ => None,
        };
        self.entries.iter().enumerate().filter_map(undo).collect()
    }
}

/// A call on its way through the driver. However it ends, someone is told: its caller, or else the hook.
pub(super) struct Job {
    pub(super) call: Arc<Call>,
    common: Arc<Common>,
    /// Its place in the order in which jobs must reach Redis.
    pub(super) number: u64,
    /// Whether a node that is handing its slot over has sent it on.
    pub(super) is_asking: bool,
}

impl Job {
    /// `None` if the queue is full, which fails the call. Leases need no bound of their own: each has a permit.
    pub(super) fn new(call: Arc<Call>, common: &Arc<Common>) -> Option<Self> {
        let job = Self { call, common: Arc::clone(common), number: 0, is_asking: false };
        if job.call.operation != Operation::Renew && !job.call.ends_a_lease() {
            lock(&job.call.state).counted_in = Some(Arc::clone(common));
            if job.call.count_in(common).fetch_add(1, Relaxed) >= common.options.queue {
                job.fail(RedisFailure::Overloaded);
                return None;
            }
        }
        Some(job)
    }

    pub(super) fn fail(&self, failure: RedisFailure) {
        if !self.call.operation.is_awaited() && !self.call.is_moot() {
            self.common.report(&RedisFailure::Undelivered(Box::new(failure.clone())));
        }
        self.call.tell(Err(failure));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.call.outcome().is_none() {
            self.fail(RedisFailure::Stopped);
        }
    }
}
