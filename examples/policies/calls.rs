//! What the policies are asked, and what they answer.

use catraca::{Breaker, Cycle, FixedWindow};

/// A documented refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub code: Code,
    pub retry_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Synergy's `error.code`.
    Graph(u32),
    /// Synergy's plain `error`.
    Text(&'static str),
    /// Zynzap's `error.code`.
    Named(&'static str),
}

/// A message to Synergy.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub org: &'a str,
    pub api_key: &'a str,
    /// A WhatsApp number or an Instagram account.
    pub id: &'a str,
    pub location: &'a str,
    pub owner: Owner,
    pub sender: Sender,
    /// The organization's plan with its top-ups, and its billing day.
    pub plan: Cycle,
}

/// What an id turns out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The caller's own, and this server knows it already.
    Known,
    WhatsApp,
    Instagram,
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Automated,
    PrivateReply,
    Attendant,
}

/// A Synergy Journey, with the caps that its author set.
#[derive(Clone, Copy, Debug)]
pub struct Journey<'a> {
    pub id: &'a str,
    pub daily_per_person: Cycle,
    pub hourly: FixedWindow,
    pub reentry: Option<FixedWindow>,
    pub breaker: Breaker,
}

/// A call to Zynzap.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub account: &'a str,
    pub api_key: &'a str,
    /// The key's own limit, from `zynzap::key_limit`.
    pub own_limit: Option<FixedWindow>,
    pub routes: Routes,
}

/// Zynzap's routes, grouped as they are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routes {
    RpcAndSend,
    Quotes,
    Media,
    Events,
    Sessions,
}
