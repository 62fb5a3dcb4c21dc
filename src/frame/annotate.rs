//! Boxes and captions, drawn on a picture for people.

use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use glam::Vec2;
use image::{Rgb, RgbImage};

use super::{Rect, Size};

const GLYPH_PX: f32 = 8.0;

/// Draws a box with its caption above it, in strokes that suit the picture's size.
pub fn mark(picture: &mut RgbImage, rect: Rect, caption: &str, colour: Rgb<u8>) {
    let size = Size::of(picture).as_vec2();
    let dot = (size.max_element() / 640.0).round().max(1.0);
    let outer = Rect { min: rect.min - 2.0 * dot, max: rect.max + 2.0 * dot };
    fill(picture, Rect::new(outer.min.x, outer.min.y, outer.max.x, rect.min.y), colour);
    fill(picture, Rect::new(outer.min.x, rect.max.y, outer.max.x, outer.max.y), colour);
    fill(picture, Rect::new(outer.min.x, outer.min.y, rect.min.x, outer.max.y), colour);
    fill(picture, Rect::new(rect.max.x, outer.min.y, outer.max.x, outer.max.y), colour);
    if caption.is_empty() {
        return;
    }
    let plate = (Vec2::new(caption.chars().count() as f32, 1.0) * GLYPH_PX + 4.0) * dot;
    let corner = (outer.min - Vec2::Y * plate.y).min(size - plate).max(Vec2::ZERO).round();
    fill(picture, Rect { min: corner, max: corner + plate }, colour);
    for (place, letter) in caption.chars().enumerate() {
        let glyph = BASIC_FONTS.get(letter).or_else(|| LATIN_FONTS.get(letter)).unwrap_or([0x7E; 8]);
        for (y, row) in glyph.into_iter().enumerate() {
            for x in (0..8).filter(|x| row >> x & 1 == 1) {
                let min = corner + (Vec2::new(place as f32 * GLYPH_PX + x as f32, y as f32) + 2.0) * dot;
                fill(picture, Rect { min, max: min + dot }, Rgb([0; 3]));
            }
        }
    }
}

fn fill(picture: &mut RgbImage, rect: Rect, colour: Rgb<u8>) {
    let inside = rect.intersection(Size::of(picture).bounds());
    let (first, end) = (inside.min.round().as_uvec2(), inside.max.round().as_uvec2());
    for y in first.y..end.y {
        for x in first.x..end.x {
            picture.put_pixel(x, y, colour);
        }
    }
}
