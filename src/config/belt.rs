//! The sections that describe the belt, and the time that a verdict may take.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys = &[
    ("belt.direction", Kind::Choice(&["left", "right", "up", "down"])),
    ("belt.mm_per_px", Kind::Number(0.005, 10.0)),
    ("belt.speed", Kind::Choice(&["vision", "fixed"])),
    ("belt.speed_mm_s", Kind::Number(1.0, 10_000.0)),
    ("budget.warn_ms", Kind::Number(0.001, 60_000.0)),
    ("budget.limit_ms", Kind::Number(0.001, 60_000.0)),
    ("encoder.mm_per_count", Kind::Number(0.0001, 100.0)),
    ("encoder.reverse", Kind::Flag),
];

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderConfig {
    pub mm_per_count: Option<f64>,
    /// The count falls while the belt runs forwards.
    pub reverse: bool,
}

/// The part of the picture that is looked at.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoiConfig {}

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

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let budget = config.budget;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    // The default warning level gives way to a tighter limit.
    if budget.warn_ms > budget.limit_ms && reader.is_set("budget.warn_ms") {
        let message = format!("budget.warn_ms must be at most limit_ms, {}, not {}", budget.limit_ms, budget.warn_ms);
        return refuse(&["budget.warn_ms"], &message);
    }
    Ok(())
}
