//! Synergy Connect's limits, rows S1 to S12 of `docs/policies.md`.

use core::sync::atomic::{AtomicU64, Ordering};
use core::time::Duration;

use catraca::*;

use super::calls::{Answer, Code, Journey, Message, Owner, Sender};

pub const EDGE: FixedWindow = FixedWindow::new(Rate::new(2_000, Duration::from_secs(10))); // S1
pub const MANAGEMENT: FixedWindow = FixedWindow::new(Rate::per_minute(30)); // S2
pub const AUTOMATED: Gcra = Gcra::new(Rate::per_second(64), 64); // S3
pub const TOTAL: Gcra = Gcra::new(Rate::per_second(80), 80); // S4
pub const QUEUE: InFlight = InFlight::new(200); // S5
pub const TRIES: FixedWindow = FixedWindow::new(Rate::per_minute(30)); // S7
pub const REPLIES: Share = Share::percent(10); // S8
pub const INELIGIBLE: Breaker = Breaker::new(20, Duration::from_secs(3_600)); // S9
pub const ENVELOPES: FixedWindow = FixedWindow::new(Rate::per_minute(60)); // S10
pub const HOLD: Breaker = Breaker::new(1, Duration::from_millis(200)); // S11
/// Where the days of S6 and S12 begin.
pub const BRASILIA: i32 = -180;

pub const RATE_LIMIT_HIT: Answer = Answer { code: Code::Text("Rate limit hit"), ..throttled(60) };
const OUT_OF_VOLUME: Answer = Answer { code: Code::Graph(1_390_006), ..throttled(60) };
const NOT_FOUND: Answer = Answer { status: 404, code: Code::Text("Unknown id"), retry_after: None };

pub const fn throttled(retry_after: u64) -> Answer {
    Answer { status: 429, code: Code::Graph(130_429), retry_after: Some(retry_after) }
}

/// The limits behind the edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    Volume,
    Ineligible,
    Hold,
    Queue,
    Throughput,
}

type Two = (String, String);
type Table<K, R, C> = Shared<Keyed<K, R, C>>;

/// `Calendar` is a clock whose zero is the Unix epoch. The vendor counts S7 and S11 on each server.
#[derive(Debug)]
pub struct Synergy<C: Clock, Calendar = C> {
    edge: Table<(String, String, String, String), FixedWindow, C>,
    management: Table<Two, FixedWindow, C>,
    automated: Shared<Partition<Keyed<Two, Gcra, C>>>,
    total: Table<Two, Gcra, C>,
    queue: Shared<Partition<Keyed<Two, InFlight, C>>>,
    pub volume: Table<String, Cycle, Calendar>,
    tries: Keyed<Two, FixedWindow, C>,
    ineligible: Table<(String, String, String), Breaker, C>,
    envelopes: Table<Two, FixedWindow, C>,
    pub dropped_envelopes: AtomicU64,
    hold: Keyed<Two, Breaker, C>,
    daily: Table<Two, Cycle, Calendar>,
    hourly: Table<Two, FixedWindow, C>,
    reentry: Table<Two, FixedWindow, C>,
    journey_breakers: Table<String, Breaker, C>,
}

impl<C: Clock + Copy, Calendar: Clock + Copy> Synergy<C, Calendar> {
    /// The volume is money, so while Redis is down every limit refuses.
    pub fn new(backend: &Backend, keys: usize, clock: C, calendar: Calendar) -> Self {
        // Every claim on these tables brings its own rule.
        let (any_cycle, any_cap) = (Cycle::daily(0), FixedWindow::new(Rate::per_day(1)));
        Self {
            edge: Keyed::with_clock(EDGE, keys, clock).shared("edge", backend),
            management: Keyed::with_clock(MANAGEMENT, keys, clock).shared("management", backend),
            automated: Keyed::with_clock(AUTOMATED, keys, clock)
                .partition(REPLIES)
                .shared("automated", backend),
            total: Keyed::with_clock(TOTAL, keys, clock).shared("total", backend),
            queue: Keyed::with_clock(QUEUE, keys, clock).partition(REPLIES).shared("queue", backend),
            volume: Keyed::with_clock(any_cycle, keys, calendar).shared("volume", backend),
            tries: Keyed::with_clock(TRIES, keys, clock),
            ineligible: Keyed::with_clock(INELIGIBLE, keys, clock).shared("ineligible", backend),
            envelopes: Keyed::with_clock(ENVELOPES, keys, clock).shared("envelopes", backend),
            dropped_envelopes: AtomicU64::new(0),
            hold: Keyed::with_clock(HOLD, keys, clock),
            daily: Keyed::with_clock(any_cycle, keys, calendar).shared("daily", backend),
            hourly: Keyed::with_clock(any_cap, keys, clock).shared("hourly", backend),
            reentry: Keyed::with_clock(any_cap, keys, clock).shared("reentry", backend),
            journey_breakers: Keyed::with_clock(INELIGIBLE, keys, clock).shared("journey", backend),
        }
    }

    /// S1, a tier of its own: it counts a request that a later limit refuses.
    pub async fn edge(&self, m: &Message<'_>) -> Result<(), Answer> {
        let decision = self.edge.key((m.org, m.api_key, m.id, m.location)).decide().await;
        decision.map(drop).map_err(|denied| answer(denied, |_| throttled(10)))
    }

    /// S2.
    pub async fn management(&self, org: &str, api_key: &str) -> Result<(), Answer> {
        let decision = self.management.key((org, api_key)).decide().await;
        decision.map(drop).map_err(|denied| answer(denied, |_| RATE_LIMIT_HIT))
    }

    /// S7: only a foreign id spends a try.
    pub fn identify(&self, org: &str, api_key: &str, owner: Owner) -> Result<(), Answer> {
        match ((owner != Owner::Known).then(|| self.tries.key((org, api_key))).try_acquire(), owner) {
            (Ok(_), Owner::Foreign) => return Err(NOT_FOUND),
            (Ok(tried), _) => tried.refund(),
            (Err(_), Owner::WhatsApp) => {}
            (Err(_), _) => return Err(throttled(1)),
        }
        Ok(())
    }

    /// Keep the permits while the send is in progress. Report `Failure` only when Meta refuses a private
    /// reply as ineligible, `Success` when it takes one, and nothing otherwise.
    pub async fn send(&self, m: &Message<'_>) -> Result<impl Settle + use<'_, C, Calendar>, Answer> {
        if m.sender != Sender::Attendant {
            self.edge(m).await?;
            self.identify(m.org, m.api_key, m.owner)?;
        } else if m.owner == Owner::Foreign {
            return Err(NOT_FOUND);
        }
        self.admit(m).await
    }

    /// The limits behind the edge, all or nothing.
    pub async fn admit(&self, m: &Message<'_>) -> Result<impl Settle + use<'_, C, Calendar>, Answer> {
        let (number, api, reply) =
            ((m.org, m.id), m.sender != Sender::Attendant, m.sender == Sender::PrivateReply);
        let queue = if reply { self.queue.part() } else { self.queue.whole() };
        let automated = if reply { self.automated.part() } else { self.automated.whole() };
        let limits = all((
            self.volume.key(m.org).rule(m.plan.utc_offset_minutes(BRASILIA)).label(Row::Volume), // S6
            reply.then(|| self.ineligible.key((m.org, m.api_key, m.id))).label(Row::Ineligible), // S9
            api.then(|| self.hold.key(number)).label(Row::Hold),                                 // S11
            queue.key(number).label(Row::Queue),                                                 // S8, S5
            api.then(|| automated.key(number)).label(Row::Throughput),                           // S8, S3
            self.total.key(number).label(Row::Throughput),                                       // S4
        ));
        match limits.decide().await {
            Ok((_, ineligible, _, slot, _, _)) => Ok((ineligible, slot)),
            Err(denied) => Err(answer(denied, |refusal| self.refuse(m, refusal))),
        }
    }

    /// The answer to a send, which starts S11's hold if S3 or S4 refused it at the API.
    fn refuse(&self, m: &Message<'_>, refusal: Refusal<Row>) -> Answer {
        if refusal.reason() == Reason::Rate && !refusal.is_share() && m.sender != Sender::Attendant {
            let _ = self.hold.key((m.org, m.id)).trip();
        }
        match refusal.label() {
            _ if refusal.reason() == Reason::TableFull => throttled(1),
            Row::Volume => OUT_OF_VOLUME,
            Row::Hold => throttled(1),
            Row::Queue if refusal.is_share() => throttled(60),
            Row::Ineligible | Row::Queue | Row::Throughput => {
                throttled(refusal.retry_after_secs().unwrap_or(1))
            }
        }
    }

    /// S10: whether to deliver a webhook envelope.
    pub async fn envelope(&self, endpoint: &str, account: &str) -> bool {
        let delivered = self.envelopes.key((account, endpoint)).decide().await.is_ok();
        self.dropped_envelopes.fetch_add(u64::from(!delivered), Ordering::Relaxed);
        delivered
    }

    /// S12. Report the run's outcome to the permits.
    pub async fn enter(
        &self,
        journey: &Journey<'_>,
        person: &str,
    ) -> Result<impl Settle + use<'_, C, Calendar>, Answer> {
        let caps = all((
            self.daily.key((journey.id, person)).rule(journey.daily_per_person.utc_offset_minutes(BRASILIA)),
            self.hourly.key((journey.id, "")).rule(journey.hourly),
            journey.reentry.map(|rule| self.reentry.key((journey.id, person)).rule(rule)),
            self.journey_breakers.key(journey.id).rule(journey.breaker),
        ));
        caps.decide().await.map_err(|_| throttled(1))
    }
}

fn answer<L: Copy>(denied: Denied<L>, refused: impl FnOnce(Refusal<L>) -> Answer) -> Answer {
    denied.refusal().map_or(throttled(1), refused)
}
