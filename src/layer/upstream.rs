//! What a client knows of its server's limits, and so whether it may send.
//!
//! A response that says `r` requests remain was counted before some of those that overlapped it, so each of those is
//! taken off `r`. When that leaves none, requests go one at a time, since each answer may bring more. When the server
//! says that none remain, or asks for a wait, everyone is held.

use core::time::Duration;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::said::{Quota, Said};

#[derive(Debug, Default)]
pub(super) struct Upstream {
    state: Mutex<State>,
    /// Those who found the way closed pass through this in turn, so that only one of them is woken for each answer.
    turnstile: tokio::sync::Mutex<()>,
    answered: Notify,
}

#[derive(Debug, Default)]
struct State {
    held_until: Option<Instant>,
    sent: u64,
    finished: u64,
    /// The most that `sent` may reach, if the server says what remains.
    allowed: Option<u64>,
    /// The number of the latest request whose answer said that.
    heard: u64,
    /// The tokens that remained after the last request, if none overlapped it.
    tokens_left: Option<u64>,
    /// How many a request took, when that could last be told.
    tokens_each: u64,
}

impl State {
    fn hold(&self) -> Option<Instant> {
        self.held_until.filter(|until| *until > Instant::now())
    }
}

/// A request that counts as sent and unanswered until this is dropped.
pub(super) struct Sent<'a> {
    upstream: &'a Upstream,
    number: u64,
    /// The requests that had been answered before it.
    after: u64,
}

impl Upstream {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a request, if the way is open to a newcomer.
    pub(super) fn try_send(&self) -> Option<Sent<'_>> {
        self.turnstile.try_lock().ok().and_then(|_| self.send_now())
    }

    fn send_now(&self) -> Option<Sent<'_>> {
        let mut state = self.state();
        let has_quota =
            state.allowed.is_none_or(|allowed| state.sent < allowed) || state.sent == state.finished;
        (has_quota && state.hold().is_none()).then(|| {
            state.sent += 1;
            Sent { upstream: self, number: state.sent, after: state.finished }
        })
    }

    /// Counts a request, once the way is open.
    pub(super) async fn send(&self) -> Sent<'_> {
        let _turn = self.turnstile.lock().await;
        loop {
            let hold = self.state().hold();
            match (hold, self.send_now()) {
                (_, Some(sent)) => return sent,
                (Some(until), None) => sleep_until(until).await,
                // An answer that has come since the look has left its notice behind.
                (None, None) => self.answered.notified().await,
            }
        }
    }
}

impl Sent<'_> {
    pub(super) fn is_held(&self) -> bool {
        self.upstream.state().hold().is_some()
    }

    /// No hold is longer than `patience`.
    pub(super) fn hear(&self, said: Said, is_success: bool, patience: Duration) {
        let mut state = self.upstream.state();
        let is_latest = self.number > state.heard;
        let is_alone = self.after + 1 == state.sent;
        let left = said.tokens.filter(|_| is_alone).map(|tokens| tokens.remaining);
        if let (Some(before), Some(left)) = (core::mem::replace(&mut state.tokens_left, left), left)
            && before > left
        {
            state.tokens_each = before - left;
        }
        let each = state.tokens_each.max(1);
        let in_requests = said.tokens.map(|tokens| Quota { remaining: tokens.remaining / each, ..tokens });
        let quotas = said.requests.iter().chain(&in_requests);
        let spent_for =
            quotas.clone().filter(|quota| quota.remaining == 0).filter_map(|quota| quota.reset).max();
        if let Some(wait) = said.retry_after.or(spent_for) {
            state.held_until = state.held_until.max(Instant::now().checked_add(wait.min(patience)));
        }
        let remaining = quotas.map(|quota| quota.remaining).min();
        // An error that says nothing of quotas is no sign that there are none.
        if is_latest && (remaining.is_some() || is_success) {
            state.allowed = remaining.map(|remaining| remaining.saturating_add(self.after + 1));
            state.heard = self.number;
        }
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        self.upstream.state().finished += 1;
        self.upstream.answered.notify_one();
    }
}
