#![no_main]

use catraca::{Breaker, Budget, FixedWindow, Gcra, InFlight};
use model::oracle::drive::{Timeline, keeps_its_promise};

libfuzzer_sys::fuzz_target!(|timeline: Timeline| {
    keeps_its_promise::<Gcra>(&timeline);
    keeps_its_promise::<FixedWindow>(&timeline);
    keeps_its_promise::<InFlight>(&timeline);
    keeps_its_promise::<Breaker>(&timeline);
    keeps_its_promise::<Budget>(&timeline);
});
