//! Rules from a configuration file. Each is checked as it loads, and an unknown field is an error.

use core::fmt;
use core::time::Duration;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::rate::parse_span;
use crate::{Breaker, Budget, FixedWindow, Gcra, InFlight, ParseRateError, Rate, Share};

/// Reads a string with this parser, expecting what the text describes.
struct Text<T>(fn(&str) -> Result<T, ParseRateError>, &'static str);

impl<T> Visitor<'_> for Text<T> {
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

fn span<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    from.deserialize_str(Text(parse_span, "a length of time, such as \"30s\""))
}

macro_rules! loads {
    ($rule:ident { $($(#[$option:meta])? $field:ident: $type:ty),+ } => $build:expr) => {
        impl<'de> Deserialize<'de> for $rule {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                #[derive(Deserialize)]
                #[serde(deny_unknown_fields)]
                struct $rule {
                    $($(#[$option])? $field: $type),+
                }

                let $rule { $($field),+ } = $rule::deserialize(from)?;
                $build.map_err(de::Error::custom)
            }
        }
    };
}

loads!(Gcra { rate: Rate, burst: u64 } => Self::try_new(rate, burst));
loads!(FixedWindow { rate: Rate, #[serde(default)] aligned: bool } =>
    Self::try_new(rate).map(|rule| if aligned { rule.aligned() } else { rule }));
loads!(InFlight { slots: u64 } => Self::try_new(slots));
loads!(Breaker { failures: u64, #[serde(deserialize_with = "span")] pause: Duration } =>
    Self::try_new(failures, pause));
loads!(Budget { limit: u64 } => Self::try_new(limit));
loads!(Share { percent: u64 } => Self::try_percent(percent));
