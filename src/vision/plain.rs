//! Finds fruit on a plain background with no network: Otsu's threshold on the red and green channels.
//!
//! The background's own colour is taken out of both first, at whatever brightness it has there. On the raw channels,
//! the threshold follows the sheen and the shadows of the belt instead.

use std::f32::consts::FRAC_PI_4;

use anyhow::Result;
use glam::{Vec2, Vec3};
use image::{GrayImage, Luma, RgbImage};
use imageproc::contours::{BorderType, Contour, find_contours};
use imageproc::contrast::otsu_level;
use imageproc::distance_transform::Norm;
use imageproc::geometry::contour_area;
use imageproc::morphology::open_mut;

use super::{Detection, MOST_FRUIT};
use crate::config::DetectorConfig;
use crate::frame::{Frame, Placement, Rect, Resampler, Size};

/// The one class that it finds.
pub const CLASS: &str = "fruit";

/// Otsu splits even an empty belt in two. Fruit differs from the background by at least this many levels.
const LEAST_CONTRAST: u64 = 15;
/// As a share of the background's brightness. What is darker is fruit, even if it has no colour.
const DARKEST_SHADOW: f32 = 0.3;
/// Specks and stalks up to twice this wide are wiped out, in pixels of the shrunken picture.
const WIPED_PX: u8 = 2;

/// What is under this share of the largest fruit across is a scrap, such as the end of a stalk.
const SCRAP: f32 = 0.3;

pub(super) struct Finder {
    resampler: Resampler,
    longest_px: f32,
    confidence: f32,
}

impl Finder {
    pub(super) fn new(config: &DetectorConfig) -> Self {
        Self { resampler: Resampler::default(), longest_px: config.input_px as f32, confidence: config.confidence }
    }

    pub(super) fn load(&mut self, frame: &Frame) -> Result<()> {
        self.resampler.load(frame)
    }

    pub(super) fn find(&mut self, region: Rect, found: &mut Vec<Detection>) -> Result<()> {
        let scale = (self.longest_px / region.extent().max_element()).min(1.0);
        let [width, height] = (region.extent() * scale).round().max(Vec2::ONE).as_uvec2().into();
        let mut shrunken = Placement::letterbox_of(region, Size::new(width, height));
        // Padding would pass for an object.
        (shrunken.input, shrunken.window.left, shrunken.window.top) = (shrunken.window.size, 0, 0);
        let mask = mask(&self.resampler.picture(&shrunken)?);
        // Taking only the outermost outlines closes the holes that glare and blemishes leave.
        let is_outermost =
            |outline: &Contour<u32>| outline.border_type == BorderType::Outer && outline.parent.is_none();
        found.clear();
        found.extend(find_contours(&mask).into_iter().filter(is_outermost).map(|outline| {
            let points = || outline.points.iter().map(|point| Vec2::new(point.x as f32, point.y as f32));
            let centres = Rect { min: points().fold(Vec2::MAX, Vec2::min), max: points().fold(Vec2::MIN, Vec2::max) };
            let rect = shrunken.to_frame(Rect { min: centres.min - 1.0, max: centres.max }).intersection(region);
            Detection { rect, class: 0, confidence: roundness(contour_area(&outline.points) as f32, centres) }
        }));
        found.retain(|found| found.confidence >= self.confidence);
        let largest = found.iter().map(|found| found.rect.extent().max_element()).fold(0.0, f32::max);
        found.retain(|found| found.rect.extent().max_element() >= SCRAP * largest);
        found.sort_unstable_by(|a, b| b.confidence.total_cmp(&a.confidence));
        found.truncate(MOST_FRUIT);
        Ok(())
    }
}

/// White on fruit, with a black pixel added on each side so that every outline closes.
fn mask(picture: &RgbImage) -> GrayImage {
    let (width, height) = picture.dimensions();
    let background = background(picture);
    let per_brightness = background / background.length_squared();
    let [mut red, mut green] = [(); 2].map(|()| GrayImage::new(width, height));
    for ((pixel, red), green) in picture.pixels().zip(red.iter_mut()).zip(green.iter_mut()) {
        let colour = Vec3::from(pixel.0.map(f32::from));
        let own = (colour - background * colour.dot(per_brightness).max(DARKEST_SHADOW)).abs();
        (*red, *green) = (own.x as u8, own.y as u8);
    }
    let mut mask = GrayImage::new(width + 2, height + 2);
    for levels in [red, green] {
        let Some(threshold) = threshold(&levels) else { continue };
        for (x, y, _) in levels.enumerate_pixels().filter(|(_, _, level)| level[0] > threshold) {
            mask[(x + 1, y + 1)] = Luma([255]);
        }
    }
    open_mut(&mut mask, Norm::L1, WIPED_PX);
    mask
}

/// The median colour of the picture's edge.
fn background(picture: &RgbImage) -> Vec3 {
    let (width, height) = picture.dimensions();
    let across = (0..width).flat_map(|x| [(x, 0), (x, height - 1)]);
    let edge = across.chain((0..height).flat_map(|y| [(0, y), (width - 1, y)]));
    Vec3::from([0, 1, 2].map(|channel| {
        let mut levels = Vec::from_iter(edge.clone().map(|at| picture[at][channel]));
        f32::from(*levels.select_nth_unstable((width + height) as usize).1).max(1.0)
    }))
}

/// Otsu's, unless there is too little between its two sides.
fn threshold(levels: &GrayImage) -> Option<u8> {
    let (threshold, mut sums, mut counts) = (otsu_level(levels), [0_u64; 2], [0_u64; 2]);
    for &level in levels.iter() {
        sums[usize::from(level > threshold)] += u64::from(level);
        counts[usize::from(level > threshold)] += 1;
    }
    (sums[1].checked_div(counts[1])? >= sums[0].checked_div(counts[0])? + LEAST_CONTRAST).then_some(threshold)
}

/// Stands for a confidence: 1 for an ellipse up to twice as long as it is wide, and less for rails, seams and scraps.
fn roundness(area: f32, bounds: Rect) -> f32 {
    let (filled, extent) = (area / (FRAC_PI_4 * bounds.area()).max(1.0), bounds.extent().max(Vec2::ONE));
    filled.min(filled.recip()) * (2.0 * extent.min_element() / extent.max_element()).min(1.0)
}

#[cfg(test)]
mod tests {
    use image::Rgb;

    use super::*;

    #[test]
    fn a_scrap_beside_fruit_is_not_fruit() {
        let discs = [(60.0, 40.0), (160.0, 20.0), (250.0, 8.0)];
        let picture = RgbImage::from_fn(320, 120, |x, y| {
            let is_on = discs.iter().any(|&(centre, radius)| (x as f32 - centre).hypot(y as f32 - 60.0) < radius);
            Rgb(if is_on { [200, 40, 30] } else { [46, 78, 115] })
        });
        let (mut finder, mut found) = (Finder::new(&DetectorConfig::default()), Vec::new());
        finder.load(&Frame::from(&picture)).unwrap();
        finder.find(Size::of(&picture).bounds(), &mut found).unwrap();
        assert_eq!(found.len(), 2);
        assert!(found.iter().all(|found| found.rect.max.x < 200.0));
    }
}
