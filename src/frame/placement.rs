//! Which part of a frame goes where in a network's input. Every back end follows these.

use glam::Vec2;

use super::{Rect, Size};

/// Fills the input where there is no picture. Ultralytics' detectors expect this grey too.
pub const PADDING_GREY: u8 = 114;

/// Shown round a fruit on each side, as a share of its box.
const CROP_MARGIN: f32 = 0.08;

/// A crop is stretched to fill the input, but no further than this: a sliver of fruit at the
/// picture's edge would smear into streaks that look like cracks.
const CROP_MAX_STRETCH: f32 = 1.5;

/// Whole pixels of a network's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub left: u32,
    pub top: u32,
    pub size: Size,
}

/// `source`, which lies inside the frame, is scaled onto `window`; the rest of `input` is padding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub source: Rect,
    pub window: Window,
    pub input: Size,
}

impl Placement {
    /// The whole frame, undistorted and centred.
    pub fn letterbox(frame: Size, input: Size) -> Self {
        Self::letterbox_of(frame.bounds(), input)
    }

    /// A part of the frame, undistorted and centred.
    pub fn letterbox_of(source: Rect, input: Size) -> Self {
        let scale = (input.as_vec2() / source.extent()).min_element();
        let scaled = (source.extent() * scale).round().max(Vec2::ONE).as_uvec2();
        let window = Window {
            left: (input.width - scaled.x) / 2,
            top: (input.height - scaled.y) / 2,
            size: Size::new(scaled.x, scaled.y),
        };
        Self { source, window, input }
    }

    /// One fruit with its margin, centred even where the frame's edge cuts the margin.
    pub fn crop(frame: Size, fruit: Rect, input: Size) -> Self {
        let last_pixel = frame.as_vec2() - 0.5;
        let centre = fruit.centre().max(Vec2::splat(0.5)).min(last_pixel);
        let shortest = (fruit.extent().max_element() / CROP_MAX_STRETCH).max(1.0);
        let extent = fruit.extent().max(Vec2::splat(shortest)) * (1.0 + 2.0 * CROP_MARGIN);
        let wanted = Rect::around(centre, extent);
        let source = wanted.intersection(frame.bounds());
        let to_input = |point: Vec2| ((point - wanted.min) / extent * input.as_vec2()).round();
        let first = to_input(source.min).min(input.as_vec2() - 1.0).as_uvec2();
        let end = to_input(source.max).min(input.as_vec2()).as_uvec2().max(first + 1);
        let size = Size::new(end.x - first.x, end.y - first.y);
        Self { source, window: Window { left: first.x, top: first.y, size }, input }
    }

    /// Takes a box in the input's pixels back to the frame's.
    pub fn to_frame(&self, in_input: Rect) -> Rect {
        let origin = Vec2::new(self.window.left as f32, self.window.top as f32);
        let scale = self.source.extent() / self.window.size.as_vec2();
        let map = |point: Vec2| self.source.min + (point - origin) * scale;
        Rect { min: map(in_input.min), max: map(in_input.max) }
    }
}

#[cfg(test)]
mod tests {
    use image::{Rgb, RgbImage};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::frame::{Frame, Resampler};

    fn size(sides: std::ops::Range<u32>) -> impl Strategy<Value = Size> {
        (sides.clone(), sides).prop_map(|(width, height)| Size::new(width, height))
    }

    fn is_sound(placement: &Placement, frame: Size) -> bool {
        let Placement { source, window, input } = *placement;
        let fits = window.left + window.size.width <= input.width && window.top + window.size.height <= input.height;
        fits && window.size.pixels() > 0 && source.area() > 0.0 && source.intersection(frame.bounds()) == source
    }

    /// Finds a white box in the letterboxed pixels, to a fraction of a pixel by the light that it gives.
    #[test]
    fn a_box_returns_to_the_pixel_through_the_resampler() {
        for (frame, input) in [((1280, 720), (320, 192)), ((3775, 1571), (640, 640)), ((481, 1001), (160, 320))] {
            let (frame, input) = (Size::new(frame.0, frame.1), Size::new(input.0, input.1));
            let drawn = Rect::new(203.0, 411.0, 391.0, 602.0);
            let level = |x, y| if (203..391).contains(&x) && (411..602).contains(&y) { 255 } else { 0 };
            let photo = RgbImage::from_fn(frame.width, frame.height, |x, y| Rgb([level(x, y), 0, 0]));
            let (letterbox, mut resampler) = (Placement::letterbox(frame, input), Resampler::default());
            resampler.load(&Frame::from(&photo)).unwrap();
            let picture = resampler.picture(&letterbox).unwrap();
            let (mut light, mut moment) = (0.0, glam::DVec2::ZERO);
            for (x, y, pixel) in picture.enumerate_pixels().filter(|(_, _, pixel)| pixel[1] != PADDING_GREY) {
                let share = f64::from(pixel[0]) / 255.0;
                (light, moment) = (light + share, moment + (glam::dvec2(x.into(), y.into()) + 0.5) * share);
            }
            let extent = drawn.extent() * (light as f32 / drawn.area()).sqrt();
            let found = letterbox.to_frame(Rect::around((moment / light).as_vec2(), extent));
            assert!(found.min.abs_diff_eq(drawn.min, 0.5) && found.max.abs_diff_eq(drawn.max, 0.5), "{found:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_letterbox_holds_the_whole_frame_undistorted(frame in size(1..8000), input in size(32..1300)) {
            let letterbox = Placement::letterbox(frame, input);
            prop_assert!(is_sound(&letterbox, frame));
            let Window { left, top, size } = letterbox.window;
            let corner = Vec2::new(left as f32, top as f32);
            let back = letterbox.to_frame(Rect { min: corner, max: corner + size.as_vec2() });
            prop_assert!(back.min == Vec2::ZERO && back.max.abs_diff_eq(frame.as_vec2(), 0.01));
            let scale = (input.as_vec2() / frame.as_vec2()).min_element();
            prop_assert!(size.as_vec2().abs_diff_eq(frame.as_vec2() * scale, 1.0));
        }

        #[test]
        fn any_box_gives_a_crop_with_the_fruit_in_its_middle(
            frame in size(1..300),
            input in size(8..128),
            edges in prop::array::uniform4(-0.5..1.5_f32),
        ) {
            let corner = |at: usize| Vec2::from_slice(&edges[at..]) * frame.as_vec2();
            let fruit = Rect { min: corner(0).min(corner(2)), max: corner(0).max(corner(2)) };
            let crop = Placement::crop(frame, fruit, input);
            prop_assert!(is_sound(&crop, frame));
            let mut resampler = Resampler::default();
            resampler.load(&Frame::from(&RgbImage::new(frame.width, frame.height))).unwrap();
            prop_assert!(resampler.picture(&crop).unwrap().contains(&0));
            if fruit.intersection(frame.bounds()) == fruit {
                let middle = crop.to_frame(input.bounds()).centre();
                let input_pixel = (crop.source.extent() / crop.window.size.as_vec2()).max_element();
                prop_assert!(middle.abs_diff_eq(fruit.centre(), input_pixel + 0.5));
            }
        }
    }
}
