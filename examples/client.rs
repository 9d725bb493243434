//! Sends a batch to the Synergy gateway as fast as its policy allows.

#[path = "policies/mod.rs"]
mod policies;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use catraca::*;
use indicatif::ProgressBar;
use policies::{clients, synergy};
use reqwest::RequestBuilder;
use serde_json::Value;

/// The server's rate, with a quarter of its burst held back: the network delays requests unevenly, so they
/// can arrive closer together than they were sent. With only 8 under way, at most 8 can bunch up.
static PACE: Limiter<Gcra> = Limiter::new(Gcra::new(synergy::AUTOMATED.rate(), 48));
static UNDER_WAY: Limiter<InFlight> = Limiter::new(InFlight::new(8));
static THROTTLED: AtomicU64 = AtomicU64::new(0);

type Failure = Box<dyn Error + Send + Sync>;

/// Sends messages to one number without provoking a 429.
#[derive(argh::FromArgs)]
struct Arguments {
    /// the gateway (default http://127.0.0.1:8080)
    #[argh(option, default = "\"http://127.0.0.1:8080\".into()")]
    url: String,
    /// how many to send (default 500)
    #[argh(option, default = "500")]
    messages: u64,
    /// the caller, as ACCOUNT.KEY (default acme.key)
    #[argh(option, default = "\"acme.key\".into()")]
    token: String,
    /// the number to send from (default 15550100)
    #[argh(option, default = "\"15550100\".into()")]
    number: String,
}

async fn deliver(request: impl Fn() -> RequestBuilder) -> Result<(), Failure> {
    let mut failures = 0;
    loop {
        let permits = all((&PACE, &UNDER_WAY)).acquire().await?;
        let response = request().send().await?;
        let (status, now) = (response.status(), UNIX_EPOCH.elapsed()?);
        let retry_after =
            response.headers().get("retry-after").and_then(|header| parse_retry_after(header, now));
        let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        drop(permits);
        if status.is_success() {
            return Ok(());
        }
        failures += 1;
        THROTTLED.fetch_add((status == 429).into(), Relaxed);
        let wait = clients::synergy(status.as_u16(), body["error"]["code"].as_u64(), retry_after, failures);
        tokio::time::sleep(wait.ok_or_else(|| format!("gave up on {status}: {body}"))?).await;
    }
}

async fn send_all(arguments: Arguments, progress: &ProgressBar) -> Result<(), Failure> {
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
    let url = format!("{}/v25.0/{}/messages", arguments.url.trim_end_matches('/'), arguments.number);
    let (batch, next) = (fastrand::u64(..), Arc::new(AtomicU64::new(0)));
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..32 {
        let (http, url, token) = (http.clone(), url.clone(), arguments.token.clone());
        let (next, progress) = (next.clone(), progress.clone());
        workers.spawn(async move {
            while let Some(message) =
                Some(next.fetch_add(1, Relaxed)).filter(|message| *message < arguments.messages)
            {
                let key = format!("{batch:x}-{message}");
                deliver(|| http.post(&url).bearer_auth(&token).header("Idempotency-Key", &key)).await?;
                progress.inc(1);
            }
            Ok::<(), Failure>(())
        });
    }
    while let Some(worker) = workers.join_next().await {
        worker??;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Arguments = argh::from_env();
    let (progress, start) = (ProgressBar::new(arguments.messages), Instant::now());
    let result = send_all(arguments, &progress).await;
    progress.abandon();
    let (sent, secs) = (progress.position(), start.elapsed().as_secs_f64());
    println!("sent {sent} in {secs:.2} s, with {} answers of 429", THROTTLED.load(Relaxed));
    result.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
