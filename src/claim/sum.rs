//! A word that a claim names twice is asked for the sum.
//!
//! `try_acquire` admits correctly without knowing: the second charge finds the word changed by the first, and
//! is decided again. But `look` judges each member alone, so `check` would pass what cannot, and a refusal would
//! have the wait of one member. Both come here for the right answer, which a claim that passes never pays for.

use super::AnyClaim;
use crate::cpu::rarely;
use crate::refusal::{Reason, Refusal};
use crate::rule::Snapshot;
use crate::store::{Word, WordId};

/// The verdict on a claim, or `None` if it names no word twice and `look` can be believed.
#[inline]
pub(super) fn verdict<C: AnyClaim + ?Sized>(claim: &C) -> Option<Result<(), Refusal<C::Label>>> {
    if may_repeat(claim) { rarely(move || verdict_of_repeats(claim)) } else { None }
}

/// Whether two of the claim's words may be one, as one pair in 64 seems to be. With `each_word` inlined it makes no call,
/// which takes a fifth off the time of a refusal.
#[inline]
fn may_repeat<C: AnyClaim + ?Sized>(claim: &C) -> bool {
    let (mut seen, mut again) = (0u64, 0);
    claim.each_word(&mut |word: &dyn Word| {
        let bit = 1 << (bit_of(word.id()) % 64);
        again |= seen & bit;
        seen |= bit;
        None
    });
    again != 0
}

/// A word's place in a set of bits, before it is wrapped to the set's size.
#[inline]
fn bit_of(id: WordId) -> u64 {
    (id.store as u64 / 64).wrapping_add(id.hash)
}

fn verdict_of_repeats<C: AnyClaim + ?Sized>(claim: &C) -> Option<Result<(), Refusal<C::Label>>> {
    let (mut seen, mut position, mut has_repeat) = (Seen::default(), 0, false);
    claim.each_word(&mut |word: &dyn Word| {
        has_repeat = has_repeat || seen.is_repeat(claim, word, position);
        position += 1;
        None
    });
    if !has_repeat {
        return None;
    }
    (seen, position) = (Seen::default(), 0);
    let refusal = claim.each_word(&mut |word: &dyn Word| {
        let is_repeat = seen.is_repeat(claim, word, position);
        position += 1;
        if !is_repeat {
            return word.verdict().err();
        }
        let (state, now) = word.read();
        refusal_of_sum(state, Snapshot::of(word.roomiest()), now, |state, now| {
            let mut state = Ok(state);
            each_naming(claim, word.id(), position, |naming| {
                state = state.and_then(|at| naming.charge(at, now))
            });
            state
        })
    });
    Some(refusal.map_or(Ok(()), Err))
}

/// Visits those of the claim's first `count` words that are this one.
fn each_naming<C: AnyClaim + ?Sized>(claim: &C, id: WordId, count: usize, mut visit: impl FnMut(&dyn Word)) {
    let mut positions = 0..count;
    claim.each_word(&mut |word: &dyn Word| {
        if positions.next().is_some() && word.id() == id {
            visit(word);
        }
        None
    });
}

/// One bit for each word that has been met, so that few words need to be compared with the earlier ones.
#[derive(Default)]
struct Seen([u64; 32]);

impl Seen {
    fn is_repeat<C: AnyClaim + ?Sized>(&mut self, claim: &C, word: &dyn Word, position: usize) -> bool {
        let id = word.id();
        let bit = bit_of(id);
        let (bits, mask, mut is_repeat) = (&mut self.0[(bit / 64 % 32) as usize], 1 << (bit % 64), false);
        if *bits & mask != 0 {
            each_naming(claim, id, position, |_| is_repeat = true);
        }
        *bits |= mask;
        is_repeat
    }
}

/// The refusal, if any, of several charges in a row. `charge_all` makes them on any state at any time.
pub(crate) fn refusal_of_sum(
    state: Snapshot,
    roomiest: Snapshot,
    now: u64,
    charge_all: impl Fn(Snapshot, u64) -> Result<Snapshot, Refusal>,
) -> Option<Refusal> {
    match charge_all(roomiest, now) {
        Ok(_) => {}
        Err(refusal) if refusal.is_final() => return Some(refusal),
        Err(_) => return Some(Refusal::untimed(Reason::TooLarge)),
    }
    // A wait lifts one charge's refusal, and the next may have to wait longer.
    let first = charge_all(state, now).err()?;
    let (mut wait, mut more, mut waits) = (0, first.wait_nanos, 0);
    while more > 0 {
        // Once a breaker's pause has ended and its probes have lapsed, it is being asked for more probes than it has.
        if first.reason() == Reason::Paused && waits == 2 {
            return Some(Refusal::untimed(Reason::TooLarge));
        }
        waits += 1;
        wait += more;
        more = charge_all(state, now + wait).map_or_else(|refusal| refusal.wait_nanos, |_| 0);
    }
    Some(Refusal::timed(first.reason(), wait))
}
