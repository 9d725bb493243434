//! Keeps other crates from implementing a trait, or from calling a method.

#![allow(unnameable_types, reason = "a seal works because it cannot be named")]

pub trait Sealed {}

#[derive(Debug)]
pub struct Seal;
