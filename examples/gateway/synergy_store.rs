//! Synergy's limits, in memory or in Redis.

use catraca::{DefaultClock, Outcome, Settle, UtcClock};

use crate::Shared;
use crate::policies::calls::{Answer, Journey, Message};
#[cfg(feature = "redis")]
use crate::policies::shared;
use crate::policies::synergy::Synergy;

pub struct Store {
    pub local: Synergy<DefaultClock, UtcClock>,
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    pub shared: Shared,
}

/// With Redis, returns the first expression; without, goes on.
macro_rules! if_shared {
    ($store:expr, |$redis:ident| $answer:expr) => {
        #[cfg(feature = "redis")]
        if let Some($redis) = &$store.shared {
            return $answer;
        }
    };
}

async fn under(mut permits: impl Settle, work: impl Future<Output = Option<Outcome>>) {
    work.await.into_iter().for_each(|outcome| permits.report(outcome));
}

#[cfg(feature = "redis")]
async fn under_shared(mut permit: catraca::RedisPermit, work: impl Future<Output = Option<Outcome>>) {
    if let Some(outcome) = work.await {
        let _ = permit.report(outcome).await.inspect_err(shared::log);
    }
}

impl Store {
    pub async fn edge(&self, message: &Message<'_>) -> Result<(), Answer> {
        if_shared!(self, |redis| shared::edge(redis, message).await);
        self.local.edge(message)
    }

    /// Does `work` under the send's permits.
    pub async fn send(
        &self,
        message: &Message<'_>,
        work: impl Future<Output = Option<Outcome>>,
    ) -> Result<(), Answer> {
        if_shared!(self, |redis| {
            under_shared(shared::send(redis, &self.local, message).await?, work).await;
            Ok(())
        });
        under(self.local.send(message)?, work).await;
        Ok(())
    }

    pub async fn enter(
        &self,
        journey: &Journey<'_>,
        person: &str,
        work: impl Future<Output = Option<Outcome>>,
    ) -> Result<(), Answer> {
        if_shared!(self, |redis| {
            under_shared(shared::enter(redis, journey, person).await?, work).await;
            Ok(())
        });
        under(self.local.enter(journey, person)?, work).await;
        Ok(())
    }

    pub async fn envelope(&self, endpoint: &str, account: &str) -> bool {
        if_shared!(self, |redis| {
            let delivered = shared::envelope(redis, endpoint, account).await;
            self.local
                .dropped_envelopes
                .fetch_add(u64::from(!delivered), std::sync::atomic::Ordering::Relaxed);
            delivered
        });
        self.local.envelope(endpoint, account)
    }

    pub async fn next_cycle(&self, org: &str) -> Result<(), Answer> {
        if_shared!(self, |redis| {
            let reset = redis.scope(org).reset(shared::VOLUME.key(())).await;
            reset.inspect_err(shared::log).map_err(|_| crate::policies::synergy::throttled(1))
        });
        self.local.volume.key(org).reset();
        Ok(())
    }
}
