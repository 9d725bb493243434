//! The Redis backend. `docs/redis.md` has the key layout, and what happens when Redis fails.
//!
//! A decision goes down through these, and its reply comes back up:
//!
//! | File | Job |
//! |---|---|
//! | `asking` | The steps of one decision: look, charge what is local, ask, and fall back |
//! | `limit`, `heard` | One shared limit's part in that, and how fresh its memory of Redis is |
//! | `round`, `shadow` | The words of one decision, grouped into calls |
//! | `call`, `job`, `cork` | One call, its way through the driver, and those that it must not leave behind |
//! | `command`, `script`, `reply` | Several calls as one run of a script, its Lua, and what that says |
//! | `driver`, `topology` | The task that outlives callers, with its deadlines and leases, and which node has a key |
//! | `stagger` | When a crowd's callers are woken |
//! | `watch` | How Redis tells a waiter that a key has changed |
//! | `node`, `link`, `handshake` | One server, the connection to it, and whether it is fit to hold limits |

mod asking;
mod boxed;
mod call;
mod command;
#[cfg(feature = "tower")]
mod cork;
mod driver;
mod handshake;
mod heard;
mod job;
mod limit;
mod link;
mod names;
mod node;
mod options;
mod reply;
mod round;
mod script;
mod shadow;
mod stagger;
mod topology;
mod url;
mod watch;

use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::boxed::Box;
use std::format;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::string::String;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ::redis::IntoConnectionInfo;
use tokio::sync::{mpsc, oneshot};

pub(crate) use asking::{Asking, poll_read};
pub(crate) use boxed::Boxed;
pub(crate) use call::Operation;
#[cfg(feature = "tower")]
pub(crate) use cork::Corked;
pub(crate) use limit::{Entries, RemoteLimit};
pub(crate) use names::Names;
pub use options::RedisOptions;
pub(crate) use round::Round;
pub(crate) use watch::Awaited;

use crate::shared::RedisFailure;
use crate::store::{KeyHasher, Seed};
use call::Call;
use driver::{Driver, Message};
use job::Job;
use names::Namer;
use url::Seeds;

/// A connection to Redis or Valkey: one server, a cluster, or a primary behind Sentinel. Clones share it, and it
/// reconnects by itself. [`Backend::from`](crate::Backend) puts limits on it.
///
/// ```no_run
/// use catraca::*;
///
/// # async fn start() -> Result<(), RedisFailure> {
/// let backend = Backend::from(Redis::connect("redis://127.0.0.1").await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Redis {
    common: Arc<Common>,
    /// The driver ends when the last of these is dropped and its queue is empty.
    driver: mpsc::UnboundedSender<Message>,
}

/// A list with an item for each word or call of a decision. One item needs no allocation. Room for more costs as much
/// in copying as it saves.
type Few<T> = smallvec::SmallVec<[T; 1]>;

type Hook = Arc<dyn Fn(&RedisFailure) + Send + Sync>;

/// What the callers and the driver share.
struct Common {
    options: RedisOptions,
    namer: Namer,
    hook: Mutex<Option<Hook>>,
    /// Whether one call may name keys of any slots. Until that is known, each slot gets its own.
    is_one_server: AtomicBool,
    /// The calls that a caller waits for, and those in the background. Each is bounded by the `queue` option.
    awaited: AtomicUsize,
    queued: AtomicUsize,
    /// With `leases`, names each lease apart from every other server's.
    identity: u64,
    leases: AtomicU64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Common {
    /// Tells the hook of a failure that no caller hears of. A hook that panics must not take the driver with it.
    fn report(&self, failure: &RedisFailure) {
        let hook = lock(&self.hook).clone();
        let _ = hook.map(|hook| catch_unwind(AssertUnwindSafe(|| hook(failure))));
    }

    fn new_lease(&self) -> String {
        format!("{:x}-{:x}", self.identity, self.leases.fetch_add(1, Relaxed))
    }
}

impl Redis {
    /// Connects with the default [options](RedisOptions). For a cluster, name any of its nodes.
    ///
    /// ```no_run
    /// # use catraca::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn core::error::Error>> {
    /// let backend = Backend::from(Redis::connect("redis://user:password@127.0.0.1:6379").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`RedisOptions::connect`].
    pub async fn connect(url: impl IntoConnectionInfo) -> Result<Self, RedisFailure> {
        RedisOptions::new().connect(url).await
    }

    fn start(seeds: Seeds, options: RedisOptions) -> Result<Self, RedisFailure> {
        let common = Arc::new(Common {
            namer: Namer::new(&options.secret),
            options,
            hook: Mutex::new(None),
            is_one_server: AtomicBool::new(seeds.primary_name.is_some()),
            awaited: AtomicUsize::new(0),
            queued: AtomicUsize::new(0),
            identity: Seed::random().hash_key(1),
            leases: AtomicU64::new(0),
        });
        let (driver, inbox) = mpsc::unbounded_channel();
        let run = Driver::new(seeds, Arc::clone(&common)).run(inbox);
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(run)),
            Err(_) => on_a_thread_of_its_own(run).map_err(::redis::RedisError::from)?,
        }
        Ok(Self { common, driver })
    }

    /// Hands a call to the driver, behind all that were handed to it before.
    fn send(&self, call: Arc<Call>) {
        if let Some(job) = Job::new(call, &self.common) {
            #[cfg(feature = "tower")]
            let job = job.corked_by(cork::for_a_job(self));
            // A job that is dropped fails by itself.
            let _ = self.driver.send(Message::Job(job));
        }
    }

    async fn ask(&self, message: fn(driver::Answer) -> Message) -> Result<(), RedisFailure> {
        let (answer, answered) = oneshot::channel();
        let _ = self.driver.send(message(answer));
        answered.await.unwrap_or(Err(RedisFailure::Stopped))
    }

    pub(crate) async fn ready(&self) -> Result<(), RedisFailure> {
        self.ask(Message::Ready).await
    }

    pub(crate) async fn flush(&self) -> Result<(), RedisFailure> {
        self.ask(Message::Flush).await
    }

    pub(crate) fn on_error(&self, hook: impl Fn(&RedisFailure) + Send + Sync + 'static) {
        *lock(&self.common.hook) = Some(Arc::new(hook));
    }
}

fn on_a_thread_of_its_own(run: impl Future<Output = ()> + Send + 'static) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new()
        .name("catraca-redis".into())
        .spawn(move || runtime.block_on(Box::pin(run)))
        .map(drop)
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redis").field(&self.common.options).finish()
    }
}
