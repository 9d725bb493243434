//! Zynzap's limits, rows Z1 to Z6 of `docs/policies.md`.

use catraca::*;

use super::calls::{Answer, Call, Code};

pub const RATE_LIMITED: Answer = Answer { status: 429, code: Code::Named("RATE_LIMITED"), retry_after: None };
pub const KEY_LIMITED: Answer = Answer { code: Code::Named("API_KEY_RATE_LIMITED"), ..RATE_LIMITED };

/// A name and a figure for each of `Routes`: Z1, and Z3 to Z6.
const ROUTES: [(&str, u64); 5] =
    [("rpc", 120), ("quotes", 60), ("media", 60), ("events", 10), ("sessions", 10)];

/// Z2: a key's own limit, if the figure is one that a key may have.
pub fn key_limit(per_minute: u64) -> Option<FixedWindow> {
    (1..=120).contains(&per_minute).then(|| FixedWindow::new(Rate::per_minute(per_minute)))
}

#[derive(Debug)]
pub struct Zynzap<C: Clock> {
    keys: Shared<Keyed<(String, String), FixedWindow, C>>,
    accounts: [Shared<Keyed<String, FixedWindow, C>>; 5],
}

impl<C: Clock + Copy> Zynzap<C> {
    /// While Redis is down, each server goes on by itself.
    pub fn new(backend: &Backend, keys: usize, clock: C) -> Self {
        let window = |count| FixedWindow::new(Rate::per_minute(count));
        let account = |(name, count)| Keyed::with_clock(window(count), keys, clock).shared(name, backend);
        Self {
            keys: Keyed::with_clock(window(120), keys, clock)
                .shared("own", backend)
                .on_failure(OnFailure::Local),
            accounts: ROUTES.map(account).map(|limit| limit.on_failure(OnFailure::Local)),
        }
    }

    pub async fn call(&self, call: &Call<'_>) -> Result<(), Answer> {
        let limits = all((
            call.own_limit
                .map(|rule| self.keys.key((call.account, call.api_key)).rule(rule))
                .label(KEY_LIMITED),
            self.accounts[call.routes as usize].key(call.account).label(RATE_LIMITED),
        ));
        limits
            .decide()
            .await
            .map(drop)
            .map_err(|denied| denied.refusal().map_or(RATE_LIMITED, |no| no.label()))
    }
}
