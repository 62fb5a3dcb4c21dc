//! The schema of `config.toml`, its checks and its messages.

mod networks;

pub use networks::{Backend, ClassifierConfig, DetectorConfig, EngineConfig};

use std::path::Path;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub engine: EngineConfig,
    pub detector: DetectorConfig,
    pub classifier: ClassifierConfig,
}

impl Config {
    pub fn load(_file: Option<&Path>, overrides: &[String]) -> anyhow::Result<Self> {
        Ok(toml::from_str(&overrides.join("\n"))?)
    }
}
