//! What the two CPU back ends share: the resampler, and the buffers round a network.

use anyhow::{Context, Result};

use super::{Engine, Model, Models, Output};
use crate::config::Backend;
use crate::frame::{Frame, Placement, Resampler, Size};

/// A network, loaded by one of the CPU runtimes.
pub(super) trait Network: Send {
    /// Runs it, and stores its first output.
    fn run(&mut self, shape: [usize; 4], input: &[f32], answer: &mut Answer) -> Result<()>;
}

#[derive(Default)]
pub(super) struct Answer {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Answer {
    pub(super) fn store(&mut self, shape: impl Iterator<Item = usize>, values: &[f32]) {
        self.shape.clear();
        self.shape.extend(shape);
        self.values.clear();
        self.values.extend_from_slice(values);
    }
}

/// A network with its own input and output buffers.
struct Stage<N> {
    network: N,
    fixed_batch: Option<usize>,
    input: Vec<f32>,
    answer: Answer,
}

impl<N: Network> Stage<N> {
    fn new(model: &Model, load: impl Fn(&Model) -> Result<N>, batch: usize, largest: Size) -> Result<Self> {
        Ok(Self {
            network: load(model).with_context(|| format!("cannot load {}", model.origin))?,
            fixed_batch: model.fixed_batch,
            input: vec![0.0; model.fixed_batch.unwrap_or(batch) * 3 * largest.pixels()],
            answer: Answer::default(),
        })
    }

    fn run(&mut self, resampler: &mut Resampler, placements: &[Placement]) -> Result<Output<'_>> {
        let size = placements[0].input;
        let row_length = 3 * size.pixels();
        for (placement, planes) in placements.iter().zip(self.input.chunks_exact_mut(row_length)) {
            resampler.write_planes(placement, planes)?;
        }
        // A CPU pays for every row, so the unused end of a batch is run only where the file demands it.
        let rows = self.fixed_batch.unwrap_or(placements.len());
        let shape = [rows, 3, size.height as usize, size.width as usize];
        self.network.run(shape, &self.input[..rows * row_length], &mut self.answer)?;
        let used = self.answer.values.len() / rows * placements.len();
        Ok(Output { shape: &self.answer.shape, values: &self.answer.values[..used] })
    }
}

pub(super) struct CpuEngine<N> {
    backend: Backend,
    resampler: Resampler,
    detector: Stage<N>,
    classifier: Stage<N>,
}

impl<N: Network> CpuEngine<N> {
    pub(super) fn new(backend: Backend, models: &Models, load: impl Fn(&Model) -> Result<N>) -> Result<Self> {
        Ok(Self {
            backend,
            resampler: Resampler::default(),
            detector: Stage::new(&models.detector, &load, 1, models.largest_detector_input())?,
            classifier: Stage::new(&models.classifier, &load, models.batch, models.crop)?,
        })
    }
}

impl<N: Network> Engine for CpuEngine<N> {
    fn backend(&self) -> Backend {
        self.backend
    }

    fn load(&mut self, frame: &Frame) -> Result<()> {
        self.resampler.load(frame)
    }

    fn detect(&mut self, letterbox: &Placement) -> Result<Output<'_>> {
        self.detector.run(&mut self.resampler, &[*letterbox])
    }

    fn embed(&mut self, crops: &[Placement]) -> Result<&[f32]> {
        Ok(self.classifier.run(&mut self.resampler, crops)?.values)
    }
}
