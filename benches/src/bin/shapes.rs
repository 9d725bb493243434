//! Offers the same bursty traffic to a bucket and to the two windows, and draws what each admits for `docs/rules.md`.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use catraca::*;

const SECONDS: usize = 240;
const RATE: Rate = Rate::per_minute(120);
const LEFT: usize = 20;
const PANEL: usize = 120;

/// The requests in each second: a trickle, and three floods.
fn offered(second: usize) -> usize {
    match second {
        50..70 | 110..115 | 165..215 => 40,
        _ => usize::from(second.is_multiple_of(5)),
    }
}

fn admitted(rule: impl Rule) -> Vec<usize> {
    let clock = ManualClock::new();
    let limiter = Limiter::with_clock(rule, &clock);
    let in_second = |second| {
        let passes = |at: &usize| {
            clock.set(Duration::from_secs_f64(second as f64 + *at as f64 / offered(second) as f64));
            limiter.try_acquire().is_ok()
        };
        (0..offered(second)).filter(passes).count()
    };
    (0..SECONDS).map(in_second).collect()
}

fn panel(place: usize, name: &str, admitted: &[usize]) -> String {
    let base = 50 + PANEL * (place + 1);
    let bars = |colour: &str, count: &dyn Fn(usize) -> usize| {
        let bar = |second| format!("M{} {base}v-{}", LEFT + 3 * second, 2 * count(second));
        let path: String = (0..SECONDS).filter(|second| count(*second) > 0).map(bar).collect();
        format!(r#"<path d="{path}" stroke="{colour}" stroke-width="2.4"/>"#)
    };
    let busiest = admitted.windows(60).map(|minute| minute.iter().sum::<usize>()).max().unwrap_or(0);
    let total: usize = admitted.iter().sum();
    let title =
        format!(r#"<tspan font-weight="bold">{name}</tspan>: {busiest} in the busiest 60 s, {total} in all"#);
    let title = format!(r#"<text x="{LEFT}" y="{}">{title}</text>"#, base - 90);
    [title, bars("#ddd", &offered), bars("#1b6ca8", &|second| admitted[second])].join("\n")
}

fn main() -> io::Result<()> {
    let runs = [
        ("Gcra, with a burst of 120", admitted(Gcra::new(RATE, 120))),
        ("FixedWindow", admitted(FixedWindow::new(RATE))),
        ("SlidingWindow", admitted(SlidingWindow::new(RATE))),
    ];
    let (width, bottom) = (2 * LEFT + 3 * SECONDS, 50 + PANEL * runs.len());
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {0}" width="{width}" height="{0}" font-family="sans-serif" font-size="13">"#,
            bottom + 30
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        format!(
            r#"<text x="{LEFT}" y="26" font-size="16" font-weight="bold">Three rules of 120 a minute, on the same traffic</text>"#
        ),
        format!(
            r##"<text x="{LEFT}" y="46" fill="#666">Each bar is a second. Grey was offered, 40 a second in a flood, and blue was admitted.</text>"##
        ),
    ];
    parts.extend(runs.iter().enumerate().map(|(place, (name, admitted))| panel(place, name, admitted)));
    parts.extend((0..=SECONDS).step_by(60).map(|second| {
        format!(
            r##"<text x="{}" y="{}" text-anchor="middle" fill="#666">{second} s</text>"##,
            LEFT + 3 * second,
            bottom + 18
        )
    }));
    fs::write(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/rules.svg"),
        parts.join("\n") + "\n</svg>\n",
    )
}
