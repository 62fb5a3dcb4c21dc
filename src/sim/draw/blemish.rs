//! Marks on sound fruit that a careless classifier takes for cracks.

use glam::{Vec2, Vec3};

use super::Dice;
use super::band::Band;
use super::colour::{Colour, hsv};
use super::crack::Surface;
use super::noise::{Noise, ramp};

#[derive(Clone)]
pub(super) enum Blemish {
    /// Where the stem came off: a corky ring round a paler or darker middle.
    StemScar {
        radius: f32,
        rim: Colour,
        middle: Colour,
        shoulder: Colour,
        shoulder_reach: f32,
        noise: Noise,
    },
    /// A speck of dirt, a freckle or the blossom end's dot.
    Speck {
        centre: Vec3,
        radius: f32,
        colour: Colour,
        opacity: f32,
    },
    Drop {
        centre: Vec3,
        radius: f32,
        towards_lamp: Vec3,
    },
    /// The soft valley between two lobes.
    Crease {
        band: Band,
        half_width: f32,
        depth: f32,
    },
}

impl Blemish {
    pub fn stem_scar(dice: &mut Dice) -> Self {
        Self::StemScar {
            radius: dice.scale(0.06, 0.22),
            rim: hsv(dice.between(22.0, 60.0), dice.between(0.3, 0.75), dice.between(0.25, 0.9)),
            middle: hsv(dice.between(30.0, 85.0), dice.between(0.15, 0.75), dice.between(0.15, 0.95)),
            shoulder: hsv(dice.between(25.0, 65.0), dice.between(0.6, 0.9), dice.between(0.5, 1.0)),
            shoulder_reach: dice.scale(1.1, 2.8),
            noise: Noise::new(dice),
        }
    }

    pub fn blossom_end(dice: &mut Dice) -> Self {
        let colour = hsv(dice.between(20.0, 50.0), dice.between(0.3, 0.7), dice.between(0.15, 0.9));
        Self::Speck { centre: Vec3::NEG_Z, radius: dice.scale(0.012, 0.06), colour, opacity: dice.between(0.5, 1.0) }
    }

    pub fn specks(dice: &mut Dice) -> Vec<Self> {
        let colour = hsv(dice.between(20.0, 60.0), dice.between(0.0, 0.7), dice.between(0.1, 1.0));
        let speck = |dice: &mut Dice| Self::Speck {
            centre: dice.on_sphere(-1.0),
            radius: dice.scale(0.008, 0.04),
            colour,
            opacity: dice.between(0.3, 0.9),
        };
        (0..dice.count(2, 24)).map(|_| speck(dice)).collect()
    }

    pub fn drops(dice: &mut Dice) -> Vec<Self> {
        let (towards_lamp, largest) = (dice.on_sphere(-1.0), dice.scale(0.05, 0.17));
        let drop = |dice: &mut Dice| Self::Drop {
            centre: dice.on_sphere(-1.0),
            radius: dice.scale(0.02, largest),
            towards_lamp,
        };
        (0..dice.scale(4.0, 70.0) as usize).map(|_| drop(dice)).collect()
    }

    pub fn creases(dice: &mut Dice) -> Vec<Self> {
        let (count, first) = (dice.count(3, 9), dice.angle());
        let (half_width, depth, half_length) = (dice.scale(0.07, 0.2), dice.between(0.08, 0.35), dice.scale(0.3, 1.1));
        let crease = |index: usize, dice: &mut Dice| {
            let heading =
                Vec2::from_angle(first + std::f32::consts::TAU * index as f32 / count as f32 + dice.about(0.3));
            let middle = super::band::from_stem(heading, half_length * 0.8);
            Self::Crease { band: Band::straight(middle, Vec3::Z, half_length, half_width), half_width, depth }
        };
        (0..count).map(|index| crease(index, dice)).collect()
    }

    /// `skin` with this mark on it.
    pub fn over(&self, skin: Colour, surface: &Surface) -> Colour {
        let Surface { point, light, pixel, .. } = *surface;
        match *self {
            Self::StemScar { radius, rim, middle, shoulder, shoulder_reach, noise } => {
                let distance = point.distance(Vec3::Z) / radius;
                if distance > shoulder_reach * 1.4 {
                    return skin;
                }
                let grain = noise.cloud(point.truncate() / radius * 2.0);
                let distance = distance * (1.0 + 0.2 * grain);
                let scar = middle.lerp(rim, ramp(0.4, 0.8, distance)) * (1.0 + 0.35 * grain) * light;
                let round_it = skin.lerp(shoulder * light, 0.7 * ramp(shoulder_reach, 0.8, distance));
                round_it.lerp(scar, ramp(1.0 + pixel / radius, 0.95 - pixel / radius, distance))
            }
            Self::Speck { centre, radius, colour, opacity } => {
                if point.distance_squared(centre) > (radius + pixel).powi(2) {
                    return skin;
                }
                skin.lerp(colour * light, opacity * ramp(radius + pixel, radius * 0.5 - pixel, point.distance(centre)))
            }
            Self::Drop { centre, radius, towards_lamp } => {
                if point.distance_squared(centre) > (radius + pixel).powi(2) {
                    return skin;
                }
                let within = (point - centre) / radius;
                let lamp_side = towards_lamp.reject_from_normalized(centre).normalize_or_zero();
                // A drop is a lens: dark on the lamp's side, bright opposite, with one sharp glint.
                let lens = surface.matte * (1.0 - 0.3 * within.dot(lamp_side) - 0.3 * ramp(0.6, 1.0, within.length()));
                let glint = ramp(0.3 + pixel / radius * 0.5, 0.1, within.distance(lamp_side * 0.45));
                skin.lerp(lens.lerp(Colour::ONE, 0.9 * glint), ramp(1.0 + pixel / radius, 0.9, within.length()))
            }
            Self::Crease { ref band, half_width, depth } => band.locate(point).map_or(skin, |at| {
                let valley = (1.0 - at.y.abs() / half_width).max(0.0).powi(2);
                skin * (1.0 - depth * valley * (1.0 - at.x * at.x))
            }),
        }
    }
}
