//! One open connection, and the calls that are on it.
//!
//! The redis crate's managers learn of a closed connection from the call that fails on it, and its cluster client
//! sends a call again when the reply is lost. Neither will do for a charge, so this uses its bare connection.

use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use std::boxed::Box;
use std::collections::{HashSet, VecDeque};
use std::string::String;
use std::vec::Vec;

use ::redis::aio::MultiplexedConnection;
use ::redis::{PushInfo, PushKind, RedisError, RedisResult, Value};
use tokio::sync::mpsc;
use tokio::task::coop::unconstrained;

use super::call::Operation;
use super::command::{Command, take_company};
use super::handshake::{Mode, Opened};
use super::job::Job;
use super::node::Event;
use super::script::Scripts;

/// The calls that may be sent and unanswered. The rest wait here, where one that misses its deadline costs Redis
/// nothing, so an overload does not feed itself.
pub(super) const MOST_UNANSWERED: usize = 4_096;
/// A batch is answered as one, so it must be small enough to show that a busy Redis is alive.
pub(super) const MOST_IN_A_BATCH: usize = 32;

pub(super) type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

pub(super) struct Link {
    pub(super) connection: MultiplexedConnection,
    pub(super) mode: Mode,
    pushes: mpsc::UnboundedReceiver<PushInfo>,
    /// The scripts that have been sent whole, by their SHA.
    loaded: HashSet<String>,
    batches: VecDeque<Batch>,
    pub(super) unanswered: usize,
}

/// The jobs of one command, and its reply.
pub(super) type Answered = (Vec<Job>, Value);

struct Batch {
    /// Those that go together, and how many commands they took.
    jobs: Vec<(Vec<Job>, usize)>,
    replies: Pending<RedisResult<Vec<Value>>>,
}

impl Link {
    pub(super) fn new(Opened { connection, pushes, mode, .. }: Opened) -> Self {
        Self { connection, mode, pushes, loaded: HashSet::new(), batches: VecDeque::new(), unanswered: 0 }
    }

    pub(super) fn forget_scripts(&mut self) {
        self.loaded.clear();
    }

    /// Sends the next batch of the jobs, if there is room for it, and tells whether another could follow.
    pub(super) fn send(&mut self, waiting: &mut VecDeque<Job>, scripts: &mut Scripts) -> bool {
        let can_send =
            |link: &Self, waiting: &VecDeque<Job>| !waiting.is_empty() && link.unanswered < MOST_UNANSWERED;
        if can_send(self, waiting) {
            let (mut jobs, mut commands, before) = (Vec::new(), ::redis::Pipeline::new(), waiting.len());
            while !waiting.is_empty() && before - waiting.len() < MOST_IN_A_BATCH {
                let (company, earlier) = (take_company(waiting, self.mode == Mode::Cluster), commands.len());
                if company[0].is_asking {
                    commands.cmd("ASKING");
                }
                if company[0].call.operation == Operation::Watch {
                    commands
                        .cmd("CLIENT")
                        .arg(&["TRACKING", "ON", "OPTIN"])
                        .cmd("CLIENT")
                        .arg(&["CACHING", "YES"]);
                    commands.cmd("EXISTS").arg(&company[0].call.entries[0].key);
                } else {
                    let command = Command::new(&company);
                    let lua = scripts.for_jobs(&company, command.ending);
                    let is_new = !self.loaded.contains(&lua.sha) && self.loaded.insert(lua.sha.clone());
                    let (name, script) = if is_new { ("EVAL", &lua.source) } else { ("EVALSHA", &lua.sha) };
                    commands.add_command(command.written(name, script));
                }
                jobs.push((company, commands.len() - earlier));
            }
            let mut connection = self.connection.clone();
            let mut replies: Pending<_> = Box::pin(unconstrained(async move {
                connection.send_packed_commands(&commands, 0, commands.len()).await
            }));
            // The first poll is what queues a batch on the connection, so it cannot be left until the batch's turn.
            if let Poll::Ready(early) = replies.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                replies = Box::pin(core::future::ready(early));
            }
            self.unanswered += before - waiting.len();
            self.batches.push_back(Batch { jobs, replies });
        }
        can_send(self, waiting)
    }

    /// The jobs of the next batch with their replies, or why the connection has ended. Keys that have changed go to
    /// `events`.
    pub(super) fn poll(
        &mut self,
        context: &mut Context<'_>,
        events: &mut Vec<Event>,
    ) -> Poll<Result<Vec<Answered>, RedisError>> {
        if let Some(Poll::Ready(replies)) =
            self.batches.front_mut().map(|batch| batch.replies.as_mut().poll(context))
        {
            let mut replies = replies?.into_iter();
            let jobs = self.batches.pop_front().map_or_else(Vec::new, |batch| batch.jobs);
            self.unanswered -= jobs.iter().map(|(jobs, _)| jobs.len()).sum::<usize>();
            let with_reply = |(jobs, commands)| {
                let error_or_last =
                    |kept, next| if matches!(kept, Value::ServerError(_)) { kept } else { next };
                (jobs, replies.by_ref().take(commands).fold(Value::Nil, error_or_last))
            };
            return Poll::Ready(Ok(jobs.into_iter().map(with_reply).collect()));
        }
        while let Poll::Ready(push) = self.pushes.poll_recv(context) {
            let Some(push) = push.filter(|push| push.kind != PushKind::Disconnection) else {
                return Poll::Ready(Err(std::io::Error::from(std::io::ErrorKind::ConnectionReset).into()));
            };
            // A flush has null in place of the keys.
            match push.data.into_iter().next().filter(|_| push.kind == PushKind::Invalidate) {
                Some(Value::Array(keys)) => {
                    events.extend(
                        keys.into_iter().map(|key| Event::Changed(::redis::from_redis_value(key).ok())),
                    );
                }
                Some(_) => events.push(Event::Changed(None)),
                None => {}
            }
        }
        Poll::Pending
    }

    /// Closes the connection, and gives the jobs that it never answered.
    pub(super) fn close(self) -> impl Iterator<Item = Job> {
        self.batches.into_iter().flat_map(|batch| batch.jobs).flat_map(|(jobs, _)| jobs)
    }
}
