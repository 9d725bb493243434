//! Zynzap's canned handlers, with the sizes and deadlines that belong to each (Z9 to Z12).

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::answer::rejected;
use crate::policies::calls::Answer;

const MOST_DEADLINE_MS: u64 = 30_000; // Z9
const MOST_MEDIA: usize = 64 << 20; // Z10
const PAIRING_STREAM: Duration = Duration::from_secs(300); // Z11
const EVENT_STREAM: Duration = Duration::from_secs(3_600); // Z11
const MOST_ITEMS: u64 = 200; // Z12

/// A JSON body may have `deadlineMs`, `limit` for the items to list, and `workMs` for how long to pretend.
pub async fn operation(body: Bytes) -> Result<Json<Value>, Answer> {
    let fields: Value = serde_json::from_slice(&body).unwrap_or_default();
    let deadline = fields.get("deadlineMs").map_or(Some(MOST_DEADLINE_MS), Value::as_u64);
    let deadline =
        deadline.filter(|ms| (1..=MOST_DEADLINE_MS).contains(ms)).ok_or(rejected(400, "INVALID_DEADLINE"))?;
    if let Some(work) = fields["workMs"].as_u64() {
        let work = timeout(Duration::from_millis(deadline), sleep(Duration::from_millis(work)));
        work.await.map_err(|_| rejected(504, "DEADLINE_EXCEEDED"))?;
    }
    let items: Vec<u64> = (0..fields["limit"].as_u64().unwrap_or(0).min(MOST_ITEMS)).collect();
    Ok(Json(json!({ "ok": true, "items": items })))
}

pub async fn session() -> Json<Value> {
    Json(json!({ "ok": true, "pairing": "/sessions/pairing" }))
}

/// `?bytes=N` is the size of the canned file.
#[derive(Deserialize)]
pub struct File {
    bytes: Option<usize>,
}

pub async fn media(Query(file): Query<File>) -> Result<Body, Answer> {
    static CHUNK: [u8; 1 << 16] = [0; 1 << 16];
    let size = Some(file.bytes.unwrap_or(1_024))
        .filter(|size| *size <= MOST_MEDIA)
        .ok_or(rejected(413, "MEDIA_TOO_LARGE"))?;
    let chunks = (0..size)
        .step_by(CHUNK.len())
        .map(move |sent| Ok::<_, Infallible>(&CHUNK[..CHUNK.len().min(size - sent)]));
    Ok(Body::from_stream(stream::iter(chunks)))
}

/// An event each second from `first`, until the stream's time is up.
fn ticks(first: u64, lasts: Duration) -> impl IntoResponse {
    let ticks = stream::iter(first..u64::MAX).then(move |id| async move {
        sleep(Duration::from_secs((id > first).into())).await;
        Ok::<_, Infallible>(Event::default().id(id.to_string()).data("tick"))
    });
    Sse::new(ticks.take_until(sleep(lasts)))
}

pub async fn events(headers: HeaderMap) -> impl IntoResponse {
    let last = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    ticks(last.unwrap_or(0u64).saturating_add(1), EVENT_STREAM)
}

pub async fn pairing() -> impl IntoResponse {
    ticks(1, PAIRING_STREAM)
}
