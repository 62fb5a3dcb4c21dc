//! `culler recipe`: lists, switches and keeps named settings.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::config::Source;
use crate::control::Client;
use crate::service::standing_config;

#[derive(clap::Args)]
pub struct Args {
    /// Left out, the recipes are listed
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Switches to a recipe, in the file and in the running daemon
    Use { name: String },
    /// Goes back to the settings outside any recipe
    Off,
    /// Keeps the settings that are in use as a new recipe, and switches to it
    Save { name: String },
    /// Deletes a recipe that is not in use
    Remove { name: String },
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let source = common.source();
    if let Some(action) = args.action {
        let daemon = Client::connect(&standing_config(&source)?)?;
        let edit = |source: &Source| match action {
            Action::Use { name } => source.use_recipe(Some(&name)),
            Action::Off => source.use_recipe(None),
            Action::Save { name } => source.save_recipe(&name),
            Action::Remove { name } => source.remove_recipe(&name),
        };
        source.apply(edit, || daemon.map(|daemon| daemon.reload()).transpose())?;
    }
    let config = source.load()?;
    if common.json {
        writeln!(stdout(), "{}", json!({"recipe": config.recipe, "recipes": config.recipes}))?;
        return Ok(ExitCode::SUCCESS);
    }
    for name in config.recipes.iter().map(Some).chain([None]) {
        let mark = if name == config.recipe.as_ref() { '*' } else { ' ' };
        writeln!(stdout(), "{mark} {}", name.map_or("(no recipe)", String::as_str))?;
    }
    Ok(ExitCode::SUCCESS)
}
