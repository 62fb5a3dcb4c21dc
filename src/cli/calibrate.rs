//! `culler calibrate`: measures a setting on the line, and writes it to the configuration file.

use std::collections::BTreeMap;
use std::io::{Write, stderr, stdin, stdout};
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Common, UsageError, fire, progress, quieten};
use crate::commission::nozzle::{Operator, Sweep};
use crate::commission::{exposure, scale};
use crate::config::Config;
use crate::control::Client;
use crate::service::standing_config;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Locks the exposure and the white balance. Put some fruit under the camera first
    Camera,
    /// Finds belt.mm_per_px. Lay one ball, of about a fruit's size, on the standing belt in mid-picture
    Scale {
        /// The ball's diameter; a table-tennis ball has 40
        #[arg(long, value_name = "MM")]
        size_mm: f64,
    },
    /// Finds a nozzle's distance and lag, by firing at fruit at two belt speeds and asking what was hit
    Nozzle {
        /// The nozzle's output; it may be left out where there is one
        output: Option<u8>,
    },
}

type Changes = BTreeMap<String, toml::Value>;

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    quieten();
    let config = common.config()?;
    let file = common.config.as_ref().ok_or(UsageError("give --config FILE, the file to write to".into()))?;
    let standing = standing_config(&common.source())?;
    fire::refuse_in_washdown(&standing)?;
    ensure!(
        Client::connect(&standing)?.is_none(),
        "the running daemon has the camera: stop it first, with `sudo systemctl stop culler`"
    );
    let changes = match args.step {
        Step::Camera => lock_camera(&config)?,
        Step::Scale { size_mm } => measure_scale(&config, size_mm)?,
        Step::Nozzle { output } => sweep(&config, output)?,
    };
    // Shown first, so that a file which cannot be written does not cost the measurement.
    let lines: Vec<_> = changes.iter().map(|(key, value)| format!("{key} = {value}")).collect();
    writeln!(stdout(), "{}", if common.json { serde_json::to_string(&changes)? } else { lines.join("\n") })?;
    common.source().edit(&Vec::from_iter(changes.iter().map(|(key, value)| (key.as_str(), value.clone()))))?;
    common.source().forget_undo();
    eprintln!("Written to {}.", file.display());
    Ok(ExitCode::SUCCESS)
}

fn lock_camera(config: &Config) -> Result<Changes> {
    let bar = progress(1, "trying exposures");
    bar.tick();
    let controls = exposure::lock(config)?;
    Ok(controls.into_iter().map(|(name, value)| (format!("camera.controls.{name}"), value.into())).collect())
}

fn measure_scale(config: &Config, size_mm: f64) -> Result<Changes> {
    ensure!((1.0..=500.0).contains(&size_mm), UsageError(format!("--size-mm must be from 1 to 500, not {size_mm}")));
    let diameter_px = scale::diameter_px(config)?;
    eprintln!("The ball is {diameter_px:.0} px across.");
    Ok([("belt.mm_per_px".into(), ((size_mm / diameter_px * 1e4).round() / 1e4).into())].into())
}

fn sweep(config: &Config, output: Option<u8>) -> Result<Changes> {
    let (index, nozzle) = fire::choose_nozzle(config, output)?;
    let mut stops = Signals::new([SIGTERM, SIGINT, SIGQUIT, SIGHUP])?;
    let sweep = Sweep::new(config, nozzle);
    let daemon = sweep.handle();
    thread::spawn(move || stops.forever().for_each(|_| daemon.stop()));
    let (nozzle_mm, lag_ms) = sweep.run(Terminal)?;
    let table = match index.checked_sub(config.lanes.len()) {
        None => format!("lane.{}", index + 1),
        Some(exit) => format!("exit.{}", exit + 1),
    };
    let whole = |value: f64| toml::Value::Integer(value as i64);
    Ok([(format!("{table}.nozzle_mm"), whole(nozzle_mm)), (format!("{table}.lag_ms"), whole(lag_ms))].into())
}

struct Terminal;

impl Terminal {
    fn ask(question: &str) -> Result<String> {
        writeln!(stderr(), "{question}")?;
        let answer = stdin().lines().next().context("no answer came, so nothing was changed")?;
        Ok(answer?.trim().to_lowercase())
    }
}

impl Operator for Terminal {
    fn tell(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(stderr(), "{text}")?)
    }

    fn request(&mut self, text: &str) -> Result<()> {
        Self::ask(&format!("{text} Then press Enter.")).map(drop)
    }

    fn saw_hit(&mut self) -> Result<Option<bool>> {
        loop {
            match Self::ask("Was it blown off? y, n, or r to repeat:")?.as_str() {
                "y" | "yes" => return Ok(Some(true)),
                "n" | "no" => return Ok(Some(false)),
                "r" | "repeat" => return Ok(None),
                _ => {}
            }
        }
    }
}
