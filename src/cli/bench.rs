//! `culler bench`: the speed of each stage.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;

use super::{Common, progress};
use crate::bench::{Report, STANDARD_SIZE, Scene, Spread};
use crate::vision::Vision;

#[derive(clap::Args)]
pub struct Args {
    /// How many frames to time, one after another
    #[arg(long, value_name = "N", default_value = "200")]
    frames: NonZeroUsize,
}

pub fn run(common: &Common, Args { frames }: Args) -> Result<ExitCode> {
    let mut vision = Vision::open(&common.config()?)?;
    let report = Scene::draw(STANDARD_SIZE)?.measure(&mut vision, frames, &progress(frames.get(), "Timing"))?;
    let mut out = io::stdout();
    if common.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Report { backend, fruit, frame_ms, stages_ms: stages, .. } = report;
    writeln!(out, "{frames} {STANDARD_SIZE} YUYV frames with {fruit} red fruit, on the {backend} engine\n")?;
    writeln!(out, "{:<10}{:>9}{:>9}{:>9}", "ms", "median", "p99", "worst")?;
    let rows = [("load", stages.load), ("detect", stages.detect), ("classify", stages.classify), ("frame", frame_ms)];
    for (name, Spread { p50, p99, max }) in rows {
        writeln!(out, "{name:<10}{p50:>9.2}{p99:>9.2}{max:>9.2}")?;
    }
    Ok(ExitCode::SUCCESS)
}
