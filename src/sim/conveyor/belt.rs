//! Where each fruit truly is, and what a camera over it sees. It holds only the fruit that is on the belt.

use std::collections::VecDeque;
use std::f32::consts::TAU;

use anyhow::{Result, ensure};
use glam::{Quat, Vec2};
use image::RgbImage;
use rayon::prelude::*;

use super::crop::{Specimen, Truth, shuffle};
use super::sprite::Sprite;
use super::{Drive, Plan};
use crate::cli::UsageError;
use crate::config::{Config, Direction};
use crate::line::{Picture, Record};
use crate::name::Name;
use crate::sim::draw::{Backdrop, Dice, Pose};

/// The least and most room between the centres of two fruit in a lane, in diameters, where no rate is asked for.
const SPACING: (f32, f32) = (2.2, 6.0);
/// A drawn fruit turns once as it crosses the picture, in so many steps.
const TURNS: usize = 8;
/// The narrowest lane, in diameters.
const CROWDED: f64 = 0.8;

struct Look {
    truth: Truth,
    diameter_mm: f64,
    turns: Vec<Sprite>,
}

pub(super) struct Placed {
    look: usize,
    pub(super) truth: Truth,
    pub(super) diameter_mm: f64,
    pub(super) lane: usize,
    /// The belt's position when its centre passes the picture's centre.
    pub(super) crossing_mm: f64,
    across_mm: f64,
    /// When it passed the end of the belt.
    pub(super) landed_s: Option<f64>,
    /// How often the daemon has counted it, and its last word.
    pub(super) counts: usize,
    pub(super) record: Option<Record>,
    /// The first exit whose air reached it, and how far along the belt that is.
    pub(super) hit: Option<(Name, f64)>,
}

pub(super) struct Belt {
    pub(super) config: Config,
    pub(super) drive: Drive,
    plan: Plan,
    pub(super) fruit: VecDeque<Placed>,
    pub(super) landed: usize,
    dealt: usize,
    /// The `crossing_mm` of each lane's next fruit.
    next: Vec<f64>,
    looks: Vec<Look>,
    /// The looks that are left in this round.
    deck: Vec<usize>,
    dice: Dice,
    length_mm: f64,
    forwards: Vec2,
    backdrop: RgbImage,
}

impl Belt {
    pub(super) fn new(config: &Config, specimens: &[Specimen], plan: &Plan, drive: Drive) -> Result<Self> {
        let forwards = match config.belt.direction {
            Direction::Right => Vec2::X,
            Direction::Left => Vec2::NEG_X,
            Direction::Down => Vec2::Y,
            Direction::Up => Vec2::NEG_Y,
        };
        let widest_mm = specimens.iter().map(|specimen| specimen.diameter_mm).fold(0.0, f64::max);
        if let Some(rate) = plan.rate {
            let least_mm_s = (rate * widest_mm).ceil();
            let remedy = format!("{rate} fruit a second overlap at this belt speed: give --speed {least_mm_s} or more");
            ensure!(config.belt.speed_mm_s >= least_mm_s, UsageError(remedy));
        }
        let size = config.camera.size();
        let backdrop = Backdrop::plain_belt().paint(size, 50.0);
        let colour = *image::imageops::thumbnail(&backdrop, 1, 1).get_pixel(0, 0);
        let look = |(index, Specimen { fruit, truth, diameter_mm, rolls }): (usize, &Specimen)| {
            let spin = Dice::new(plan.seed, 2 + index as u64).angle();
            let axle = Vec2::from_angle(-spin).rotate(forwards.perp()).extend(0.0);
            let turn = |step: usize| {
                let (radius_px, roll) = (diameter_mm / 2.0 / config.belt.mm_per_px, TAU * step as f32 / TURNS as f32);
                let pose =
                    Pose { spin, roll: Quat::from_axis_angle(axle, roll), ..Pose::at(Vec2::ZERO, radius_px as f32) };
                Sprite::new(fruit, pose, colour)
            };
            Look {
                truth: *truth,
                diameter_mm: *diameter_mm,
                turns: (0..if *rolls { TURNS } else { 1 }).map(turn).collect(),
            }
        };
        let length_mm = f64::from(size.as_vec2().dot(forwards.abs())) * config.belt.mm_per_px;
        let mut belt = Self {
            config: config.clone(),
            drive,
            plan: plan.clone(),
            fruit: VecDeque::new(),
            landed: 0,
            dealt: 0,
            next: Vec::new(),
            looks: specimens.par_iter().enumerate().map(look).collect(),
            deck: Vec::new(),
            dice: Dice::new(plan.seed, 1),
            length_mm,
            forwards,
            backdrop,
        };
        for lane in 0..config.lanes.len() {
            let (from_mm, to_mm) = belt.span_mm(lane);
            let cause = format!("lane {} is {:.0} mm wide, and the fruit {widest_mm:.0}", lane + 1, to_mm - from_mm);
            let remedy = "give fewer lanes, or a larger picture or belt.mm_per_px";
            ensure!(to_mm - from_mm >= CROWDED * widest_mm, UsageError(format!("{cause}: {remedy}")));
            let pitch_mm = belt.pitch_mm().unwrap_or(2.0 * widest_mm);
            belt.next.push(length_mm / 2.0 + widest_mm + pitch_mm * f64::from(belt.dice.between(0.5, 1.5)));
        }
        Ok(belt)
    }

    fn span_mm(&self, lane: usize) -> (f64, f64) {
        let (seen_mm, lane) = (Picture::new(&self.config).across_mm(), self.config.lanes[lane]);
        (lane.from_mm.max(seen_mm.start), lane.to_mm.min(seen_mm.end))
    }

    fn pitch_mm(&self) -> Option<f64> {
        self.plan.rate.map(|rate| self.config.belt.speed_mm_s / rate)
    }

    fn has_more(&self, time_s: f64) -> bool {
        self.dealt < self.plan.count && self.plan.time.is_none_or(|time| time_s < time.as_secs_f64())
    }

    /// Puts on the fruit that is about to be seen, and notes what has landed. False once the last has.
    pub(super) fn run_to(&mut self, time_s: f64) -> bool {
        let position_mm = self.drive.position_mm(time_s);
        while self.has_more(time_s)
            && let Some(lane) = (0..self.next.len()).min_by(|&a, &b| self.next[a].total_cmp(&self.next[b]))
            && self.next[lane] - self.pitch_mm().unwrap_or(0.0) < position_mm + self.length_mm
        {
            self.deal(lane);
        }
        let end_mm = self.config.nozzles().map(|nozzle| nozzle.nozzle_mm).fold(self.length_mm / 2.0, f64::max);
        for fruit in self.fruit.iter_mut().filter(|fruit| fruit.landed_s.is_none()) {
            if position_mm > fruit.crossing_mm + end_mm + fruit.diameter_mm {
                (fruit.landed_s, self.landed) = (Some(time_s), self.landed + 1);
            }
        }
        self.has_more(time_s) || self.landed < self.dealt
    }

    fn deal(&mut self, lane: usize) {
        if self.deck.is_empty() {
            self.deck.extend(0..self.looks.len());
            shuffle(&mut self.deck, &mut self.dice);
        }
        let look = self.deck.pop().expect("there is a specimen");
        let (Look { truth, diameter_mm, .. }, (from_mm, to_mm)) = (&self.looks[look], self.span_mm(lane));
        let (truth, diameter_mm, speed_mm_s) = (*truth, *diameter_mm, self.config.belt.speed_mm_s);
        let pitch_mm = self.pitch_mm();
        let mut within = |room_mm: f64| f64::from(self.dice.about((room_mm / 2.0).max(0.0) as f32));
        let across_mm = from_mm.midpoint(to_mm) + within(to_mm - from_mm - 1.4 * diameter_mm);
        let crossing_mm = self.next[lane] + pitch_mm.map_or(0.0, |pitch_mm| within(pitch_mm - 1.2 * diameter_mm));
        let pulse_mm = self.config.nozzles().map(|nozzle| nozzle.pulse_ms / 1000.0 * speed_mm_s).fold(0.0, f64::max);
        self.next[lane] +=
            pitch_mm.unwrap_or_else(|| diameter_mm * f64::from(self.dice.between(SPACING.0, SPACING.1)) + pulse_mm);
        let (landed_s, record, hit) = Default::default();
        self.fruit.push_back(Placed {
            look,
            truth,
            diameter_mm,
            lane,
            crossing_mm,
            across_mm,
            landed_s,
            counts: 0,
            record,
            hit,
        });
        self.dealt += 1;
    }

    /// Draws what the camera sees at that time.
    pub(super) fn draw(&self, time_s: f64, picture: &mut RgbImage) {
        picture.copy_from_slice(&self.backdrop);
        let (forwards, sideways) = (self.forwards, self.forwards.perp().abs());
        let middle = self.config.camera.size().bounds().centre() * forwards.abs();
        let (px, position_mm) = (|mm: f64| (mm / self.config.belt.mm_per_px) as f32, self.drive.position_mm(time_s));
        for is_body in [false, true] {
            for fruit in &self.fruit {
                let (along_mm, turns) = (position_mm - fruit.crossing_mm, &self.looks[fruit.look].turns);
                if along_mm.abs() < self.length_mm / 2.0 + fruit.diameter_mm {
                    let turn = (along_mm / self.length_mm * turns.len() as f64).round().rem_euclid(turns.len() as f64);
                    let centre = middle + forwards * px(along_mm) + sideways * px(fruit.across_mm);
                    turns[turn as usize].paste(picture, centre.round().as_ivec2(), is_body);
                }
            }
        }
    }
}
