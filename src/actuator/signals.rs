//! What the board's inputs say, and whether anything may fire.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Trouble;
use super::outputs::index;
use crate::config::PlcConfig;
use crate::line::EncoderReading;

/// A reading that is older than this tells nothing.
const STALE: Duration = Duration::from_millis(500);
/// Every blast dips the pressure, so it must be low for this long to count.
const AIR_DIP: Duration = Duration::from_millis(500);

/// Something that the board is asked for again and again.
#[derive(Clone, Copy)]
pub(super) struct Reading<T> {
    pub(super) last: Option<(T, Instant)>,
    /// Why the last attempt failed.
    pub(super) trouble: Option<Trouble>,
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self { last: None, trouble: None }
    }
}

impl<T: Copy> Reading<T> {
    pub(super) fn set(&mut self, value: T, at: Instant) {
        *self = Self { last: Some((value, at)), trouble: None };
    }

    pub(super) fn fresh(&self, now: Instant) -> Option<T> {
        self.last.filter(|&(_, at)| now < at + STALE).map(|(value, _)| value)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Readings {
    /// Input 1 is the lowest bit.
    pub(super) inputs: Reading<u64>,
    pub(super) count: Reading<EncoderReading>,
}

/// Each is `None` if it is not wired, or cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Inputs {
    pub run_enable: Option<bool>,
    pub air_pressure: Option<bool>,
    pub belt_running: Option<bool>,
}

/// Why nothing may fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Washdown,
    NotEnabled,
    LowAir,
    Unreadable,
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Washdown => "wash-down mode is on, so nothing fires: end it with `culler washdown off`",
            Self::NotEnabled => "the run-enable input is off, so nothing fires: check the guards and the PLC",
            Self::LowAir => "the air pressure is low, so nothing fires: check the supply and the pressure switch",
            Self::Unreadable => {
                "the run-enable or air-pressure input cannot be read, so nothing fires: check the board"
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Interlock {
    pub(super) is_washdown: bool,
    pub(super) inputs: Inputs,
    pub(super) block: Option<Block>,
    air_seen_at: Option<Instant>,
}

impl Interlock {
    pub(super) fn update(&mut self, plc: &PlcConfig, levels: Option<u64>, now: Instant) {
        let level = |input: Option<u8>| Some(levels? >> index(input?) & 1 == 1);
        let (run_enable, air_pressure) = (level(plc.run_enable_input), level(plc.air_pressure_input));
        self.inputs = Inputs { run_enable, air_pressure, belt_running: level(plc.belt_running_input) };
        if air_pressure == Some(true) {
            self.air_seen_at = Some(now);
        }
        let is_low = air_pressure == Some(false) && self.air_seen_at.is_none_or(|at| now >= at + AIR_DIP);
        let is_unreadable = levels.is_none() && plc.run_enable_input.or(plc.air_pressure_input).is_some();
        let blocks = [
            (self.is_washdown, Block::Washdown),
            (is_unreadable, Block::Unreadable),
            (is_low, Block::LowAir),
            (run_enable == Some(false), Block::NotEnabled),
        ];
        self.block = blocks.into_iter().find(|&(holds, _)| holds).map(|(_, block)| block);
    }
}
