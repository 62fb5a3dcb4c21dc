//! The TensorRT back end. The frame goes to the GPU once, and only the networks' answers come back.

mod cache;
mod cuda;
mod precision;
mod preprocess;
mod shim;
mod stage;
mod twins;
mod workshop;

pub use cuda::{Gpu, Precision};
pub use twins::{KernelParity, compare_kernels};
pub use workshop::{Proof, Source, Workshop, export};

use anyhow::{Context, Result};

use super::{Engine, Models, Output, Role, Sample};
use crate::config::{Backend, EngineConfig};
use crate::frame::{Frame, Placement};
use preprocess::Preprocessor;
use shim::TensorRt;
use stage::Stage;

const FAILED: &str = "the GPU failed";

struct TensorRtEngine {
    detector: Stage,
    classifier: Stage,
    frame: Preprocessor,
}

/// Such as `TensorRT 10.3.0.30`.
pub fn version() -> Result<&'static str> {
    Ok(&TensorRt::get()?.version)
}

pub(super) fn open(config: &EngineConfig, models: &Models) -> Result<Box<dyn Engine>> {
    let mut workshop = Workshop::open(config, models)?;
    let (detector, classifier) = (workshop.obtain(Role::Detector)?, workshop.obtain(Role::Classifier)?);
    Ok(Box::new(TensorRtEngine { detector: detector.stage, classifier: classifier.stage, frame: workshop.frame }))
}

/// The input that a prebuilt engine was tuned for, which is the one that it is given.
pub(super) fn usual_shape(plan: &[u8]) -> Result<[usize; 4]> {
    let (version, gpu) = (version()?, Gpu::open()?);
    let network = shim::Network::load(&gpu, plan).with_context(|| {
        format!(
            "it is damaged, or was not built for this GPU and {version}: put its ONNX file beside it under the same \
             name, so that it can be rebuilt"
        )
    })?;
    Ok(stage::find_input(&network)?.1)
}

impl Engine for TensorRtEngine {
    fn backend(&self) -> Backend {
        Backend::TensorRt
    }

    fn sample(&self) -> Sample<'_> {
        Sample { detection: self.detector.first_row(), embedding_length: self.classifier.first_row().values.len() }
    }

    fn load(&mut self, frame: &Frame) -> Result<()> {
        self.frame.load(frame).context(FAILED)
    }

    fn detect(&mut self, letterbox: &Placement) -> Result<Output<'_>> {
        self.detector.run(&self.frame, &[*letterbox]).context(FAILED)
    }

    fn embed(&mut self, crops: &[Placement]) -> Result<&[f32]> {
        Ok(self.classifier.run(&self.frame, crops).context(FAILED)?.values)
    }
}
