//! Finds each fruit and judges it. The daemon and every command see through this one pipeline.

pub mod class_names;
pub mod crops;
mod detector;
pub mod references;

pub use detector::Detection;
pub use references::References;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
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
    judges: Vec<Name>,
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
            judges: config.classifier.judges.clone(),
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

    /// Whether fruit of this class of the detector's is classified.
    pub fn judges(&self, class: usize) -> bool {
        let letters = || self.classes()[class].trim().chars().flat_map(char::to_lowercase);
        self.judges.iter().any(|name| name.chars().eq(letters()))
    }

    /// The first class that is judged.
    pub fn judged_class(&self) -> Option<usize> {
        (0..self.classes().len()).find(|&class| self.judges(class))
    }

    /// Refuses a `classifier.judges` that names a class which the detector lacks: its fruit would pass unjudged.
    pub fn require_judged_class(&self) -> Result<()> {
        let is_known = |name: &&Name| self.classes().iter().any(|class| class.trim().to_lowercase() == name.as_str());
        let Some(unknown) = self.judges.iter().find(|name| !is_known(name)) else { return Ok(()) };
        bail!(
            "{} has no class named {unknown}, so no such fruit would be judged: set classifier.judges to some of \
             its classes, which are {}",
            self.models.detector.origin,
            self.classes().join(", ")
        )
    }

    /// Takes the frame that `detect`, `embed` and `score` read.
    pub fn load(&mut self, frame: &Frame) -> Result<()> {
        self.frame = frame.size();
        self.engine.load(frame)
    }

    /// Replaces `found` with the fruit in the loaded frame, the most confident first.
    pub fn detect(&mut self, found: &mut Vec<Detection>) -> Result<()> {
        self.detect_within(self.frame.bounds(), found)
    }

    /// As [`Self::detect`], with the detector's whole input spent on `region`. Boxes are in the frame's pixels, and
    /// end at the region's edges.
    pub fn detect_within(&mut self, region: Rect, found: &mut Vec<Detection>) -> Result<()> {
        let region = Rect { min: region.min.floor(), max: region.max.ceil() }.intersection(self.frame.bounds());
        ensure!(region.area() > 0.0, "the region to look at lies outside the {} picture", self.frame);
        let [width, height] = region.extent().as_uvec2().into();
        let letterbox = Placement::letterbox_of(region, self.models.detector_input(Size::new(width, height)));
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
        self.load(frame)?;
        self.detect(&mut detections)?;
        fruit.clear();
        fruit.extend(detections.iter().map(|&detection| Fruit { detection, score: None }));
        detections.retain(|found| self.judges(found.class));
        self.score(detections.iter().map(|found| found.rect), &mut scores)?;
        let judged = fruit.iter_mut().filter(|fruit| self.judges(fruit.detection.class));
        judged.zip(&scores).for_each(|(fruit, &score)| fruit.score = Some(score));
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
