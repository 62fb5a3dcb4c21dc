//! The sections that choose and tune the two networks.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};
use crate::name::Name;

pub(super) const KEYS: Keys = &[
    ("engine.backend", Kind::Choice(&["tensorrt", "onnxruntime", "builtin"])),
    ("engine.threads", Kind::Whole(1, 64)),
    ("engine.cache_dir", Kind::Path),
    ("detector.method", Kind::Choice(&["network", "plain"])),
    ("detector.model", Kind::Path),
    ("detector.confidence", Kind::Number(0.001, 1.0)),
    ("detector.input_px", Kind::Whole(32, 2048)),
    ("detector.overlap", Kind::Number(0.0, 1.0)),
    ("classifier.model", Kind::Path),
    ("classifier.references", Kind::Path),
    ("classifier.judges", Kind::Names),
    ("classifier.threshold", Kind::Number(-2.0, 2.0)),
    ("classifier.batch", Kind::Whole(1, 256)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    TensorRt,
    OnnxRuntime,
    Builtin,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EngineConfig {
    /// `None` takes the fastest present.
    pub backend: Option<Backend>,
    /// For the CPU back ends. `None` takes a thread a core, up to four.
    pub threads: Option<usize>,
    /// Where built TensorRT engines are kept.
    pub cache_dir: Option<PathBuf>,
}

impl EngineConfig {
    pub fn threads(&self) -> usize {
        // The networks are too small to gain from more.
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from).min(4))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DetectorMethod {
    Network,
    /// Otsu's threshold, for any fruit on a plain background. Its one class is `fruit`.
    Plain,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DetectorConfig {
    /// How fruit is found.
    pub method: DetectorMethod,
    /// `None` takes the shipped model.
    pub model: Option<PathBuf>,
    pub confidence: f32,
    /// The longer side of the network's input, rounded up to a multiple of 32.
    pub input_px: u32,
    /// Two boxes whose intersection over union is more than this are one fruit.
    pub overlap: f32,
}

impl Default for DetectorConfig {
    fn default() -> Self {
        Self { method: DetectorMethod::Network, model: None, confidence: 0.49, input_px: 320, overlap: 0.5 }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClassifierConfig {
    /// `None` takes the shipped model.
    pub model: Option<PathBuf>,
    /// `None` takes the shipped references.
    pub references: Option<PathBuf>,
    /// The detector's classes whose fruit is classified. Other fruit is sorted by its class and size alone.
    /// Under `detector.method = "plain"` all fruit is classified, unless this is empty.
    pub judges: Vec<Name>,
    /// A fruit is cracked when its score is over this.
    pub threshold: f32,
    /// The most crops that are embedded at once.
    pub batch: usize,
}

impl Default for ClassifierConfig {
    fn default() -> Self {
        let judges = vec![Name::from("red").expect("it is short")];
        Self { model: None, references: None, judges, threshold: -0.15, batch: 8 }
    }
}

pub(super) fn check(_: &Config, _: &Reader) -> Result<(), ConfigError> {
    Ok(())
}
