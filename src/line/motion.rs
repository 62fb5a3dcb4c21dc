//! Where the belt is.

use std::time::Instant;

use super::gauges::Runs;
use super::seconds;

/// A change of speed is taken to go on for this long after it was last measured.
const HORIZON_S: f64 = 0.25;
/// A measurement older than this is not being renewed.
const STALE_S: f64 = 0.5;
/// Under this share of its cruising speed, the belt is taken to be standing.
const STANDING: f64 = 0.01;

/// What a [`Motion`] rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Encoder,
    /// Fruit that is in view.
    Fruit,
    /// A speed that was set, or measured earlier, and the belt-running input.
    Reckoning,
}

/// A snapshot of the belt's travel, whatever measured it.
#[derive(Clone, Copy, Debug)]
pub struct Motion {
    pub at: Instant,
    /// How far the belt had run by `at`.
    pub position_mm: f64,
    /// Negative only by an encoder.
    pub speed_mm_s: f64,
    pub acceleration_mm_s2: f64,
    /// The speed to go on with if no more is measured: later than `speed_mm_s`, but steadier.
    pub coasting_mm_s: f64,
    /// The speed that the belt last held, and is taken to come back to after a stop.
    pub cruising_mm_s: f64,
    pub basis: Basis,
    /// When the belt was last seen to be so. `None` for a speed that is taken on trust.
    pub measured_at: Option<Instant>,
    /// The count of the belt's travel broke then, so no place on it that was taken by then can be found again.
    pub lost_at: Option<Instant>,
    /// What reloads of `belt.mm_per_px` have multiplied the positions by, since the start.
    pub scale: f64,
}

impl Motion {
    pub fn steady(at: Instant, speed_mm_s: f64) -> Self {
        Self {
            at,
            position_mm: 0.0,
            speed_mm_s,
            acceleration_mm_s2: 0.0,
            coasting_mm_s: speed_mm_s,
            cruising_mm_s: speed_mm_s,
            basis: Basis::Reckoning,
            measured_at: None,
            lost_at: None,
            scale: 1.0,
        }
    }

    /// How long the acceleration lasts. Braking ends at a standstill.
    fn changing_s(&self) -> f64 {
        let is_braking = (self.acceleration_mm_s2 < 0.0) == (self.speed_mm_s >= 0.0);
        if is_braking { (self.speed_mm_s / self.acceleration_mm_s2).abs().min(HORIZON_S) } else { HORIZON_S }
    }

    fn travel_mm(&self, after_s: f64) -> f64 {
        let changing_s = after_s.clamp(0.0, self.changing_s());
        self.speed_mm_s * after_s + self.acceleration_mm_s2 * changing_s * (after_s - changing_s / 2.0)
    }

    pub fn position_at(&self, time: Instant) -> f64 {
        self.position_mm + self.travel_mm(seconds(self.at, time))
    }

    pub(super) fn is_moving(&self, speed_mm_s: f64) -> bool {
        speed_mm_s > STANDING * self.cruising_mm_s
    }

    /// From `now` until the belt is at that position, and negative if it was. `None` if it is not going there.
    pub(super) fn seconds_to(&self, position_mm: f64, now: Instant) -> Option<f64> {
        let Self { speed_mm_s, acceleration_mm_s2, .. } = *self;
        let (gap_mm, changing_s) = (position_mm - self.position_mm, self.changing_s());
        let (beyond_mm, last_mm_s) =
            (gap_mm - self.travel_mm(changing_s), speed_mm_s + acceleration_mm_s2 * changing_s);
        let (before_s, gap_mm, mean_mm_s) = if gap_mm <= 0.0 {
            (0.0, gap_mm, speed_mm_s)
        } else if beyond_mm < 0.0 {
            (0.0, gap_mm, speed_mm_s.midpoint((speed_mm_s.powi(2) + 2.0 * acceleration_mm_s2 * gap_mm).sqrt()))
        } else {
            (changing_s, beyond_mm, last_mm_s)
        };
        self.is_moving(mean_mm_s).then(|| before_s + gap_mm / mean_mm_s + seconds(now, self.at))
    }

    pub fn is_stale(&self, now: Instant) -> bool {
        self.measured_at.is_some_and(|at| seconds(at, now) > STALE_S)
    }

    /// As measured while that is fresh, and else by reckoning.
    pub(super) fn followed(self, runs: &Runs, now: Instant) -> Self {
        if self.basis == Basis::Reckoning || self.is_stale(now) { self.reckoned(runs, now) } else { self }
    }

    /// Goes on at the last known speed, but stops and starts with the belt-running input.
    pub(super) fn reckoned(self, runs: &Runs, until: Instant) -> Self {
        let going = |from: Self, at: Instant, speed_mm_s: f64| Self {
            at,
            position_mm: from.position_at(at),
            speed_mm_s,
            coasting_mm_s: speed_mm_s,
            acceleration_mm_s2: 0.0,
            basis: if from.basis == Basis::Encoder { Basis::Encoder } else { Basis::Reckoning },
            ..from
        };
        let first = going(self, self.at, if runs.is_stopped_at(self.at) { 0.0 } else { self.coasting_mm_s });
        runs.changes(self.at, until).fold(first, |motion, (at, is_stopped)| {
            let measured_at =
                if motion.basis == Basis::Encoder { motion.measured_at } else { motion.measured_at.and(Some(at)) };
            Self { measured_at, ..going(motion, at, if is_stopped { 0.0 } else { motion.cruising_mm_s }) }
        })
    }

    /// The same motion, after a correction to the picture's scale.
    pub(super) fn rescale(&mut self, factor: f64) {
        let Self { position_mm, speed_mm_s, acceleration_mm_s2, coasting_mm_s, cruising_mm_s, scale, .. } = self;
        for figure in [position_mm, speed_mm_s, acceleration_mm_s2, coasting_mm_s, cruising_mm_s, scale] {
            *figure *= factor;
        }
    }
}
