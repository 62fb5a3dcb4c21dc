//! `culler demo`: the real daemon on a virtual conveyor.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use log::LevelFilter;
use serde::Serialize;

use super::{Common, progress};
use crate::config::{Config, LaneConfig, Source};
use crate::daemon::Status;
use crate::line::Picture;
use crate::sim::conveyor::{Bins, Conveyor, Plan, crop};
use crate::sim::draw::Dice;

const DRAWN_FRUIT: u32 = 80;
const PHOTOGRAPHED_FRUIT: u32 = 240;
const LANES: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Puts the photographs in DIR/cracked and DIR/intact on the belt, instead of drawn fruit
    #[arg(long, value_name = "DIR")]
    fruit: Option<PathBuf>,
    /// How many fruit; photographs are used again if there are too few [default: 80, or 240 with --fruit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: Option<u32>,
    /// Another number gives other fruit in other places
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    bins: Bins,
    warn_ms: f64,
    limit_ms: f64,
    daemon: Status,
    note: &'static str,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    if log::max_level() == LevelFilter::Info {
        log::set_max_level(LevelFilter::Warn);
    }
    let source = Source { adapt: Some(Arc::new(divide_lone_lane)), ..common.source() };
    let config = source.load()?;
    let dice = &mut Dice::new(args.seed, 0);
    let count = args.count.unwrap_or(if args.fruit.is_some() { PHOTOGRAPHED_FRUIT } else { DRAWN_FRUIT }) as usize;
    let (specimens, note) = match &args.fruit {
        None => (
            crop::drawn(count.min(DRAWN_FRUIT as usize), dice),
            "The fruit is drawn, so this shows the machinery and is no measure of accuracy.",
        ),
        Some(folder) => {
            let photos = crop::choose_photos(folder, count, dice)?;
            let bar = progress(photos.len(), "cutting out fruit");
            let note = "The photographs are cut out and do not turn, so this is no measure of accuracy on a line.";
            (crop::photographed(&photos, count, &config, || bar.inc(1))?, note)
        }
    };
    let conveyor = Conveyor::new(source, specimens, &Plan { count, seed: args.seed })?;
    if let Some(address) = conveyor.service.console_address() {
        eprintln!("The console is at http://{address}/");
    }
    if !common.json {
        writeln!(stdout(), "Sorting {count} fruit on a virtual belt at {} mm/s...", config.belt.speed_mm_s)?;
    }
    let bar = progress(count, "sorting");
    let (bins, daemon) = conveyor.run(|landed| bar.set_position(landed as u64))?;
    drop(bar);
    let outcome = Outcome { bins, warn_ms: config.budget.warn_ms, limit_ms: config.budget.limit_ms, daemon, note };
    if common.json {
        writeln!(stdout(), "{}", serde_json::to_string(&outcome)?)?;
    } else {
        print(&outcome)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Lanes that the user has laid out are kept.
fn divide_lone_lane(config: &mut Config) {
    if let [lone] = config.lanes[..]
        && lone.to_mm.is_infinite()
    {
        let width_mm = (Picture::new(config).width_mm() - lone.from_mm) / f64::from(LANES);
        let edge_mm = |lanes: u8| lone.from_mm + f64::from(lanes) * width_mm;
        config.lanes = (1..=LANES)
            .map(|output| LaneConfig { from_mm: edge_mm(output - 1), to_mm: edge_mm(output), output, ..lone })
            .collect();
    }
}

fn print(Outcome { bins, warn_ms, limit_ms, daemon, note }: &Outcome) -> Result<()> {
    let Bins { fruit, pass_bin: pass, reject_bin: reject, .. } = bins;
    writeln!(stdout(), "\nTruly      Pass bin  Reject bin")?;
    let rows = [
        ("cracked", pass.cracked, reject.cracked),
        ("intact", pass.intact, reject.intact),
        ("green", pass.green, reject.green),
    ];
    for (truth, passed, rejected) in rows.into_iter().filter(|row| row.1 + row.2 > 0) {
        writeln!(stdout(), "{truth:<10} {passed:>8}  {rejected:>10}")?;
    }
    writeln!(stdout(), "\nDaemon     {}", daemon.ledger)?;
    writeln!(
        stdout(),
        "Counted    {} of {fruit} exactly once, and {} where there was none",
        bins.counted_once,
        bins.phantoms
    )?;
    writeln!(
        stdout(),
        "Hit        {} of the {} judged cracked, and {} others; at worst {:.1} mm off centre",
        bins.judged_cracked_and_hit,
        bins.judged_cracked,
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
