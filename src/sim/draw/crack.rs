//! Cracks, laid on the unit sphere so that they follow the fruit's curve as it turns.

use std::f32::consts::PI;

use glam::{Vec2, Vec3};

use super::Dice;
use super::band::{Band, from_stem};
use super::colour::{Colour, hsv};
use super::noise::{Noise, ramp, stripe};

/// What lies open between the two edges of skin.
#[derive(Clone, Copy, PartialEq)]
enum Wound {
    /// Fresh and wet, so close to the skin's own colour.
    Flesh,
    /// Too narrow or too deep for light to get in.
    Slit,
    /// Healed over.
    Cork,
    /// A thin scar with stitches across it.
    Zipper,
    /// Only the cuticle has parted.
    Hairline,
}

#[derive(Clone, Copy)]
struct Look {
    wound: Wound,
    /// The inside is the skin's colour, mixed with this much of `colour`, then dimmed by `gain`.
    colour: Colour,
    mix: f32,
    gain: f32,
    grain: f32,
    grain_scale: f32,
    /// A dark cleft down the middle, as a share of the width, and its colour relative to the inside.
    cleft: f32,
    cleft_gain: Colour,
    /// Lifted skin catches the light on one edge and shades the other.
    lip: f32,
    lip_colour: Colour,
    lip_light: [f32; 2],
    overhang: f32,
    glints: f32,
    mould: f32,
    seeds: bool,
    /// Skin beside the crack is stained or bleached.
    halo: f32,
}

impl Look {
    fn random(dice: &mut Dice, wound: Wound) -> Self {
        let either =
            |dice: &mut Dice, chance, low, high| if dice.chance(chance) { dice.between(low, high) } else { 0.0 };
        let (colour, mix, gain) = match wound {
            Wound::Flesh if dice.chance(0.3) => {
                (hsv(dice.between(-8.0, 18.0), 0.9, 0.8), dice.between(0.0, 0.5), dice.between(0.6, 0.95))
            }
            Wound::Flesh => {
                let pale = hsv(dice.between(-2.0, 42.0), dice.between(0.15, 0.7), 1.0);
                (pale, dice.between(0.2, 0.85), dice.between(0.85, 1.1))
            }
            Wound::Slit => (hsv(dice.between(0.0, 35.0), 0.7, 0.6), dice.between(0.0, 0.7), dice.between(0.25, 0.68)),
            Wound::Cork | Wound::Zipper => {
                let cork = hsv(dice.between(20.0, 50.0), dice.between(0.15, 0.72), dice.between(0.4, 1.0));
                (cork, dice.between(0.6, 1.0), 1.0)
            }
            Wound::Hairline => {
                (hsv(dice.between(15.0, 55.0), dice.between(0.05, 0.45), 1.0), dice.between(0.5, 0.95), 1.0)
            }
        };
        let (wet, corky) = (f32::from(wound == Wound::Flesh), f32::from(wound == Wound::Cork));
        let lit = either(dice, 0.7 * (wet + corky) + 0.5 * f32::from(wound == Wound::Slit), 0.2, 0.8);
        let depth = dice.between(0.2, 0.75);
        Self {
            wound,
            colour,
            mix,
            gain,
            grain: dice.between(0.02, 0.13) + corky * dice.between(0.0, 0.25),
            grain_scale: dice.scale(14.0, 60.0),
            cleft: either(dice, 0.45 * (wet + corky), 0.12, 0.65),
            cleft_gain: Colour::new(depth, depth * (1.0 - 0.45 * wet), depth * (1.0 - 0.5 * wet)),
            lip: dice.scale(0.005, 0.018),
            lip_colour: hsv(dice.between(10.0, 48.0), dice.between(0.05, 0.75), 1.0),
            lip_light: [lit, lit * dice.between(-0.8, 1.0)],
            overhang: either(dice, 0.75 * (wet + corky), 0.15, 0.6),
            glints: either(dice, 0.6 * wet, 0.3, 0.9),
            mould: either(dice, 0.4 * corky + 0.08 * wet, 0.4, 0.9),
            seeds: dice.chance(0.2 * wet),
            halo: either(dice, 0.35, -0.25, 0.2),
        }
    }

    fn half_width(&self, dice: &mut Dice) -> f32 {
        match self.wound {
            Wound::Flesh => dice.scale(0.028, 0.27),
            Wound::Slit => dice.scale(0.008, 0.05),
            Wound::Cork => dice.scale(0.012, 0.13),
            Wound::Zipper => dice.scale(0.007, 0.02),
            Wound::Hairline => dice.scale(0.005, 0.014),
        }
    }
}

/// One point of a fruit's surface, as a crack needs to know it.
pub(super) struct Surface {
    /// On the unit sphere, with the stem at +Z.
    pub point: Vec3,
    /// The skin's colour here, with no glare on it.
    pub matte: Colour,
    /// How brightly a white mark would be lit here.
    pub light: f32,
    /// A pixel's width, in radians.
    pub pixel: f32,
}

#[derive(Clone)]
pub(super) struct Crack {
    band: Band,
    look: Look,
    half_width: f32,
    /// Moves the widest point towards one end.
    lean: f32,
    taper: f32,
    wander: f32,
    ragged: f32,
    noise: Noise,
}

impl Crack {
    fn new(dice: &mut Dice, look: Look, half_width: f32, path: impl FnOnce(f32) -> Band) -> Self {
        let wander = dice.scale(0.012, 0.11);
        let band = path(half_width * 2.5 + wander * 1.3 + 0.1);
        let smooth = matches!(look.wound, Wound::Flesh | Wound::Slit);
        Self {
            half_width: half_width.min(band.half_length * 0.35),
            wander: wander.min(band.half_length * 0.12),
            band,
            look,
            lean: dice.about(0.8),
            taper: dice.between(0.5, 1.3),
            ragged: if smooth { dice.scale(0.04, 0.35) } else { dice.between(0.15, 0.6) },
            noise: Noise::new(dice),
        }
    }

    /// A wide fresh split through `facing`, which nobody could miss.
    pub fn open_split(dice: &mut Dice, facing: Vec3) -> Self {
        let look = Look { cleft: dice.between(0.25, 0.5), ..Look::random(dice, Wound::Flesh) };
        let look = Look { colour: hsv(28.0, 0.4, 1.0), mix: dice.between(0.5, 0.8), gain: 1.0, ..look };
        let (half_width, half_length) = (dice.between(0.06, 0.13), dice.between(0.9, 1.4));
        Self::new(dice, look, half_width, |reach| Band::straight(facing, Vec3::Z, half_length, reach))
    }

    /// The cracks of one fruit. `facing` is the point nearest the camera; some of them pass near it.
    pub fn pattern(dice: &mut Dice, facing: Vec3) -> Vec<Self> {
        use Wound::*;
        let stem_in_view = facing.z > 0.15;
        type Lay = fn(&mut Dice, Look, Vec3) -> Vec<Crack>;
        let (wounds, lay): (&[_], Lay) = match dice.between(0.0, 1.0) {
            share if stem_in_view && share < 0.3 => {
                (&[(Cork, 5.0), (Hairline, 3.0), (Slit, 1.5), (Flesh, 1.5)], Self::rings)
            }
            share if stem_in_view && share < 0.55 => {
                (&[(Cork, 5.0), (Hairline, 1.5), (Slit, 1.5), (Flesh, 3.0)], Self::rays)
            }
            _ => (&[(Flesh, 13.0), (Slit, 2.5), (Cork, 4.0), (Zipper, 1.3), (Hairline, 0.7)], Self::splits),
        };
        let wound = dice.weighted(wounds);
        let look = Look::random(dice, wound);
        let mut cracks = lay(dice, look, facing);
        if stem_in_view && dice.chance(0.1) {
            cracks.extend(Self::rays(dice, look, facing));
        }
        cracks
    }

    /// Down the side, mostly from stem to blossom end; sometimes forked.
    fn splits(dice: &mut Dice, look: Look, facing: Vec3) -> Vec<Self> {
        let middle = (facing + dice.on_sphere(-1.0) * dice.between(0.3, 1.1)).normalize_or(facing);
        let count = dice.weighted(&[(1, 8.0), (2, 2.0), (3, 0.5)]);
        let forked = dice.chance(0.5);
        (0..count)
            .map(|index| {
                let start = if index == 0 { middle } else { (middle + dice.on_sphere(-1.0) * 0.6).normalize() };
                let towards = match index {
                    1.. if forked => middle,
                    _ if dice.chance(0.6) => Vec3::Z,
                    _ => dice.on_sphere(-1.0),
                };
                let half_length =
                    if index > 0 && forked { start.angle_between(middle).max(0.1) } else { dice.between(0.3, 1.7) };
                let (half_width, bend) = (look.half_width(dice), dice.about(0.7));
                let side = start.cross(towards).normalize_or(start.any_orthonormal_vector());
                let centre = side * bend.cos() + start * bend.sin();
                let radius = PI / 2.0 - bend;
                Self::new(dice, look, half_width, |reach| Band::ring(centre, start, radius, half_length, reach))
            })
            .collect()
    }

    /// Outwards from the stem.
    fn rays(dice: &mut Dice, look: Look, facing: Vec3) -> Vec<Self> {
        let count = dice.count(1, 5);
        let first = facing.truncate().to_angle() + dice.about(1.0);
        (0..count)
            .map(|index| {
                let heading = Vec2::from_angle(first + 2.0 * PI * index as f32 / count as f32 + dice.about(0.5));
                let half_length = dice.scale(0.2, 0.75);
                let middle = from_stem(heading, half_length * dice.between(0.8, 1.1) + 0.03);
                let half_width = look.half_width(dice).min(0.11);
                let crack =
                    Self::new(dice, look, half_width, |reach| Band::straight(middle, Vec3::Z, half_length, reach));
                Self { lean: dice.between(0.2, 0.9), ..crack }
            })
            .collect()
    }

    /// Round the stem, in broken arcs.
    fn rings(dice: &mut Dice, look: Look, facing: Vec3) -> Vec<Self> {
        let count = dice.weighted(&[(1, 3.0), (2, 3.0), (3, 2.0), (5, 2.0), (9, 1.0)]);
        let (innermost, spread) = (dice.between(0.28, 0.75), dice.between(0.1, 0.5));
        (0..count)
            .map(|_| {
                let centre = (Vec3::Z + dice.on_sphere(-1.0) * 0.08).normalize();
                let towards = facing + dice.heading().extend(0.0);
                let (radius, half_turn) = (innermost + dice.between(0.0, spread), dice.scale(0.6, PI));
                let half_width = look.half_width(dice).min(0.12 / count as f32);
                let crack =
                    Self::new(dice, look, half_width, |reach| Band::ring(centre, towards, radius, half_turn, reach));
                Self { wander: crack.wander.min(0.04), ..crack }
            })
            .collect()
    }

    /// `skin` with this crack on it.
    pub fn over(&self, skin: Colour, surface: &Surface) -> Colour {
        let Some(at) = self.band.locate(surface.point) else { return skin };
        let (look, noise, pixel) = (&self.look, self.noise, surface.pixel);
        let along = at.x * self.band.half_length;
        let middle = self.wander * (noise.line(along * 2.2, 0) + 0.25 * noise.line(along * 8.0, 1))
            + self.ragged * 0.014 * noise.line(along * 26.0, 2);
        let across = at.y - middle;
        let side = i32::from(across > 0.0);
        let profile = ((1.0 - at.x * at.x) * (1.0 + self.lean * at.x)).powf(self.taper);
        let edge_noise = 0.7 * noise.line(along * 6.0, 3 + side) + 0.5 * noise.line(along * 24.0, 5 + side);
        let mut half_width = self.half_width * profile * (1.0 + self.ragged * edge_noise);
        if look.wound == Wound::Zipper {
            half_width *= 1.0 + 2.2 * ramp(0.2, 0.8, noise.line(along * 38.0, 7));
        }
        let ends = ramp(1.0, 0.85, at.x.abs());
        let near = ends * ramp(half_width * 1.6 + 0.06, half_width, across.abs());
        if near == 0.0 {
            return skin;
        }
        let stained = if look.halo < 0.0 {
            skin * (1.0 + look.halo * near)
        } else {
            skin.lerp(look.lip_colour * surface.light, look.halo * near)
        };
        let opened = stained.lerp(self.inside(surface, along, across, half_width), stripe(across, half_width, pixel));
        let lip_light = look.lip_light[side as usize] * ends * (0.8 + 0.4 * noise.line(along * 11.0, 8 + side));
        let on_lip = stripe(across.abs() - half_width - look.lip * 0.5, look.lip * profile.min(1.0).sqrt(), pixel);
        let lip = if lip_light < 0.0 { surface.matte * 0.35 } else { look.lip_colour * surface.light };
        opened.lerp(lip, (on_lip * lip_light.abs()).min(1.0))
    }

    fn inside(&self, surface: &Surface, along: f32, across: f32, half_width: f32) -> Colour {
        let (look, noise, pixel) = (&self.look, self.noise, surface.pixel);
        let at = Vec2::new(along, across);
        let grain = noise.cloud(at * look.grain_scale * 0.5);
        let mix = (look.mix + 0.2 * noise.plane(at * 5.0 + 40.0)).clamp(0.0, 1.0);
        let mut colour =
            surface.matte.lerp(look.colour * surface.light, mix) * look.gain * (1.0 + 1.6 * look.grain * grain);
        let cleft_width =
            look.cleft * (half_width - 0.25 * self.half_width).max(0.0) * (1.3 + 0.7 * noise.line(along * 9.0, 10));
        let cleft_middle = 0.3 * half_width * noise.line(along * 7.0, 11);
        let in_cleft = stripe(across - cleft_middle, cleft_width, pixel.max(cleft_width * 0.8));
        colour = colour.lerp(colour * look.cleft_gain, in_cleft);
        if look.seeds && half_width > 0.05 {
            let seed = ramp(0.5, 0.62, noise.plane(at * Vec2::new(11.0, 16.0) - 30.0));
            colour =
                colour.lerp(hsv(46.0, 0.65, surface.light * 0.9), seed * ramp(0.8, 0.5, across.abs() / half_width));
        }
        colour *= 1.0 - look.mould * ramp(0.1, 0.6, noise.cloud(at * 10.0 + 70.0));
        colour *= 1.0 - look.overhang * ramp(0.02 + 0.4 * half_width, 0.0, half_width - across);
        let glint =
            ramp(0.6, 0.85, noise.plane(at * Vec2::new(30.0, 48.0))) * ramp(-0.3, 0.5, noise.line(along * 3.0, 12));
        colour.lerp(Colour::ONE, look.glints * glint)
    }
}
