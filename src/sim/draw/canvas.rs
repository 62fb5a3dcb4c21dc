//! A picture being drawn, and where on it the cracks ended up.

use glam::Vec2;
use image::RgbImage;

use super::colour::{Colour, from_pixel, to_pixel};
use super::noise::ramp;
use crate::frame::{Rect, Size};

/// What a shape puts on one pixel.
pub(super) struct Dab {
    pub colour: Colour,
    pub opacity: f32,
    /// How far a crack moved this pixel from the skin's colour.
    pub crack: f32,
}

impl Dab {
    pub fn plain(colour: Colour, opacity: f32) -> Option<Self> {
        (opacity > 0.0).then_some(Self { colour, opacity, crack: 0.0 })
    }
}

pub struct Canvas<'a> {
    picture: &'a mut RgbImage,
    crack_map: Option<&'a mut RgbImage>,
    records_cracks: bool,
}

impl<'a> Canvas<'a> {
    pub fn new(picture: &'a mut RgbImage) -> Self {
        Self { picture, crack_map: None, records_cracks: false }
    }

    /// `crack_map` gets the contrast of the cracks drawn in [`Self::recording_cracks`], less whatever
    /// later covers them. A label taken from it says what a camera could see, not what was meant.
    pub fn with_crack_map(picture: &'a mut RgbImage, crack_map: &'a mut RgbImage) -> Self {
        Self { picture, crack_map: Some(crack_map), records_cracks: false }
    }

    pub fn recording_cracks(&mut self, draw: impl FnOnce(&mut Self)) {
        self.records_cracks = true;
        draw(self);
        self.records_cracks = false;
    }

    pub fn size(&self) -> Size {
        Size::of(self.picture)
    }

    /// Calls `shade` with the centre and present colour of each pixel in `area`.
    pub(super) fn paint(&mut self, area: Rect, mut shade: impl FnMut(Vec2, Colour) -> Option<Dab>) {
        let area = area.intersection(self.size().bounds());
        for y in area.min.y as u32..area.max.y.ceil() as u32 {
            for x in area.min.x as u32..area.max.x.ceil() as u32 {
                let pixel = self.picture.get_pixel_mut(x, y);
                let under = from_pixel(pixel);
                let Some(dab) = shade(Vec2::new(x as f32, y as f32) + 0.5, under) else { continue };
                *pixel = to_pixel(under.lerp(dab.colour.min(Colour::ONE), dab.opacity));
                if let Some(map) = &mut self.crack_map {
                    let crack = Colour::splat(if self.records_cracks { dab.crack } else { 0.0 });
                    let pixel = map.get_pixel_mut(x, y);
                    *pixel = to_pixel(from_pixel(pixel).lerp(crack, dab.opacity));
                }
            }
        }
    }

    /// Darkens an ellipse, fading over `softness` of its radius.
    pub(super) fn shadow(&mut self, under: Rect, softness: f32, depth: f32) {
        let (centre, radii) = (under.centre(), under.extent() / 2.0);
        self.paint(Rect::around(centre, under.extent() * (1.0 + softness)), |at, _| {
            Dab::plain(Colour::ZERO, depth * ramp(1.0 + softness, 1.0 - softness, ((at - centre) / radii).length()))
        });
    }
}
