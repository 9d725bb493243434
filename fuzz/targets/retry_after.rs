#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| model::retry_after::retry_after(bytes));
