//! What is done with each kind of fruit.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

const ACTION: Kind = Kind::Choice(&["pass", "reject"]);

pub(super) const KEYS: Keys = &[("sorting.unjudged", ACTION), ("sorting.green", ACTION)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pass,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SortingConfig {
    /// For red fruit of which no view could be scored.
    pub unjudged: Action,
    pub green: Action,
}

impl Default for SortingConfig {
    fn default() -> Self {
        Self { unjudged: Action::Reject, green: Action::Pass }
    }
}

/// One `[[rule]]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleConfig {}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
