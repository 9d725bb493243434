//! Rules from a configuration file.

use catraca::*;

use crate::HOUR;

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
        (error::<Share>("percent = 101"), "above 100"),
    ] {
        assert!(error.contains(words), "{error}");
    }
}
