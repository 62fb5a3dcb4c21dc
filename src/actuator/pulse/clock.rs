//! The board's clock in terms of the host's.
//!
//! The board stamps each request as it arrives. A request can be held up on its way but never hurried, so the
//! stamp that is earliest for its time of sending is the truest. How long replies take does not matter.

use std::time::{Duration, Instant};

/// How far the rate may be wrong before it has been measured (an Uno's resonator is good to about 0.5%), and after.
const DOUBT: [f64; 2] = [0.01, 0.001];
/// The time over which it is measured, at first and later.
const BASELINE: [Duration; 2] = [Duration::from_millis(1500), Duration::from_secs(5)];
/// A board that is this far from where it should be has restarted.
const JUMP_US: f64 = 20_000.0;
/// The first stamps have had none to be compared with.
const SETTLING_STAMPS: u32 = 3;

#[derive(Clone, Copy)]
struct Stamp {
    at: Instant,
    clock_us: u32,
}

pub(super) struct BoardClock {
    best: Stamp,
    /// Where the present measurement of the rate began.
    anchor: Stamp,
    /// The board's seconds to one of the host's.
    rate: Option<f64>,
    stamps: u32,
}

impl BoardClock {
    pub(super) fn new(now: Instant) -> Self {
        let best = Stamp { at: now, clock_us: 0 };
        Self { best, anchor: best, rate: None, stamps: 0 }
    }

    pub(super) fn is_set(&self) -> bool {
        self.stamps >= SETTLING_STAMPS
    }

    pub(super) fn length_us(&self, length: Duration) -> u32 {
        (length.as_secs_f64() * 1e6 * self.rate.unwrap_or(1.0)).round() as u32
    }

    pub(super) fn clock_us(&self, at: Instant) -> u32 {
        let Stamp { at: then, clock_us } = self.best;
        clock_us.wrapping_add(self.length_us(at - then)).wrapping_sub(self.length_us(then - at))
    }

    /// The board stamped a request at some time from `earliest` to `latest`.
    pub(super) fn observe(&mut self, earliest: Instant, latest: Instant, clock_us: u32) {
        let stamp = Stamp { at: earliest, clock_us };
        let ahead_us = |at| f64::from(clock_us.wrapping_sub(self.clock_us(at)).cast_signed());
        let (held_up_us, beyond_us) = (ahead_us(earliest), ahead_us(latest.max(earliest)));
        if self.stamps == 0 || held_up_us < -JUMP_US || beyond_us > JUMP_US {
            *self = Self { best: stamp, anchor: stamp, rate: self.rate, stamps: 1 };
            return;
        }
        self.stamps = self.stamps.saturating_add(1);
        let stage = usize::from(self.rate.is_some());
        if held_up_us <= DOUBT[stage] * (earliest - self.best.at).as_secs_f64() * 1e6 || beyond_us > 0.0 {
            self.best = stamp;
        }
        let baseline = self.best.at - self.anchor.at;
        if self.stamps <= 5 * SETTLING_STAMPS {
            self.anchor = self.best;
        } else if baseline >= BASELINE[stage] {
            let rate = f64::from(self.best.clock_us.wrapping_sub(self.anchor.clock_us)) / 1e6 / baseline.as_secs_f64();
            self.rate = Some(rate.clamp(1.0 - DOUBT[0], 1.0 + DOUBT[0]));
            self.anchor = self.best;
        }
    }
}
