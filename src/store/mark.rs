//! How a stored word says under which of its store's rules it was written.
//!
//! Its top bit says whether that was after an odd number of changes, which tells a word that has been carried over from
//! one that is a change behind. None is further behind, since a change begins only when the last is finished.
//!
//! That bit alone would not do. A thread can stall between its load and its swap for two changes, which may leave the
//! word just as it was, and would then write one rule's units under another. So each change also adds a 52-bit offset
//! of its own, and what was stored comes back only if the word has moved by exactly the difference of two offsets. Being
//! added, the offset leaves the words in order, which is how a table ranks its idle slots.

use super::hasher::GOLDEN;
use crate::rule::{CENTURY, Carry, END_OF_TIME, Rule};

const TOP_BIT: u64 = 1 << 63;
const OFFSET_BITS: u32 = 52;
/// It leaves room for any offset, and for the two words that a table keeps for itself. Only a bucket that owes past its
/// clock's 292nd year is above it. That is stored as this, and read as owing for as long as a bucket can.
pub(super) const LAST_WORD: u64 = TOP_BIT - (1 << OFFSET_BITS) - 2;

/// What is added to a word after so many changes, and zero before the first.
#[inline]
fn mark(changes: u64) -> u64 {
    changes % 2 * TOP_BIT + (changes.wrapping_mul(GOLDEN) >> (64 - OFFSET_BITS))
}

/// Whether a store's words have a mark, after so many changes of its rule.
#[inline]
fn is_marked<R: Rule>(changes: u64) -> bool {
    R::CARRY == Carry::Once && changes > 0
}

/// A word as it is stored after so many changes.
#[inline]
pub(super) fn marked<R: Rule>(word: u64, changes: u64) -> u64 {
    if is_marked::<R>(changes) { word.min(LAST_WORD) + mark(changes) } else { word }
}

/// A stored word without its mark, and whether it has yet to be carried over the last of so many changes.
///
/// If a change has begun since the word was loaded, this may give nonsense. But then the word has been replaced, so a
/// swap of it fails.
#[inline]
pub(super) fn unmarked<R: Rule>(stored: u64, changes: u64) -> (u64, bool) {
    if !is_marked::<R>(changes) {
        return (stored, false);
    }
    match stored.wrapping_sub(mark(changes)) {
        word @ ..LAST_WORD => (word, false),
        LAST_WORD => (END_OF_TIME + CENTURY, false),
        _ => match stored.wrapping_sub(mark(changes - 1)) {
            LAST_WORD => (END_OF_TIME + CENTURY, true),
            word => (word, true),
        },
    }
}

#[test]
fn a_marked_word_reads_back_across_a_change_and_is_below_a_tables_own_words() {
    use crate::rule::Gcra;
    assert_eq!(LAST_WORD + TOP_BIT + (u64::MAX >> (64 - OFFSET_BITS)), u64::MAX - 2);
    for changes in 0..1_000 {
        // `set_rule` caps the words before the first change.
        for word in [0, 1, LAST_WORD - 1].into_iter().chain((changes > 0).then_some(END_OF_TIME + CENTURY)) {
            let read = [0, 1].map(|more| unmarked::<Gcra>(marked::<Gcra>(word, changes), changes + more));
            assert_eq!(read, [(word, false), (word, true)]);
        }
    }
}

#[test]
fn a_new_key_that_the_first_change_interrupts_does_not_take_a_marked_word_for_an_idle_one() {
    use crate::{Clock, FixedWindow, Rate, Reason, Seed, StaticKeyed};
    use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

    struct Interrupting;
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    static TABLE: StaticKeyed<u8, FixedWindow, 1, Interrupting> =
        StaticKeyed::with_clock(FixedWindow::new(Rate::per_hour(1)), Interrupting, Seed::new(1));
    impl Clock for Interrupting {
        fn now_nanos(&self) -> u64 {
            if IS_ARMED.swap(false, Relaxed) {
                TABLE.set_rule(FixedWindow::new(Rate::per_hour(2)));
            }
            0
        }
    }
    // With the offset added, a count of so many looks like none.
    let used = mark(1).wrapping_neg() % (1 << 20);
    (0..16).for_each(|key| TABLE.key(key).cost(used).charge().unwrap());
    IS_ARMED.store(true, Relaxed);
    assert_eq!(TABLE.key(16).try_acquire().unwrap_err().reason(), Reason::TableFull);
}
