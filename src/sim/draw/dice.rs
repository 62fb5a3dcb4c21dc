//! Seeded chance.

use std::f32::consts::TAU;

use glam::{Vec2, Vec3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub struct Dice(Pcg64Mcg);

impl Dice {
    /// Each `stream` of a seed is independent, so pictures can be drawn in any order.
    pub fn new(seed: u64, stream: u64) -> Self {
        let base: u64 = Pcg64Mcg::seed_from_u64(seed).random();
        Self(Pcg64Mcg::seed_from_u64(base.wrapping_add(stream)))
    }

    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.0.random::<f32>()
    }

    /// As likely to double as to halve: for sizes.
    pub fn scale(&mut self, low: f32, high: f32) -> f32 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// Within `spread` of zero, and mostly near it.
    pub fn about(&mut self, spread: f32) -> f32 {
        (self.0.random::<f32>() - self.0.random::<f32>()) * spread
    }

    /// Both ends included.
    pub fn count(&mut self, least: usize, most: usize) -> usize {
        self.0.random_range(least..=most)
    }

    pub fn chance(&mut self, probability: f32) -> bool {
        self.0.random::<f32>() < probability
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.count(0, choices.len() - 1)]
    }

    pub fn weighted<T: Copy>(&mut self, choices: &[(T, f32)]) -> T {
        let mut left = self.between(0.0, choices.iter().map(|choice| choice.1).sum());
        let chosen = choices.iter().find(|choice| {
            left -= choice.1;
            left < 0.0
        });
        chosen.unwrap_or(&choices[0]).0
    }

    pub fn angle(&mut self) -> f32 {
        self.between(0.0, TAU)
    }

    pub fn heading(&mut self) -> Vec2 {
        Vec2::from_angle(self.angle())
    }

    pub fn within(&mut self, extent: Vec2) -> Vec2 {
        Vec2::new(self.between(0.0, extent.x), self.between(0.0, extent.y))
    }

    /// A point of the unit sphere whose height, towards the camera, is at least `lowest`.
    pub fn on_sphere(&mut self, lowest: f32) -> Vec3 {
        let height = self.between(lowest, 1.0);
        (self.heading() * (1.0 - height * height).sqrt()).extend(height)
    }

    pub fn bits(&mut self) -> u32 {
        self.0.random()
    }
}
