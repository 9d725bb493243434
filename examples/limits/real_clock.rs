//! The rows that show within a second or so.

use std::time::{Duration, Instant};

use catraca::*;

use crate::flood::{Row, SEND, Tally, burst, flood};
use crate::policies::calls::{Call, Message, Routes, Sender};
use crate::policies::now;
use crate::policies::synergy::Synergy;
use crate::policies::zynzap::Zynzap;

fn policy() -> Synergy<DefaultClock> {
    Synergy::new(&Backend::memory(), 100, DefaultClock, DefaultClock)
}

fn row(id: &'static str, figure: &'static str, allowed: u64, tally: Tally) -> Row {
    Row { id, figure, clock: "real", tally, allowed: allowed..=allowed }
}

/// A flood of a second. It may pass the burst and the refill, less the refill that a hold can leave unused
/// at the end and that a busy machine can lose at either end.
fn rate(
    id: &'static str,
    figure: &'static str,
    sender: Sender,
    (per_second, burst): (f64, u64),
    hold: f64,
) -> Row {
    let (policy, start) = (policy(), Instant::now());
    let ask = || now(policy.admit(&Message { sender, ..SEND })).ok().map(drop);
    let tally = flood(100, || start.elapsed() < Duration::from_secs(1), ask);
    let allowed = |secs: f64| burst + (per_second * secs) as u64;
    Row {
        id,
        figure,
        clock: "real",
        tally,
        allowed: allowed(0.9 - hold)..=allowed(start.elapsed().as_secs_f64() + 0.001),
    }
}

/// Sends that never end, until the queue is full and stays so through more refill than it could take.
fn queue(id: &'static str, figure: &'static str, sender: Sender, slots: u64, lasts: Duration) -> Row {
    let (policy, start) = (policy(), Instant::now());
    row(
        id,
        figure,
        slots,
        flood(100, || start.elapsed() < lasts, || now(policy.admit(&Message { sender, ..SEND })).ok()),
    )
}

/// Replies that Meta refuses. The share lets 20 through in 2.2 s.
fn ineligible() -> Row {
    let (policy, start) = (policy(), Instant::now());
    let ask = || {
        now(policy.admit(&Message { sender: Sender::PrivateReply, ..SEND }))
            .ok()
            .map(|mut permits| permits.report(Outcome::Failure))
    };
    row(
        "S9",
        "ineligible replies: 20 in a row, then a pause",
        20,
        flood(100, || start.elapsed().as_millis() < 2_600, ask),
    )
}

pub fn rows() -> Vec<Row> {
    let (synergy, zynzap) = (policy(), Zynzap::new(&Backend::memory(), 100, DefaultClock));
    let call = Call { account: "acme", api_key: "key", own_limit: None, routes: Routes::RpcAndSend };
    vec![
        row("S1", "edge: 2,000 in 10 s", 2_000, burst(200_000, || now(synergy.edge(&SEND)).ok())),
        rate("S3", "automated: 64 a second, burst 64", Sender::Automated, (64.0, 64), 0.2),
        rate("S4", "all messages: 80 a second, burst 80", Sender::Attendant, (80.0, 80), 0.0),
        queue("S5", "sends in progress: 200", Sender::Attendant, 200, Duration::from_millis(1_800)),
        rate("S8", "private replies: 10 % of the rate, 6.4 a second", Sender::PrivateReply, (6.4, 6), 0.0),
        ineligible(),
        row(
            "Z1",
            "rpc and send: 120 in one window of 60 s",
            120,
            burst(200_000, || now(zynzap.call(&call)).ok()),
        ),
    ]
}
