//! The rows that take minutes or hours, on a clock that is moved by hand between floods.

use std::sync::Mutex;
use std::time::Duration;

use catraca::*;

use crate::flood::{Row, SEND, Tally, burst};
use crate::policies::calls::{Call, Journey, Message, Owner, Routes, Sender};
use crate::policies::now;
use crate::policies::synergy::Synergy;
use crate::policies::zynzap::{Zynzap, key_limit};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const THREE_MINUTES: (u32, Duration) = (18, Duration::from_secs(10));

/// So many floods, a step apart, starting on a midnight in Brasília long after the last row's.
pub fn stepped(
    clock: &ManualClock,
    id: &'static str,
    figure: &'static str,
    allowed: u64,
    (floods, step): (u32, Duration),
    ask: &(dyn Fn() -> bool + Sync),
) -> Row {
    let day = clock.now_nanos() / 86_400_000_000_000 + 2;
    let at = |flood| {
        clock.set(Duration::from_secs(day * 86_400) + 3 * HOUR + flood * step);
        burst(5_000, || ask().then_some(()))
    };
    let tally = (0..floods).map(at).fold(Tally::default(), Tally::plus);
    Row { id, figure, clock: "manual", tally, allowed: allowed..=allowed }
}

pub fn rows() -> Vec<Row> {
    let clock = ManualClock::new();
    let (synergy, zynzap) =
        (Synergy::new(&Backend::memory(), 100, &clock, &clock), Zynzap::new(&Backend::memory(), 100, &clock));
    let row = |id, figure, allowed, floods, ask: &(dyn Fn() -> bool + Sync)| {
        stepped(&clock, id, figure, allowed, floods, ask)
    };
    let calls = |id, figure, per_minute: u64, routes, own_limit| {
        row(id, figure, 3 * per_minute, THREE_MINUTES, &|| {
            now(zynzap.call(&Call { account: id, api_key: "key", own_limit, routes })).is_ok()
        })
    };
    let reply = |id| now(synergy.admit(&Message { id, sender: Sender::PrivateReply, ..SEND }));
    let journey = Journey {
        id: "cart",
        daily_per_person: Cycle::daily(3),
        hourly: FixedWindow::new(Rate::per_hour(2)),
        reentry: None,
        breaker: Breaker::new(5, HOUR),
    };
    let (unfinished, one_at_a_time) = (Mutex::new(Vec::new()), Mutex::new(()));
    vec![
        row("S2", "management: 30 in 60 s, for 3 minutes", 90, THREE_MINUTES, &|| {
            now(synergy.management("acme", "key")).is_ok()
        }),
        row("S6", "the plan's volume: 50 a month here, 40 days", 100, (40, 24 * HOUR), &|| {
            now(synergy.admit(&Message { org: "small", plan: Cycle::monthly(50, 20), ..SEND })).is_ok()
        }),
        row("S7", "tries of a foreign id: 30 a minute, for 3 minutes", 90, THREE_MINUTES, &|| {
            synergy.identify("acme", "key", Owner::Foreign).is_err_and(|answer| answer.status == 404)
        }),
        row("S8", "private replies: 10 % of the queue, 20", 20, THREE_MINUTES, &|| {
            reply("2001").is_ok_and(|permits| unfinished.lock().map(|mut held| held.push(permits)).is_ok())
        }),
        row("S9", "its pause: 1 hour, so 20 more in 100 minutes", 40, (100, MINUTE), &|| {
            // A reply that was under way when the pause began would be a 21st.
            let _turn = one_at_a_time.lock();
            reply("2002").map(|mut permits| permits.report(Outcome::Failure)).is_ok()
        }),
        row("S10", "envelopes: 60 a minute, for 3 minutes", 180, THREE_MINUTES, &|| {
            now(synergy.envelope("hook", "2001"))
        }),
        row(
            "S11",
            "hold: none for 200 ms after the burst of 64",
            64,
            (10, Duration::from_millis(22)),
            &|| now(synergy.admit(&SEND)).is_ok(),
        ),
        row("S12", "a Journey's cap: 3 a day here, for 2 days", 6, (48, HOUR), &|| {
            now(synergy.enter(&journey, "ana")).is_ok()
        }),
        calls("Z2", "a key's own: 25 in 60 s here, for 3 minutes", 25, Routes::RpcAndSend, key_limit(25)),
        calls("Z3", "quotes: 60 in 60 s, for 3 minutes", 60, Routes::Quotes, None),
        calls("Z4", "media: 60 in 60 s, for 3 minutes", 60, Routes::Media, None),
        calls("Z5", "event streams: 10 in 60 s, for 3 minutes", 10, Routes::Events, None),
        calls("Z6", "sessions: 10 in 60 s, for 3 minutes", 10, Routes::Sessions, None),
    ]
}
