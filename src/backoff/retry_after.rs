use core::time::Duration;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::fmt::strtime;

/// A date after the day's name, and before its zone. A year of two digits comes first, since `%Y` would read it too.
const DATES: [&str; 5] =
    ["%d %b %y %H:%M:%S", "%d-%b-%y %H:%M:%S", "%d %b %Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%b %e %H:%M:%S %Y"];

/// The wait that a `Retry-After` header asks for: seconds, or an HTTP date in any form of RFC 9110,
/// with a year of two digits or four, in GMT, UTC or at an offset. `now` is the time since the Unix epoch.
///
/// A fraction of a second rounds up, and a date that has passed is no wait. Anything else, and a header
/// longer than 256 bytes, is `None`, which leaves a [`Backoff`](crate::Backoff) to its own wait.
///
/// ```
/// use catraca::parse_retry_after;
/// use core::time::Duration;
///
/// let now = Duration::from_secs(784_111_717);
/// assert_eq!(parse_retry_after("120", now), Some(Duration::from_secs(120)));
/// assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT", now), Some(Duration::from_secs(60)));
/// assert_eq!(parse_retry_after("soon", now), None);
/// ```
pub fn parse_retry_after(header: impl AsRef<[u8]>, now: Duration) -> Option<Duration> {
    let header = Some(header.as_ref()).filter(|header| header.len() <= 256)?;
    let text = str::from_utf8(header).ok()?.trim();
    seconds(text).or_else(|| since_epoch(text).map(|then| then.saturating_sub(now)))
}

fn seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    let round_up = fraction.bytes().any(|digit| digit != b'0');
    // A number too long for 64 bits still means "not soon".
    let secs = whole.parse().unwrap_or(u64::MAX).saturating_add(round_up.into());
    (is_number(whole) && is_number(fraction)).then_some(Duration::from_secs(secs))
}

fn since_epoch(text: &str) -> Option<Duration> {
    let mut upper: heapless::String<256> = text.try_into().ok()?;
    upper.make_ascii_uppercase();
    // The day's name says nothing that the date does not, and a wrong one is no reason to retry early.
    let has_name = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"].iter().any(|day| upper.starts_with(day));
    let text = if has_name { upper.split_once([',', ' '])?.1.trim_start() } else { &upper };
    let (text, east) = match text.rsplit_once(' ')? {
        (text, "GMT" | "UTC" | "UT" | "Z") => (text, 0),
        (text, zone) if zone.starts_with(['+', '-']) => {
            let offset =
                ["%z", "%:z"].into_iter().find_map(|form| strtime::parse(form, zone).ok()?.offset())?;
            (text, offset.seconds())
        }
        _ => (text, 0),
    };
    let parse = |form| strtime::parse(form, text.trim_end()).and_then(|fields| fields.to_datetime()).ok();
    let then: DateTime = DATES.into_iter().find_map(parse)?;
    let since = then.duration_since(date(1970, 1, 1).into()) - SignedDuration::from_secs(east.into());
    Some(since.try_into().unwrap_or_default())
}
