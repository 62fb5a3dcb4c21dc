//! `culler off`: what systemd runs after any exit, as a board holds its outputs when the daemon is killed.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::Common;
use crate::config::Config;
use crate::control::Client;
use crate::{actuator, service};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(common: &Common, _: Args) -> Result<ExitCode> {
    let (mut ports, mut outcome) = (Vec::new(), Ok(ExitCode::SUCCESS));
    for board in boards(common)?.iter().filter(|board| !board.actuator.is_dry_run()) {
        match actuator::switch_all_off(board) {
            Ok(()) => ports.extend(board.actuator.port.iter().map(|port| port.display().to_string())),
            Err(cause) => outcome = outcome.and(Err(cause.context("an output may still be on"))),
        }
    }
    ports.dedup();
    if common.json {
        writeln!(stdout(), "{}", serde_json::json!({"switched_off": ports}))?;
    } else if !ports.is_empty() {
        writeln!(stdout(), "The outputs on {} are off.", ports.join(" and "))?;
    } else if outcome.is_ok() {
        writeln!(stdout(), "No board is in use, so there is nothing to switch off.")?;
    }
    outcome
}

/// The boards that the last daemon used. A person may also mean the one that the file names now.
fn boards(common: &Common) -> Result<Vec<Config>> {
    let source = common.source();
    let is_after_exit = std::env::var_os("SERVICE_RESULT").is_some();
    match (service::boards_last_used(&source), service::standing_config(&source)) {
        (Some(used), _) if is_after_exit => Ok(used),
        (Some(used), Err(_)) => Ok(used),
        (used, standing) => {
            let (mut boards, standing) = (used.unwrap_or_default(), standing?);
            let is_running = matches!(Client::connect(&standing), Ok(Some(_)));
            ensure!(!is_running, "the daemon is running, and has the board: stop it, or use `culler washdown on`");
            if !boards.contains(&standing) {
                boards.push(standing);
            }
            Ok(boards)
        }
    }
}
