//! `culler fire`: one pulse by hand.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Common, UsageError};
use crate::config::{Config, Nozzle, from_ms};
use crate::control::Client;
use crate::{actuator, service, washdown};

#[derive(clap::Args)]
pub struct Args {
    /// The valve's output, counted from 1; it may be left out where there is one
    output: Option<u8>,
    /// The pulse's length [default: that valve's pulse_ms]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..=5000))]
    ms: Option<u32>,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = service::standing_config(&common.source())?;
    let (_, Nozzle { output, pulse_ms, .. }) = choose_nozzle(&config, args.output)?;
    let length_ms = args.ms.map_or(pulse_ms, f64::from);
    let length = from_ms(length_ms);
    refuse_in_washdown(&config)?;
    let daemon = Client::connect(&config)?;
    match &daemon {
        Some(daemon) => daemon.fire(output, length)?,
        None => actuator::fire_once(&common.config()?, output, length)?,
    }
    if common.json {
        writeln!(stdout(), "{}", json!({"output": output, "ms": length_ms, "through_daemon": daemon.is_some()}))?;
    } else {
        let way = if daemon.is_some() { ", through the running daemon" } else { "" };
        writeln!(stdout(), "Fired output {output} for {length_ms} ms{way}.")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The valve on that output, and its place among [`Config::nozzles`].
pub(super) fn choose_nozzle(config: &Config, output: Option<u8>) -> Result<(usize, Nozzle)> {
    let no_board = "actuator.protocol is \"none\", so nothing can fire: name the board in the --config file";
    ensure!(!config.actuator.is_dry_run(), UsageError(no_board.into()));
    let outputs: Vec<_> = config.valve_outputs().map(|output| output.to_string()).collect();
    let is_meant = |nozzle: &Nozzle| output.map_or(outputs.len() == 1, |output| nozzle.output == output);
    let chosen = config.nozzles().enumerate().find(|(_, nozzle)| is_meant(nozzle));
    Ok(chosen.ok_or_else(|| UsageError(format!("name the output of a lane or an exit: {}", outputs.join(", "))))?)
}

pub(super) fn refuse_in_washdown(config: &Config) -> Result<()> {
    ensure!(!washdown::is_on(config), "the line is in wash-down: when hands are clear, run `culler washdown off`");
    Ok(())
}
