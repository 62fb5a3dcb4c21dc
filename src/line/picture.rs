//! From a box in pixels to a fruit on the belt, in millimetres.

use std::ops::Range;

use glam::DVec2;

use crate::config::{BeltConfig, Config, Direction};
use crate::frame::Rect;
use crate::name::Name;

/// A detector leaves a gap of a few pixels between the picture's edge and the box of a fruit that it cuts.
const EDGE_SHARE: f64 = 0.006;

/// The stretch of belt that is looked at. In its vectors `x` runs with the belt from the whole picture's
/// centre, and `y` runs across it from the top or left edge.
#[derive(Clone, Copy, Debug)]
pub struct Picture {
    direction: Direction,
    mm_per_px: f64,
    /// Of the whole picture.
    extent_mm: DVec2,
    /// The corners of the region of interest.
    min_mm: DVec2,
    max_mm: DVec2,
}

/// One of the detector's classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    pub name: Name,
    /// Whether its fruit goes to the classifier.
    pub is_judged: bool,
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
    pub class: Class,
    pub confidence: f32,
}

impl Sighting {
    pub fn is_whole(&self) -> bool {
        !self.cut_along && !self.cut_across
    }

    /// Long enough to be two fruit that touch.
    pub(super) fn is_long(&self) -> bool {
        self.extent_mm.max_element() > 1.5 * self.extent_mm.min_element()
    }
}

impl Picture {
    pub fn new(config: &Config) -> Self {
        let BeltConfig { direction, mm_per_px, .. } = config.belt;
        let mut picture =
            Self { direction, mm_per_px, extent_mm: DVec2::ZERO, min_mm: DVec2::ZERO, max_mm: DVec2::ZERO };
        picture.extent_mm = picture.turned_mm(config.camera.size().as_vec2());
        (picture.min_mm, picture.max_mm) = picture.corners_mm(config.region());
        picture
    }

    /// Of the region of interest.
    pub fn length_mm(&self) -> f64 {
        self.max_mm.x - self.min_mm.x
    }

    /// Of the whole picture.
    pub fn width_mm(&self) -> f64 {
        self.extent_mm.y
    }

    /// How far along the belt the middle of the region lies.
    pub fn middle_mm(&self) -> f64 {
        self.min_mm.x.midpoint(self.max_mm.x)
    }

    /// What the region spans across the belt.
    pub fn across_mm(&self) -> Range<f64> {
        self.min_mm.y..self.max_mm.y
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

    fn corners_mm(&self, rect: Rect) -> (DVec2, DVec2) {
        let forwards = if matches!(self.direction, Direction::Left | Direction::Up) { -1.0 } else { 1.0 };
        let [one, other] = [rect.min, rect.max].map(|px| {
            let mm = self.turned_mm(px);
            DVec2::new((mm.x - self.extent_mm.x / 2.0) * forwards, mm.y)
        });
        (one.min(other), one.max(other))
    }

    pub fn sighting(&self, rect: Rect, class: Class, confidence: f32) -> Sighting {
        let (min, max) = self.corners_mm(rect);
        let margin = (self.max_mm - self.min_mm).max_element() * EDGE_SHARE;
        let (cut_low, cut_high) = (min.cmple(self.min_mm + margin), max.cmpge(self.max_mm - margin));
        let cut = cut_low | cut_high;
        let seen = (max - min).max(DVec2::splat(self.mm_per_px));
        // Fruit is about round, so the longer side tells how far a cut one reaches outside.
        let extent_mm = DVec2::select(cut, DVec2::splat(seen.max_element()), seen);
        let outside = (extent_mm - seen) / 2.0;
        let centre_mm = min.midpoint(max) + (DVec2::from(cut_high) - DVec2::from(cut_low)) * outside;
        // In a corner neither side shows how large the fruit is.
        let visible = (seen / extent_mm).element_product() * if cut.all() { 0.5 } else { 1.0 };
        Sighting { centre_mm, extent_mm, visible, cut_along: cut.x, cut_across: cut.y, class, confidence }
    }

    /// Whether a fruit of this length lies clear of both ends of the picture.
    pub(super) fn holds(&self, along_mm: f64, length_mm: f64) -> bool {
        (along_mm - self.middle_mm()).abs() + length_mm / 2.0 < self.length_mm() * (0.5 - EDGE_SHARE)
    }

    /// Whether a fruit of this length lies wholly beyond the far end.
    pub(super) fn is_behind(&self, along_mm: f64, length_mm: f64) -> bool {
        along_mm - length_mm / 2.0 > self.max_mm.x
    }
}

/// In diameters, once `from` has moved by `shift_mm`. Most pairs are far apart, and get infinity for less work.
#[inline]
pub(super) fn apart(from: &Sighting, to: &Sighting, shift_mm: DVec2) -> f64 {
    let along_mm = to.centre_mm.x - from.centre_mm.x - shift_mm.x;
    if along_mm.abs() > from.extent_mm.x + to.extent_mm.x {
        return f64::INFINITY;
    }
    ((to.centre_mm - from.centre_mm - shift_mm) / to.extent_mm.max(from.extent_mm)).length()
}
