//! When a valve must open for a fruit. A pulse is due at a place, so its time is worked out anew from each motion.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::{Air, Motion, Pulse, Report, after};
use crate::config::Nozzle;

/// Air blows a fruit off if it comes within this many diameters of its centre. Further out, it glances off.
pub const REACH: f64 = 1.0 / 3.0;
/// Air that starts this many diameters behind a fruit's centre still hits it, and no neighbour.
const LATE_DIAMETERS: f64 = 0.25;
/// No host wakes more exactly than this, so even the shortest pulse may start this late.
const MIN_SLACK_S: f64 = 0.005;

pub(super) enum Aim {
    /// For so many seconds, or until the belt moves.
    Wait(Option<f64>),
    Fire(Pulse),
    TooLate,
}

/// The pulse is wanted `notice_s` before its start.
pub(super) fn aim(report: &Report, nozzle: &Nozzle, motion: &Motion, now: Instant, notice_s: f64) -> Aim {
    let (lag_s, pulse_s) = (nozzle.lag_ms / 1000.0, nozzle.pulse_ms / 1000.0);
    let (target_mm, late_mm) = (report.crossing_mm + nozzle.nozzle_mm, LATE_DIAMETERS * report.diameter_mm);
    let Some(arrival_s) = motion.seconds_to(target_mm, now) else {
        return if motion.position_at(now) > target_mm + late_mm { Aim::TooLate } else { Aim::Wait(None) };
    };
    let start_s = arrival_s - pulse_s / 2.0 - lag_s;
    if start_s > notice_s + 1e-6 {
        return Aim::Wait(Some(start_s - notice_s));
    }
    let last_s = motion.seconds_to(target_mm + late_mm, now).map_or(f64::INFINITY, |behind_s| behind_s - lag_s);
    let start_by_s = last_s.min(start_s.max(0.0) + pulse_s).max(start_s + MIN_SLACK_S);
    if start_by_s < 0.0 {
        return Aim::TooLate;
    }
    Aim::Fire(Pulse {
        fruit: report.fruit,
        output: nozzle.output,
        start_at: after(now, start_s),
        start_count: None,
        start_by: after(now, start_by_s),
        end_at: after(now, (start_s + pulse_s).max(pulse_s / 2.0)),
        shortest: Duration::from_secs_f64(pulse_s / 2.0),
    })
}

/// The stretch of belt that passed under the air, in the measure of [`Report::crossing_mm`].
pub(super) fn blown_mm(air: &Air, nozzle: &Nozzle, motion: &Motion) -> Range<f64> {
    let under = |time| motion.position_at(after(time, nozzle.lag_ms / 1000.0)) - nozzle.nozzle_mm;
    under(air.from)..under(air.until)
}

pub(super) fn is_caught(report: &Report, blown_mm: &Range<f64>) -> bool {
    let reach_mm = REACH * report.diameter_mm;
    blown_mm.start < report.crossing_mm + reach_mm && report.crossing_mm - reach_mm < blown_mm.end
}
