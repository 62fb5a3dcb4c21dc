//! The belt's motion from an encoder's count, which wraps, may run backwards, and starts again with its board.

use std::time::Instant;

use super::gauges::Runs;
use super::speedometer::Speedometer;
use super::{Basis, EncoderReading, Motion, seconds};
use crate::config::EncoderConfig;

const USUAL_GAP_S: f64 = 0.02;
/// A count that asks for this much more speed than the last is no travel: the board has started again.
const LEAP_MM_S: f64 = 3000.0;
/// Readings may reach the host this much closer together than they were taken.
const BUNCHING_S: f64 = 0.02;
/// After a silence, fruit has been placed by reckoning. It keeps its place if the count agrees within this.
const AGREEMENT_MM: f64 = 5.0;
/// The shake of a wheel on a belt.
const NOISE_MM: f64 = 0.1;
/// A reading is stamped by the host, over a serial line.
const NOISE_S: f64 = 0.0005;

pub(super) struct Encoder {
    pub(super) config: EncoderConfig,
    /// Negative if the count falls.
    mm_per_count: f64,
    /// With the belt's position then.
    last: Option<(EncoderReading, f64)>,
    speedometer: Speedometer,
    pub(super) motion: Motion,
}

impl Encoder {
    /// Its positions go on from those of `motion`.
    pub(super) fn new(config: EncoderConfig, motion: Motion) -> Option<Self> {
        let step_mm = config.mm_per_count?;
        let Motion { at, position_mm, cruising_mm_s, .. } = motion;
        let standing = Motion { basis: Basis::Encoder, measured_at: Some(at), ..Motion::steady(at, 0.0) };
        Some(Self {
            config,
            mm_per_count: if config.reverse { -step_mm } else { step_mm },
            last: None,
            speedometer: Speedometer::new(at, USUAL_GAP_S, NOISE_MM.hypot(step_mm / 2.0), NOISE_S),
            motion: Motion { position_mm, cruising_mm_s, lost_at: Some(at), ..standing },
        })
    }

    pub(super) fn has_been_read(&self) -> bool {
        self.last.is_some()
    }

    pub(super) fn read(&mut self, reading: EncoderReading, runs: &Runs) {
        let at = reading.at;
        if self.last.is_some_and(|(last, _)| at <= last.at) {
            return;
        }
        let expected = self.motion.followed(runs, at);
        let expected_mm = expected.position_at(at);
        let counted_mm = self.last.filter(|(last, _)| last.bits == reading.bits).and_then(|(last, last_mm)| {
            let unused_bits = 32 - reading.bits;
            let steps = (reading.count.wrapping_sub(last.count) << unused_bits).cast_signed() >> unused_bits;
            let moved_mm = f64::from(steps) * self.mm_per_count;
            let is_sound = if self.motion.is_stale(at) {
                (last_mm + moved_mm - expected_mm).abs() <= AGREEMENT_MM
            } else {
                moved_mm.abs() <= (expected.speed_mm_s.abs() + LEAP_MM_S) * (seconds(last.at, at) + BUNCHING_S)
            };
            is_sound.then_some(last_mm + moved_mm)
        });
        self.last = Some((reading, counted_mm.unwrap_or(expected_mm)));
        if let Some(position_mm) = counted_mm {
            self.motion = self.speedometer.measure(&expected, at, position_mm).unwrap_or(self.motion);
        } else {
            self.speedometer.restart(at, expected_mm);
            self.motion = Motion { at, position_mm: expected_mm, measured_at: Some(at), lost_at: Some(at), ..expected };
        }
    }

    /// What the board will count when the belt is at that position. `None` while it is silent.
    pub(super) fn count_at(&self, position_mm: f64, now: Instant) -> Option<u32> {
        let (last, last_mm) = self.last.filter(|_| !self.motion.is_stale(now))?;
        let steps = ((position_mm - last_mm) / self.mm_per_count).round() as i32;
        Some(last.count.wrapping_add_signed(steps) & u32::MAX >> (32 - last.bits))
    }
}
