//! Rules from a configuration file.

use catraca::*;

use crate::{HOUR, MINUTE};

fn error<T: serde::de::DeserializeOwned + std::fmt::Debug>(text: &str) -> String {
    toml::from_str::<T>(text).unwrap_err().to_string()
}

#[test]
fn every_rule_loads() {
    assert_eq!(toml::from_str("rate = '64/s'\nburst = 32"), Ok(Gcra::new(Rate::per_second(64), 32)));
    assert_eq!(toml::from_str("rate = '120 Per Minute'"), Ok(FixedWindow::new(Rate::per_minute(120))));
    assert_eq!(
        toml::from_str("rate = '3/d'\naligned = true"),
        Ok(FixedWindow::new(Rate::per_day(3)).aligned())
    );
    assert_eq!(toml::from_str("failures = 20\npause = '1 Hour'"), Ok(Breaker::new(20, HOUR)));
    assert_eq!(toml::from_str("limit = 0"), Ok(Budget::new(0)));
    let slots: InFlight = toml::from_str("slots = 200").unwrap();
    assert_eq!(slots.share(toml::from_str("percent = 10").unwrap()), InFlight::new(20));
    assert_eq!(toml::Value::try_from(Rate::per_hour(2)).unwrap().as_str(), Some("2/h"));
}

#[test]
fn a_bad_rule_fails_as_it_loads_and_says_why() {
    for (error, words) in [
        (error::<Gcra>("rate = '64/s'\nburst = 0"), "burst is zero"),
        (error::<Gcra>("rate = '64/s'"), "missing field `burst`"),
        (error::<Gcra>("rate = 64\nburst = 1"), "such as \"64/s\""),
        (error::<FixedWindow>("rate = '2.000/10s'"), "ambiguous"),
        (error::<FixedWindow>("rate = '1/s'\nalinged = true"), "unknown field `alinged`"),
        (error::<Breaker>("failures = 1\npause = '30'"), "unit of time"),
        (error::<Breaker>("failures = 1\npause = '1s'\nprobes = 0"), "probes is zero"),
        (error::<Share>("percent = 101"), "above 100"),
        (error::<Share>("percent = 1\nof = 3"), "either `percent`"),
        (error::<InFlight>("slots = 'many'"), "whole number"),
        (error::<InFlight>("slots = -1"), "whole number"),
        (error::<InFlight>("slots = '2.000'"), "ambiguous"),
        (error::<FixedWindow>("rate = '1/s'\naligned = 'maybe'"), "true or false"),
    ] {
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn figures_load_from_text_as_environment_variables_give_them() {
    assert_eq!(toml::from_str("rate = '64/s'\nburst = '64'"), Ok(Gcra::new(Rate::per_second(64), 64)));
    assert_eq!(
        toml::from_str("rate = '1 MiB/s'\nburst = '16 KiB'"),
        Ok(Gcra::new(Rate::per_second(1 << 20), 16 << 10))
    );
    assert_eq!(
        toml::from_str("rate = '3/d'\naligned = 'True'"),
        Ok(FixedWindow::new(Rate::per_day(3)).aligned())
    );
    assert_eq!(toml::from_str("failures = ' 20 '\npause = '1h30m'"), Ok(Breaker::new(20, 90 * MINUTE)));
    assert_eq!(toml::from_str("failures = 1\npause = '1m0s'"), Ok(Breaker::new(1, MINUTE)));
    assert_eq!(toml::from_str("limit = '10_000'"), Ok(Budget::new(10_000)));
    let slots: InFlight = toml::from_str("slots = '200'").unwrap();
    assert_eq!(slots.share(toml::from_str("percent = '10'").unwrap()), InFlight::new(20));
}

#[test]
fn every_rule_is_saved_as_it_was_written_and_loads_again() {
    fn saved<T: serde::Serialize + serde::de::DeserializeOwned>(rule: T) -> String {
        let text = toml::to_string(&rule).unwrap();
        let from_json: T = serde_json::from_str(&serde_json::to_string(&rule).unwrap()).unwrap();
        let from_bytes: T = postcard::from_bytes(postcard::to_slice(&rule, &mut [0; 99]).unwrap()).unwrap();
        for loaded in [toml::from_str(&text).unwrap(), from_json, from_bytes] {
            assert_eq!(toml::to_string(&loaded).unwrap(), text);
        }
        text.trim().replace('\n', ", ").replace('"', "'")
    }
    let polite = Gcra::at_most(Rate::per_minute(120), 20);
    assert_eq!(saved(Gcra::new(Rate::per_second(64), 64)), "rate = '64/s', burst = 64, at_most = false");
    assert_eq!(saved(polite), "rate = '120/min', burst = 20, at_most = true");
    assert_eq!(toml::from_str("rate = '120/min'\nburst = 20\nat_most = true"), Ok(polite));
    assert_eq!(saved(FixedWindow::new(Rate::per_day(3)).aligned()), "rate = '3/d', aligned = true");
    assert_eq!(saved(Breaker::new(20, HOUR)), "failures = 20, pause = '1h'");
    let gentle = Breaker::new(16_383, HOUR).probes(250).doubling(366 * 24 * HOUR);
    assert_eq!(saved(gentle), "failures = 16383, pause = '1h', probes = 250, doubling = '366d'");
    assert_eq!(
        postcard::from_bytes(b"\x14\x021h"),
        Ok(Breaker::new(20, HOUR)),
        "as it was stored with two fields"
    );
    assert_eq!(saved(Status::new(5, 2, None)), "limit = 5, remaining = 2, debt = 0");
    let flaky = RatioBreaker::new(Share::percent(50), 20, MINUTE).probes(1);
    assert_eq!(saved(flaky), "failures = 10, outcomes = 20, pause = '1min', probes = 1");
    assert_eq!(toml::from_str("percent = 50\noutcomes = '20'\npause = '60 s'\nprobes = 1"), Ok(flaky));
    assert_eq!(saved(Adaptive::new(1, 200)), "least = 1, most = 200");
    let billed = Cycle::monthly(9, 31).utc_offset_minutes(-210);
    assert_eq!(saved(billed), "limit = 9, every = 'month', day = 31, utc_offset = '-03:30'");
    assert_eq!(saved(Cycle::daily(3)), "limit = 3, every = 'day', utc_offset = '+00:00'");
    assert_eq!(saved(SlidingWindow::new(Rate::per_minute(120))), "rate = '120/min'");
    assert_eq!([saved(InFlight::new(7)), saved(Budget::new(0))], ["slots = 7", "limit = 0"]);
    assert_eq!([saved(Share::percent(10)), saved(Share::new(1, 3))], ["percent = 10", "parts = 1, of = 3"]);
}

#[test]
fn a_cycle_loads_as_people_write_it_or_says_why_not() {
    let offset =
        |text| toml::from_str::<Cycle>(&format!("limit = 1\nevery = ' Daily'\nutc_offset = '{text}'"));
    let minutes = ["-03:00", " utc - 3", "GMT−0300", "-3:00", "+05:45", "Z", "UTC"]
        .map(|text| offset(text).unwrap().offset_minutes());
    assert_eq!(minutes, [-180, -180, -180, -180, 345, 0, 0]);
    for text in ["", "180", "-180", "3", "+24", "+3:5", "+03:60", "-3.5", "America/Sao_Paulo", "BRT", "-é0"]
    {
        assert!(offset(text).unwrap_err().to_string().contains("such as \"-03:00\""), "{text}");
    }
    assert_eq!(toml::from_str("limit = '10_000'\nevery = 'MONTH'"), Ok(Cycle::monthly(10_000, 1)));
    assert!(error::<Cycle>("limit = 1\nevery = 'month'\nday = 257").contains("from 1 to 31"));
    assert!(error::<Cycle>("limit = 1\nevery = 'day'\nday = 2").contains("no `day`"));
    assert!(error::<Cycle>("limit = 1\nevery = 'week'").contains("every \"month\""));
}
