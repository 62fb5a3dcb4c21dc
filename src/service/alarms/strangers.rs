//! Notices things of another hue than the belt that move through the picture while no fruit is found. The rollers,
//! seams and shadows of an empty belt move too, but differ from it only in brightness.

use std::time::Duration;

use glam::{Vec2, Vec3};

use crate::config::Config;
use crate::daemon::Look;
use crate::frame::Rect;
use crate::service::picture::{colour, lattice, luma};

const SIDE: usize = 48;
/// In levels: a change from one sample to the next, and a distance from the belt's hue.
const CHANGE: f32 = 30.0;
const STRANGE: f32 = 40.0;
/// A third of a small cherry tomato.
const LEAST_AREA_MM2: f32 = 120.0;

pub(super) struct Strangers {
    colours: Vec<Vec3>,
    /// The points that no fruit covers, each with whether it has changed.
    belt: Vec<(Vec3, bool)>,
    scratch: Vec<f32>,
    /// How many points are strangers even while fruit is found, as on a belt of two colours.
    usual_points: f32,
    unexplained_s: f32,
    is_alarming: bool,
}

impl Default for Strangers {
    fn default() -> Self {
        Self {
            colours: vec![Vec3::NAN; SIDE * SIDE],
            belt: Vec::with_capacity(SIDE * SIDE),
            scratch: Vec::with_capacity(SIDE * SIDE),
            usual_points: 0.0,
            unexplained_s: 0.0,
            is_alarming: false,
        }
    }
}

impl Strangers {
    pub(super) fn found_fruit(&mut self) {
        (self.unexplained_s, self.is_alarming) = (0.0, false);
    }

    pub(super) fn is_alarming(&self) -> bool {
        self.is_alarming
    }

    /// Takes a sample that stands for this long. Returns the belt's brightness, unless fruit hides all of it.
    pub(super) fn look(&mut self, look: &Look, period: Duration) -> Option<f32> {
        let area = lanes(look.config);
        self.belt.clear();
        for (at, last) in lattice(area, SIDE).zip(&mut self.colours) {
            let now = colour(&look.frame, at);
            let has_changed = std::mem::replace(last, now).distance(now) > CHANGE;
            if !look.fruit.iter().any(|seen| at.cmpge(seen.rect.min).all() && at.cmple(seen.rect.max).all()) {
                self.belt.push((now, has_changed));
            }
        }
        let usual = Vec3::new(self.median(0)?, self.median(1)?, self.median(2)?);
        let hue = chroma(usual).normalize_or_zero();
        let is_strange = |it: Vec3| chroma(it).distance(hue * chroma(it).dot(hue).max(0.0)) > STRANGE;
        let points =
            self.belt.iter().filter(|&&(colour, has_changed)| has_changed && is_strange(colour)).count() as f32;

        let point_mm2 = area.area() * (look.config.belt.mm_per_px as f32 / SIDE as f32).powi(2);
        let is_moving = points >= (LEAST_AREA_MM2 / point_mm2).max(1.0) + 2.0 * self.usual_points;
        if !look.fruit.is_empty() {
            self.usual_points += (points - self.usual_points) / 50.0;
        }
        // A mark that comes round now and then never adds up.
        let (limit_s, pace) = (look.config.alarms.no_fruit_s, if is_moving { 1.0 } else { -0.25 });
        self.unexplained_s = (self.unexplained_s + pace * period.as_secs_f32()).clamp(0.0, limit_s);
        self.is_alarming = self.unexplained_s >= limit_s || self.is_alarming && self.unexplained_s > limit_s / 2.0;
        Some(luma(usual))
    }

    fn median(&mut self, channel: usize) -> Option<f32> {
        self.scratch.clear();
        self.scratch.extend(self.belt.iter().map(|(colour, _)| colour[channel]));
        let middle = self.scratch.len().checked_sub(1)? / 2;
        Some(*self.scratch.select_nth_unstable_by(middle, f32::total_cmp).1)
    }
}

fn chroma(colour: Vec3) -> Vec3 {
    colour - colour.element_sum() / 3.0
}

/// The part of the region of interest that the lanes span.
fn lanes(config: &Config) -> Rect {
    let (mut span, across) =
        (Rect { min: Vec2::ZERO, max: Vec2::MAX }, usize::from(config.belt.direction.is_horizontal()));
    let px = |mm: f64| (mm / config.belt.mm_per_px) as f32;
    span.min[across] = config.lanes.iter().map(|lane| px(lane.from_mm)).fold(f32::MAX, f32::min);
    span.max[across] = config.lanes.iter().map(|lane| px(lane.to_mm)).fold(0.0, f32::max);
    span.intersection(config.region())
}
