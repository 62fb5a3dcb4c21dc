//! `culler engines`: builds and tests the TensorRT engines.

#[cfg(feature = "tensorrt")]
mod build;
#[cfg(feature = "tensorrt")]
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::Common;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Builds, tests and caches an FP16 engine for each network, unless a sound one is there
    Build {
        /// Writes the engines into this folder too, to be used as prebuilt engines
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Builds for another GPU, such as 86, and needs none here (TensorRT-RTX only)
        #[arg(long, value_name = "NUMBER", requires = "out", value_parser = clap::value_parser!(u16).range(1..))]
        compute_capability: Option<u16>,
    },
    /// Stores a prebuilt engine's answers beside it, so that it can be self-tested without its ONNX file
    Record,
    /// Compares the GPU with the CPU, then runs it for a long time and watches its memory
    Verify {
        /// Photos or folders to compare on, besides drawn pictures
        photos: Vec<PathBuf>,
        /// The length of the long run
        #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
        frames: u32,
    },
}

#[cfg(feature = "tensorrt")]
pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let config = common.config()?;
    match args.action {
        Action::Build { out: None, .. } => build::cache(&config, common.json),
        Action::Build { out: Some(folder), compute_capability } => {
            build::export(&config, compute_capability, &folder, common.json)
        }
        Action::Record => build::record(&config, common.json),
        Action::Verify { photos, frames } => verify::run(config, &photos, frames as usize, common.json),
    }
}

#[cfg(not(feature = "tensorrt"))]
pub fn run(common: &Common, _: Args) -> Result<ExitCode> {
    common.config()?;
    anyhow::bail!(crate::engine::tensorrt::ABSENT)
}
