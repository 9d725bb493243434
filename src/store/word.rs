//! One word of a claim, for code that must go through them all whatever their rules and stores.

use super::cell::Cell;
use super::decision::Terms;
use super::words::Words;
use crate::clock::Clock;
use crate::cpu::finish_loads;
use crate::refusal::Refusal;
use crate::rule::Rule;

/// Tells one word from every other, for as long as its store stays where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WordId {
    pub(crate) store: usize,
    pub(crate) hash: u64,
}

/// One word that a claim charges, with the claim's terms, whatever its rule and its store.
#[expect(clippy::missing_errors_doc, reason = "each error is the refusal")]
pub trait Word {
    /// Which word it is.
    fn id(&self) -> WordId;

    /// The verdict on these terms alone.
    fn verdict(&self) -> Result<(), Refusal>;

    /// The word as it stands, and then the time.
    fn read(&self) -> (u64, u64);

    /// The rule's [`ROOMIEST`](Rule::ROOMIEST) word.
    fn roomiest(&self) -> u64;

    /// What these terms would make of any `word` at any time.
    fn charge(&self, word: u64, now: u64) -> Result<u64, Refusal>;

    /// Has the store call `listener` from now on, whenever something other than time gives one of its words room.
    #[cfg(feature = "std")]
    fn listen(&self, listener: super::Listener);

    /// Whether it is a partition's part.
    fn is_part(&self) -> bool;

    /// The terms, as Redis needs them.
    #[cfg(feature = "redis")]
    fn scripted(&self) -> std::boxed::Box<dyn crate::rule::Scripted>;

    /// Keeps what Redis said of the word, and tells whether its table had room for that.
    #[cfg(feature = "redis")]
    fn overwrite(&self, word: u64) -> bool;
}

pub(super) struct Asked<'a, R, W, C> {
    pub(super) cell: Cell<'a, R, W, C>,
    pub(super) terms: Terms<R>,
    pub(super) is_part: bool,
}

impl<R: Rule, W: Words, C: Clock> Word for Asked<'_, R, W, C> {
    fn id(&self) -> WordId {
        WordId { store: self.cell.state.address(), hash: self.cell.hash }
    }

    fn verdict(&self) -> Result<(), Refusal> {
        self.cell.check(self.terms)
    }

    fn read(&self) -> (u64, u64) {
        let word = self.cell.load().map_or(0, |(_, view)| view.word);
        finish_loads();
        (word, self.cell.now())
    }

    fn roomiest(&self) -> u64 {
        R::ROOMIEST
    }

    fn charge(&self, word: u64, now: u64) -> Result<u64, Refusal> {
        let Self { cell, terms, .. } = *self;
        Ok(terms.rule_or(cell.state.rule()).charge(word, terms.cost, || now)?.word)
    }

    #[cfg(feature = "std")]
    fn listen(&self, listener: super::Listener) {
        self.cell.state.hook.set(listener);
    }

    fn is_part(&self) -> bool {
        self.is_part
    }

    #[cfg(feature = "redis")]
    fn scripted(&self) -> std::boxed::Box<dyn crate::rule::Scripted> {
        std::boxed::Box::new((self.terms.rule_or(self.cell.state.rule()), self.terms.cost))
    }

    #[cfg(feature = "redis")]
    fn overwrite(&self, heard: u64) -> bool {
        let keep = |view: super::cell::View<R>| (R::remembered(view.word, heard), ());
        // A key with nothing to remember needs no slot.
        let is_idle = || self.cell.state.rule().is_idle(R::remembered(0, heard), || self.cell.now());
        self.cell.update(keep).is_some() || is_idle() || self.cell.upsert(keep).is_ok()
    }
}
