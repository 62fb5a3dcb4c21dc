//! An LCUS board on a pseudo-terminal, which notes when each output is on.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serialport::{SerialPort, TTYPort};

/// From an output's "on" command to its "off".
pub(super) struct Blast {
    pub(super) output: u8,
    pub(super) from: Instant,
    pub(super) until: Instant,
}

pub(super) struct Valve {
    master: TTYPort,
    /// Held open, or the master would read a hang-up until the daemon opens it.
    slave: TTYPort,
}

impl Valve {
    pub(super) fn new() -> Result<Self> {
        let (mut master, slave) = TTYPort::pair().context("cannot make a pseudo-terminal")?;
        master.set_timeout(Duration::from_millis(100))?;
        Ok(Self { master, slave })
    }

    pub(super) fn port(&self) -> Option<PathBuf> {
        self.slave.name().map(PathBuf::from)
    }

    /// Listens until the daemon `has_ended` and the wire is quiet.
    pub(super) fn listen(mut self, has_ended: &AtomicBool) -> Result<Vec<Blast>> {
        crate::daemon::make_urgent();
        let (mut blasts, mut on_since) = (Vec::new(), [None; 256]);
        loop {
            let (mut frame, is_last_read) = ([0; 4], has_ended.load(Ordering::Acquire));
            match self.master.read_exact(&mut frame) {
                Err(error) if error.kind() == ErrorKind::TimedOut && is_last_read => break,
                Err(error) if error.kind() == ErrorKind::TimedOut => continue,
                read => read?,
            }
            let (now, [start, output, state, sum]) = (Instant::now(), frame);
            ensure!(
                start == 0xA0 && sum == start.wrapping_add(output).wrapping_add(state),
                "the valve got {frame:02X?}"
            );
            let since = &mut on_since[usize::from(output)];
            match state {
                1 => *since = since.or(Some(now)),
                0 => blasts.extend(since.take().map(|from| Blast { output, from, until: now })),
                _ => bail!("the valve got {frame:02X?}"),
            }
        }
        ensure!(on_since.iter().all(Option::is_none), "an output was left on");
        Ok(blasts)
    }
}
