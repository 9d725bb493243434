//! Rates as people type them.

use std::time::Duration;

use catraca::Rate;

use super::figures::{DAY, MS};
use super::input::Input;

const UNITS: [(&str, u64); 7] = [
    ("ns nanosecond nanoseconds", 1),
    ("us µs microseconds", 1_000),
    ("ms msec millisecond", MS),
    ("s sec secs second seconds", 1_000 * MS),
    ("min mins minute minutes", 60_000 * MS),
    ("h hr hour hours", 3_600_000 * MS),
    ("d day days", DAY),
];

pub fn rate(bytes: &[u8]) {
    let mut input = Input::new(bytes);
    let (count, many, (names, unit)) = (input.figure(u64::MAX), input.figure(1 << 32), input.pick(&UNITS));
    let words = [
        count.to_string(),
        input.pick(&["", "r", "req", "requests", "calls", "messages"]).into(),
        input.pick(&["/", "per", "every", "in"]).into(),
        if many == 1 && input.one_in(2) { String::new() } else { many.to_string() },
        input.pick(&names.split(' ').collect::<Vec<_>>()).into(),
        String::new(),
    ];
    let mut text = String::new();
    for word in words {
        text += input.pick(&["", " ", "  ", "\t", "\u{a0}"]);
        text.extend(word.chars().map(|c| if input.one_in(3) { c.to_ascii_uppercase() } else { c }));
    }
    assert_eq!(
        text.parse(),
        Ok(Rate::new(count, Duration::from_nanos(unit) * (many - 1) as u32 + Duration::from_nanos(unit)))
    );

    // Any other text that is accepted has a multiple of the count that it starts with, and survives being shown.
    let text = String::from_utf8_lossy(bytes);
    if let Ok(rate) = text.parse::<Rate>() {
        let digits = text.trim_start_matches('\u{feff}').trim().chars();
        let digits = digits.take_while(|c| c.is_ascii_digit() || *c == '_').filter(|c| *c != '_');
        let number: u128 = digits.collect::<String>().parse().unwrap();
        let powers = if text.contains(['k', 'K', 'b', 'B']) { 0..5 } else { 0..1 };
        let mut multiples = powers.flat_map(|power| [1_000_u128.pow(power), 1_024_u128.pow(power)]);
        assert!(multiples.any(|multiple| number * multiple == rate.count().into()));
        assert!(!text.contains(['.', ',', '-']));
        assert_eq!(rate.to_string().parse(), Ok(rate));
    }
}
