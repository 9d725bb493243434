#![no_main]

libfuzzer_sys::fuzz_target!(|timeline: model::grid::Timeline| model::grid::gcra(&timeline));
