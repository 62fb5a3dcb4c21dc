//! The class centres that an embedding is compared with, and the file that keeps them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::Margins;
use crate::atomic_file;
use crate::engine::Model;
use crate::name::Name;

pub const CRACKED: &str = "cracked";
pub const INTACT: &str = "intact";

/// Goes up when an older culler would misread the file.
const FORMAT: u32 = 1;

/// A references file. Whoever has no use for the crops skips them with `Crop = IgnoredAny`.
#[derive(Deserialize, Serialize)]
pub struct File<Crop> {
    format: u32,
    pub model_sha256: String,
    /// By class: the mean of its examples' embeddings, each scaled to a length of one.
    pub centres: BTreeMap<String, Vec<f32>>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub crops: Vec<Crop>,
}

/// An example, kept so that another classifier can enrol it again.
#[derive(Deserialize, Serialize)]
pub struct KeptCrop {
    pub class: String,
    /// The photograph that it came from: for people.
    pub source: String,
    pub png_base64: String,
}

impl<Crop: DeserializeOwned> File<Crop> {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read the references {}", path.display()))?;
        Self::parse(&text, &path.display().to_string())
    }

    fn parse(text: &str, origin: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let file = serde_json::from_str::<Self>(text);
        // A newer file may not parse as this format at all.
        let format = match &file {
            Ok(file) => file.format,
            Err(_) => serde_json::from_str::<Head>(text).map_or(FORMAT, |head| head.format),
        };
        ensure!(format == FORMAT, "{origin} is in format {format}, and this culler reads {FORMAT}: update culler");
        file.with_context(|| {
            format!("{origin} is not a whole references file: copy it again, or make a new one with `culler enrol`")
        })
    }
}

impl File<KeptCrop> {
    pub fn new(model: &Model, centres: BTreeMap<String, Vec<f32>>, crops: Vec<KeptCrop>) -> Self {
        Self { format: FORMAT, model_sha256: model.sha256.clone(), centres, crops }
    }

    /// Replaces `path` all at once, so that neither a reload nor a power cut meets half a file.
    pub fn write(&self, path: &Path) -> Result<()> {
        atomic_file::write(path, (serde_json::to_string(self)? + "\n").as_bytes())
    }
}

pub struct References {
    cracked: Vec<f32>,
    intact: Vec<f32>,
    pub(super) grades: Vec<Name>,
    pub(super) sha256: String,
}

impl References {
    pub fn new(cracked: Vec<f32>, intact: Vec<f32>) -> Self {
        let grades = [CRACKED, INTACT].map(|grade| Name::from(grade).expect("it is short")).into();
        let values: Vec<u8> = cracked.iter().chain(&intact).flat_map(|value| value.to_le_bytes()).collect();
        Self { cracked, intact, grades, sha256: crate::engine::sha256(&values) }
    }

    /// Reads `path`, or else the shipped file, for a classifier whose embeddings have this length.
    pub(super) fn read(path: Option<&Path>, classifier: &Model, length: usize) -> Result<Self> {
        let origin = path.map_or("the shipped references file".into(), |path| path.display().to_string());
        let mut file: File<IgnoredAny> = match path {
            Some(path) => File::read(path).context("check classifier.references")?,
            None => File::parse(include_str!("../../engines/references.json"), &origin)?,
        };
        let examples = if file.crops.is_empty() { "PHOTOS" } else { &origin };
        let remedy = format!("run `culler enrol {examples} --out FILE`, and set classifier.references to that file");
        let model = &classifier.origin;
        ensure!(file.model_sha256 == classifier.sha256, "{origin} was made with another model than {model}: {remedy}");
        let mut centre = |class: &str| -> Result<Vec<f32>> {
            let centre =
                file.centres.remove(class).with_context(|| format!("{origin} has no {class} class: {remedy}"))?;
            let (values, size) = (centre.len(), dot(&centre, &centre));
            ensure!(values == length, "{origin} has {values} values for {class}, but {model} gives {length}: {remedy}");
            ensure!(size.is_normal(), "{origin} has a {class} centre that points nowhere: {remedy}");
            Ok(centre)
        };
        Ok(Self::new(centre(CRACKED)?, centre(INTACT)?))
    }

    pub fn margins(&self, embedding: &[f32]) -> Margins {
        let (mut margins, score) = (Margins::default(), self.score(embedding));
        margins[..2].copy_from_slice(&[score, -score]);
        margins
    }

    /// The cosine to the cracked centre less that to the intact one: from -2 to 2.
    pub fn score(&self, embedding: &[f32]) -> f32 {
        cosine(embedding, &self.cracked) - cosine(embedding, &self.intact)
    }
}

/// The mean of these embeddings, each scaled to a length of one.
pub fn centre<'a>(embeddings: impl IntoIterator<Item = &'a [f32]>) -> Vec<f32> {
    let (mut sum, mut count) = (Vec::new(), 0.0);
    for embedding in embeddings {
        let length = dot(embedding, embedding).sqrt().max(f32::MIN_POSITIVE);
        sum.resize(embedding.len(), 0.0);
        sum.iter_mut().zip(embedding).for_each(|(sum, value)| *sum += value / length);
        count += 1.0;
    }
    sum.into_iter().map(|sum| sum / count).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
}
