//! Rates from text, and back.

use std::time::Duration;

use catraca::Rate;

use crate::{HOUR, MILLI, MINUTE, SECOND};

#[test]
fn the_usual_spellings_parse_and_show_in_one_form() {
    let cases: [(&[&str], Rate, &str); 14] = [
        (&["10 MiB/s", "10MIB/S", "10240 KiB per second"], Rate::per_second(10 << 20), "10485760/s"),
        (&["10MB/s", "10 megabytes a second", "10000kB/s"], Rate::per_second(10_000_000), "10000000/s"),
        (&["512 KiB/s", "524288 B/s", "524288 bytes/s"], Rate::per_second(512 << 10), "524288/s"),
        (&["10k/s", "10K rps", "10k tokens per second"], Rate::per_second(10_000), "10000/s"),
        (
            &["100 calls/min", "100 messages/min", "\u{feff}100/min", "100 times a minute"],
            Rate::per_minute(100),
            "100/min",
        ),
        (&["5/1h30m", "5 per 1 hour 30 minutes", "5/1H30M0S"], Rate::new(5, 90 * MINUTE), "5/90min"),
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
    let cases: [(&[&str], &str); 14] = [
        (&["10 Mbit/s", "10 Mb/s", "10 Mbps", "10kb/s", "8 bits/s", "1 Gibit/s"], "mean bits"),
        (&["10M/s", "10 M per second", "10m/s", "1G/s"], "alone is ambiguous"),
        (&["1 per hour; 10 per day", "1/h, 10/d", "1/h 10/d", "1/s and 5 calls/min", "1/h\n10/d"], "list"),
        (&["10 million/s", "2 dozen per second", "10 kilos/s"], "not a known one"),
        (&["1/30m1h", "1/1s1s"], "larger to smaller"),
        (&["2.000/10s", "1,5/s", "1.5/s", ".5/s", "10/1.5s", "1 ,5/s"], "thousands"),
        (&["5/M", "5/2M", "5 per M"], "minute or a month"),
        (&["5/month", "5 per YEAR"], "length varies"),
        (&["2 000/s"], "space"),
        (&["", "/s", "-1/s", "fast", "٣/s"], "starts with"),
        (&["64", "64 s", "64k", "64 min"], "needs `/`"),
        (&["64/", "64/10", "64/s extra", "64/fortnight", "64/é", "1/1h30"], "unit"),
        (&["18446744073709551616/s", "1/99999999999999999999d", "99999999 TiB/s"], "too large"),
        (&[&long], "256 bytes"),
    ];
    for (texts, words) in cases {
        for text in texts {
            let error = text.parse::<Rate>().unwrap_err().to_string();
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
