//! `culler report`: the counts of a lot, as CSV or HTML.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::{Common, UsageError, progress};
use crate::config::Config;
use crate::control::Client;
use crate::records::{Reader, Report};
use crate::service::standing_config;

#[derive(clap::Args)]
pub struct Args {
    /// Every lot of this name. With none, the open lot, or else the last
    #[arg(value_name = "NAME", group = "lots")]
    name: Option<String>,
    /// The lot of this number in `culler lot list`
    #[arg(long, value_name = "N", group = "lots")]
    number: Option<i64>,
    /// Every lot, and the fruit that was sorted outside any
    #[arg(long, group = "lots")]
    all: bool,
    /// [default: by the ending of --out, or else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// A CSV line for each fruit, instead of the counts
    #[arg(long)]
    fruit: bool,
    /// The file to write, instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    #[value(alias = "htm")]
    Html,
    Json,
}

/// Up to this moment if a daemon runs, and as it left them if none does.
pub(super) fn open_records(config: &Config) -> Result<Reader> {
    let folder = config.records.dir.as_deref();
    let folder = folder.ok_or_else(|| UsageError("give the --config of the line whose records you want".into()))?;
    if let Err(cause) = Client::connect(config).and_then(|daemon| daemon.map_or(Ok(()), |daemon| daemon.flush())) {
        log::warn!("the newest fruit may be missing: {cause:#}");
    }
    Reader::open(folder)
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let format = format(common, &args)?;
    let records = open_records(&standing_config(&common.source())?)?;
    let report = records.report(&choose(&records, &args)?)?;
    let write = |out: &mut dyn Write| -> Result<()> {
        match format {
            Format::Csv if args.fruit => return write_fruit(&records, &report, out),
            Format::Csv => out.write_all(report.csv().as_bytes())?,
            Format::Html => out.write_all(report.html().as_bytes())?,
            Format::Json => writeln!(out, "{}", serde_json::to_string(&report)?)?,
        }
        Ok(out.flush()?)
    };
    let is_pipe_closed = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match &args.out {
        Some(path) => (File::create(path).map_err(Into::into).and_then(|mut file| write(&mut file)))
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => {
            write(&mut io::stdout().lock()).or_else(|error| if is_pipe_closed(&error) { Ok(()) } else { Err(error) })?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn format(common: &Common, args: &Args) -> Result<Format, UsageError> {
    let named = |path: &Path| clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok();
    let asked = args.format.or(common.json.then_some(Format::Json));
    let format = asked.or_else(|| named(args.out.as_deref()?)).unwrap_or(Format::Csv);
    let refusal = match &args.out {
        _ if common.json && format != Format::Json => "--json and --format disagree: give one of them".into(),
        _ if args.fruit && format != Format::Csv => "--fruit is written as CSV only".into(),
        Some(out) if out.is_file() && named(out).is_none() => {
            format!("{} is there already: give --out a name that ends in .csv, .html or .json", out.display())
        }
        _ => return Ok(format),
    };
    Err(UsageError(refusal))
}

fn choose(records: &Reader, args: &Args) -> Result<Vec<i64>> {
    if let Some(name) = &args.name {
        let numbers = records.numbers_of(name.trim())?;
        ensure!(!numbers.is_empty(), "no lot is named {name:?}: see `culler lot list`, and --number for a number");
        return Ok(numbers);
    }
    let lots = records.lots(if args.all { usize::MAX } else { 2 })?;
    let numbers: Vec<i64> = match args.number {
        Some(number) => vec![number],
        None if args.all => lots.iter().rev().map(|lot| lot.number).collect(),
        // After `culler lot end`, the lot that was ended is wanted, and not the stragglers since.
        None => lots.iter().find(|lot| lot.name.is_some()).or(lots.first()).map(|lot| lot.number).into_iter().collect(),
    };
    ensure!(!numbers.is_empty(), "there is nothing to report yet: no fruit has been sorted, and no lot started");
    Ok(numbers)
}

fn write_fruit(records: &Reader, report: &Report, out: &mut dyn Write) -> Result<()> {
    let listed: i64 = report.lots.iter().flat_map(|lot| &lot.tallies).map(|tally| tally.listed).sum();
    let bar = progress(listed as usize, "Writing");
    records.write_fruit(report, out, |rows| bar.inc(rows))?;
    drop(bar);
    for lot in &report.lots {
        lot.gaps().iter().for_each(|gap| log::warn!("lot number {}: {gap}", lot.lot.number));
    }
    Ok(())
}
