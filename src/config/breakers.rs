//! The forms of the breakers.

use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::fields::{Count, Span};
use crate::config_error::ConfigError;
use crate::rule::{Breaker, RatioBreaker};
use crate::share::Share;

#[derive(Deserialize, Serialize)]
#[serde(rename = "Breaker", deny_unknown_fields)]
struct BreakerForm {
    failures: Count,
    pause: Span,
    #[serde(skip_serializing_if = "Option::is_none")]
    probes: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    doubling: Option<Span>,
}

/// A binary format may know fields by their place alone, and breakers are stored in those with two. So there the
/// options share the first: `| doubling_ms: 40 | probes: 8 | failures: 16 |`.
#[derive(Deserialize, Serialize)]
#[serde(rename = "Breaker", deny_unknown_fields)]
struct BinaryBreakerForm {
    failures: u64,
    pause: Span,
}

impl From<BinaryBreakerForm> for BreakerForm {
    fn from(BinaryBreakerForm { failures: packed, pause }: BinaryBreakerForm) -> Self {
        let (probes, most_ms) = (packed >> 16 & 0xff, packed >> 24);
        Self {
            failures: Count(packed & 0xffff),
            pause,
            probes: (probes > 0).then_some(Count(probes)),
            doubling: (most_ms > 0).then_some(Span(Duration::from_millis(most_ms))),
        }
    }
}

impl<'de> Deserialize<'de> for Breaker {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let BreakerForm { failures, pause, probes, doubling } = if from.is_human_readable() {
            BreakerForm::deserialize(from)?
        } else {
            BinaryBreakerForm::deserialize(from)?.into()
        };
        Self::try_new(failures.0, pause.0)
            .and_then(|rule| probes.map_or(Ok(rule), |probes| rule.try_probes(probes.0)))
            .and_then(|rule| doubling.map_or(Ok(rule), |most| rule.try_doubling(most.0)))
            .map_err(de::Error::custom)
    }
}

impl Serialize for Breaker {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (failures, pause, probes, most) =
            (self.failures(), Span(self.pause()), self.most_probes(), self.longest_pause());
        if to.is_human_readable() {
            let form = BreakerForm {
                failures: Count(failures),
                pause,
                probes: probes.map(Count),
                doubling: most.map(Span),
            };
            return form.serialize(to);
        }
        let options = ((most.unwrap_or_default().as_millis() as u64) << 8) + probes.unwrap_or(0);
        BinaryBreakerForm { failures: (options << 16) + failures, pause }.serialize(to)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename = "RatioBreaker", deny_unknown_fields)]
struct RatioBreakerForm {
    percent: Option<Count>,
    failures: Option<Count>,
    outcomes: Count,
    pause: Span,
    probes: Option<Count>,
    doubling: Option<Span>,
}

impl<'de> Deserialize<'de> for RatioBreaker {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let RatioBreakerForm { percent, failures, outcomes, pause, probes, doubling } =
            Deserialize::deserialize(from)?;
        let share = match (percent, failures) {
            (Some(percent), None) => Share::try_percent(percent.0),
            (None, Some(failures)) => Share::try_new(failures.0, outcomes.0)
                .map_err(|_| ConfigError("the number of failures must be from 1 to the number of outcomes")),
            _ => Err(ConfigError("a ratio breaker has either `percent` or `failures`")),
        };
        share
            .and_then(|share| Self::try_new(share, outcomes.0, pause.0))
            .and_then(|rule| probes.map_or(Ok(rule), |probes| rule.try_probes(probes.0)))
            .and_then(|rule| doubling.map_or(Ok(rule), |most| rule.try_doubling(most.0)))
            .map_err(de::Error::custom)
    }
}

impl Serialize for RatioBreaker {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        RatioBreakerForm {
            percent: None,
            failures: Some(Count(self.failures())),
            outcomes: Count(self.outcomes()),
            pause: Span(self.pause()),
            probes: self.most_probes().map(Count),
            doubling: self.longest_pause().map(Span),
        }
        .serialize(to)
    }
}
