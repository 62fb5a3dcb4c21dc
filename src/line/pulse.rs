//! What passes between the line and the actuator.

use std::time::{Duration, Instant};

use super::FruitId;

/// An order to switch an output on, and off again. It is given `ActuatorConfig::notice` ahead of its start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulse {
    pub fruit: FruitId,
    pub output: u8,
    pub start_at: Instant,
    /// The encoder's count at `start_at`, as the board counts, when the belt has an encoder.
    pub start_count: Option<u32>,
    /// If it cannot be on the wire by this time, it must not be sent at all.
    pub start_by: Instant,
    pub end_at: Instant,
    /// A pulse that starts late is cut short, but not to less than this.
    pub shortest: Duration,
}

/// When an output is on for a pulse, with the time that joins it to the one before. The lag is still to be added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Air {
    pub output: u8,
    pub from: Instant,
    pub until: Instant,
}

/// The encoder's count, which wraps after `bits`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EncoderReading {
    pub count: u32,
    pub bits: u32,
    /// When the board read it.
    pub at: Instant,
}
