//! Follows each fruit from the picture to its nozzle, and accounts for it.
//!
//! Nothing here does I/O or reads a clock: time is passed in, so hours of sorting are tested in moments.
//! The [`Tracker`] turns each frame's sightings into reports, and the [`Line`] turns reports into pulses.

mod aim;
mod budget;
mod compass;
mod encoder;
mod evidence;
mod gauges;
mod ledger;
mod motion;
mod odometer;
mod picture;
mod places;
mod pulse;
mod schedule;
mod search;
mod slip;
mod speedometer;
mod track;
mod tracker;

pub use aim::REACH;
pub use budget::{Budget, Overrun};
pub use gauges::{Gauges, Logbook};
pub use ledger::{ExitCounts, Fate, Judgement, Ledger, Miss, Record, Tally};
pub use motion::{Basis, Motion};
pub use picture::{Class, Picture, Sighting};
pub use pulse::{Air, EncoderReading, Pulse};
pub use schedule::{Line, Order};
pub use slip::Slip;
pub use track::{FruitId, Report};
pub use tracker::Tracker;

use std::time::{Duration, Instant};

/// Room is made at the start for this many fruit between the camera and the nozzles. More still fit.
pub const USUAL_FRUIT: usize = 1024;

/// A fault that only moving fruit can clear ends after this long with none: a PLC stops the feed for it.
const FORGIVEN_S: f64 = 120.0;

/// Negative when `to` is the earlier.
fn seconds(from: Instant, to: Instant) -> f64 {
    to.checked_duration_since(from).map_or_else(|| -(from - to).as_secs_f64(), |span| span.as_secs_f64())
}

/// `now` itself when the wait is not positive.
fn after(now: Instant, seconds: f64) -> Instant {
    now + Duration::from_secs_f64(seconds.max(0.0))
}

/// Reorders `values`.
fn median(values: &mut [f64]) -> Option<f64> {
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (lower, &mut middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    Some(if count % 2 == 1 { middle } else { middle.midpoint(lower.iter().copied().fold(f64::MIN, f64::max)) })
}

#[cfg(test)]
mod tests;
