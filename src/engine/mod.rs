//! Runs the two networks. A back end owns its buffers and its preprocessing, so a GPU can do both.

mod builtin;
mod cpu;
mod model;
mod onnxruntime;
#[cfg_attr(not(feature = "tensorrt"), allow(dead_code))]
mod plan;
mod prebuilt;
mod selftest;
#[cfg_attr(not(feature = "tensorrt"), path = "no_tensorrt.rs")]
pub mod tensorrt;

pub use model::{Model, Models, Role};
pub use selftest::{Probe, SelfTestFailed};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::config::{Backend, EngineConfig};
use crate::frame::{Frame, Placement};

/// A network's answer, borrowed from the back end's own buffer.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub shape: &'a [usize],
    pub values: &'a [f32],
}

/// The buffer that an [`Output`] borrows.
#[derive(Clone, Default)]
struct Answer {
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// What the self-test showed of the two networks.
pub struct Sample<'a> {
    pub detection: Output<'a>,
    pub embedding_length: usize,
}

impl Answer {
    fn store(&mut self, shape: impl Iterator<Item = usize>, values: &[f32]) {
        self.shape.clear();
        self.shape.extend(shape);
        self.values.clear();
        self.values.extend_from_slice(values);
    }

    fn output(&self) -> Output<'_> {
        Output { shape: &self.shape, values: &self.values }
    }

    /// The answer without the unused end of its batch.
    fn first_rows(&mut self, used: usize, batch: usize) -> Output<'_> {
        if let Some(rows) = self.shape.first_mut().filter(|_| batch > 1) {
            *rows = used;
        }
        Output { shape: &self.shape, values: &self.values[..self.values.len() / batch * used] }
    }
}

impl From<Output<'_>> for Answer {
    fn from(output: Output) -> Self {
        Self { shape: output.shape.into(), values: output.values.into() }
    }
}

/// After an error an engine is not to be trusted: a GPU that has failed stays so until the process ends.
pub trait Engine: Send {
    fn backend(&self) -> Backend;

    /// Holds only until the engine is first used.
    fn sample(&self) -> Sample<'_>;

    /// Takes the frame that `detect` and `embed` read.
    fn load(&mut self, frame: &Frame) -> Result<()>;

    /// Runs the detector on the loaded frame.
    fn detect(&mut self, letterbox: &Placement) -> Result<Output<'_>>;

    /// Embeds from one to [`Models::batch`] crops of the loaded frame. The answer has a row a crop.
    fn embed(&mut self, crops: &[Placement]) -> Result<&[f32]>;
}

/// Opens the back end that is named, or else the fastest that is present, and puts it through the self-test.
/// One that answers wrongly gives a [`SelfTestFailed`].
pub fn open(config: &EngineConfig, models: &Models) -> Result<Box<dyn Engine>> {
    let backend = config.backend.unwrap_or_else(fastest_present);
    let threads = config.threads();
    match backend {
        Backend::TensorRt => tensorrt::open(config, models),
        Backend::OnnxRuntime => cpu::open(backend, models, threads, onnxruntime::loader(threads)?),
        Backend::Builtin => cpu::open(backend, models, threads, builtin::loader(threads)),
    }
}

fn fastest_present() -> Backend {
    // Even with no GPU in sight: an error is better than a Jetson that sorts on its CPU unnoticed.
    if cfg!(feature = "tensorrt") {
        Backend::TensorRt
    } else if onnxruntime::is_present() {
        Backend::OnnxRuntime
    } else {
        Backend::Builtin
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
