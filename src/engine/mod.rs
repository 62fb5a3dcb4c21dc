//! Runs the two networks. A back end owns its buffers and its preprocessing, so a GPU can do both.

mod builtin;
mod cpu;
mod model;
mod onnxruntime;
mod selftest;

pub use model::{Model, Models};
pub use selftest::SelfTestFailed;

use anyhow::Result;

use crate::config::{Backend, EngineConfig};
use crate::frame::{Frame, Placement};

/// A network's answer, borrowed from the back end's own buffer.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub shape: &'a [usize],
    pub values: &'a [f32],
}

pub trait Engine: Send {
    fn backend(&self) -> Backend;

    /// Takes the frame that `detect` and `embed` read.
    fn load(&mut self, frame: &Frame) -> Result<()>;

    /// Runs the detector on the loaded frame.
    fn detect(&mut self, letterbox: &Placement) -> Result<Output<'_>>;

    /// Embeds from one to [`Models::batch`] crops of the loaded frame. The answer has a row a crop.
    fn embed(&mut self, crops: &[Placement]) -> Result<&[f32]>;
}

/// Opens the back end that is named, or else the fastest that is present.
pub fn open(config: &EngineConfig, models: &Models) -> Result<Box<dyn Engine>> {
    let backend = config.backend.unwrap_or_else(fastest_present);
    let threads = config.threads();
    Ok(match backend {
        Backend::TensorRt => anyhow::bail!(
            "this culler was built without TensorRT: build it with `--features tensorrt`, or change engine.backend"
        ),
        Backend::OnnxRuntime => Box::new(cpu::CpuEngine::new(backend, models, onnxruntime::loader(threads)?)?),
        Backend::Builtin => Box::new(cpu::CpuEngine::new(backend, models, builtin::loader(threads))?),
    })
}

fn fastest_present() -> Backend {
    if onnxruntime::is_present() { Backend::OnnxRuntime } else { Backend::Builtin }
}
