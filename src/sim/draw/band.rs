//! An arc on the unit sphere: the path of a crack, or the shape of a lamp's reflection.

use std::f32::consts::FRAC_PI_2;

use glam::{Vec2, Vec3};

#[derive(Clone)]
pub(super) struct Band {
    pole: Vec3,
    middle: Vec3,
    forward: Vec3,
    latitude: f32,
    half_turn: f32,
    /// The heights along the pole between which a point can be on the band.
    heights: (f32, f32),
    /// In radians of the sphere.
    pub half_length: f32,
}

impl Band {
    /// Part of a great circle, centred on `middle` and heading for `towards`. Nothing lies further
    /// than `reach` from its line.
    pub fn straight(middle: Vec3, towards: Vec3, half_length: f32, reach: f32) -> Self {
        Self::new(middle.cross(towards).normalize_or(middle.any_orthonormal_vector()), middle, 0.0, half_length, reach)
    }

    /// Part of the circle that lies `radius` from `centre`, on the side of `towards`.
    pub fn ring(centre: Vec3, towards: Vec3, radius: f32, half_turn: f32, reach: f32) -> Self {
        let middle = towards.reject_from_normalized(centre).normalize_or(centre.any_orthonormal_vector());
        Self::new(centre, middle, FRAC_PI_2 - radius, half_turn, reach)
    }

    fn new(pole: Vec3, middle: Vec3, latitude: f32, half_turn: f32, reach: f32) -> Self {
        let height = |latitude: f32| latitude.clamp(-FRAC_PI_2, FRAC_PI_2).sin();
        Self {
            pole,
            middle,
            forward: pole.cross(middle),
            latitude,
            half_turn,
            heights: (height(latitude - reach), height(latitude + reach)),
            half_length: half_turn * latitude.cos(),
        }
    }

    /// How far along, from -1 to 1, and how far across, in radians, a point of the band lies.
    pub fn locate(&self, point: Vec3) -> Option<Vec2> {
        let height = point.dot(self.pole);
        if height < self.heights.0 || height > self.heights.1 {
            return None;
        }
        let along = point.dot(self.forward).atan2(point.dot(self.middle)) / self.half_turn;
        (along.abs() < 1.0).then(|| Vec2::new(along, height.asin() - self.latitude))
    }
}

/// The point `distance` radians from the stem, which is at +Z, in the direction `heading`.
pub(super) fn from_stem(heading: Vec2, distance: f32) -> Vec3 {
    (heading * distance.sin()).extend(distance.cos())
}
