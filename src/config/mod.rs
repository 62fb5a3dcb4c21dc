//! The schema of `config.toml`, its checks and its messages.

mod camera;
mod conflicts;
mod keys;
mod line;
mod networks;
mod reader;

pub use camera::{CameraConfig, CameraFormat, CameraSource};
pub use line::{
    Action, ActuatorConfig, BeltConfig, BudgetConfig, Direction, LaneConfig, MAX_LANES, Protocol, SortingConfig,
    SpeedSource,
};
pub use networks::{Backend, ClassifierConfig, DetectorConfig, EngineConfig};

use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::Deserialize;

use reader::Reader;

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
        }
    }
}

impl Config {
    /// The defaults, overlaid by the file and then by each `section.key=value`.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        let mut reader = Reader::default();
        let folder = file.map(|file| reader.read_file(file)).transpose()?;
        for setting in overrides {
            reader.read_override(setting)?;
        }
        let mut config = reader.config()?;
        if let Some(folder) = folder {
            config.camera.working_dir = folder;
        }
        config.engine.cache_dir = config.engine.cache_dir.or_else(default_cache_dir);
        conflicts::check(&config, &reader)?;
        Ok(config)
    }
}

/// systemd's cache folder for the service, or else the user's.
fn default_cache_dir() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let users = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    folder("CACHE_DIRECTORY").or_else(|| Some(users()?.join("culler")))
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
        Self { place: place.into(), message: message.into() }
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
