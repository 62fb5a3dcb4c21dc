//! What stands for the TensorRT back end in a build without it.

use anyhow::{Result, bail};

use super::{Engine, Models};
use crate::config::EngineConfig;

pub const ABSENT: &str = "this culler was built without TensorRT: build it with `--features tensorrt`";

pub(super) fn open(_: &EngineConfig, _: &Models) -> Result<Box<dyn Engine>> {
    bail!("{ABSENT}, or change engine.backend")
}

pub(super) fn usual_shape(_: &[u8]) -> Result<[usize; 4]> {
    bail!(ABSENT)
}
