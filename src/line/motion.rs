//! Where the belt is.

use std::time::Instant;

use super::seconds;

/// A snapshot of the belt's travel, whatever measured it.
#[derive(Clone, Copy, Debug)]
pub struct Motion {
    pub at: Instant,
    /// How far the belt had run by `at`.
    pub position_mm: f64,
    /// Never negative.
    pub speed_mm_s: f64,
    /// When the belt was last seen to be so. `None` for a speed that is taken on trust.
    pub measured_at: Option<Instant>,
    /// What reloads of `belt.mm_per_px` have multiplied the positions by, since the start.
    pub scale: f64,
}

impl Motion {
    pub fn steady(at: Instant, speed_mm_s: f64) -> Self {
        Self { at, position_mm: 0.0, speed_mm_s, measured_at: None, scale: 1.0 }
    }

    pub fn position_at(&self, time: Instant) -> f64 {
        self.position_mm + self.speed_mm_s * seconds(self.at, time)
    }
}
