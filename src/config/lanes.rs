//! The lanes, and the exits along them.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub const MAX_LANES: usize = 16;

pub(super) const KEYS: Keys = &[
    ("lane.from_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.to_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.nozzle_mm", Kind::Number(1.0, 50_000.0)),
    ("lane.output", Kind::Whole(1, 64)),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LaneConfig {
    /// Across the belt, from the picture's top or left edge.
    pub from_mm: f64,
    pub to_mm: f64,
    /// Along the belt, from the picture's centre.
    pub nozzle_mm: f64,
    /// From 1, whatever the board's own numbering.
    pub output: u8,
}

impl Default for LaneConfig {
    fn default() -> Self {
        Self { from_mm: 0.0, to_mm: f64::INFINITY, nozzle_mm: 500.0, output: 1 }
    }
}

/// One `[[exit]]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExitConfig {}

impl Config {
    /// Every output that drives a valve.
    pub fn valve_outputs(&self) -> impl Iterator<Item = u8> {
        self.lanes.iter().map(|lane| lane.output)
    }
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let across_px = if config.belt.direction.is_horizontal() { config.camera.height } else { config.camera.width };
    let across_mm = f64::from(across_px) * config.belt.mm_per_px;
    for (lane, number) in config.lanes.iter().zip(1..) {
        let refuse = |key: &str, message: String| {
            let heading = format!("lane.{number}");
            Err(reader.blame(&[&format!("{heading}.{key}"), &heading], format!("lane {number}: {message}")))
        };
        let (from_mm, to_mm) = (lane.from_mm, lane.to_mm);
        if to_mm <= from_mm {
            return refuse("to_mm", format!("to_mm must be over from_mm, {from_mm}, not {to_mm}"));
        }
        if from_mm >= across_mm {
            let reason = format!("the picture spans {across_px} px at belt.mm_per_px = {}", config.belt.mm_per_px);
            return refuse("from_mm", format!("from_mm must be under {across_mm}, not {from_mm}: {reason}"));
        }
        for (other, earlier) in config.lanes.iter().zip(1..number) {
            if from_mm < other.to_mm && other.from_mm < to_mm {
                let span = format!("from_mm = {} to to_mm = {}", other.from_mm, other.to_mm.min(across_mm));
                return refuse("from_mm", format!("it overlaps lane {earlier}, which spans {span}"));
            }
            if lane.output == other.output {
                return refuse(
                    "output",
                    format!("output {} is taken by lane {earlier}: give each its own", lane.output),
                );
            }
        }
    }
    Ok(())
}
