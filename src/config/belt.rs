//! The sections that describe the belt, and the time that a verdict may take.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError, Protocol};
use crate::frame::Rect;

const MIN_REGION_PX: f32 = 16.0;

pub(super) const KEYS: Keys = &[
    ("belt.direction", Kind::Choice(&["left", "right", "up", "down"])),
    ("belt.mm_per_px", Kind::Number(0.005, 10.0)),
    ("belt.speed", Kind::Choice(&["vision", "fixed", "encoder"])),
    ("belt.speed_mm_s", Kind::Number(1.0, 10_000.0)),
    ("budget.warn_ms", Kind::Number(0.001, 60_000.0)),
    ("budget.limit_ms", Kind::Number(0.001, 60_000.0)),
    ("encoder.mm_per_count", Kind::Number(0.0001, 100.0)),
    ("encoder.reverse", Kind::Flag),
    ("roi.left_px", Kind::Whole(0, 8192)),
    ("roi.top_px", Kind::Whole(0, 8192)),
    ("roi.right_px", Kind::Whole(0, 8192)),
    ("roi.bottom_px", Kind::Whole(0, 8192)),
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
    /// Counted by the board.
    Encoder,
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
    /// How far the belt runs for one count. `belt.speed = "encoder"` needs it.
    pub mm_per_count: Option<f64>,
    /// The count falls while the belt runs forwards.
    pub reverse: bool,
}

/// The part of the picture that is looked at. Lanes and nozzles are still measured from the whole picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoiConfig {
    /// From the picture's left edge.
    pub left_px: u32,
    /// From its top edge.
    pub top_px: u32,
    /// From its left edge too. By default the picture's width.
    pub right_px: Option<u32>,
    /// From its top edge too. By default the picture's height.
    pub bottom_px: Option<u32>,
}

impl Config {
    /// The region of interest, in pixels of the whole picture.
    pub fn region(&self) -> Rect {
        let RoiConfig { left_px, top_px, right_px, bottom_px } = self.roi;
        let (right_px, bottom_px) = (right_px.unwrap_or(self.camera.width), bottom_px.unwrap_or(self.camera.height));
        Rect::new(left_px as f32, top_px as f32, right_px as f32, bottom_px as f32)
    }

    /// A dry run has no board to count with, and follows the fruit instead.
    pub fn speed_source(&self) -> SpeedSource {
        match self.belt.speed {
            SpeedSource::Encoder if self.actuator.protocol == Protocol::None => SpeedSource::Vision,
            source => source,
        }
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

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let budget = config.budget;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    // The default warning level gives way to a tighter limit.
    if budget.warn_ms > budget.limit_ms && reader.is_set("budget.warn_ms") {
        let message = format!("budget.warn_ms must be at most limit_ms, {}, not {}", budget.limit_ms, budget.warn_ms);
        return refuse(&["budget.warn_ms"], &message);
    }
    if config.belt.speed == SpeedSource::Encoder && config.encoder.mm_per_count.is_none() {
        return refuse(&["belt.speed"], "an encoder needs encoder.mm_per_count: how far the belt runs for one count");
    }
    let (region, picture) = (config.region(), config.camera.size().as_vec2());
    for (axis, [low, high]) in
        [["roi.left_px", "roi.right_px"], ["roi.top_px", "roi.bottom_px"]].into_iter().enumerate()
    {
        let (from, to, most) = (region.min[axis], region.max[axis], picture[axis]);
        if to > most {
            return refuse(&[high], &format!("{high} must be at most {most}, the picture's edge, not {to}"));
        }
        if to - from < MIN_REGION_PX {
            let message = format!("{high}, {to}, must be at least {MIN_REGION_PX} over {low}, {from}");
            return refuse(&[high, low], &format!("{message}: both are counted from the same edge of the picture"));
        }
    }
    Ok(())
}
