//! Carries each reported fruit to its exit, orders its pulse, and counts it.

use std::ops::Range;
use std::time::Instant;

use super::aim::{Aim, aim, blown_mm, is_caught};
use super::encoder::Encoder;
use super::gauges::Runs;
use super::{
    Air, Basis, EncoderReading, Fate, FruitId, Gauges, Judgement, Ledger, Miss, Motion, Picture, Pulse, Record, Report,
    Tally, USUAL_FRUIT, after, seconds,
};
use crate::config::{Config, Nozzle, SpeedSource};
use crate::name::Name;
use crate::vision::references::CRACKED;

/// A passing fruit is counted this many diameters after its last nozzle, when all the air near it is known.
const CLEAR_DIAMETERS: f64 = 2.0;
/// A belt that was last seen under this share of its cruising speed was stopping or starting, and kept no speed.
const CRAWLING: f64 = 0.25;

/// What the line asks of the world.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// To be answered with [`Line::confirm`].
    Fire(Pulse),
    Counted(Record),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Travelling,
    /// Its pulse is with the actuator.
    Firing,
    Hit,
    /// It can no longer be hit. That is a miss only if it is bound for an exit in the end.
    OutOfReach(Miss),
}

struct Fruit {
    /// Nothing is to be done for it before the belt nears this position.
    due_mm: f64,
    report: Report,
    stage: Stage,
    lane: Option<usize>,
    exit: Option<Name>,
    /// An index into the valves: that of its exit, or the last that it passes.
    valve: Option<usize>,
    is_swept: bool,
}

struct Valve {
    nozzle: Nozzle,
    /// Where its latest air fell. A flap's reaches fruit that has yet to be seen.
    blown_mm: Range<f64>,
}

struct Settings {
    config: Config,
    valves: Vec<Valve>,
    notice_s: f64,
    /// The longest time before a fruit's arrival that any pulse is handed over.
    foresight_s: f64,
    picture_mm: f64,
}

impl Settings {
    fn new(config: &Config) -> Self {
        let notice_s = config.actuator.notice().as_secs_f64();
        Self {
            config: config.clone(),
            valves: config.nozzles().map(|nozzle| Valve { nozzle, blown_mm: f64::NAN..f64::NAN }).collect(),
            notice_s,
            foresight_s: notice_s + config.nozzles().map(|nozzle| nozzle.lead_ms() / 1000.0).fold(0.0, f64::max),
            picture_mm: Picture::new(config).length_mm(),
        }
    }

    /// Finds a fruit's lane, exit and valve, which are settled once its pulse is ordered.
    fn route(&self, fruit: &mut Fruit) {
        let report = &fruit.report;
        fruit.due_mm = f64::NEG_INFINITY;
        if matches!(fruit.stage, Stage::Firing | Stage::Hit) {
            return;
        }
        fruit.lane = self.config.lanes.iter().position(|lane| (lane.from_mm..lane.to_mm).contains(&report.across_mm));
        fruit.exit = self.config.route(&report.class.name, report.grade.as_deref(), report.diameter_mm);
        let nozzle = |index: &usize| &self.valves[*index].nozzle;
        let in_lane = (0..self.valves.len()).filter(|index| Some(nozzle(index).lane) == fruit.lane);
        let its = in_lane.filter(|index| fruit.exit.is_none_or(|exit| exit == nozzle(index).exit));
        fruit.valve = its.max_by(|a, b| nozzle(a).nozzle_mm.total_cmp(&nozzle(b).nozzle_mm));
    }

    /// Whether a valve's latest air takes a fruit that is bound elsewhere.
    fn sweeps(&self, Valve { nozzle, blown_mm }: &Valve, fruit: &Fruit) -> bool {
        let is_on_its_way = || match (fruit.exit, fruit.valve.and_then(|index| self.valves.get(index))) {
            (Some(exit), Some(own)) => exit != nozzle.exit && nozzle.nozzle_mm < own.nozzle.nozzle_mm,
            _ => true,
        };
        fruit.lane == Some(nozzle.lane) && is_caught(&fruit.report, blown_mm) && is_on_its_way()
    }
}

/// One look at the belt, for all the fruit on it.
struct Moment {
    now: Instant,
    motion: Motion,
    /// The belt-running input says so.
    is_stopped: bool,
}

enum Step {
    /// Until the belt nears that position, or for so many seconds.
    Wait {
        until_mm: f64,
        seconds: Option<f64>,
    },
    Fire(Pulse),
    GiveUp,
    Count(Fate),
}

impl Moment {
    /// How much longer the last known speed may be gone by: one travel time from when the belt was last seen.
    fn trusted_s(&self, report: &Report, travel_mm: f64) -> f64 {
        let Motion { speed_mm_s, cruising_mm_s, measured_at, basis, .. } = self.motion;
        let known_at = match basis {
            Basis::Encoder => measured_at,
            _ if self.is_stopped => None,
            _ => measured_at.and(measured_at.max(report.placed_at)),
        };
        let speed_mm_s = if speed_mm_s > CRAWLING * cruising_mm_s { speed_mm_s } else { cruising_mm_s };
        known_at.map_or(f64::INFINITY, |at| travel_mm / speed_mm_s - seconds(at, self.now))
    }

    fn next_step(&self, fruit: &Fruit, settings: &Settings) -> Step {
        const IDLE: Step = Step::Wait { until_mm: f64::INFINITY, seconds: None };
        let report = &fruit.report;
        // Until its last report, it may yet be seen to lie elsewhere, or to be of another grade.
        let end = |fate: Fate| if report.is_last { Step::Count(fate) } else { IDLE };
        let lost = |miss: Miss| end(if fruit.exit.is_some() { Fate::Missed(miss) } else { Fate::Passed });
        let nozzle = match (fruit.stage, fruit.valve) {
            (Stage::Firing, _) => return IDLE,
            (Stage::Hit, _) => return end(Fate::Rejected),
            (Stage::OutOfReach(miss), _) => return lost(miss),
            (Stage::Travelling, None) => return lost(Miss::NoLane),
            (Stage::Travelling, Some(valve)) => &settings.valves[valve].nozzle,
        };
        let trusted_s = self.trusted_s(report, settings.picture_mm + nozzle.nozzle_mm);
        if trusted_s <= 0.0 && !report.is_last {
            return Step::GiveUp;
        } else if trusted_s <= 0.0 || report.placed_at <= self.motion.lost_at {
            return lost(Miss::BeltUnknown);
        }
        let until_mm = report.crossing_mm + nozzle.nozzle_mm;
        let wait = |seconds: Option<f64>| {
            let seconds = seconds.unwrap_or(f64::INFINITY).min(trusted_s);
            Step::Wait { until_mm, seconds: seconds.is_finite().then_some(seconds) }
        };
        if fruit.exit.is_none() {
            let clear_mm = until_mm + CLEAR_DIAMETERS * report.diameter_mm;
            let is_clear = self.motion.position_at(self.now) >= clear_mm - 1e-3;
            return if is_clear { end(Fate::Passed) } else { wait(self.motion.seconds_to(clear_mm, self.now)) };
        }
        match aim(report, nozzle, &self.motion, self.now, settings.notice_s) {
            Aim::Wait(seconds) => wait(seconds),
            Aim::Fire(pulse) => Step::Fire(pulse),
            Aim::TooLate => lost(Miss::Late),
        }
    }
}

pub struct Line {
    settings: Settings,
    /// The tracker's.
    motion: Motion,
    encoder: Option<Encoder>,
    runs: Runs,
    /// When the belt-running input became unreadable during a stop.
    lost_at: Option<Instant>,
    /// The latest loss of the belt's position that every fruit has been checked against.
    checked_loss: Option<Instant>,
    is_blocked: bool,
    /// In the order of their ids.
    fruit: Vec<Fruit>,
    due: Vec<Pulse>,
    tally: Tally,
}

impl Line {
    pub fn new(config: &Config, motion: Motion) -> Self {
        let mut line = Self {
            settings: Settings::new(config),
            motion,
            encoder: None,
            runs: Runs::default(),
            lost_at: None,
            checked_loss: None,
            is_blocked: false,
            fruit: Vec::with_capacity(USUAL_FRUIT),
            due: Vec::with_capacity(USUAL_FRUIT),
            tally: Tally::default(),
        };
        line.configure(config, motion.at);
        line
    }

    /// Fruit on its way is sorted by the new settings.
    pub fn configure(&mut self, config: &Config, now: Instant) {
        self.settings = Settings::new(config);
        self.fruit.iter_mut().for_each(|fruit| self.settings.route(fruit));
        let wanted = Some(config.encoder).filter(|_| config.speed_source() == SpeedSource::Encoder);
        if wanted != self.encoder.as_ref().map(|encoder| encoder.config) {
            let motion = self.motion(now);
            let motion = Motion { at: now, position_mm: motion.position_at(now), ..motion };
            self.encoder = wanted.and_then(|wanted| Encoder::new(wanted, motion));
        }
    }

    pub fn set_motion(&mut self, motion: Motion) {
        if motion.scale != self.motion.scale {
            for fruit in &mut self.fruit {
                fruit.report.crossing_mm *= motion.scale / self.motion.scale;
                fruit.due_mm = f64::NEG_INFINITY;
            }
        }
        self.motion = motion;
    }

    pub fn read_encoder(&mut self, reading: EncoderReading) {
        self.encoder.iter_mut().for_each(|encoder| encoder.read(reading, &self.runs));
    }

    /// `None` is an input that cannot be read: the belt is taken to run, but from no one knows when.
    pub fn set_belt_running(&mut self, is_running: Option<bool>, at: Instant) {
        if is_running.is_none() && self.runs.is_stopped() && self.motion.basis == Basis::Reckoning {
            self.lost_at = Some(at);
        }
        self.runs.note(at, is_running == Some(false));
    }

    /// No fruit that is on its way at any time during a block gets a pulse: hands may have moved it.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        self.is_blocked = is_blocked;
        for fruit in self.fruit.iter_mut().filter(|fruit| is_blocked && fruit.stage == Stage::Travelling) {
            (fruit.stage, fruit.due_mm) = (Stage::OutOfReach(Miss::Blocked), f64::NEG_INFINITY);
        }
    }

    /// What the tracker needs of the board.
    pub fn gauges(&self) -> Gauges {
        let encoder = self.encoder.as_ref().filter(|encoder| encoder.has_been_read());
        Gauges { encoder: encoder.map(|encoder| encoder.motion), runs: self.runs }
    }

    /// The encoder, once the tracker places fruit by it.
    fn encoder_in_use(&self) -> Option<&Encoder> {
        self.encoder.as_ref().filter(|_| self.motion.basis == Basis::Encoder)
    }

    fn motion(&self, now: Instant) -> Motion {
        let motion = self.encoder_in_use().map_or(self.motion, |encoder| encoder.motion);
        // Until the encoder is heard from, nothing can be placed.
        let unheard = (self.encoder.is_some() && self.motion.basis != Basis::Encoder).then_some(now);
        let lost_at = motion.lost_at.max(self.motion.lost_at).max(self.lost_at).max(unheard);
        Motion { lost_at, ..motion.followed(&self.runs, now) }
    }

    /// Whether the board holds a pulse for a count that no longer stands for its fruit's place.
    pub fn has_stranded_pulses(&self, now: Instant) -> bool {
        let lost_at = self.encoder_in_use().and_then(|_| self.motion(now).lost_at);
        lost_at.is_some()
            && self.fruit.iter().any(|fruit| fruit.stage == Stage::Firing && fruit.report.placed_at <= lost_at)
    }

    pub fn ledger(&self) -> Ledger {
        self.tally.ledger
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Whether every fruit that was reported has been counted.
    pub fn is_empty(&self) -> bool {
        self.fruit.is_empty()
    }

    fn find(&self, id: FruitId) -> Result<usize, usize> {
        self.fruit.binary_search_by_key(&id, |fruit| fruit.report.fruit)
    }

    pub fn report(&mut self, report: Report) {
        let index = self.find(report.fruit).unwrap_or_else(|index| {
            let stage = if self.is_blocked { Stage::OutOfReach(Miss::Blocked) } else { Stage::Travelling };
            self.fruit.insert(
                index,
                Fruit { due_mm: 0.0, report, stage, lane: None, exit: None, valve: None, is_swept: false },
            );
            index
        });
        let fruit = &mut self.fruit[index];
        fruit.report = report;
        self.settings.route(fruit);
        fruit.is_swept |= self.settings.valves.iter().any(|valve| self.settings.sweeps(valve, fruit));
    }

    /// Takes the actuator's word on a pulse.
    pub fn confirm(&mut self, id: FruitId, outcome: Result<Air, Miss>, now: Instant) {
        if let Ok(index) = self.find(id) {
            self.fruit[index].stage = outcome.map_or_else(Stage::OutOfReach, |_| Stage::Hit);
            self.settings.route(&mut self.fruit[index]);
        }
        let motion = self.motion(now);
        let Ok(air) = outcome else { return };
        let Some(index) = self.settings.valves.iter().position(|valve| valve.nozzle.output == air.output) else {
            return;
        };
        self.settings.valves[index].blown_mm = blown_mm(&air, &self.settings.valves[index].nozzle, &motion);
        for fruit in &mut self.fruit {
            fruit.is_swept |= self.settings.sweeps(&self.settings.valves[index], fruit);
        }
    }

    /// Gives the orders that are due. Call it again after any other method, or at the time that it returns.
    ///
    /// While the belt's motion is known, a fruit that is not near its nozzle costs one comparison.
    pub fn poll(&mut self, now: Instant, mut order: impl FnMut(Order)) -> Option<Instant> {
        let motion = self.motion(now);
        let moment = Moment { now, motion, is_stopped: self.runs.is_stopped() };
        let is_in_doubt =
            std::mem::replace(&mut self.checked_loss, motion.lost_at) != motion.lost_at || motion.is_stale(now);
        let near_mm = motion.position_at(after(now, self.settings.foresight_s + 1e-5));
        let (mut wait_s, mut nearest_mm) = (f64::INFINITY, f64::INFINITY);
        let Self { settings, tally, due, .. } = self;
        self.fruit.retain_mut(|fruit| {
            if fruit.due_mm > near_mm && !is_in_doubt {
                nearest_mm = nearest_mm.min(fruit.due_mm);
                return true;
            }
            match moment.next_step(fruit, settings) {
                Step::Wait { until_mm, seconds } => {
                    (fruit.due_mm, wait_s) = (until_mm, seconds.map_or(wait_s, |seconds| seconds.min(wait_s)));
                }
                Step::Fire(pulse) => {
                    (fruit.stage, fruit.due_mm) = (Stage::Firing, f64::INFINITY);
                    due.push(pulse);
                }
                Step::GiveUp => (fruit.stage, fruit.due_mm) = (Stage::OutOfReach(Miss::BeltUnknown), f64::INFINITY),
                Step::Count(fate) => {
                    let record = fruit.record(fate);
                    tally.count(&record);
                    order(Order::Counted(record));
                    return false;
                }
            }
            true
        });
        self.due.sort_unstable_by_key(|pulse| pulse.start_at);
        for pulse in &self.due {
            let start_mm = motion.position_at(pulse.start_at);
            let start_count = self.encoder_in_use().and_then(|encoder| encoder.count_at(start_mm, now));
            order(Order::Fire(Pulse { start_count, ..*pulse }));
        }
        self.due.clear();
        let nearing_s = motion.seconds_to(nearest_mm, now).map_or(f64::INFINITY, |s| s - self.settings.foresight_s);
        Some(wait_s.min(nearing_s)).filter(|wait_s| wait_s.is_finite()).map(|wait_s| after(now, wait_s.max(1e-6)))
    }

    /// Counts every fruit that is left, and fires at none.
    pub fn stop(&mut self, now: Instant, order: impl FnMut(Order)) {
        for fruit in &mut self.fruit {
            (fruit.report.is_last, fruit.due_mm) = (true, f64::NEG_INFINITY);
            if matches!(fruit.stage, Stage::Travelling | Stage::Firing) {
                fruit.stage = Stage::OutOfReach(Miss::Stopped);
            }
        }
        self.poll(now, order);
    }
}

impl Fruit {
    fn record(&self, fate: Fate) -> Record {
        let Self { report, lane, exit, is_swept, .. } = *self;
        let Report { fruit, class, grade, score, views, diameter_mm, crossed_at, .. } = report;
        let judgement = match grade {
            Some(grade) if grade.as_str() == CRACKED => Judgement::Cracked,
            Some(_) => Judgement::Intact,
            None if class.is_judged => Judgement::Unjudged,
            None => Judgement::Green,
        };
        let class = class.name;
        Record { fruit, lane, judgement, class, grade, exit, is_swept, score, views, diameter_mm, crossed_at, fate }
    }
}
