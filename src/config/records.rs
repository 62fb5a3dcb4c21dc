//! The `[records]` section.

use std::path::PathBuf;

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys = &[("records.dir", Kind::Path)];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordsConfig {
    /// Holds all that the daemon keeps, and its socket. `None` only with neither a file nor systemd.
    pub dir: Option<PathBuf>,
}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
