use core::mem::ManuallyDrop;
use std::boxed::Box;

use crate::cpu::rarely;

/// A box that only a decision on Redis fills.
///
/// An `Option<Box<T>>` is dropped by a call that takes its address, which would make a decision on memory keep the
/// claim or the permit around it out of registers. This one is dropped by value.
#[derive(Debug)]
pub(crate) struct Boxed<T>(Option<ManuallyDrop<Box<T>>>);

impl<T> Boxed<T> {
    pub(crate) const EMPTY: Self = Self(None);

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(value: Box<T>) -> Self {
        Self(Some(ManuallyDrop::new(value)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn get(&mut self) -> Option<&mut T> {
        self.0.as_mut().map(|value| &mut ***value)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn take(&mut self) -> Option<Box<T>> {
        self.0.take().map(ManuallyDrop::into_inner)
    }
}

impl<T> Drop for Boxed<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            rarely(move || drop(ManuallyDrop::into_inner(value)));
        }
    }
}
