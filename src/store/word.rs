//! One word of a claim, for code that must go through them all whatever their rules and stores.

use super::cell::Cell;
use super::decision::Terms;
use super::words::Words;
use crate::clock::Clock;
use crate::cpu::finish_loads;
use crate::refusal::Refusal;
use crate::rule::{Rule, Snapshot};

/// Tells one word from every other, for as long as its store stays where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WordId {
    pub(crate) store: usize,
    pub(crate) hash: u64,
}

/// Is shown each word that a claim charges. Any function from a word to its refusal is one.
pub trait Visit {
    /// Says whether this word refuses.
    fn visit(&mut self, word: &dyn Word) -> Option<Refusal>;

    /// Whether it is also shown the words that only hold what Redis last said.
    fn wants_remembered(&self) -> bool {
        false
    }
}

impl<F: FnMut(&dyn Word) -> Option<Refusal>> Visit for F {
    #[inline]
    fn visit(&mut self, word: &dyn Word) -> Option<Refusal> {
        self(word)
    }
}

/// Shows a function every word, with those that this server only remembers of Redis.
#[cfg(feature = "std")]
pub(crate) struct Every<F>(pub(crate) F);

#[cfg(feature = "std")]
impl<F: FnMut(&dyn Word) -> Option<Refusal>> Visit for Every<F> {
    fn visit(&mut self, word: &dyn Word) -> Option<Refusal> {
        self.0(word)
    }

    fn wants_remembered(&self) -> bool {
        true
    }
}

/// Any [`Visit`].
pub type Visitor<'a> = dyn Visit + 'a;

/// One word that a claim charges, with the claim's terms, whatever its rule and its store.
#[expect(clippy::missing_errors_doc, reason = "each error is the refusal")]
pub trait Word {
    /// Which word it is.
    fn id(&self) -> WordId;

    /// The verdict on these terms alone.
    fn verdict(&self) -> Result<(), Refusal>;

    /// The state as it stands, and then the time.
    fn read(&self) -> (Snapshot, u64);

    /// The rule's [`ROOMIEST`](Rule::ROOMIEST) word.
    fn roomiest(&self) -> u64;

    /// What these terms would make of any state at any time.
    fn charge(&self, state: Snapshot, now: u64) -> Result<Snapshot, Refusal>;

    /// Has the store call `listener` from now on, whenever something other than time gives one of its words room.
    #[cfg(feature = "std")]
    fn listen(&self, listener: super::Listener);

    /// The terms' cost.
    #[cfg(feature = "std")]
    fn cost(&self) -> u64;

    /// The terms' own rule, unless that is the store's.
    #[cfg(feature = "std")]
    fn own_rule(&self) -> Option<crate::rule::Figures>;

    /// Its store, to be read under any terms.
    #[cfg(feature = "std")]
    fn gauge(&self) -> &dyn super::Gauge;

    /// The most who may wait for it.
    fn max_waiters(&self) -> usize;

    /// Notes that a waiter has slept for it, and is about to charge it.
    fn woke(&self);

    /// Whether it is a partition's part.
    fn is_part(&self) -> bool;

    /// The time by its store's clock.
    #[cfg(feature = "redis")]
    fn now(&self) -> u64;

    /// The terms, as Redis needs them.
    #[cfg(feature = "redis")]
    fn scripted(&self) -> std::boxed::Box<dyn crate::rule::Scripted>;

    /// Keeps what Redis said of the word, and tells whether its table had room for that.
    #[cfg(feature = "redis")]
    fn overwrite(&self, heard: &Snapshot) -> bool;
}

pub(super) struct Asked<'a, R: Rule, W, C> {
    pub(super) cell: Cell<'a, R, W, C>,
    pub(super) terms: Terms<R>,
    pub(super) is_part: bool,
}

impl<R: Rule, W: Words, C: Clock> Word for Asked<'_, R, W, C> {
    #[inline]
    fn id(&self) -> WordId {
        WordId { store: self.cell.state.address(), hash: self.cell.spot.hash }
    }

    fn verdict(&self) -> Result<(), Refusal> {
        self.cell.check(self.terms, false)
    }

    fn read(&self) -> (Snapshot, u64) {
        let state = self.cell.snapshot().unwrap_or_default();
        finish_loads();
        (state, self.cell.now())
    }

    fn roomiest(&self) -> u64 {
        R::ROOMIEST
    }

    fn charge(&self, state: Snapshot, now: u64) -> Result<Snapshot, Refusal> {
        let Self { cell, terms, .. } = *self;
        state.charged(terms.rule_or(cell.state.rule()), terms.cost, now)
    }

    #[cfg(feature = "std")]
    fn listen(&self, listener: super::Listener) {
        self.cell.state.hook.set(listener);
    }

    #[cfg(feature = "std")]
    fn cost(&self) -> u64 {
        self.terms.cost
    }

    #[cfg(feature = "std")]
    fn own_rule(&self) -> Option<crate::rule::Figures> {
        self.terms.rule.filter(|own| *own != self.cell.state.rule()).map(|own| own.to_figures())
    }

    #[cfg(feature = "std")]
    fn gauge(&self) -> &dyn super::Gauge {
        &self.cell
    }

    fn max_waiters(&self) -> usize {
        self.cell.state.max_waiters as usize
    }

    fn woke(&self) {
        self.cell.woke();
    }

    fn is_part(&self) -> bool {
        self.is_part
    }

    #[cfg(feature = "redis")]
    fn now(&self) -> u64 {
        self.cell.now()
    }

    #[cfg(feature = "redis")]
    fn scripted(&self) -> std::boxed::Box<dyn crate::rule::Scripted> {
        std::boxed::Box::new((self.terms.rule_or(self.cell.state.rule()), self.terms.cost))
    }

    #[cfg(feature = "redis")]
    fn overwrite(&self, heard: &Snapshot) -> bool {
        let keep = |view: super::cell::View<R>| (R::remembered(view.word, heard.word), ());
        // A key with nothing to remember needs no slot.
        let is_idle = || self.cell.state.rule().is_idle(R::remembered(0, heard.word), || self.cell.now());
        let is_kept = self.cell.update(keep).is_some() || is_idle() || self.cell.upsert(keep).is_ok();
        if let Some((found, _)) = R::HAS_PAST.then(|| self.cell.load()).flatten() {
            let cells = self.cell.state.words.ring(found.slot).iter().zip(heard.past.0);
            cells.for_each(|(cell, heard)| cell.store(heard, crate::atomic::Ordering::Release));
        }
        self.cell.made_room();
        is_kept
    }
}
