//! `culler doctor`: tries each part of the line, and names the remedy for each that fails. It fires nothing.

use std::io::{Write, stdout};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustix::fs::{Access, StatVfsMountFlags};
use serde::Serialize;
use serde_json::json;

use super::{Common, quieten};
use crate::actuator::{self, Inputs};
use crate::commission::film::Film;
use crate::commission::{exposure, usb};
use crate::config::{Config, Protocol};
use crate::control::Client;
use crate::daemon;
use crate::service::picture::{self, Exposure};
use crate::service::standing_config;

const FILMING: Duration = Duration::from_secs(2);
/// Of the configured frame rate.
const SLOW_SHARE: f64 = 0.8;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    part: String,
    outcome: Outcome,
    text: String,
}

/// Prints each finding as it is made, as some take seconds.
struct Findings {
    list: Vec<Finding>,
    is_printed: bool,
}

impl Findings {
    fn add(&mut self, part: &str, outcome: Outcome, text: String) {
        if self.is_printed {
            let label = ["ok", "warning", "FAULT"][outcome as usize];
            let _ = writeln!(stdout(), "{label:<8} {part:<9} {text}");
        }
        self.list.push(Finding { part: part.into(), outcome, text });
    }

    /// A trial gives what it found, and may add warnings.
    fn trial(&mut self, part: &str, trial: impl FnOnce(&mut Vec<String>) -> Result<String>) {
        let mut warnings = Vec::new();
        match trial(&mut warnings) {
            Ok(text) => self.add(part, Outcome::Ok, text),
            Err(cause) => self.add(part, Outcome::Fault, format!("{cause:#}")),
        }
        warnings.into_iter().for_each(|warning| self.add(part, Outcome::Warning, warning));
    }
}

pub fn run(common: &Common) -> Result<ExitCode> {
    quieten();
    let config = common.config()?;
    let mut findings = Findings { list: Vec::new(), is_printed: !common.json };
    match &common.config {
        Some(file) => findings.add("config", Outcome::Ok, format!("{} is valid", file.display())),
        None => findings.add("config", Outcome::Warning, "no --config was given, so the defaults are tried".into()),
    }
    match Client::connect(&standing_config(&common.source())?)
        .and_then(|daemon| daemon.map(|daemon| daemon.status()).transpose())
    {
        Ok(Some(status)) => relay(&status, &mut findings),
        Ok(None) => {
            findings.trial("engine", |_| Ok(format!("{} passed its self-test", daemon::open_warm(&config)?.backend())));
            findings.trial("camera", |warnings| try_camera(&config, warnings));
            findings.trial("actuator", |warnings| try_board(&config, warnings));
            if let Some(folder) = &config.records.dir {
                findings.trial("records", |_| try_folder(folder));
            }
        }
        Err(cause) => findings.add("daemon", Outcome::Fault, format!("{cause:#}")),
    }
    let ok = findings.list.iter().all(|finding| finding.outcome != Outcome::Fault);
    if common.json {
        writeln!(stdout(), "{}", json!({"ok": ok, "findings": findings.list}))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A running daemon has the camera and the port, and knows best how they are.
fn relay(status: &serde_json::Value, findings: &mut Findings) {
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    findings.add("daemon", Outcome::Ok, "it is running, so what follows is its own word".into());
    let concerns = status["concerns"].as_array().map_or(&[][..], Vec::as_slice);
    for concern in concerns {
        let outcome = if concern["state"] == "fault" { Outcome::Fault } else { Outcome::Warning };
        findings.add(&text(&concern["part"]), outcome, text(&concern["cause"]));
    }
    if concerns.is_empty() {
        findings.add("line", Outcome::Ok, "camera, engine and actuator are sorting".into());
    }
}

fn try_camera(config: &Config, warnings: &mut Vec<String>) -> Result<String> {
    let film = Film::shoot(&config.camera, FILMING)?;
    let (frame, wanted_fps) = (film.capture.frame(), config.camera.fps);
    match picture::exposure(&frame) {
        Some(Exposure::Dark) => bail!("the picture is black: take the cap off, and switch the light on"),
        Some(Exposure::BlownOut) => bail!("the picture is white: run `culler calibrate camera`, or dim the light"),
        None => {}
    }
    let fps = film.fps.unwrap_or_default();
    if fps < SLOW_SHARE * wanted_fps {
        let remedy = "lock a short exposure, use a USB 3 port, or try camera.format = \"mjpeg\"";
        warnings.push(format!("{fps:.0} frames a second came, not the {wanted_fps} of camera.fps: {remedy}"));
    }
    if film.dropped > 0 {
        warnings.push(format!("{} frames were corrupt: try a shorter cable, or another USB port", film.dropped));
    }
    warnings.extend(exposure::blur_warning(config));
    Ok(format!("{} at {fps:.0} frames a second; focus number {:.0}", frame.size(), picture::focus(&frame)))
}

fn try_board(config: &Config, warnings: &mut Vec<String>) -> Result<String> {
    let Some(port) = config.actuator.port.as_ref().filter(|_| config.actuator.protocol != Protocol::None) else {
        warnings.push("nothing will fire until actuator.protocol names a board".into());
        return Ok("a dry run needs no port".into());
    };
    ensure!(port.exists(), "{} is not there: {}", port.display(), usb::explain_missing_port(Path::new("/")));
    let objections = actuator::objections(config);
    ensure!(objections.is_empty(), "{}", objections.join("; "));
    let probe = actuator::probe(config)?;
    warnings.extend(probe.blocked.map(|block| block.to_string()).into_iter().chain(probe.warnings));
    if !probe.has_answered {
        return Ok(format!("{} opens. This kind of board never answers: try it with `culler fire`", port.display()));
    }
    let Inputs { run_enable, air_pressure, belt_running } = probe.inputs;
    let inputs = [("run-enable", run_enable), ("air pressure", air_pressure), ("belt running", belt_running)];
    let levels = inputs
        .into_iter()
        .filter_map(|(name, level)| Some(format!("; {name} is {}", if level? { "high" } else { "low" })));
    let count = probe.encoder_count.map(|count| format!("; the encoder is at {count}"));
    Ok(format!("the board on {} answers{}", port.display(), String::from_iter(levels.chain(count))))
}

/// It makes nothing: a folder made by root would lock the service out.
fn try_folder(folder: &Path) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    let (disk, found) = (rustix::fs::statvfs(nearest)?, nearest.metadata()?);
    // A service's folder is for its own user to write in, not for whoever asks.
    let is_a_services = nearest == folder && found.uid() != 0 && found.mode() & 0o200 != 0;
    let is_allowed = is_a_services || rustix::fs::access(nearest, Access::WRITE_OK).is_ok();
    ensure!(
        found.is_dir() && is_allowed && !disk.f_flag.contains(StatVfsMountFlags::RDONLY),
        "cannot write in {}: mend its permissions, or set records.dir",
        nearest.display()
    );
    let free = indicatif::DecimalBytes(disk.f_bavail * disk.f_frsize);
    ensure!(free.0 > 50_000_000, "the disk that holds {} has only {free} free: make room", folder.display());
    Ok(format!("{} can be written, with {free} free", folder.display()))
}
