//! The sections that describe the board, its valves and its signals.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys = &[
    ("actuator.protocol", Kind::Choice(&["none", "lcus"])),
    ("actuator.port", Kind::Path),
    ("actuator.baud", Kind::Whole(50, 12_000_000)),
    ("actuator.lag_ms", Kind::Number(0.0, 5000.0)),
    ("actuator.pulse_ms", Kind::Number(1.0, 5000.0)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A dry run: no port is opened.
    None,
    Lcus,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActuatorConfig {
    pub protocol: Protocol,
    pub port: Option<PathBuf>,
    pub baud: u32,
    /// From command to air, the time on the wire included.
    pub lag_ms: f64,
    /// Centred on the fruit's centre passing the nozzle.
    pub pulse_ms: f64,
}

impl Default for ActuatorConfig {
    fn default() -> Self {
        Self { protocol: Protocol::None, port: None, baud: 9600, lag_ms: 0.0, pulse_ms: 30.0 }
    }
}

impl ActuatorConfig {
    /// How long before its start the line hands a pulse over.
    pub fn notice(&self) -> Duration {
        Duration::ZERO
    }
}

/// The signals to and from the rest of the line.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlcConfig {}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let actuator = &config.actuator;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    if actuator.protocol != Protocol::None && actuator.port.is_none() {
        return refuse(&["actuator.protocol"], "a board needs actuator.port, such as \"/dev/ttyUSB0\"");
    }
    if actuator.port.is_some() && !reader.is_set("actuator.protocol") {
        return refuse(&["actuator.port"], "a port needs actuator.protocol: name the board, or \"none\" for a dry run");
    }
    Ok(())
}
