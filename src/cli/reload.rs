//! `culler reload`.

use std::process::ExitCode;

use anyhow::Result;

use super::Common;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Common, _: Args) -> Result<ExitCode> {
    anyhow::bail!("not built")
}
