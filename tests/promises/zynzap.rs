//! Z1 to Z6 under random traffic, against counters written from the vendor's table.

use std::collections::HashMap;
use std::hash::Hash;

use proptest::prelude::*;

use crate::World;
use crate::policies::calls::{Answer, Call, Code, Routes};
use crate::policies::zynzap::{Zynzap, key_limit};

/// A fixed window for each key: when it ends, and its count.
pub struct Windows<K>(HashMap<K, (u64, u64)>);

impl<K: Hash + Eq> Windows<K> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn used(&self, key: &K, ms: u64) -> u64 {
        self.0.get(key).filter(|(end, _)| ms < *end).map_or(0, |(_, used)| *used)
    }

    pub fn add(&mut self, key: K, ms: u64, period_ms: u64) {
        let window = self.0.entry(key).or_default();
        *window = if ms < window.0 { (window.0, window.1 + 1) } else { (ms + period_ms, 1) };
    }

    pub fn admit(&mut self, key: K, ms: u64, count: u64, period_ms: u64) -> bool {
        (self.used(&key, ms) < count).then(|| self.add(key, ms, period_ms)).is_some()
    }
}

/// Sends mostly to `routes`, and gives how often the refusal had `code`.
fn traffic(seed: u64, routes: Routes, own_limit: u64, code: &str) -> usize {
    use Routes::*;
    let table = [(RpcAndSend, 120), (Quotes, 60), (Media, 60), (Events, 10), (Sessions, 10)];
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
    let (policy, mut keys, mut accounts, mut ms) =
        (Zynzap::new(&world.backend, 100, &*world.clock), Windows::new(), Windows::new(), 0);
    let refused = |code| Err(Answer { status: 429, code: Code::Named(code), retry_after: None });
    let step = |_: &u32| {
        ms += random.u64(..80);
        world.set_millis(ms);
        let (account, api_key) = (["a", "b"][random.usize(..2)], ["limited", "free"][random.usize(..2)]);
        let (routes, figure) = table
            .into_iter()
            .cycle()
            .skip_while(|row| row.0 != routes)
            .nth(random.usize(..12).saturating_sub(7))
            .unwrap();
        let own = (api_key == "limited").then_some(own_limit);
        let expected = if own.is_some_and(|own| keys.used(&account, ms) >= own) {
            refused("API_KEY_RATE_LIMITED")
        } else if accounts.admit((account, routes), ms, figure, 60_000) {
            own.inspect(|_| keys.add(account, ms, 60_000));
            Ok(())
        } else {
            refused("RATE_LIMITED")
        };
        let answer =
            world.run(policy.call(&Call { account, api_key, own_limit: own.and_then(key_limit), routes }));
        assert_eq!(answer, expected);
        matches!(answer, Err(Answer { code: Code::Named(named), .. }) if named == code)
    };
    (0..3_500).filter(step).count()
}

macro_rules! rows {
    ($($name:ident: $routes:ident, $code:literal;)+) => {proptest! {
        #![proptest_config(World::cases(4))]
        $(
            #[test]
            fn $name(seed: u64, own_limit in 1..=120u64) {
                prop_assert!(traffic(seed, Routes::$routes, own_limit, $code) > 0);
            }
        )+
    }};
}

rows! {
    z1_rpc_and_send_share_120: RpcAndSend, "RATE_LIMITED";
    z2_a_keys_own_limit_spans_its_routes_and_spares_its_siblings: RpcAndSend, "API_KEY_RATE_LIMITED";
    z3_quotes_get_60: Quotes, "RATE_LIMITED";
    z4_media_gets_60: Media, "RATE_LIMITED";
    z5_event_streams_get_10: Events, "RATE_LIMITED";
    z6_sessions_share_10: Sessions, "RATE_LIMITED";
}

#[test]
fn z2_a_keys_own_limit_is_from_1_to_120() {
    assert_eq!([0, 1, 120, 121].map(|figure| key_limit(figure).is_some()), [false, true, true, false]);
}
