//! Both policies across many servers: the same rules and answers, in Redis. Each organization or account is
//! a scope. What the vendor counts on each server (S7, and S11's hold) stays in the local policy.

use catraca::*;

use super::calls::{Answer, Call, Journey, Message, Routes, Sender};
use super::synergy::{self, Row, Synergy, throttled};
use super::zynzap::{self, KEY_LIMITED, RATE_LIMITED};

const EDGE: RedisLimit<FixedWindow> = RedisLimit::new("edge", synergy::EDGE);
const MANAGEMENT: RedisLimit<FixedWindow> = RedisLimit::new("management", synergy::MANAGEMENT);
const AUTOMATED: RedisPartition<Gcra> =
    RedisLimit::new("automated", synergy::AUTOMATED).partition(synergy::REPLIES);
const TOTAL: RedisLimit<Gcra> = RedisLimit::new("total", synergy::TOTAL);
const QUEUE: RedisPartition<InFlight> = RedisLimit::new("queue", synergy::QUEUE).partition(synergy::REPLIES);
pub const VOLUME: RedisLimit<Budget> = RedisLimit::new("volume", Budget::new(0));
const INELIGIBLE: RedisLimit<Breaker> = RedisLimit::new("ineligible", synergy::INELIGIBLE);
const ENVELOPES: RedisLimit<FixedWindow> = RedisLimit::new("envelopes", synergy::ENVELOPES);

/// Synergy's volume is money, so it refuses while Redis is down.
fn answer<L>(denied: Denied<L>, refused: impl FnOnce(Refusal<L>) -> Answer) -> Answer {
    match denied {
        Denied::Refused(refusal) => refused(refusal),
        Denied::Failed(failure) => {
            log(&failure);
            throttled(1)
        }
    }
}

pub fn log(failure: &RedisFailure) {
    static LINES: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_second(1), 1));
    if LINES.try_acquire().is_ok() {
        eprintln!("{failure}");
    }
}

pub async fn edge(redis: &Redis, m: &Message<'_>) -> Result<(), Answer> {
    let decision = redis.scope(m.org).try_acquire(EDGE.key((m.api_key, m.id, m.location))).await;
    decision.map(drop).map_err(|denied| answer(denied, |_| throttled(10)))
}

pub async fn management(redis: &Redis, org: &str, api_key: &str) -> Result<(), Answer> {
    let decision = redis.scope(org).try_acquire(MANAGEMENT.key(api_key)).await;
    decision.map(drop).map_err(|denied| answer(denied, |_| synergy::RATE_LIMIT_HIT))
}

pub async fn send<C: Clock + Copy>(
    redis: &Redis,
    local: &Synergy<C, impl Clock>,
    m: &Message<'_>,
) -> Result<RedisPermit, Answer> {
    let (api, reply) = (m.sender != Sender::Attendant, m.sender == Sender::PrivateReply);
    if api {
        edge(redis, m).await?;
        local.identify(m.org, m.api_key, m.owner)?;
    }
    let (queue, automated) =
        if reply { (QUEUE.part(), AUTOMATED.part()) } else { (QUEUE.whole(), AUTOMATED.whole()) };
    let hold = api.then(|| local.hold.key((m.org, m.id))).label(Row::Hold);
    let limits = (
        VOLUME.key(()).rule(m.plan).label(Row::Volume),
        reply.then(|| INELIGIBLE.key((m.api_key, m.id)).label(Row::Ineligible)),
        queue.key(m.id).label(Row::Queue),
        api.then(|| automated.key(m.id).label(Row::Throughput)),
        TOTAL.key(m.id).label(Row::Throughput),
    );
    let decision = redis.scope(m.org).try_acquire_behind(hold, limits).await;
    decision.map(|(_, permit)| permit).map_err(|denied| answer(denied, |refusal| local.refuse(m, refusal)))
}

pub async fn envelope(redis: &Redis, endpoint: &str, account: &str) -> bool {
    let decision = redis.scope(account).try_acquire(ENVELOPES.key(endpoint)).await;
    decision.map_err(|denied| answer(denied, |_| throttled(1))).is_ok()
}

pub async fn enter(redis: &Redis, journey: &Journey<'_>, person: &str) -> Result<RedisPermit, Answer> {
    let own = |name, rule: FixedWindow, key| RedisLimit::new(name, rule).key(key).rule(rule);
    let caps = (
        own("daily", journey.daily_per_person.aligned(), person),
        own("hourly", journey.hourly, ""),
        journey.reentry.map(|rule| own("reentry", rule, person)),
        RedisLimit::new("journey", journey.breaker).key(()).rule(journey.breaker),
    );
    redis.scope(journey.id).try_acquire(caps).await.map_err(|denied| answer(denied, |_| throttled(1)))
}

/// While Redis is down, each server applies Zynzap's limits by itself.
pub async fn call<C: Clock + Copy + Sync>(
    redis: &Redis,
    local: &zynzap::Zynzap<C>,
    call: &Call<'_>,
) -> Result<(), Answer> {
    let name = match call.routes {
        Routes::RpcAndSend => "rpc",
        Routes::Quotes => "quotes",
        Routes::Media => "media",
        Routes::Events => "events",
        Routes::Sessions => "sessions",
    };
    let limits = (
        call.own_limit.map(|rule| RedisLimit::new("own", rule).key(call.api_key).label(KEY_LIMITED)),
        RedisLimit::new(name, zynzap::account_limit(call.routes)).key(()).label(RATE_LIMITED),
    );
    match redis.scope(call.account).try_acquire(limits).await.or_local(local.claim(call)) {
        Ok(Admitted::Shared(_)) => {}
        Ok(Admitted::Fallback(_, failure)) => log(&failure),
        Err(refusal) => return Err(refusal.label()),
    }
    Ok(())
}
