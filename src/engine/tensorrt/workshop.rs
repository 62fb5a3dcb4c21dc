//! Finds or builds each engine, and lets none out that has not passed the self-test.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use image::RgbImage;
use serde::Serialize;

use super::cache::Slot;
use super::cuda::{Gpu, Precision};
use super::precision;
use super::preprocess::Preprocessor;
use super::shim::{Shapes, TensorRt};
use super::stage::Stage;
use crate::atomic_file;
use crate::config::EngineConfig;
use crate::engine::model::INPUT_STEP_PX;
use crate::engine::selftest::{self, Expectation, Probe};
use crate::engine::{Answer, Models, Role, SelfTestFailed, prebuilt};
use crate::frame::Size;

/// The detector takes frames of any proportions, and is tuned for those of most cameras.
const USUAL_FRAME: Size = Size::new(16, 9);
/// How often a build with no terminal logs that it is alive.
const LOG_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Prebuilt,
    Cached,
    Built,
}

/// An engine that has passed the self-test.
#[derive(Serialize)]
pub struct Proof {
    pub network: Role,
    pub source: Source,
    /// Unknown for a prebuilt engine.
    pub precision: Option<Precision>,
    /// `None` where it could not be cached.
    pub path: Option<PathBuf>,
    /// The self-test's worst deviation, as a share of its scale.
    pub deviation: f32,
    pub cuda_graph: bool,
    #[serde(skip)]
    plan: Vec<u8>,
    #[serde(skip)]
    pub(super) stage: Stage,
}

pub struct Workshop<'a> {
    config: &'a EngineConfig,
    models: &'a Models,
    tensorrt: &'static TensorRt,
    gpu: Gpu,
    pub(super) frame: Preprocessor,
}

fn shapes(role: Role, models: &Models) -> Shapes {
    let shape = |batch: usize, size: Size| [batch, 3, size.height as usize, size.width as usize];
    let [smallest, usual, largest] = match role {
        Role::Classifier => [shape(models.batch, models.crop); 3],
        Role::Detector => [
            models.detector.fixed_size.unwrap_or(Size::new(INPUT_STEP_PX, INPUT_STEP_PX)),
            models.detector_input(USUAL_FRAME),
            models.largest_detector_input(),
        ]
        .map(|size| shape(models.detector.fixed_batch.unwrap_or(1), size)),
    };
    Shapes { smallest, usual, largest }
}

fn build(role: Role, models: &Models, precision: Precision, capability: Option<u16>) -> Result<Vec<u8>> {
    let (model, tensorrt) = (models.get(role), TensorRt::get()?);
    let build = || {
        let onnx = match precision {
            Precision::Half => precision::halve(model.onnx()?)?,
            Precision::Single => model.onnx()?.to_vec(),
        };
        log::info!("building an {precision} engine from {}: this can take minutes, and is done once", model.origin);
        let (bar, started) = (crate::cli::progress(1, "building"), Instant::now());
        let logged = Mutex::new(started);
        let plan = tensorrt.build(&onnx, shapes(role, models), capability, &|phase, done, steps| {
            bar.set_message(format!("{role}: {phase}"));
            bar.set_length(steps);
            bar.set_position(done);
            if let Some(mut logged) = logged.lock().ok().filter(|at| bar.is_hidden() && at.elapsed() > LOG_INTERVAL) {
                *logged = Instant::now();
                log::info!(
                    "still building the {role} after {} s: {phase}, {done} of {steps}",
                    started.elapsed().as_secs()
                );
            }
        })?;
        bar.finish_and_clear();
        log::info!("built the {role} in {:.1} s", started.elapsed().as_secs_f32());
        anyhow::Ok(plan)
    };
    build().with_context(|| format!("{} cannot build an engine from {}", tensorrt.version, model.origin))
}

impl<'a> Workshop<'a> {
    pub fn open(config: &'a EngineConfig, models: &'a Models) -> Result<Self> {
        let (tensorrt, gpu) = (TensorRt::get()?, Gpu::open()?);
        Ok(Self { config, models, tensorrt, frame: Preprocessor::new(&gpu)?, gpu })
    }

    /// The first that passes of the prebuilt engine, the cached one and a new one.
    pub fn obtain(&mut self, role: Role) -> Result<Proof> {
        let model = self.models.get(role);
        let expectation = Expectation::of(role, self.models, self.config.threads())?;
        let mut rebuilding = false;
        if let Some(prebuilt) = &model.prebuilt {
            match self.prove(role, prebuilt.plan.clone(), &expectation, Source::Prebuilt, None) {
                Ok(proof) => return Ok(Proof { path: Some(prebuilt.path.clone()), ..proof }),
                Err(cause) if model.onnx.is_none() => {
                    return Err(give_up(
                        cause,
                        &model.origin,
                        "put its ONNX file beside it, so that it can be rebuilt",
                    ));
                }
                Err(cause) => log::warn!("{} gives way to an engine built from its ONNX file: {cause:#}", model.origin),
            }
        }

        let key = format!(
            "model {}, inputs {:?}, {}, {}",
            model.sha256,
            shapes(role, self.models),
            self.gpu.name()?,
            self.tensorrt.version
        );
        let slot = self.config.cache_dir.as_ref().map(|folder| Slot::new(folder, &role.to_string(), key));
        // A folder that cannot be locked cannot be written either, which is reported below.
        let _turn = slot.as_ref().map(Slot::lock);
        if let Some(slot) = &slot {
            let proven = slot.read().and_then(|cached| {
                let prove = |(plan, precision)| self.prove(role, plan, &expectation, Source::Cached, Some(precision));
                cached.map(prove).transpose()
            });
            match proven {
                Ok(Some(proof)) => return Ok(Proof { path: Some(slot.path.clone()), ..proof }),
                Ok(None) => {}
                Err(cause) => {
                    log::warn!("rebuilding {}: {cause:#}", slot.path.display());
                    rebuilding = cause.is::<SelfTestFailed>();
                    if rebuilding {
                        slot.discard();
                    }
                }
            }
        }

        let models = self.models;
        let mut attempt = |precision| {
            let plan = build(role, models, precision, None)?;
            self.prove(role, plan, &expectation, Source::Built, Some(precision)).map(|proof| (proof, precision))
        };
        let built = match attempt(Precision::Half) {
            // A new FP16 engine that is wrong has most likely overflowed, and would again.
            Err(cause) if cause.is::<SelfTestFailed>() && !rebuilding => {
                log::warn!("rebuilding the {role} in FP32, which is slower: {cause:#}");
                attempt(Precision::Single)
            }
            built => built,
        };
        let remedy = "it was rebuilt once; try another TensorRT, or set engine.backend = \"builtin\" to run on the CPU";
        let (mut proof, precision) =
            built.map_err(|cause| give_up(cause, &format!("the engine built from {}", model.origin), remedy))?;
        let stored = slot.context("there is no folder for it").and_then(|slot| {
            slot.write(&proof.plan, precision)?;
            Ok(slot.path)
        });
        match stored {
            Ok(path) => proof.path = Some(path),
            Err(cause) => log::warn!("the {role} will be built again at every start ({cause:#}): set engine.cache_dir"),
        }
        Ok(proof)
    }

    /// Tests the second run, which is the first through a graph. A graph that computes nothing would leave the
    /// answer to the black frame before it.
    fn prove(
        &mut self,
        role: Role,
        plan: Vec<u8>,
        expectation: &Expectation,
        source: Source,
        precision: Option<Precision>,
    ) -> Result<Proof> {
        let mut stage = Stage::new(&self.gpu, &plan, shapes(role, self.models).largest)?;
        let Probe { picture, .. } = &*expectation.probe;
        let placements = expectation.probe.placements(role, self.models);
        self.frame.load(&(&RgbImage::new(picture.width(), picture.height())).into())?;
        stage.run(&self.frame, &placements)?;
        self.frame.load(&picture.into())?;
        let deviation = expectation.check(role, stage.run(&self.frame, &placements)?)?;
        log::debug!("the {role} passed the self-test, off by up to {:.2}%", deviation * 100.0);
        let cuda_graph = stage.replays_graph();
        Ok(Proof { network: role, source, precision, path: None, deviation, cuda_graph, plan, stage })
    }

    /// Stores what a prebuilt engine should answer: as its ONNX file does, or failing that, as it does now.
    /// Returns the record's path, or `None` if this network is not prebuilt.
    pub fn record(&mut self, role: Role) -> Result<Option<PathBuf>> {
        let model = self.models.get(role);
        let Some(engine) = &model.prebuilt else { return Ok(None) };
        let fail = |cause| give_up(cause, &model.origin, "build it again");
        let expectation = if model.onnx.is_some() || engine.expectation.is_some() {
            Expectation::of(role, self.models, self.config.threads())?
        } else {
            let probe = Probe::standard();
            let mut stage = Stage::new(&self.gpu, &engine.plan, shapes(role, self.models).largest)?;
            self.frame.load(&probe.frame())?;
            let answer = Answer::from(stage.run(&self.frame, &probe.placements(role, self.models))?);
            selftest::check_alive(answer.output()).map_err(|fault| fail(fault.into()))?;
            Expectation { probe, answer }
        };
        self.prove(role, engine.plan.clone(), &expectation, Source::Prebuilt, None).map_err(fail)?;
        prebuilt::write_record(&engine.path, &engine.plan, model, &expectation).map(Some)
    }
}

fn give_up(cause: anyhow::Error, what: &str, remedy: &str) -> anyhow::Error {
    match cause.downcast::<SelfTestFailed>() {
        Ok(fault) => fault.about(what, remedy).into(),
        Err(cause) => cause.context(format!("cannot use {what}")),
    }
}

/// Writes an engine and its record into a folder, as a prebuilt engine for other machines. Returns its path.
/// One for another compute capability needs no GPU, and so meets the self-test only where it is used.
pub fn export(
    role: Role,
    config: &EngineConfig,
    models: &Models,
    capability: Option<u16>,
    folder: &Path,
) -> Result<PathBuf> {
    let plan = match capability {
        Some(_) => build(role, models, Precision::Half, capability)?,
        None => Workshop::open(config, models)?.obtain(role)?.plan,
    };
    let path = folder.join(format!("{role}.engine"));
    atomic_file::write(&path, &plan)?;
    prebuilt::write_record(&path, &plan, models.get(role), &Expectation::of(role, models, config.threads())?)?;
    Ok(path)
}
