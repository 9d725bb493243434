//! A rule as Redis runs it. The arithmetic is in the Lua file beside each rule's own.

use core::fmt::Debug;
use core::time::Duration;

use super::{LAST_TIME, Rule, Saved};
use crate::refusal::Refusal;
use crate::status::Status;

/// A rule's Lua, and what the backend must know of it.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    /// The rule's name in keys, and in the script's table of rules.
    pub kind: &'static str,
    /// The file.
    pub lua: &'static str,
    /// Whether a charge is a lease, which lasts while its permit renews it.
    pub has_leases: bool,
}

/// A rule and a cost, whatever the rule. Each method is the [`Rule`]'s of that name.
#[expect(missing_docs, clippy::missing_errors_doc, reason = "`Rule` has them")]
pub trait Scripted: Debug + Send + Sync {
    fn script(&self) -> Script;
    fn cost(&self) -> u64;
    fn roomiest(&self) -> u64;
    /// The cost, and then `script_figures`.
    fn figures(&self, figure: &mut dyn FnMut(u64));
    /// `word_of_stored`.
    fn word(&self, stored: [u64; 3], time: &dyn Fn(u64) -> u64) -> u64;
    fn holds_room(&self, stored: [u64; 3]) -> bool;
    fn charge(&self, word: u64, now: u64) -> Result<u64, Refusal>;
    fn status(&self, word: u64, now: u64) -> Status;
    /// A status, as `restore` takes it.
    fn saved(&self, status: Status, elapsed: Duration, now: u64) -> Saved;
}

impl<R: Rule> Scripted for (R, u64) {
    fn script(&self) -> Script {
        R::SCRIPT
    }

    fn cost(&self) -> u64 {
        self.1
    }

    fn roomiest(&self) -> u64 {
        R::ROOMIEST
    }

    fn figures(&self, figure: &mut dyn FnMut(u64)) {
        figure(self.1);
        self.0.script_figures(self.1, figure);
    }

    fn word(&self, stored: [u64; 3], time: &dyn Fn(u64) -> u64) -> u64 {
        R::word_of_stored(stored, |nanos| time(nanos).min(LAST_TIME))
    }

    fn holds_room(&self, stored: [u64; 3]) -> bool {
        R::holds_room(self.word(stored, &|time| time))
    }

    fn charge(&self, word: u64, now: u64) -> Result<u64, Refusal> {
        Ok(self.0.charge(word, self.1, || now)?.word)
    }

    fn status(&self, word: u64, now: u64) -> Status {
        self.0.status(word, || now)
    }

    fn saved(&self, status: Status, elapsed: Duration, now: u64) -> Saved {
        Saved::new(self.0, status, elapsed, now)
    }
}
