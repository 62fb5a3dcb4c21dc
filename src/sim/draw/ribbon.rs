//! A tapering, curving strip: sepals, stems, leaves and fingers.

use glam::{Vec2, Vec3};

use super::Dice;
use super::canvas::{Canvas, Dab};
use super::colour::{Colour, hsv, luma};
use super::noise::{Noise, ramp, stripe};
use super::outline::enclosing;
use crate::frame::Rect;

pub(super) const JOINTS: usize = 9;

#[derive(Clone, Copy, Default)]
pub(super) struct Joint {
    /// `z` is towards the camera, and zero at the fruit's horizon.
    pub at: Vec3,
    pub half_width: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Material {
    pub base: Colour,
    pub tip: Colour,
    /// A paler or darker midrib.
    pub rib: f32,
    /// Fine hairs that catch the light along the edges.
    pub down: f32,
    pub roundness: f32,
    pub grain: f32,
    pub noise: Noise,
}

impl Material {
    pub fn plant(dice: &mut Dice) -> Self {
        let dried = |dice: &mut Dice| hsv(dice.between(25.0, 62.0), dice.between(0.3, 0.7), dice.between(0.15, 0.62));
        let green = |dice: &mut Dice| hsv(dice.between(62.0, 125.0), dice.between(0.3, 0.85), dice.scale(0.18, 0.75));
        let base = if dice.chance(0.25) { dried(dice) } else { green(dice) };
        Self {
            base,
            tip: if dice.chance(0.3) { dried(dice) } else { base * dice.between(0.6, 1.3) },
            rib: dice.about(0.45),
            down: if dice.chance(0.5) { dice.between(0.1, 0.6) } else { 0.0 },
            roundness: dice.between(0.2, 0.7),
            grain: dice.between(0.08, 0.4),
            noise: Noise::new(dice),
        }
    }
}

pub(super) struct Ribbon(pub [Joint; JOINTS]);

/// The point of a ribbon's spine nearest to a pixel.
struct Nearest {
    along: f32,
    across: f32,
    half_width: f32,
    height: f32,
}

impl Ribbon {
    /// `joint` is given how far along it is, from 0 to 1.
    pub fn from_fn(mut joint: impl FnMut(f32) -> Joint) -> Self {
        Self(std::array::from_fn(|index| joint(index as f32 / (JOINTS - 1) as f32)))
    }

    /// Lies flat, and turns by `bend` radians over its length.
    pub fn arc(start: Vec2, heading: Vec2, length: f32, bend: f32, half_width: impl Fn(f32) -> f32) -> Self {
        let mut at = start;
        Self::from_fn(|along| {
            let joint = Joint { at: at.extend(1.0), half_width: half_width(along) };
            at += heading.rotate(Vec2::from_angle(bend * along)) * length / (JOINTS - 1) as f32;
            joint
        })
    }

    /// Calls `shade` for the pixels within `margin` of the ribbon, moved by `shift`.
    fn paint(&self, canvas: &mut Canvas, shift: Vec2, margin: f32, shade: impl Fn(&Nearest) -> Option<Dab>) {
        let widest = self.0.iter().map(|joint| joint.half_width).fold(0.0, f32::max);
        let spine = enclosing(self.0.iter().map(|joint| joint.at.truncate() + shift));
        canvas.paint(Rect::around(spine.centre(), spine.extent() + 2.0 * (widest + margin)), |at, _| {
            let nearest = self.nearest(at - shift);
            (nearest.across.abs() < nearest.half_width + margin).then(|| shade(&nearest))?
        });
    }

    fn nearest(&self, point: Vec2) -> Nearest {
        let mut best = (f32::MAX, 0, 0.0, 0.0);
        for (index, pair) in self.0.windows(2).enumerate() {
            let (from, step) = (point - pair[0].at.truncate(), (pair[1].at - pair[0].at).truncate());
            let share = (from.dot(step) / step.length_squared().max(1e-6)).clamp(0.0, 1.0);
            let distance_squared = (from - step * share).length_squared();
            if distance_squared < best.0 {
                best = (distance_squared, index, share, step.perp_dot(from));
            }
        }
        let (distance_squared, index, share, side) = best;
        let (from, to) = (self.0[index], self.0[index + 1]);
        Nearest {
            along: (index as f32 + share) / (JOINTS - 1) as f32,
            across: distance_squared.sqrt().copysign(side),
            half_width: from.half_width + (to.half_width - from.half_width) * share,
            height: from.at.z + (to.at.z - from.at.z) * share,
        }
    }

    /// The shadow of the part in front of the horizon.
    pub fn cast_shadow(&self, canvas: &mut Canvas, shift: Vec2, blur_px: f32, depth: f32) {
        self.paint(canvas, shift, blur_px, |near| {
            let cover = stripe(near.across, near.half_width, 2.0 * blur_px) * f32::from(near.height >= 0.0);
            Dab::plain(Colour::new(0.08, 0.0, 0.0), depth * cover)
        });
    }

    /// Draws the part in front of the horizon, or else the part behind it.
    pub fn draw(&self, canvas: &mut Canvas, material: &Material, in_front: bool) {
        if self.0.iter().all(|joint| (joint.at.z >= 0.0) != in_front) {
            return;
        }
        let length: f32 = self.0.windows(2).map(|pair| pair[0].at.distance(pair[1].at)).sum();
        let feature_px = self.0[JOINTS / 3].half_width.clamp(1.5, 14.0);
        let lane = self.0[JOINTS / 2].half_width * 91.0;
        self.paint(canvas, Vec2::ZERO, 1.5, |near| {
            let texture = Vec2::new(near.along * length * 0.5, near.across) / feature_px + lane;
            let grain = material.noise.cloud(texture);
            let half_width = near.half_width * (1.0 + 0.4 * material.grain * grain);
            let side = (near.across / half_width.max(0.3)).clamp(-1.0, 1.0);
            let relief =
                1.0 - material.roundness * (side - 0.3).powi(2) * 0.6 + material.rib * ramp(0.3, 0.0, side.abs());
            let colour = material.base.lerp(material.tip, near.along.powi(2)) * relief * (1.1 + material.grain * grain);
            let hairs =
                material.down * ramp(0.45, 1.0, side.abs()) * ramp(-0.6, 0.8, material.noise.plane(texture * 5.0));
            let colour = colour.lerp(Colour::splat(0.45 + luma(material.base)), hairs);
            Dab::plain(colour, stripe(near.across, half_width, 1.3) * f32::from((near.height >= 0.0) == in_front))
        });
    }
}
