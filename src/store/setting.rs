//! A store's rule, which can be replaced while decisions read it.
//!
//! A rule is wider than an atomic, so there are two copies. A change writes the one that is not in force and
//! then moves the version. A reader checks afterwards that its copy was not written meanwhile, which can only
//! be so if a change has completed. So a reader never waits for a writer, even one that it has interrupted.

use super::ring::Ring;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, Flag, IS_MICROCONTROLLER, fence};
use crate::rule::Rule;

// A change takes the version from a multiple of `STEP` to the next, through these two.
/// The next rule's copy is being written.
const WRITING: u64 = 1;
/// The next rule is in force, and some words may still be as the last one left them.
const CARRYING: u64 = 3;
const STEP: u64 = 4;

/// Whether any store's rule has been replaced, on a microcontroller. If a program never does that, the linker sees that
/// this stays false, and leaves out the kilobytes that carry words over.
///
/// It is read and written in a critical section, as the version is.
static HAS_ANY_CHANGED: Flag = Flag::new(false);

#[inline]
fn may_have_changed() -> bool {
    !IS_MICROCONTROLLER || HAS_ANY_CHANGED.load(Relaxed)
}

// In this order, what a decision reads is together.
#[repr(C)]
pub(super) struct Setting<R: Rule> {
    version: AtomicU64,
    /// The rule that the store was made with. A `const fn` cannot turn any rule into figures, and a store that is
    /// never changed reads this one with no atomic.
    pub(super) first: R,
    /// The rule after an even number of changes, and after an odd one.
    copies: [R::Kept; 2],
}

/// Why a rule cannot be replaced yet.
pub(super) enum Busy {
    Writing,
    Carrying,
}

impl<R: Rule> Setting<R> {
    pub(super) const fn new(first: R) -> Self {
        Self { version: AtomicU64::new(0), first, copies: [R::Kept::EMPTY; 2] }
    }

    /// How many times the rule has been replaced. Pairs with the store in `replace`.
    #[inline]
    pub(super) fn changes(&self) -> u64 {
        if !may_have_changed() {
            return 0;
        }
        (self.version.load(Acquire) + STEP - CARRYING) / STEP
    }

    /// Whether `first` is in force.
    #[inline]
    pub(super) fn is_unchanged(&self) -> bool {
        !may_have_changed() || self.version.load(Acquire) < CARRYING
    }

    /// The rule after so many changes, unless its copy has been taken for a later one.
    #[inline]
    pub(super) fn rule_after(&self, changes: u64) -> Option<R> {
        self.rule_if(changes, || changes == 0 || self.version.load(Acquire) <= (changes + 1) * STEP)
    }

    /// The rule after so many changes, if there has been no more since they were counted.
    #[inline]
    pub(super) fn rule_in_force(&self, changes: u64) -> Option<R> {
        self.rule_if(changes, || self.changes() == changes)
    }

    /// Reads the rule after so many changes, and then asks whether its copy has held.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn rule_if(&self, changes: u64, has_held: impl FnOnce() -> bool) -> Option<R> {
        if changes == 0 {
            return has_held().then_some(self.first);
        }
        let copy = self.copies[changes as usize % 2].cells();
        let figures = core::array::from_fn(|at| copy.get(at).map_or(0, |figure| figure.load(Relaxed)));
        // Pairs with the fence in `replace`: whoever read a newer figure also reads the newer version.
        fence(Acquire);
        has_held().then(|| R::from_figures(figures))
    }

    /// The rule in force, and how many changes led to it.
    #[inline]
    pub(super) fn current(&self) -> (R, u64) {
        loop {
            let changes = self.changes();
            if let Some(rule) = self.rule_after(changes) {
                return (rule, changes);
            }
        }
    }

    /// Puts `rule` in force, unless it is already. The caller then carries the words over, and calls `carried`.
    pub(super) fn replace(&self, rule: R) -> Result<(), Busy> {
        if IS_MICROCONTROLLER {
            HAS_ANY_CHANGED.store(true, Relaxed);
        }
        let version = loop {
            let version = self.version.load(Acquire);
            match version % STEP {
                WRITING => return Err(Busy::Writing),
                CARRYING => return Err(Busy::Carrying),
                _ if self.rule_after(version / STEP) == Some(rule) => return Ok(()),
                _ => {}
            }
            if self.version.compare_exchange(version, version + WRITING, AcqRel, Relaxed).is_ok() {
                break version;
            }
        };
        fence(Release);
        let copy = self.copies[(version / STEP + 1) as usize % 2].cells();
        copy.iter().zip(rule.to_figures()).for_each(|(atomic, figure)| atomic.store(figure, Relaxed));
        self.version.store(version + CARRYING, Release);
        Ok(())
    }

    /// The number of the change whose words are being carried over, if there is one.
    pub(super) fn carrying(&self) -> Option<u64> {
        let version = self.version.load(Acquire);
        (version % STEP == CARRYING).then_some(version / STEP + 1)
    }

    /// Notes that every word has been carried over this change, which frees the copy of the rule before it.
    pub(super) fn carried(&self, change: u64) {
        let _ = self.version.compare_exchange((change - 1) * STEP + CARRYING, change * STEP, AcqRel, Relaxed);
    }
}
