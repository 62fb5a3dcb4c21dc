//! The `[alarms]` section.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

const PERCENT: Kind = Kind::Number(0.0, 100.0);

pub(super) const KEYS: Keys = &[
    ("alarms.exposure", Kind::Flag),
    ("alarms.blur_percent", PERCENT),
    ("alarms.speck", Kind::Flag),
    ("alarms.no_fruit_s", Kind::Number(0.0, 3600.0)),
    ("alarms.unjudged_percent", PERCENT),
    ("alarms.missed_percent", PERCENT),
    ("alarms.rejected_percent", PERCENT),
    ("alarms.reject_collapse", Kind::Flag),
    ("alarms.quiet_lane", Kind::Flag),
    ("alarms.latency_percent", PERCENT),
    ("alarms.hot_celsius", Kind::Number(0.0, 150.0)),
];

/// Each alarm makes the line unhealthy, and changes nothing else. `0` or `false` switches one off.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlarmsConfig {
    /// The picture, or the fruit in it, is dark or blown out.
    pub exposure: bool,
    /// The widest that a fruit's outline may be smeared, of its diameter.
    pub blur_percent: f32,
    /// One spot of the picture darkens every fruit that passes under it.
    pub speck: bool,
    /// How long coloured things may move through the picture with no fruit found.
    pub no_fruit_s: f32,
    /// The most fruit that may go without a scored view.
    pub unjudged_percent: f32,
    /// The most fruit that may get no pulse, of those that were to get one.
    pub missed_percent: f32,
    /// The most fruit that may be sent to the reject nozzle.
    pub rejected_percent: f32,
    /// The reject rate has fallen to under a tenth of what it was.
    pub reject_collapse: bool,
    /// A lane that had fruit gets none while the others run.
    pub quiet_lane: bool,
    /// The most that verdicts may take, of `budget.limit_ms` or of the travel time to the nozzle.
    pub latency_percent: f32,
    /// The hottest that any of the machine's thermal zones may be.
    pub hot_celsius: f32,
}

impl Default for AlarmsConfig {
    fn default() -> Self {
        Self {
            exposure: true,
            blur_percent: 10.0,
            speck: true,
            no_fruit_s: 10.0,
            unjudged_percent: 10.0,
            missed_percent: 10.0,
            rejected_percent: 60.0,
            reject_collapse: true,
            quiet_lane: true,
            latency_percent: 80.0,
            hot_celsius: 90.0,
        }
    }
}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
