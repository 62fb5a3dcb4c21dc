//! A belt on a simulated clock, seen through an imperfect detector.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use glam::Vec2;

use crate::config::{Config, Direction, LaneConfig, SpeedSource};
use crate::frame::Rect;
use crate::line::*;
use crate::sim::draw::Dice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sound,
    Cracked,
    Green,
}

#[derive(Clone, Copy, Debug)]
pub struct Fruit {
    /// The belt's position when its centre passes the picture's centre.
    pub crossing_mm: f64,
    pub across_mm: f64,
    pub diameter_mm: f64,
    pub kind: Kind,
}

pub struct World {
    pub config: Config,
    /// In the order that they come.
    pub fruit: Vec<Fruit>,
    /// The belt's true position, by seconds.
    pub belt: Box<dyn Fn(f64) -> f64>,
    /// From exposure to verdict.
    pub latency_s: f64,
    pub jitter_px: f32,
    pub miss_rate: f32,
    pub drop_rate: f32,
    /// How late the stamp of the frame at this time is.
    pub stamp_error_s: Box<dyn Fn(f64) -> f64>,
    /// Something that is always detected in the same place.
    pub stain: Option<Rect>,
    /// The way that the belt really runs, if not as configured.
    pub true_direction: Option<Direction>,
    /// Settings that are in force until this time, when a reload brings the true ones.
    pub until_reload: Option<(f64, Config)>,
    /// No frame comes after this time.
    pub blind_after_s: f64,
    pub seed: u64,
}

/// Where the belt was at the middle of a pulse's air.
#[derive(Clone, Copy, Debug)]
pub struct Shot {
    pub output: u8,
    pub belt_mm: f64,
}

pub struct Outcome {
    pub ledger: Ledger,
    pub shots: Vec<Shot>,
    /// The first direction that the tracker held against the configured one.
    pub contrary: Option<Direction>,
}

pub const LANE_MM: f64 = 45.0;

impl World {
    /// Lanes of fruit at `pitch_mm`, of which every third is cracked and every seventh green.
    pub fn new(speed: SpeedSource, speed_mm_s: f64, lanes: usize, count: usize, pitch_mm: f64) -> Self {
        let mut config = Config::default();
        (config.belt.speed, config.belt.speed_mm_s) = (speed, speed_mm_s);
        let lane = |index: usize| {
            let from_mm = index as f64 * LANE_MM;
            LaneConfig {
                from_mm,
                to_mm: from_mm + LANE_MM,
                nozzle_mm: 500.0 + from_mm,
                output: index as u8 + 1,
                ..Default::default()
            }
        };
        config.lanes = (0..lanes).map(lane).collect();
        let fruit = |index: usize| Fruit {
            crossing_mm: 300.0 + index as f64 * pitch_mm / lanes as f64,
            across_mm: ((index % lanes) as f64 + 0.5) * LANE_MM,
            diameter_mm: 22.0 + (index * 7 % 5) as f64,
            kind: match (index % 3, index % 7) {
                (0, _) => Kind::Cracked,
                (_, 0) => Kind::Green,
                _ => Kind::Sound,
            },
        };
        Self {
            config,
            fruit: (0..count).map(fruit).collect(),
            belt: Box::new(move |time| speed_mm_s * time),
            latency_s: 0.04,
            jitter_px: 2.0,
            miss_rate: 0.0,
            drop_rate: 0.0,
            stamp_error_s: Box::new(|_| 0.0),
            stain: None,
            true_direction: None,
            until_reload: None,
            blind_after_s: f64::INFINITY,
            seed: 0,
        }
    }

    fn detect(&self, fruit: &Fruit, belt_mm: f64, dice: &mut Dice) -> Option<Rect> {
        let (picture, scale) = (self.config.camera.size().bounds(), self.config.belt.mm_per_px);
        let [along, across, diameter] =
            [belt_mm - fruit.crossing_mm, fruit.across_mm, fruit.diameter_mm].map(|mm| (mm / scale) as f32);
        let middle = picture.centre();
        let centre = match self.true_direction.unwrap_or(self.config.belt.direction) {
            Direction::Right => Vec2::new(middle.x + along, across),
            Direction::Left => Vec2::new(middle.x - along, across),
            Direction::Down => Vec2::new(across, middle.y + along),
            Direction::Up => Vec2::new(across, middle.y - along),
        };
        let whole = Rect::around(centre, Vec2::splat(diameter));
        let mut noise = || Vec2::new(dice.about(self.jitter_px), dice.about(self.jitter_px));
        let seen = whole.intersection(picture);
        let found = Rect { min: seen.min + noise(), max: seen.max + noise() }.intersection(picture);
        (seen.area() > 0.25 * whole.area() && !dice.chance(self.miss_rate)).then_some(found)
    }

    pub fn run(&self) -> Outcome {
        let (config, dice) = (&self.config, &mut Dice::new(self.seed, 0));
        let start = Instant::now();
        let at = |time: f64| start + Duration::from_secs_f64(time);
        let (mut reload, mut contrary) = (self.until_reload.as_ref(), None);
        let first = reload.map_or(config, |(_, first)| first);
        let motion = Motion::steady(start, first.belt.speed_mm_s);
        let (mut tracker, mut line) = (Tracker::new(first, motion), Line::new(first, motion));
        let (mut coming, mut shots) = (VecDeque::from(self.fruit.clone()), Vec::new());
        let mut poll = |line: &mut Line, now: Instant| {
            let mut pulses = Vec::new();
            let due =
                line.poll(now, |order| pulses.extend(if let Order::Fire(pulse) = order { Some(pulse) } else { None }));
            for pulse in pulses {
                assert!(now <= pulse.start_by);
                let middle_s =
                    seconds(start, pulse.end_at) + (config.actuator.lag_ms - config.actuator.pulse_ms / 2.0) / 1000.0;
                shots.push(Shot { output: pulse.output, belt_mm: (self.belt)(middle_s) });
                line.confirm(pulse.fruit, Ok(()));
            }
            due
        };
        let (mut due, mut end_s) = (None::<Instant>, f64::INFINITY);
        for time in (0..).map(|frame| f64::from(frame) / config.camera.fps) {
            let (now, belt_mm) = (at(time + self.latency_s), (self.belt)(time));
            while let Some(wake) = due.filter(|&wake| wake < now) {
                due = poll(&mut line, wake);
            }
            if reload.take_if(|(reload_s, _)| time >= *reload_s).is_some() {
                tracker.configure(config);
                line.configure(config);
                line.set_motion(tracker.motion());
            }
            while coming.pop_front_if(|fruit| belt_mm > fruit.crossing_mm + 400.0).is_some() {}
            if coming.is_empty() {
                end_s = end_s.min(time + 10.0);
            }
            if time > end_s {
                break;
            } else if time > self.blind_after_s {
                tracker.coast(at((time - 1.0).max(0.0)), |report| line.report(report));
            } else if !dice.chance(self.drop_rate) {
                let near = coming.iter().take_while(|fruit| fruit.crossing_mm < belt_mm + 400.0);
                let mut found: Vec<_> =
                    near.filter_map(|fruit| Some((self.detect(fruit, belt_mm, dice)?, fruit.kind))).collect();
                found.extend(self.stain.filter(|_| !dice.chance(self.miss_rate)).map(|rect| (rect, Kind::Cracked)));
                let sight = |&(rect, kind): &(Rect, Kind)| tracker.picture().sighting(rect, kind != Kind::Green, 0.9);
                let sightings: Vec<_> = found.iter().map(sight).collect();
                tracker.observe(at(time + (self.stamp_error_s)(time)), &sightings);
                let score = |index: usize| match found[index].1 {
                    Kind::Cracked => 1.5,
                    // A cut fruit can look like anything.
                    _ if sightings[index].visible < 0.6 => 2.0,
                    _ => -1.5,
                };
                let scores: Vec<_> = tracker.wanted().map(score).collect();
                contrary = contrary.or(tracker.contrary_direction());
                tracker.add_scores(&scores);
                line.set_motion(tracker.motion());
                tracker.reports(|report| line.report(report));
            }
            due = poll(&mut line, now);
        }
        tracker.finish(|report| line.report(report));
        line.stop(at(end_s), |_| {});
        let ledger = line.ledger();
        assert_eq!(ledger.fruit, ledger.passed + ledger.rejected + ledger.missed);
        assert_eq!(ledger.fruit, ledger.intact + ledger.cracked + ledger.green + ledger.unjudged);
        Outcome { ledger, shots, contrary }
    }

    /// The fruit that a shot came nearest to, and how far from its centre.
    pub fn target(&self, shot: &Shot) -> (&Fruit, f64) {
        let lane = self.config.lanes.iter().find(|lane| lane.output == shot.output).unwrap();
        let in_lane = self.fruit.iter().filter(|fruit| (lane.from_mm..lane.to_mm).contains(&fruit.across_mm));
        let errors = in_lane.map(|fruit| (fruit, (shot.belt_mm - lane.nozzle_mm - fruit.crossing_mm).abs()));
        errors.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    }

    /// Each fruit is counted once, each cracked one is hit this near its centre, and nothing else is fired at.
    #[track_caller]
    pub fn sorts_within(&self, tolerance_mm: f64) {
        let Outcome { ledger, shots, contrary } = self.run();
        assert_eq!(contrary, None);
        let cracked = self.fruit.iter().filter(|fruit| fruit.kind == Kind::Cracked).count() as u64;
        assert_eq!((ledger.fruit, ledger.rejected, ledger.missed), (self.fruit.len() as u64, cracked, 0), "{ledger:?}");
        assert_eq!(shots.len() as u64, cracked);
        for shot in &shots {
            let (fruit, error_mm) = self.target(shot);
            assert!(
                fruit.kind == Kind::Cracked && error_mm <= tolerance_mm,
                "{shot:?} is {error_mm} mm from {fruit:?}"
            );
        }
    }
}
