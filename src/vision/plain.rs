//! Finds fruit on a plain background with no network: Otsu's threshold on the red and green channels.

use std::f32::consts::FRAC_PI_4;

use anyhow::Result;
use glam::Vec2;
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

/// Otsu splits even an empty belt in two. Fruit differs from the background by at least this many levels, and by
/// this many of the background's own standard deviations.
const LEAST_CONTRAST: f32 = 30.0;
const LEAST_DEVIATIONS: f32 = 4.5;
/// Specks and stalks up to twice this wide are wiped out, in pixels of the shrunken picture.
const WIPED_PX: u8 = 2;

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
        found.sort_unstable_by(|a, b| b.confidence.total_cmp(&a.confidence));
        found.truncate(MOST_FRUIT);
        Ok(())
    }
}

/// White on fruit, with a black pixel added on each side so that every outline closes.
fn mask(picture: &RgbImage) -> GrayImage {
    let (width, height) = picture.dimensions();
    let mut mask = GrayImage::new(width + 2, height + 2);
    for channel in [0, 1] {
        let levels = GrayImage::from_fn(width, height, |x, y| Luma([picture[(x, y)][channel]]));
        let Some(is_fruit) = split(&levels) else { continue };
        for (x, y, _) in levels.enumerate_pixels().filter(|(_, _, level)| is_fruit(level[0])) {
            mask[(x + 1, y + 1)] = Luma([255]);
        }
    }
    open_mut(&mut mask, Norm::L1, WIPED_PX);
    mask
}

/// Which levels are fruit: those on the other side of Otsu's threshold from most of the picture's edge.
fn split(levels: &GrayImage) -> Option<impl Fn(u8) -> bool + use<>> {
    let (threshold, (width, height)) = (otsu_level(levels), levels.dimensions());
    let edge =
        (0..width).flat_map(|x| [(x, 0), (x, height - 1)]).chain((0..height).flat_map(|y| [(0, y), (width - 1, y)]));
    let is_dark = edge.filter(|&at| levels[at][0] <= threshold).count() as u32 >= width + height;
    let is_fruit = move |level: u8| (level > threshold) == is_dark;
    let mut sums = [[0_u64; 3]; 2];
    for &level in levels.iter() {
        let ([count, sum, squares], value) = (&mut sums[usize::from(is_fruit(level))], u64::from(level));
        (*count, *sum, *squares) = (*count + 1, *sum + value, *squares + value * value);
    }
    let [[background, square], [fruit, _]] =
        sums.map(|[count, sum, squares]| [sum, squares].map(|total| total as f32 / count as f32));
    let deviation = (square - background * background).max(0.0).sqrt();
    ((fruit - background).abs() >= LEAST_CONTRAST.max(LEAST_DEVIATIONS * deviation)).then_some(is_fruit)
}

/// Stands for a confidence: 1 for an ellipse up to twice as long as it is wide, and less for rails, seams and scraps.
fn roundness(area: f32, bounds: Rect) -> f32 {
    let (filled, extent) = (area / (FRAC_PI_4 * bounds.area()).max(1.0), bounds.extent().max(Vec2::ONE));
    filled.min(filled.recip()) * (2.0 * extent.min_element() / extent.max_element()).min(1.0)
}
