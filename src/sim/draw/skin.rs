//! The colours and patterns of tomato varieties.

use glam::Vec3;

use super::Dice;
use super::colour::{Colour, hsv};
use super::noise::{Noise, ramp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variety {
    Red,
    Pink,
    Orange,
    Yellow,
    Brown,
    Striped,
    /// Unripe: the only one that is not of the class `red`.
    Green,
}

impl Variety {
    pub fn random_ripe(dice: &mut Dice) -> Self {
        use Variety::*;
        dice.weighted(&[(Red, 10.0), (Pink, 1.0), (Orange, 3.0), (Yellow, 2.0), (Brown, 2.5), (Striped, 1.0)])
    }

    /// Hue, saturation and value.
    pub(super) fn tone(self, dice: &mut Dice) -> Vec3 {
        let (hue, saturation, value) = match self {
            Self::Red | Self::Striped => ((-4.0, 14.0), (0.72, 0.99), (0.55, 1.0)),
            Self::Pink => ((-12.0, 8.0), (0.5, 0.75), (0.65, 1.0)),
            Self::Orange => ((14.0, 36.0), (0.65, 1.0), (0.7, 1.0)),
            Self::Yellow => ((37.0, 50.0), (0.7, 1.0), (0.78, 1.0)),
            Self::Brown => ((-8.0, 24.0), (0.45, 0.88), (0.22, 0.58)),
            Self::Green => ((62.0, 105.0), (0.28, 0.85), (0.38, 0.9)),
        };
        Vec3::from_array([hue, saturation, value].map(|(low, high)| dice.between(low, high)))
    }
}

#[derive(Clone)]
pub(super) struct Skin {
    body: Colour,
    /// Fruit ripens last round the stem.
    shoulder: Colour,
    shoulder_from: f32,
    mottle: f32,
    stripe: Colour,
    stripe_strength: f32,
    stripe_scale: f32,
    freckles: f32,
    bumps: f32,
    pub shine: f32,
    noise: Noise,
}

impl Skin {
    pub fn random(dice: &mut Dice, variety: Variety) -> Self {
        let tone = variety.tone(dice);
        let shoulder = match variety {
            Variety::Green => hsv(tone.x + 12.0, tone.y + 0.15, tone.z * dice.between(0.55, 1.0)),
            Variety::Brown => hsv(dice.between(20.0, 80.0), 0.6, tone.z * dice.between(0.4, 1.0)),
            _ if dice.chance(0.25) => {
                hsv(dice.between(tone.x + 8.0, 62.0), tone.y * 0.9, tone.z * dice.between(0.75, 1.05))
            }
            _ => hsv(tone.x + dice.between(0.0, 7.0), tone.y, tone.z),
        };
        let (stripe, stripe_strength) = match variety {
            Variety::Striped => (hsv(dice.between(28.0, 85.0), 0.75, dice.between(0.3, 0.95)), dice.between(0.4, 0.9)),
            // Veins show faintly through any skin.
            _ => (hsv(tone.x + 10.0, tone.y * 0.8, tone.z * 1.1), dice.between(0.0, 0.35)),
        };
        Self {
            body: hsv(tone.x, tone.y, tone.z),
            shoulder,
            shoulder_from: dice.between(-0.2, 0.8),
            mottle: dice.between(0.01, 0.08),
            stripe,
            stripe_strength,
            stripe_scale: dice.between(2.5, 6.0),
            freckles: if dice.chance(0.3) { dice.between(0.05, 0.3) } else { 0.0 },
            bumps: dice.scale(0.006, 0.05),
            shine: dice.between(0.55, 1.0),
            noise: Noise::new(dice),
        }
    }

    /// The unlit colour at a point of the unit sphere, and how the surface there is tipped.
    pub fn at(&self, point: Vec3) -> (Colour, Vec3) {
        let (broad, fine) = (self.noise.solid(point * 2.6), self.noise.solid(point * 34.0));
        let meridian = point.truncate().normalize_or_zero() * self.stripe_scale;
        let stripes = self.noise.solid(meridian.extend(point.z * 1.2) + 20.0 + 0.2 * broad) + 0.15 * fine;
        let colour = self
            .body
            .lerp(self.shoulder, ramp(self.shoulder_from, 1.1, point.z + 0.2 * broad))
            .lerp(self.stripe, self.stripe_strength * ramp(0.0, 0.6, stripes) * ramp(1.0, 0.85, point.z.abs()))
            .lerp(hsv(42.0, 0.5, 1.0), self.freckles * ramp(0.5, 0.9, fine));
        let tipped = Vec3::new(broad + 0.4 * fine, stripes * 0.6 - 0.4 * fine, 0.0) * self.bumps;
        (colour * (1.0 + self.mottle * (broad + 0.3 * fine)), tipped)
    }
}
