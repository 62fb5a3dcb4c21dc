//! `culler run`: the daemon.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use log::{error, info};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Common, logging};
use crate::config::Config;
use crate::daemon::Handle;
use crate::service::{Service, systemd};

/// The outputs are off long before this. Only an output stream that blocks can keep the process from ending by then.
const LAST_RESORT: Duration = Duration::from_secs(9);

#[derive(clap::Args)]
pub struct Args {
    /// Sorts and counts, but fires nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(common: &Common, args: Args) -> Result<ExitCode> {
    let mut stops = Signals::new([SIGTERM, SIGINT, SIGQUIT])?;
    let mut reloads = Signals::new([SIGHUP])?;
    let _backlog = logging::become_daemon();
    let mut source = common.source();
    if args.dry_run {
        source.adapt = Some(Arc::new(Config::make_dry_run));
    }
    let service = Service::new(source)?;
    let has_panicked = stop_on_panic(service.daemon.handle());
    systemd::notify(service.daemon.handle());

    // A thread each, so that a reload from a stalled disk cannot hold up a stop.
    let handle = service.daemon.handle();
    thread::spawn(move || {
        stops.forever().next();
        handle.stop();
        thread::sleep(LAST_RESORT);
        signal_hook::low_level::exit(1);
    });
    let station = service.station.clone();
    thread::spawn(move || reloads.forever().for_each(|_| drop(station.reload())));

    let status = service.run()?;
    ensure!(!has_panicked.load(Ordering::Acquire), "a thread panicked");
    info!("stopped");
    if common.json {
        writeln!(stdout(), "{}", serde_json::to_string(&status)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A daemon that had lost its records or its console would otherwise run on without them for the season.
fn stop_on_panic(daemon: Handle) -> Arc<AtomicBool> {
    let has_panicked = Arc::new(AtomicBool::new(false));
    let flag = has_panicked.clone();
    std::panic::set_hook(Box::new(move |panic| {
        flag.store(true, Ordering::Release);
        daemon.stop();
        error!("the {} thread {panic}", thread::current().name().unwrap_or("unnamed"));
    }));
    has_panicked
}
