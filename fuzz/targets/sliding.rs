#![no_main]

libfuzzer_sys::fuzz_target!(|timeline: model::timeline::Timeline| model::timeline::sliding(&timeline));
