//! `culler demo`: the real daemon on a virtual conveyor.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Common, UsageError, progress, quieten};
use crate::config::{Config, ExitConfig, LaneConfig, MAX_LANES, MAX_OUTPUTS, PASS, Protocol, Source, SpeedSource};
use crate::daemon::Status;
use crate::line::Picture;
use crate::sim::conveyor::{Bin, Bins, Conveyor, Plan, crop};
use crate::sim::draw::Dice;

const DRAWN_FRUIT: usize = 80;
/// How many are different.
const DRAWN_SPECIMENS: usize = 40;
const PHOTOGRAPHED_FRUIT: usize = 240;
const LANES: usize = 3;
/// What `--exits` sets.
const THREE_EXITS: [&str; 12] = [
    "exit.1.name=small",
    "exit.1.lane=1",
    "exit.1.nozzle_mm=580",
    "exit.1.output=63",
    "exit.2.name=unripe",
    "exit.2.lane=1",
    "exit.2.nozzle_mm=660",
    "exit.2.output=64",
    "rule.1.class=green",
    "rule.1.to=unripe",
    "rule.2.max_mm=26",
    "rule.2.to=small",
];

#[derive(clap::Args)]
pub struct Args {
    /// Puts the photographs in DIR/cracked and DIR/intact on the belt, instead of drawn fruit
    #[arg(long, value_name = "DIR")]
    fruit: Option<PathBuf>,
    /// How many fruit; photographs are used again if there are too few [default: 80, or 240 with --fruit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Keeps fruit coming for this long. Ctrl-C ends it sooner
    #[arg(long, value_name = "M", value_parser = positive)]
    minutes: Option<f64>,
    /// Divides the picture into this many lanes, each like the first [default: 3, or those of the configuration]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_LANES as i64))]
    lanes: Option<u8>,
    /// Fruit a second in each lane [default: scattered, about 3]
    #[arg(long, value_name = "N", value_parser = positive)]
    rate: Option<f64>,
    /// The belt's speed [default: belt.speed_mm_s]
    #[arg(long, value_name = "MM_S", value_parser = positive)]
    speed: Option<f64>,
    /// Slows the belt to half its speed and back, now and then
    #[arg(long)]
    ramp: bool,
    /// Stops the belt for two seconds, now and then
    #[arg(long)]
    stop: bool,
    /// The virtual board [default: lcus, or pulse with an encoder]
    #[arg(long)]
    protocol: Option<Protocol>,
    /// Follows the belt by an encoder
    #[arg(long)]
    encoder: bool,
    /// Sorts to three exits: reject, small and unripe
    #[arg(long)]
    exits: bool,
    /// Another number gives other fruit in other places
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.001..=1e6).contains(number)).ok_or("give a number from 0.001 to 1000000")
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    bins: Bins,
    bins_match_ledger: bool,
    warn_ms: f64,
    limit_ms: f64,
    daemon: Status,
    note: &'static str,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    quieten();
    let source = source(common, &args)?;
    let config = source.load()?;
    let plan = plan(&args, &config)?;
    let dice = &mut Dice::new(args.seed, 0);
    let (specimens, note) = match &args.fruit {
        None => {
            let note = "The fruit is drawn, so this shows the machinery and is no measure of accuracy.";
            (crop::drawn(plan.count.min(DRAWN_SPECIMENS), dice), note)
        }
        Some(folder) => {
            let photos = crop::choose_photos(folder, plan.count.min(2 * PHOTOGRAPHED_FRUIT), dice)?;
            let bar = progress(photos.len(), "cutting out fruit");
            let note = "The photographs are cut out and do not turn, so this is no measure of accuracy on a line.";
            (crop::photographed(&photos, &config, || bar.inc(1))?, note)
        }
    };
    let mut stops = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let conveyor = Conveyor::new(source, specimens, &plan)?;
    let daemon = conveyor.service.daemon.handle();
    thread::spawn(move || stops.forever().for_each(|_| daemon.stop()));
    if let Some(address) = conveyor.service.console_address() {
        eprintln!("The console is at http://{address}/");
    }
    if !common.json {
        let amount = args.minutes.map_or(format!("{} fruit", plan.count), |minutes| format!("for {minutes} minutes"));
        writeln!(stdout(), "Sorting {amount} on a virtual belt at {} mm/s...", config.belt.speed_mm_s)?;
    }
    let (bar, begun) =
        (progress(plan.time.map_or(plan.count, |time| time.as_secs() as usize), "sorting"), Instant::now());
    let (bins, daemon) =
        conveyor.run(|landed| bar.set_position(plan.time.map_or(landed as u64, |_| begun.elapsed().as_secs())))?;
    drop(bar);
    let (bins_match_ledger, budget) = (bins.match_ledger(&daemon.ledger), config.budget);
    let outcome = Outcome { bins, bins_match_ledger, warn_ms: budget.warn_ms, limit_ms: budget.limit_ms, daemon, note };
    if common.json {
        writeln!(stdout(), "{}", serde_json::to_string(&outcome)?)?;
    } else {
        print(&outcome)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The user's settings, with those that the options stand for.
fn source(common: &Common, args: &Args) -> Result<Source> {
    let (mut source, own) = (common.source(), common.config()?);
    source.overrides.extend(args.speed.map(|speed_mm_s| format!("belt.speed_mm_s={speed_mm_s}")));
    if args.encoder {
        let mm_per_count = own.encoder.mm_per_count.unwrap_or(0.2);
        source.overrides.extend(["belt.speed=encoder".into(), format!("encoder.mm_per_count={mm_per_count}")]);
    }
    if args.exits {
        let is_plain = own.lanes.len() == 1 && own.exits.is_empty() && own.rules.is_empty();
        let remedy =
            "--exits lays out lanes, exits and rules of its own: leave it out to see those of the configuration";
        ensure!(is_plain, UsageError(remedy.into()));
        source.overrides.extend(THREE_EXITS.map(String::from));
    }
    // Lanes that the user has laid out are kept.
    let is_whole = matches!(own.lanes[..], [lone] if lone.to_mm.is_infinite());
    if let Some(lanes) = args.lanes.map(usize::from).or(is_whole.then_some(LANES)) {
        let valves = lanes * source.load()?.nozzles().filter(|nozzle| nozzle.lane == 0).count();
        ensure!(
            valves <= MAX_OUTPUTS,
            UsageError(format!("{valves} valves are over a board's {MAX_OUTPUTS}: lower --lanes"))
        );
        source.adapt = Some(Arc::new(move |config| divide(config, lanes)));
    }
    Ok(source)
}

/// Lays out lanes that are each like the first, with its exits.
fn divide(config: &mut Config, lanes: usize) {
    let (first, across_mm) = (config.lanes[0], Picture::new(config).across_mm());
    let from_mm = first.from_mm.max(across_mm.start);
    let edge_mm = |lane: usize| from_mm + (across_mm.end - from_mm) * lane as f64 / lanes as f64;
    let lane =
        |lane: usize| LaneConfig { from_mm: edge_mm(lane - 1), to_mm: edge_mm(lane), output: lane as u8, ..first };
    config.lanes = (1..=lanes).map(lane).collect();
    for exit in std::mem::take(&mut config.exits).iter().filter(|exit| exit.lane.unwrap_or(1) == 1) {
        for lane in 1..=lanes {
            let output = (lanes + config.exits.len() + 1) as u8;
            config.exits.push(ExitConfig { lane: Some(lane), output, ..*exit });
        }
    }
}

fn plan(args: &Args, config: &Config) -> Result<Plan> {
    let usual_protocol = if config.belt.speed == SpeedSource::Encoder { Protocol::Pulse } else { Protocol::Lcus };
    let protocol = args.protocol.unwrap_or(usual_protocol);
    let remedy = "the demo fills its bins by what a board hears: give --protocol lcus, modbus or pulse";
    ensure!(protocol != Protocol::None, UsageError(remedy.into()));
    let usual_count = match args.minutes {
        Some(_) => usize::MAX,
        None if args.fruit.is_some() => PHOTOGRAPHED_FRUIT,
        None => DRAWN_FRUIT,
    };
    Ok(Plan {
        count: args.count.map_or(usual_count, |count| count as usize),
        time: args.minutes.map(|minutes| Duration::from_secs_f64(60.0 * minutes)),
        rate: args.rate,
        ramps: args.ramp,
        stops: args.stop,
        protocol,
        seed: args.seed,
    })
}

fn print(Outcome { bins, bins_match_ledger, warn_ms, limit_ms, daemon, note }: &Outcome) -> Result<()> {
    let fruit = bins.fruit;
    writeln!(stdout(), "\nBin         Truly cracked   intact    green")?;
    for (name, Bin { cracked, intact, green }) in [(PASS, &bins.pass_bin)].into_iter().chain(bins.by_exit()) {
        writeln!(stdout(), "{name:<16} {cracked:>8} {intact:>8} {green:>8}")?;
    }
    writeln!(stdout(), "\nDaemon     {}", daemon.ledger)?;
    writeln!(stdout(), "Bins       {} the daemon's counts", if *bins_match_ledger { "match" } else { "differ from" })?;
    writeln!(
        stdout(),
        "Counted    {} of {fruit} exactly once, and {} where there was none",
        bins.counted_once,
        bins.phantoms
    )?;
    writeln!(
        stdout(),
        "Hit        {} of the {} meant for an exit, and {} others; at worst {:.1} mm off centre",
        bins.bound_and_hit,
        bins.bound,
        bins.others_hit,
        bins.worst_aim_mm
    )?;
    let (total, frames) = (daemon.latency_ms.total, daemon.frames);
    writeln!(
        stdout(),
        "Latency    {:.0} ms from exposure to verdict, {:.0} ms at p99; the budget warns at {warn_ms} and faults at {limit_ms}",
        total.p50,
        total.p99
    )?;
    if let Some(backend) = daemon.backend {
        let seen = frames.captured - frames.skipped;
        writeln!(
            stdout(),
            "Engine     {backend}, which looked at {seen} of {} frames; {} were over budget",
            frames.captured,
            frames.over_budget
        )?;
    }
    writeln!(stdout(), "\n{note}")?;
    Ok(())
}
