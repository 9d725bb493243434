//! Zynzap's limits, rows Z1 to Z6 of `docs/policies.md`.

use catraca::*;

use super::calls::{Answer, Call, Code, Routes};

pub const RATE_LIMITED: Answer = Answer { status: 429, code: Code::Named("RATE_LIMITED"), retry_after: None };
pub const KEY_LIMITED: Answer = Answer { code: Code::Named("API_KEY_RATE_LIMITED"), ..RATE_LIMITED };

pub const fn account_limit(routes: Routes) -> FixedWindow {
    FixedWindow::new(Rate::per_minute(match routes {
        Routes::RpcAndSend => 120,               // Z1
        Routes::Quotes | Routes::Media => 60,    // Z3, Z4
        Routes::Events | Routes::Sessions => 10, // Z5, Z6
    }))
}

/// Z2: a key's own limit, if the figure is one that a key may have.
pub fn key_limit(per_minute: u64) -> Option<FixedWindow> {
    (1..=120).contains(&per_minute).then(|| FixedWindow::new(Rate::per_minute(per_minute)))
}

#[derive(Debug)]
pub struct Zynzap<C> {
    keys: Keyed<(String, String), FixedWindow, C>,
    accounts: Keyed<(String, Routes), FixedWindow, C>,
}

impl<C: Clock + Copy + Sync> Zynzap<C> {
    pub fn new(keys: usize, clock: C) -> Self {
        let most = account_limit(Routes::RpcAndSend);
        Self { keys: Keyed::with_clock(most, keys, clock), accounts: Keyed::with_clock(most, keys, clock) }
    }

    pub fn claim(&self, call: &Call<'_>) -> impl Claim<Label = Answer, Permit: Send> + use<'_, C> {
        all((
            call.own_limit
                .map(|rule| self.keys.key((call.account, call.api_key)).rule(rule))
                .label(KEY_LIMITED),
            self.accounts
                .key((call.account, &call.routes))
                .rule(account_limit(call.routes))
                .label(RATE_LIMITED),
        ))
    }

    pub fn call(&self, call: &Call<'_>) -> Result<impl Settle + use<'_, C>, Answer> {
        self.claim(call).try_acquire().map_err(|refusal| refusal.label())
    }
}
