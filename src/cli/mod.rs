//! The command line: one file a command.

mod bench;
mod calibrate;
mod check;
mod demo;
mod doctor;
mod engines;
mod enrol;
mod eval;
mod fire;
mod inspect;
mod logging;
mod lot;
mod manual;
mod off;
mod recipe;
mod reload;
mod report;
mod run;
mod status;
mod synth;
mod washdown;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::{Config, ConfigError, SERVICE_FILE, Source};

/// Finds cracked cherry tomatoes on a conveyor and fires a reject valve.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

/// The options that every command takes.
#[derive(Args)]
pub struct Common {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Filled by `parse`.
    #[arg(skip)]
    set: Vec<String>,
    /// Puts JSON alone on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

impl Common {
    pub fn config(&self) -> Result<Config> {
        Ok(self.source().load()?)
    }

    /// For a command that deals with a running line: with no `--config`, the installed service's.
    fn or_the_service(&self) -> Self {
        let installed = || Some(PathBuf::from(SERVICE_FILE)).filter(|file| file.exists());
        Self { config: self.config.clone().or_else(installed), set: self.set.clone(), json: self.json }
    }

    pub fn source(&self) -> Source {
        Source { file: self.config.clone(), overrides: self.set.clone(), ..Source::default() }
    }
}

#[derive(Subcommand)]
enum Command {
    /// Sorts a virtual conveyor with the real daemon, and scores the bins
    Demo(demo::Args),
    /// Sorts fruit: the daemon. SIGHUP reloads the configuration
    Run(run::Args),
    /// Shows the state and the counts of the running daemon
    Status(status::Args),
    /// Makes the running daemon read its file again, and says whether it was refused
    Reload(reload::Args),
    /// Starts, ends or lists lots
    Lot(lot::Args),
    /// Writes the counts of a lot as CSV or HTML
    Report(report::Args),
    /// Switches every output off, even if the configuration file is broken
    Off(off::Args),
    /// Writes the man page and the shell completions
    #[command(hide = true)]
    Manual(manual::Args),
    /// Judges photographs, or folders of them
    Inspect(inspect::Args),
    /// Teaches the classifier from a few photographs a class
    Enrol(enrol::Args),
    /// Measures the models on labelled photographs
    Eval(eval::Args),
    /// Times each stage of a 1280x720 frame with 8 red fruit
    Bench(bench::Args),
    /// Makes labelled training pictures: scenes for the detector, or crops for the classifier
    Synth(synth::Args),
    /// Validates the configuration, and measures this machine against the timing budget
    Check,
    /// Tries the engine, the camera and the board, and names the remedy for each fault
    Doctor,
    /// Measures a setting on the line, and writes it to the configuration file
    Calibrate(calibrate::Args),
    /// Fires one valve by hand
    Fire(fire::Args),
    /// Blocks all firing while the machine is cleaned
    Washdown(washdown::Args),
    /// Lists, switches and keeps named settings for a variety or a customer
    Recipe(recipe::Args),
    /// Builds and tests the TensorRT engines
    Engines(engines::Args),
}

/// A mistake in how a command was called. It exits with status 2.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// A bar on standard error, shown only on a terminal.
pub fn progress(steps: usize, doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left").expect("a valid template");
    ProgressBar::new(steps as u64)
        .with_style(style)
        .with_message(doing)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// Leaves the daemon's running commentary out of a command's own output, unless `RUST_LOG` asks for more.
fn quieten() {
    if log::max_level() == log::LevelFilter::Info {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// `--set` is declared at each level and gathered here. As a global option, those after the command's name would
/// silently replace those before it.
fn command() -> clap::Command {
    fn with_set(command: clap::Command) -> clap::Command {
        let set = Arg::new("set").long("set").value_name("SECTION.KEY=VALUE").action(ArgAction::Append);
        command.arg(set.help("Overrides one setting; may be repeated")).mut_subcommands(with_set)
    }
    with_set(Cli::command())
}

fn parse() -> Cli {
    let matches = command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    cli.common.set = levels.filter_map(|level| level.get_many::<String>("set")).flatten().cloned().collect();
    cli
}

pub fn main() -> ExitCode {
    logging::init();
    match run(parse()) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<UsageError>() || error.is::<ConfigError>() { 2 } else { 1 })
        }
    }
}

fn run(Cli { common, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(&common, args),
        Command::Run(args) => run::run(&common, args),
        Command::Status(args) => status::run(&common.or_the_service(), args),
        Command::Reload(args) => reload::run(&common.or_the_service(), args),
        Command::Lot(args) => lot::run(&common.or_the_service(), args),
        Command::Report(args) => report::run(&common.or_the_service(), args),
        Command::Off(args) => off::run(&common.or_the_service(), args),
        Command::Manual(args) => manual::run(&common, args),
        Command::Inspect(args) => inspect::run(&common, args),
        Command::Enrol(args) => enrol::run(&common, args),
        Command::Eval(args) => eval::run(&common, args),
        Command::Bench(args) => bench::run(&common, args),
        Command::Synth(args) => synth::run(&common, args),
        Command::Doctor => doctor::run(&common.or_the_service()),
        Command::Calibrate(args) => calibrate::run(&common.or_the_service(), args),
        Command::Fire(args) => fire::run(&common.or_the_service(), args),
        Command::Washdown(args) => washdown::run(&common.or_the_service(), args),
        Command::Recipe(args) => recipe::run(&common.or_the_service(), args),
        Command::Check => check::run(&common),
        Command::Engines(args) => engines::run(&common, args),
    }
}
