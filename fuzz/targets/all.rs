#![no_main]

libfuzzer_sys::fuzz_target!(|timeline: model::combined::Timeline| model::combined::all_and_partitions(
    &timeline
));
