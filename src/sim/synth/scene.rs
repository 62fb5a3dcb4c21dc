//! Many fruit in one picture, with their boxes: for the detector.

use anyhow::Result;
use glam::Vec2;
use image::RgbImage;

use super::Stock;
use crate::frame::{Rect, Size};
use crate::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Optics, Pose, Variety, clutter};

/// No box shares more of its area with another.
pub const MOST_OVERLAP: f32 = 0.2;
/// Fruit with less of its box in the picture is not placed.
const LEAST_IN_VIEW: f32 = 0.25;
/// A 20 px fruit in a 1280 px frame reaches the detector about this small.
const SMALLEST_RADIUS_PX: f32 = 3.0;

pub struct Label {
    pub rect: Rect,
    pub ripe: bool,
}

pub struct Scene {
    pub picture: RgbImage,
    pub labels: Vec<Label>,
}

struct Placed {
    fruit: Fruit,
    pose: Pose,
    label: Label,
}

impl Scene {
    pub fn random(dice: &mut Dice, stock: &Stock, size: Size) -> Result<Self> {
        let side = size.as_vec2().min_element();
        let radius_px = match dice.between(0.0, 1.0) {
            ..0.12 => dice.scale(SMALLEST_RADIUS_PX, side * 0.03),
            ..0.75 => dice.scale(side * 0.025, side * 0.16),
            _ => dice.between(side * 0.14, side * 0.52),
        };
        let lighting = Lighting::random(dice);
        let backdrop =
            if dice.chance(0.06) { Backdrop::white(dice) } else { Backdrop::random(dice, &stock.backgrounds) };
        let mut picture = backdrop.paint(size, radius_px.clamp(side * 0.03, side * 0.25));
        let canvas = &mut Canvas::new(&mut picture);
        let clutter_px = radius_px.clamp(side * 0.025, side * 0.15);
        let leafy = dice.chance(0.25);
        strew_objects(canvas, dice, &lighting, clutter_px);
        let count = dice.count(0, if leafy { 14 } else { 2 });
        strew_plants(canvas, dice, &lighting, clutter_px, count);
        let placed = if dice.chance(0.06) { Vec::new() } else { place_fruit(dice, stock, size, radius_px) };
        for Placed { fruit, pose, .. } in &placed {
            fruit.draw(canvas, pose, &lighting);
        }
        if leafy {
            let count = dice.count(1, 8);
            strew_plants(canvas, dice, &lighting, clutter_px * 0.7, count);
        }
        let picture = Optics::random(dice, radius_px).photograph(picture)?;
        Ok(Self { picture, labels: placed.into_iter().map(|placed| placed.label).collect() })
    }
}

fn place_fruit(dice: &mut Dice, stock: &Stock, size: Size, radius_px: f32) -> Vec<Placed> {
    let room = (size.pixels() as f32 / (2.0 * radius_px).powi(2)).clamp(1.0, 60.0);
    let (wanted, touching_share) = (dice.between(1.0, (room + 1.0).sqrt()).powi(2) as usize, dice.between(0.0, 1.05));
    let (main_variety, mixed) = (Variety::random_ripe(dice), dice.chance(0.5));
    let (green_share, size_spread) = (*dice.pick(&[0.0, 0.1, 0.3, 0.5, 0.9]), dice.between(0.1, 0.6));
    let mut placed: Vec<Placed> = Vec::new();
    for _ in 0..wanted {
        let ripe = !dice.chance(green_share);
        let variety = match (ripe, mixed) {
            (false, _) => Variety::Green,
            (true, true) => Variety::random_ripe(dice),
            (true, false) => main_variety,
        };
        let fruit = stock.any_fruit(dice, variety, 0.2);
        let radius_px = (radius_px * dice.about(size_spread).exp()).min(size.as_vec2().min_element() * 0.55);
        let spot = (0..12).find_map(|_| {
            let centre = if !placed.is_empty() && dice.chance(touching_share) {
                let neighbour = dice.pick(&placed).pose;
                neighbour.centre + dice.heading() * (neighbour.radius_px + radius_px) * dice.between(0.8, 1.02)
            } else if wanted == 1 && dice.chance(0.7) {
                let slack = (size.as_vec2() - 2.0 * radius_px).max(Vec2::ZERO);
                size.as_vec2() / 2.0 + dice.within(slack) - slack / 2.0
            } else {
                dice.within(size.as_vec2())
            };
            let pose = Pose { spin: dice.angle(), ..Pose::at(centre, radius_px) };
            let whole = fruit.bounds(&pose);
            let rect = whole.intersection(size.bounds());
            let apart = |other: &Placed| {
                rect.intersection(other.label.rect).area() < MOST_OVERLAP * rect.area().min(other.label.rect.area())
            };
            (rect.area() > LEAST_IN_VIEW * whole.area() && placed.iter().all(apart)).then_some((pose, rect))
        });
        placed.extend(spot.map(|(pose, rect)| Placed { fruit, pose, label: Label { rect, ripe } }));
    }
    placed
}

fn strew_objects(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, radius_px: f32) {
    let extent = canvas.size().as_vec2();
    while dice.chance(0.25) {
        let at = dice.within(extent);
        clutter::scrap(canvas, dice, lighting, at, radius_px);
    }
    if dice.chance(0.13) {
        let (tips, heading) = (dice.within(extent), dice.heading());
        clutter::hand(canvas, dice, lighting, tips, heading, radius_px);
    }
}

fn strew_plants(canvas: &mut Canvas, dice: &mut Dice, lighting: &Lighting, radius_px: f32, count: usize) {
    for _ in 0..count {
        let (at, heading) = (dice.within(canvas.size().as_vec2()), dice.heading());
        if dice.chance(0.5) {
            clutter::stem(canvas, dice, lighting, at, radius_px);
        } else {
            clutter::leaf(canvas, dice, lighting, at, heading, radius_px);
        }
    }
}
