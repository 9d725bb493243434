#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| model::combined::all_and_partitions(bytes));
