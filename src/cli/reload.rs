//! `culler reload`: what `systemctl reload` runs. Unlike SIGHUP, it hears the answer.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::Common;
use crate::control::Client;
use crate::service;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(common: &Common, _: Args) -> Result<ExitCode> {
    let source = common.source();
    let daemon = Client::require(&service::standing_config(&source)?)?;
    let outcome = daemon.reload();
    if outcome.is_err() {
        // A mistake in the file exits with status 2, as it does for every command.
        source.load().context("the old settings stay")?;
    }
    let keys = outcome.context("the old settings stay")?;
    if common.json {
        writeln!(stdout(), "{}", serde_json::json!({"needs_restart": keys}))?;
    } else if keys.is_empty() {
        writeln!(stdout(), "The new settings are in use.")?;
    } else {
        writeln!(stdout(), "The new settings are in use, but a restart is needed for {}.", keys.join(", "))?;
    }
    Ok(ExitCode::SUCCESS)
}
