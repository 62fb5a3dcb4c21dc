//! Where a fruit is in space, from a depth image that is aligned with its photograph.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use glam::{Vec2, Vec3};
use image::{DynamicImage, ImageBuffer, Luma};

use crate::frame::{Rect, Size, photo};

/// The share of a box's width and height that is its centre. A sphere falls away by 2% of its radius within it.
const CENTRE_SHARE: f32 = 0.25;

/// A pinhole camera, in pixels. As in OpenCV, the first pixel's centre is at zero.
#[derive(Clone, Copy, Debug)]
pub struct Intrinsics {
    focal: Vec2,
    principal: Vec2,
}

impl FromStr for Intrinsics {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Option<Vec<f32>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
        match numbers.as_deref() {
            Some(all @ &[fx, fy, cx, cy]) if all.iter().all(|number| number.is_finite()) && fx.min(fy) >= 1.0 => {
                Ok(Self { focal: Vec2::new(fx, fy), principal: Vec2::new(cx, cy) })
            }
            _ => Err("give the focal lengths and the principal point in pixels, such as 615,615,319.5,239.5"),
        }
    }
}

/// In the camera's axes: x to the right, y down and z ahead. Each is `None` where it cannot be measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// The point of the skin that faces the camera.
    pub skin_mm: Option<Vec3>,
    /// These two take the fruit for a sphere, and need its whole outline.
    pub centre_mm: Option<Vec3>,
    pub diameter_mm: Option<f32>,
}

pub struct DepthImage {
    steps: ImageBuffer<Luma<u16>, Vec<u16>>,
    step_mm: f32,
    camera: Intrinsics,
}

impl DepthImage {
    /// Reads the depths along the camera's axis for a photograph of this size.
    pub fn read(path: &Path, size: Size, camera: Intrinsics, step_mm: f32) -> Result<Self> {
        let read = || {
            let DynamicImage::ImageLuma16(steps) = photo::decode(path)? else {
                bail!(
                    "it is not 16-bit grey: save the camera's raw depths as PNG or TIFF, not a coloured view of them"
                );
            };
            let own = Size::new(steps.width(), steps.height());
            ensure!(own == size, "it is {own} and its photograph is {size}: have the camera align depth to colour");
            ensure!(
                camera.principal.cmpgt(Vec2::ZERO).all() && camera.principal.cmplt(size.as_vec2()).all(),
                "the principal point lies outside it: give --intrinsics for pictures of {size}"
            );
            Ok(Self { steps, step_mm, camera })
        };
        read().with_context(|| format!("cannot use {} as a depth image", path.display()))
    }

    pub fn locate(&self, fruit: Rect) -> Position {
        // Each edge of the box is a plane through the camera that touches the sphere.
        let angles = |corner: Vec2| ((corner - 0.5 - self.camera.principal) / self.camera.focal).map(f32::atan);
        let (first, last) = (angles(fruit.min), angles(fruit.max));
        let (heading, half_width) = ((first + last) / 2.0, (last - first) / 2.0);
        let ray = heading.map(f32::tan).extend(1.0);
        let middle = ray.truncate() * self.camera.focal + self.camera.principal + 0.5;
        let Some(depth_mm) = self.median_mm(Rect::around(middle, fruit.extent() * CENTRE_SHARE)) else {
            return Position::default();
        };
        let radius_per_depth = (half_width.map(f32::sin) / heading.map(f32::cos)).element_sum() / 2.0;
        let is_whole = fruit.min.min_element() >= 1.0 && (self.bounds().max - fruit.max).min_element() >= 1.0;
        let centre_depth_mm = is_whole.then(|| depth_mm / (1.0 - radius_per_depth / ray.length()));
        Position {
            skin_mm: Some(ray * depth_mm),
            centre_mm: centre_depth_mm.map(|depth_mm| ray * depth_mm),
            diameter_mm: centre_depth_mm.map(|depth_mm| 2.0 * radius_per_depth * depth_mm),
        }
    }

    fn bounds(&self) -> Rect {
        Size::new(self.steps.width(), self.steps.height()).bounds()
    }

    fn median_mm(&self, patch: Rect) -> Option<f32> {
        let patch = patch.intersection(self.bounds());
        let (first, end) = (patch.min.floor().as_uvec2(), patch.max.ceil().as_uvec2());
        let all = (first.y..end.y).flat_map(|y| (first.x..end.x).map(move |x| self.steps[(x, y)][0]));
        // Cameras mark a pixel with no depth by either end of the range.
        let mut valid: Vec<u16> = all.filter(|steps| (1..u16::MAX).contains(steps)).collect();
        let middle = valid.len().checked_sub(1)? / 2;
        Some(f32::from(*valid.select_nth_unstable(middle).1) * self.step_mm)
    }
}
