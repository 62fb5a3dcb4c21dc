//! The class centres that an embedding is compared with.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::engine::Model;

#[derive(Deserialize)]
struct File {
    model_sha256: String,
    centres: BTreeMap<String, Vec<f32>>,
}

pub struct References {
    cracked: Vec<f32>,
    intact: Vec<f32>,
}

impl References {
    pub(super) fn read(path: Option<&Path>, classifier: &Model) -> Result<Self> {
        let text = match path {
            Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => include_str!("../../engines/references.json").to_owned(),
        };
        let mut file: File = serde_json::from_str(&text)?;
        ensure!(file.model_sha256 == classifier.sha256, "the references were not made with {}", classifier.origin);
        let mut centre = |class: &str| file.centres.remove(class).with_context(|| format!("no {class} centre"));
        Ok(Self { cracked: centre("cracked")?, intact: centre("intact")? })
    }

    /// The cosine to the cracked centre less that to the intact one: from -2 to 2.
    pub fn score(&self, embedding: &[f32]) -> f32 {
        cosine(embedding, &self.cracked) - cosine(embedding, &self.intact)
    }
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
}
