//! A radio's duty cycle, with a log of its transmissions to audit.

use core::ops::Range;
use core::sync::atomic::{AtomicU16, AtomicU32, Ordering::SeqCst};

use catraca::*;

use crate::{TICKS, add};

/// 1 % of any hour, in milliseconds on the air. Each tick is two seconds to it.
static AIRTIME: Limiter<SlidingWindow, Hurried> =
    Limiter::with_clock(SlidingWindow::new(Rate::per_hour(36_000)), Hurried);
const TICKS_AN_HOUR: usize = 1_800;

struct Hurried;

impl Clock for Hurried {
    fn now_nanos(&self) -> u64 {
        u64::from(TICKS.load(SeqCst)) * 2_000_000_000
    }
}

/// The tick and the milliseconds of each transmission, as one context made them.
struct Log {
    len: AtomicU32,
    lines: [(AtomicU16, AtomicU16); 450],
}

static LOGS: [Log; 2] = [const {
    Log { len: AtomicU32::new(0), lines: [const { (AtomicU16::new(0), AtomicU16::new(0)) }; 450] }
}; 2];

pub fn transmit(context: usize) {
    let log = &LOGS[context];
    let tick = TICKS.load(SeqCst);
    let airtime = 300 + tick * 7 % 900;
    let Ok(permit) = AIRTIME.cost(airtime.into()).try_acquire() else { return };
    // If an interrupt has moved the time, it is not known which tick the limit went by.
    if TICKS.load(SeqCst) != tick {
        return permit.refund();
    }
    let line = &log.lines[log.len.load(SeqCst) as usize];
    line.0.store(tick as u16, SeqCst);
    line.1.store(airtime as u16, SeqCst);
    add(&log.len, true);
}

/// The most airtime in any hour, and all of it.
pub fn audit() -> (u32, u32) {
    let lines = || {
        let lines = LOGS.iter().flat_map(|log| &log.lines[..log.len.load(SeqCst) as usize]);
        lines.map(|(tick, airtime)| (usize::from(tick.load(SeqCst)), u32::from(airtime.load(SeqCst))))
    };
    let within = |ticks: Range<usize>| {
        lines().filter(|(tick, _)| ticks.contains(tick)).map(|(_, airtime)| airtime).sum()
    };
    (lines().map(|(from, _)| within(from..from + TICKS_AN_HOUR)).max().unwrap_or(0), within(0..usize::MAX))
}
