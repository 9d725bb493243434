//! What each rule promises of any log.

use std::time::Duration;

use catraca::*;

use super::super::breakers::Breaking;
use super::super::figures::{DAY, MS, pick};
use super::{Admission, Event, Promise, between_changes, kept};

fn millis(figure: u8) -> Duration {
    Duration::from_millis(1 + u64::from(figure % 6))
}

fn nanos(rate: Rate) -> u64 {
    rate.period().as_nanos() as u64
}

/// Each admission, with the later ones under the same rule.
fn stretches<R: Promise>(log: &[Event<R>]) -> impl Iterator<Item = Vec<Admission<R>>> {
    between_changes(log).flat_map(|log| {
        let mut admitted: Vec<_> = kept(log).collect();
        admitted.sort_by_key(|admission| admission.from);
        (0..admitted.len()).map(move |first| {
            admitted[first..].iter().filter(|later| later.rule == admitted[first].rule).copied().collect()
        })
    })
}

/// The units that a bucket refills in this time.
fn refill(rule: Gcra, time: u64) -> f64 {
    time as f64 * rule.rate().count() as f64 / nanos(rule.rate()) as f64
}

impl Promise for Gcra {
    fn small([count, period, burst]: [u8; 3]) -> Self {
        Self::new(Rate::new(pick(&[1, 1, 2, 3, 7], count), millis(period)), 1 + u64::from(burst % 5))
    }

    /// No stretch of time holds more than the burst and the rate's worth of that time.
    fn audit(log: &[Event<Self>]) {
        // The manual allows 4 ns, and two for each refund or change that meets another rule's grid.
        let other_grids = log.iter().filter(|event| match event {
            Event::Admitted(admission) => admission.refunded.is_some(),
            event => matches!(event, Event::RuleSet { .. }),
        });
        let slack = 4 + 2 * other_grids.count() as u64;
        for stretch in stretches(log) {
            let (first, mut units, mut end) = (stretch[0], 0, 0);
            for last in &stretch {
                (units, end) = (units + last.cost, end.max(last.to));
                let allowed = first.rule.burst() as f64 + refill(first.rule, end - first.from + slack);
                assert!(units as f64 <= allowed, "{units} units from {first:?} to {last:?}");
            }
        }
        carried_over(log, slack);
    }
}

/// Across changes of the store's rule, plain claims gain only what the burst grew by, and each rate's worth
/// of its own time.
fn carried_over(log: &[Event<Gcra>], slack: u64) {
    let is_changed = |log: &[Event<Gcra>]| between_changes(log).count() > 1;
    for (line, event) in log.iter().enumerate().filter(|(line, _)| is_changed(&log[*line..])) {
        let Event::Admitted(first @ Admission { own: false, .. }) = *event else { continue };
        let (mut rule, mut since) = (first.rule, first.from);
        let mut allowed = rule.burst() as f64 + refill(rule, slack);
        for event in &log[line..] {
            match *event {
                Event::RuleSet { rule: next, at } => {
                    let grown = next.burst().saturating_sub(rule.burst());
                    allowed += refill(rule, at - since) + grown as f64 + refill(next, slack);
                    (rule, since) = (next, at);
                }
                Event::Admitted(last @ Admission { own: false, refunded: None, .. }) => {
                    allowed -= last.cost as f64;
                    assert!(allowed + refill(rule, last.to - since) >= 0.0, "from {first:?} to {last:?}");
                }
                _ => {}
            }
        }
    }
}

impl Promise for FixedWindow {
    fn small([count, period, aligned]: [u8; 3]) -> Self {
        let rule = Self::new(Rate::new(1 + u64::from(count % 5), pick(&[2, 2, 2, 5], period) * millis(0)));
        if aligned % 3 == 0 { rule.aligned() } else { rule }
    }

    /// No stretch of time holds more than one count for each window that it can touch. A window lasts as
    /// long as the rule that opened it says, which may be any that is in use.
    fn audit(log: &[Event<Self>]) {
        let rules = log.iter().filter_map(|event| match event {
            Event::Admitted(Admission { rule, .. }) | Event::RuleSet { rule, .. } | Event::Undone(rule) => {
                Some(*rule)
            }
            _ => None,
        });
        let rules: Vec<_> = rules.collect();
        let shortest = rules.iter().map(|rule| nanos(rule.rate())).min().expect("it has a first rule");
        let is_aligned = |rule: &Self| *rule == rule.aligned();
        let on_one_calendar = rules.iter().all(|rule| is_aligned(rule) && nanos(rule.rate()) == shortest);
        let windows = |from: u64, to: u64| match to / MS - from / MS {
            _ if on_one_calendar => to / shortest - from / shortest + 1,
            // An aligned window that follows another kind may be only the last millisecond of its period.
            ms if rules.iter().any(is_aligned) => (2 * (ms * MS).div_ceil(shortest)).min(ms) + 1,
            ms => (ms * MS).div_ceil(shortest) + 1,
        };
        for stretch in stretches(log) {
            let (first, mut units, mut end) = (stretch[0], 0, 0);
            for last in &stretch {
                (units, end) = (units + last.cost, end.max(last.to));
                let allowed = first.rule.rate().count() * windows(first.from, end);
                assert!(units <= allowed, "{units} units from {first:?} to {last:?}");
            }
        }
    }
}

/// Each admission, with the units that were out once it had passed.
fn totals<R: Copy>(log: &[Event<R>], ends_on_release: bool) -> impl Iterator<Item = (Admission<R>, u64)> {
    let is_out = move |taken: usize, admission: &Admission<R>, line: usize| {
        let released = |event: &Event<R>| matches!(event, Event::Released(which) if *which == taken);
        admission.refunded.is_none_or(|refunded| refunded > line)
            && !(ends_on_release && log[taken..line].iter().any(released))
    };
    let admitted = move || {
        log.iter().enumerate().filter_map(|(line, event)| match event {
            Event::Admitted(admission) => Some((line, *admission)),
            _ => None,
        })
    };
    admitted().map(move |(line, admission)| {
        let out = admitted().filter(|(taken, earlier)| *taken <= line && is_out(*taken, earlier, line));
        (admission, out.map(|(_, earlier)| earlier.cost).sum())
    })
}

impl Promise for InFlight {
    fn small([slots, ..]: [u8; 3]) -> Self {
        Self::new(1 + u64::from(slots % 6))
    }

    /// Whoever is admitted finds no more work in flight than its rule allows.
    fn audit(log: &[Event<Self>]) {
        for (admission, out) in totals(log, true) {
            assert!(out <= admission.rule.slots(), "{out} in flight with {admission:?}");
        }
    }
}

impl Promise for Budget {
    fn small([limit, ..]: [u8; 3]) -> Self {
        Self::new(u64::from(limit % 30))
    }

    /// Whoever is admitted leaves no more spent than its rule allows.
    fn audit(log: &[Event<Self>]) {
        for (admission, spent) in totals(log, false) {
            assert!(spent <= admission.rule.limit(), "{spent} spent with {admission:?}");
        }
    }
}

impl Promise for Breaker {
    fn small([failures, pause, _]: [u8; 3]) -> Self {
        Self::new(1 + u64::from(failures % 3), millis(pause))
    }

    /// After so many failures in a row, or a probe's, nobody is admitted for the whole pause, doubled or not. Then
    /// only so many are out at a time, until one succeeds.
    fn audit(log: &[Event<Self>]) {
        let (mut streak, mut run, mut paused_until) = (0, 0, 0);
        // While it is probing, the line of each probe that is out, and when it loses its place.
        let mut probes: Option<Vec<(usize, u64)>> = None;
        for (line, event) in log.iter().enumerate() {
            match *event {
                Event::Admitted(admission @ Admission { rule, from, to, .. }) => {
                    assert!(to >= paused_until, "{admission:?} before {paused_until}");
                    if let Some(out) = &mut probes {
                        out.retain(|(_, until)| to < *until);
                        out.push((line, rule.figures().end(1, from)));
                        assert!(out.len() as u64 <= rule.figures().probes, "{admission:?} with {out:?}");
                    }
                }
                Event::Reported { failed: true, rule, at }
                    if probes.is_some() || streak + 1 >= rule.failures() =>
                {
                    (streak, run, probes) = (0, run + 1, rule.most_probes().map(|_| Vec::new()));
                    paused_until = rule.figures().end(run, at);
                }
                Event::Reported { failed: true, .. } => streak += 1,
                Event::Reported { .. } => (streak, run, probes) = (0, 0, None),
                Event::RuleSet { rule, at } => {
                    paused_until = paused_until.min(rule.figures().end(run, at));
                    probes.iter_mut().for_each(Vec::clear);
                }
                Event::Undone(_) => {}
                Event::Released(taken) => {
                    probes.iter_mut().for_each(|out| out.retain(|(line, _)| *line != taken))
                }
            }
        }
    }
}

impl Promise for RatioBreaker {
    fn small([percent, outcomes, pause]: [u8; 3]) -> Self {
        Self::new(
            Share::percent(pick(&[20, 34, 50], percent)),
            4 + u64::from(outcomes % 3),
            millis(1 + pause % 2),
        )
    }

    /// So many outcomes in a row lie in at most two runs. If they hold enough failures to fill one of the two, then
    /// nobody was admitted for a whole pause after one of those failures.
    fn audit(log: &[Event<Self>]) {
        let reports = log.iter().enumerate().filter_map(|(line, event)| match *event {
            Event::Reported { failed, rule, at } => Some((line, failed, rule, at)),
            _ => None,
        });
        let reports: Vec<_> = reports.collect();
        let is_followed_by_a_pause = |line: usize, at: u64| {
            let next = log[line..].iter().find_map(|event| match event {
                Event::Admitted(admission) => Some(admission.to),
                _ => None,
            });
            next.is_none_or(|next| next >= at / MS * MS + 2 * MS)
        };
        for stretch in reports.windows(4) {
            let failures = stretch.iter().filter(|(_, failed, ..)| *failed);
            let needed = stretch.iter().map(|(.., rule, _)| rule.failures()).max().unwrap_or_default();
            let has_paused = failures.clone().any(|(line, .., at)| is_followed_by_a_pause(*line, *at));
            assert!(has_paused || (failures.count() as u64) < 2 * needed - 1, "{stretch:?}");
        }
    }
}

impl Promise for Adaptive {
    fn small([least, more, _]: [u8; 3]) -> Self {
        Self::new(1 + u64::from(least % 2), 2 + u64::from(more % 9))
    }

    /// Whoever is admitted finds no more in flight than its rule's most, nor than the successes so far have earned.
    fn audit(log: &[Event<Self>]) {
        let mut successes = log.iter().scan(0, |successes, event| {
            *successes += u64::from(matches!(event, Event::Reported { failed: false, .. }));
            Some(matches!(event, Event::Admitted(_)).then_some(*successes))
        });
        for (admission, out) in totals(log, true) {
            // It starts at 2 or fewer, and a success of 2 units adds no more than 2 slots.
            let earned =
                2 + 2 * successes.find_map(|successes| successes).expect("each admission has a count");
            assert!(out <= admission.rule.most().min(earned), "{out} in flight with {admission:?}");
        }
    }
}

impl Promise for Cycle {
    /// Just before 1 February, when each of these starts again.
    const START: u64 = 31 * DAY - 15 * MS;

    fn small([limit, is_daily, _]: [u8; 3]) -> Self {
        let limit = u64::from(limit % 20);
        if is_daily % 2 == 0 { Self::daily(limit) } else { Self::monthly(limit, 1) }
    }

    /// Whoever is admitted leaves no more spent on its side of midnight than its rule allows.
    fn audit(log: &[Event<Self>]) {
        for is_before in [true, false] {
            let on_this_side = |event: &Event<Self>| match *event {
                Event::Admitted(admission) if (admission.from < 31 * DAY) != is_before => Event::Released(0),
                event => event,
            };
            for (admission, spent) in totals(&log.iter().map(on_this_side).collect::<Vec<_>>(), false) {
                assert!(spent <= admission.rule.limit(), "{spent} spent with {admission:?}");
            }
        }
    }
}

impl Promise for SlidingWindow {
    fn small([count, period, _]: [u8; 3]) -> Self {
        Self::new(Rate::new(1 + u64::from(count % 9), pick(&[2, 2, 5, 20], period) * millis(0)))
    }

    /// No stretch of one period holds more than the count.
    fn audit(log: &[Event<Self>]) {
        for stretch in stretches(log) {
            let (first, rate) = (stretch[0], stretch[0].rule.rate());
            let within = stretch.iter().filter(|last| last.to < first.from + nanos(rate));
            let units: u64 = within.map(|last| last.cost).sum();
            assert!(units <= rate.count(), "{units} units from {first:?}");
        }
    }
}
