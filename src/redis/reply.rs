//! What the script says of each call. `after.lua` has the form.

use core::sync::atomic::Ordering::Relaxed;
use std::format;
use std::vec::Vec;

use ::redis::{ErrorKind, RedisError, Value};

use super::Few;
use super::call::{Call, Entry, Operation, Receipt};
use crate::rule::END_OF_TIME;
use crate::shared::RedisFailure;

pub(super) const GIGA: u64 = 1_000_000_000;

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) now: u64,
    /// Each entry's, as the call left it.
    pub(super) states: Few<Stored>,
    /// Greater for a later reply.
    pub(super) order: u64,
    /// Why a shadow could not be judged.
    pub(super) damage: Option<RedisFailure>,
}

/// A limit's state in a reply. For a rule with a past, the third number is how many segments it has.
#[derive(Debug)]
pub(super) struct Stored {
    pub(super) is_charged: bool,
    pub(super) numbers: [u64; 3],
    pub(super) past: Vec<[u64; 2]>,
}

impl Reply {
    pub(super) fn receipt(&self, entry: usize) -> Receipt {
        let [first, second, third] = self.states[entry].numbers;
        [self.now / GIGA, self.now % GIGA, first, second, third]
    }
}

/// The replies to the calls of one command, or `None` if that is not what the value is.
pub(super) fn parse<'a>(
    value: &Value,
    calls: impl Iterator<Item = &'a Call>,
) -> Option<Vec<Result<Reply, RedisFailure>>> {
    let Value::BulkString(bytes) = value else { return None };
    let all = bytes.as_chunks().0;
    let (main, pasts) = all.split_at_checked(Numbers(all.iter()).whole()? as usize)?;
    let (mut numbers, mut pasts) = (Numbers(main.get(1..)?.iter()), Numbers(pasts.iter()));
    let (secs, nanos) = (numbers.whole().filter(|secs| *secs < END_OF_TIME / GIGA)?, numbers.whole()?);
    let replies = calls.map(|call| numbers.reply(call, secs * GIGA + nanos % GIGA, &mut pasts)).collect();
    if numbers.signed().or(pasts.signed()).is_none() { replies } else { None }
}

struct Numbers<'a>(core::slice::Iter<'a, [u8; 8]>);

impl Numbers<'_> {
    fn signed(&mut self) -> Option<f64> {
        self.0.next().copied().map(f64::from_le_bytes)
    }

    fn whole(&mut self) -> Option<u64> {
        self.signed().map(|number| number as u64)
    }

    fn reply(&mut self, call: &Call, now: u64, pasts: &mut Self) -> Option<Result<Reply, RedisFailure>> {
        let (mut states, mut damage, mut failure) = (Few::with_capacity(call.entries.len()), None, None);
        for step in call.steps() {
            let times = self.signed()?;
            if times < 0.0 {
                let key = &step.get((-times as usize).checked_sub(1)?)?.key;
                let detail = format!("{key} does not hold a limit");
                let error = RedisError::from((ErrorKind::UnexpectedReturnType, "a key is damaged", detail));
                let is_asked = matches!(call.operation, Operation::Take | Operation::Read);
                *if is_asked && step[0].shadow.is_some() { &mut damage } else { &mut failure } =
                    Some(error.into());
            }
            for entry in step {
                states.push(self.state(entry, times > 0.0, pasts)?);
                if times > 1.0 {
                    entry.cost.store(times as u64, Relaxed);
                }
            }
        }
        Some(failure.map_or(Ok(Reply { now, states, order: 0, damage }), Err))
    }

    fn state(&mut self, entry: &Entry, is_charged: bool, pasts: &mut Self) -> Option<Stored> {
        let numbers = [self.whole()?, self.whole()?, self.whole()?];
        let mut past = Vec::new();
        for _ in 0..if entry.terms.has_past() { numbers[2] } else { 0 } {
            past.push([pasts.whole()?, pasts.whole()?]);
        }
        Some(Stored { is_charged, numbers, past })
    }
}
