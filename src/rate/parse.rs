use core::fmt;
use core::str::FromStr;
use core::time::Duration;

use super::{Rate, UNITS};

const MAX_BYTES: usize = 256;

/// Other spellings of each of `UNITS`, in its order.
const SPELLINGS: [&[&str]; 7] = [
    &["day", "days"],
    &["hr", "hrs", "hour", "hours"],
    &["m", "mins", "minute", "minutes"],
    &["sec", "secs", "second", "seconds"],
    &["msec", "msecs", "millisecond", "milliseconds"],
    &["µs", "μs", "microsecond", "microseconds"],
    &["nanosecond", "nanoseconds"],
];

/// Text that is not one clear rate. The message says why, and what to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseRateError(&'static str);

const TOO_LONG: ParseRateError = ParseRateError("the text is longer than 256 bytes");
const NO_COUNT: ParseRateError = ParseRateError("a rate starts with a whole count, as in `64/s`");
const NO_PERIOD: ParseRateError = ParseRateError("the count needs `/` or `per` and a period, as in `64/s`");
const SEPARATOR: ParseRateError = ParseRateError(
    "a `.` or `,` in a number is ambiguous, since it marks thousands in some countries and a fraction in \
     others: write whole numbers, as in `2000/10s` or `3/2s`",
);
const SPLIT: ParseRateError = ParseRateError("a number has a space in it: write `2000` or `2_000`");
const OVERFLOW: ParseRateError = ParseRateError("a number is too large");
const CAPITAL_M: ParseRateError =
    ParseRateError("`M` is ambiguous, since it may be a minute or a month: write `min`, or days as in `30d`");
const CALENDAR: ParseRateError =
    ParseRateError("a month or a year is ambiguous, since its length varies: write days, as in `30d`");
const UNIT: ParseRateError =
    ParseRateError("the unit of time is missing or unknown: write one of ns, us, ms, s, min, h, d");

impl fmt::Display for ParseRateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for ParseRateError {}

impl FromStr for Rate {
    type Err = ParseRateError;

    fn from_str(text: &str) -> Result<Self, ParseRateError> {
        let mut text = Cursor::new(text)?;
        let count = u64::try_from(text.number()?.ok_or(NO_COUNT)?).map_err(|_| OVERFLOW)?;
        if text.is(&["rps", "qps"]) {
            return Ok(Self::per_second(count));
        }
        if text.is(&["rpm"]) {
            return Ok(Self::per_minute(count));
        }
        let noun = text.skip(&["requests", "request", "reqs", "req", "r"]);
        text.skip(&["/", "per", "every", "each", "in", "an", "a"]).ok_or(NO_PERIOD)?;
        // `r/m` is nginx's spelling, which has no months.
        if noun == Some("r") && text.is(&["m"]) {
            return Ok(Self::per_minute(count));
        }
        Ok(Self::new(count, text.span()?))
    }
}

/// A length of time alone, such as `1h` or `200 ms`.
#[cfg(feature = "serde")]
pub(crate) fn parse_span(text: &str) -> Result<Duration, ParseRateError> {
    Cursor::new(text)?.span()
}

/// The text still to read, with no space at either end.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Result<Self, ParseRateError> {
        if text.len() > MAX_BYTES { Err(TOO_LONG) } else { Ok(Self(text.trim())) }
    }

    fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.0.eq_ignore_ascii_case(word))
    }

    fn skip(&mut self, words: &[&'static str]) -> Option<&'static str> {
        let word = words
            .iter()
            .find(|word| self.0.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word)))?;
        self.0 = self.0[word.len()..].trim_start();
        Some(word)
    }

    fn number(&mut self) -> Result<Option<u128>, ParseRateError> {
        let is_digit = |c: char| c.is_ascii_digit();
        if !self.0.starts_with(is_digit) {
            return if self.0.starts_with(['.', ',']) { Err(SEPARATOR) } else { Ok(None) };
        }
        let rest = self.0.trim_start_matches(|c| is_digit(c) || c == '_');
        let mut digits = self.0[..self.0.len() - rest.len()].chars().filter_map(|c| c.to_digit(10));
        let number = digits.try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()));
        self.0 = rest.trim_start();
        match number {
            _ if self.0.starts_with(['.', ',']) => Err(SEPARATOR),
            _ if self.0.starts_with(is_digit) => Err(SPLIT),
            None => Err(OVERFLOW),
            number => Ok(number),
        }
    }

    fn span(mut self) -> Result<Duration, ParseRateError> {
        let many = self.number()?.unwrap_or(1);
        let nanos = many.checked_mul(self.unit()?.into()).ok_or(OVERFLOW)?;
        let secs = u64::try_from(nanos / 1_000_000_000).map_err(|_| OVERFLOW)?;
        Ok(Duration::new(secs, (nanos % 1_000_000_000) as u32))
    }

    fn unit(&self) -> Result<u64, ParseRateError> {
        if self.0 == "M" {
            return Err(CAPITAL_M);
        }
        if self.is(&["mo", "month", "months", "y", "yr", "year", "years"]) {
            return Err(CALENDAR);
        }
        if self.is(&["w", "week", "weeks"]) {
            return Ok(7 * UNITS[0].1);
        }
        let known =
            UNITS.iter().zip(SPELLINGS).find(|((name, _), others)| self.is(&[name]) || self.is(others));
        known.map(|((_, nanos), _)| *nanos).ok_or(UNIT)
    }
}
