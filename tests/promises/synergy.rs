//! S1 to S12 under random traffic, against a reference written from the vendor's table.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

use catraca::*;
use proptest::prelude::*;

use crate::policies::calls::{Answer, Code, Journey, Message, Owner, Sender};
use crate::policies::synergy::{RATE_LIMIT_HIT, Synergy};
use crate::zynzap::Windows;
use crate::{HOUR, World};

type Name = &'static str;

fn graph(code: u32, retry_after: u64) -> Answer {
    Answer { status: 429, code: Code::Graph(code), retry_after: Some(retry_after) }
}

/// One number. Its buckets are the microsecond at which each is full.
#[derive(Default)]
struct Number {
    automated: u64,
    total: u64,
    replies: u64,
    sending: u64,
    replying: u64,
    held_until: u64,
}

struct Reference {
    edge: Windows<[Name; 4]>,
    tries: Windows<[Name; 2]>,
    spent: HashMap<Name, u64>,
    numbers: HashMap<[Name; 2], Number>,
    /// The streak, and the millisecond at which the pause ends.
    streaks: HashMap<[Name; 3], (u64, u64)>,
}

impl Reference {
    /// A refusal comes with the row that gave it.
    fn send(&mut self, m: &Message<'static>, ms: u64) -> Result<(), (Name, Answer)> {
        let (api, reply, us) = (m.sender != Sender::Attendant, m.sender == Sender::PrivateReply, ms * 1_000);
        let refuse = |refuses, row, answer| if refuses { Err((row, answer)) } else { Ok(()) };
        refuse(
            api && !self.edge.admit([m.org, m.api_key, m.id, m.location], ms, 2_000, 10_000),
            "S1",
            graph(130_429, 10),
        )?;
        let unrecognised = api && matches!(m.owner, Owner::Instagram | Owner::Foreign);
        refuse(unrecognised && self.tries.used(&[m.org, m.api_key], ms) == 30, "S7", graph(130_429, 1))?;
        if api && m.owner == Owner::Foreign {
            self.tries.add([m.org, m.api_key], ms, 60_000);
            return Err(("404", Answer { status: 404, code: Code::Text("Unknown id"), retry_after: None }));
        }
        let (spent, n) =
            (self.spent.entry(m.org).or_default(), self.numbers.entry([m.org, m.id]).or_default());
        refuse(*spent >= m.plan.limit(), "S6", graph(1_390_006, 60))?;
        let paused_for = self.streaks.entry([m.org, m.api_key, m.id]).or_default().1.saturating_sub(ms);
        refuse(reply && paused_for > 0, "S9", graph(130_429, paused_for.div_ceil(1_000)))?;
        refuse(api && ms < n.held_until, "S11", graph(130_429, 1))?;
        refuse(reply && n.replying == 20, "S8 queue", graph(130_429, 60))?;
        refuse(n.sending == 200, "S5", graph(130_429, 1))?;
        refuse(reply && n.replies > us + 5 * 156_250, "S8 rate", graph(130_429, 1))?;
        let (s3, s4) = (api && n.automated > us + 63 * 15_625, n.total > us + 79 * 12_500);
        if api && (s3 || s4) {
            n.held_until = ms + 200;
        }
        refuse(s3, "S3", graph(130_429, 1)).and(refuse(s4, "S4", graph(130_429, 1)))?;
        (*spent, n.sending, n.replying) = (*spent + 1, n.sending + 1, n.replying + u64::from(reply));
        n.total = n.total.max(us) + 12_500;
        n.automated = n.automated.max(us) + 15_625 * u64::from(api);
        n.replies = n.replies.max(us) + 156_250 * u64::from(reply);
        Ok(())
    }

    fn finish(&mut self, m: &Message<'static>, outcome: Option<Outcome>, ms: u64) {
        let (n, reply) = (self.numbers.get_mut(&[m.org, m.id]).unwrap(), m.sender == Sender::PrivateReply);
        (n.sending, n.replying) = (n.sending - 1, n.replying - u64::from(reply));
        let (streak, until) = self.streaks.entry([m.org, m.api_key, m.id]).or_default();
        match outcome.filter(|_| reply && ms >= *until) {
            Some(Outcome::Failure) if *streak == 19 => (*streak, *until) = (0, ms + 3_600_000),
            Some(Outcome::Failure) => *streak += 1,
            Some(Outcome::Success) => *streak = 0,
            None => {}
        }
    }
}

#[derive(Clone, Copy)]
struct Traffic {
    sends: u32,
    /// The mean microseconds between two sends.
    gap: u64,
    senders: &'static [Sender],
    owners: &'static [Owner],
    /// The sends that stay in progress, at most.
    backlog: usize,
    ineligible: bool,
    plan: u64,
}

const CALM: Traffic = Traffic {
    sends: 2_500,
    gap: 20_000,
    senders: &[Sender::Automated],
    owners: &[Owner::Known],
    backlog: 0,
    ineligible: false,
    plan: 1_000_000,
};

/// Compares every answer, and gives the rows that refused.
fn run(seed: u64, traffic: Traffic) -> BTreeSet<Name> {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
    let policy = Synergy::new(&world.backend, 100, &*world.clock, &*world.clock);
    let (spent, numbers, streaks) = Default::default();
    let mut reference = Reference { edge: Windows::new(), tries: Windows::new(), spent, numbers, streaks };
    let (mut us, mut plan, mut held, mut rows) = (0, traffic.plan, Vec::new(), BTreeSet::new());
    for _ in 0..traffic.sends {
        us += random.u64(..=2 * traffic.gap);
        let ms = us / 1_000;
        world.set_millis(ms);
        let [org, api_key, id, location] =
            [0; 4].map(|_| if random.u8(..12) == 0 { "other" } else { "main" });
        let (owner, sender) =
            (*random.choice(traffic.owners).unwrap(), *random.choice(traffic.senders).unwrap());
        let message = Message { org, api_key, id, location, owner, sender, plan: Cycle::monthly(plan, 15) };
        match (world.run(policy.send(&message)), reference.send(&message, ms)) {
            (Ok(permits), Ok(())) => held.push((message, permits)),
            (answer, expected) => {
                assert_eq!(answer.map(drop), expected.map_err(|(_, answer)| answer), "{expected:?} at {ms}");
                rows.insert(expected.unwrap_err().0);
            }
        }
        while held.len() > traffic.backlog || (!held.is_empty() && random.u8(..50) == 0) {
            let (message, mut permits) = held.swap_remove(random.usize(..held.len()));
            let outcome = match random.u8(..60) {
                0..=5 => None,
                7.. if traffic.ineligible => Some(Outcome::Failure),
                _ => Some(Outcome::Success),
            };
            outcome.inspect(|outcome| permits.report(*outcome));
            reference.finish(&message, outcome, ms);
        }
        match random.u32(..600) {
            0 | 1 => plan += 40,
            2 => (world.run(policy.volume.key(org).reset()).unwrap(), reference.spent.remove(org)).0,
            _ => {}
        }
    }
    rows
}

use {Owner::*, Sender::*};

macro_rules! rows {
    ($($name:ident: $row:literal, $traffic:expr;)+) => {proptest! {
        #![proptest_config(World::cases(3))]
        $(
            #[test]
            fn $name(seed: u64) {
                let rows = run(seed, $traffic);
                prop_assert!(rows.contains($row), "only {rows:?} refused");
            }
        )+
    }};
}

rows! {
    s1_the_edge_counts_what_later_limits_refuse: "S1", Traffic { sends: 4_500, gap: 2_500, ..CALM };
    s3_automated_messages_get_64_a_second: "S3", Traffic { gap: 5_000, ..CALM };
    s4_all_messages_get_80_a_second: "S4", Traffic { gap: 6_000, senders: &[Automated, Attendant], ..CALM };
    s5_a_number_has_200_sends_in_progress: "S5", Traffic { backlog: 260, senders: &[Automated, Attendant], ..CALM };
    s6_only_a_top_up_or_a_new_cycle_lifts_the_volume: "S6", Traffic { plan: 100, ..CALM };
    s7_only_a_foreign_id_spends_a_try: "S7", Traffic { gap: 90_000, owners: &[WhatsApp, Instagram, Foreign], ..CALM };
    s8_replies_get_a_tenth_of_the_throughput: "S8 rate", Traffic { senders: &[Automated, PrivateReply], ..CALM };
    s8_replies_get_a_tenth_of_the_queue: "S8 queue", Traffic { backlog: 99, senders: &[Automated, PrivateReply], ..CALM };
    s9_twenty_ineligible_replies_pause_for_an_hour: "S9", Traffic { gap: 3_000_000, ineligible: true, senders: &[PrivateReply, Automated], ..CALM };
    s11_a_throughput_refusal_holds_the_number_for_200_ms: "S11", Traffic { gap: 3_000, senders: &[Automated, Attendant, PrivateReply], ..CALM };
}

proptest! {
    #![proptest_config(World::cases(5))]

    #[test]
    fn s2_management_gets_30_a_minute_and_s10_envelopes_60(seed: u64) {
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let (policy, mut calls, mut envelopes) = (Synergy::new(&world.backend, 9, &*world.clock, &*world.clock), Windows::new(), Windows::new());
        let (mut ms, mut dropped) = (0, 0);
        for _ in 0..1_500 {
            ms += random.u64(..300);
            world.set_millis(ms);
            let [a, b] = [0; 2].map(|_| ["x", "y"][random.usize(..2)]);
            prop_assert_eq!(world.run(policy.management(a, b)).is_ok(), calls.admit((a, b), ms, 30, 60_000));
            let delivered = envelopes.admit((a, b), ms, 60, 60_000);
            prop_assert_eq!(world.run(policy.envelope(a, b)), delivered);
            dropped += u64::from(!delivered);
        }
        prop_assert!(dropped > 0 && dropped == policy.dropped_envelopes.load(Relaxed));
        prop_assert_eq!(RATE_LIMIT_HIT, Answer { status: 429, code: Code::Text("Rate limit hit"), retry_after: Some(60) });
    }

    #[test]
    fn s12_a_journey_sets_its_own_caps(seed: u64, daily in 2..5u64, hourly in 1..3u64) {
        const H: u64 = 3_600_000;
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let policy = Synergy::new(&world.backend, 99, &*world.clock, &*world.clock);
        let (mut days, mut hours, mut entries) = (HashMap::new(), Windows::new(), Windows::new());
        let (mut ms, mut streaks, mut refused) = (0, [(0, 0); 2], [false; 4]);
        for _ in 0..1_500 {
            ms += random.u64(..H / 5);
            world.set_millis(ms);
            let (at, person) = (random.usize(..2), ["ana", "bia", "caio"][random.usize(..3)]);
            let journey = Journey {
                id: ["welcome", "cart"][at],
                daily_per_person: Cycle::daily(daily),
                hourly: FixedWindow::new(Rate::per_hour(hourly)),
                reentry: (at == 0).then_some(FixedWindow::new(Rate::new(1, 3 * HOUR))),
                breaker: Breaker::new(3, 2 * HOUR),
            };
            let (today, (streak, until)) = (days.entry((at, person, (ms + 21 * H) / (24 * H))).or_insert(0), &mut streaks[at]);
            let caps = [*today == daily, hours.used(&at, ms) == hourly, at == 0 && entries.used(&(at, person), ms) == 1, ms < *until];
            refused = std::array::from_fn(|cap| refused[cap] || caps[cap]);
            let entered = world.run(policy.enter(&journey, person));
            prop_assert_eq!(entered.as_ref().err().copied(), caps.contains(&true).then_some(graph(130_429, 1)));
            let (Ok(mut permits), failed) = (entered, random.bool()) else { continue };
            permits.report(if failed { Outcome::Failure } else { Outcome::Success });
            (*today, *streak) = (*today + 1, if failed { *streak + 1 } else { 0 });
            if *streak == 3 {
                (*streak, *until) = (0, ms + 2 * H);
            }
            hours.add(at, ms, H);
            entries.add((at, person), ms, 3 * H);
        }
        prop_assert_eq!(refused, [true; 4]);
    }
}

/// The world's time starts at midnight UTC on 1 January.
#[test]
fn s6_renews_at_midnight_in_brasilia_on_the_billing_day() {
    let world = World::new();
    let policy = Synergy::new(&world.backend, 9, &*world.clock, &*world.clock);
    let (org, api_key, id, location, plan) = ("acme", "key", "1", "gru", Cycle::monthly(1, 31));
    let message = Message { org, api_key, id, location, owner: Known, sender: Automated, plan };
    let [january, february, march] = [30, 58, 89].map(|days| (24 * days + 3) * 3_600_000);
    let sends = [0, january - 1, january, february - 1, february, march - 1, march].map(|ms| {
        world.set_millis(ms);
        world.run(policy.send(&message)).map(drop)
    });
    let spent = Err(graph(1_390_006, 60));
    assert_eq!(sends, [Ok(()), spent, Ok(()), spent, Ok(()), spent, Ok(())]);
}
