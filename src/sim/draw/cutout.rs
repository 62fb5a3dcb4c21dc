//! A real fruit, lifted from a photograph.

use glam::{Vec2, Vec3};
use image::RgbImage;
use image::imageops::{self, FilterType};

use super::colour::{Colour, sample, to_hsv};
use super::noise::ramp;
use super::outline::{Outline, RAYS, ellipse_reach, ray};
use crate::frame::{Rect, Size};

/// The photograph is kept this many times as wide as the fruit, for drawing it where it grew.
const SURROUNDINGS: f32 = 1.6;
/// The edge is looked for in these steps, round the ellipse that fills the fruit's box.
const STEPS: usize = 36;
const NEAREST: f32 = 0.65;
const STEP: f32 = 0.02;

pub struct Cutout {
    /// The photograph, then each half the size of the last.
    levels: Vec<RgbImage>,
    centre: Vec2,
    radius_px: f32,
    /// In radii.
    pub(super) outline: Outline,
    /// The skin's median hue, saturation and value.
    pub(super) tone: Vec3,
    /// The share of it that is not skin: leaves, sepals, glare.
    covered: f32,
}

impl Cutout {
    /// `fruit` is the box round it in `photo`.
    pub fn new(photo: &RgbImage, fruit: Rect) -> Self {
        let kept = Rect::around(fruit.centre(), Vec2::splat(fruit.extent().max_element() * SURROUNDINGS + 2.0));
        let kept = kept.intersection(Size::of(photo).bounds());
        let (corner, extent) = (kept.min.as_uvec2(), kept.extent().as_uvec2().max(glam::UVec2::ONE));
        let patch = imageops::crop_imm(photo, corner.x, corner.y, extent.x, extent.y).to_image();
        let (centre, radii) = (fruit.centre() - corner.as_vec2(), (fruit.extent() / 2.0).max(Vec2::ONE));
        let inner: Vec<Colour> = (0..RAYS * 6)
            .map(|index| sample(&patch, centre + ray(index) * radii * (0.1 + 0.65 * index as f32 / (RAYS * 6) as f32)))
            .collect();
        let typical = Vec3::from_array([0, 1, 2].map(|channel| {
            let mut levels: Vec<f32> = inner.iter().map(|colour| colour[channel]).collect();
            *levels.select_nth_unstable_by(inner.len() / 2, f32::total_cmp).1
        }));
        let radius_px = radii.element_product().sqrt();
        let outline = Outline(trace(&patch, centre, radii, typical).map(|reach| reach / radius_px));
        let halve = |level: &RgbImage| {
            let (width, height) = (level.width() / 2, level.height() / 2);
            (width.min(height) >= 12).then(|| imageops::resize(level, width, height, FilterType::Triangle))
        };
        let levels = std::iter::successors(Some(patch), halve).collect();
        let mut cutout = Self { levels, centre, radius_px, outline, tone: to_hsv(typical), covered: 0.0 };
        let covered = inner.iter().filter(|&&colour| cutout.skin_share(to_hsv(colour)) < 0.5).count();
        cutout.covered = covered as f32 / inner.len() as f32;
        cutout
    }

    /// The fruit's radius in the photograph. Drawn larger, it is blurred.
    pub fn radius_px(&self) -> f32 {
        self.radius_px
    }

    /// Whether nothing but skin shows inside the outline.
    pub fn is_bare(&self) -> bool {
        self.covered < 0.04
    }

    /// Whether enough skin shows to recolour it, crack it or move it to another background.
    pub fn is_mostly_skin(&self) -> bool {
        self.covered < 0.22
    }

    /// The colour at `offset` radii from the centre, for a fruit drawn `radius_px` large.
    pub(super) fn colour(&self, offset: Vec2, radius_px: f32) -> Colour {
        let halvings = ((self.radius_px / radius_px * 1.2) as u32).max(1).ilog2() as usize;
        let level = &self.levels[halvings.min(self.levels.len() - 1)];
        let scale = Size::of(level).as_vec2() / Size::of(&self.levels[0]).as_vec2();
        sample(level, (self.centre + offset * self.radius_px) * scale)
    }

    /// From 1 for this fruit's skin to 0 for a leaf, a sepal or glare.
    pub(super) fn skin_share(&self, tone: Vec3) -> f32 {
        ramp(32.0, 18.0, (tone.x - self.tone.x).abs()) * ramp(0.3, 0.6, tone.y / self.tone.y.max(0.01))
    }
}

/// The smooth closed path along which the colour turns most sharply away from `typical`.
fn trace(photo: &RgbImage, centre: Vec2, radii: Vec2, typical: Colour) -> [f32; RAYS] {
    let tint = |colour: Colour| colour / (colour.element_sum() + 0.15);
    let unlike = |at: Vec2| {
        let colour = sample(photo, centre + at);
        (tint(colour).distance(tint(typical)) + 0.15 * colour.distance(typical)).min(0.45)
    };
    let reach = |index: usize, step: f32| ellipse_reach(ray(index), radii) * (NEAREST + STEP * step);
    let gain = |index: usize, step: usize| {
        let at = |shift: f32| ray(index) * reach(index, step as f32 + shift);
        let outside_box = ((at(0.0).abs() / radii).max_element() - 1.03).max(0.0);
        let off_ellipse = (NEAREST + STEP * step as f32 - 1.0).abs();
        unlike(at(1.5)) - unlike(at(-1.5)) - 0.15 * off_ellipse - 3.0 * outside_box
    };
    let gains: Vec<[f32; STEPS]> = (0..RAYS).map(|index| std::array::from_fn(|step| gain(index, step))).collect();
    // Three laps, so that the middle one has forgotten where the path began and ended.
    let mut totals = [0.0; STEPS];
    let mut came_from = Vec::with_capacity(3 * RAYS);
    for gains in gains.iter().cycle().take(3 * RAYS) {
        let best: [(usize, f32); STEPS] = std::array::from_fn(|step| {
            let options = step.saturating_sub(3)..(step + 4).min(STEPS);
            let scored = options.map(|from| (from, totals[from] - 0.012 * (from.abs_diff(step) as f32).powi(2)));
            scored.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
        });
        totals = std::array::from_fn(|step| best[step].1 + gains[step]);
        came_from.push(best.map(|best| best.0));
    }
    let mut steps = [0.0; RAYS];
    let mut step = STEPS / 2;
    for (index, from) in came_from.iter().enumerate().skip(RAYS).rev() {
        steps[index % RAYS] = step as f32;
        step = from[step];
    }
    // Half a step in, to leave the old background's fringe behind.
    let smoothed =
        |index: usize| (steps[(index + RAYS - 1) % RAYS] + steps[index] + steps[(index + 1) % RAYS]) / 3.0 - 0.5;
    std::array::from_fn(|index| reach(index, smoothed(index)))
}
