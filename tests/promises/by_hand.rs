//! A clock that wakes nobody, and waiters that run only when a test polls them.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};
use std::time::Duration;

use catraca::*;

use crate::flag::Flag;

#[derive(Default)]
pub struct Silent(Cell<Duration>);

impl Silent {
    pub fn advance(&self, by: Duration) {
        self.0.set(self.0.get() + by);
    }
}

impl Clock for Silent {
    fn now_nanos(&self) -> u64 {
        self.0.get().as_nanos() as u64
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Passed,
    Hopeless,
    /// Until it is woken, or for so long.
    Sleeps(Option<Duration>),
}

/// Its permit is dropped as soon as it passes.
pub struct Waiter<'a> {
    future: Pin<Box<dyn Future<Output = Step> + 'a>>,
    timer: Rc<Cell<Option<Duration>>>,
    woken: Arc<Flag>,
}

impl<'a> Waiter<'a> {
    /// One that has gone to sleep.
    pub fn new(claim: impl Claim + 'a) -> Self {
        let timer = Rc::new(Cell::new(None));
        let set = timer.clone();
        let wait = claim.acquire_with(move |time| (set.set(Some(time)), std::future::pending::<()>()).1);
        let future = Box::pin(async { wait.await.map_or(Step::Hopeless, |_| Step::Passed) });
        let mut waiter = Self { future, timer, woken: Arc::default() };
        // Now and then a first poll only yields.
        while matches!(waiter.poll(), Step::Sleeps(_)) && waiter.is_woken() {}
        waiter
    }

    pub fn poll(&mut self) -> Step {
        self.woken.0.store(false, SeqCst);
        self.timer.set(None);
        match self.future.as_mut().poll(&mut Context::from_waker(&self.woken.clone().into())) {
            Poll::Ready(step) => step,
            Poll::Pending => Step::Sleeps(self.timer.get()),
        }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }
}
