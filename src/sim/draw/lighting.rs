//! The lamps over a scene: shading, glare and shadows.

use glam::{Vec2, Vec3};

use super::Dice;
use super::band::Band;
use super::colour::{Colour, hsv};
use super::noise::ramp;

/// A lamp, as the patch of surface normals that mirror it.
#[derive(Clone)]
struct Glare {
    band: Band,
    half_width: f32,
    softness: f32,
    strength: f32,
    /// Window bars, or the gaps between the diodes of a strip.
    breaks: f32,
}

#[derive(Clone)]
pub struct Lighting {
    key: Vec3,
    ambient: f32,
    glare: Vec<Glare>,
    glare_colour: Colour,
    /// The room, mirrored at a grazing angle.
    sheen: f32,
    pub(super) shadow_softness: f32,
    pub(super) shadow_depth: f32,
}

impl Lighting {
    /// Two strip lamps in a hood, as over a well-built line.
    pub fn line() -> Self {
        let strip = |y: f32| Glare {
            band: Band::straight(Vec3::new(0.0, y, 1.0).normalize(), Vec3::X, 0.3, 0.15),
            half_width: 0.06,
            softness: 0.7,
            strength: 0.75,
            breaks: 0.0,
        };
        Self {
            key: Vec3::new(-0.15, -0.3, 1.0).normalize(),
            ambient: 0.5,
            glare: vec![strip(-0.4), strip(0.33)],
            glare_colour: Colour::ONE,
            sheen: 0.08,
            shadow_softness: 0.25,
            shadow_depth: 0.45,
        }
    }

    pub fn random(dice: &mut Dice) -> Self {
        let key = dice.on_sphere(0.3);
        let lamps = dice.weighted(&[(0, 0.7), (1, 4.0), (2, 3.0), (3, 1.5), (5, 1.0)]);
        let lamp = |index, dice: &mut Dice| {
            let middle = if index == 0 { (key + Vec3::Z).normalize() } else { dice.on_sphere(0.45) };
            let softness = dice.between(0.3, 1.0);
            let towards = dice.heading().extend(0.0);
            let (half_width, band) = match dice.between(0.0, 1.0) {
                ..0.66 => {
                    let half_width = dice.scale(0.035, 0.28);
                    (half_width, Band::straight(middle, towards, half_width * dice.between(1.8, 3.4), half_width * 2.5))
                }
                ..0.94 => {
                    let half_width = dice.scale(0.026, 0.1);
                    (half_width, Band::straight(middle, towards, dice.between(0.2, 0.8), half_width * 2.5))
                }
                _ => {
                    let half_width = dice.scale(0.025, 0.07);
                    (
                        half_width,
                        Band::ring(Vec3::Z, towards, dice.between(0.12, 0.8), dice.scale(0.5, 6.0), half_width * 2.5),
                    )
                }
            };
            let breaks = if dice.chance(0.2) { dice.between(4.0, 22.0) } else { 0.0 };
            Glare { band, half_width, softness, strength: dice.between(0.25, 1.15), breaks }
        };
        Self {
            key,
            ambient: dice.between(0.25, 0.8),
            glare: (0..lamps).map(|index| lamp(index, dice)).collect(),
            glare_colour: hsv(*dice.pick(&[35.0, 220.0, 300.0]), dice.between(0.0, 0.18), 1.0),
            sheen: dice.scale(0.03, 0.45),
            shadow_softness: dice.scale(0.06, 0.6),
            shadow_depth: dice.between(0.0, 0.75),
        }
    }

    /// Where shadows fall, for each unit of height.
    pub(super) fn shadow_offset(&self) -> Vec2 {
        -self.key.truncate() * 0.55
    }

    pub(super) fn diffuse(&self, normal: Vec3) -> f32 {
        // Light scatters under the skin, so it wraps well past the terminator.
        let direct = ((normal.dot(self.key) + 0.3) / 1.3).max(0.0);
        (self.ambient + (1.0 - self.ambient) * direct) * (0.72 + 0.28 * normal.z.max(0.0).sqrt())
    }

    /// `matte` with the lamps mirrored in it.
    pub(super) fn gloss(&self, matte: Colour, normal: Vec3, shine: f32) -> Colour {
        let mirrored = self.glare.iter().filter_map(|glare| {
            let at = glare.band.locate(normal)?;
            let across = at.y.abs() / glare.half_width;
            let end = (2.0 * glare.half_width).min(glare.band.half_length);
            let into_end = (1.0 - (1.0 - at.x.abs()) * glare.band.half_length / end).max(0.0);
            let core = ramp(1.0 + glare.softness, 1.0 - glare.softness, across.hypot(2.0 * into_end));
            let bars = ramp(-1.1, -0.2, (at.x * glare.breaks).cos());
            Some(glare.strength * (core * bars + 0.15 * ramp(2.2, 0.0, across.hypot(2.2 * into_end))))
        });
        let grazing = self.sheen * (1.0 - normal.z).powi(2);
        matte.lerp(self.glare_colour, (shine * (mirrored.sum::<f32>() + grazing)).min(1.0))
    }
}
