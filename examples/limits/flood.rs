//! Two threads that ask as fast as they can, and the count of what they got.

use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use catraca::Cycle;

use crate::policies::calls::{Message, Owner, Sender};

pub const SEND: Message<'static> = Message {
    org: "acme",
    api_key: "key",
    id: "15550100",
    location: "gru",
    owner: Owner::Known,
    sender: Sender::Automated,
    plan: Cycle::monthly(1_000_000_000, 1),
};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub offered: u64,
    pub admitted: u64,
    /// Added up over the threads.
    pub busy: Duration,
}

impl Tally {
    pub fn nanos_each(&self) -> f64 {
        self.busy.as_nanos() as f64 / self.offered as f64
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            offered: self.offered + other.offered,
            admitted: self.admitted + other.admitted,
            busy: self.busy + other.busy,
        }
    }
}

pub struct Row {
    pub id: &'static str,
    pub figure: &'static str,
    pub clock: &'static str,
    pub tally: Tally,
    pub allowed: RangeInclusive<u64>,
}

impl Row {
    pub fn holds(&self) -> bool {
        self.allowed.contains(&self.tally.admitted) && self.tally.offered > self.tally.admitted
    }
}

/// Each thread asks in runs of `run` while `goes_on` says so. Permits are held until both threads are done.
pub fn flood<P: Send>(
    run: u64,
    goes_on: impl Fn() -> bool + Sync,
    ask: impl Fn() -> Option<P> + Sync,
) -> Tally {
    let work = || {
        let (start, mut offered, mut permits) = (Instant::now(), 0, Vec::new());
        while offered == 0 || goes_on() {
            permits.extend((0..run).filter_map(|_| ask()));
            offered += run;
        }
        (Tally { offered, admitted: permits.len() as u64, busy: start.elapsed() }, permits)
    };
    let [a, b] = thread::scope(|scope| {
        [scope.spawn(work), scope.spawn(work)].map(|thread| thread.join().expect("no panic"))
    });
    a.0.plus(b.0)
}

/// Each thread asks `times` times.
pub fn burst<P: Send>(times: u64, ask: impl Fn() -> Option<P> + Sync) -> Tally {
    flood(times, || false, ask)
}
