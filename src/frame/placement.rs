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
        let scale = (input.as_vec2() / frame.as_vec2()).min_element();
        let scaled = (frame.as_vec2() * scale).round().max(Vec2::ONE).as_uvec2();
        let window = Window {
            left: (input.width - scaled.x) / 2,
            top: (input.height - scaled.y) / 2,
            size: Size::new(scaled.x, scaled.y),
        };
        Self { source: frame.bounds(), window, input }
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
