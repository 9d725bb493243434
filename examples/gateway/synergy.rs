//! Synergy's routes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::{Path, Query, Request, State};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any, post};
use axum::{Extension, Json, Router};
use catraca::{
    Breaker, Budget, DefaultClock, FixedWindow, Keyed, LimitLayer, Outcome, Rate, Refusal, UtcClock,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::answer::rejected;
use crate::caller::{Caller, OwnLimit, authenticate};
use crate::policies::calls::{Answer, Journey, Message, Owner, Sender};
use crate::policies::synergy::{RATE_LIMIT_HIT, Synergy};
use crate::synergy_store::Store;
use crate::{KEYS, Shared};

struct App {
    store: Store,
    plan: Budget,
    /// Stands in for the billing system: what each organization has bought, as a budget's count.
    top_ups: Keyed<String, Budget>,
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
    async fn work(&self) -> Option<Outcome> {
        if self.work_ms > 0 {
            tokio::time::sleep(Duration::from_millis(self.work_ms.into())).await;
        }
        self.meta.map_or(Some(Outcome::Success), |meta| {
            matches!(meta, Meta::Ineligible).then_some(Outcome::Failure)
        })
    }

    fn reply(&self) -> Reply {
        self.meta.map_or(Ok(Json(json!({ "accepted": true }))), |_| Err(rejected(400, "REFUSED_BY_META")))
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
        let plan = Budget::try_new(self.plan.limit() + self.top_ups.key(org).spent()).unwrap_or(self.plan);
        Message { org, api_key, id, location: "here", owner, sender, plan }
    }
}

fn sends(sender: Sender) -> MethodRouter<&'static App> {
    post(
        move |State(app): Shop, Extension(caller), Path(id): Path<String>, Query(canned): Query<Canned>| async move {
            let message = app.message(&caller, &id, sender);
            app.store.send(&message, canned.work()).await?;
            if message.owner == Owner::Instagram {
                let _ = app.known.key((message.org, message.id)).try_acquire();
            }
            canned.reply()
        },
    )
}

async fn edge_only(State(app): Shop, Extension(caller): Extension<Caller>, Path(id): Path<String>) -> Reply {
    app.store.edge(&app.message(&caller, &id, Sender::Automated)).await?;
    Ok(Json(json!({ "accepted": true })))
}

async fn envelope(
    State(app): Shop,
    Extension(caller): Extension<Caller>,
    Path((endpoint, id)): Path<(String, String)>,
) -> Reply {
    let delivered = app.store.envelope(&endpoint, &format!("{}.{id}", caller.account)).await;
    Ok(Json(json!({ "delivered": delivered, "dropped": app.store.local.dropped_envelopes.load(Relaxed) })))
}

async fn journey(
    State(app): Shop,
    Extension(caller): Extension<Caller>,
    Path((id, name, person)): Path<(String, String, String)>,
    Query(canned): Query<Canned>,
) -> Reply {
    let message = app.message(&caller, &id, Sender::Automated);
    app.store.local.identify(message.org, message.api_key, message.owner)?;
    let journey = Journey {
        id: &format!("{}.{name}", caller.account),
        daily_per_person: FixedWindow::new(Rate::per_day(3)),
        hourly: FixedWindow::new(Rate::per_hour(100)),
        reentry: (name == "welcome").then_some(FixedWindow::new(Rate::per_hour(1))),
        breaker: Breaker::new(5, Duration::from_secs(600)),
    };
    app.store.enter(&journey, &person, canned.work()).await?;
    canned.reply()
}

async fn top_up(State(app): Shop, Extension(caller): Extension<Caller>, Path(messages): Path<u64>) -> Reply {
    let bought = app.top_ups.key(&caller.account);
    bought.cost(messages).try_acquire().map_err(|_| rejected(400, "TOP_UP_TOO_LARGE"))?;
    Ok(Json(json!({ "volume": app.plan.limit() + bought.spent() })))
}

async fn next_cycle(State(app): Shop, Extension(caller): Extension<Caller>) -> Reply {
    app.store.next_cycle(&caller.account).await?;
    app.top_ups.remove(&caller.account);
    Ok(Json(json!({ "volume": app.plan.limit() })))
}

fn management(app: &'static App) -> MethodRouter<&'static App> {
    let list = any(async || Json(json!({ "webhooks": [] })));
    #[cfg(feature = "redis")]
    if let Some(redis) = &app.store.shared {
        return list.layer(axum::middleware::map_request(
            move |Extension(caller): Extension<Caller>, request: Request| async move {
                crate::policies::shared::management(redis, &caller.account, &caller.api_key)
                    .await
                    .map(|()| request)
            },
        ));
    }
    let claim = move |request: &Request| {
        let caller = Caller::of(request);
        app.store.local.management(&caller.account, &caller.api_key)
    };
    list.layer(LimitLayer::new(claim).on_refusal(|_: Refusal| RATE_LIMIT_HIT.into_response()))
}

pub fn router(plan: Budget, shared: Shared) -> Router {
    let app: &App = Box::leak(Box::new(App {
        store: Store { local: Synergy::new(KEYS, DefaultClock, UtcClock::new()), shared },
        plan,
        top_ups: Keyed::new(Budget::new(1_000_000_000), KEYS),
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
        .route("/v1/webhooks", management(app))
        .route("/v1/webhooks/{*rest}", management(app))
        .route("/v1/envelopes/{endpoint}/{id}", post(envelope))
        .route("/v1/billing/top-up/{messages}", post(top_up))
        .route("/v1/billing/next-cycle", post(next_cycle))
        .layer(from_fn_with_state(no_own_limits, authenticate))
        .with_state(app)
}
