use core::fmt;

use super::cell::Cell;
use super::memory::Memory;
use super::on_drop::OnDrop;
use super::state::State;
use super::word::Asked;
use super::words::Spot;
use super::{
    HasKeys, Key, KeyHasher, KeyedStore, LocalStore, Pass, Plain, Plan, Record, Store, Terms, Visitor, Words,
    cell,
};
use crate::atomic::AtomicU8;
use crate::atomic::Ordering::{Acquire, Release};
use crate::clock::{Clock, Reading};
use crate::config_error::ConfigError;
use crate::cpu::rarely;
use crate::refusal::{Reason, Refusal, merged};
use crate::rule::{Divisible, End};
use crate::seal::Sealed;
use crate::share::Share;
use crate::status::Status;

/// A store with a ceiling for one kind of traffic. `part()` is capped at the share and is charged to the
/// whole as well; `whole()` may use all that the part leaves.
///
/// ```
/// use catraca::*;
///
/// static QUEUE: Partition<Limiter<InFlight>> = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
///
/// let _replies = QUEUE.part().cost(20).try_acquire()?;
/// assert!(QUEUE.part().check().unwrap_err().is_share());
/// assert_eq!(QUEUE.whole().remaining(), 180);
/// # Ok::<(), Refusal>(())
/// ```
pub struct Partition<S: Plain> {
    pub(crate) whole: S,
    share: Share,
    part: State<S::Rule, S::Words>,
    /// Zero until the part's rule has been checked against the whole's. A `const` constructor can only see the
    /// rule that the whole was made with, which may have been changed since.
    is_in_step: AtomicU8,
}

/// An address in a partition: a key's in the whole, and whether the claim is on the part as well.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    spot: Spot,
    has_part: bool,
}

impl Side {
    pub(crate) const PART: Self = Self { spot: Spot::ONLY, has_part: true };
    pub(crate) const WHOLE: Self = Self { spot: Spot::ONLY, has_part: false };
}

const NO_SHARE: Refusal = Refusal::untimed(Reason::TooLarge).of_share();

impl<S: Plain<Rule: Divisible>> Partition<S> {
    pub(super) const fn new(
        whole: S,
        share: Share,
        rule: S::Rule,
        words: S::Words,
        max_waiters: u32,
    ) -> Self {
        let mut part = State::new(rule, words);
        part.max_waiters = max_waiters;
        Self { whole, share, part, is_in_step: AtomicU8::new(0) }
    }

    /// The whole's rule.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
    /// assert_eq!(queue.current_rule().slots(), 200);
    /// ```
    pub fn current_rule(&self) -> S::Rule {
        self.whole.parts().0.rule()
    }

    /// Changes the whole's rule as [`Limiter::set_rule`](super::Limiter::set_rule) does, and the part's to its share of that.
    ///
    /// ```
    /// # use catraca::*;
    /// let queue = Limiter::new(InFlight::new(200)).partition(Share::percent(10));
    /// queue.set_rule(InFlight::new(500))?;
    /// assert_eq!(queue.part().remaining(), 50);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the share of the rule comes to nothing. Nothing is changed then.
    pub fn set_rule(&self, rule: S::Rule) -> Result<(), ConfigError> {
        let (whole, clock) = self.whole.parts();
        rule.part(self.share)?;
        whole.set_rule(rule, clock);
        self.bring_part_into_step()
    }

    /// Two racing changes could each win one side, so the part is set until it matches the whole.
    fn bring_part_into_step(&self) -> Result<(), ConfigError> {
        loop {
            let rule = self.current_rule();
            self.part.set_rule(rule.part(self.share)?, self.whole.parts().1);
            if self.current_rule() == rule {
                self.is_in_step.store(1, Release);
                return Ok(());
            }
        }
    }

    #[inline]
    fn part_cell(&self, in_whole: Spot) -> Cell<'_, S::Rule, S::Words, S::Clock> {
        Cell { state: &self.part, ..cell(&self.whole, self.part.words.spot(in_whole.hash)) }
    }

    /// The part has followed a charge that the whole took after so many changes of rule. A later change may have cut the
    /// whole's word short and passed the part's already, so that one is cut again.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn after_following(&self, spot: Spot, changes: u64) {
        if S::Rule::FOLLOWS && self.whole.parts().0.setting.changes() != changes {
            rarely(move || self.part_cell(spot).carry());
        }
    }

    /// What a claim's terms are for the part.
    #[inline]
    fn for_part(&self, terms: Terms<S::Rule>) -> Result<Terms<S::Rule>, Refusal> {
        if self.is_in_step.load(Acquire) == 0 {
            rarely(move || self.bring_part_into_step().is_ok()).then_some(()).ok_or(NO_SHARE)?;
        }
        let rule = terms.rule.map(|whole| whole.part(self.share).map_err(|_| NO_SHARE)).transpose()?;
        Ok(Terms { rule, ..terms })
    }
}

impl<S: Plain> Sealed for Partition<S> {}

/// A claim on the part is a claim on two words. Each pair here is the whole's, and the part's if there is one.
impl<S: Plain<Rule: Divisible>> Store for Partition<S> {
    type Rule = S::Rule;
    type Address = Side;
    type Plan = (Plan, Option<Plan>);
    type Record = (Record, Option<Record>);

    #[inline]
    fn prefetch(&self, at: Side) {
        self.whole.prefetch(at.spot);
        if at.has_part {
            self.part.words.prefetch(at.spot.hash);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn look(&self, at: Side, terms: Terms<S::Rule>, pass: &mut Pass) -> Result<Self::Plan, Refusal> {
        let (whole, mut own) = (cell(&self.whole, at.spot), Reading::default());
        let (reading, is_waiting) = (pass.reading.or(&mut own, whole.clock), pass.is_waiting);
        if !at.has_part {
            return Ok((whole.look(terms, reading, is_waiting, false)?, None));
        }
        let part = self
            .for_part(terms)
            .and_then(|terms| self.part_cell(at.spot).look(terms, reading, is_waiting, false));
        match (part.map_err(Refusal::of_share), whole.look(terms, reading, is_waiting, false)) {
            (Ok(part), Ok(whole)) => Ok((whole, Some(part))),
            (part, Err(whole)) => Err(whole.after(part.err())),
            (Err(part), Ok(_)) => Err(part),
        }
    }

    /// The whole goes first, since the part follows it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn commit(&self, at: Side, terms: Terms<S::Rule>, plan: Self::Plan) -> Result<Self::Record, Refusal> {
        let whole = self.whole.commit(at.spot, terms, plan.0)?;
        let Some(plan) = plan.1 else { return Ok((whole, None)) };
        let undo = OnDrop(move || rarely(move || self.whole.end(at.spot, terms, whole, End::Undo)));
        let follow = move |part| S::Rule::follow(part, whole.receipt.word, terms.cost);
        let part =
            self.part_cell(at.spot).commit(self.for_part(terms)?, plan, follow).map_err(Refusal::of_share)?;
        core::mem::forget(undo);
        self.after_following(at.spot, whole.changes);
        Ok((whole, Some(part)))
    }

    /// The whole goes first, so that a racer that finds room in the part finds it in the whole too.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end(&self, at: Side, terms: Terms<S::Rule>, (whole, part): Self::Record, end: End) {
        self.whole.end(at.spot, terms, whole, end);
        if let Some(part) = part
            && let Ok(terms) = self.for_part(terms)
        {
            self.part_cell(at.spot).end(terms, part, end);
        }
    }

    fn owe(&self, at: Side, terms: Terms<S::Rule>) -> Result<(), Refusal> {
        let changes = self.whole.parts().0.setting.changes();
        let whole = cell(&self.whole, at.spot).owe(terms, |word| word)?;
        if let Some(Ok(terms)) = at.has_part.then(|| self.for_part(terms)) {
            let follow = |part| S::Rule::follow(part, whole, terms.cost);
            self.part_cell(at.spot).owe(terms, follow).map_err(|full| Refusal::from(full).of_share())?;
            self.after_following(at.spot, changes);
        }
        Ok(())
    }

    fn status(&self, at: Side, rule: Option<S::Rule>, pass: &mut Pass) -> Status {
        let (whole, mut own) = (cell(&self.whole, at.spot), Reading::default());
        let reading = pass.reading.or(&mut own, whole.clock);
        let whole = whole.status(rule, reading);
        match at.has_part.then(|| self.for_part(Terms { cost: 1, rule })) {
            Some(Ok(terms)) => self.part_cell(at.spot).status(terms.rule, reading).within(whole),
            Some(Err(_)) => Status::new(0, 0, None),
            None => whole,
        }
    }

    #[inline]
    fn each_word(&self, at: Side, terms: Terms<S::Rule>, visit: &mut Visitor<'_>) -> Option<Refusal> {
        let part = match at.has_part.then(|| self.for_part(terms)) {
            Some(Ok(terms)) => visit
                .visit(&Asked { cell: self.part_cell(at.spot), terms, is_part: true })
                .map(Refusal::of_share),
            Some(Err(no_share)) => Some(no_share),
            None => None,
        };
        merged(part, self.whole.each_word(at.spot, terms, visit))
    }
}

impl<S: Plain<Rule: Divisible>> LocalStore for Partition<S> {
    /// The part alone, or the whole and its part.
    fn clear(&self, at: Side) -> bool {
        let part = self.part_cell(at.spot).reset();
        if at.has_part { part } else { self.whole.clear(at.spot) }
    }

    fn each_cleared(&self, at: Side, visit: &mut Visitor<'_>) -> Option<Refusal> {
        let terms = Terms { cost: 1, rule: None };
        let part = visit.visit(&Asked { cell: self.part_cell(at.spot), terms, is_part: true });
        if at.has_part { part } else { merged(part, self.whole.each_word(at.spot, terms, visit)) }
    }

    fn has_word(&self, at: Side) -> bool {
        self.whole.has_word(at.spot)
    }

    fn force(
        &self,
        at: Side,
        rule: Option<S::Rule>,
        change: impl Fn(S::Rule, u64, &dyn Fn() -> u64) -> u64,
    ) -> Result<(), Refusal> {
        if !at.has_part {
            return self.whole.force(at.spot, rule, change);
        }
        let rule = self.for_part(Terms { cost: 1, rule })?.rule;
        self.part_cell(at.spot).set(rule, change).map_err(|full| Refusal::from(full).of_share())
    }
}

impl<K, R: Divisible, C: Clock, H: KeyHasher, M: Memory> HasKeys for Partition<KeyedStore<K, R, C, H, M>> {
    type Key = K;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn address(&self, side: Side, key: &impl Key<K>) -> Side {
        Side { spot: self.whole.address(side.spot, key), ..side }
    }
}

impl<K, R: Divisible, C: Clock, H: KeyHasher, M: Memory> Partition<KeyedStore<K, R, C, H, M>> {
    /// The whole's [`live_keys`](KeyedStore::live_keys).
    ///
    /// ```
    /// # use catraca::*;
    /// let queues = Keyed::<u64, _>::new(InFlight::new(200), 1_000).partition(Share::percent(10));
    /// let _reply = queues.part().key(7).try_acquire()?;
    /// assert_eq!(queues.live_keys(), 1);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn live_keys(&self) -> usize {
        self.whole.live_keys()
    }

    /// Resets every key, in the part and in the whole.
    ///
    /// ```
    /// # use catraca::*;
    /// let routes = Keyed::<u64, _>::new(FixedWindow::new(Rate::per_hour(20)), 1_000).partition(Share::percent(10));
    /// routes.part().key(7).try_acquire()?;
    /// routes.reset_all();
    /// assert_eq!(routes.part().key(7).remaining(), 2);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn reset_all(&self) {
        self.part.reset_all(self.whole.parts().1);
        self.whole.reset_all();
    }
}

impl<S: Plain + fmt::Debug> fmt::Debug for Partition<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition")
            .field("whole", &self.whole)
            .field("share", &self.share)
            .finish_non_exhaustive()
    }
}
