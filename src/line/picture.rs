//! From a box in pixels to a fruit on the belt, in millimetres.

use glam::DVec2;

use crate::config::{Config, Direction};
use crate::frame::Rect;

/// A detector leaves a gap of a few pixels between the picture's edge and the box of a fruit that it cuts.
const EDGE_SHARE: f64 = 0.006;

/// The stretch of belt that the camera sees. In its vectors `x` runs with the belt from the picture's
/// centre, and `y` runs across it from the top or left edge.
#[derive(Clone, Copy, Debug)]
pub struct Picture {
    direction: Direction,
    mm_per_px: f64,
    extent_mm: DVec2,
}

/// One fruit in one frame.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// For a fruit that an edge cuts, both are estimates for all of it.
    pub centre_mm: DVec2,
    pub extent_mm: DVec2,
    /// The share of the fruit that is in the picture.
    pub visible: f64,
    /// Cut by the edge where fruit enters or leaves, so its place along the belt is uncertain.
    pub cut_along: bool,
    pub cut_across: bool,
    pub red: bool,
    pub confidence: f32,
}

impl Sighting {
    pub fn is_whole(&self) -> bool {
        !self.cut_along && !self.cut_across
    }
}

impl Picture {
    pub fn new(config: &Config) -> Self {
        let mut picture =
            Self { direction: config.belt.direction, mm_per_px: config.belt.mm_per_px, extent_mm: DVec2::ZERO };
        picture.extent_mm = picture.turned_mm(config.camera.size().as_vec2());
        picture
    }

    pub fn length_mm(&self) -> f64 {
        self.extent_mm.x
    }

    pub fn width_mm(&self) -> f64 {
        self.extent_mm.y
    }

    pub(super) fn direction(&self) -> Direction {
        self.direction
    }

    /// The direction in the camera's frame of a unit vector along or across the belt.
    pub(super) fn direction_of(&self, heading: DVec2) -> Direction {
        let along = if matches!(self.direction, Direction::Left | Direction::Up) { -heading.x } else { heading.x };
        let is_horizontal = self.direction.is_horizontal() == (heading.y == 0.0);
        match (is_horizontal, along + heading.y > 0.0) {
            (true, true) => Direction::Right,
            (true, false) => Direction::Left,
            (false, true) => Direction::Down,
            (false, false) => Direction::Up,
        }
    }

    /// By how much a reload has corrected what was measured in `old`. A new scale that comes with a new frame
    /// size corrects nothing: it is the same belt in other pixels.
    pub(super) fn rescaling_from(&self, old: &Self) -> f64 {
        let factor = self.mm_per_px / old.mm_per_px;
        if self.extent_mm.abs_diff_eq(old.extent_mm * factor, 1e-6) { factor } else { 1.0 }
    }

    fn turned_mm(&self, px: glam::Vec2) -> DVec2 {
        let mm = px.as_dvec2() * self.mm_per_px;
        if self.direction.is_horizontal() { mm } else { DVec2::new(mm.y, mm.x) }
    }

    pub fn sighting(&self, rect: Rect, red: bool, confidence: f32) -> Sighting {
        let (min, max) = (self.turned_mm(rect.min), self.turned_mm(rect.max));
        let margin = self.extent_mm.max_element() * EDGE_SHARE;
        let (cut_low, cut_high) = (min.cmple(DVec2::splat(margin)), max.cmpge(self.extent_mm - margin));
        let cut = cut_low | cut_high;
        let seen = (max - min).max(DVec2::splat(self.mm_per_px));
        // Fruit is about round, so the longer side tells how far a cut one reaches outside.
        let extent_mm = DVec2::select(cut, DVec2::splat(seen.max_element()), seen);
        let outside = (extent_mm - seen) / 2.0;
        let mut centre_mm = min.midpoint(max) + (DVec2::from(cut_high) - DVec2::from(cut_low)) * outside;
        centre_mm.x -= self.extent_mm.x / 2.0;
        if matches!(self.direction, Direction::Left | Direction::Up) {
            centre_mm.x = -centre_mm.x;
        }
        // In a corner neither side shows how large the fruit is.
        let visible = (seen / extent_mm).element_product() * if cut.all() { 0.5 } else { 1.0 };
        Sighting { centre_mm, extent_mm, visible, cut_along: cut.x, cut_across: cut.y, red, confidence }
    }

    /// Whether a fruit of this length lies clear of both ends of the picture.
    pub(super) fn holds(&self, along_mm: f64, length_mm: f64) -> bool {
        along_mm.abs() + length_mm / 2.0 < self.extent_mm.x * (0.5 - EDGE_SHARE)
    }
}
