//! What a camera does to a scene: blur, exposure, colour cast, noise and compression.

use std::io::Cursor;

use anyhow::Result;
use glam::{Vec2, Vec3};
use image::codecs::jpeg::JpegEncoder;
use image::{ImageFormat, RgbImage};

use super::Dice;
use super::colour::{Colour, from_pixel, luma, sample, to_pixel};
use super::noise::Noise;
use crate::frame::Size;

pub struct Optics {
    /// Each is the path over which one pass of blur smears a point.
    smears: Vec<Vec2>,
    sharpening: f32,
    gain: Colour,
    /// Brightness gained across the whole picture.
    falloff: Vec2,
    gamma: f32,
    saturation: f32,
    veil: f32,
    grain: f32,
    noise: Noise,
    halves_chroma: bool,
    jpeg_quality: Option<u8>,
}

impl Optics {
    /// Blur is in proportion to `radius_px`, the size of the fruit that must stay recognisable.
    pub fn random(dice: &mut Dice, radius_px: f32) -> Self {
        let mut smears = Vec::new();
        if dice.chance(0.4) {
            let defocus = dice.scale(1.2, 1.6 + radius_px * 0.06);
            smears.extend([Vec2::X * defocus, Vec2::Y * defocus]);
        }
        if dice.chance(0.2) {
            smears.push(dice.heading() * dice.scale(1.5, 2.0 + radius_px * 0.16));
        }
        let cast = if dice.chance(0.2) { 0.3 } else { 0.1 };
        Self {
            smears,
            sharpening: if dice.chance(0.25) { dice.between(0.3, 1.3) } else { 0.0 },
            gain: Vec3::new(dice.about(cast * 0.6), dice.about(cast * 0.4), dice.about(cast * 1.4)).exp()
                * (dice.about(0.5) - 0.04).exp(),
            falloff: dice.heading() * dice.about(0.6),
            gamma: dice.about(0.35).exp(),
            saturation: 0.97 + dice.about(0.35),
            veil: if dice.chance(0.25) { dice.between(0.0, 0.16) } else { 0.0 },
            grain: dice.scale(0.003, 0.05),
            noise: Noise::new(dice),
            halves_chroma: dice.chance(0.6),
            jpeg_quality: dice.chance(0.5).then(|| dice.count(30, 92) as u8),
        }
    }

    /// The lens and the shutter alone.
    pub fn blur(&self, picture: RgbImage) -> RgbImage {
        self.smears.iter().fold(picture, |picture, &path| smear(&picture, path))
    }

    pub fn photograph(&self, scene: RgbImage) -> Result<RgbImage> {
        let mut picture = self.blur(scene);
        let extent = Size::of(&picture).as_vec2();
        let softened = (self.sharpening > 0.0).then(|| smear(&smear(&picture, Vec2::X * 3.0), Vec2::Y * 3.0));
        let curve: [f32; 256] = std::array::from_fn(|level| (level as f32 / 255.0).powf(self.gamma));
        for (x, y, pixel) in picture.enumerate_pixels_mut() {
            let edge = softened.as_ref().map_or(0.0, |soft| luma(from_pixel(pixel) - from_pixel(soft.get_pixel(x, y))));
            let lit = 1.0 + self.falloff.dot(Vec2::new(x as f32, y as f32) / extent - 0.5);
            let colour = (Vec3::from_array(pixel.0.map(|level| curve[usize::from(level)])) + edge * self.sharpening)
                * self.gain
                * lit;
            let colour = Vec3::splat(luma(colour)).lerp(colour, self.saturation).lerp(Vec3::splat(0.8), self.veil);
            let [shared, red, blue] = [0, 1, 2].map(|lane| self.noise.white(x as i32, y as i32, lane));
            *pixel = to_pixel(colour + (Vec3::new(red, 0.0, blue) * 0.7 + shared) * self.grain);
        }
        if self.halves_chroma {
            halve_chroma(&mut picture);
        }
        let Some(quality) = self.jpeg_quality else { return Ok(picture) };
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, quality).encode_image(&picture)?;
        Ok(image::load(Cursor::new(jpeg), ImageFormat::Jpeg)?.into_rgb8())
    }
}

fn smear(picture: &RgbImage, path: Vec2) -> RgbImage {
    let taps = (path.length() / 1.5).ceil().clamp(2.0, 8.0);
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let at = Vec2::new(x as f32, y as f32) + 0.5;
        let tap = |index: usize| sample(picture, at + path * ((index as f32 + 0.5) / taps - 0.5));
        to_pixel((0..taps as usize).map(tap).sum::<Colour>() / taps)
    })
}

/// Most cameras keep one colour sample for four pixels, which dulls a thin crack on red skin.
fn halve_chroma(picture: &mut RgbImage) {
    for y in (1..picture.height()).step_by(2) {
        for x in (1..picture.width()).step_by(2) {
            let block = [(x - 1, y - 1), (x, y - 1), (x - 1, y), (x, y)];
            let mean = block.iter().map(|&(x, y)| from_pixel(picture.get_pixel(x, y))).sum::<Colour>() / 4.0;
            for (x, y) in block {
                let pixel = picture.get_pixel_mut(x, y);
                *pixel = to_pixel(mean + luma(from_pixel(pixel) - mean));
            }
        }
    }
}
