//! `engines verify`: the evidence that this machine's GPU sorts as the CPU does, and goes on doing so.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use image::RgbImage;
use serde::Serialize;
use serde_json::json;

use super::build;
use crate::cli::progress;
use crate::config::{Backend, Config};
use crate::engine::Probe;
use crate::engine::tensorrt::{self, Gpu};
use crate::frame::{Frame, PixelFormat, Size, photo, to_yuyv};
use crate::vision::{Detection, Verdict, Vision};

const CAMERA: Size = Size::new(1280, 720);
/// Each gives the detector an input of another shape.
const DRAWN: [Size; 4] = [CAMERA, Size::new(640, 480), Size::new(600, 800), Size::new(1600, 400)];

/// Rounding may tip the choice to a neighbouring cell's box, which overlaps by at least this much.
const SAME_BOX: f32 = 0.8;
const CONFIDENCE_APART: f32 = 0.05;
/// Scores run from -2 to 2.
const SCORE_APART: f32 = 0.1;

const MIB: f64 = 1024.0 * 1024.0;
const PROCESS_GROWTH_MIB: f64 = 4.0;
/// Wider, because the GPU's figure counts other programs too, and on a Jetson the whole system.
const GPU_GROWTH_MIB: f64 = 32.0;

pub(super) fn run(mut config: Config, photos: &[PathBuf], frames: usize, json: bool) -> Result<ExitCode> {
    let listed = photos.iter().map(|path| photo::list(path)).collect::<Result<Vec<_>>>()?.concat();
    anyhow::ensure!(photos.is_empty() || !listed.is_empty(), "there are no photos in {photos:?}");
    let (version, gpu) = (tensorrt::version()?, Gpu::open()?);
    let mut passed = true;
    let mut report = |ok: bool, line: String| {
        passed &= ok;
        let line = format!("{} {line}", if ok { "pass" } else { "FAIL" });
        if json { log::info!("{line}") } else { println!("{line}") }
    };
    report(true, format!("{version} on {}", gpu.name()?));

    let mut kernels = Vec::new();
    for format in PixelFormat::ALL {
        let parity = tensorrt::compare_kernels(&gpu, format)?;
        let (format, worst, mean) = (&parity.format, parity.worst_levels, parity.mean_levels);
        report(
            parity.passed,
            format!("kernels, {format}: off by up to {worst:.1} levels of 255, {mean:.2} on average"),
        );
        kernels.push(parity);
    }

    let proofs = build::obtain(&config)?;
    proofs.iter().for_each(|proof| report(true, build::describe(proof)));
    let engines = serde_json::to_value(proofs)?;

    config.engine.backend = Some(Backend::TensorRt);
    let mut on_gpu = Vision::open(&config)?;
    // A prebuilt engine with no ONNX file cannot be compared, and can still be soaked.
    let parity = Parity::measure(&config, &mut on_gpu, &listed);
    match &parity {
        Ok(parity) => report(parity.passed(), parity.describe()),
        Err(cause) => report(false, format!("cannot compare with the CPU: {cause:#}")),
    }

    let soak = Soak::run(&mut on_gpu, &gpu, frames)?;
    report(soak.passed(), soak.describe());

    if json {
        let report = json!({
            "tensorrt": version, "gpu": gpu.name()?, "kernels": kernels, "engines": engines,
            "parity": parity.ok(), "soak": soak, "passed": passed,
        });
        println!("{report}");
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The worst differences between the two engines.
#[derive(Default, Serialize)]
struct Parity {
    pictures: usize,
    fruit: usize,
    /// Found by one engine alone, and not by a hair.
    unmatched: usize,
    /// One less the intersection over union.
    box_apart: f32,
    confidence_apart: f32,
    score_apart: f32,
    verdicts_changed: usize,
}

impl Parity {
    fn measure(config: &Config, gpu: &mut Vision, photos: &[PathBuf]) -> Result<Self> {
        let mut config = config.clone();
        config.engine.backend = Some(Backend::Builtin);
        let mut cpu = Vision::open(&config)?;
        let mut parity = Self::default();
        let drawn = (0..).zip(DRAWN).map(|(seed, size)| Ok(Probe::draw(size, seed).picture));
        let bar = progress(DRAWN.len() + photos.len(), "comparing");
        for picture in bar.wrap_iter(drawn.chain(photos.iter().map(|path| photo::read(path)))) {
            parity.add(&picture?, &mut cpu, gpu, &config)?;
        }
        Ok(parity)
    }

    fn add(&mut self, picture: &RgbImage, cpu: &mut Vision, gpu: &mut Vision, config: &Config) -> Result<()> {
        let detect = |vision: &mut Vision| -> Result<Vec<Detection>> {
            let mut found = Vec::new();
            vision.load(&picture.into())?;
            vision.detect(&mut found)?;
            Ok(found)
        };
        let (expected, found) = (detect(cpu)?, detect(gpu)?);
        for (these, those) in [(&expected, &found), (&found, &expected)] {
            for this in these {
                let overlap = |that: &Detection| this.rect.iou(that.rect);
                let nearest = those.iter().max_by(|a, b| overlap(a).total_cmp(&overlap(b)));
                if let Some(that) = nearest.filter(|that| overlap(that) >= SAME_BOX) {
                    self.box_apart = self.box_apart.max(1.0 - overlap(that));
                    self.confidence_apart = self.confidence_apart.max((this.confidence - that.confidence).abs());
                } else if this.confidence > config.detector.confidence + CONFIDENCE_APART {
                    self.unmatched += 1;
                }
            }
        }
        // On the same boxes, so that the classifier is measured alone.
        let (mut expected_scores, mut scores) = (Vec::new(), Vec::new());
        cpu.score(expected.iter().map(|fruit| fruit.rect), &mut expected_scores)?;
        gpu.score(expected.iter().map(|fruit| fruit.rect), &mut scores)?;
        for (expected, score) in expected_scores.into_iter().zip(scores) {
            let verdict = |score| Verdict::of(score, config.classifier.threshold);
            self.score_apart = self.score_apart.max((expected - score).abs());
            self.verdicts_changed += usize::from(verdict(expected) != verdict(score));
        }
        self.pictures += 1;
        self.fruit += expected.len();
        Ok(())
    }

    fn passed(&self) -> bool {
        let close = self.confidence_apart <= CONFIDENCE_APART && self.score_apart <= SCORE_APART;
        self.fruit > 0 && self.unmatched == 0 && close
    }

    fn describe(&self) -> String {
        let Self { pictures, fruit, unmatched, confidence_apart, score_apart, verdicts_changed, .. } = self;
        format!(
            "against the CPU, {fruit} fruit in {pictures} pictures: {unmatched} unmatched, boxes overlap by {:.1}% or \
             more, confidences within {confidence_apart:.3}, scores within {score_apart:.3}, \
             {verdicts_changed} verdicts changed",
            (1.0 - self.box_apart) * 100.0
        )
    }
}

#[derive(Serialize)]
struct Soak {
    frames: usize,
    mean_frame_ms: f64,
    /// Frames whose scores were not those of the first.
    drifted: usize,
    process_growth_mib: f64,
    gpu_growth_mib: f64,
}

fn resident_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("the kernel gives no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

impl Soak {
    /// Each frame is detected, and has eight fruit scored whatever was found.
    fn run(vision: &mut Vision, gpu: &Gpu, frames: usize) -> Result<Self> {
        let probe = Probe::draw(CAMERA, 0);
        let yuyv = to_yuyv(&probe.picture)?;
        let frame = Frame::new(PixelFormat::Yuyv, CAMERA, &yuyv)?;
        let (mut found, mut first, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        let mut step = |scores: &mut Vec<f32>| {
            vision.load(&frame)?;
            vision.detect(&mut found)?;
            vision.score(probe.fruit.iter().copied(), scores)
        };
        let warm_up = frames.div_ceil(20);
        let bar = progress(warm_up + frames, "soaking");
        (0..warm_up).try_for_each(|_| step(&mut first).map(|()| bar.inc(1)))?;
        let (process_mib, gpu_mib, started) = (resident_mib()?, gpu.used_bytes()? as f64 / MIB, Instant::now());
        let mut drifted = 0;
        for _ in bar.wrap_iter(0..frames) {
            step(&mut scores)?;
            drifted += usize::from(scores.iter().zip(&first).any(|(a, b)| (a - b).abs() > SCORE_APART));
        }
        Ok(Self {
            frames,
            mean_frame_ms: started.elapsed().as_secs_f64() * 1000.0 / frames as f64,
            drifted,
            process_growth_mib: resident_mib()? - process_mib,
            gpu_growth_mib: gpu.used_bytes()? as f64 / MIB - gpu_mib,
        })
    }

    fn passed(&self) -> bool {
        self.drifted == 0 && self.process_growth_mib <= PROCESS_GROWTH_MIB && self.gpu_growth_mib <= GPU_GROWTH_MIB
    }

    fn describe(&self) -> String {
        let Self { frames, mean_frame_ms, drifted, process_growth_mib, gpu_growth_mib } = self;
        format!(
            "{frames} frames at {mean_frame_ms:.2} ms: {drifted} answered differently, the process grew by \
             {process_growth_mib:.2} MiB and the GPU's memory by {gpu_growth_mib:.2} MiB"
        )
    }
}
