//! Where each fruit truly is, and what a camera over it sees.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::{Quat, Vec2, Vec3};
use image::RgbImage;

use super::crop::Specimen;
use crate::config::{Config, Direction};
use crate::line::Picture;
use crate::sim::draw::{Backdrop, Canvas, Dice, Lighting, Pose};

/// The least and most room between the centres of two fruit in a lane, in diameters.
const SPACING: (f32, f32) = (2.2, 6.0);

pub(super) struct Placed {
    pub(super) specimen: Arc<Specimen>,
    pub(super) lane: usize,
    /// The belt's position when its centre passes the picture's centre.
    pub(super) crossing_mm: f64,
    across_mm: f64,
    spin: f32,
}

/// A belt that runs steadily from second zero.
pub struct Belt {
    pub(super) config: Config,
    /// In the order that they come.
    pub(super) fruit: Vec<Placed>,
    length_mm: f64,
    forwards: Vec2,
    backdrop: RgbImage,
    lighting: Lighting,
}

impl Belt {
    /// Deals the fruit out over the configured lanes.
    pub fn new(config: &Config, specimens: impl Iterator<Item = Arc<Specimen>>, dice: &mut Dice) -> Self {
        let forwards = match config.belt.direction {
            Direction::Right => Vec2::X,
            Direction::Left => Vec2::NEG_X,
            Direction::Down => Vec2::Y,
            Direction::Up => Vec2::NEG_Y,
        };
        let size = config.camera.size();
        let picture = Picture::new(config);
        let (length_mm, width_mm) = (picture.length_mm(), picture.width_mm());
        let pulse_mm = config.actuator.pulse_ms / 1000.0 * config.belt.speed_mm_s;
        let mut fronts_mm = vec![length_mm / 2.0; config.lanes.len()];
        let mut fruit = Vec::new();
        for (specimen, lane) in specimens.zip((0..config.lanes.len()).cycle()) {
            let (from_mm, to_mm) = (config.lanes[lane].from_mm, config.lanes[lane].to_mm.min(width_mm));
            let play_mm = ((to_mm - from_mm - 1.4 * specimen.diameter_mm) / 2.0).max(0.0);
            fronts_mm[lane] += specimen.diameter_mm * f64::from(dice.between(SPACING.0, SPACING.1)) + pulse_mm;
            let across_mm = from_mm.midpoint(to_mm) + f64::from(dice.about(play_mm as f32));
            fruit.push(Placed { specimen, lane, crossing_mm: fronts_mm[lane], across_mm, spin: dice.angle() });
        }
        fruit.sort_by(|a, b| a.crossing_mm.total_cmp(&b.crossing_mm));
        let backdrop = Backdrop::plain_belt().paint(size, 50.0);
        Self { config: config.clone(), fruit, length_mm, forwards, backdrop, lighting: Lighting::line() }
    }

    pub(super) fn position_mm(&self, time_s: f64) -> f64 {
        time_s * self.config.belt.speed_mm_s
    }

    /// How many fruit have reached their bins.
    pub(super) fn landed(&self, time_s: f64) -> usize {
        let bin_mm = |fruit: &Placed| {
            self.config.lanes[fruit.lane].nozzle_mm.max(self.length_mm / 2.0) + fruit.specimen.diameter_mm
        };
        self.fruit.iter().filter(|fruit| self.position_mm(time_s) > fruit.crossing_mm + bin_mm(fruit)).count()
    }

    /// Draws what the camera sees at that time. A drawn fruit turns once as it crosses the picture.
    pub fn draw(&self, time_s: f64, picture: &mut RgbImage) {
        picture.copy_from_slice(&self.backdrop);
        let (forwards, sideways) = (self.forwards, self.forwards.perp().abs());
        let middle = self.config.camera.size().bounds().centre() * forwards.abs();
        let px = |mm: f64| (mm / self.config.belt.mm_per_px) as f32;
        let mut canvas = Canvas::new(picture);
        for Placed { specimen, crossing_mm, across_mm, spin, .. } in &self.fruit {
            let along_mm = self.position_mm(time_s) - crossing_mm;
            if along_mm.abs() < self.length_mm / 2.0 + specimen.diameter_mm {
                let axle: Vec3 = Vec2::from_angle(-spin).rotate(forwards.perp()).extend(0.0);
                let pose = Pose {
                    centre: middle + forwards * px(along_mm) + sideways * px(*across_mm),
                    radius_px: px(specimen.diameter_mm / 2.0),
                    spin: *spin,
                    roll: Quat::from_axis_angle(axle, (TAU * along_mm / self.length_mm) as f32),
                };
                specimen.fruit.draw(&mut canvas, &pose, &self.lighting);
            }
        }
    }
}
