//! The sections that describe the conveyor and what it does with each fruit.

use std::path::PathBuf;

use serde::Deserialize;

pub const MAX_LANES: usize = 16;

/// The way that fruit travels in the picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

impl Direction {
    pub fn is_horizontal(self) -> bool {
        matches!(self, Self::Left | Self::Right)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SpeedSource {
    /// Measured from the fruit's own motion in the picture.
    Vision,
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BeltConfig {
    pub direction: Direction,
    /// At the fruit's height.
    pub mm_per_px: f64,
    pub speed: SpeedSource,
    /// Under `vision`, the first guess.
    pub speed_mm_s: f64,
}

impl Default for BeltConfig {
    fn default() -> Self {
        Self { direction: Direction::Right, mm_per_px: 0.25, speed: SpeedSource::Vision, speed_mm_s: 400.0 }
    }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A dry run: no port is opened.
    None,
    Lcus,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActuatorConfig {
    pub protocol: Protocol,
    pub port: Option<PathBuf>,
    pub baud: u32,
    /// From command to air, the time on the wire included.
    pub lag_ms: f64,
    /// Centred on the fruit's centre passing the nozzle.
    pub pulse_ms: f64,
}

impl Default for ActuatorConfig {
    fn default() -> Self {
        Self { protocol: Protocol::None, port: None, baud: 9600, lag_ms: 0.0, pulse_ms: 30.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pass,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SortingConfig {
    /// For red fruit of which no view could be scored.
    pub unjudged: Action,
    pub green: Action,
}

impl Default for SortingConfig {
    fn default() -> Self {
        Self { unjudged: Action::Reject, green: Action::Pass }
    }
}

/// Limits on the time from a frame's exposure to its verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetConfig {
    pub warn_ms: f64,
    pub limit_ms: f64,
}

impl Default for BudgetConfig {
    fn default() -> Self {
        Self { warn_ms: 500.0, limit_ms: 1000.0 }
    }
}
