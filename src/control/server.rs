//! The daemon's end of the socket.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use super::{FILE_NAME, Reply, Request, new_socket, with_address};
use crate::config::Config;
use crate::daemon::State;
use crate::records::{Folder, identity};
use crate::station::Station;

const MOST_CLIENTS: usize = 32;
const MOST_REQUEST_BYTES: u64 = 4096;
/// For a client to send its request, and to take the reply.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a socket that is missing is made again.
const RETRY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Serves until it is dropped.
pub struct Socket {
    /// The thread ends when this is shut down, and then closes its own end.
    lifeline: UnixStream,
}

impl Socket {
    /// A folder that cannot take the socket is a concern, and is tried again.
    pub fn serve(station: &Station, config: &Config) -> Result<Self> {
        let (lifeline, its_end) = UnixStream::pair()?;
        let server = Arc::new(Server { station: station.clone(), config: config.clone(), started: Instant::now() });
        let thread = thread::Builder::new().name("socket".into()).spawn(move || {
            if let Some(folder) = server.station.records.folder() {
                server.listen(folder, &its_end);
            }
        });
        thread.context("cannot start the socket's thread")?;
        Ok(Self { lifeline })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(std::net::Shutdown::Write);
        let _ = self.lifeline.set_read_timeout(Some(Duration::from_millis(500)));
        let _ = self.lifeline.read(&mut [0]);
    }
}

/// Whoever holds the folder owns the socket's name, so a socket that is there already is a dead daemon's.
fn bind(folder: &Folder) -> Result<UnixListener> {
    folder.claim()?;
    let (path, socket) = (folder.path.join(FILE_NAME), new_socket()?);
    let bind = || -> std::io::Result<()> {
        drop(fs::remove_file(&path));
        with_address(&folder.path, |address| rustix::net::bind(&socket, address))?;
        // It can fire a valve. Nobody can connect before it listens.
        fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        socket.set_nonblocking(true)?;
        Ok(rustix::net::listen(&socket, 64)?)
    };
    bind().context("check that the disk has space, is not read-only, and that this user may write there")?;
    Ok(OwnedFd::from(socket).into())
}

fn has_hung_up(client: &UnixStream) -> bool {
    poll(&mut [PollFd::new(client, PollFlags::empty())], Some(&Timespec::default())) != Ok(0)
}

struct Server {
    station: Station,
    config: Config,
    started: Instant,
}

impl Server {
    fn listen(self: &Arc<Self>, folder: &Folder, lifeline: &UnixStream) {
        let path = folder.path.join(FILE_NAME);
        let mut bound: Option<(UnixListener, _)> = None;
        loop {
            if bound.as_ref().is_none_or(|(_, file)| *file != identity(&path)) {
                let outcome = bind(folder);
                let concern = outcome.as_ref().err().map(|error| {
                    (State::Degraded, format!("commands cannot reach this daemon at {}: {error:#}", path.display()))
                });
                self.station.daemon.report("socket", concern);
                bound = outcome.ok().map(|listener| (listener, identity(&path)));
            }
            let mut watched = vec![PollFd::new(lifeline, PollFlags::IN)];
            watched.extend(bound.iter().map(|(listener, _)| PollFd::new(listener, PollFlags::IN)));
            let _ = poll(&mut watched, Some(&RETRY));
            if !watched[0].revents().is_empty() {
                break;
            }
            match bound.as_ref().map(|(listener, _)| listener.accept()) {
                Some(Ok((client, _))) if Arc::strong_count(self) <= MOST_CLIENTS => {
                    let server = self.clone();
                    drop(thread::Builder::new().name("socket client".into()).spawn(move || server.attend(&client)));
                }
                // Out of descriptors, the client stays queued and the poll would spin.
                Some(Err(_)) => thread::sleep(Duration::from_millis(10)),
                _ => {}
            }
        }
        if bound.is_some_and(|(_, file)| file == identity(&path)) {
            drop(fs::remove_file(path));
        }
    }

    fn attend(&self, mut client: &UnixStream) -> Result<()> {
        client.set_read_timeout(Some(PATIENCE))?;
        client.set_write_timeout(Some(PATIENCE))?;
        let mut line = Vec::new();
        BufReader::new(client.take(MOST_REQUEST_BYTES)).read_until(b'\n', &mut line)?;
        // A daemon that was frozen must not fire for someone who has long given up.
        ensure!(!has_hung_up(client), "nobody waits for the answer");
        let request = serde_json::from_slice(&line).context("the daemon does not know this request");
        let reply = match request.and_then(|request| self.answer(request)) {
            Ok(answer) => Reply::Ok(answer),
            Err(error) => Reply::Error(format!("{error:#}")),
        };
        Ok(client.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?)
    }

    fn answer(&self, request: Request) -> Result<Value> {
        let Station { daemon, records, .. } = &self.station;
        Ok(match request {
            Request::Status => {
                let mut status = serde_json::to_value(daemon.status())?;
                status["lot"] = json!(records.open_lot());
                status["lifetime_cycles"] = json!(records.lifetime_cycles());
                status["recipe"] = json!(daemon.settings().and_then(|settings| settings.config.recipe.clone()));
                status["uptime_s"] = json!(self.started.elapsed().as_secs());
                status
            }
            Request::Flush => json!(records.flush()?),
            Request::StartLot { name } => json!(records.start_lot(&name)?),
            Request::EndLot => json!(records.end_lot()?),
            Request::Fire { output, length_us } => json!(daemon.fire(output, Duration::from_micros(length_us))?),
            Request::Washdown { on } => {
                // The block comes first and is lifted last, whatever the disk does.
                if on {
                    daemon.set_washdown(true);
                }
                let kept = crate::washdown::set(&self.config, on);
                kept.context(if on { "firing is blocked, but only until a restart" } else { "firing stays blocked" })?;
                daemon.set_washdown(on);
                Value::Null
            }
            Request::Reload => json!(self.station.reload()?),
        })
    }
}
