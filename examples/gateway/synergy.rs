//! Synergy's routes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, any, post};
use axum::{Extension, Json, Router};
use catraca::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::KEYS;
use crate::answer::rejected;
use crate::caller::{Caller, OwnLimit, authenticate};
use crate::policies::calls::{Answer, Journey, Message, Owner, Sender};
use crate::policies::synergy::{BRASILIA, Synergy, throttled};

struct App {
    policy: Synergy<DefaultClock, UtcClock>,
    plan: Cycle,
    /// Stands in for the billing system: what each organization has bought in this cycle, as a count.
    top_ups: Shared<Keyed<String, Cycle, UtcClock>>,
    /// The Instagram accounts that have answered this server today, as full windows.
    known: Keyed<(String, String), FixedWindow>,
}

type Shop = State<&'static App>;
type Reply = Result<Json<Value>, Answer>;

/// How the canned Meta behaves: `?work_ms=500&meta=ineligible`.
#[derive(Deserialize)]
struct Canned {
    #[serde(default)]
    work_ms: u16,
    meta: Option<Meta>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Meta {
    Ineligible,
    Error,
}

impl Canned {
    /// Pretends to call Meta, under a request's permits.
    async fn work(&self, mut permits: impl Settle) -> Reply {
        if self.work_ms > 0 {
            tokio::time::sleep(Duration::from_millis(self.work_ms.into())).await;
        }
        match self.meta {
            None => permits.report(Outcome::Success),
            Some(Meta::Ineligible) => permits.report(Outcome::Failure),
            Some(Meta::Error) => {}
        }
        self.meta.map_or(Ok(Json(json!({ "accepted": true }))), |_| Err(rejected(400, "REFUSED_BY_META")))
    }
}

impl From<RedisFailure> for Answer {
    fn from(_: RedisFailure) -> Self {
        throttled(1)
    }
}

impl App {
    fn message<'a>(&self, caller: &'a Caller, id: &'a str, sender: Sender) -> Message<'a> {
        let (org, api_key) = (caller.account.as_str(), caller.api_key.as_str());
        let owner = match id.as_bytes() {
            [b'1', ..] => Owner::WhatsApp,
            [b'2', ..] if self.known.key((org, id)).check().is_err_and(|seen| seen.wait().is_some()) => {
                Owner::Known
            }
            [b'2', ..] => Owner::Instagram,
            _ => Owner::Foreign,
        };
        Message { org, api_key, id, location: "here", owner, sender, plan: self.plan }
    }

    async fn volume(&self, org: &str) -> Result<Cycle, Answer> {
        Ok(self
            .plan
            .try_with_limit(self.plan.limit() + self.top_ups.key(org).spent().await?)
            .unwrap_or(self.plan))
    }
}

fn sends(sender: Sender) -> MethodRouter<&'static App> {
    post(
        move |State(app): Shop,
              Extension(caller): Extension<Caller>,
              Path(id): Path<String>,
              Query(canned): Query<Canned>| async move {
            let message =
                Message { plan: app.volume(&caller.account).await?, ..app.message(&caller, &id, sender) };
            let reply = canned.work(app.policy.send(&message).await?).await;
            if message.owner == Owner::Instagram {
                let _ = app.known.key((message.org, message.id)).try_acquire();
            }
            reply
        },
    )
}

async fn edge_only(State(app): Shop, Extension(caller): Extension<Caller>, Path(id): Path<String>) -> Reply {
    app.policy.edge(&app.message(&caller, &id, Sender::Automated)).await?;
    Ok(Json(json!({ "accepted": true })))
}

async fn envelope(
    State(app): Shop,
    Extension(caller): Extension<Caller>,
    Path((endpoint, id)): Path<(String, String)>,
) -> Reply {
    let delivered = app.policy.envelope(&endpoint, &format!("{}.{id}", caller.account)).await;
    Ok(Json(json!({ "delivered": delivered, "dropped": app.policy.dropped_envelopes.load(Relaxed) })))
}

async fn journey(
    State(app): Shop,
    Extension(caller): Extension<Caller>,
    Path((id, name, person)): Path<(String, String, String)>,
    Query(canned): Query<Canned>,
) -> Reply {
    let message = app.message(&caller, &id, Sender::Automated);
    app.policy.identify(message.org, message.api_key, message.owner)?;
    let journey = Journey {
        id: &format!("{}.{name}", caller.account),
        daily_per_person: Cycle::daily(3),
        hourly: FixedWindow::new(Rate::per_hour(100)),
        reentry: (name == "welcome").then_some(FixedWindow::new(Rate::per_hour(1))),
        breaker: Breaker::new(5, Duration::from_secs(600)),
    };
    canned.work(app.policy.enter(&journey, &person).await?).await
}

async fn top_up(State(app): Shop, Extension(caller): Extension<Caller>, Path(messages): Path<u64>) -> Reply {
    match app.top_ups.key(&caller.account).cost(messages).decide().await {
        Ok(_) => Ok(Json(json!({ "volume": app.volume(&caller.account).await?.limit() }))),
        Err(Denied::Refused(_)) => Err(rejected(400, "TOP_UP_TOO_LARGE")),
        Err(Denied::Failed(failure)) => Err(failure.into()),
    }
}

async fn next_cycle(State(app): Shop, Extension(caller): Extension<Caller>) -> Reply {
    app.top_ups.key(&caller.account).reset().await?;
    app.policy.volume.key(&caller.account).reset().await?;
    Ok(Json(json!({ "volume": app.plan.limit() })))
}

async fn management(State(app): Shop, Extension(caller): Extension<Caller>) -> Reply {
    app.policy.management(&caller.account, &caller.api_key).await?;
    Ok(Json(json!({ "webhooks": [] })))
}

pub fn router(plan: Cycle, backend: &Backend) -> Router {
    let most_bought = Cycle::monthly(1_000_000_000, plan.day().unwrap_or(1)).utc_offset_minutes(BRASILIA);
    let app: &App = Box::leak(Box::new(App {
        policy: Synergy::new(backend, KEYS, DefaultClock, UtcClock::new()),
        plan,
        top_ups: Keyed::with_clock(most_bought, KEYS, UtcClock::new()).shared("top-ups", backend),
        known: Keyed::new(FixedWindow::new(Rate::per_day(1)), KEYS),
    }));
    let no_own_limits: OwnLimit = |_| None;
    Router::new()
        .route("/v25.0/{id}/messages", sends(Sender::Automated))
        .route("/v25.0/{id}/private_replies", sends(Sender::PrivateReply))
        .route("/inbox/{id}/messages", sends(Sender::Attendant))
        .route("/v25.0/{id}/media", post(edge_only))
        .route("/v25.0/{id}/handoff", post(edge_only))
        .route("/v25.0/{id}/flow_token", post(edge_only))
        .route("/v25.0/{id}/journeys/{journey}/{person}", post(journey))
        .route("/v1/webhooks", any(management))
        .route("/v1/webhooks/{*rest}", any(management))
        .route("/v1/envelopes/{endpoint}/{id}", post(envelope))
        .route("/v1/billing/top-up/{messages}", post(top_up))
        .route("/v1/billing/next-cycle", post(next_cycle))
        .layer(from_fn_with_state(no_own_limits, authenticate))
        .with_state(app)
}
