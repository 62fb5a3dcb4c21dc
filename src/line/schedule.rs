//! Carries each reported fruit to its nozzle, orders its pulse, and counts it.

use std::time::{Duration, Instant};

use super::{
    Fate, FruitId, Judgement, Ledger, Miss, Motion, Picture, Pulse, Record, Report, Tally, USUAL_FRUIT, after, seconds,
};
use crate::config::{Action, Config, LaneConfig, SortingConfig};
use crate::name::Name;
use crate::vision::Verdict;

/// Air that starts this many diameters behind a fruit's centre still hits it, and no neighbour.
const LATE_DIAMETERS: f64 = 0.25;
/// No host wakes more exactly than this, so even the shortest pulse may start this late.
const MIN_SLACK_S: f64 = 0.005;
/// Under this share of its configured speed, the belt is taken to be standing.
const STANDING: f64 = 0.01;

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
    /// It can no longer be hit. That is a miss only if it is to be rejected in the end.
    OutOfReach(Miss),
}

struct Fruit {
    report: Report,
    stage: Stage,
    crossed_at: Instant,
}

struct Settings {
    lanes: Vec<LaneConfig>,
    sorting: SortingConfig,
    threshold: f32,
    lag_s: f64,
    pulse_s: f64,
    notice_s: f64,
    usual_speed_mm_s: f64,
    picture_mm: f64,
}

impl Settings {
    fn new(config: &Config) -> Self {
        Self {
            lanes: config.lanes.clone(),
            sorting: config.sorting,
            threshold: config.classifier.threshold,
            lag_s: config.actuator.lag_ms / 1000.0,
            pulse_s: config.actuator.pulse_ms / 1000.0,
            notice_s: config.actuator.notice().as_secs_f64(),
            usual_speed_mm_s: config.belt.speed_mm_s,
            picture_mm: Picture::new(config).length_mm(),
        }
    }

    fn lane(&self, report: &Report) -> Option<usize> {
        self.lanes.iter().position(|lane| (lane.from_mm..lane.to_mm).contains(&report.across_mm))
    }

    fn judge(&self, report: &Report) -> (Judgement, Action) {
        match (report.red, report.score.map(|score| Verdict::of(score, self.threshold))) {
            (false, _) => (Judgement::Green, self.sorting.green),
            (true, None) => (Judgement::Unjudged, self.sorting.unjudged),
            (true, Some(Verdict::Cracked)) => (Judgement::Cracked, Action::Reject),
            (true, Some(Verdict::Intact)) => (Judgement::Intact, Action::Pass),
        }
    }

    /// The next step for a fruit that is to be rejected. It is due at a place, so its time is worked out anew.
    fn plan(&self, report: &Report, motion: &Motion, now: Instant) -> Plan {
        let Some(lane) = self.lane(report).map(|index| &self.lanes[index]) else { return Plan::Miss(Miss::NoLane) };
        let is_moving = motion.speed_mm_s > STANDING * self.usual_speed_mm_s;
        let speed_mm_s = if is_moving { motion.speed_mm_s } else { self.usual_speed_mm_s };
        let travel_s = (self.picture_mm + lane.nozzle_mm) / speed_mm_s;
        let trusted_s = motion.measured_at.map_or(f64::INFINITY, |at| travel_s - seconds(at, now));
        if trusted_s <= 0.0 && !is_moving {
            return Plan::Miss(Miss::BeltUnknown);
        }
        let arrival_s = (report.crossing_mm + lane.nozzle_mm - motion.position_at(now)) / speed_mm_s;
        let half_s = self.pulse_s / 2.0;
        let start_s = arrival_s - half_s - self.lag_s;
        let behind_centre_s = (LATE_DIAMETERS * report.diameter_mm / speed_mm_s).min(half_s);
        let start_by_s = start_s + (half_s + behind_centre_s).max(MIN_SLACK_S);
        if start_by_s < 0.0 && (is_moving || arrival_s < 0.0) {
            Plan::Miss(Miss::Late)
        } else if !is_moving {
            Plan::Wait(trusted_s.min(travel_s))
        } else if start_s > self.notice_s + 1e-6 {
            Plan::Wait(start_s - self.notice_s)
        } else {
            Plan::Fire(Pulse {
                fruit: report.fruit,
                output: lane.output,
                start_at: after(now, start_s),
                start_count: None,
                start_by: after(now, start_by_s),
                end_at: after(now, start_s + self.pulse_s),
                shortest: Duration::from_secs_f64(half_s),
            })
        }
    }
}

enum Plan {
    Wait(f64),
    Fire(Pulse),
    Miss(Miss),
}

pub struct Line {
    settings: Settings,
    motion: Motion,
    /// In the order of their ids.
    fruit: Vec<Fruit>,
    tally: Tally,
}

impl Line {
    pub fn new(config: &Config, motion: Motion) -> Self {
        Self {
            settings: Settings::new(config),
            motion,
            fruit: Vec::with_capacity(USUAL_FRUIT),
            tally: Tally::default(),
        }
    }

    /// Fruit on its way is sorted by the new settings.
    pub fn configure(&mut self, config: &Config) {
        self.settings = Settings::new(config);
    }

    pub fn set_motion(&mut self, motion: Motion) {
        if motion.scale != self.motion.scale {
            self.fruit.iter_mut().for_each(|fruit| fruit.report.crossing_mm *= motion.scale / self.motion.scale);
        }
        self.motion = motion;
    }

    pub fn ledger(&self) -> Ledger {
        self.tally.ledger
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Whether every fruit that was reported has been counted.
    pub fn is_empty(&self) -> bool {
        self.fruit.is_empty()
    }

    fn find(&self, id: FruitId) -> Result<usize, usize> {
        self.fruit.binary_search_by_key(&id, |fruit| fruit.report.fruit)
    }

    pub fn report(&mut self, report: Report) {
        let Motion { at, position_mm, speed_mm_s, .. } = self.motion;
        let ago_s = (position_mm - report.crossing_mm) / speed_mm_s.max(STANDING * self.settings.usual_speed_mm_s);
        let crossed_at = after(at, -ago_s).checked_sub(after(at, ago_s) - at).unwrap_or(at);
        match self.find(report.fruit) {
            Ok(index) => self.fruit[index] = Fruit { report, crossed_at, ..self.fruit[index] },
            Err(index) => self.fruit.insert(index, Fruit { report, crossed_at, stage: Stage::Travelling }),
        }
    }

    /// Takes the actuator's word on a pulse.
    pub fn confirm(&mut self, id: FruitId, outcome: Result<(), Miss>) {
        if let Ok(index) = self.find(id) {
            self.fruit[index].stage = outcome.map_or_else(Stage::OutOfReach, |()| Stage::Hit);
        }
    }

    /// Gives the orders that are due. Call it again after any other method, or at the time that it returns.
    pub fn poll(&mut self, now: Instant, mut order: impl FnMut(Order)) -> Option<Instant> {
        let Self { settings, motion, tally, .. } = self;
        let mut wait_s = f64::INFINITY;
        self.fruit.retain_mut(|Fruit { report, stage, crossed_at }| {
            let (judgement, action) = settings.judge(report);
            if action == Action::Reject && *stage == Stage::Travelling {
                match settings.plan(report, motion, now) {
                    Plan::Wait(seconds) => wait_s = wait_s.min(seconds),
                    // It may yet be seen to lie in a lane.
                    Plan::Miss(Miss::NoLane) if !report.is_last => {}
                    Plan::Miss(miss) => *stage = Stage::OutOfReach(miss),
                    Plan::Fire(pulse) => {
                        *stage = Stage::Firing;
                        order(Order::Fire(pulse));
                    }
                }
            }
            let fate = match (*stage, action) {
                _ if !report.is_last => return true,
                (Stage::Firing, _) | (Stage::Travelling, Action::Reject) => return true,
                (Stage::Hit, _) => Fate::Rejected,
                (_, Action::Pass) => Fate::Passed,
                (Stage::OutOfReach(miss), Action::Reject) => Fate::Missed(miss),
            };
            let Report { fruit, score, views, diameter_mm, .. } = *report;
            let lane = settings.lane(report);
            let name = |text| Name::from(text).expect("it is short");
            let class = name(if report.red { "red" } else { "green" });
            let grade = score.map(|_| name(if judgement == Judgement::Cracked { "cracked" } else { "intact" }));
            let (exit, crossed_at) = ((action == Action::Reject).then(|| name("reject")), *crossed_at);
            let record = Record {
                fruit,
                lane,
                judgement,
                class,
                grade,
                exit,
                is_swept: false,
                score,
                views,
                diameter_mm,
                crossed_at,
                fate,
            };
            tally.count(&record);
            order(Order::Counted(record));
            false
        });
        wait_s.is_finite().then(|| after(now, wait_s))
    }

    /// Counts every fruit that is left, and fires at none.
    pub fn stop(&mut self, now: Instant, order: impl FnMut(Order)) {
        for fruit in &mut self.fruit {
            fruit.report.is_last = true;
            if matches!(fruit.stage, Stage::Travelling | Stage::Firing) {
                fruit.stage = Stage::OutOfReach(Miss::Stopped);
            }
        }
        self.poll(now, order);
    }
}
