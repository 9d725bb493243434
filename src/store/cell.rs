use super::{Found, Full, Store, Words};
use crate::clock::Reading;
use crate::cpu::pause;
use crate::rule::Arithmetic;

/// Runs a slow path out of line. The closure copies what it needs only when it is taken, which lets the
/// fast path around it keep everything in registers.
#[cold]
#[inline(never)]
pub(crate) fn rarely<T>(path: impl FnOnce() -> T) -> T {
    path()
}

/// One word of a store, with the compare-and-swap loop that changes it.
///
/// A `step` maps the word to its next value and a result. It may run more than once, and a step that
/// leaves the word as it is writes nothing.
#[derive(Debug)]
pub(crate) struct Cell<'a, S: Store + ?Sized> {
    pub(crate) words: &'a S::Words,
    pub(crate) clock: &'a S::Clock,
    pub(crate) hash: u64,
}

impl<S: Store + ?Sized> Clone for Cell<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Store + ?Sized> Copy for Cell<'_, S> {}

impl<'a, S: Store + ?Sized> Cell<'a, S> {
    #[inline]
    pub(crate) fn new(store: &'a S, words: &'a S::Words, hash: u64) -> Self {
        Self { words, clock: store.clock(), hash }
    }

    #[inline(always)]
    pub(crate) fn load(self) -> Option<Found> {
        self.words.load(self.hash)
    }

    #[inline(always)]
    pub(crate) fn swap(self, found: Found, next: u64) -> Result<(), Option<Found>> {
        if next == found.word { Ok(()) } else { self.words.swap(self.hash, found, next) }
    }

    /// Steps the word, if the key has one.
    #[inline(always)]
    pub(crate) fn update<T>(self, mut step: impl FnMut(u64) -> (u64, T)) -> Option<T> {
        let found = self.load()?;
        let (next, result) = step(found.word);
        match self.swap(found, next) {
            Ok(()) => Some(result),
            Err(_) => rarely(move || {
                pause();
                self.insist(step)
            }),
        }
    }

    /// Steps the word until it holds, with no pause: a lost compare-and-swap leaves the cache line here,
    /// so the very next try is the one most likely to win.
    fn insist<T>(self, mut step: impl FnMut(u64) -> (u64, T)) -> Option<T> {
        let mut found = self.load()?;
        loop {
            let (next, result) = step(found.word);
            match self.swap(found, next) {
                Ok(()) => return Some(result),
                Err(newer) => found = newer.or_else(|| self.load())?,
            }
        }
    }

    /// Steps the word, first giving the key a slot if it has none.
    pub(crate) fn upsert<T>(self, mut step: impl FnMut(u64) -> (u64, T)) -> Result<T, Full> {
        loop {
            if let Some(result) = self.insist(&mut step) {
                return Ok(result);
            }
            match self.words.insert(self.hash, self.idle_test(), |resets| step(S::Rule::fresh(resets)))? {
                Some(result) => return Ok(result),
                None => pause(),
            }
        }
    }

    pub(crate) fn has_room(self) -> bool {
        self.words.has_room(self.hash, self.idle_test())
    }

    fn idle_test(self) -> impl FnMut(u64) -> bool {
        let mut now = Reading::default();
        move |word| S::Rule::is_idle(word, now.of(self.clock))
    }

    /// Resets the word, and tells whether that ended a live state.
    pub(crate) fn reset(self) -> bool {
        self.words.count_reset();
        let mut is_idle = self.idle_test();
        let ended = self.update(|word| {
            let next = S::Rule::reset(word);
            (next, !is_idle(word) && is_idle(next))
        });
        ended == Some(true)
    }

    /// Gives a charge back with `step`, and wakes a waiter if one had marked the word.
    #[inline(always)]
    pub(crate) fn release(self, step: impl Fn(u64) -> u64) {
        let _watched = self.update(move |word| (step(word), word & S::Rule::WATCH != 0));
        #[cfg(feature = "std")]
        if _watched == Some(true) {
            self.line().wake_first();
        }
    }

    #[cfg(feature = "std")]
    pub(crate) fn line(self) -> super::lines::Line {
        super::lines::Line::new(core::ptr::from_ref(self.words).addr(), self.hash)
    }
}
