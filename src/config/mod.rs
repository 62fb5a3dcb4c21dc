//! The schema of `config.toml`, its checks and its messages.

mod actuator;
mod alarms;
mod belt;
mod camera;
mod console;
mod edit;
mod keys;
mod lanes;
mod networks;
mod reader;
mod recipes;
mod records;
mod sorting;
mod source;

pub use actuator::*;
pub use alarms::*;
pub use belt::*;
pub use camera::*;
pub use console::*;
pub use lanes::*;
pub use networks::*;
pub use records::*;
pub use sorting::*;
pub use source::{SERVICE_FILE, Source};

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Deserialize;

use crate::secret::hide_urls;
use keys::Keys;
use reader::Reader;

/// Refuses values that are each allowed, but cannot hold together.
type Check = fn(&Config, &Reader) -> Result<(), ConfigError>;

const SECTIONS: [(Keys, Check); 9] = [
    (camera::KEYS, camera::check),
    (belt::KEYS, belt::check),
    (lanes::KEYS, lanes::check),
    (actuator::KEYS, actuator::check),
    (sorting::KEYS, sorting::check),
    (networks::KEYS, networks::check),
    (records::KEYS, records::check),
    (console::KEYS, console::check),
    (alarms::KEYS, alarms::check),
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub camera: CameraConfig,
    pub belt: BeltConfig,
    #[serde(rename = "lane")]
    pub lanes: Vec<LaneConfig>,
    pub actuator: ActuatorConfig,
    pub sorting: SortingConfig,
    pub budget: BudgetConfig,
    pub engine: EngineConfig,
    pub detector: DetectorConfig,
    pub classifier: ClassifierConfig,
    #[serde(rename = "exit")]
    pub exits: Vec<ExitConfig>,
    #[serde(rename = "rule")]
    pub rules: Vec<RuleConfig>,
    pub encoder: EncoderConfig,
    pub roi: RoiConfig,
    pub plc: PlcConfig,
    pub records: RecordsConfig,
    pub console: ConsoleConfig,
    pub alarms: AlarmsConfig,
    /// The recipe that these settings are under.
    #[serde(skip)]
    pub recipe: Option<String>,
    /// All that the file has.
    #[serde(skip)]
    pub recipes: Vec<String>,
    /// Each key that was given, named as for `--set`, with its value in force.
    #[serde(skip)]
    pub written: BTreeMap<String, String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            camera: CameraConfig::default(),
            belt: BeltConfig::default(),
            lanes: vec![LaneConfig::default()],
            actuator: ActuatorConfig::default(),
            sorting: SortingConfig::default(),
            budget: BudgetConfig::default(),
            engine: EngineConfig::default(),
            detector: DetectorConfig::default(),
            classifier: ClassifierConfig::default(),
            exits: Vec::new(),
            rules: Vec::new(),
            encoder: EncoderConfig::default(),
            roi: RoiConfig::default(),
            plc: PlcConfig::default(),
            records: RecordsConfig::default(),
            console: ConsoleConfig::default(),
            alarms: AlarmsConfig::default(),
            recipe: None,
            recipes: Vec::new(),
            written: BTreeMap::new(),
        }
    }
}

impl Config {
    /// The defaults, overlaid by the file and then by each `section.key=value`.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        Source { file: file.map(Into::into), overrides: overrides.into(), ..Source::default() }.load()
    }
}

/// A mistake in the configuration, and where it was made. It exits with status 2.
#[derive(Debug)]
pub struct ConfigError {
    /// `config.toml:12`, or the `--set` option.
    place: String,
    message: String,
}

impl ConfigError {
    fn new(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: hide_urls(&place.into()), message: hide_urls(&message.into()) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

impl std::error::Error for ConfigError {}

#[cfg(test)]
mod tests;
