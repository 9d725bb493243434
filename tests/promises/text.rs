//! Rates from text, and back.

use std::time::Duration;

use catraca::Rate;

use crate::{HOUR, MILLI, SECOND};

#[test]
fn the_usual_spellings_parse_and_show_in_one_form() {
    let cases: [(&[&str], Rate, &str); 8] = [
        (
            &["64/s", " 64 / S ", "64 per second", "64rps", "64 req/sec", "64/1s", "64r/s"],
            Rate::per_second(64),
            "64/s",
        ),
        (
            &["120/min", "120 PER MINUTE", "120r/m", "120R/M", "120/m", "120 RPM", "120 a minute"],
            Rate::per_minute(120),
            "120/min",
        ),
        (
            &["2000/10s", "2_000 in 10 seconds", "2000 requests every 10 s"],
            Rate::new(2_000, 10 * SECOND),
            "2000/10s",
        ),
        (&["5 an hour", "5/60min"], Rate::per_hour(5), "5/h"),
        (&["1/week", "1/7d"], Rate::new(1, 168 * HOUR), "1/7d"),
        (&["3/1500MS"], Rate::new(3, 1_500 * MILLI), "3/1500ms"),
        (&["0/s"], Rate::per_second(0), "0/s"),
        (&["5/0min"], Rate::new(5, Duration::ZERO), "5/0s"),
    ];
    for (spellings, rate, shown) in cases {
        spellings.iter().for_each(|text| assert_eq!(text.parse(), Ok(rate), "{text}"));
        assert_eq!(rate.to_string(), shown);
    }
    let longest = Rate::new(u64::MAX, Duration::MAX);
    assert_eq!(longest.to_string().parse(), Ok(longest));
}

#[test]
fn what_is_unclear_is_an_error_that_says_why() {
    let long = "1".repeat(257);
    let cases: [(&[&str], &str); 9] = [
        (&["2.000/10s", "1,5/s", "1.5/s", ".5/s", "10/1.5s", "1 ,5/s"], "thousands"),
        (&["5/M", "5/2M", "5 per M"], "minute or a month"),
        (&["5/month", "5 per YEAR"], "length varies"),
        (&["2 000/s"], "space"),
        (&["", "/s", "-1/s", "fast", "٣/s"], "starts with"),
        (&["64", "64 s", "64k/s"], "needs `/`"),
        (&["64/", "64/10", "64/s extra", "64/fortnight", "64/é"], "unit"),
        (&["18446744073709551616/s", "1/99999999999999999999d"], "too large"),
        (&[&long], "256 bytes"),
    ];
    for (texts, words) in cases {
        for text in texts {
            let error = text.parse::<Rate>().unwrap_err().to_string();
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
