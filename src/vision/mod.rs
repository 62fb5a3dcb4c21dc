//! Finds each fruit and judges it. The daemon and every command see through this one pipeline.

pub mod class_names;
pub mod crops;
mod detector;
pub mod references;

pub use detector::Detection;
pub use references::References;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use image::RgbImage;
use serde::Serialize;

use crate::config::{Backend, Config};
use crate::engine::{self, Engine, Model, Models};
use crate::frame::{Frame, Placement, Rect, Size};
use crate::name::Name;
use detector::Decoder;

/// The detector's class that is judged: any ripe or ripening colour.
pub const JUDGED_CLASS: &str = "red";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Intact,
    Cracked,
}

impl Verdict {
    pub fn of(score: f32, threshold: f32) -> Self {
        if score > threshold { Self::Cracked } else { Self::Intact }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub const MAX_GRADES: usize = 16;

/// For each of [`Vision::grades`], how far one view favours it over the likeliest other, from -2 to 2.
pub type Margins = [f32; MAX_GRADES];

/// A fruit in one picture. Only fruit of the judged class has a score.
#[derive(Clone, Copy, Debug)]
pub struct Fruit {
    pub detection: Detection,
    pub score: Option<f32>,
}

/// The two networks on one engine. Once warm, it allocates nothing of its own for a frame.
pub struct Vision {
    engine: Box<dyn Engine>,
    models: Models,
    decoder: Decoder,
    references: Option<Arc<References>>,
    frame: Size,
    crops: Vec<Placement>,
    detections: Vec<Detection>,
    scores: Vec<f32>,
}

impl Vision {
    pub fn open(config: &Config) -> Result<Self> {
        let mut vision = Self::open_untaught(config)?;
        vision.references = Some(Arc::new(vision.read_references(config)?));
        Ok(vision)
    }

    /// Without references, which a new classifier does not have yet. It detects and embeds, but cannot score.
    pub fn open_untaught(config: &Config) -> Result<Self> {
        let models = Models::read(&config.detector, &config.classifier)?;
        let mut vision = Self {
            decoder: Decoder::new(&models.detector, &config.detector)?,
            engine: engine::open(&config.engine, &models)?,
            references: None,
            frame: Size::default(),
            crops: Vec::with_capacity(models.batch),
            detections: Vec::new(),
            scores: Vec::new(),
            models,
        };
        // Only its answer shows a detector's layout, and a wrong one must be refused before any sorting.
        vision.load(&Frame::from(&vision.blank()))?;
        vision.detect(&mut Vec::new())?;
        Ok(vision)
    }

    /// The references that the configuration names, if they suit this classifier.
    pub fn read_references(&mut self, config: &Config) -> Result<References> {
        let length = self.embed_crop(&self.blank())?.len();
        References::read(config.classifier.references.as_deref(), &self.models.classifier, length)
    }

    fn blank(&self) -> RgbImage {
        RgbImage::new(self.models.crop.width, self.models.crop.height)
    }

    pub fn backend(&self) -> Backend {
        self.engine.backend()
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    /// The detector's class names, indexed by [`Detection::class`].
    pub fn classes(&self) -> &[String] {
        self.decoder.classes()
    }

    /// Where [`JUDGED_CLASS`] stands among the detector's classes, if it has it.
    pub fn judged_class(&self) -> Option<usize> {
        self.classes().iter().position(|name| name.eq_ignore_ascii_case(JUDGED_CLASS))
    }

    /// [`Self::judged_class`], for work that is pointless without it.
    pub fn require_judged_class(&self) -> Result<usize> {
        self.judged_class().with_context(|| {
            format!(
                "{} has no class named {JUDGED_CLASS}, so no fruit would be judged: set detector.model to one \
                 that has it. Its classes are {}",
                self.models.detector.origin,
                self.classes().join(", ")
            )
        })
    }

    /// Takes the frame that `detect`, `embed` and `score` read.
    pub fn load(&mut self, frame: &Frame) -> Result<()> {
        self.frame = frame.size();
        self.engine.load(frame)
    }

    /// Replaces `found` with the fruit in the loaded frame, the most confident first.
    pub fn detect(&mut self, found: &mut Vec<Detection>) -> Result<()> {
        let letterbox = Placement::letterbox(self.frame, self.models.detector_input(self.frame));
        let output = self.engine.detect(&letterbox)?;
        ensure_numbers(output.values, &self.models.detector)?;
        self.decoder.decode(output, &letterbox, found)
    }

    /// Hands each box's embedding to `each`, in order, in as many batches as it takes.
    pub fn embed(&mut self, boxes: impl IntoIterator<Item = Rect>, mut each: impl FnMut(&[f32])) -> Result<()> {
        let (frame, input) = (self.frame, self.models.crop);
        let mut crops = boxes.into_iter().map(|fruit| Placement::crop(frame, fruit, input)).fuse();
        loop {
            self.crops.clear();
            self.crops.extend(crops.by_ref().take(self.models.batch));
            if self.crops.is_empty() {
                return Ok(());
            }
            let embeddings = self.engine.embed(&self.crops)?;
            ensure_numbers(embeddings, &self.models.classifier)?;
            embeddings.chunks_exact(embeddings.len() / self.crops.len()).for_each(&mut each);
        }
    }

    /// Embeds a picture that is a crop already, such as [`crops::cut`] gives. It becomes the loaded frame.
    pub fn embed_crop(&mut self, crop: &RgbImage) -> Result<&[f32]> {
        self.load(&Frame::from(crop))?;
        let embedding = self.engine.embed(&[Placement::letterbox(self.frame, self.models.crop)])?;
        ensure_numbers(embedding, &self.models.classifier)?;
        Ok(embedding)
    }

    /// Replaces `scores` with one score a box. Higher is more likely cracked.
    pub fn score(&mut self, boxes: impl IntoIterator<Item = Rect>, scores: &mut Vec<f32>) -> Result<()> {
        scores.clear();
        let references = self.references()?;
        self.embed(boxes, |embedding| scores.push(references.score(embedding)))
    }

    /// The classes of the references.
    pub fn grades(&self) -> &[Name] {
        self.references.as_ref().map_or(&[], |references| &references.grades)
    }

    /// Replaces `margins` with those of each box.
    pub fn grade(&mut self, boxes: impl IntoIterator<Item = Rect>, margins: &mut Vec<Margins>) -> Result<()> {
        margins.clear();
        let references = self.references()?;
        self.embed(boxes, |embedding| margins.push(references.margins(embedding)))
    }

    /// Of the references file.
    pub fn references_sha256(&self) -> &str {
        self.references.as_ref().map_or("", |references| &references.sha256)
    }

    pub fn score_crop(&mut self, crop: &RgbImage) -> Result<f32> {
        Ok(self.references()?.score(self.embed_crop(crop)?))
    }

    fn references(&self) -> Result<Arc<References>> {
        self.references.clone().context("the classifier was opened without references")
    }

    /// The whole pipeline on one picture. Replaces `fruit`.
    pub fn judge(&mut self, frame: &Frame, fruit: &mut Vec<Fruit>) -> Result<()> {
        let (mut detections, mut scores) = (std::mem::take(&mut self.detections), std::mem::take(&mut self.scores));
        let judged = self.judged_class();
        let is_judged = |detection: &Detection| Some(detection.class) == judged;
        self.load(frame)?;
        self.detect(&mut detections)?;
        self.score(detections.iter().filter(|found| is_judged(found)).map(|found| found.rect), &mut scores)?;
        let mut next_scores = scores.iter().copied();
        fruit.clear();
        fruit.extend(
            detections.iter().map(|&detection| Fruit {
                detection,
                score: is_judged(&detection).then(|| next_scores.next()).flatten(),
            }),
        );
        (self.detections, self.scores) = (detections, scores);
        Ok(())
    }
}

/// NaN loses every comparison, so it would pass for an empty belt or a sound fruit.
fn ensure_numbers(answer: &[f32], model: &Model) -> Result<()> {
    let sound = answer.iter().fold(!answer.is_empty(), |sound, value| sound & value.is_finite());
    ensure!(sound, "{} answered with values that are not numbers: export it again, in FP32", model.origin);
    Ok(())
}
