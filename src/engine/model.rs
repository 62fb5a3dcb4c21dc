//! Network files, and what they say about their inputs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use rten_onnx::onnx::ModelProto;

use super::prebuilt::{self, Prebuilt};
use super::sha256;
use crate::config::{ClassifierConfig, DetectorConfig};
use crate::frame::Size;

/// Detectors halve their input five times.
pub(super) const INPUT_STEP_PX: u32 = 32;

/// A network that takes `[batch, 3, height, width]` RGB, from 0 to 1.
pub struct Model {
    /// Its path, or which shipped model it is: for messages.
    pub origin: String,
    /// Only a prebuilt engine may lack it.
    pub(super) onnx: Option<Cow<'static, [u8]>>,
    pub(super) prebuilt: Option<Prebuilt>,
    pub sha256: String,
    pub metadata: BTreeMap<String, String>,
    /// `None` where the file leaves it open.
    pub fixed_batch: Option<usize>,
    pub fixed_size: Option<Size>,
}

impl Model {
    fn read(path: Option<&Path>, key: &str, shipped: &'static [u8]) -> Result<Self> {
        let Some(path) = path else {
            return Self::parse(format!("the shipped {key}"), Cow::Borrowed(shipped));
        };
        let remedy = || format!("cannot use {}: set {key}.model to an ONNX file, or remove that line", path.display());
        if prebuilt::is_engine(path) {
            return prebuilt::read(path).with_context(|| format!("cannot use {} as {key}.model", path.display()));
        }
        Self::from_onnx_file(path).with_context(remedy)
    }

    pub(super) fn from_onnx_file(path: &Path) -> Result<Self> {
        Self::parse(path.display().to_string(), Cow::Owned(fs::read(path)?))
    }

    pub(super) fn onnx(&self) -> Result<&[u8]> {
        self.onnx.as_deref().context("it is a TensorRT engine: put its ONNX file beside it under the same name")
    }

    fn parse(origin: String, bytes: Cow<'static, [u8]>) -> Result<Self> {
        let proto = ModelProto::parse_buf(&bytes).context("it is not an ONNX file")?;
        let shape = proto
            .graph
            .and_then(|graph| graph.input.into_iter().next()?.r#type?.tensor_type?.shape)
            .context("it declares no input")?;
        let axes: Vec<Option<u32>> =
            shape.dim.iter().map(|axis| u32::try_from(axis.dim_value?).ok().filter(|&length| length > 0)).collect();
        let [batch, Some(3), height, width] = axes[..] else {
            let axes: Vec<_> = axes.iter().map(|axis| axis.map_or("any".into(), |length| length.to_string())).collect();
            bail!("its input is [{}], not [batch, 3, height, width]", axes.join(", "));
        };
        Ok(Self {
            origin,
            sha256: sha256(&bytes),
            onnx: Some(bytes),
            prebuilt: None,
            metadata: proto.metadata_props.into_iter().filter_map(|entry| entry.key.zip(entry.value)).collect(),
            fixed_batch: batch.map(|batch| batch as usize),
            fixed_size: width.zip(height).map(|(width, height)| Size::new(width, height)),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Detector,
    Classifier,
}

impl Role {
    pub const BOTH: [Self; 2] = [Self::Detector, Self::Classifier];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// The two networks, with the sizes that a back end allocates for.
pub struct Models {
    pub detector: Model,
    pub classifier: Model,
    /// The longer side of the detector's input, unless its file fixes the size.
    pub detector_px: u32,
    pub crop: Size,
    /// The most crops that are embedded at once.
    pub batch: usize,
}

impl Models {
    pub fn read(detector: &DetectorConfig, classifier: &ClassifierConfig) -> Result<Self> {
        let embedder =
            Model::read(classifier.model.as_deref(), "classifier", include_bytes!("../../engines/classifier.onnx"))?;
        let crop = embedder.fixed_size.with_context(|| {
            format!(
                "{} does not say what size of crop it takes: export it with a fixed height and width",
                embedder.origin
            )
        })?;
        Ok(Self {
            detector: Model::read(
                detector.model.as_deref(),
                "detector",
                include_bytes!("../../engines/detector.onnx"),
            )?,
            detector_px: detector.input_px.next_multiple_of(INPUT_STEP_PX),
            crop,
            batch: embedder.fixed_batch.unwrap_or(classifier.batch),
            classifier: embedder,
        })
    }

    pub fn get(&self, role: Role) -> &Model {
        match role {
            Role::Detector => &self.detector,
            Role::Classifier => &self.classifier,
        }
    }

    /// The detector's input for frames of this size: as little padding as the network allows.
    pub fn detector_input(&self, frame: Size) -> Size {
        self.detector.fixed_size.unwrap_or_else(|| {
            let longest = u64::from(frame.width.max(frame.height));
            let side = |length: u32| {
                let scaled = (u64::from(length) * u64::from(self.detector_px)).div_ceil(longest);
                (scaled as u32).next_multiple_of(INPUT_STEP_PX)
            };
            Size::new(side(frame.width), side(frame.height))
        })
    }

    /// No frame makes the detector's input larger than this.
    pub fn largest_detector_input(&self) -> Size {
        self.detector_input(Size::new(1, 1))
    }
}
