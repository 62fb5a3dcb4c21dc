//! `culler check`: whether this machine can sort this line in time. It opens neither camera nor port.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::{Common, progress};
use crate::actuator;
use crate::bench::Spread;
use crate::camera::Capture;
use crate::commission::exposure;
use crate::config::{Backend, CameraFormat, Config, Protocol};
use crate::daemon::{self, Stages, Timing};
use crate::line::Budget;
use crate::vision::Vision;

/// Frames are timed until either of these is reached.
const FRAMES: usize = 100;
const LONGEST: Duration = Duration::from_secs(3);
const MIN_FRUIT: usize = 8;
const FRUIT_A_LANE: usize = 3;
const FEWEST_VIEWS: f64 = 4.0;

#[derive(Serialize)]
struct Findings {
    ok: bool,
    backend: Backend,
    /// In each frame that was timed.
    fruit: usize,
    /// From exposure to verdict.
    latency_ms: Stages<Spread>,
    warn_ms: f64,
    limit_ms: f64,
    /// From the picture's centre to the command for the nearest nozzle.
    travel_ms: f64,
    /// The frames that are looked at while a fruit crosses the picture.
    views: f64,
    warnings: Vec<String>,
    faults: Vec<String>,
}

pub fn run(common: &Common) -> Result<ExitCode> {
    let config = common.config()?;
    let findings = examine(&config)?;
    if common.json {
        writeln!(stdout(), "{}", serde_json::to_string(&findings)?)?;
    } else {
        print(common, &config, &findings)?;
    }
    findings.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    findings.faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    Ok(if findings.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine(config: &Config) -> Result<Findings> {
    let mut vision = daemon::open_warm(config)?;
    let fruit = if config.classifier.judges.is_empty() { 0 } else { MIN_FRUIT.max(FRUIT_A_LANE * config.lanes.len()) };
    let latency_ms = measure(&mut vision, config, fruit)?;
    let (budget, speed_mm_s, took_ms) = (Budget::new(config), config.belt.speed_mm_s, latency_ms.total.p99);
    let gap_ms = (1000.0 / config.camera.fps).max(latency_ms.detect.p50 + latency_ms.classify.p50);
    let (travel_ms, crossing_ms) = (budget.travel_ms(speed_mm_s), budget.picture_mm / speed_mm_s * 1000.0);
    let (mut warnings, mut faults) = (Vec::new(), Vec::new());
    if let Some(overrun) = budget.grade(took_ms, gap_ms, speed_mm_s) {
        if overrun.is_fault() { &mut faults } else { &mut warnings }.push(overrun.to_string());
    }
    if took_ms > travel_ms - crossing_ms / 2.0 {
        let wanted_mm = (took_ms + budget.lead_ms) / 1000.0 * speed_mm_s + budget.middle_mm + budget.picture_mm / 2.0;
        warnings
            .push(format!("for every view of a fruit to count, lane.nozzle_mm must be at least {}", wanted_mm.ceil()));
    }
    let views = crossing_ms / gap_ms;
    if views < FEWEST_VIEWS {
        warnings.push(format!(
            "too few views: a fruit is seen {views:.1} times, and needs {FEWEST_VIEWS} to show its sides as it turns: \
             raise camera.fps, slow the belt, raise the camera, or use a faster engine.backend"
        ));
    }
    warnings.extend(exposure::blur_warning(config));
    faults.extend(actuator::objections(config));
    if config.camera.format == CameraFormat::Mjpeg {
        warnings.push("the time to decode MJPEG is not measured here: `culler run` logs it as part of the wait".into());
    }
    if config.actuator.protocol == Protocol::None {
        warnings.push("nothing will fire until actuator.protocol names a board".into());
    }
    Ok(Findings {
        ok: faults.is_empty(),
        backend: vision.backend(),
        fruit,
        latency_ms,
        warn_ms: config.budget.warn_ms,
        limit_ms: config.budget.limit_ms,
        travel_ms,
        views,
        warnings,
        faults,
    })
}

/// The networks take as long whatever a frame shows, so a blank one in the camera's size and format serves.
fn measure(vision: &mut Vision, config: &Config, fruit: usize) -> Result<Stages<Spread>> {
    let capture = Capture::for_config(&config.camera);
    let (delivery, period) = (config.camera.latency_ms / 1000.0, Duration::from_secs_f64(1.0 / config.camera.fps));
    let (mut timing, mut found, mut scores) = (Timing::default(), Vec::new(), Vec::new());
    let (bar, begun) = (progress(FRAMES, "timing"), Instant::now());
    for _ in bar.wrap_iter(0..FRAMES).take_while(|&frame| frame == 0 || begun.elapsed() < LONGEST) {
        let started = Instant::now();
        vision.load(&capture.frame())?;
        vision.detect_within(config.region(), &mut found)?;
        let detect = started.elapsed();
        vision.grade(std::iter::repeat_n(daemon::typical_fruit(config), fruit), &mut scores)?;
        let busy = started.elapsed();
        // When vision is the slower, the newest frame can be a whole period old before it is taken.
        let wait = Duration::from_secs_f64(delivery) + if busy > period { period } else { Duration::ZERO };
        timing.record(&Stages { wait, detect, track: Duration::ZERO, classify: busy - detect, total: wait + busy });
    }
    Ok(timing.spreads_ms())
}

fn print(common: &Common, config: &Config, findings: &Findings) -> Result<()> {
    let Findings { backend, fruit, latency_ms, warn_ms, limit_ms, travel_ms, views, .. } = findings;
    let overrides = if common.set.is_empty() { "" } else { ", with the --set options," };
    match &common.config {
        Some(path) => writeln!(stdout(), "The configuration in {}{overrides} is valid.\n", path.display())?,
        None => {
            writeln!(stdout(), "No --config was given, so no file was read: the defaults{overrides} were checked.\n")?
        }
    }
    writeln!(
        stdout(),
        "{backend} on {} frames with {fruit} red fruit, from exposure to verdict:",
        config.camera.size()
    )?;
    writeln!(stdout(), "  {:<10} {:>9} {:>9}", "", "median", "p99")?;
    for (stage, took) in latency_ms.named().into_iter().filter(|(stage, _)| *stage != "track") {
        writeln!(stdout(), "  {stage:<10} {:>6.1} ms {:>6.1} ms", took.p50, took.p99)?;
    }
    writeln!(stdout(), "\nThe budget warns at {warn_ms} ms, and faults at {limit_ms} ms.")?;
    writeln!(
        stdout(),
        "At {} mm/s, the travel to the nearest nozzle leaves {travel_ms:.0} ms.",
        config.belt.speed_mm_s
    )?;
    writeln!(stdout(), "Each fruit is seen about {views:.0} times.\n")?;
    writeln!(
        stdout(),
        "{}",
        if findings.ok {
            "This machine can sort this line in time."
        } else {
            "This line cannot be sorted as it is set up."
        }
    )?;
    Ok(())
}
