use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::router::Call;
use super::{Redis, RedisFailure};
use crate::Outcome;

/// The permit for all the limits of one decision in Redis.
///
/// Dropping it keeps the charges, counts as neither outcome, and frees its in-flight slots in the
/// background. Until then their leases are renewed.
#[derive(Debug)]
pub struct RedisPermit {
    redis: Redis,
    call: Call,
    leases: Leases,
    awaits_outcome: bool,
}

impl RedisPermit {
    pub(super) fn new(redis: Redis, call: Call, leases: Leases, awaits_outcome: bool) -> Self {
        Self { redis, call, leases, awaits_outcome }
    }

    /// Gives back every charge, as [`Permit::refund`](crate::Permit::refund) does, and frees every slot.
    ///
    /// # Errors
    /// A failure of Redis. The refund is not tried again.
    pub async fn refund(self) -> Result<(), RedisFailure> {
        self.redis.settle("refund", &self.call).await?;
        self.release().await
    }

    /// Tells each breaker how the work ended. Only the first report counts, and slots stay held.
    ///
    /// # Errors
    /// A failure of Redis. The report is not tried again.
    pub async fn report(&mut self, outcome: Outcome) -> Result<(), RedisFailure> {
        if !core::mem::take(&mut self.awaits_outcome) {
            return Ok(());
        }
        self.redis.settle(if outcome == Outcome::Success { "success" } else { "failure" }, &self.call).await
    }

    /// Drops the permit, and waits until Redis has freed its slots.
    ///
    /// # Errors
    /// A failure of Redis. The slots then come free when their lease ends.
    pub async fn release(self) -> Result<(), RedisFailure> {
        let Some((holder, task)) = self.leases.0 else { return Ok(()) };
        drop(holder);
        // The task may be in the middle of a renewal, which has a deadline of its own.
        timeout(self.redis.0.options.deadline, task)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(RedisFailure::Deadline)?
    }
}

/// A task that renews a decision's leases until this is dropped, and then releases them.
#[derive(Debug)]
pub(super) struct Leases(Option<(oneshot::Sender<NeverTaken>, JoinHandle<Released>)>);

type Released = Result<(), RedisFailure>;

#[derive(Debug)]
struct NeverTaken;

impl Leases {
    pub(super) fn start(redis: &Redis, slots: Call) -> Self {
        Self((!slots.words.is_empty()).then(|| {
            let (holder, dropped) = oneshot::channel();
            (holder, tokio::spawn(keep(redis.clone(), slots, dropped)))
        }))
    }

    pub(super) fn cancel(self) {
        if let Some((holder, _)) = self.0 {
            let _ = holder.send(NeverTaken);
        }
    }
}

async fn keep(redis: Redis, slots: Call, mut dropped: oneshot::Receiver<NeverTaken>) -> Released {
    loop {
        match timeout(redis.0.options.lease / 3, &mut dropped).await {
            Ok(Ok(NeverTaken)) => return Ok(()),
            Ok(Err(_)) => return redis.settle("release", &slots).await,
            // After a renewal that fails, the next one puts the lease back.
            Err(_) => drop(redis.settle("renew", &slots).await),
        }
    }
}

impl Redis {
    pub(super) async fn settle(&self, operation: &str, call: &Call) -> Result<(), RedisFailure> {
        if !call.words.is_empty() {
            self.0.router.run(&self.0.settle, operation, call).await?;
        }
        Ok(())
    }
}
