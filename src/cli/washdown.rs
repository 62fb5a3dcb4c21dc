//! `culler washdown`: blocks all firing while the machine is cleaned.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::control::Client;
use crate::{service, washdown};

#[derive(clap::Args)]
pub struct Args {
    /// Left out, it only tells which it is
    #[arg(value_parser = ["on", "off"], ignore_case = true)]
    mode: Option<String>,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = service::standing_config(&common.source())?;
    if let Some(on) = args.mode.map(|mode| mode.eq_ignore_ascii_case("on")) {
        if Client::connect(&config)?.is_none() {
            washdown::set(&config, on)?;
        }
        // Looked for again, as one that has just started may have missed the file.
        match Client::connect(&config)? {
            Some(daemon) => daemon.set_washdown(on)?,
            None => eprintln!("warning: this holds from the next start, as {}", Client::absence(&config)),
        }
    }
    let on = washdown::is_on(&config);
    let text = match on {
        _ if common.json => &json!({"washdown": on}).to_string(),
        true => "Wash-down is on: no valve fires, even after a restart, until `culler washdown off`.",
        false => "Wash-down is off: valves may fire.",
    };
    writeln!(stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}
