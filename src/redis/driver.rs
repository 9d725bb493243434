//! The task that owns the connections. It outlives its callers, so a caller that gives up takes no connection and
//! no attempt to make one with it. Jobs reach each node in the order in which they reached the driver.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};
use core::time::Duration;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;
use std::vec::Vec;

use smallvec::smallvec;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Sleep, sleep};

use super::Common;
use super::call::{Call, Effect, Entry, Operation, Receipt};
use super::handshake::Mode;
use super::job::Job;
use super::node::{Event, Node};
use super::reply::Reply;
use super::script::Scripts;
use super::stagger::{MOMENT, Stagger};
use super::topology::Topology;
use super::url::Seeds;
use super::watch::Watches;
use crate::shared::RedisFailure;

/// With this many calls on one node, a missed deadline is the queue's doing and not Redis's.
const LONG_BACKLOG: usize = 1_000;
/// A tokio worker that has too many tasks moves this many to the runtime's shared queue.
const FLOODED: usize = 128;
/// After a gap this long, a connection may have closed without the runtime having looked at its socket.
const IDLE: Duration = Duration::from_millis(2);

pub(super) type Answer = oneshot::Sender<Result<(), RedisFailure>>;

pub(super) enum Message {
    Job(Job),
    Watch(Arc<Entry>),
    #[cfg(feature = "tower")]
    Uncork(Arc<()>),
    Ready(Answer),
    Flush(Answer),
}

struct Flush {
    /// It waits for the jobs with lower numbers.
    before: u64,
    result: Result<(), RedisFailure>,
    answer: Answer,
}

pub(super) struct Driver {
    common: Arc<Common>,
    topology: Topology,
    scripts: Scripts,
    /// Jobs that have nowhere to go until the next tick, and why if that is known.
    parked: Vec<(Job, Option<RedisFailure>)>,
    /// The calls that callers wait for, in the order of their deadlines.
    awaited: VecDeque<Arc<Call>>,
    /// The numbers of the jobs in the background.
    unsettled: BTreeSet<u64>,
    /// Slots that are held, each with the time of its next renewal.
    leases: Vec<(Instant, Arc<Entry>)>,
    watches: Watches,
    stagger: Stagger,
    readies: Vec<(Instant, Answer)>,
    flushes: Vec<Flush>,
    jobs: u64,
    replies: u64,
    ticked: Instant,
    /// The last time that this task or its connections' may have been kept from running.
    starved: Option<Instant>,
    is_abandoned: bool,
}

impl Driver {
    pub(super) fn new(seeds: Seeds, common: Arc<Common>) -> Self {
        Self {
            topology: Topology::new(seeds, &common.options),
            common,
            scripts: Scripts::default(),
            parked: Vec::new(),
            awaited: VecDeque::new(),
            unsettled: BTreeSet::new(),
            leases: Vec::new(),
            watches: Watches::default(),
            stagger: Stagger::default(),
            readies: Vec::new(),
            flushes: Vec::new(),
            jobs: 0,
            replies: 0,
            ticked: Instant::now(),
            starved: None,
            is_abandoned: false,
        }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let (mut timer, mut sent) = (pin!(sleep(self.tick_length())), Instant::now());
        while !(self.is_abandoned && self.unsettled.is_empty()) {
            poll_fn(|context| self.poll(context, &mut inbox, timer.as_mut())).await;
            if self.stagger.holds_any() {
                // Those who have been woken make their next calls, which go before the rest are woken.
                let began = Instant::now();
                tokio::task::yield_now().await;
                _ = poll_fn(|context| Poll::Ready(self.poll(context, &mut inbox, timer.as_mut()))).await;
                if began.elapsed() > MOMENT {
                    self.stagger.wake_the_rest();
                }
            }
            if sent.elapsed() > IDLE && self.topology.nodes.iter().any(|node| !node.waiting.is_empty()) {
                // A call that is put on a dead connection cannot be sent again, so let the close be seen first.
                for _ in 0..2 {
                    tokio::task::yield_now().await;
                }
                poll_fn(|context| Poll::Ready(self.poll_nodes(context))).await;
            }
            if self.topology.nodes.iter().any(|node| !node.waiting.is_empty()) {
                sent = Instant::now();
            }
            // The first batch is written before the next is made, so that Redis and this server work at the same time.
            // A long queue has that anyway, and on a runtime that is flooded a yield would take very long.
            if (self.send() || self.stagger.holds_any()) && self.common.awaited.load(Relaxed) < LONG_BACKLOG {
                tokio::task::yield_now().await;
            }
            self.stagger.wake_the_rest();
            while self.send() {}
            self.answer();
        }
    }

    /// Sends a batch to each node, and tells whether any has more.
    fn send(&mut self) -> bool {
        let nodes = self.topology.nodes.iter_mut();
        nodes.fold(false, |more, node| node.send(&mut self.scripts, &self.common.options) | more)
    }

    fn tick_length(&self) -> Duration {
        (self.common.options.deadline / 10).clamp(Duration::from_millis(1), Duration::from_millis(50))
    }

    fn poll(
        &mut self,
        context: &mut Context<'_>,
        inbox: &mut mpsc::UnboundedReceiver<Message>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<()> {
        // Replies first, so that no deadline is missed for one that has arrived.
        let (mut has_news, mut messages) = (self.poll_nodes(context), Vec::new());
        if timer.as_mut().poll(context).is_ready() {
            self.tick();
            let due = self
                .awaited
                .front()
                .map(|call| self.common.options.deadline.saturating_sub(call.made.elapsed()));
            timer.reset(tokio::time::Instant::now() + due.unwrap_or(Duration::MAX).min(self.tick_length()));
            has_news = true;
        }
        if !self.is_abandoned && inbox.poll_recv_many(context, &mut messages, usize::MAX).is_ready() {
            (has_news, self.is_abandoned) = (true, messages.is_empty());
        }
        for message in messages {
            match message {
                Message::Job(job) => self.accept(job),
                Message::Watch(entry) if self.watches.add(&entry) => self.read_to_track(entry),
                Message::Watch(_) => {}
                #[cfg(feature = "tower")]
                Message::Uncork(holder) => drop(holder),
                Message::Ready(answer) => self.readies.push((Instant::now(), answer)),
                Message::Flush(answer) => {
                    self.flushes.push(Flush { before: self.jobs, result: Ok(()), answer })
                }
            }
        }
        if has_news { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_nodes(&mut self, context: &mut Context<'_>) -> bool {
        let mut events = Vec::new();
        let has_news =
            self.topology.nodes.iter_mut().fold(false, |news, node| node.poll(context, &mut events) | news);
        let has_changes = events.iter().any(|event| matches!(event, Event::Changed(_)));
        self.handle(events);
        if has_changes {
            self.renew_watches();
        }
        has_news || has_changes
    }

    fn accept(&mut self, mut job: Job) {
        (job.number, self.jobs) = (self.jobs, self.jobs + 1);
        if job.call.operation.is_awaited() {
            self.awaited.push_back(Arc::clone(&job.call));
            let options = &self.common.options;
            let _ = self.topology.owner(job.call.cluster_slot(), options).map(|node| node.probe(options));
        } else if !job.call.operation.is_routine() {
            self.unsettled.insert(job.number);
        }
        self.route(job);
    }

    fn start(&mut self, call: Arc<Call>) {
        Job::new(call, &self.common).into_iter().for_each(|job| self.accept(job));
    }

    fn read_to_track(&mut self, entry: Arc<Entry>) {
        self.start(Call::new(Operation::Watch, smallvec![entry], None));
    }

    fn renew_watches(&mut self) {
        self.watches.due(self.common.options.lease).into_iter().for_each(|entry| self.read_to_track(entry));
    }

    /// Queues a job on its node. If that is down, a caller is told at once, and the end of a permit waits.
    fn route(&mut self, job: Job) {
        let (options, operation) = (&self.common.options, job.call.operation);
        let can_wait = !operation.is_awaited() && !operation.is_routine();
        let failure = match self.topology.owner(job.call.cluster_slot(), options) {
            _ if job.call.is_moot() => RedisFailure::Stopped,
            Ok(node) => match node.down(options).filter(|_| !can_wait) {
                Some(failure) => failure,
                None => return node.waiting.push_back(job),
            },
            Err(Some(failure)) if !can_wait => failure,
            Err(failure) => return self.parked.push((job, failure)),
        };
        self.finish(&job, Err(failure), Effect::Nothing);
    }

    fn route_in_order(&mut self, mut jobs: Vec<Job>) {
        jobs.sort_by_key(|job| job.number);
        jobs.into_iter().for_each(|job| self.route(job));
    }

    fn finish(&mut self, job: &Job, outcome: Result<(), RedisFailure>, effect: Effect) {
        let call = &job.call;
        let mut undoing = Vec::new();
        if call.operation == Operation::Take {
            undoing = call.had(effect);
        } else if call.operation == Operation::Watch {
            self.watches.was_read(&call.entries[0], false);
        }
        match outcome {
            Ok(()) => {
                call.tell_quietly(Ok(())).into_iter().for_each(|caller| self.stagger.wake_in_turn(caller))
            }
            Err(failure) => {
                let flushes = self.flushes.iter_mut().filter(|flush| job.number < flush.before);
                flushes
                    .filter(|_| self.unsettled.contains(&job.number))
                    .for_each(|flush| flush.result = Err(failure.clone()));
                job.fail(failure);
            }
        }
        self.unsettled.remove(&job.number);
        undoing.into_iter().for_each(|undo| self.start(undo));
    }

    fn note_leases(&mut self, call: &Call, reply: &Reply) {
        let charged = call.entries.iter().zip(&reply.states).filter(|(_, state)| state.is_charged);
        let leases = charged.filter(|(entry, _)| entry.script.has_leases);
        let renewal = || Instant::now() + self.common.options.lease / 3;
        self.leases.extend(leases.map(|(entry, _)| (renewal(), Arc::clone(entry))));
    }

    fn handle(&mut self, events: Vec<Event>) {
        let mut again = Vec::new();
        self.stagger.expect(events.len(), self.topology.nodes.iter().map(Node::backlog).sum());
        for event in events {
            match event {
                Event::Answered(job, mut reply) => {
                    self.replies += 1;
                    reply.order = self.replies;
                    self.note_leases(&job.call, job.call.answered(reply));
                    self.finish(&job, Ok(()), Effect::Answered);
                }
                Event::Rejected(job, failure) => self.finish(&job, Err(failure), Effect::Nothing),
                // Freeing a slot twice does no harm, where a charge, a refund or an outcome would count twice.
                Event::Lost(job, failure)
                    if job.call.ends_a_lease() && !matches!(failure, RedisFailure::Reply) =>
                {
                    again.push(job)
                }
                Event::Lost(job, failure) => self.finish(&job, Err(failure), Effect::Unknown),
                Event::Redirected { mut job, to, has_moved } => {
                    let to = self.topology.place_of(to, false);
                    if has_moved {
                        self.topology.moved(job.call.cluster_slot(), to);
                    }
                    job.is_asking = !has_moved;
                    self.topology.nodes[to].waiting.push_back(job);
                }
                Event::Split(job, failure) => {
                    job.call.held_up_by(failure.clone());
                    self.parked.push((job, Some(failure)));
                }
                Event::Tracked(job) => self.watches.was_read(&job.call.entries[0], true),
                Event::Changed(key) => self.watches.changed(key.as_deref()),
                Event::Opened(mode) => self.common.is_one_server.store(mode != Mode::Cluster, Relaxed),
                Event::Map(map) => {
                    let primaries = self.topology.primaries();
                    again.extend(self.topology.apply(map));
                    if primaries != self.topology.primaries() {
                        self.watches.changed(None);
                    }
                    again.extend(self.parked.drain(..).map(|(job, _)| job));
                }
            }
        }
        again.extend(self.topology.nodes.iter_mut().flat_map(Node::take_disappointed));
        again.iter_mut().for_each(|job| job.is_asking = false);
        self.route_in_order(again);
        // Left for the next tick, thousands of calls would be freed at once, and Redis would wait for milliseconds.
        while self.awaited.front().is_some_and(|call| call.outcome().is_some()) {
            self.awaited.pop_front();
        }
    }

    fn tick(&mut self) {
        let (now, common, mut events) = (Instant::now(), Arc::clone(&self.common), Vec::new());
        let (options, mut passed) = (&common.options, now - self.ticked);
        // Time in which this server could not read its sockets is no sign that Redis is silent. Each connection has a task
        // of its own, which may be far back in a flooded runtime's queue though this one is running.
        let queued_tasks = tokio::runtime::Handle::current().metrics().global_queue_depth();
        if passed > 3 * self.tick_length() || queued_tasks >= FLOODED {
            (self.starved, passed) = (Some(now), Duration::ZERO);
        }
        self.ticked = now;
        self.topology.nodes.iter_mut().for_each(|node| node.tick(passed, options, &mut events));
        self.handle(events);

        while let Some(call) = self
            .awaited
            .front()
            .filter(|call| call.outcome().is_some() || now - call.made >= options.deadline)
            .cloned()
        {
            self.awaited.pop_front();
            if call.outcome().is_none() {
                call.tell(Err(self.why_late(&call)));
            }
        }
        let is_over = |job: &Job| job.call.is_moot() || now - job.call.made >= options.lease;
        let mut over = Vec::new();
        for node in self.topology.nodes.iter_mut().filter(|node| node.waiting.iter().any(is_over)) {
            let (ended, waiting): (VecDeque<_>, _) = node.waiting.drain(..).partition(is_over);
            over.extend(ended.into_iter().map(|job| (job, node.down(options))));
            node.waiting = waiting;
        }
        over.extend(self.parked.extract_if(.., |(job, _)| is_over(job)));
        for (job, failure) in over {
            self.finish(&job, Err(failure.unwrap_or(RedisFailure::Deadline)), Effect::Nothing);
        }
        let parked = self.parked.drain(..).map(|(job, _)| job).collect();
        self.route_in_order(parked);
        self.renew_leases(now);
        self.renew_watches();
        self.topology.survey(options);
    }

    /// A flood must not be able to pass for an outage, since an `OnFailure` would then let it through.
    fn why_late(&mut self, call: &Arc<Call>) -> RedisFailure {
        let options = &self.common.options;
        let was_starved = self.starved.is_some_and(|starved| starved >= call.made);
        match self.topology.owner(call.cluster_slot(), options) {
            Ok(node)
                if node.silence < options.deadline / 2 && (was_starved || node.backlog() >= LONG_BACKLOG) =>
            {
                RedisFailure::Overloaded
            }
            _ => call.take_obstacle().unwrap_or(RedisFailure::Deadline),
        }
    }

    fn renew_leases(&mut self, now: Instant) {
        self.leases.retain(|(_, entry)| !entry.is_released.load(Relaxed));
        let mut renewals = Vec::new();
        for (due, entry) in self.leases.iter_mut().filter(|(due, _)| *due <= now) {
            *due = now + self.common.options.lease / 3;
            renewals.push(Call::ending(Operation::Renew, entry, Receipt::default()));
        }
        renewals.into_iter().for_each(|renewal| self.start(renewal));
    }

    /// Answers the callers of `ready` and `flush` whose wait is over.
    fn answer(&mut self) {
        let first_unsettled = self.unsettled.first().copied().unwrap_or(u64::MAX);
        for flush in self.flushes.extract_if(.., |flush| flush.before <= first_unsettled) {
            let _ = flush.answer.send(flush.result);
        }
        for (since, answer) in core::mem::take(&mut self.readies) {
            let is_late = since.elapsed() > self.common.options.patience();
            match self.topology.readiness(since).or(is_late.then_some(Err(RedisFailure::Deadline))) {
                Some(result) => drop(answer.send(result)),
                None => self.readies.push((since, answer)),
            }
        }
    }
}
