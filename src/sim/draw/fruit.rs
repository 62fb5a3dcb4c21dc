//! One fruit: a drawn or photographed body, with cracks, marks and a calyx on it.

use std::sync::Arc;

use glam::{Mat2, Mat3, Quat, Vec2, Vec3};

use super::blemish::Blemish;
use super::calyx::Calyx;
use super::canvas::Dab;
use super::colour::{Colour, hsv, to_hsv};
use super::crack::{Crack, Surface};
use super::noise::Noise;
use super::outline::{Outline, ellipse_reach};
use super::skin::Skin;
use super::{Canvas, Cutout, Dice, Lighting, Variety};
use crate::frame::Rect;

#[derive(Clone, Copy)]
pub struct Pose {
    pub centre: Vec2,
    /// Of the circle with the fruit's area.
    pub radius_px: f32,
    /// A turn in the picture's plane, in radians.
    pub spin: f32,
    /// How far a drawn fruit has rolled from where its cracks face the camera. A photograph cannot roll.
    pub roll: Quat,
}

impl Pose {
    pub fn at(centre: Vec2, radius_px: f32) -> Self {
        Self { centre, radius_px, spin: 0.0, roll: Quat::IDENTITY }
    }
}

enum Body {
    Drawn { skin: Skin, length: f32, lumps: f32, noise: Noise },
    Photo(Photo),
}

struct Photo {
    cutout: Arc<Cutout>,
    /// Mirrors and stretches it.
    warp: Mat2,
    /// A new hue, saturation and value for the skin.
    tone: Option<Vec3>,
    extra_shine: f32,
}

pub struct Fruit {
    body: Body,
    /// From the fruit's own frame, with the stem at +Z, to the camera's.
    rest: Quat,
    blemishes: Vec<Blemish>,
    cracks: Vec<Crack>,
    calyx: Option<Calyx>,
}

impl Fruit {
    fn new(body: Body, stem: Vec3) -> Self {
        Self {
            body,
            rest: Quat::from_rotation_arc(Vec3::Z, stem),
            blemishes: Vec::new(),
            cracks: Vec::new(),
            calyx: None,
        }
    }

    /// A sound, nearly round cherry tomato.
    pub fn drawn(dice: &mut Dice, variety: Variety) -> Self {
        let (length, lumps) = (dice.between(0.94, 1.08), dice.between(0.0, 0.02));
        let body = Body::Drawn { skin: Skin::random(dice, variety), length, lumps, noise: Noise::new(dice) };
        let lowest_stem = if dice.chance(0.5) { 0.2 } else { -1.0 };
        let mut fruit = Self::new(body, dice.on_sphere(lowest_stem));
        fruit.blemishes = vec![Blemish::stem_scar(dice), Blemish::blossom_end(dice)];
        fruit
    }

    /// The photograph as it is.
    pub fn photographed(cutout: Arc<Cutout>) -> Self {
        Self::new(Body::Photo(Photo { cutout, warp: Mat2::IDENTITY, tone: None, extra_shine: 0.0 }), Vec3::Z)
    }

    /// Plum or flat, lumpy, mirrored: another fruit of the same kind.
    pub fn reshaped(mut self, dice: &mut Dice) -> Self {
        match &mut self.body {
            Body::Drawn { length, lumps, .. } => (*length, *lumps) = (dice.scale(0.78, 1.55), dice.scale(0.01, 0.07)),
            Body::Photo(photo) => {
                let stretch = dice.about(0.2).exp();
                photo.warp = Mat2::from_diagonal(Vec2::new(stretch * dice.pick(&[1.0, -1.0]), 1.0 / stretch));
                photo.extra_shine = if dice.chance(0.3) { dice.between(0.4, 1.0) } else { 0.0 };
                self.rest = Quat::from_rotation_arc(Vec3::Z, dice.on_sphere(-0.15));
            }
        }
        self
    }

    /// Gives a photographed fruit the colour of another variety.
    pub fn recoloured(mut self, dice: &mut Dice, variety: Variety) -> Self {
        if let Body::Photo(photo) = &mut self.body {
            photo.tone = Some(variety.tone(dice));
        }
        self
    }

    pub fn with_calyx(mut self, dice: &mut Dice) -> Self {
        self.calyx = Some(Calyx::random(dice));
        self
    }

    /// Perhaps water drops, specks, ribs or a stem scar.
    pub fn with_blemishes(mut self, dice: &mut Dice) -> Self {
        type Kind = fn(&mut Dice) -> Vec<Blemish>;
        let kinds: [(f32, Kind); 3] = [(0.15, Blemish::creases), (0.2, Blemish::specks), (0.13, Blemish::drops)];
        for (chance, kind) in kinds {
            if dice.chance(chance) {
                self.blemishes.extend(kind(dice));
            }
        }
        if matches!(self.body, Body::Photo(_)) && dice.chance(0.3) {
            self.blemishes.push(Blemish::stem_scar(dice));
        }
        self
    }

    /// Cracks of any kind, from a hairline under the calyx to a burst side.
    pub fn with_cracks(mut self, dice: &mut Dice) -> Self {
        self.cracks = Crack::pattern(dice, self.facing());
        self
    }

    /// One wide split that faces the camera until the fruit rolls.
    pub fn with_open_split(mut self, dice: &mut Dice) -> Self {
        self.cracks = vec![Crack::open_split(dice, self.facing())];
        self
    }

    fn facing(&self) -> Vec3 {
        self.rest.inverse() * Vec3::Z
    }

    /// The box round the body, without the calyx.
    pub fn bounds(&self, pose: &Pose) -> Rect {
        self.view(pose).outline.bounds(pose.centre)
    }

    fn view(&self, pose: &Pose) -> View {
        let spin = Quat::from_rotation_z(pose.spin);
        let (turn, unspin, outline) = match &self.body {
            Body::Drawn { length, lumps, noise, .. } => {
                let turn = spin * pose.roll * self.rest;
                let stem = turn * Vec3::Z;
                let seen_length = (stem.z * stem.z + length * length * stem.truncate().length_squared()).sqrt();
                let radii = Vec2::new(seen_length, 1.0) * pose.radius_px / length.sqrt().max(1.0);
                let axis = stem.truncate().normalize_or(Vec2::X);
                let outline = Outline::from_fn(|ray| {
                    let lump = lumps * noise.solid(turn.inverse() * ray.extend(0.0) * 1.8);
                    ellipse_reach(Vec2::new(ray.dot(axis), ray.perp_dot(axis)), radii) * (1.0 + lump)
                });
                (turn, Mat2::IDENTITY, outline)
            }
            Body::Photo(photo) => {
                let unspin = photo.warp * Mat2::from_angle(-pose.spin) / pose.radius_px;
                let outline =
                    Outline::from_fn(|ray| photo.cutout.outline.reach(unspin * ray) / (unspin * ray).length());
                (spin * self.rest, unspin, outline)
            }
        };
        View { pose: *pose, turn: Mat3::from_quat(turn), to_photo: unspin, outline }
    }

    /// Fills the canvas with the photograph that this fruit came from, lined up with it.
    pub fn draw_surroundings(&self, canvas: &mut Canvas, pose: &Pose) {
        if let Body::Photo(photo) = &self.body {
            let to_photo = self.view(pose).to_photo;
            canvas.paint(canvas.size().bounds(), |at, _| {
                Dab::plain(photo.cutout.colour(to_photo * (at - pose.centre), pose.radius_px), 1.0)
            });
        }
    }

    /// Draws the fruit over its shadow.
    pub fn draw(&self, canvas: &mut Canvas, pose: &Pose, lighting: &Lighting) {
        let bounds = self.bounds(pose);
        let under = Rect::around(bounds.centre() + lighting.shadow_offset() * pose.radius_px, bounds.extent());
        canvas.shadow(under, lighting.shadow_softness, lighting.shadow_depth);
        self.draw_unshadowed(canvas, pose, lighting);
    }

    pub fn draw_unshadowed(&self, canvas: &mut Canvas, pose: &Pose, lighting: &Lighting) {
        let view = self.view(pose);
        let calyx = self.calyx.as_ref().map(|calyx| calyx.projected(|point| view.project(point), pose.radius_px));
        if let Some(calyx) = &calyx {
            calyx.draw_behind(canvas);
        }
        let bounds = view.outline.bounds(pose.centre);
        canvas.paint(Rect::around(bounds.centre(), bounds.extent() + 3.0), |at, _| self.shade(&view, lighting, at));
        if let Some(calyx) = &calyx {
            calyx.draw_in_front(canvas, lighting, pose.radius_px);
        }
    }

    fn shade(&self, view: &View, lighting: &Lighting, at: Vec2) -> Option<Dab> {
        let offset = at - view.pose.centre;
        let reach = view.outline.reach(offset);
        let opacity = ((reach - offset.length()) / 1.3 + 0.5).min(1.0);
        if opacity <= 0.0 {
            return None;
        }
        let on_disc = (offset / reach).clamp_length_max(0.9995);
        let normal = on_disc.extend((1.0 - on_disc.length_squared()).sqrt());
        let point = view.turn.transpose() * normal;
        let pixel = 1.2 / (view.pose.radius_px * normal.z.max(0.15).sqrt());
        let (skin, matte, light, bare) = match &self.body {
            Body::Drawn { skin, .. } => {
                let (colour, tipped) = skin.at(point);
                let (normal, light) = ((normal + tipped).normalize(), lighting.diffuse(normal));
                (lighting.gloss(colour * light, normal, skin.shine), colour * light, light, 1.0)
            }
            Body::Photo(photo) => {
                let (colour, matte, bare) = photo.skin(view.to_photo * offset, view.pose.radius_px);
                let light = (0.2 + matte.max_element() * 0.85).min(1.0);
                let glossy = if photo.extra_shine > 0.0 {
                    lighting.gloss(colour, normal, photo.extra_shine * bare)
                } else {
                    colour
                };
                (glossy, matte, light, bare)
            }
        };
        let surface = Surface { point, matte, light, pixel };
        let sound = skin.lerp(self.blemishes.iter().fold(skin, |skin, blemish| blemish.over(skin, &surface)), bare);
        let colour = sound.lerp(self.cracks.iter().fold(sound, |skin, crack| crack.over(skin, &surface)), bare);
        Some(Dab { colour, opacity, crack: (colour.min(Colour::ONE) - sound.min(Colour::ONE)).abs().max_element() })
    }
}

impl Photo {
    /// The colour as photographed, the same without its glare, and the share that is skin.
    fn skin(&self, offset: Vec2, radius_px: f32) -> (Colour, Colour, f32) {
        let cutout = &self.cutout;
        let seen = cutout.colour(offset, radius_px);
        let tone = to_hsv(seen);
        let bare = if cutout.is_bare() { 1.0 } else { cutout.skin_share(tone) };
        let wanted = self.tone.unwrap_or(cutout.tone);
        let hue = wanted.x + (tone.x - cutout.tone.x).clamp(-20.0, 30.0) * 0.7;
        let saturation = tone.y * wanted.y / cutout.tone.y.max(0.1);
        let value = tone.z * wanted.z / cutout.tone.z.max(0.1);
        // Glare stays as bright on a dark variety.
        let glare = (1.0 - tone.y / cutout.tone.y.max(0.1)).clamp(0.0, 1.0);
        let recoloured = hsv(hue, saturation, (value + (tone.z - value) * glare).min(1.0));
        let colour = if self.tone.is_some() {
            seen.lerp(recoloured, cutout.skin_share(tone).max(bare * glare.min(0.5) * 2.0))
        } else {
            seen
        };
        (colour, hsv(hue, saturation.max(wanted.y * 0.9), value.min(wanted.z * 1.15).min(1.0)), bare)
    }
}

/// A fruit in one pose.
struct View {
    pose: Pose,
    turn: Mat3,
    to_photo: Mat2,
    /// In pixels.
    outline: Outline,
}

impl View {
    fn project(&self, point: Vec3) -> Vec3 {
        let seen = self.turn * point;
        (self.pose.centre + seen.truncate() * self.outline.reach(seen.truncate())).extend(seen.z * self.pose.radius_px)
    }
}
