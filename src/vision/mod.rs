//! Finds each fruit and judges it. The daemon and every command see through this one pipeline.

mod detector;
mod references;

pub use detector::Detection;
pub use references::References;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::config::{Backend, Config};
use crate::engine::{self, Engine, Models};
use crate::frame::{Frame, Placement, Rect, Size};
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
    references: References,
    frame: Size,
    crops: Vec<Placement>,
    detections: Vec<Detection>,
    scores: Vec<f32>,
}

impl Vision {
    pub fn open(config: &Config) -> Result<Self> {
        let models = Models::read(&config.detector, &config.classifier)?;
        let references = References::read(config.classifier.references.as_deref(), &models.classifier)?;
        Ok(Self {
            decoder: Decoder::new(&models.detector, &config.detector)?,
            engine: engine::open(&config.engine, &models)?,
            references,
            frame: Size::default(),
            crops: Vec::with_capacity(models.batch),
            detections: Vec::new(),
            scores: Vec::new(),
            models,
        })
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

    /// Takes the frame that `detect`, `embed` and `score` read.
    pub fn load(&mut self, frame: &Frame) -> Result<()> {
        self.frame = frame.size();
        self.engine.load(frame)
    }

    /// Replaces `found` with the fruit in the loaded frame, the most confident first.
    pub fn detect(&mut self, found: &mut Vec<Detection>) -> Result<()> {
        let letterbox = Placement::letterbox(self.frame, self.models.detector_input(self.frame));
        self.decoder.decode(self.engine.detect(&letterbox)?, &letterbox, found)
    }

    /// Hands each box's embedding to `each`, in order, in as many batches as it takes.
    pub fn embed(
        &mut self,
        boxes: impl IntoIterator<Item = Rect>,
        mut each: impl FnMut(&[f32], &References),
    ) -> Result<()> {
        let (frame, input) = (self.frame, self.models.crop);
        let mut crops = boxes.into_iter().map(|fruit| Placement::crop(frame, fruit, input)).fuse();
        loop {
            self.crops.clear();
            self.crops.extend(crops.by_ref().take(self.models.batch));
            if self.crops.is_empty() {
                return Ok(());
            }
            let embeddings = self.engine.embed(&self.crops)?;
            ensure!(
                embeddings.iter().all(|value| value.is_finite()),
                "{} answered with values that are not numbers",
                self.models.classifier.origin
            );
            for embedding in embeddings.chunks_exact(embeddings.len() / self.crops.len()) {
                each(embedding, &self.references);
            }
        }
    }

    /// Replaces `scores` with one score a box. Higher is more likely cracked.
    pub fn score(&mut self, boxes: impl IntoIterator<Item = Rect>, scores: &mut Vec<f32>) -> Result<()> {
        scores.clear();
        self.embed(boxes, |embedding, references| scores.push(references.score(embedding)))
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
