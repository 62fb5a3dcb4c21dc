//! One ripe fruit among its neighbours, with its condition: for the classifier.

use std::sync::Arc;

use anyhow::Result;
use glam::Vec2;
use image::RgbImage;

use super::Stock;
use crate::frame::{Rect, Size};
use crate::sim::draw::{Backdrop, Canvas, Cutout, Dice, Fruit, Lighting, Optics, Pose, Variety, clutter};
use crate::vision::references::{CRACKED, INTACT};

/// The least squared contrast that painted cracks must add up to, for a fruit of radius 1. It is about
/// that of a faint hairline half a radius long. Fainter cracks make no fair example of either class.
const LEAST_CRACK_EVIDENCE: f32 = 0.0013;
/// A photographed crack has no such measure, so it is never drawn smaller than this.
const SMALLEST_REAL_DEFECT_RADIUS_PX: f32 = 42.0;

pub struct Portrait {
    pub picture: RgbImage,
    /// The fruit's true box.
    pub rect: Rect,
    pub class: String,
    /// Where this fruit's painted cracks show, if it has any.
    pub crack_map: Option<RgbImage>,
}

struct Subject<'a> {
    fruit: Fruit,
    class: &'a str,
    radius_px: f32,
    /// It stays in its own photograph, among real leaves and shadows.
    in_place: bool,
}

impl Portrait {
    pub fn random(dice: &mut Dice, stock: &Stock) -> Result<Self> {
        // Chosen first, so that discarding faint cracks does not thin the class out.
        let paint_cracks = dice.chance(0.42);
        loop {
            if let Some(portrait) = Self::attempt(dice, stock, paint_cracks)? {
                return Ok(portrait);
            }
        }
    }

    fn attempt(dice: &mut Dice, stock: &Stock, paint_cracks: bool) -> Result<Option<Self>> {
        let Subject { fruit, class, radius_px, in_place } = Subject::random(dice, stock, paint_cracks);
        let mut pose = Pose { spin: dice.angle(), ..Pose::at(Vec2::ZERO, radius_px) };
        let (size, rect) = frame_round(dice, &fruit, &mut pose, class == INTACT);
        let lighting = Lighting::random(dice);
        let mut picture = match dice.between(0.0, 1.0) {
            _ if in_place => RgbImage::new(size.width, size.height),
            ..0.1 => Backdrop::white(dice).paint(size, radius_px),
            _ => Backdrop::random(dice, &stock.backgrounds).paint(size, radius_px),
        };
        let mut crack_map = RgbImage::new(size.width, size.height);
        let canvas = &mut Canvas::with_crack_map(&mut picture, &mut crack_map);
        let neighbour = |canvas: &mut Canvas, dice: &mut Dice, nearest: f32| {
            let (variety, radius_px) = (Variety::random_ripe(dice), radius_px * dice.about(0.35).exp());
            let centre = pose.centre + dice.heading() * (pose.radius_px + radius_px) * dice.between(nearest, 1.05);
            stock.any_fruit(dice, variety, 0.6).draw(
                canvas,
                &Pose { spin: dice.angle(), ..Pose::at(centre, radius_px) },
                &lighting,
            );
        };
        if in_place {
            fruit.draw_surroundings(canvas, &pose);
            canvas.recording_cracks(|canvas| fruit.draw_unshadowed(canvas, &pose, &lighting));
        } else {
            if dice.chance(0.08) {
                let heading = dice.heading();
                clutter::hand(canvas, dice, &lighting, pose.centre + heading * radius_px, heading, radius_px);
            }
            for _ in 0..dice.weighted(&[(0, 6.0), (1, 2.0), (2, 1.2), (4, 0.8)]) {
                neighbour(canvas, dice, 0.7);
            }
            canvas.recording_cracks(|canvas| fruit.draw(canvas, &pose, &lighting));
        }
        if class == INTACT {
            if dice.chance(0.08) {
                neighbour(canvas, dice, 0.8);
            }
            if dice.chance(0.1) {
                let through = pose.centre + dice.heading() * radius_px * dice.between(0.0, 1.1);
                clutter::stem(canvas, dice, &lighting, through, radius_px);
            }
            if dice.chance(0.06) {
                let heading = dice.heading();
                let tip = pose.centre - heading * radius_px * dice.between(0.0, 0.9);
                clutter::leaf(canvas, dice, &lighting, tip, heading, radius_px);
            }
        }
        let optics = Optics::random(dice, radius_px);
        let crack_map = paint_cracks.then(|| optics.blur(crack_map));
        if crack_map.as_ref().is_some_and(|map| crack_evidence(map, radius_px) < LEAST_CRACK_EVIDENCE) {
            return Ok(None);
        }
        let class = if paint_cracks { CRACKED } else { class }.to_owned();
        Ok(Some(Self { picture: optics.photograph(picture)?, rect, class, crack_map }))
    }
}

impl<'a> Subject<'a> {
    fn random(dice: &mut Dice, stock: &'a Stock, paint_cracks: bool) -> Self {
        let variety = Variety::random_ripe(dice);
        let mut radius_px = if dice.chance(0.2) { dice.scale(12.0, 36.0) } else { dice.between(34.0, 80.0) };
        let class = if paint_cracks { INTACT } else { stock.pick_ripe_class(dice) };
        let usable = |cutout: &&Arc<Cutout>| !paint_cracks || cutout.is_mostly_skin();
        let cutout = stock.pick(dice, class).filter(usable).filter(|_| class != INTACT || dice.chance(0.62));
        let (mut fruit, calyx_share, in_place) = match cutout {
            None => (Fruit::drawn(dice, variety), 0.55, false),
            Some(cutout) if class == INTACT && !cutout.is_mostly_skin() => {
                (Fruit::photographed(cutout.clone()), 0.1, true)
            }
            Some(cutout) => {
                radius_px = radius_px.min(cutout.radius_px() * 1.3);
                if class != INTACT {
                    radius_px = radius_px.max(SMALLEST_REAL_DEFECT_RADIUS_PX);
                }
                let (fruit, in_place) =
                    (Fruit::photographed(cutout.clone()), dice.chance(if cutout.is_bare() { 0.3 } else { 0.7 }));
                let recolour = dice.chance(if in_place { 0.15 } else { 0.5 });
                (
                    if recolour { fruit.recoloured(dice, variety) } else { fruit },
                    if class == INTACT { 0.35 } else { 0.08 },
                    in_place,
                )
            }
        };
        if cutout.is_some() || dice.chance(0.5) {
            fruit = fruit.reshaped(dice);
        }
        if dice.chance(if cutout.is_some() { 0.5 } else { 1.0 }) {
            fruit = fruit.with_blemishes(dice);
        }
        if dice.chance(calyx_share) {
            fruit = fruit.with_calyx(dice);
        }
        Self { fruit: if paint_cracks { fruit.with_cracks(dice) } else { fruit }, class, radius_px, in_place }
    }
}

/// Sizes a picture round the fruit and moves the pose into it. Some pictures hug the fruit, and
/// some cut it, as a frame's edge does.
fn frame_round(dice: &mut Dice, fruit: &Fruit, pose: &mut Pose, may_cut: bool) -> (Size, Rect) {
    let bounds = fruit.bounds(pose);
    let longest = bounds.extent().max_element();
    let mut margins = [longest * 0.2; 4];
    match dice.between(0.0, 1.0) {
        ..0.07 => margins = margins.map(|_| longest * dice.between(-0.01, 0.06)),
        ..0.15 if may_cut => margins[dice.count(0, 3)] = -bounds.extent().min_element() * dice.between(0.0, 0.5),
        _ => {}
    }
    let [left, top, right, bottom] = margins;
    pose.centre = Vec2::new(left, top) - bounds.min;
    let extent = (bounds.extent() + Vec2::new(left + right, top + bottom)).ceil().as_uvec2();
    let size = Size::new(extent.x, extent.y);
    (size, fruit.bounds(pose).intersection(size.bounds()))
}

fn crack_evidence(crack_map: &RgbImage, radius_px: f32) -> f32 {
    let squared_contrast: f32 = crack_map.pixels().map(|pixel| (f32::from(pixel[0]) / 255.0).powi(2)).sum();
    // On a small fruit the same crack falls on too few pixels to stand out from noise.
    squared_contrast / radius_px.max(30.0).powi(2)
}
