//! Sizes and boxes, in pixels.

use std::fmt;

use glam::Vec2;
use image::RgbImage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub fn of(image: &RgbImage) -> Self {
        Self::new(image.width(), image.height())
    }

    pub fn pixels(self) -> usize {
        self.width as usize * self.height as usize
    }

    pub fn as_vec2(self) -> Vec2 {
        Vec2::new(self.width as f32, self.height as f32)
    }

    pub fn bounds(self) -> Rect {
        Rect { min: Vec2::ZERO, max: self.as_vec2() }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// A box by its edges: pixel `n` spans `n..n + 1`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub min: Vec2,
    pub max: Vec2,
}

impl Rect {
    pub const fn new(x0: f32, y0: f32, x1: f32, y1: f32) -> Self {
        Self { min: Vec2::new(x0, y0), max: Vec2::new(x1, y1) }
    }

    pub fn around(centre: Vec2, extent: Vec2) -> Self {
        Self { min: centre - extent / 2.0, max: centre + extent / 2.0 }
    }

    pub fn corners(self) -> [f32; 4] {
        [self.min.x, self.min.y, self.max.x, self.max.y]
    }

    pub fn centre(self) -> Vec2 {
        (self.min + self.max) / 2.0
    }

    /// Width and height; zero where the edges have crossed.
    pub fn extent(self) -> Vec2 {
        (self.max - self.min).max(Vec2::ZERO)
    }

    pub fn area(self) -> f32 {
        self.extent().element_product()
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// Intersection over union.
    pub fn iou(self, other: Self) -> f32 {
        let shared = self.intersection(other).area();
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }
}
