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
use crate::camera;
use crate::daemon::Daemon;

/// The outputs are off long before this. Only a log that blocks can keep the process from ending by then.
const LAST_RESORT: Duration = Duration::from_secs(5);

pub fn run(common: Common) -> Result<ExitCode> {
    let mut stops = Signals::new([SIGTERM, SIGINT, SIGQUIT])?;
    let mut reloads = Signals::new([SIGHUP])?;
    let daemon = Daemon::new(common.config()?);
    let json = common.json;

    // A thread each, so that a reload from a stalled disk cannot hold up a stop.
    let handle = daemon.handle();
    thread::spawn(move || {
        stops.forever().next();
        handle.stop();
        thread::sleep(LAST_RESORT);
        signal_hook::low_level::exit(1);
    });
    let handle = daemon.handle();
    thread::spawn(move || {
        for _ in reloads.forever() {
            match common.config() {
                Ok(config) => handle.reload(config),
                Err(cause) => error!("reload refused, the old settings stay: {cause:#}"),
            }
        }
    });

    let status = daemon.run(Box::new(camera::open), |_| {})?;
    info!("stopped");
    if json {
        writeln!(stdout(), "{}", serde_json::to_string(&status)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
