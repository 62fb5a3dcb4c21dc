//! TensorRT engines that were built elsewhere, and the record that stands in for their ONNX file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::selftest::{Expectation, Probe};
use super::{Answer, Model, plan, sha256, tensorrt};
use crate::frame::{Rect, Size, photo};

const RECORD_FORMAT: u32 = 1;

pub(super) struct Prebuilt {
    #[cfg_attr(not(feature = "tensorrt"), expect(dead_code))]
    pub(super) plan: Vec<u8>,
    #[cfg_attr(not(feature = "tensorrt"), expect(dead_code))]
    pub(super) path: PathBuf,
    pub(super) expectation: Option<Expectation>,
}

/// `NAME.selftest.json`. The picture that it speaks of is `NAME.selftest.png`.
#[derive(Deserialize, Serialize)]
struct Record {
    format: u32,
    plan_sha256: String,
    /// Of the ONNX file, so that references enrolled with that file serve the engine too.
    model_sha256: String,
    metadata: BTreeMap<String, String>,
    fruit: Vec<[f32; 4]>,
    shape: Vec<usize>,
    values: Vec<f32>,
}

fn record_paths(engine: &Path) -> [PathBuf; 2] {
    ["selftest.json", "selftest.png"].map(|extension| engine.with_extension(extension))
}

pub(super) fn is_engine(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| ["engine", "plan", "trt"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// An engine that cannot run here gives way to the ONNX file of the same name.
pub(super) fn read(path: &Path) -> Result<Model> {
    let file = fs::read(path)?;
    let (prefix, plan) = plan::split(&file);
    let onnx_path = path.with_extension("onnx");
    let source = onnx_path.exists().then(|| Model::from_onnx_file(&onnx_path)).transpose();
    let source = source.with_context(|| format!("cannot use {} beside it", onnx_path.display()))?;
    let [batch, _, height, width] = match (tensorrt::usual_shape(plan), &source) {
        (Ok(shape), _) => shape,
        (Err(cause), Some(_)) => {
            log::warn!("using {} in place of {}: {cause:#}", onnx_path.display(), path.display());
            return Ok(source.expect("matched above"));
        }
        (Err(cause), None) => return Err(cause),
    };
    let size = Size::new(width as u32, height as u32);
    let mut prebuilt = Prebuilt { plan: plan.to_vec(), path: path.into(), expectation: None };
    let (onnx, sha256, metadata) = if let Some(source) = source {
        ensure!(
            source.fixed_size.is_none_or(|fixed| fixed == size)
                && source.fixed_batch.is_none_or(|fixed| fixed == batch),
            "it takes {batch} x {size} and {} does not: export the two together",
            source.origin
        );
        (source.onnx, source.sha256, source.metadata)
    } else if let Some((record, expectation)) = read_record(path, plan)? {
        prebuilt.expectation = Some(expectation);
        (None, record.model_sha256, record.metadata)
    } else {
        (None, sha256(&file), plan::metadata(&prefix))
    };
    Ok(Model {
        origin: path.display().to_string(),
        onnx,
        prebuilt: Some(prebuilt),
        sha256,
        metadata,
        fixed_batch: Some(batch),
        fixed_size: Some(size),
    })
}

fn read_record(engine: &Path, plan: &[u8]) -> Result<Option<(Record, Expectation)>> {
    let [path, picture] = record_paths(engine);
    if !path.exists() {
        return Ok(None);
    }
    let read = || -> Result<(Record, Expectation)> {
        let record: Record = serde_json::from_str(fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?;
        ensure!(record.format == RECORD_FORMAT, "its format, {}, needs a newer culler", record.format);
        ensure!(record.plan_sha256 == sha256(plan), "it was made for another engine");
        ensure!(!record.fruit.is_empty(), "it lists no fruit");
        let fruit = record.fruit.iter().map(|&[x0, y0, x1, y1]| Rect::new(x0, y0, x1, y1)).collect();
        let probe = Arc::new(Probe { picture: photo::read(&picture)?, fruit });
        let answer = Answer { shape: record.shape.clone(), values: record.values.clone() };
        Ok((record, Expectation { probe, answer }))
    };
    read()
        .map(Some)
        .with_context(|| format!("cannot use {}: restore it, or remove it and record again", path.display()))
}

/// Stores beside an engine all that it needs to be used without its ONNX file. Returns the record's path.
#[cfg(feature = "tensorrt")]
pub(super) fn write_record(engine: &Path, plan: &[u8], model: &Model, expectation: &Expectation) -> Result<PathBuf> {
    let [path, picture_path] = record_paths(engine);
    let mut picture = std::io::Cursor::new(Vec::new());
    expectation.probe.picture.write_to(&mut picture, image::ImageFormat::Png)?;
    crate::atomic_file::write(&picture_path, picture.get_ref())?;
    let record = Record {
        format: RECORD_FORMAT,
        plan_sha256: sha256(plan),
        model_sha256: model.sha256.clone(),
        metadata: model.metadata.clone(),
        fruit: expectation.probe.fruit.iter().map(|fruit| fruit.corners()).collect(),
        shape: expectation.answer.shape.clone(),
        values: expectation.answer.values.clone(),
    };
    crate::atomic_file::write(&path, &serde_json::to_vec(&record)?)?;
    Ok(path)
}
