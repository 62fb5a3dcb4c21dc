//! The belt's position in each frame: by the encoder, by how far the fruit has moved, or by reckoning.

use std::time::{Duration, Instant};

use super::slip::{Claimant, Slip, SlipWatch};
use super::speedometer::Speedometer;
use super::{Basis, Gauges, Motion, seconds};
use crate::config::{BeltConfig, Config, EncoderConfig, SpeedSource};

/// Of the best box, and the best timestamp.
const NOISE_MM: f64 = 0.15;
const NOISE_S: f64 = 0.0001;
/// The belt counts as watched for this long after the last frame that showed it move.
const GRACE_S: f64 = 0.15;
/// A run of frames knows its speed after so many, or after the fewest if it ends before.
const SETTLED: usize = 6;
const FEWEST: usize = 3;
/// A belt has braked, or come up to speed, this long after its input changed.
const RAMP: Duration = Duration::from_secs(3);
/// Fruit whose place has probably drifted further than this, while the picture was empty, is not fired at.
const MAX_DRIFT_MM: f64 = 20.0;

/// How far the fruit has moved since the last frame.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    pub(super) length_mm: f64,
    /// How many fruit showed it.
    pub(super) fruit: usize,
    /// They were last seen in an earlier frame than that, so they tie this frame to those.
    pub(super) is_bridged: bool,
}

pub(super) struct Odometer {
    belt: BeltConfig,
    encoder_config: EncoderConfig,
    pub(super) gauges: Gauges,
    /// The latest frame's position comes from its stamp, and the fruit says that the stamp is wrong.
    pub(super) is_misdated: bool,
    motion: Motion,
    /// The latest frame's time, and the belt's position in it.
    at: Instant,
    position_mm: f64,
    was_measured: bool,
    /// The motion that an empty picture was bridged with, and for how long, until the speed after it is known.
    unwatched: Option<(Motion, f64)>,
    speedometer: Speedometer,
    slip: SlipWatch,
}

fn belt_of(config: &Config) -> BeltConfig {
    BeltConfig { speed: config.speed_source(), ..config.belt }
}

impl Odometer {
    pub(super) fn new(config: &Config, motion: Motion) -> Self {
        Self {
            belt: belt_of(config),
            encoder_config: config.encoder,
            gauges: Gauges::default(),
            is_misdated: false,
            motion,
            at: motion.at,
            position_mm: motion.position_mm,
            was_measured: false,
            unwatched: None,
            speedometer: Speedometer::new(motion.at, config.camera.fps.recip(), NOISE_MM, NOISE_S),
            slip: SlipWatch::default(),
        }
    }

    /// The position carries over, so that fruit on its way keeps its place. So does a speed that the fruit showed,
    /// and all that it showed is multiplied by `factor`, the correction to the picture's scale.
    pub(super) fn configure(&mut self, config: &Config, factor: f64) {
        let (old, belt) = (self.belt, belt_of(config));
        self.belt = belt;
        let is_by_fruit = old.speed == SpeedSource::Vision && self.motion.measured_at.is_some();
        if is_by_fruit && factor != 1.0 {
            self.position_mm *= factor;
            self.motion.rescale(factor);
            self.speedometer.forget();
            (self.was_measured, self.unwatched) = (false, None);
        }
        let is_alike = (belt.speed, belt.direction) == (old.speed, old.direction);
        if belt != old && !(is_alike && (is_by_fruit || belt.speed == SpeedSource::Encoder)) {
            self.forget_speed();
        }
        if std::mem::replace(&mut self.encoder_config, config.encoder) != config.encoder || belt != old {
            self.slip = SlipWatch::default();
        }
    }

    /// Goes back to the configured speed.
    pub(super) fn forget_speed(&mut self) {
        self.assume_speed(self.belt.speed_mm_s);
    }

    pub(super) fn assume_speed(&mut self, speed_mm_s: f64) {
        let Motion { scale, lost_at, .. } = self.motion;
        let steady = Motion::steady(self.at, speed_mm_s);
        self.motion = Motion { position_mm: self.position_mm, scale, lost_at, ..steady };
        self.speedometer.forget();
        (self.was_measured, self.unwatched) = (false, None);
    }

    /// Gives up every place on the belt that was taken by then.
    pub(super) fn lose(&mut self, at: Instant) {
        self.motion.lost_at = self.motion.lost_at.max(Some(at));
    }

    pub(super) fn source(&self) -> SpeedSource {
        self.belt.speed
    }

    pub(super) fn motion(&self) -> Motion {
        self.motion
    }

    pub(super) fn slip(&self) -> Option<Slip> {
        self.slip.slip()
    }

    /// The latest frame's time.
    pub(super) fn at(&self) -> Instant {
        self.at
    }

    /// The belt's position in the latest frame.
    pub(super) fn position_mm(&self) -> f64 {
        self.position_mm
    }

    fn encoder(&self) -> Option<Motion> {
        self.gauges.encoder.filter(|_| self.belt.speed == SpeedSource::Encoder)
    }

    /// How far the belt should have run since the latest frame.
    pub(super) fn expected_mm(&self, at: Instant) -> f64 {
        match (self.encoder(), self.motion.basis) {
            (Some(counted), Basis::Encoder) => counted.position_at(at) - self.position_mm,
            (_, Basis::Fruit) if !self.motion.is_stale(at) => {
                (self.motion.position_at(at) - self.motion.position_at(self.at)).max(0.0)
            }
            _ => {
                let position_mm = |time| self.motion.reckoned(&self.gauges.runs, time).position_at(time);
                (position_mm(at) - position_mm(self.at)).max(0.0)
            }
        }
    }

    /// Moves on to a frame, in which the fruit may have been seen to move since the last.
    pub(super) fn advance(&mut self, at: Instant, shift: Option<Shift>) {
        self.slip.expire(at);
        match (self.encoder(), shift) {
            (Some(counted), _) => self.count(at, counted, shift),
            (None, Some(shift)) if self.belt.speed == SpeedSource::Vision => self.measure(at, shift),
            (None, _) => {
                let expected_mm = self.expected_mm(at);
                self.judge_unwatched(FEWEST);
                if self.motion.basis != Basis::Fruit || seconds(self.motion.at, at) > GRACE_S {
                    self.motion = self.motion.reckoned(&self.gauges.runs, at);
                }
                (self.position_mm, self.was_measured) = (self.motion.position_at(at), false);
                let is_ramping =
                    at.checked_sub(RAMP).is_some_and(|from| self.gauges.runs.changes(from, at).count() > 0);
                if self.belt.speed == SpeedSource::Fixed && is_ramping {
                    self.slip = SlipWatch::default();
                } else if self.belt.speed == SpeedSource::Fixed {
                    let is_stopped = self.gauges.runs.is_stopped_at(at);
                    self.compare(
                        at,
                        shift,
                        expected_mm,
                        if is_stopped { Claimant::StoppedInput } else { Claimant::FixedSpeed },
                    );
                }
            }
        }
        self.at = at;
    }

    fn count(&mut self, at: Instant, counted: Motion, shift: Option<Shift>) {
        let counted_mm = counted.position_at(at) - self.position_mm;
        if self.motion.basis == Basis::Encoder {
            self.compare(at, shift, counted_mm, Claimant::Encoder);
        } else {
            self.lose(at);
        }
        self.motion = Motion { lost_at: counted.lost_at.max(self.motion.lost_at), scale: self.motion.scale, ..counted };
        self.position_mm += counted_mm;
    }

    fn compare(&mut self, at: Instant, shift: Option<Shift>, claimed_mm: f64, claimant: Claimant) {
        // One fruit that stands still is a jam, and no witness against the belt.
        if let Some(shift) = shift.filter(|shift| shift.fruit > 1 || shift.length_mm.abs() > 0.3 * claimed_mm.abs()) {
            self.slip.add(at, shift.length_mm, claimed_mm, claimant);
        }
        if self.slip().is_some_and(|slip| slip.stops_firing()) {
            self.lose(at);
        }
    }

    fn measure(&mut self, at: Instant, shift: Shift) {
        if !std::mem::replace(&mut self.was_measured, true) && !shift.is_bridged {
            self.speedometer.restart(self.at, self.position_mm);
            let is_bridge =
                self.motion.measured_at.is_some() && self.gauges.runs.changes(self.motion.at, at).count() == 0;
            self.unwatched = is_bridge.then(|| (self.motion, seconds(self.motion.at, self.at)));
        }
        self.position_mm += shift.length_mm;
        let Some(motion) = self.speedometer.measure(&self.motion, at, self.position_mm) else { return };
        let is_forwards = motion.speed_mm_s > 0.0;
        self.motion = Motion {
            speed_mm_s: motion.speed_mm_s.max(0.0),
            coasting_mm_s: motion.coasting_mm_s.max(0.0),
            acceleration_mm_s2: if is_forwards { motion.acceleration_mm_s2 } else { 0.0 },
            basis: Basis::Fruit,
            ..motion
        };
        self.judge_unwatched(SETTLED);
    }

    /// The speed changed at some time while nothing showed it: on average, halfway.
    fn judge_unwatched(&mut self, samples: usize) {
        if let Some((before, unwatched_s)) = self.unwatched.take_if(|_| self.speedometer.samples() >= samples)
            && (self.motion.speed_mm_s - before.speed_mm_s).abs() * unwatched_s / 2.0 > MAX_DRIFT_MM
        {
            self.lose(before.at);
        }
    }
}
