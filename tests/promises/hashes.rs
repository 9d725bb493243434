//! Different keys are told apart.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use catraca::*;

use crate::passes;

const ONCE: FixedWindow = FixedWindow::new(Rate::per_minute(1));

#[track_caller]
fn differ(keys: impl IntoIterator<Item = impl Hash + Eq>) {
    let (seed, keys) = (Seed::new(5), HashSet::<_>::from_iter(keys));
    assert_eq!(keys.iter().map(|key| seed.hash_key(key)).collect::<HashSet<_>>().len(), keys.len());
}

#[test]
fn the_parts_of_a_key_do_not_run_together() {
    let table: Keyed<(String, String), _> = Keyed::new(ONCE, 10);
    let pairs = [("ab", "c"), ("a", "bc"), ("abc", ""), ("", "abc")];
    assert_eq!(pairs.map(|pair| passes(table.key(pair), 2)), [1; 4]);
    assert_eq!(table.key(&("ab".to_owned(), "c".to_owned())).remaining(), 0);
}

#[test]
fn a_hasher_of_your_own_need_not_mix() {
    #[derive(Default)]
    struct Identity(u64);
    impl Hasher for Identity {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = u64::from_ne_bytes(bytes.try_into().unwrap());
        }
        fn finish(&self) -> u64 {
            self.0
        }
    }
    for factor in [1, 1 << 20, 1 << 32, (1 << 32) + 1, 1 << 50] {
        let table = Keyed::with_hasher(ONCE, 2_000, DefaultClock, BuildHasherDefault::<Identity>::default());
        assert!((0..2_000u64).all(|key| passes(Keyed::<u64, _, _, _>::key(&table, key * factor), 2) == 1));
    }
    let table =
        Keyed::<u64, _, _, _>::with_hasher(ONCE, 9, DefaultClock, BuildHasherDefault::<Identity>::default());
    assert_eq!([1 << 32, (1 << 32) + 1].map(|key| passes(table.key(key), 2)), [1; 2]);
}

#[test]
fn each_half_of_a_secret_changes_the_hash_and_random_seeds_differ() {
    let seeds = [Seed::new(0), Seed::new(1), Seed::new(1 << 64), Seed::random(), Seed::random()];
    let hashes: HashSet<u64> = seeds.iter().map(|seed| seed.hash_key("key")).collect();
    assert_eq!(hashes.len(), seeds.len());
}

#[test]
fn a_key_and_its_complement_have_unrelated_hashes() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut alike = [0; 2];
    for _ in 0..100_000 {
        let (seed, key) = (Seed::new(random.u128(..)), random.u128(..));
        let as_bytes = |key: u128| seed.hash_key(&key.to_le_bytes()[..]);
        let differences = [seed.hash_key(key) ^ seed.hash_key(!key), as_bytes(key) ^ as_bytes(!key)];
        alike = [0, 1].map(|at| alike[at] + u32::from(differences[at] as u16 == 0));
    }
    // Chance gives one or two whose low 16 bits agree. A folded product gives a thousand.
    assert!(alike.iter().all(|alike| *alike < 12), "{alike:?}");
}

#[test]
fn every_byte_of_a_key_counts_and_so_do_its_place_and_the_keys_length() {
    let mut keys = Vec::new();
    let text: Vec<u8> = (1..=200).collect();
    for length in 0..text.len() {
        keys.extend([
            vec![0; length],
            text[..length].into(),
            [&text[..length / 3 * 2], &text[length / 3..length]].concat(),
        ]);
        keys.extend((0..length).map(|at| (0..length).map(|byte| u8::from(byte == at) << 7).collect()));
    }
    differ(keys);
}

#[test]
fn every_bit_of_an_integer_counts_and_so_does_its_place_in_a_tuple() {
    differ((0..16).map(|bit| 1_u16 << bit));
    differ((0..128).map(|bit| 1_u128 << bit));
    differ((0..64_u64).map(|number| (number % 4, number / 4 % 4, number / 16)));
}

#[test]
fn a_byte_counts_by_its_part_of_the_key_however_long_the_parts_are() {
    for length in 0..70 {
        let marked = |at| (0..length + 16).map(|byte| u8::from(byte == at)).collect::<Vec<_>>();
        let as_texts = |bytes: Vec<u8>| {
            <[&[u8]; 2]>::from(bytes.split_at(length)).map(|part| str::from_utf8(part).unwrap().to_owned())
        };
        differ((0..length + 16).map(marked).map(as_texts).map(<(String, String)>::from));
    }
    differ((0..=255_u8).map(|last| (&b"bytes"[..], last)));
}

#[test]
fn lengths_and_single_bytes_count_by_their_part_of_the_key() {
    let pairs = || (0..4_u8).flat_map(|first| (0..4_u8).map(move |second| (first, second)));
    differ(pairs().map(|(first, second)| ("\0".repeat(first.into()), "\0".repeat(second.into()))));
    differ(pairs().map(|(first, second)| (&b"one"[..], first, &b"two"[..], second)));

    #[derive(PartialEq, Eq)]
    struct Suffixed(Option<u8>);
    impl Hash for Suffixed {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            hasher.write(b"name");
            self.0.into_iter().for_each(|suffix| hasher.write_u8(suffix));
        }
    }
    differ([None, Some(0), Some(1)].map(Suffixed));
}
