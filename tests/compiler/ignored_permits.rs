#![deny(unused_must_use)]

use catraca::*;

static RATE: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_second(1), 1));
static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(1));
static PAUSE: Limiter<Breaker> = Limiter::new(Breaker::new(1, core::time::Duration::from_secs(1)));

fn permits() -> Result<impl Settle, Refusal> {
    BUSY.try_acquire()
}

fn main() -> Result<(), Box<dyn core::error::Error>> {
    BUSY.try_acquire()?; // error: the slot is freed as soon as this is dropped
    all((&RATE, &BUSY)).try_acquire()?; // error: the slot is freed as soon as this is dropped
    all((&RATE, Some(&BUSY))).try_acquire()?; // error: slots are freed as soon as this is dropped
    Some(all((&RATE, &BUSY))).try_acquire()?; // error: slots are freed as soon as this is dropped
    all_of::<2, _>([&BUSY])?.try_acquire()?; // error: slots are freed as soon as this is dropped
    permits()?; // error: slots are freed as soon as their permits are dropped
    PAUSE.try_acquire()?; // error: a breaker learns nothing unless
    Some(&PAUSE).try_acquire()?; // error: a breaker learns nothing
    RATE.cost(2); // error: a claim does nothing until it is acquired

    // A charge that stays needs no holding.
    all((&RATE, Some(&RATE))).try_acquire()?;
    all_of::<2, _>([&RATE])?.try_acquire()?;
    Ok(())
}
