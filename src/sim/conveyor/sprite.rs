//! A fruit that is drawn once, and then only copied: the demo shares its cores with the daemon.

use std::ops::Range;

use glam::{IVec2, Vec2};
use image::{Rgb, RgbImage};

use crate::sim::draw::{Canvas, Fruit, Lighting, Pose};

/// Room for the shadow and the calyx, in radii.
const REACH: f32 = 1.6;
/// A pixel within this of the belt's colour is left to the belt.
const UNTOUCHED: u8 = 3;

/// Part of a row.
struct Run {
    /// From the fruit's centre.
    start: IVec2,
    bytes: Range<usize>,
    is_body: bool,
}

pub(super) struct Sprite {
    runs: Vec<Run>,
    bytes: Vec<u8>,
}

impl Sprite {
    /// The pose's centre is ignored.
    pub(super) fn new(fruit: &Fruit, pose: Pose, belt: Rgb<u8>) -> Self {
        let half = (REACH * pose.radius_px).ceil() as u32;
        let (mut tile, pose) =
            (RgbImage::from_pixel(2 * half, 2 * half, belt), Pose { centre: Vec2::splat(half as f32), ..pose });
        fruit.draw(&mut Canvas::new(&mut tile), &pose, &Lighting::line());
        let (body, mut sprite) = (fruit.bounds(&pose), Self { runs: Vec::new(), bytes: Vec::new() });
        let mut next = None;
        for (x, y, pixel) in tile.enumerate_pixels() {
            let is_body =
                ((Vec2::new(x as f32, y as f32) - body.centre()) / (body.extent() / 2.0 + 1.0)).length() < 1.0;
            if is_body || pixel.0.iter().zip(belt.0).any(|(value, plain)| value.abs_diff(plain) > UNTOUCHED) {
                let end = sprite.bytes.len();
                if next != Some((x, y, is_body)) {
                    sprite.runs.push(Run {
                        start: IVec2::new(x as i32, y as i32) - half as i32,
                        bytes: end..end,
                        is_body,
                    });
                }
                sprite.bytes.extend(pixel.0);
                sprite.runs.last_mut().expect("one was pushed").bytes.end += 3;
                next = Some((x + 1, y, is_body));
            }
        }
        sprite
    }

    /// Copies either the body or what lies round it, so that no shadow is put over a neighbour.
    pub(super) fn paste(&self, picture: &mut RgbImage, centre: IVec2, is_body: bool) {
        let (width, height) = (picture.width() as i32, picture.height() as i32);
        for run in self.runs.iter().filter(|run| run.is_body == is_body) {
            let start = centre + run.start;
            let (from, to) = (start.x.max(0), (start.x + run.bytes.len() as i32 / 3).min(width));
            if from < to && (0..height).contains(&start.y) {
                let bytes = &self.bytes[run.bytes.start + 3 * (from - start.x) as usize..][..3 * (to - from) as usize];
                (**picture)[3 * (start.y * width + from) as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}
