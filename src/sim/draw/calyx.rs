//! The sepals and stalk that stay on a picked fruit.

use std::f32::consts::{PI, TAU};

use glam::{Vec2, Vec3};

use super::band::from_stem;
use super::ribbon::{Joint, Material, Ribbon};
use super::{Canvas, Dice, Lighting};

/// In the fruit's own frame, in radii: the stem is at +Z.
pub(super) struct Calyx {
    parts: Vec<(Ribbon, Material)>,
}

impl Calyx {
    pub fn random(dice: &mut Dice) -> Self {
        let material = Material::plant(dice);
        let (sepals, first) = (dice.weighted(&[(5, 6.0), (6, 3.0), (4, 1.0), (7, 0.7), (2, 0.5)]), dice.angle());
        let (length, width) = (dice.scale(0.4, 1.25), dice.scale(0.04, 0.135));
        let (lift, twist) = (dice.scale(0.03, 0.7), dice.scale(0.2, 1.6));
        let mut parts: Vec<_> = (0..sepals)
            .map(|index| {
                let angle = first + TAU * index as f32 / sepals as f32 + dice.about(0.35);
                let (length, width) = (length * dice.between(0.65, 1.15), width * dice.between(0.75, 1.2));
                let (lift, swerve, kink) = (lift * dice.between(0.2, 1.4), dice.about(twist), dice.about(twist * 0.2));
                let sepal = Ribbon::from_fn(|along| {
                    let heading =
                        Vec2::from_angle(angle + 0.6 * swerve * along * along + kink * (along * TAU).sin() * 0.5);
                    let distance = length * along * (1.0 - 0.45 * lift * along);
                    Joint {
                        at: from_stem(heading, distance) * (1.02 + lift * length * along * along),
                        half_width: width * (1.0 - along.powf(1.5)) * (1.0 + 0.35 * (along * PI).sin()) + 0.007,
                    }
                });
                let shade = dice.between(0.7, 1.25);
                (sepal, Material { base: material.base * shade, tip: material.tip * shade, ..material })
            })
            .collect();
        if dice.chance(0.85) {
            let (length, width) = (dice.scale(0.12, 1.3), dice.between(0.04, 0.095));
            let (lean, knuckle) = (dice.heading() * dice.between(0.0, 1.0), dice.between(0.0, 0.5));
            let stalk = Ribbon::from_fn(|along| Joint {
                at: Vec3::Z + (lean * along * along).extend(along * (1.0 - 0.35 * along * lean.length())) * length,
                half_width: width * (1.0 + 0.5 * (1.0 - along).powi(4) + knuckle * along.powi(6)),
            });
            let cut_end =
                if dice.chance(0.5) { material.base.lerp(Vec3::new(0.8, 0.8, 0.55), 0.6) } else { material.tip };
            parts.push((
                stalk,
                Material { base: material.base * 1.15, tip: cut_end, roundness: 0.7, rib: 0.15, ..material },
            ));
        }
        Self { parts }
    }

    /// The same calyx in a picture's pixels.
    pub fn projected(&self, project: impl Fn(Vec3) -> Vec3, radius_px: f32) -> Self {
        let joint = |joint: Joint| Joint { at: project(joint.at), half_width: joint.half_width * radius_px };
        Self { parts: self.parts.iter().map(|(ribbon, material)| (Ribbon(ribbon.0.map(joint)), *material)).collect() }
    }

    pub fn draw_behind(&self, canvas: &mut Canvas) {
        for (ribbon, material) in &self.parts {
            ribbon.draw(canvas, material, false);
        }
    }

    pub fn draw_in_front(&self, canvas: &mut Canvas, lighting: &Lighting, radius_px: f32) {
        let (shift, blur_px) =
            (lighting.shadow_offset() * radius_px * 0.3, 0.6 + lighting.shadow_softness * radius_px * 0.15);
        for (ribbon, _) in &self.parts {
            ribbon.cast_shadow(canvas, shift, blur_px, lighting.shadow_depth * 0.8);
        }
        for (ribbon, material) in &self.parts {
            ribbon.draw(canvas, material, true);
        }
    }
}
