//! The form of a cycle.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::fields::{Count, Text};
use crate::rule::Cycle;

#[derive(Deserialize, Serialize)]
#[serde(rename = "Cycle", deny_unknown_fields)]
struct CycleForm {
    limit: Count,
    every: Every,
    day: Option<Count>,
    #[serde(default)]
    utc_offset: Offset,
}

#[derive(Clone, Copy)]
enum Every {
    Day,
    Month,
}

fn parse_every(text: &str) -> Result<Every, &'static str> {
    let is = |words: [&str; 2]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    match (is(["day", "daily"]), is(["month", "monthly"])) {
        (true, _) => Ok(Every::Day),
        (_, true) => Ok(Every::Month),
        _ => Err("a cycle is every \"day\" or every \"month\""),
    }
}

impl<'de> Deserialize<'de> for Every {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Text(parse_every, "\"day\" or \"month\""))
    }
}

impl Serialize for Every {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(if matches!(self, Self::Day) { "day" } else { "month" })
    }
}

/// In minutes.
#[derive(Default)]
struct Offset(i32);

/// `-03:00`, `+0530`, `UTC-3` or `Z`. The sign is required, since a bare number could be hours or minutes.
fn parse_offset(text: &str) -> Result<Offset, &'static str> {
    const FORM: &str = "a UTC offset is a sign, hours and perhaps minutes, such as \"-03:00\"";
    let text = text.trim();
    let (name, rest) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (sign, digits) = match rest
        .trim_start()
        .split_at_checked(rest.trim_start().chars().next().map_or(0, char::len_utf8))
    {
        _ if !["", "z", "utc", "gmt"].iter().any(|zone| name.eq_ignore_ascii_case(zone)) => return Err(FORM),
        Some(("", _)) if !name.is_empty() => return Ok(Offset(0)),
        Some(("+", digits)) => (1, digits.trim_start()),
        Some(("-" | "−", digits)) => (-1, digits.trim_start()),
        _ => return Err(FORM),
    };
    let (hours, minutes) = digits
        .split_once(':')
        .or(digits.split_at_checked(2).filter(|_| digits.len() == 4))
        .unwrap_or((digits, "00"));
    let number =
        |digits: &str, below| digits.parse::<u8>().ok().filter(|number| *number < below).map(i32::from);
    let minutes = number(minutes, 60).filter(|_| minutes.len() == 2);
    number(hours, 24).zip(minutes).map(|(hours, minutes)| Offset(sign * (60 * hours + minutes))).ok_or(FORM)
}

impl<'de> Deserialize<'de> for Offset {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Text(parse_offset, "a UTC offset, such as \"-03:00\""))
    }
}

impl Serialize for Offset {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (sign, minutes) = (if self.0 < 0 { '-' } else { '+' }, self.0.abs());
        to.collect_str(&format_args!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
    }
}

impl<'de> Deserialize<'de> for Cycle {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let CycleForm { limit, every, day, utc_offset } = Deserialize::deserialize(from)?;
        let rule = match (every, day) {
            (Every::Day, None) => Self::try_daily(limit.0),
            (Every::Day, Some(_)) => return Err(de::Error::custom("a daily cycle has no `day`")),
            (Every::Month, day) => {
                Self::try_monthly(limit.0, day.map_or(1, |day| day.0.try_into().unwrap_or(0)))
            }
        };
        rule.and_then(|rule| rule.try_utc_offset_minutes(utc_offset.0)).map_err(de::Error::custom)
    }
}

impl Serialize for Cycle {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        CycleForm {
            limit: Count(self.limit()),
            every: self.day().map_or(Every::Day, |_| Every::Month),
            day: self.day().map(|day| Count(day.into())),
            utc_offset: Offset(self.offset_minutes()),
        }
        .serialize(to)
    }
}
