//! `Retry-After` headers, against a calendar counted by hand.

use std::time::Duration;

use catraca::parse_retry_after;

use super::input::Input;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const DAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

pub fn retry_after(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let now = Duration::from_secs(input.between(0, 1 << 32));
    let (year, month) = (input.between(1970, 2068), input.between(0, 11) as usize);
    let lengths =
        |year: u64| [31, 28 + u64::from(year.is_multiple_of(4)), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let day = input.between(1, lengths(year)[month]);
    let days =
        (1970..year).flat_map(lengths).chain(lengths(year).into_iter().take(month)).sum::<u64>() + day - 1;
    let second = input.between(0, 86_399);
    let time = format!("{:02}:{:02}:{:02}", second / 3_600, second / 60 % 60, second % 60);
    let (name, month) = (DAYS[days as usize % 7], MONTHS[month]);
    let date = match input.between(0, 2) {
        0 => format!("{}, {day:02} {month} {year} {time} GMT", &name[..3]),
        1 => format!("{name}, {day:02}-{month}-{:02} {time} GMT", year % 100),
        _ => format!("{} {month} {day:2} {time} {year}", &name[..3]),
    };
    let date = if input.one_in(3) { format!(" {} ", date.to_lowercase()) } else { date };
    let expected = Duration::from_secs(days * 86_400 + second).saturating_sub(now);
    assert_eq!(parse_retry_after(&date, now), Some(expected), "{date}");

    let (secs, millis) = (input.figure(1 << 60) - 1, input.figure(1_000) - 1);
    let expected = Duration::from_secs(secs + u64::from(millis > 0));
    assert_eq!(parse_retry_after(format!("{secs}.{millis:03}"), now), Some(expected));

    // Any other text that is accepted is a date, or a number that the wait is not less than.
    if let Some(wait) = parse_retry_after(bytes, now) {
        let text = str::from_utf8(bytes).unwrap().trim();
        assert!(text.contains(':') || wait.as_secs_f64() >= text.parse::<f64>().unwrap().min(1e19), "{text}");
    }
}
