//! The calls that are waiting for one node, as few commands.
//!
//! Most of what a script costs Redis is the same for one decision as for many, so those that are waiting anyway go as
//! one run of it. Each is still all or nothing, and none is ever held back for company.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use std::collections::VecDeque;
use std::vec::Vec;

use ::redis::Cmd;

use super::call::{Entry, Operation};
use super::job::Job;
use super::script::Ending;

/// The most words in one command, and so in one decision. The script finds each key by one byte.
pub(super) const MAX_WORDS: usize = 256;
/// `takes.lua` finds the figures of each word by one byte too, among its other arguments.
const MOST_PLAIN_WORDS: usize = 240;
/// With more, this server would sit idle while Redis worked, and Redis while it read the reply.
const MOST_JOBS: usize = 32;

/// Takes the first job, and those after it that can go with it. In a cluster they must be in one slot.
pub(super) fn take_company(waiting: &mut VecDeque<Job>, is_cluster: bool) -> Vec<Job> {
    let Some(first) = waiting.front() else { return Vec::new() };
    let is_sociable = |job: &Job| !job.is_asking && !job.goes_alone && job.call.operation != Operation::Watch;
    let mut words = 0;
    let joins = |job: &&Job| {
        words += job.call.entries.len();
        let is_near = !is_cluster || job.call.cluster_slot() == first.call.cluster_slot();
        is_sociable(job) && is_near && words <= MAX_WORDS
    };
    let count = waiting.iter().take(MOST_JOBS).take_while(joins).count();
    waiting.drain(..count.max(1)).collect()
}

fn pack(bytes: &mut Vec<u8>, number: u64) {
    bytes.extend((number as f64).to_le_bytes());
}

fn pack_figures(bytes: &mut Vec<u8>, entry: &Entry) {
    entry.terms.figures(entry.cost.load(Relaxed), &mut |figure| pack(bytes, figure));
    if let Some((millis, id)) = &entry.lease {
        pack(bytes, *millis);
        bytes.extend(id.as_bytes());
    }
}

/// Adds what `write` does, after its length. The longest is a bucket's 15 figures.
fn counted(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let at = bytes.len();
    bytes.push(0);
    write(bytes);
    bytes[at] = (bytes.len() - at - 1) as u8;
}

/// Some jobs as one run of a script.
pub(super) struct Command<'a> {
    jobs: &'a [Job],
    /// The first word that names each key.
    keys: Vec<&'a Entry>,
    /// Each word's place in `keys`.
    places: Vec<u8>,
    pub(super) ending: Ending,
}

impl<'a> Command<'a> {
    pub(super) fn new(jobs: &'a [Job]) -> Self {
        let words = jobs.iter().map(|job| job.call.entries.len()).sum();
        let (mut keys, mut places) = (Vec::<&Entry>::with_capacity(words), Vec::with_capacity(words));
        let mut is_plain = words <= MOST_PLAIN_WORDS;
        for call in jobs.iter().map(|job| &job.call) {
            let first = places.len();
            for entry in &call.entries {
                let is_it =
                    |other: &&Entry| other.cluster_slot == entry.cluster_slot && other.key == entry.key;
                let place = keys.iter().position(is_it).unwrap_or(keys.len());
                keys.extend((place == keys.len()).then_some(&**entry));
                is_plain &=
                    call.only_charges() && entry.is_plain() && !places[first..].contains(&(place as u8));
                places.push(place as u8);
            }
        }
        let ending = match is_plain {
            true => Ending::Takes,
            false if jobs.iter().any(|job| job.call.takes_most()) => Ending::StepsUpTo,
            false => Ending::Steps,
        };
        Self { jobs, keys, places, ending }
    }

    /// Its `EVAL` or `EVALSHA`.
    pub(super) fn written(&self, name: &str, script: &str) -> Cmd {
        let words = self.places.len();
        let mut command = Cmd::with_capacity(8 + 2 * words, 64 + script.len() + 256 * words);
        command.arg(name).arg(script).arg(self.keys.len());
        self.keys.iter().for_each(|entry| _ = command.arg(&entry.key));
        if self.ending == Ending::Takes {
            self.add_takes(&mut command);
        } else {
            self.add_steps(&mut command);
        }
        command.arg(if self.jobs.iter().all(|job| job.call.only_charges()) { "1" } else { "0" });
        command
    }

    /// The arguments of `takes.lua`.
    fn add_takes(&self, command: &mut Cmd) {
        let (mut list, mut places) = (Vec::with_capacity(3 + 4 * self.places.len()), self.places.iter());
        list.extend([0; 3]);
        let mut arguments = Distinct::new();
        for call in self.jobs.iter().map(|job| &job.call) {
            list.push(call.entries.len() as u8);
            for (entry, place) in call.entries.iter().zip(&mut places) {
                let kind = arguments.place_of(|bytes| bytes.extend(entry.script.kind.as_bytes()));
                let figures = arguments.place_of(|bytes| pack_figures(bytes, entry));
                // Lua counts from 1, and the list is the first argument.
                list.extend([place + 1, kind + 2, figures + 2]);
            }
        }
        command.arg(list);
        arguments.spans.into_iter().for_each(|span| _ = command.arg(&arguments.bytes[span]));
    }

    /// The arguments of `after.lua`.
    fn add_steps(&self, command: &mut Cmd) {
        let (words, mut places) = (self.places.len(), &self.places[..]);
        let (mut format, mut list) = (Vec::with_capacity(16 * words), Vec::with_capacity(80 * words));
        format.push(b'<');
        for entry in &self.keys {
            format.push(b's');
            list.extend(entry.script.kind.bytes().chain([0]));
        }
        for (call, step) in self.jobs.iter().flat_map(|job| job.call.steps().map(|step| (&job.call, step))) {
            let operation = match call.operation {
                _ if call.takes_most() => "most",
                Operation::Take if step[0].shadow.is_some() && !call.is_in_shadow() => "try",
                operation => operation.name(),
            };
            format.extend(b"sHBc0");
            list.extend(operation.bytes().chain([0]).chain((step.len() as u16).to_le_bytes()));
            counted(&mut list, |bytes| {
                call.receipt.into_iter().flatten().for_each(|number| pack(bytes, number))
            });
            for (at, entry) in step.iter().enumerate() {
                let last = places[..at].iter().rposition(|place| *place == places[at]);
                format.extend(b"BBc0BB");
                list.push(places[at]);
                counted(&mut list, |bytes| pack_figures(bytes, entry));
                list.extend([
                    last.map_or(0, |last| at - last) as u8,
                    (at > 0 && step[at - 1].is_part).into(),
                ]);
            }
            places = &places[step.len()..];
        }
        command.arg(format).arg(list);
    }
}

/// Arguments that are each sent once, however many limits have them.
struct Distinct {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Distinct {
    fn new() -> Self {
        Self { bytes: Vec::with_capacity(512), spans: Vec::with_capacity(16) }
    }

    /// The place of the argument that `write` adds, or of the same one from before.
    fn place_of(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> u8 {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let known = self.spans.iter().position(|span| self.bytes[span.clone()] == self.bytes[start..]);
        match known {
            Some(_) => self.bytes.truncate(start),
            None => self.spans.push(start..self.bytes.len()),
        }
        known.unwrap_or(self.spans.len() - 1) as u8
    }
}
