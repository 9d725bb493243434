//! Sends a batch to either vendor's gateway as fast as its policy allows.

#[path = "policies/mod.rs"]
mod policies;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use catraca::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use policies::{clients, synergy};
use reqwest::Request;
use serde_json::Value;
use tower::{BoxError, Layer, Service, ServiceExt};

/// The server's rate, with a quarter of its burst held back: the network delays requests unevenly, so they
/// can arrive closer together than they were sent. With only 8 under way, at most 8 can bunch up.
static SYNERGY: Limiter<Gcra> = Limiter::new(Gcra::new(synergy::AUTOMATED.rate(), 48));
/// The server's window opens when a request arrives, and not when it is sent, so ours is a second longer.
static ZYNZAP: Limiter<SlidingWindow> =
    Limiter::new(SlidingWindow::new(Rate::new(120, Duration::from_secs(61))));
/// Zynzap asks its clients to lower their concurrency on a 429 or a 503, and it does Synergy no harm.
static UNDER_WAY: Limiter<Adaptive> = Limiter::new(Adaptive::new(1, 8));
static THROTTLED: AtomicU64 = AtomicU64::new(0);

/// Sends messages without provoking a 429.
#[derive(argh::FromArgs)]
struct Arguments {
    /// synergy or zynzap (default synergy)
    #[argh(option, default = "Vendor::Synergy", from_str_fn(vendor))]
    policy: Vendor,
    /// the gateway (default http://127.0.0.1:8080)
    #[argh(option, default = "\"http://127.0.0.1:8080\".into()")]
    url: String,
    /// how many to send (default 500)
    #[argh(option, default = "500")]
    messages: u64,
    /// a pace in place of the vendor's, such as 128/s
    #[argh(option)]
    rate: Option<Rate>,
    /// the caller, as ACCOUNT.KEY (default acme.key)
    #[argh(option, default = "\"acme.key\".into()")]
    token: String,
    /// the Synergy number to send from (default 15550100)
    #[argh(option, default = "\"15550100\".into()")]
    number: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Vendor {
    Synergy,
    Zynzap,
}

fn vendor(name: &str) -> Result<Vendor, String> {
    match name.trim().to_lowercase().as_str() {
        "synergy" => Ok(Vendor::Synergy),
        "zynzap" => Ok(Vendor::Zynzap),
        other => Err(format!("the policy is synergy or zynzap, not {other:?}")),
    }
}

/// Repeats a request for as long as its vendor says to.
async fn deliver(
    client: impl Service<Request, Response = http::Response<reqwest::Body>, Error = BoxError> + Clone,
    vendor: Vendor,
    request: Request,
) -> Result<(), BoxError> {
    let mut failures = 0;
    loop {
        let copy = request.try_clone().ok_or("the request cannot be repeated")?;
        let response = reqwest::Response::from(client.clone().oneshot(copy).await?);
        let (status, now) = (response.status(), UNIX_EPOCH.elapsed()?);
        let retry_after =
            response.headers().get("retry-after").and_then(|header| parse_retry_after(header, now));
        let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        if status.is_success() {
            return Ok(());
        }
        failures += 1;
        THROTTLED.fetch_add((status == 429).into(), Relaxed);
        let wait = match vendor {
            Vendor::Synergy => {
                clients::synergy(status.as_u16(), body["error"]["code"].as_u64(), retry_after, failures)
            }
            Vendor::Zynzap => clients::zynzap(status.as_u16(), true, failures),
        };
        tokio::time::sleep(wait.ok_or_else(|| format!("gave up on {status}: {body}"))?).await;
    }
}

async fn send_all(arguments: Arguments, progress: &ProgressBar) -> Result<(), BoxError> {
    let Arguments { policy: vendor, url, messages, rate, token, number } = arguments;
    match (vendor, rate) {
        (Vendor::Synergy, Some(rate)) => {
            SYNERGY.set_rule(Gcra::try_new(rate, SYNERGY.current_rule().burst())?)
        }
        (Vendor::Zynzap, Some(rate)) => ZYNZAP.set_rule(SlidingWindow::try_new(rate)?),
        (_, None) => {}
    }
    let is_synergy = vendor == Vendor::Synergy;
    let route = if is_synergy { format!("v25.0/{number}/messages") } else { "messages/send".into() };
    let pace = move |_: &Request| {
        all((is_synergy.then_some(&SYNERGY), (!is_synergy).then_some(&ZYNZAP), &UNDER_WAY))
    };
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
    let client = PaceLayer::new(pace).layer(http.clone().map_response(http::Response::from));
    let (url, batch) = (format!("{}/{route}", url.trim_end_matches('/')), fastrand::u64(..));
    let send = async |message: u64| {
        let request =
            http.post(&url).bearer_auth(&token).header("Idempotency-Key", format!("{batch:x}-{message}"));
        deliver(client.clone(), vendor, request.build()?).await.map(|()| progress.inc(1))
    };
    stream::iter(0..messages).map(send).buffer_unordered(32).try_collect().await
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
