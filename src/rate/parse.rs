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

/// What a count may be of, each with or without an `s`. It is a list and not any word, since `million` is a word.
const NOUNS: [&str; 26] = [
    "request",
    "req",
    "call",
    "message",
    "msg",
    "token",
    "operation",
    "op",
    "queries",
    "query",
    "event",
    "item",
    "unit",
    "email",
    "attempt",
    "connection",
    "packet",
    "job",
    "write",
    "read",
    "hit",
    "time",
    "send",
    "login",
    "transaction",
    "byte",
];

/// What may come before `B`.
const MULTIPLES: [(&str, u64); 13] = [
    ("kilo", 1_000),
    ("mega", 1_000_000),
    ("giga", 1_000_000_000),
    ("tera", 1_000_000_000_000),
    ("ki", 1 << 10),
    ("mi", 1 << 20),
    ("gi", 1 << 30),
    ("ti", 1 << 40),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("t", 1_000_000_000_000),
    ("", 1),
];

const SEPARATORS: [&str; 7] = ["/", "per", "every", "each", "in", "an", "a"];

/// Text that is not one clear rate. The message says why, and what to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseRateError(&'static str);

const TOO_LONG: ParseRateError = ParseRateError("the text is longer than 256 bytes");
const NO_COUNT: ParseRateError = ParseRateError("a rate starts with a whole count, as in `64/s`");
const NO_PERIOD: ParseRateError = ParseRateError("the count needs `/` or `per` and a period, as in `64/s`");
const NOUN: ParseRateError =
    ParseRateError("the word after the count is not a known one, such as `requests` or `MiB`: leave it out");
const BITS: ParseRateError = ParseRateError(
    "`bit`, `bps` and a small `b` mean bits, and a limit on data counts bytes: divide by 8, and write `MB` or `MiB`",
);
const BARE_MULTIPLE: ParseRateError = ParseRateError(
    "`M`, `G` or `T` alone is ambiguous, since it may be a power of 1,000 or of 1,024: write `MB`, `MiB`, or the \
     whole number",
);
const LIST: ParseRateError = ParseRateError(
    "this is a list of rates, and a rule has one: make a limit of each, and join them with `all`",
);
const ORDER: ParseRateError =
    ParseRateError("the units of time must go from larger to smaller, as in `1h30m`");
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
        let count = text.count()?;
        if text.is(&["rps", "qps", "tps"]) {
            return Ok(Self::per_second(count));
        }
        if text.is(&["rpm"]) {
            return Ok(Self::per_minute(count));
        }
        let is_nginx = !text.skip_noun() && text.skip(&["r"]).is_some();
        let has_period = text.0.contains('/') || text.0.split_whitespace().count() > 2;
        text.skip(&SEPARATORS).ok_or(if has_period { NOUN } else { NO_PERIOD })?;
        // nginx's `r/m` has no months.
        if is_nginx && text.is(&["m"]) {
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

/// A count alone, such as `64` or `16 KiB`.
#[cfg(feature = "serde")]
pub(crate) fn parse_count(text: &str) -> Result<u64, ParseRateError> {
    const NOT_WHOLE: ParseRateError = ParseRateError("the figure must be a whole number, such as `64`");
    let mut text = Cursor::new(text)?;
    let count = text.count().map_err(|error| if error == NO_COUNT { NOT_WHOLE } else { error })?;
    text.skip_noun();
    if text.0.is_empty() { Ok(count) } else { Err(NOT_WHOLE) }
}

/// The text still to read, with no space at either end.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Result<Self, ParseRateError> {
        if text.len() > MAX_BYTES {
            Err(TOO_LONG)
        } else {
            Ok(Self(text.trim_start_matches('\u{feff}').trim()))
        }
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

    fn skip_noun(&mut self) -> bool {
        self.skip(&NOUNS).inspect(|_| _ = self.skip(&["s"])).is_some()
    }

    /// Takes the letters up to the next digit, space or sign.
    fn word(&mut self) -> Self {
        let (word, rest) = self.0.split_at(self.0.find(|c: char| !c.is_alphabetic()).unwrap_or(self.0.len()));
        self.0 = rest.trim_start();
        Self(word)
    }

    /// A number, perhaps of thousands or of some size of bytes.
    fn count(&mut self) -> Result<u64, ParseRateError> {
        let number = self.number()?.ok_or(NO_COUNT)?;
        number.checked_mul(self.multiple()?.into()).and_then(|count| count.try_into().ok()).ok_or(OVERFLOW)
    }

    fn multiple(&mut self) -> Result<u64, ParseRateError> {
        for (prefix, multiple) in MULTIPLES {
            let mut rest = *self;
            if rest.skip(&[prefix]).is_none() {
                continue;
            }
            let starts_with = |words| { rest }.skip(words).is_some();
            if starts_with(&["bit", "bps"]) || (rest.0.starts_with('b') && !starts_with(&["byte"])) {
                return Err(BITS);
            }
            if rest.skip(&["bytes", "byte", "b"]).is_some() || prefix == "k" {
                *self = rest;
                return Ok(multiple);
            }
            if prefix.len() == 1 && Self(&self.0[1..]).word().0.is_empty() {
                return Err(BARE_MULTIPLE);
            }
        }
        Ok(1)
    }

    /// One length of time, or several that add up, as in `1h30m`.
    fn span(mut self) -> Result<Duration, ParseRateError> {
        let (mut many, mut nanos, mut last_unit) = (self.number()?.unwrap_or(1), 0_u128, None);
        loop {
            let word = self.word();
            if word.0 == "M" && last_unit.is_none() {
                return Err(CAPITAL_M);
            }
            let unit = word.unit()?;
            if last_unit.replace(unit).is_some_and(|last| last <= unit) {
                return Err(ORDER);
            }
            nanos = many.checked_mul(unit.into()).and_then(|more| more.checked_add(nanos)).ok_or(OVERFLOW)?;
            if self.0.is_empty() {
                let secs = u64::try_from(nanos / 1_000_000_000).map_err(|_| OVERFLOW)?;
                return Ok(Duration::new(secs, (nanos % 1_000_000_000) as u32));
            }
            if self.starts_a_rate() {
                return Err(LIST);
            }
            many = self.number()?.ok_or(UNIT)?;
        }
    }

    fn starts_a_rate(mut self) -> bool {
        let is_joined = self.skip(&[";", ",", "&", "|", "+", "and"]).is_some();
        self.count().is_ok() && (is_joined || (self.skip_noun(), self.skip(&SEPARATORS)).1.is_some())
    }

    fn unit(&self) -> Result<u64, ParseRateError> {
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
