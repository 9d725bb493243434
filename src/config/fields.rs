//! The fields of a rule. In a format that people write, each may be text, as an environment variable always is.

use core::fmt;
use core::time::Duration;

use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::rate::{Rate, in_one_unit, parse_count, parse_span};

/// Reads a string with this parser, expecting what the text describes.
pub(super) struct Text<T, E>(pub(super) fn(&str) -> Result<T, E>, pub(super) &'static str);

impl<T, Cause: fmt::Display> Visitor<'_> for Text<T, Cause> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.1)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Text(str::parse, "a rate, such as \"64/s\""))
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

pub(super) struct Span(pub(super) Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Text(parse_span, "a length of time, such as \"30s\"")).map(Self)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (many, unit) = in_one_unit(self.0);
        to.collect_str(&format_args!("{many}{unit}"))
    }
}

#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Count(pub(super) u64);

struct CountVisitor;

impl Visitor<'_> for CountVisitor {
    type Value = Count;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<Count, E> {
        Ok(Count(count))
    }

    fn visit_i64<E: de::Error>(self, count: i64) -> Result<Count, E> {
        count.try_into().map(Count).map_err(|_| E::invalid_value(Unexpected::Signed(count), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Count, E> {
        parse_count(text).map(Count).map_err(E::custom)
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            from.deserialize_any(CountVisitor)
        } else {
            from.deserialize_u64(CountVisitor)
        }
    }
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct Flag(pub(super) bool);

struct FlagVisitor;

impl Visitor<'_> for FlagVisitor {
    type Value = Flag;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true or false")
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Flag, E> {
        Ok(Flag(flag))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Flag, E> {
        let is = |words: [&str; 4]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
        match (is(["true", "yes", "on", "1"]), is(["false", "no", "off", "0"])) {
            (false, false) => Err(E::invalid_value(Unexpected::Str(text), &self)),
            (flag, _) => Ok(Flag(flag)),
        }
    }
}

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            from.deserialize_any(FlagVisitor)
        } else {
            from.deserialize_bool(FlagVisitor)
        }
    }
}
