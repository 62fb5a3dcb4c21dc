//! A command's end of the socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use super::{FILE_NAME, Reply, Request, new_socket, with_address};
use crate::config::Config;
use crate::records::{Folder, Lot};

const PATIENCE: Duration = Duration::from_secs(10);
/// A reload may build an engine.
const RELOAD_PATIENCE: Duration = Duration::from_secs(1800);

pub struct Client {
    folder: PathBuf,
}

fn connect(folder: &Path) -> io::Result<UnixStream> {
    let stream = new_socket()?;
    // It bounds the connecting too.
    stream.set_write_timeout(Some(PATIENCE))?;
    with_address(folder, |address| rustix::net::connect(&stream, address))?;
    Ok(stream)
}

impl Client {
    /// `None` if no daemon runs on this configuration's records. One that runs but cannot be reached is an error.
    pub fn connect(config: &Config) -> Result<Option<Self>> {
        let Some(folder) = config.records.dir.clone() else { return Ok(None) };
        let socket = folder.join(FILE_NAME);
        // A daemon that is starting has its folder a moment before its socket, and one that is stopping after.
        for _ in 0..20 {
            match connect(&folder).map_err(|error| (error.kind(), error)) {
                Ok(_) => return Ok(Some(Self { folder })),
                Err((ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::ConnectionRefused, _)) => {}
                Err((ErrorKind::PermissionDenied, _)) => {
                    bail!("this user may not use {}: use sudo, or join the daemon's group", socket.display())
                }
                Err((_, error)) => return Err(error).with_context(|| format!("cannot reach {}", socket.display())),
            }
            if !Folder::is_claimed(&folder) {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        bail!("a daemon is running, but could not make {}: its log says why", socket.display())
    }

    /// [`Self::connect`], for a command that has no use without a daemon.
    pub fn require(config: &Config) -> Result<Self> {
        Self::connect(config)?.with_context(|| Self::absence(config))
    }

    /// Says where no daemon was found, and what to do.
    pub fn absence(config: &Config) -> String {
        match &config.records.dir {
            Some(dir) => format!("no daemon is running on {}: start it, or give its --config", dir.display()),
            None => "no daemon was found: give the --config that it runs with".into(),
        }
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request, patience: Duration) -> Result<T> {
        let exchange = || -> io::Result<String> {
            let (mut stream, mut reply) = (connect(&self.folder)?, String::new());
            stream.set_read_timeout(Some(patience))?;
            stream.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
            BufReader::new(stream).read_line(&mut reply)?;
            Ok(reply)
        };
        let reply = match exchange() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the daemon did not answer in {} s: see its log, and restart it", patience.as_secs())
            }
            reply => reply.context("the daemon broke off: see its log")?,
        };
        match serde_json::from_str(&reply).context("the daemon broke off: see its log")? {
            Reply::Ok(answer) => serde_json::from_value(answer).context("the daemon is of another version: restart it"),
            Reply::Error(message) => bail!("{message}"),
        }
    }

    /// The daemon's [`Status`](crate::daemon::Status), with `lot`, `recipe`, `lifetime_cycles` and `uptime_s`.
    pub fn status(&self) -> Result<serde_json::Value> {
        self.ask(&Request::Status, PATIENCE)
    }

    /// Returns once all fruit so far is on the disk.
    pub fn flush(&self) -> Result<()> {
        self.ask(&Request::Flush, PATIENCE)
    }

    pub fn start_lot(&self, name: &str) -> Result<Lot> {
        self.ask(&Request::StartLot { name: name.into() }, PATIENCE)
    }

    pub fn end_lot(&self) -> Result<Lot> {
        self.ask(&Request::EndLot, PATIENCE)
    }

    /// One pulse by hand, within the valve's limits and the interlocks.
    pub fn fire(&self, output: u8, length: Duration) -> Result<()> {
        self.ask(&Request::Fire { output, length_us: length.as_micros().try_into()? }, PATIENCE + length)
    }

    pub fn set_washdown(&self, on: bool) -> Result<()> {
        self.ask(&Request::Washdown { on }, PATIENCE)
    }

    /// Returns once the file is in use, with the changed keys that need a restart.
    pub fn reload(&self) -> Result<Vec<String>> {
        self.ask(&Request::Reload, RELOAD_PATIENCE)
    }
}
