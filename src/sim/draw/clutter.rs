//! Things on a belt that are not fruit.

use std::f32::consts::PI;

use glam::Vec2;

use super::backdrop::surface_colour;
use super::colour::hsv;
use super::ribbon::{Material, Ribbon};
use super::{Canvas, Dice, Lighting};

fn lay(canvas: &mut Canvas, ribbon: &Ribbon, material: &Material, lighting: &Lighting, radius_px: f32) {
    ribbon.cast_shadow(
        canvas,
        lighting.shadow_offset() * radius_px * 0.3,
        1.0 + radius_px * 0.06,
        lighting.shadow_depth * 0.7,
    );
    ribbon.draw(canvas, material, true);
}

/// A length of vine through `through`, with side shoots.
pub fn stem(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, through: Vec2, radius_px: f32) {
    let material = Material { roundness: 0.7, ..Material::plant(dice) };
    let (heading, length, half_width) =
        (dice.heading(), radius_px * dice.scale(1.0, 5.0), radius_px * dice.scale(0.035, 0.13));
    let vine = Ribbon::arc(through - heading * length / 2.0, heading, length, dice.about(1.0), |_| half_width);
    lay(canvas, &vine, &material, lighting, radius_px);
    for _ in 0..dice.count(0, 2) {
        let (start, length) = (dice.pick(&vine.0).at.truncate(), radius_px * dice.between(0.4, 1.2));
        let shoot =
            Ribbon::arc(start, dice.heading(), length, dice.about(2.0), |along| half_width * (0.8 - 0.3 * along));
        lay(canvas, &shoot, &material, lighting, radius_px);
    }
}

/// A leaf whose tip is at about `tip`.
pub fn leaf(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, tip: Vec2, heading: Vec2, radius_px: f32) {
    let length = radius_px * dice.scale(0.8, 3.0);
    let half_width = length * dice.between(0.08, 0.27);
    let blade = |along: f32| half_width * (along.powf(0.75) * PI).sin().max(0.04);
    let leaf = Ribbon::arc(tip - heading * length, heading, length, dice.about(0.9), blade);
    lay(canvas, &leaf, &Material::plant(dice), lighting, radius_px);
}

/// A hand, bare or gloved, whose fingertips are at about `tips`.
pub fn hand(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, tips: Vec2, heading: Vec2, radius_px: f32) {
    let base = match dice.between(0.0, 1.0) {
        ..0.45 => hsv(dice.between(8.0, 28.0), dice.between(0.22, 0.55), dice.between(0.4, 0.98)),
        ..0.65 => hsv(dice.between(-5.0, 60.0), dice.between(0.7, 0.95), dice.between(0.7, 1.0)),
        _ => surface_colour(dice),
    };
    let material = Material { base, tip: base, rib: 0.0, down: 0.0, grain: 0.08, ..Material::plant(dice) };
    let half_width = radius_px * dice.between(0.3, 0.65);
    let knuckles = tips - heading * half_width * 8.0;
    for finger in [-1.5, -0.5, 0.5, 1.5_f32] {
        let (start, splay) =
            (knuckles + heading.perp() * finger * half_width * 1.9, Vec2::from_angle(finger * dice.between(0.0, 0.15)));
        let length = half_width * (8.0 - finger.abs() * 1.2);
        let ribbon = Ribbon::arc(start, heading.rotate(splay), length, dice.about(0.3), |along| {
            half_width * (1.0 - 0.2 * along)
        });
        lay(canvas, &ribbon, &material, lighting, radius_px);
    }
    let palm = Ribbon::arc(knuckles - heading * half_width * 2.0, -heading, half_width * 24.0, 0.0, |along| {
        half_width * (4.0 - along)
    });
    palm.draw(canvas, &material, true);
}

/// A bar, a cable or a scrap of packaging, in any colour.
pub fn scrap(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, at: Vec2, radius_px: f32) {
    let base = if dice.chance(0.4) {
        hsv(dice.between(-10.0, 50.0), 0.9, dice.between(0.5, 1.0))
    } else {
        surface_colour(dice)
    };
    let material = Material { base, tip: base, down: 0.0, grain: 0.03, ..Material::plant(dice) };
    let half_width = radius_px * dice.scale(0.05, 0.6);
    let scrap =
        Ribbon::arc(at, dice.heading(), half_width * 6.0 + radius_px * dice.scale(1.0, 8.0), dice.about(1.5), |_| {
            half_width
        });
    lay(canvas, &scrap, &material, lighting, radius_px);
}
