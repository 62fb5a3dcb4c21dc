//! What the two CPU back ends share: the resampler, and the buffers round a network.

use anyhow::{Context, Result};

use super::selftest::{self, Expectation, Probe};
use super::{Answer, Engine, Model, Models, Output, Role, Sample};
use crate::config::Backend;
use crate::frame::{Frame, Placement, Resampler, Size};

/// A network, loaded by one of the CPU runtimes.
pub(super) trait Network: Send {
    /// Runs it, and stores its first output.
    fn run(&mut self, shape: [usize; 4], input: &[f32], answer: &mut Answer) -> Result<()>;
}

/// A network with its own input and output buffers.
struct Stage<N> {
    network: N,
    fixed_batch: Option<usize>,
    input: Vec<f32>,
    answer: Answer,
    /// How many the answer has.
    rows: usize,
}

impl<N: Network> Stage<N> {
    fn new(model: &Model, load: impl Fn(&Model) -> Result<N>, batch: usize, largest: Size) -> Result<Self> {
        Ok(Self {
            network: load(model).with_context(|| format!("cannot load {}", model.origin))?,
            fixed_batch: model.fixed_batch,
            input: vec![0.0; model.fixed_batch.unwrap_or(batch) * 3 * largest.pixels()],
            answer: Answer::default(),
            rows: 1,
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
        self.rows = rows;
        Ok(self.answer.first_rows(placements.len(), rows))
    }
}

/// Loads a network for the sake of one answer.
pub(super) fn answer_once<N: Network>(
    model: &Model,
    load: impl Fn(&Model) -> Result<N>,
    frame: &Frame,
    placements: &[Placement],
) -> Result<Answer> {
    let mut resampler = Resampler::default();
    resampler.load(frame)?;
    Ok(Stage::new(model, load, placements.len(), placements[0].input)?.run(&mut resampler, placements)?.into())
}

struct CpuEngine<N> {
    backend: Backend,
    resampler: Resampler,
    detector: Stage<N>,
    classifier: Stage<N>,
}

pub(super) fn open<N: Network + 'static>(
    backend: Backend,
    models: &Models,
    threads: usize,
    load: impl Fn(&Model) -> Result<N>,
) -> Result<Box<dyn Engine>> {
    let mut engine = CpuEngine {
        backend,
        resampler: Resampler::default(),
        detector: Stage::new(&models.detector, &load, 1, models.largest_detector_input())?,
        classifier: Stage::new(&models.classifier, &load, models.batch, models.crop)?,
    };
    for role in Role::BOTH {
        engine.self_test(role, models, threads)?;
    }
    Ok(Box::new(engine))
}

impl<N: Network> CpuEngine<N> {
    fn self_test(&mut self, role: Role, models: &Models, threads: usize) -> Result<()> {
        let (probe, origin) = (Probe::standard(), &models.get(role).origin);
        let stage = match role {
            Role::Detector => &mut self.detector,
            Role::Classifier => &mut self.classifier,
        };
        self.resampler.load(&probe.frame())?;
        let answered = stage.run(&mut self.resampler, &probe.placements(role, models));
        let answered = answered.with_context(|| format!("cannot run {origin}"))?;
        selftest::check_alive(answered).map_err(|fault| fault.about(origin, "export it again"))?;
        // It is the measure of the others.
        if self.backend == Backend::Builtin {
            return Ok(());
        }
        match Expectation::of(role, models, threads) {
            Ok(expectation) => {
                let remedy = "install another ONNX Runtime, or set engine.backend = \"builtin\"";
                let what = || format!("{origin} on {}", self.backend);
                let deviation = expectation.check(role, answered).map_err(|fault| fault.about(&what(), remedy))?;
                log::debug!("{} passed the self-test, off by up to {:.4}%", what(), deviation * 100.0);
            }
            // ONNX Runtime knows operators that the built-in engine does not, and has compiled nothing that could rot.
            Err(cause) => log::warn!("the {role} was only checked for zeros and non-numbers: {cause:#}"),
        }
        Ok(())
    }
}

impl<N: Network> Engine for CpuEngine<N> {
    fn backend(&self) -> Backend {
        self.backend
    }

    fn sample(&self) -> Sample<'_> {
        let embedding_length = self.classifier.answer.values.len() / self.classifier.rows;
        Sample { detection: self.detector.answer.output(), embedding_length }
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
