//! A belt on a simulated clock, seen through an imperfect detector.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use glam::Vec2;

use crate::actuator::Valves;
use crate::config::{Config, Direction, LaneConfig, Protocol, SpeedSource};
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

type Slipping = Box<dyn Fn(&Fruit, f64) -> f64>;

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
    /// How far a fruit has fallen behind the belt by this time, as it rolls or jams.
    pub slip_mm: Slipping,
    /// How often one box is drawn round two fruit that touch.
    pub merge_rate: f32,
    /// How many views of a frame there is time for.
    pub allowance: usize,
    /// What the encoder makes of the belt's position at this time, unless it is silent.
    pub counted_mm: Box<dyn Fn(f64, f64) -> Option<f64>>,
    /// The belt-running input.
    pub is_running: Box<dyn Fn(f64) -> Option<bool>>,
    pub blocked_s: Range<f64>,
    pub seed: u64,
}

/// Where the belt was at the middle of a pulse's air.
#[derive(Clone, Copy, Debug)]
pub struct Shot {
    pub output: u8,
    pub belt_mm: f64,
    pub time_s: f64,
}

pub enum Event {
    /// With when the valve was open for it.
    Shot(Shot, Range<f64>),
    /// With the belt's true position when it is said to have crossed the picture's centre.
    Counted(Record, f64),
    /// The sighting's place along the picture.
    Viewed(f64),
}

#[derive(Default)]
pub struct Outcome {
    pub ledger: Ledger,
    pub shots: Vec<Shot>,
    pub records: Vec<Record>,
    /// The last fault of the encoder's that the tracker found.
    pub slip: Option<Slip>,
    /// The first direction that the tracker held against the configured one.
    pub contrary: Option<Direction>,
}

pub const LANE_MM: f64 = 45.0;
const MM_PER_COUNT: f64 = 0.2;
const READING_S: f64 = 0.01;
const READING_JITTER_S: f32 = 0.001;
/// Fruit is followed from this far before the picture's centre to this far after it.
const NEAR_MM: Range<f64> = -400.0..700.0;

impl World {
    /// Lanes of fruit at `pitch_mm`, of which every third is cracked and every seventh green.
    pub fn new(speed: SpeedSource, speed_mm_s: f64, lanes: usize, count: usize, pitch_mm: f64) -> Self {
        let mut config = Config::default();
        (config.belt.speed, config.belt.speed_mm_s) = (speed, speed_mm_s);
        (config.actuator.protocol, config.actuator.baud) = (Protocol::Lcus, Some(115_200));
        config.encoder.mm_per_count = Some(MM_PER_COUNT);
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
            slip_mm: Box::new(|_, _| 0.0),
            merge_rate: 0.0,
            allowance: usize::MAX,
            counted_mm: Box::new(|_, belt_mm| Some(belt_mm)),
            is_running: Box::new(|_| None),
            blocked_s: 0.0..0.0,
            seed: 0,
        }
    }

    fn detect(&self, fruit: &Fruit, along_mm: f64, dice: &mut Dice) -> Option<Rect> {
        let (picture, scale) = (self.config.camera.size().bounds(), self.config.belt.mm_per_px);
        let [along, across, diameter] = [along_mm, fruit.across_mm, fruit.diameter_mm].map(|mm| (mm / scale) as f32);
        let middle = picture.centre();
        let centre = match self.true_direction.unwrap_or(self.config.belt.direction) {
            Direction::Right => Vec2::new(middle.x + along, across),
            Direction::Left => Vec2::new(middle.x - along, across),
            Direction::Down => Vec2::new(across, middle.y + along),
            Direction::Up => Vec2::new(across, middle.y - along),
        };
        let (whole, picture) = (Rect::around(centre, Vec2::splat(diameter)), self.config.region());
        if whole.intersection(picture).area() <= 0.25 * whole.area() {
            return None;
        }
        let mut noise = || Vec2::new(dice.about(self.jitter_px), dice.about(self.jitter_px));
        let seen = whole.intersection(picture);
        let found = Rect { min: seen.min + noise(), max: seen.max + noise() }.intersection(picture);
        (!dice.chance(self.miss_rate)).then_some(found)
    }

    fn along_mm(&self, fruit: &Fruit, belt_mm: f64, time_s: f64) -> f64 {
        belt_mm - fruit.crossing_mm - (self.slip_mm)(fruit, time_s)
    }

    /// The boxes of one frame. One that is round two fruit shows a crack in either.
    fn frame(&self, near: &VecDeque<Fruit>, time_s: f64, dice: &mut Dice) -> Vec<(Rect, Fruit)> {
        let belt_mm = (self.belt)(time_s);
        let mut found: Vec<_> = near
            .iter()
            .filter_map(|fruit| Some((self.detect(fruit, self.along_mm(fruit, belt_mm, time_s), dice)?, *fruit)))
            .collect();
        found.dedup_by(|(rect, fruit), (kept, its_fruit)| {
            let touches =
                self.merge_rate > 0.0 && rect.centre().distance(kept.centre()) < 1.2 * rect.extent().max_element();
            let merges = touches && dice.chance(self.merge_rate);
            if merges {
                *kept = Rect { min: kept.min.min(rect.min), max: kept.max.max(rect.max) };
                its_fruit.kind = if fruit.kind == Kind::Cracked { fruit.kind } else { its_fruit.kind };
            }
            merges
        });
        let stain = Fruit { crossing_mm: f64::NAN, across_mm: 0.0, diameter_mm: 0.0, kind: Kind::Cracked };
        found.extend(self.stain.filter(|_| !dice.chance(self.miss_rate)).map(|rect| (rect, stain)));
        found
    }

    pub fn run(&self) -> Outcome {
        let (mut shots, mut records) = (Vec::new(), Vec::new());
        let outcome = self.play(self.fruit.iter().copied(), |event| match event {
            Event::Shot(shot, _) => shots.push(shot),
            Event::Counted(record, _) => records.push(record),
            Event::Viewed(..) => {}
        });
        Outcome { shots, records, ..outcome }
    }

    /// Runs any number of fruit past the line, and keeps none of it.
    pub fn play(&self, fruit: impl Iterator<Item = Fruit>, tell: impl FnMut(Event)) -> Outcome {
        let (config, dice) = (&self.config, &mut Dice::new(self.seed, 0));
        let (mut reload, mut outcome) = (self.until_reload.as_ref(), Outcome::default());
        let first = reload.map_or(config, |(_, first)| first);
        let mut plant = Plant::new(self, first, tell);
        let mut tracker = Tracker::new(first, Motion::steady(plant.start, first.belt.speed_mm_s));
        tracker.set_allowance(self.allowance);
        let (mut coming, mut near, mut end_s) = (fruit.peekable(), VecDeque::new(), f64::INFINITY);
        for time in (0..).map(|frame| f64::from(frame) / config.camera.fps) {
            let (now, belt_mm) = (plant.at(time + self.latency_s), (self.belt)(time));
            plant.run_until(now);
            if reload.take_if(|(reload_s, _)| time >= *reload_s).is_some() {
                tracker.configure(config);
                plant.line.configure(config, now);
                plant.line.set_motion(tracker.motion());
            }
            near.extend(std::iter::from_fn(|| coming.next_if(|fruit| belt_mm - fruit.crossing_mm > NEAR_MM.start)));
            while near.pop_front_if(|fruit| self.along_mm(fruit, belt_mm, time) > NEAR_MM.end).is_some() {}
            if near.is_empty() && coming.peek().is_none() {
                end_s = end_s.min(time + 10.0);
            }
            if time > end_s {
                break;
            } else if time > self.blind_after_s {
                let long_ago = plant.at((time - 1.0).max(0.0));
                tracker.set_gauges(plant.logbook.at(long_ago));
                tracker.coast(long_ago, |report| plant.line.report(report));
            } else if !dice.chance(self.drop_rate) {
                let (found, stamp) = (self.frame(&near, time, dice), plant.at(time + (self.stamp_error_s)(time)));
                let sight = |(rect, fruit): &(Rect, Fruit)| tracker.picture().sighting(*rect, class(fruit.kind), 0.9);
                let sightings: Vec<_> = found.iter().map(sight).collect();
                tracker.set_gauges(plant.logbook.at(stamp));
                tracker.observe(stamp, &sightings);
                let margins = |index: usize| {
                    let (fruit, sighting) = (found[index].1, sightings[index]);
                    (plant.tell)(Event::Viewed(sighting.centre_mm.x));
                    // A cut fruit can look like anything.
                    let score = if fruit.kind == Kind::Cracked || sighting.visible < 0.6 { 1.5 } else { -1.5 };
                    std::array::from_fn(|grade| if grade == 0 { score } else { -score })
                };
                let margins: Vec<_> = tracker.wanted().map(margins).collect();
                outcome.contrary = outcome.contrary.or(tracker.contrary_direction());
                outcome.slip = tracker.slip().filter(|slip| slip.is_fault).or(outcome.slip);
                tracker.add_margins(&margins);
                plant.line.set_motion(tracker.motion());
                tracker.reports(|report| plant.line.report(report));
            }
            plant.poll(now);
        }
        tracker.finish(|report| plant.line.report(report));
        plant.line.stop(plant.at(end_s), |_| {});
        let ledger = plant.line.ledger();
        assert_eq!(ledger.fruit, ledger.passed + ledger.rejected + ledger.missed);
        assert_eq!(ledger.fruit, ledger.intact + ledger.cracked + ledger.green + ledger.unjudged);
        assert_eq!(ledger.rejected, ledger.exits.iter().map(|(_, count)| count).sum::<u64>());
        Outcome { ledger, ..outcome }
    }

    /// The fruit that a shot came nearest to, and how far from its centre.
    pub fn target(&self, shot: &Shot) -> (&Fruit, f64) {
        let nozzle = self.config.nozzles().find(|nozzle| nozzle.output == shot.output).unwrap();
        let lane = self.config.lanes[nozzle.lane];
        let in_lane =
            self.fruit.iter().filter(|fruit| (lane.from_mm - 1.0..lane.to_mm + 1.0).contains(&fruit.across_mm));
        let errors =
            in_lane.map(|fruit| (fruit, (self.along_mm(fruit, shot.belt_mm, shot.time_s) - nozzle.nozzle_mm).abs()));
        errors.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    }

    /// Whatever is fired at is cracked, and is hit this near its centre.
    #[track_caller]
    pub fn aims_within(&self, tolerance_mm: f64) -> Outcome {
        let outcome = self.run();
        for shot in &outcome.shots {
            let (fruit, error_mm) = self.target(shot);
            assert!(
                fruit.kind == Kind::Cracked && error_mm <= tolerance_mm,
                "{shot:?} is {error_mm} mm from {fruit:?}"
            );
        }
        outcome
    }

    /// Each fruit is counted once, each cracked one is hit this near its centre, and nothing else is fired at.
    #[track_caller]
    pub fn sorts_within(&self, tolerance_mm: f64) -> Outcome {
        let outcome = self.aims_within(tolerance_mm);
        let Outcome { ledger, shots, contrary, slip, .. } = &outcome;
        assert_eq!((contrary, slip), (&None, &None));
        let cracked = self.fruit.iter().filter(|fruit| fruit.kind == Kind::Cracked).count() as u64;
        let counts = (ledger.fruit, ledger.rejected, ledger.missed);
        assert_eq!(counts, (self.fruit.len() as u64, cracked, 0), "{ledger}");
        assert_eq!(shots.len() as u64, cracked);
        outcome
    }
}

/// It starts near the top of its 16 bits.
fn count(counted_mm: f64) -> u16 {
    ((counted_mm / MM_PER_COUNT).floor() as i64 - 5000) as u16
}

pub fn class(kind: Kind) -> Class {
    let is_judged = kind != Kind::Green;
    Class { name: if is_judged { "red" } else { "green" }.try_into().unwrap(), is_judged }
}

/// The line, and the board and valves behind it.
struct Plant<'a, Tell> {
    world: &'a World,
    start: Instant,
    line: Line,
    logbook: Logbook,
    valves: Valves,
    due: Option<Instant>,
    readings: u32,
    dice: Dice,
    tell: Tell,
}

impl<'a, Tell: FnMut(Event)> Plant<'a, Tell> {
    fn new(world: &'a World, config: &Config, tell: Tell) -> Self {
        let start = Instant::now();
        let line = Line::new(config, Motion::steady(start, config.belt.speed_mm_s));
        let (logbook, valves, dice) = (Logbook::default(), Valves::new(config), Dice::new(world.seed, 1));
        Self { world, start, line, logbook, valves, due: None, readings: 0, dice, tell }
    }

    fn at(&self, time_s: f64) -> Instant {
        self.start + Duration::from_secs_f64(time_s)
    }

    /// Reads the board and wakes the line, each at its times.
    fn run_until(&mut self, end: Instant) {
        loop {
            let time_s = f64::from(self.readings) * READING_S;
            let (world, at) = (self.world, self.at(time_s));
            match self.due.filter(|&due| due < at.min(end)) {
                Some(due) => self.poll(due),
                None if at < end => {
                    self.readings += 1;
                    let read_s = time_s + f64::from(self.dice.about(READING_JITTER_S));
                    if let Some(counted_mm) = (world.counted_mm)(time_s, (world.belt)(read_s)) {
                        let count = count(counted_mm).into();
                        self.line.read_encoder(EncoderReading { count, bits: 16, at });
                    }
                    self.line.set_belt_running((world.is_running)(time_s), at);
                    self.line.set_blocked(world.blocked_s.contains(&time_s));
                    self.logbook.note(self.line.gauges());
                    self.poll(at);
                }
                None => return,
            }
        }
    }

    /// A `pulse` board starts a pulse when its encoder reaches the count, whenever that is.
    fn as_timed_by_the_board(&self, pulse: Pulse, now: Instant) -> Pulse {
        let Some(wanted) = pulse.start_count.filter(|_| self.world.config.actuator.protocol == Protocol::Pulse) else {
            return pulse;
        };
        let mut ticks = (0..).map(|tick| now + Duration::from_micros(200 * tick));
        let is_there =
            |time: &Instant| count((self.world.belt)(seconds(self.start, *time))).wrapping_sub(wanted as u16) < 1 << 15;
        let start_at = ticks.find(is_there).unwrap();
        let moved = |time: Instant| start_at + (time - pulse.start_at);
        Pulse { start_at, start_by: moved(pulse.start_by), end_at: moved(pulse.end_at), ..pulse }
    }

    fn poll(&mut self, now: Instant) {
        let (world, start, mut pulses) = (self.world, self.start, Vec::new());
        self.due = self.line.poll(now, |order| match order {
            Order::Fire(pulse) => pulses.push(pulse),
            Order::Counted(record) => {
                (self.tell)(Event::Counted(record, (world.belt)(seconds(start, record.crossed_at))))
            }
        });
        for pulse in pulses {
            assert!(now <= pulse.start_by);
            let pulse = self.as_timed_by_the_board(pulse, now);
            let outcome = self.valves.admit(&pulse, now);
            self.line.confirm(pulse.fruit, outcome, now);
            let (Ok(air), Some(nozzle)) =
                (outcome, world.config.nozzles().find(|nozzle| nozzle.output == pulse.output))
            else {
                continue;
            };
            let at_nozzle_s = |time| seconds(start, time) + nozzle.lag_ms / 1000.0;
            let time_s = at_nozzle_s(pulse.end_at) - nozzle.pulse_ms / 2000.0;
            let shot = Shot { output: pulse.output, belt_mm: (world.belt)(time_s), time_s };
            (self.tell)(Event::Shot(shot, at_nozzle_s(air.from)..at_nozzle_s(air.until)));
        }
    }
}
