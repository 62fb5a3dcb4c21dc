//! The `[alarms]` section.

use serde::Deserialize;

use super::keys::Keys;
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys = &[];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlarmsConfig {}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
