//! Finds each fruit and judges it. The daemon and every command see through this one pipeline.

pub mod class_names;
pub mod crops;
pub mod depth;
mod detector;
pub mod heads;
pub mod plain;
pub mod references;

pub use detector::Detection;
pub use references::References;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use image::RgbImage;
use serde::Serialize;

use crate::config::{Backend, Config, DetectorMethod};
use crate::engine::{self, Engine, Model, Models, Sample};
use crate::frame::{Frame, Placement, Rect, Size};
use crate::name::{self, Name};
use detector::Decoder;

/// A picture gives no more boxes than this, the most confident. One that gives as many is over the limit.
pub const MOST_FRUIT: usize = 1000;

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

/// A fruit in one picture. Only fruit of a judged class has margins.
#[derive(Clone, Copy, Debug)]
pub struct Fruit {
    pub detection: Detection,
    pub margins: Option<Margins>,
}

enum Finder {
    Network(Decoder),
    Plain(Box<plain::Finder>),
}

/// The two networks on one engine. Once warm, it allocates nothing of its own for a frame, except in plain mode and
/// with a kNN head.
pub struct Vision {
    engine: Box<dyn Engine>,
    models: Models,
    finder: Finder,
    classes: Vec<String>,
    judges: Vec<Name>,
    embedding_length: usize,
    references: Option<Arc<References>>,
    frame: Size,
    crops: Vec<Placement>,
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
        let decoder = Decoder::new(&models.detector, &config.detector)?;
        let engine = engine::open(&config.engine, &models)?;
        let Sample { detection, embedding_length } = engine.sample();
        // Only its answer shows a detector's layout, and a wrong one must be refused before any sorting.
        decoder.check(detection, models.largest_detector_input())?;
        let judges = config.classifier.judges.clone();
        let (classes, judges, finder) = match config.detector.method {
            DetectorMethod::Network => (decoder.classes().into(), judges, Finder::Network(decoder)),
            DetectorMethod::Plain => {
                let judges = if judges.is_empty() { judges } else { vec![name::new(plain::CLASS)?] };
                (vec![plain::CLASS.into()], judges, Finder::Plain(Box::new(plain::Finder::new(&config.detector))))
            }
        };
        let (frame, crops) = (Size::default(), Vec::with_capacity(models.batch));
        Ok(Self { engine, models, finder, classes, judges, embedding_length, references: None, frame, crops })
    }

    /// The references that the configuration names, if they suit this classifier.
    pub fn read_references(&self, config: &Config) -> Result<References> {
        References::read(config.classifier.references.as_deref(), &self.models.classifier, self.embedding_length)
    }

    pub fn embedding_length(&self) -> usize {
        self.embedding_length
    }

    pub fn backend(&self) -> Backend {
        self.engine.backend()
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    /// The detector's class names, indexed by [`Detection::class`].
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Whether fruit of this class of the detector's is classified.
    pub fn judges(&self, class: usize) -> bool {
        let letters = || self.classes()[class].trim().chars().flat_map(char::to_lowercase);
        self.judges.iter().any(|name| name.chars().eq(letters()))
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
        if let Finder::Plain(finder) = &mut self.finder {
            finder.load(frame)?;
        }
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
        let decoder = match &mut self.finder {
            Finder::Network(decoder) => decoder,
            Finder::Plain(finder) => return finder.find(region, found),
        };
        let [width, height] = region.extent().as_uvec2().into();
        let letterbox = Placement::letterbox_of(region, self.models.detector_input(Size::new(width, height)));
        let output = self.engine.detect(&letterbox)?;
        ensure_numbers(output.values, &self.models.detector)?;
        decoder.decode(output, &letterbox, found)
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

    /// Replaces `scores` with one number a box, for timing and comparing engines: the margin of `cracked`, or where
    /// there is no such class that of the first.
    pub fn score(&mut self, boxes: impl IntoIterator<Item = Rect>, scores: &mut Vec<f32>) -> Result<()> {
        scores.clear();
        let references = self.references()?;
        self.embed(boxes, |embedding| {
            let margins = references.margins(embedding);
            scores.push(references.score(&margins).unwrap_or(margins[0]));
        })
    }

    /// The classes of the references, in the order of their names.
    pub fn grades(&self) -> &[Name] {
        self.references.as_ref().map_or(&[], |references| references.grades())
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

    pub fn references(&self) -> Result<Arc<References>> {
        self.references.clone().context("the classifier was opened without references")
    }

    /// The whole pipeline on one picture.
    pub fn judge(&mut self, frame: &Frame) -> Result<Vec<Fruit>> {
        let (mut found, mut margins) = (Vec::new(), Vec::new());
        self.load(frame)?;
        self.detect(&mut found)?;
        ensure!(
            found.len() < MOST_FRUIT,
            "it shows {MOST_FRUIT} or more fruit, which is over the limit: cut it into parts, or raise detector.confidence"
        );
        let judged = Vec::from_iter(found.iter().filter(|found| self.judges(found.class)).map(|found| found.rect));
        self.grade(judged, &mut margins)?;
        let mut margins = margins.into_iter();
        let fruit = |detection: Detection| Fruit {
            detection,
            margins: self.judges(detection.class).then(|| margins.next()).flatten(),
        };
        Ok(found.into_iter().map(fruit).collect())
    }
}

/// NaN loses every comparison, so it would pass for an empty belt or a sound fruit.
fn ensure_numbers(answer: &[f32], model: &Model) -> Result<()> {
    let sound = answer.iter().fold(!answer.is_empty(), |sound, value| sound & value.is_finite());
    ensure!(sound, "{} answered with values that are not numbers: export it again, in FP32", model.origin);
    Ok(())
}
