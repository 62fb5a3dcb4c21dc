//! Speed and acceleration from a run of noisy positions, whether of fruit or of an encoder.
//!
//! A long window is steady and a short one is quick. So it fits the longest stretch of the latest positions that a
//! line or a parabola explains to within their noise: seconds of a steady belt, and a few samples once it brakes.

use std::collections::VecDeque;
use std::time::Instant;

use glam::{DMat2, DMat3, DVec2, DVec3};

use super::{Motion, median, seconds};

/// The lengths of the stretches that are tried.
const WINDOWS: [usize; 11] = [2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64];
const MAX_SAMPLES: usize = WINDOWS[WINDOWS.len() - 1];
const LONGEST_S: f64 = 1.5;
/// A shorter stretch shows more of the noise than of the belt.
const SHORTEST_S: f64 = 0.065;
/// So many standard deviations are more than noise.
const SIGNIFICANT: f64 = 3.0;
/// Fruit would roll on a belt that changed speed faster. A position that asks for more must be borne out by the next.
const MAX_ACCELERATION_MM_S2: f64 = 4000.0;
/// A speed that changes by less than this share a second is being held.
const CRUISING: f64 = 0.2;
/// A held speed under this is the noise of a standing belt.
const MIN_CRUISING_MM_S: f64 = 10.0;
/// The speed to coast on is the median of so many.
const COASTING_SAMPLES: usize = 5;

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    /// Since the speedometer was made.
    time_s: f64,
    position_mm: f64,
}

/// At the time of the latest sample.
#[derive(Clone, Copy)]
struct Fit {
    /// From the latest sample.
    offset_mm: f64,
    speed_mm_s: f64,
    acceleration_mm_s2: f64,
    /// The standard deviation of its highest term.
    doubt: f64,
}

pub(super) struct Speedometer {
    made_at: Instant,
    samples: VecDeque<Sample>,
    /// A sample that was too far from the expected position to believe, and how far ahead of it.
    held: Option<(Sample, f64)>,
    /// No position, and no timestamp, is taken to be more exact than these.
    least_noise_mm: f64,
    least_noise_s: f64,
    noise_mm: f64,
    /// The usual time between samples, and that of the latest.
    gap_s: f64,
    latest_s: f64,
    /// The latest fit if it was of a steady speed, and that with which the run before ended.
    steady: Option<Fit>,
    earlier: Option<Fit>,
    speeds_mm_s: VecDeque<f64>,
}

impl Speedometer {
    pub(super) fn new(now: Instant, gap_s: f64, least_noise_mm: f64, least_noise_s: f64) -> Self {
        Self {
            made_at: now,
            samples: VecDeque::with_capacity(MAX_SAMPLES + 1),
            held: None,
            least_noise_mm,
            least_noise_s,
            noise_mm: 2.0 * least_noise_mm,
            gap_s,
            latest_s: 0.0,
            steady: None,
            earlier: None,
            speeds_mm_s: VecDeque::with_capacity(COASTING_SAMPLES + 1),
        }
    }

    fn sample(&self, at: Instant, position_mm: f64) -> Sample {
        Sample { at, time_s: seconds(self.made_at, at), position_mm }
    }

    /// Starts a run whose positions cannot be compared with those before.
    pub(super) fn restart(&mut self, at: Instant, position_mm: f64) {
        let first = self.sample(at, position_mm);
        self.samples.clear();
        self.samples.push_back(first);
        self.speeds_mm_s.clear();
        (self.held, self.earlier, self.latest_s) = (None, self.steady, first.time_s);
    }

    pub(super) fn forget(&mut self) {
        self.samples.clear();
        (self.held, self.steady, self.earlier) = (None, None, None);
    }

    /// How many positions the run has.
    pub(super) fn samples(&self) -> usize {
        self.samples.len()
    }

    /// Brings `motion` up to a new position, unless that is yet to be believed.
    pub(super) fn measure(&mut self, motion: &Motion, at: Instant, position_mm: f64) -> Option<Motion> {
        let sample = self.sample(at, position_mm);
        let gap_s = sample.time_s - std::mem::replace(&mut self.latest_s, sample.time_s);
        self.gap_s *= if gap_s > self.gap_s { 1.05 } else { 1.0 / 1.05 };
        let noise_mm = self.noise_mm.max(self.least_noise_mm.hypot(motion.speed_mm_s * self.least_noise_s));
        let ahead_mm = position_mm - motion.position_at(at);
        if motion.measured_at.is_some() && !self.believes(sample, ahead_mm, noise_mm) {
            return None;
        }
        // Of two that come in a burst, the first was stamped late.
        self.samples.pop_back_if(|last| sample.time_s - last.time_s < 0.3 * self.gap_s);
        self.samples.push_back(sample);
        while self.samples.len() > MAX_SAMPLES
            || self.samples.len() > 4 && sample.time_s - self.samples[0].time_s > LONGEST_S
        {
            self.samples.pop_front();
        }
        self.learn_noise();
        let Fit { offset_mm, speed_mm_s, acceleration_mm_s2, .. } = self.fit(noise_mm)?;
        self.speeds_mm_s.push_back(speed_mm_s);
        self.speeds_mm_s.drain(..self.speeds_mm_s.len().saturating_sub(COASTING_SAMPLES));
        let mut speeds_mm_s: arrayvec::ArrayVec<f64, COASTING_SAMPLES> = self.speeds_mm_s.iter().copied().collect();
        let is_held = speeds_mm_s.is_full()
            && speed_mm_s > MIN_CRUISING_MM_S
            && (speed_mm_s - speeds_mm_s[0]).abs() < CRUISING * speed_mm_s * self.gap_s * COASTING_SAMPLES as f64
            && acceleration_mm_s2.abs() < CRUISING * speed_mm_s;
        Some(Motion {
            at,
            position_mm: position_mm + offset_mm,
            speed_mm_s,
            acceleration_mm_s2: acceleration_mm_s2.clamp(-MAX_ACCELERATION_MM_S2, MAX_ACCELERATION_MM_S2),
            coasting_mm_s: if speeds_mm_s.is_full() { median(&mut speeds_mm_s)? } else { speed_mm_s },
            cruising_mm_s: if is_held { speed_mm_s } else { motion.cruising_mm_s },
            measured_at: Some(at),
            ..*motion
        })
    }

    /// A late timestamp looks like a belt that has fallen behind, but the samples after it catch up.
    fn believes(&mut self, sample: Sample, ahead_mm: f64, noise_mm: f64) -> bool {
        let held = self.held.take();
        if ahead_mm.abs() <= 2.0 * SIGNIFICANT * noise_mm + MAX_ACCELERATION_MM_S2 / 2.0 * self.gap_s.powi(2) {
            return true;
        }
        match held.filter(|&(_, before_mm)| !(before_mm + SIGNIFICANT * noise_mm..0.0).contains(&ahead_mm)) {
            Some((first, _)) => {
                self.restart(first.at, first.position_mm);
                self.latest_s = sample.time_s;
            }
            None => self.held = Some((sample, ahead_mm)),
        }
        self.held.is_none()
    }

    /// The third difference of four positions is free of speed and acceleration. The estimate settles where
    /// one in seven is over 1.5 standard deviations, so that rare slips do not move it.
    fn learn_noise(&mut self) {
        let Some(first) = self.samples.len().checked_sub(4) else { return };
        let four: [Sample; 4] = std::array::from_fn(|index| self.samples[first + index]);
        let (mut difference, mut gain) = (0.0, 0.0);
        for (index, sample) in four.iter().enumerate() {
            let others = (0..4).filter(|&other| other != index);
            let weight = others.map(|other| sample.time_s - four[other].time_s).product::<f64>().recip();
            difference += weight * (sample.position_mm - four[0].position_mm);
            gain += weight * weight;
        }
        let is_large = difference.abs() > 1.5 * self.noise_mm * gain.sqrt();
        self.noise_mm = (self.noise_mm * if is_large { 1.03 } else { 0.995 }).max(self.least_noise_mm);
    }

    fn fit(&mut self, noise_mm: f64) -> Option<Fit> {
        let latest = *self.samples.back()?;
        let (mut line, mut parabola) = (None, None);
        // The normal equations, in time and position from the latest sample.
        let (mut normal, mut moments, mut squares) = (DMat3::ZERO, DVec3::ZERO, 0.0);
        for (sample, count) in self.samples.iter().rev().zip(1..) {
            let (time_s, position_mm) = (sample.time_s - latest.time_s, sample.position_mm - latest.position_mm);
            let terms = DVec3::new(1.0, time_s, time_s * time_s / 2.0);
            normal += DMat3::from_cols(terms, terms * terms.y, terms * terms.z);
            moments += terms * position_mm;
            squares += position_mm * position_mm;
            if count < 2 || !WINDOWS.contains(&count) && count != self.samples.len() {
                continue;
            }
            let judged = |solution: DVec3, leverage: f64, variance: f64, unknowns: usize| {
                let (freedom, misfit) =
                    ((count - unknowns) as f64, (squares - solution.dot(moments)) / noise_mm.powi(2));
                let explains = misfit <= freedom + SIGNIFICANT * (2.0 * freedom).sqrt() + 0.5;
                let [offset_mm, speed_mm_s, acceleration_mm_s2] = solution.into();
                let fit = Fit { offset_mm, speed_mm_s, acceleration_mm_s2, doubt: noise_mm * variance.sqrt() };
                (-time_s < SHORTEST_S
                    || explains && offset_mm.abs() <= SIGNIFICANT * noise_mm * (1.001 - leverage).sqrt())
                .then_some(fit)
            };
            let inverse = DMat2::from_mat3(normal).inverse();
            line =
                judged((inverse * DVec2::new(moments.x, moments.y)).extend(0.0), inverse.x_axis.x, inverse.y_axis.y, 2)
                    .or(line);
            if count >= 4 && -time_s >= SHORTEST_S {
                let inverse = normal.inverse();
                parabola = judged(inverse * moments, inverse.x_axis.x, inverse.z_axis.z, 3).or(parabola);
            }
        }
        let (line, curved) = (line?, parabola.filter(|fit| fit.acceleration_mm_s2.abs() > SIGNIFICANT * fit.doubt));
        // A young run that agrees with the one before knows the speed less well than that did.
        let agrees = |earlier: &Fit| {
            earlier.doubt < line.doubt && (earlier.speed_mm_s - line.speed_mm_s).abs() < SIGNIFICANT * line.doubt
        };
        self.earlier = self.earlier.filter(agrees);
        let line = self.earlier.map_or(line, |earlier| Fit { offset_mm: line.offset_mm, ..earlier });
        self.steady = curved.is_none().then_some(line);
        curved.or(self.steady)
    }
}
