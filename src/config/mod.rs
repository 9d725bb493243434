//! Rules in a configuration file. Each is checked as it loads, and an unknown field is an error.

mod breakers;
#[cfg(feature = "calendar")]
mod cycle;
mod fields;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::config_error::ConfigError;
use crate::rate::Rate;
use crate::rule::{Adaptive, Budget, FixedWindow, Gcra, InFlight, SlidingWindow};
use crate::share::Share;
use fields::{Count, Flag};

#[derive(Deserialize, Serialize)]
#[serde(rename = "Gcra", deny_unknown_fields)]
struct GcraForm {
    rate: Rate,
    burst: Count,
    #[serde(default)]
    at_most: Flag,
}

impl<'de> Deserialize<'de> for Gcra {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let GcraForm { rate, burst, at_most } = Deserialize::deserialize(from)?;
        let loaded = if at_most.0 { Self::try_at_most(rate, burst.0) } else { Self::try_new(rate, burst.0) };
        loaded.map_err(de::Error::custom)
    }
}

impl Serialize for Gcra {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        GcraForm {
            rate: self.limit().unwrap_or(self.rate()),
            burst: Count(self.burst()),
            at_most: Flag(self.limit().is_some()),
        }
        .serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "FixedWindow", deny_unknown_fields)]
struct FixedWindowForm {
    rate: Rate,
    #[serde(default)]
    aligned: Flag,
}

impl<'de> Deserialize<'de> for FixedWindow {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let FixedWindowForm { rate, aligned } = Deserialize::deserialize(from)?;
        Self::try_new(rate)
            .map(|rule| if aligned.0 { rule.aligned() } else { rule })
            .map_err(de::Error::custom)
    }
}

impl Serialize for FixedWindow {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        FixedWindowForm { rate: self.rate(), aligned: Flag(self.aligned) }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "SlidingWindow", deny_unknown_fields)]
struct SlidingWindowForm {
    rate: Rate,
}

impl<'de> Deserialize<'de> for SlidingWindow {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let SlidingWindowForm { rate } = Deserialize::deserialize(from)?;
        Self::try_new(rate).map_err(de::Error::custom)
    }
}

impl Serialize for SlidingWindow {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        SlidingWindowForm { rate: self.rate() }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "InFlight", deny_unknown_fields)]
struct InFlightForm {
    slots: Count,
}

impl<'de> Deserialize<'de> for InFlight {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let InFlightForm { slots } = Deserialize::deserialize(from)?;
        Self::try_new(slots.0).map_err(de::Error::custom)
    }
}

impl Serialize for InFlight {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        InFlightForm { slots: Count(self.slots()) }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "Adaptive", deny_unknown_fields)]
struct AdaptiveForm {
    least: Count,
    most: Count,
}

impl<'de> Deserialize<'de> for Adaptive {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let AdaptiveForm { least, most } = Deserialize::deserialize(from)?;
        Self::try_new(least.0, most.0).map_err(de::Error::custom)
    }
}

impl Serialize for Adaptive {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        AdaptiveForm { least: Count(self.least()), most: Count(self.most()) }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "Budget", deny_unknown_fields)]
struct BudgetForm {
    limit: Count,
}

impl<'de> Deserialize<'de> for Budget {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let BudgetForm { limit } = Deserialize::deserialize(from)?;
        Self::try_new(limit.0).map_err(de::Error::custom)
    }
}

impl Serialize for Budget {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        BudgetForm { limit: Count(self.limit()) }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "Share", deny_unknown_fields)]
struct ShareForm {
    percent: Option<Count>,
    parts: Option<Count>,
    of: Option<Count>,
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let ShareForm { percent, parts, of } = Deserialize::deserialize(from)?;
        let loaded = match (percent, parts, of) {
            (Some(percent), None, None) => Self::try_percent(percent.0),
            (None, Some(parts), Some(of)) => Self::try_new(parts.0, of.0),
            _ => Err(ConfigError("a share has either `percent`, or `parts` and `of`")),
        };
        loaded.map_err(de::Error::custom)
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let is_percent = self.of == 100;
        ShareForm {
            percent: is_percent.then_some(Count(self.parts)),
            parts: (!is_percent).then_some(Count(self.parts)),
            of: (!is_percent).then_some(Count(self.of)),
        }
        .serialize(to)
    }
}
