use super::ask::{Ask, Ready, TABLE_FULL};
use super::permit::{Charge, PermitOf, Receipt};
use super::{Awaited, Claim, verbs};
use crate::clock::Reading;
use crate::rule::kind::Kind;
use crate::rule::{Arithmetic, Time};
use crate::store::{Cell, Handle, Store, rarely};
use crate::{Breaker, Budget, Reason, Refusal};

/// A claim on one store: perhaps with a key, a cost, another rule, or a partition's share.
///
/// `P` is how it holds the store: `&Limiter<Gcra>`, say, or `Arc<Keyed<String, InFlight>>`.
#[derive(Clone, Copy, Debug)]
#[must_use = "a claim does nothing until it is acquired"]
pub struct StoreClaim<P: Handle> {
    store: P,
    hash: u64,
    cost: u64,
    rule: Option<P::Rule>,
    part: bool,
}

const NO_SHARE: Refusal = Refusal::untimed(Reason::TooLarge).of_share();

impl<P: Handle> StoreClaim<P> {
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

    #[inline(always)]
    fn whole(&self) -> Ask<'_, P::Target> {
        Ask {
            cell: self.cell(self.store.words()),
            stored: self.store.rule(),
            own: self.rule,
            cost: self.cost,
        }
    }

    /// The ask of the part's word, if this is a claim on a part.
    #[inline(always)]
    fn part(&self) -> Result<Option<Ask<'_, P::Target>>, Refusal> {
        let (Some((stored, words)), true) = (self.store.part(), self.part) else { return Ok(None) };
        let own = match self.rule {
            Some(whole) => Some(self.store.share_of(whole).ok_or(NO_SHARE)?),
            None => None,
        };
        Ok(Some(Ask { cell: self.cell(words), stored, own, cost: self.cost }))
    }

    /// Changes the whole's word, giving the key a slot if it has none.
    fn force(&self, change: impl Fn(u64) -> u64) -> Result<(), Refusal> {
        self.whole().cell.upsert(|word| (change(word), ())).map_err(|_| TABLE_FULL)
    }
}

impl<P: Handle<Rule = Breaker>> StoreClaim<P> {
    /// Starts the pause now. A pause that is running starts over.
    ///
    /// # Errors
    /// `TableFull`, if the key is new and the table has no room.
    pub fn trip(&self) -> Result<(), Refusal> {
        self.force(|word| self.whole().rule().trip(word, self.store.clock().nanos()))
    }
}

impl<P: Handle<Rule = Budget>> StoreClaim<P> {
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

impl<P: Handle> Claim for StoreClaim<P> {
    type Permit = PermitOf<P>;
    type Label = ();
    /// The part's and the whole's.
    type Plan = (Option<Ready<Receipt<P>>>, Option<Ready<Receipt<P>>>);

    #[inline(always)]
    fn look(&self, shared: &mut Reading) -> Result<Self::Plan, Refusal> {
        if self.cost == 0 {
            return Ok((None, None));
        }
        let part = match self.part() {
            Ok(Some(part)) => part.look(shared),
            Ok(None) => Ok(None),
            Err(no_share) => Err(no_share),
        };
        match (part, self.whole().look(shared)) {
            (Ok(part), Ok(whole)) => Ok((part, whole)),
            (Ok(_), Err(whole)) => Err(whole),
            (Err(part), Ok(_)) => Err(part.of_share()),
            (Err(part), Err(whole)) => Err(whole.after(Some(part.of_share()))),
        }
    }

    #[inline(always)]
    fn commit(&self, (part, whole): Self::Plan) -> Result<Self::Permit, Refusal> {
        let mut charge = Charge { store: self.store.clone(), hash: self.hash, part: None, whole: None };
        if self.cost > 0 {
            if let Some(ask) = self.part()? {
                charge.part = Some(ask.commit(part).map_err(Refusal::of_share)?);
            }
            match self.whole().commit(whole) {
                Ok(receipt) => charge.whole = Some(receipt),
                Err(refusal) => {
                    if charge.part.is_some() {
                        rarely(move || charge.undo());
                    }
                    return Err(refusal);
                }
            }
        }
        Ok(<P::Rule as Arithmetic>::Kind::pick(charge))
    }

    fn room(&self, shared: &mut Reading) -> u64 {
        let part = self.part().map_or(0, |part| part.map_or(u64::MAX, |part| part.room(shared)));
        part.min(self.whole().room(shared))
    }

    fn each_word(&self, visit: &mut dyn FnMut(&dyn Awaited)) {
        if self.cost > 0 {
            self.part().into_iter().flatten().chain([self.whole()]).for_each(|ask| visit(&ask));
        }
    }
}
