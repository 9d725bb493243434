use super::ask::{Ask, Ready, TABLE_FULL};
use super::permit::{Charge, PermitOf, Receipt};
use super::{Awaited, Claim, verbs};
use crate::clock::Reading;
use crate::rule::Arithmetic;
use crate::rule::kind::Kind;
use crate::store::{Cell, Handle, Store};
use crate::{Breaker, Budget, Reason, Refusal};

/// A claim on one store: perhaps with a key, a cost, another rule, or a partition's share.
///
/// `P` is how it holds the store: `&Limiter<Gcra>`, say, or `Arc<Keyed<String, InFlight>>`.
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct Request<P: Handle> {
    store: P,
    hash: u64,
    cost: u64,
    rule: Option<P::Rule>,
    part: bool,
}

const NO_SHARE: Refusal = Refusal::untimed(Reason::TooLarge);

impl<P: Handle> Request<P> {
    #[inline]
    pub(super) fn new(store: P, hash: u64, part: bool) -> Self {
        Self { store, hash, cost: 1, rule: None, part }
    }

    /// Asks for `cost` units in place of 1. A cost of 0 always passes, and changes nothing.
    #[inline]
    pub fn cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// Judges the same state by another rule, at once and with no reset. On a partition's `part()`,
    /// `rule` is the whole's.
    #[inline]
    pub fn rule(self, rule: P::Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    verbs!(Self, |claim| claim);

    /// Makes the state fresh, and starts a budget's next cycle. In-flight slots stay held.
    /// On a partition, `part()` resets the part alone and `whole()` resets both.
    pub fn reset(&self) {
        self.clear();
    }

    /// Resets, and tells whether that ended a live state.
    pub(super) fn clear(&self) -> bool {
        let part = self.store.part().is_some_and(|(_, words)| self.cell(words).reset());
        if self.part { part } else { self.cell(self.store.words()).reset() }
    }

    #[inline]
    fn cell<'a>(&'a self, words: &'a <P::Target as Store>::Words) -> Cell<'a, P::Target> {
        Cell::new(&*self.store, words, self.hash)
    }

    #[inline]
    fn whole(&self) -> Ask<'_, P::Target> {
        let rule = self.rule.as_ref().unwrap_or(self.store.rule());
        Ask { cell: self.cell(self.store.words()), rule, cost: self.cost, cuts: self.rule.is_some() }
    }

    /// Runs `decide` on the part's word, if this is a claim on a part.
    #[inline(always)]
    fn on_part<T>(
        &self,
        decide: impl FnOnce(Ask<'_, P::Target>) -> Result<T, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        let Some((rule, words)) = self.store.part().filter(|_| self.part) else { return Ok(None) };
        let own = self
            .rule
            .as_ref()
            .map(|whole| self.store.share_of(whole).ok_or(NO_SHARE.of_share()))
            .transpose()?;
        let ask = Ask { cell: self.cell(words), rule: own.as_ref().unwrap_or(rule), ..self.whole() };
        decide(ask).map(Some).map_err(Refusal::of_share)
    }

    /// Changes the whole's word, giving the key a slot if it has none.
    fn force(&self, change: impl Fn(u64) -> u64) -> Result<(), Refusal> {
        self.whole().cell.upsert(|word| (change(word), ())).map_err(|_| TABLE_FULL)
    }
}

impl<P: Handle<Rule = Breaker>> Request<P> {
    /// Starts the pause now. A pause that is running starts over.
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn trip(&self) -> Result<(), Refusal> {
        let Ask { rule, cell, .. } = self.whole();
        self.force(|word| rule.trip(word, cell.now()))
    }
}

impl<P: Handle<Rule = Budget>> Request<P> {
    /// The units charged in this cycle.
    pub fn spent(&self) -> u64 {
        self.whole().cell.load().map_or(0, |found| Budget::spent(found.word))
    }

    /// Sets the units charged in this cycle, to restore a saved figure. One above 10¹³, which exhausts
    /// any budget, is kept as 10¹³.
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn set_spent(&self, spent: u64) -> Result<(), Refusal> {
        if spent == 0 && self.whole().cell.load().is_none() {
            return Ok(());
        }
        self.force(|word| Budget::with_spent(word, spent))
    }
}

impl<P: Handle> Claim for Request<P> {
    type Permit = PermitOf<P>;
    type Label = ();
    /// The part's and the whole's.
    type Plan = [Option<Ready<Receipt<P>>>; 2];

    #[inline(always)]
    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal> {
        if self.cost == 0 {
            return Ok([None, None]);
        }
        match (self.on_part(|part| part.look(shared)), self.whole().look(shared)) {
            (Ok(part), Ok(whole)) => Ok([part.flatten(), whole]),
            (part, Err(whole)) => Err(whole.after(part.err())),
            (Err(part), Ok(_)) => Err(part),
        }
    }

    #[inline(always)]
    fn commit(&self, [part, whole]: Self::Plan) -> Result<Self::Permit, Refusal> {
        let mut charge = Charge { store: self.store.clone(), hash: self.hash, part: None, whole: None };
        if self.cost > 0 {
            charge.part = self.on_part(|ask| ask.commit(part))?;
            charge.whole = Some(self.whole().commit(whole).inspect_err(|_| charge.undo())?);
        }
        Ok(<P::Rule as Arithmetic>::Kind::pick(charge))
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        let part = self.on_part(|part| Ok(part.room(shared))).unwrap_or(Some(0));
        self.whole().room(shared).min(part.unwrap_or(u64::MAX))
    }

    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
        if self.cost > 0 {
            let _ = self.on_part(|part| {
                visit(&part);
                Ok(())
            });
            visit(&self.whole());
        }
    }
}
