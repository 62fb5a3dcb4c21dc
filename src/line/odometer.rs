//! The belt's position and speed, from how far the fruit moves between frames.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Motion, median, seconds};
use crate::config::{BeltConfig, SpeedSource};

/// The speed is taken over this much watched travel. Longer is steadier, but follows a ramp later.
const WINDOW_S: f64 = 0.75;
const MIN_SAMPLES: usize = 4;
const MAX_SAMPLES: usize = 48;
/// The position is the median of this many frames, so one late timestamp does not move it.
const POSITION_SAMPLES: usize = 3;

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    position_mm: f64,
    /// Samples can be compared only within one unbroken run of frames with fruit in view.
    run: u64,
}

pub(super) struct Odometer {
    belt: BeltConfig,
    motion: Motion,
    latest: Sample,
    samples: VecDeque<Sample>,
    scratch: Vec<f64>,
}

impl Odometer {
    pub(super) fn new(belt: BeltConfig, motion: Motion) -> Self {
        Self {
            belt,
            motion,
            latest: Sample { at: motion.at, position_mm: motion.position_mm, run: 0 },
            samples: VecDeque::with_capacity(MAX_SAMPLES + 2),
            scratch: Vec::with_capacity(MAX_SAMPLES * MAX_SAMPLES / 2),
        }
    }

    /// The position carries over, so that fruit on its way keeps its place. So does a measured speed, and
    /// all that was measured is multiplied by `factor`, the correction to the picture's scale.
    pub(super) fn configure(&mut self, belt: BeltConfig, factor: f64) {
        let is_measured = self.motion.measured_at.is_some();
        if is_measured {
            self.samples.iter_mut().chain([&mut self.latest]).for_each(|sample| sample.position_mm *= factor);
            self.motion.position_mm *= factor;
            self.motion.speed_mm_s *= factor;
            self.motion.scale *= factor;
        }
        if is_measured && belt.speed == SpeedSource::Vision && belt.direction == self.belt.direction {
            self.belt = belt;
        } else if belt != self.belt {
            self.belt = belt;
            self.forget_speed();
        }
    }

    /// Goes back to the configured speed.
    pub(super) fn forget_speed(&mut self) {
        let Sample { at, position_mm, .. } = self.latest;
        self.motion = Motion { position_mm, scale: self.motion.scale, ..Motion::steady(at, self.belt.speed_mm_s) };
        self.samples.clear();
    }

    pub(super) fn motion(&self) -> Motion {
        self.motion
    }

    /// The belt's position in the latest frame.
    pub(super) fn position_mm(&self) -> f64 {
        self.latest.position_mm
    }

    /// How far the belt should have run since the latest frame.
    pub(super) fn expected_mm(&self, at: Instant) -> f64 {
        self.motion.speed_mm_s * seconds(self.latest.at, at).max(0.0)
    }

    /// Moves on to a frame, in which the fruit may have been seen to move since the last.
    pub(super) fn advance(&mut self, at: Instant, moved_mm: Option<f64>) {
        let Some(moved_mm) = moved_mm.filter(|_| self.belt.speed == SpeedSource::Vision) else {
            self.latest = Sample { at, position_mm: self.motion.position_at(at), run: self.latest.run + 1 };
            return;
        };
        if self.samples.back().is_none_or(|last| last.run != self.latest.run) {
            self.samples.push_back(self.latest);
        }
        self.latest = Sample { at, position_mm: self.latest.position_mm + moved_mm, ..self.latest };
        self.samples.push_back(self.latest);
        while self.samples.len() > MAX_SAMPLES || self.samples.len() > MIN_SAMPLES && self.watched_s() > WINDOW_S {
            self.samples.pop_front();
        }
        let speed_mm_s = self.median_slope().map_or(self.motion.speed_mm_s, |slope| slope.max(0.0));
        let recent = self.samples.iter().rev().take(POSITION_SAMPLES).filter(|sample| sample.run == self.latest.run);
        self.scratch.clear();
        self.scratch.extend(recent.map(|sample| sample.position_mm + speed_mm_s * seconds(sample.at, at)));
        let position_mm = median(&mut self.scratch).unwrap_or(self.latest.position_mm);
        self.motion = Motion { at, position_mm, speed_mm_s, measured_at: Some(at), ..self.motion };
    }

    fn watched_s(&self) -> f64 {
        let steps = self.samples.iter().zip(self.samples.iter().skip(1));
        steps.filter(|(from, to)| from.run == to.run).map(|(from, to)| seconds(from.at, to.at)).sum()
    }

    /// The Theil-Sen estimate, which a few wrong timestamps or boxes do not move.
    fn median_slope(&mut self) -> Option<f64> {
        self.scratch.clear();
        for (index, from) in self.samples.iter().enumerate() {
            let later = self.samples.range(index + 1..).filter(|to| to.run == from.run && to.at > from.at);
            self.scratch.extend(later.map(|to| (to.position_mm - from.position_mm) / seconds(from.at, to.at)));
        }
        median(&mut self.scratch)
    }
}
