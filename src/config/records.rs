//! The `[records]` section.

use std::path::PathBuf;

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys = &[
    ("records.dir", Kind::Path),
    ("records.database_mb", Kind::Whole(1, 1_000_000)),
    ("records.crops_mb", Kind::Whole(1, 20_000)),
    ("records.crops_per_minute", Kind::Whole(0, 6000)),
    ("records.borderline", Kind::Number(0.0, 4.0)),
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordsConfig {
    /// Holds all that the daemon keeps, and its socket. `None` only with neither a file nor systemd.
    pub dir: Option<PathBuf>,
    /// Past this size, the rows of the oldest fruit are deleted. Lots and their totals are always kept.
    pub database_mb: u64,
    /// Past this size, the oldest crops are deleted. Those with a corrected label are always kept.
    pub crops_mb: u64,
    /// The most crops that are saved, on average. 0 saves none.
    pub crops_per_minute: u32,
    /// A fruit is borderline when its score is within this of `classifier.threshold`.
    pub borderline: f32,
}

impl Default for RecordsConfig {
    fn default() -> Self {
        Self { dir: None, database_mb: 500, crops_mb: 500, crops_per_minute: 60, borderline: 0.5 }
    }
}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
