//! `culler run`: the daemon.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use log::{error, info};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Common;
use crate::config::Protocol;
use crate::service::Service;

/// The outputs are off long before this. Only a log that blocks can keep the process from ending by then.
const LAST_RESORT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Sorts and counts, but opens no port and fires nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let mut stops = Signals::new([SIGTERM, SIGINT, SIGQUIT])?;
    let mut reloads = Signals::new([SIGHUP])?;
    let mut source = common.source();
    if args.dry_run {
        source.adapt = Some(std::sync::Arc::new(|config| config.actuator.protocol = Protocol::None));
    }
    let service = Service::new(source)?;

    // A thread each, so that a reload from a stalled disk cannot hold up a stop.
    let handle = service.daemon.handle();
    thread::spawn(move || {
        stops.forever().next();
        handle.stop();
        thread::sleep(LAST_RESORT);
        signal_hook::low_level::exit(1);
    });
    let station = service.station.clone();
    thread::spawn(move || {
        for _ in reloads.forever() {
            if let Err(cause) = station.reload() {
                error!("reload refused, the old settings stay: {cause:#}");
            }
        }
    });

    let status = service.run()?;
    info!("stopped");
    if common.json {
        writeln!(stdout(), "{}", serde_json::to_string(&status)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
