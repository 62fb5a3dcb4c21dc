//! Times the vision pipeline on a drawn frame, from its pixels to its verdicts.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::config::Backend;
use crate::frame::{Frame, PixelFormat, Rect, Size, to_yuyv};
use crate::sim::draw::{Fruit, Lineup, Variety};
use crate::vision::Vision;

/// The frame of `culler bench`.
pub const STANDARD_SIZE: Size = Size::new(1280, 720);
pub const FRUIT: usize = Lineup::FRUIT;
/// Not timed: they size the buffers and fill the caches, as a running line has.
const WARM_UP_FRAMES: usize = 5;

#[derive(Serialize)]
pub struct Report {
    pub backend: Backend,
    pub frames: usize,
    pub width: u32,
    pub height: u32,
    /// Found and judged in every frame.
    pub fruit: usize,
    pub frame_ms: Spread,
    pub stages_ms: Stages,
}

#[derive(Serialize)]
pub struct Stages {
    /// Colour conversion, or the copy to the GPU.
    pub load: Spread,
    /// Letterbox, detector and suppression.
    pub detect: Spread,
    /// Crops, embeddings and scores.
    pub classify: Spread,
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Spread {
    fn of(times: impl Iterator<Item = Duration>) -> Self {
        let mut times: Vec<_> = times.collect();
        times.sort();
        let ms = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_micros() as f64 / 1000.0;
        Self { p50: ms(50), p99: ms(99), max: ms(100) }
    }
}

/// A YUYV frame with two rows of red fruit on a belt.
pub struct Scene {
    size: Size,
    yuyv: Vec<u8>,
    fruit: Vec<Rect>,
}

impl Scene {
    /// An odd width is rounded up, as YUYV needs.
    pub fn draw(size: Size) -> Result<Self> {
        let size = Size::new(size.width.next_multiple_of(2), size.height);
        let Lineup { picture, fruit } = Lineup::draw(size, 0.2, 1, |dice, index| {
            let sound = Fruit::drawn(dice, Variety::Red);
            if index % 3 == 0 { sound.with_open_split(dice) } else { sound }
        });
        Ok(Self { size, fruit, yuyv: to_yuyv(&picture)? })
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame::new(PixelFormat::Yuyv, self.size, &self.yuyv).expect("it was drawn at this size")
    }

    /// Times `frames` frames, one after another. It fails unless each gives a verdict on just the fruit that were
    /// drawn: a detector that missed them would seem faster than it is.
    pub fn measure(&self, vision: &mut Vision, frames: NonZeroUsize, bar: &ProgressBar) -> Result<Report> {
        vision.require_judged_class()?;
        let (mut found, mut scores, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for nth in 0..WARM_UP_FRAMES + frames.get() {
            let started = Instant::now();
            vision.load(&self.frame())?;
            let loaded = Instant::now();
            vision.detect(&mut found)?;
            let detected = Instant::now();
            found.retain(|found| vision.judges(found.class));
            vision.score(found.iter().map(|found| found.rect), &mut scores)?;
            let scored = Instant::now();
            let hits =
                self.fruit.iter().filter(|&&drawn| found.iter().any(|found| found.rect.iou(drawn) > 0.5)).count();
            ensure!(
                hits == FRUIT && scores.len() == FRUIT,
                "{} found {hits} of the {FRUIT} drawn fruit among {} judged boxes, so its time would mean \
                 nothing: check detector.model, detector.confidence and detector.input_px",
                vision.models().detector.origin,
                scores.len()
            );
            if nth >= WARM_UP_FRAMES {
                times.push([started, loaded, detected, scored]);
                bar.inc(1);
            }
        }
        let between = |from: usize, to: usize| Spread::of(times.iter().map(|frame| frame[to] - frame[from]));
        Ok(Report {
            backend: vision.backend(),
            frames: times.len(),
            width: self.size.width,
            height: self.size.height,
            fruit: scores.len(),
            frame_ms: between(0, 3),
            stages_ms: Stages { load: between(0, 1), detect: between(1, 2), classify: between(2, 3) },
        })
    }
}
