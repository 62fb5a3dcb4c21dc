//! The daemon with all that stands round it: records, socket, console, alarms and systemd.

use std::net::SocketAddr;

use anyhow::Result;

use crate::camera;
use crate::config::Source;
use crate::console::Console;
use crate::control::Socket;
use crate::daemon::{Daemon, Status};
use crate::records::Records;
use crate::station::Station;

pub struct Service {
    /// For more watchers and listeners.
    pub daemon: Daemon,
    pub station: Station,
    console: Console,
    _socket: Socket,
}

impl Service {
    pub fn new(source: Source) -> Result<Self> {
        let config = source.load()?;
        let mut daemon = Daemon::new(config.clone());
        let station = Station { daemon: daemon.handle(), records: Records::attach(&mut daemon, &config), source };
        let socket = Socket::serve(&station, &config)?;
        let console = Console::serve(&mut daemon, &station, &config)?;
        Ok(Self { daemon, station, console, _socket: socket })
    }

    pub fn console_address(&self) -> Option<SocketAddr> {
        self.console.address
    }

    pub fn run(self) -> Result<Status> {
        let status = self.daemon.run(Box::new(camera::open), |_| {});
        self.station.records.close();
        status
    }
}
