//! Smooth random textures.

use glam::{Vec2, Vec3};

use super::Dice;

/// Value noise, from -1 to 1, with features one unit across.
#[derive(Clone, Copy)]
pub(super) struct Noise(u32);

impl Noise {
    pub fn new(dice: &mut Dice) -> Self {
        Self(dice.bits())
    }

    /// Unrelated from one lattice point to the next.
    pub fn white(self, x: i32, y: i32, z: i32) -> f32 {
        let mut hash = self.0
            ^ (x as u32).wrapping_mul(0x9E37_79B1)
            ^ (y as u32).wrapping_mul(0x85EB_CA77)
            ^ (z as u32).wrapping_mul(0xC2B2_AE3D);
        hash = (hash ^ (hash >> 15)).wrapping_mul(0x2C1B_3C6D);
        hash = (hash ^ (hash >> 13)).wrapping_mul(0x297A_2D39);
        hash as i32 as f32 / i32::MAX as f32
    }

    /// Each `lane` is a different curve.
    pub fn line(self, x: f32, lane: i32) -> f32 {
        blend_cells(x, |x| self.white(x, lane, 0))
    }

    pub fn plane(self, at: Vec2) -> f32 {
        blend_cells(at.y, |y| self.line(at.x, y))
    }

    pub fn solid(self, at: Vec3) -> f32 {
        blend_cells(at.z, |z| blend_cells(at.y, |y| blend_cells(at.x, |x| self.white(x, y, z))))
    }

    /// Three octaves: stains, marbling, dirt.
    pub fn cloud(self, at: Vec2) -> f32 {
        0.6 * self.plane(at) + 0.3 * self.plane(at * 2.7 + 11.0) + 0.2 * self.plane(at * 7.1 - 5.0)
    }
}

fn blend_cells(position: f32, cell: impl Fn(i32) -> f32) -> f32 {
    // `floor` is a library call on baseline x86-64.
    let first = position as i32 - i32::from(position < 0.0);
    let (before, after) = (cell(first), cell(first + 1));
    before + (after - before) * ramp(0.0, 1.0, position - first as f32)
}

/// Rises smoothly from 0 at `from` to 1 at `to`, which may be the smaller.
pub(super) fn ramp(from: f32, to: f32, value: f32) -> f32 {
    let share = ((value - from) / (to - from)).clamp(0.0, 1.0);
    share * share * (3.0 - 2.0 * share)
}

/// The share of a pixel that a stripe covers, at `distance` from its middle. Hairlines fade, not break up.
pub(super) fn stripe(distance: f32, half_width: f32, pixel: f32) -> f32 {
    let covered = (distance + pixel / 2.0).min(half_width) - (distance - pixel / 2.0).max(-half_width);
    (covered / pixel).max(0.0)
}
