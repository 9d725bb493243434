//! One waiter's place in line.
//!
//! A waiter stands in the line of the word that keeps it longest, and a later waiter that needs that word
//! goes behind it. It does not hold up the lines of its other words, which would let one slow key stall a
//! limit that every key shares.

use core::sync::atomic::{AtomicUsize, Ordering};
use core::task::Waker;
use core::time::Duration;
use std::vec::Vec;

use super::lines::{Line, Ticket, wake};
use super::{WaitError, Waited};
use crate::claim::Claim;
use crate::refusal::Reason;

/// Nothing announces that a full table has room again.
const FULL_TABLE_RETRY: Duration = Duration::from_millis(100);
/// How long a waiter that had to wait for a slot keeps that line while it waits on a rate.
const SLOT_GRACE: Duration = Duration::from_secs(1);

static TICKETS: AtomicUsize = AtomicUsize::new(0);

pub(super) enum Step<T> {
    Done(T),
    /// Try again after this long, or when woken.
    Sleep(Duration),
}

#[derive(Debug)]
pub(super) struct Turn {
    /// Drawn on first joining a line.
    ticket: Option<Ticket>,
    /// The lines that it stands in, each with the longest other wait that it is kept through.
    lines: Vec<(Line, Duration)>,
}

impl Turn {
    pub(super) const fn new() -> Self {
        Self { ticket: None, lines: Vec::new() }
    }

    pub(super) fn attempt<C: Claim>(&mut self, claim: &C, waker: &Waker, left: Duration) -> Step<Waited<C>> {
        let step = loop {
            if let Some(step) = self.try_once(claim, waker, left) {
                break step;
            }
        };
        if matches!(step, Step::Done(_)) {
            self.leave_unless(|_| false);
        }
        step
    }

    /// `None` when something changed between deciding to sleep and joining the line.
    fn try_once<C: Claim>(&mut self, claim: &C, waker: &Waker, left: Duration) -> Option<Step<Waited<C>>> {
        let (ticket, mut behind) = (self.ticket.unwrap_or(Ticket::MAX), None);
        claim.each_word(&mut |word| {
            behind = behind.or(Some(Line(word.id())).filter(|line| line.has_anyone_before(ticket)));
            None
        });
        let refusal = match behind {
            Some(_) => claim.check().err(),
            None => match claim.try_acquire() {
                Ok(permit) => return Some(Step::Done(Ok(permit))),
                Err(refusal) => Some(refusal),
            },
        };
        if let Some(refusal) = refusal.filter(|refusal| refusal.is_final()) {
            return Some(Step::Done(Err(WaitError::Hopeless(refusal))));
        }
        if left.is_zero() || refusal.and_then(|refusal| refusal.wait()) > Some(left) {
            return Some(Step::Done(Err(WaitError::TimedOut(refusal))));
        }
        if let Some(line) = behind {
            let ticket = self.join(line, waker, Duration::MAX, Duration::ZERO);
            return line.has_anyone_before(ticket).then_some(Step::Sleep(left));
        }
        let Some((line, wait)) = bottleneck(claim) else {
            // Either a racer has just made room, or the claim names one word twice and no word refuses alone.
            let retry = refusal.and_then(|refusal| refusal.wait()).unwrap_or(FULL_TABLE_RETRY);
            return claim
                .try_acquire()
                .map_or(Some(Step::Sleep(retry.min(left))), |permit| Some(Step::Done(Ok(permit))));
        };
        let keep_through = if wait == Duration::MAX { SLOT_GRACE } else { wait.saturating_mul(2) };
        self.join(line, waker, wait, keep_through);
        // Room that was made before the line was joined woke nobody, so look once more.
        let (_, wait) = bottleneck(claim).filter(|(still, _)| *still == line)?;
        Some(Step::Sleep(wait.min(left)))
    }

    /// Joins `line` for a `wait`, and leaves the lines that are not worth holding up for that long. Keeping
    /// the others is what lets a claim that is large on two limits get both.
    fn join(&mut self, line: Line, waker: &Waker, wait: Duration, keep_through: Duration) -> Ticket {
        let ticket = *self.ticket.get_or_insert_with(|| TICKETS.fetch_add(1, Ordering::Relaxed));
        self.leave_unless(|(held, kept_through)| *held == line || *kept_through >= wait);
        match self.lines.iter_mut().find(|(held, _)| *held == line) {
            Some((_, kept_through)) => *kept_through = keep_through.max(*kept_through),
            None => self.lines.push((line, keep_through)),
        }
        line.join(ticket, waker);
        ticket
    }

    fn leave_unless(&mut self, keep: impl Fn(&(Line, Duration)) -> bool) {
        let Some(ticket) = self.ticket else { return };
        self.lines.extract_if(.., |held| !keep(held)).for_each(|(line, _)| line.leave(ticket));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.leave_unless(|_| false);
    }
}

/// The word to wait on, and for how long: the longest timed wait, or else `MAX` for a slot.
fn bottleneck(claim: &impl Claim) -> Option<(Line, Duration)> {
    let (mut timed, mut slot) = (None, None);
    claim.each_word(&mut |word| {
        word.listen(wake);
        let (line, refusal) = (Line(word.id()), word.verdict().err()?);
        match refusal.reason() {
            Reason::InFlight => slot = slot.or(Some((Duration::MAX, line))),
            _ => timed = timed.max(Some((refusal.wait().unwrap_or(FULL_TABLE_RETRY), line))),
        }
        None
    });
    timed.or(slot).map(|(wait, line)| (line, wait))
}
