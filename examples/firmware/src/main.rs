//! `static` limits on a microcontroller, with no heap. The main loop and the SysTick handler flood the same
//! ones for two seconds of ticks, while the main loop keeps changing one's rule. The program exits with whether every count came out right.

#![no_std]
#![no_main]

mod airtime;
mod waiting;

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use core::time::Duration;

use catraca::*;
use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::{debug, hprintln};
use panic_semihosting as _;

const HERTZ: u32 = 5_000;
const LAST_TICK: u32 = 2 * HERTZ;
const PORTS: usize = 8;

static TICKS: AtomicU32 = AtomicU32::new(0);

/// Only 12 bits wide, so that it wraps twice in the run.
static CLOCK: TickClock = TickClock::new(|| (TICKS.load(SeqCst) % 4_096).into(), 12, HERTZ as u64);

type Time = &'static TickClock;
static RADIO: Limiter<Gcra, Time> = Limiter::with_clock(Gcra::new(Rate::per_second(700), 10), &CLOCK);
static BUS: Limiter<InFlight, Time> = Limiter::with_clock(InFlight::new(2), &CLOCK);
static BATTERY: Limiter<Budget, Time> = Limiter::with_clock(Budget::new(1_000_000), &CLOCK);
/// The seed need not be secret where no outsider chooses the keys.
static FRAMES: StaticKeyed<u32, FixedWindow, PORTS, Time> = StaticKeyed::with_clock(
    FixedWindow::new(Rate::new(3, Duration::from_millis(100))).aligned(),
    &CLOCK,
    Seed::new(1),
);

/// Its clock stands still, so no change of rate should give it a unit or take one away.
static RETUNED: Limiter<Gcra, ManualClock> = Limiter::with_clock(RATES[0], ManualClock::new());
const RATES: [Gcra; 2] = [Gcra::new(Rate::per_second(700), 20_000), Gcra::new(Rate::per_minute(5), 30_000)];

/// Each context writes only its own counts, since a Cortex-M0 has no atomic add.
struct Counts {
    calls: AtomicU32,
    sends: AtomicU32,
    frames: AtomicU32,
}

static COUNTS: [Counts; 2] =
    [const { Counts { calls: AtomicU32::new(0), sends: AtomicU32::new(0), frames: AtomicU32::new(0) } }; 2];

fn add(count: &AtomicU32, passed: bool) {
    count.store(count.load(SeqCst) + u32::from(passed), SeqCst);
}

fn flood(counts: &Counts) {
    add(&counts.sends, all((&BATTERY, &BUS, &RADIO)).try_acquire().is_ok());
    // New ports in each window, so that slots are reused while the other context is using the table.
    let window = (CLOCK.now_nanos() / 100_000_000) as u32;
    let port = counts.calls.load(SeqCst) % PORTS as u32;
    let claim = FRAMES.key(window * PORTS as u32 + port);
    if let Ok(permit) = claim.try_acquire() {
        // An interrupt may have ended the window since the port was chosen.
        if CLOCK.now_nanos() / 100_000_000 == window.into() {
            add(&counts.frames, true)
        } else {
            permit.refund()
        }
    }
    add(&counts.calls, true);
}

#[exception]
fn SysTick() {
    if TICKS.load(SeqCst) < LAST_TICK - 1 {
        add(&TICKS, true);
        flood(&COUNTS[1]);
        // Seldom, or it would take all the room as soon as there is any.
        if TICKS.load(SeqCst).is_multiple_of(3) {
            airtime::transmit(1);
        }
        assert!(RATES.contains(&RETUNED.current_rule()) && RETUNED.try_acquire().is_ok());
    }
}

#[entry]
fn main() -> ! {
    let mut timer = cortex_m::Peripherals::take().expect("they are taken once").SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(1_999);
    timer.enable_interrupt();
    timer.enable_counter();
    while TICKS.load(SeqCst) < LAST_TICK - 1 {
        flood(&COUNTS[0]);
        airtime::transmit(0);
        RETUNED.set_rule(RATES[COUNTS[0].calls.load(SeqCst) as usize % 2]);
    }
    timer.disable_interrupt();

    let each = |count: fn(&Counts) -> &AtomicU32| {
        [0, 1].map(|context| u64::from(count(&COUNTS[context]).load(SeqCst)))
    };
    let (calls, sends, frames) = (each(|c| &c.calls), each(|c| &c.sends), each(|c| &c.frames));
    hprintln!("main loop and interrupt: {:?} calls, {:?} sends, {:?} frames", calls, sends, frames);
    assert!(calls[0] > 1_000 && sends[1] > 0 && frames.iter().all(|frames| *frames > 0), "both must race");
    // The burst, and 700 a second for one tick short of two seconds.
    assert_eq!(sends[0] + sends[1], 10 + 1_399);
    assert_eq!((BATTERY.spent(), BUS.remaining()), (10 + 1_399, 2));
    assert_eq!(frames[0] + frames[1], 20 * 3 * PORTS as u64);
    assert_eq!(FRAMES.live_keys(), PORTS);
    assert_eq!(RETUNED.current_rule().burst() - RETUNED.remaining(), calls[1]);
    let (busiest_hour, airtime) = airtime::audit();
    hprintln!("airtime: {} ms in the busiest hour, {} ms in all", busiest_hour, airtime);
    assert!(busiest_hour <= 36_000 && airtime > 5 * 36_000);
    let key: [u8; 96] = core::array::from_fn(|at| at as u8);
    let stuttered: [u8; 128] = core::array::from_fn(|at| key[if at < 64 { at } else { at - 32 }]);
    let hash = |bytes: &[u8]| Seed::new(1).hash_key(str::from_utf8(bytes).expect("it is ASCII"));
    assert_ne!(hash(&key), hash(&stuttered), "keys are told apart on 32 bits too");
    assert_eq!(waiting::five_sends(), Duration::from_millis(400));
    hprintln!("every count is right");
    debug::exit(debug::EXIT_SUCCESS);
    loop {
        cortex_m::asm::wfi();
    }
}
