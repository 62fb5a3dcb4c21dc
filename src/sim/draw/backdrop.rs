//! What fruit lies on.

use std::f32::consts::PI;

use glam::{Mat2, Vec2};
use image::RgbImage;

use super::Dice;
use super::colour::{Colour, hsv, sample, to_pixel};
use super::noise::{Noise, ramp};
use crate::frame::Size;

#[derive(Clone, Copy)]
enum Pattern<'a> {
    Plain,
    /// Fabric, or the ribs and links of a plastic belt.
    Weave,
    Rollers,
    Cups,
    Tiles,
    Wood,
    /// A crate's or a sieve's holes.
    Mesh,
    /// Blocks of unrelated colours: machinery, labels, packaging.
    Patches,
    Photo(&'a RgbImage),
}

pub struct Backdrop<'a> {
    pattern: Pattern<'a>,
    colour: Colour,
    second: Colour,
    /// The pattern's repeat, in fruit radii.
    pitch: Vec2,
    turn: f32,
    shift: Vec2,
    stains: f32,
    stain_scale: f32,
    speckle: f32,
    noise: Noise,
}

pub(super) fn surface_colour(dice: &mut Dice) -> Colour {
    match dice.between(0.0, 1.0) {
        ..0.2 => hsv(dice.between(0.0, 360.0), dice.between(0.0, 0.1), dice.between(0.75, 1.0)),
        ..0.5 => hsv(dice.between(0.0, 360.0), dice.between(0.0, 0.18), dice.between(0.05, 0.75)),
        ..0.7 => hsv(dice.between(95.0, 235.0), dice.between(0.35, 0.95), dice.between(0.2, 0.85)),
        ..0.87 => hsv(dice.between(12.0, 48.0), dice.between(0.12, 0.65), dice.between(0.3, 0.92)),
        _ => hsv(dice.between(0.0, 360.0), dice.between(0.3, 1.0), dice.between(0.2, 0.95)),
    }
}

impl<'a> Backdrop<'a> {
    /// A clean blue food belt.
    pub fn plain_belt() -> Self {
        let dice = &mut Dice::new(0, 0);
        let colour = hsv(212.0, 0.6, 0.45);
        Self { pattern: Pattern::Plain, colour, stains: 0.05, speckle: 0.03, ..Self::random(dice, &[]) }
    }

    /// The even white of a catalogue picture.
    pub fn white(dice: &mut Dice) -> Self {
        Self { pattern: Pattern::Plain, colour: Colour::ONE, stains: 0.0, speckle: 0.0, ..Self::random(dice, &[]) }
    }

    /// `photos` hold no fruit.
    pub fn random(dice: &mut Dice, photos: &'a [RgbImage]) -> Self {
        use Pattern::*;
        let drawn = [
            (Plain, 4.0),
            (Weave, 2.0),
            (Rollers, 2.5),
            (Cups, 1.0),
            (Tiles, 1.5),
            (Wood, 1.0),
            (Mesh, 0.7),
            (Patches, 1.5),
        ];
        let pattern =
            if !photos.is_empty() && dice.chance(0.3) { Photo(dice.pick(photos)) } else { dice.weighted(&drawn) };
        let pitch = match pattern {
            Weave => Vec2::new(dice.scale(0.08, 1.0), dice.scale(0.08, 3.0)),
            Rollers => Vec2::new(dice.between(1.0, 3.2), dice.scale(2.0, 30.0)),
            Cups => Vec2::new(dice.between(2.2, 3.6), dice.between(2.2, 3.6)),
            Mesh => Vec2::splat(dice.scale(0.2, 1.6)),
            Photo(_) => Vec2::splat(dice.scale(0.6, 2.5)),
            _ => Vec2::new(dice.scale(1.5, 12.0), dice.scale(1.5, 12.0)),
        };
        let colour = surface_colour(dice);
        Self {
            pattern,
            colour,
            second: if dice.chance(0.6) { colour * dice.between(0.1, 0.75) } else { surface_colour(dice) },
            pitch,
            turn: if dice.chance(0.6) { dice.count(0, 3) as f32 * PI / 2.0 + dice.about(0.08) } else { dice.angle() },
            shift: dice.within(Vec2::splat(900.0)),
            stains: dice.scale(0.02, 0.45),
            stain_scale: dice.scale(0.1, 2.5),
            speckle: dice.scale(0.005, 0.2),
            noise: Noise::new(dice),
        }
    }

    /// Its pattern is sized for fruit of `radius_px`.
    pub fn paint(&self, size: Size, radius_px: f32) -> RgbImage {
        let turn = Mat2::from_angle(self.turn);
        RgbImage::from_fn(size.width, size.height, |x, y| {
            let at_px = turn * Vec2::new(x as f32, y as f32) + self.shift;
            if let Pattern::Photo(photo) = self.pattern {
                return to_pixel(sample(photo, at_px / self.pitch));
            }
            let at = at_px / radius_px;
            let dirt =
                self.stains * self.noise.cloud(at * self.stain_scale) + self.speckle * self.noise.plane(at_px * 0.45);
            to_pixel(self.pattern_at(at, 1.0 / radius_px) * (1.0 + dirt))
        })
    }

    fn pattern_at(&self, at: Vec2, pixel: f32) -> Colour {
        let (colour, second) = (self.colour, self.second);
        let cell = (at / self.pitch).floor();
        let within = (at / self.pitch - cell) * 2.0 - 1.0;
        let cell_noise = |lane| self.noise.white(cell.x as i32, cell.y as i32, lane);
        let edge = 2.0 * pixel / self.pitch.min_element();
        match self.pattern {
            Pattern::Plain | Pattern::Photo(_) => colour,
            Pattern::Weave => colour.lerp(second, 0.6 * ramp(0.3, 1.0 + edge, within.abs().max_element())),
            Pattern::Rollers => {
                // A waist between the discs of each roller cradles the fruit.
                let across = within.x / (0.94 - 0.2 * self.stains * (1.0 - within.y * within.y));
                let glint = 0.45 * ramp(0.22, 0.0, (across + 0.25).abs()) * ramp(0.0, 0.1, self.speckle);
                let roller =
                    (colour * (0.35 + 0.65 * (1.0 - across * across).max(0.0).sqrt())).lerp(Colour::ONE, glint);
                let groove = ramp(0.93, 0.97, within.y.abs());
                roller.lerp(second * 0.4, ramp(1.0 - edge, 1.0 + edge, across.abs()).max(groove * 0.7))
            }
            Pattern::Cups => {
                let bowl = colour * (0.55 + 0.3 * within.length_squared() + 0.2 * within.x);
                let cup = bowl.lerp(colour * 1.1, ramp(0.76, 0.8, within.length()));
                cup.lerp(second, ramp(0.92 - edge, 0.92 + edge, within.length()))
            }
            Pattern::Tiles => {
                let to_edge = ((1.0 - within.abs()) * self.pitch / 2.0).min_element();
                (colour * (1.0 + 0.08 * cell_noise(0))).lerp(second, ramp(0.08 + pixel, 0.06 - pixel, to_edge))
            }
            Pattern::Wood => colour.lerp(second, 0.5 * ramp(-0.6, 0.9, self.noise.cloud(at * Vec2::new(0.15, 4.0)))),
            Pattern::Mesh => colour.lerp(second * 0.6, ramp(0.7 + edge, 0.7 - edge, within.length())),
            Pattern::Patches => {
                let strip = self.noise.white((at.y * 1.3) as i32, cell.x as i32, 9);
                let patch = hsv(cell_noise(1) * 180.0, cell_noise(2).powi(2), 0.55 + 0.4 * cell_noise(3));
                let patch = if cell_noise(4) > 0.0 { patch } else { colour };
                patch * (1.0 + 0.15 * within.x) * if strip > 0.7 { 0.45 } else { 1.0 }
            }
        }
    }
}
