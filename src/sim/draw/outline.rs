//! A fruit's silhouette, as its distance from the centre in each direction.

use std::f32::consts::TAU;

use glam::Vec2;

use crate::frame::Rect;

pub(super) const RAYS: usize = 64;

#[derive(Clone)]
pub(super) struct Outline(pub [f32; RAYS]);

pub(super) fn ray(index: usize) -> Vec2 {
    Vec2::from_angle(TAU * index as f32 / RAYS as f32)
}

/// The distance from an ellipse's centre to its edge.
pub(super) fn ellipse_reach(direction: Vec2, radii: Vec2) -> f32 {
    (direction / radii).length_recip()
}

impl Outline {
    pub fn from_fn(mut reach: impl FnMut(Vec2) -> f32) -> Self {
        Self(std::array::from_fn(|index| reach(ray(index))))
    }

    pub fn reach(&self, direction: Vec2) -> f32 {
        let position = (direction.to_angle() / TAU + 1.0) * RAYS as f32;
        let before = position as usize;
        let (first, second) = (self.0[before % RAYS], self.0[(before + 1) % RAYS]);
        first + (second - first) * (position - before as f32)
    }

    pub fn bounds(&self, centre: Vec2) -> Rect {
        enclosing((0..RAYS).map(|index| centre + ray(index) * self.0[index]))
    }
}

pub(super) fn enclosing(points: impl Iterator<Item = Vec2>) -> Rect {
    let nothing = Rect { min: Vec2::INFINITY, max: Vec2::NEG_INFINITY };
    points.fold(nothing, |bounds, point| Rect { min: bounds.min.min(point), max: bounds.max.max(point) })
}
