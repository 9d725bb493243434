//! An axum server for either policy, with canned handlers. `docs/servers.md` lists the routes.

mod answer;
mod caller;
#[path = "../policies/mod.rs"]
mod policies;
mod synergy;
mod zynzap;
mod zynzap_handlers;

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;

use axum::serve::ListenerExt;
use catraca::{Backend, Cycle, DefaultClock, Gcra, Limiter, Rate};

/// Live keys in each table.
const KEYS: usize = 100_000;

/// A gateway that enforces a vendor's published limits.
#[derive(argh::FromArgs)]
struct Arguments {
    /// synergy or zynzap
    #[argh(option)]
    policy: String,
    /// the address to listen on (default 127.0.0.1:8080)
    #[argh(option, default = "([127, 0, 0, 1], 8080).into()")]
    listen: SocketAddr,
    /// the messages in a Synergy billing cycle (default 1000000)
    #[argh(option, default = "1_000_000")]
    plan: u64,
    /// the day of the month on which that cycle starts (default 1)
    #[argh(option, default = "1")]
    billing_day: u8,
    /// a Redis URL, to share limits with other gateways
    #[argh(option, default = "\"memory\".into()")]
    redis: String,
}

async fn serve(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    DefaultClock::init();
    let (backend, lines) =
        (Backend::open(&arguments.redis)?, Limiter::new(Gcra::new(Rate::per_second(1), 1)));
    backend.on_error(move |failure| _ = lines.try_acquire().map(|_| eprintln!("{failure}")));
    // It serves all the same, and limits on Redis once it can.
    let _ = backend.ready().await.inspect_err(|failure| eprintln!("{failure}"));
    let app = match arguments.policy.trim().to_lowercase().as_str() {
        "synergy" => synergy::router(Cycle::try_monthly(arguments.plan, arguments.billing_day)?, &backend),
        "zynzap" => zynzap::router(&backend),
        other => return Err(format!("the policy is synergy or zynzap, not {other:?}").into()),
    };
    let listener = tokio::net::TcpListener::bind(arguments.listen).await;
    let listener = listener.map_err(|error| format!("cannot listen on {}: {error}", arguments.listen))?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    serve(argh::from_env())
        .await
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
