//! Colours as a camera records them: sRGB, from 0 to 1.

use glam::{Vec2, Vec3};
use image::{Rgb, RgbImage};

pub(super) type Colour = Vec3;

pub(super) fn from_pixel(pixel: &Rgb<u8>) -> Colour {
    Vec3::from_array(pixel.0.map(f32::from)) * (1.0 / 255.0)
}

pub(super) fn to_pixel(colour: Colour) -> Rgb<u8> {
    Rgb((colour * 255.0 + 0.5).to_array().map(|level| level as u8))
}

/// Bilinear, and mirrored beyond the picture's edges.
pub(super) fn sample(picture: &RgbImage, at: Vec2) -> Colour {
    let axis = |position: f32, length: u32| {
        let last = (length - 1) as f32;
        let mut inside = (position - 0.5).abs();
        if inside > last {
            inside = last - (inside % (2.0 * last).max(1.0) - last).abs();
        }
        let first = inside as u32;
        (first, (first + 1).min(length - 1), inside - first as f32)
    };
    let ((left, right, across), (top, bottom, down)) = (axis(at.x, picture.width()), axis(at.y, picture.height()));
    let row = |y| from_pixel(picture.get_pixel(left, y)).lerp(from_pixel(picture.get_pixel(right, y)), across);
    row(top).lerp(row(bottom), down)
}

pub(super) fn luma(colour: Colour) -> f32 {
    colour.dot(Vec3::new(0.299, 0.587, 0.114))
}

/// Hue is in degrees: red at 0, yellow at 60, green at 120.
pub(super) fn hsv(hue: f32, saturation: f32, value: f32) -> Colour {
    let channel = |peak: f32| {
        let away = ((hue - peak + 540.0) % 360.0 - 180.0).abs();
        1.0 - saturation.clamp(0.0, 1.0) * (away / 60.0 - 1.0).clamp(0.0, 1.0)
    };
    Vec3::new(channel(0.0), channel(120.0), channel(240.0)) * value
}

/// Hue from -120 to 240, so that no tomato lies across the seam; then saturation and value.
pub(super) fn to_hsv(colour: Colour) -> Vec3 {
    let value = colour.max_element();
    let spread = (value - colour.min_element()).max(1e-5);
    let sixths = if value == colour.x {
        (colour.y - colour.z) / spread
    } else if value == colour.y {
        2.0 + (colour.z - colour.x) / spread
    } else {
        4.0 + (colour.x - colour.y) / spread
    };
    Vec3::new(if sixths > 4.0 { sixths - 6.0 } else { sixths } * 60.0, spread / value.max(1e-3), value)
}
