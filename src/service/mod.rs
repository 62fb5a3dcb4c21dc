//! The daemon with all that stands round it: records, socket, console, alarms and systemd.

mod alarms;
mod keeper;
pub mod picture;
mod shelf;
pub mod systemd;

pub(crate) use keeper::Keeper;

use std::io::{IsTerminal, stderr};
use std::net::SocketAddr;

use anyhow::Result;

use crate::camera;
use crate::config::{Config, Source};
use crate::console::Console;
use crate::control::Socket;
use crate::daemon::{Daemon, Status};
use crate::records::{Folder, Records};
use crate::station::Station;
use shelf::Shelf;

pub struct Service {
    /// For more watchers and listeners.
    pub daemon: Daemon,
    pub station: Station,
    console: Console,
    _socket: Socket,
}

impl Service {
    /// Someone at a terminal is told of a broken file. With nobody to tell, the last good one stands in.
    pub fn new(source: Source) -> Result<Self> {
        let (keeper, mut daemon, config) = Keeper::start(&source, !stderr().is_terminal())?;
        alarms::attach(&mut daemon);
        let records = Records::attach(&mut daemon, &config);
        let station = Station { daemon: daemon.handle(), records, source, keeper };
        let socket = Socket::serve(&station, &config)?;
        let console = Console::serve(&mut daemon, &station, &config)?;
        Ok(Self { daemon, station, console, _socket: socket })
    }

    pub fn console_address(&self) -> Option<SocketAddr> {
        self.console.address
    }

    pub fn run(self) -> Result<Status> {
        let status = self.daemon.run(Box::new(camera::opener()));
        self.station.records.close();
        status
    }
}

/// The settings by which a command finds its daemon: the file's, or the last good ones while it is broken, with the
/// records folder that the daemon really has.
pub fn standing_config(source: &Source) -> Result<Config> {
    let shelf = Shelf::of(source);
    let mut config = source.load().or_else(|refusal| shelf.last_good().map(|version| version.config).ok_or(refusal))?;
    let claimed = [config.records.dir.clone(), shelf.records()].into_iter().flatten().find(|it| Folder::is_claimed(it));
    config.records.dir = claimed.or(config.records.dir);
    Ok(config)
}

/// The settings of each board that the last daemon used, if it left word of them.
pub fn boards_last_used(source: &Source) -> Option<Vec<Config>> {
    Shelf::of(source).boards()
}
