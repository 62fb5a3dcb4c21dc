//! How good a picture is, from a few thousand of its pixels. Nothing here allocates.

use glam::{Vec2, Vec3};

use crate::frame::{Frame, PixelFormat, Rect};

/// Points along each side of the picture.
const POINTS: usize = 48;
/// Points across a fruit's edge, and the share of its diameter that they span.
const PROFILE: usize = 25;
const PROFILE_SPAN: f32 = 0.36;
/// An edge of less contrast than this, in levels, has no width to speak of.
const FAINTEST_EDGE: f32 = 40.0;

/// A picture in which nothing can be made out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Dark,
    BlownOut,
}

pub fn exposure(frame: &Frame) -> Option<Exposure> {
    let (mut black, mut white) = (0, 0);
    for level in lattice(frame.size().bounds(), POINTS).map(|at| luma(colour(frame, at))) {
        black += usize::from(level < 8.0);
        white += usize::from(level > 250.0);
    }
    let nearly_all = POINTS * POINTS * 995 / 1000;
    (black > nearly_all).then_some(Exposure::Dark).or((white > nearly_all).then_some(Exposure::BlownOut))
}

/// Highest when the lens is in focus: the contrast between neighbouring pixels, in thousandths of the brightness.
/// It compares only pictures of one scene.
pub fn focus(frame: &Frame) -> f32 {
    let (mut steps, mut light) = (0.0, 0.0);
    for at in lattice(frame.size().bounds(), 2 * POINTS) {
        let [here, right, below] = [at, at + 2.0 * Vec2::X, at + 2.0 * Vec2::Y].map(|at| luma(colour(frame, at)));
        steps += (right - here).powi(2) + (below - here).powi(2);
        light += here.max(8.0).powi(2);
    }
    1000.0 * (steps / light).sqrt()
}

/// The width of a fruit's outline, in percent of its diameter, along the axis where it is softer: a moving belt
/// smears only one. `None` if the fruit is cut, tiny or hard to tell from the belt.
pub fn blur_percent(frame: &Frame, fruit: Rect) -> Option<f32> {
    let diameter = fruit.extent().min_element();
    let reach = Rect::around(fruit.centre(), fruit.extent() + diameter * PROFILE_SPAN);
    if diameter < 48.0 || reach.intersection(frame.size().bounds()) != reach {
        return None;
    }
    let width = |outwards: Vec2| {
        let (edge, step) = (fruit.centre() + outwards * fruit.extent() / 2.0, PROFILE_SPAN / (PROFILE - 1) as f32);
        let at = |index: usize| edge + outwards * diameter * (index as f32 * step - PROFILE_SPAN / 2.0);
        let profile: [Vec3; PROFILE] = std::array::from_fn(|index| colour(frame, at(index)));
        let contrast = profile[0].distance(profile[PROFILE - 1]);
        let steepest = profile.windows(3).map(|three| three[0].distance(three[2]) / 2.0).fold(0.0, f32::max);
        (contrast > FAINTEST_EDGE).then(|| 100.0 * step * contrast / steepest)
    };
    // A shadow or a neighbour softens one side, so the sharper of the two counts.
    let along = |axis: Vec2| [axis, -axis].into_iter().filter_map(width).reduce(f32::min);
    Some(along(Vec2::X)?.max(along(Vec2::Y)?))
}

/// The middles of the cells of a square grid over `area`, row by row.
pub(super) fn lattice(area: Rect, side: usize) -> impl Iterator<Item = Vec2> + Clone {
    let cell = area.extent() / side as f32;
    (0..side * side).map(move |index| area.min + cell * (Vec2::new((index % side) as f32, (index / side) as f32) + 0.5))
}

pub(super) fn luma(colour: Vec3) -> f32 {
    colour.dot(Vec3::new(0.299, 0.587, 0.114))
}

/// Red, green and blue from 0 to 255, as the mean of the four pixels round a point.
pub(super) fn colour(frame: &Frame, at: Vec2) -> Vec3 {
    let corner = (at - 0.5).min(frame.size().as_vec2() - 2.0).as_uvec2();
    let (width, bytes) = (frame.size().width as usize, frame.bytes());
    let raw = |(right, down): (usize, usize)| {
        let (x, y) = (corner.x as usize + right, corner.y as usize + down);
        let (pixel, pair) = (y * width + x, y * width + (x & !1));
        let places = match frame.format() {
            PixelFormat::Rgb24 => [3 * pixel, 3 * pixel + 1, 3 * pixel + 2],
            PixelFormat::Bgr24 => [3 * pixel + 2, 3 * pixel + 1, 3 * pixel],
            PixelFormat::Yuyv => [2 * pixel, 2 * pair + 1, 2 * pair + 3],
            PixelFormat::Uyvy => [2 * pixel + 1, 2 * pair, 2 * pair + 2],
            PixelFormat::Nv12 => {
                let chroma = frame.size().pixels() + y / 2 * width + (x & !1);
                [pixel, chroma, chroma + 1]
            }
        };
        Vec3::from_array(places.map(|place| bytes.get(place).copied().unwrap_or_default().into()))
    };
    let mean = [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter().map(raw).sum::<Vec3>() / 4.0;
    if matches!(frame.format(), PixelFormat::Rgb24 | PixelFormat::Bgr24) {
        return mean;
    }
    let [y, u, v] = (mean - Vec3::new(16.0, 128.0, 128.0)).to_array();
    (1.164 * y + Vec3::new(1.596 * v, -0.392 * u - 0.813 * v, 2.017 * u)).clamp(Vec3::ZERO, Vec3::splat(255.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Placement, Resampler, Size};

    #[test]
    fn every_format_is_sampled_as_the_networks_see_it() {
        let size = Size::new(16, 16);
        for format in PixelFormat::ALL {
            let pattern = (0..format.frame_bytes(size)).map(|place| 90 + (place * 7 % 23 + place / 8 % 40) as u8);
            let (bytes, mut resampler) = (Vec::from_iter(pattern), Resampler::default());
            let frame = Frame::new(format, size, &bytes).unwrap();
            resampler.load(&frame).unwrap();
            let rgb = resampler.picture(&Placement::letterbox(size, size)).unwrap();
            for at in lattice(size.bounds(), 7) {
                assert!(colour(&frame, at).abs_diff_eq(colour(&Frame::from(&rgb), at), 2.5), "{format:?} at {at}");
            }
        }
    }
}
