//! The valve board: its serial port, its protocols, and the promise that no output stays on.

mod lcus;
mod port;

use std::io;
use std::time::{Duration, Instant};

use crate::config::{ActuatorConfig, Config, Protocol};
use crate::line::{Miss, Pulse};

/// How often a board is checked on, and how often a lost one is looked for.
const WATCH: Duration = Duration::from_millis(250);

/// One protocol on one open port. Every call returns in bounded time.
trait Board: Send {
    /// Switches an output, counted from 1.
    fn switch(&mut self, output: u8, on: bool, now: Instant) -> io::Result<()>;

    /// When a command that is given now would start to go out.
    fn free_at(&self, now: Instant) -> Instant;

    /// Fails if the board has gone, or has stopped taking commands.
    fn check(&mut self, now: Instant) -> io::Result<()>;
}

struct DryRun;

impl Board for DryRun {
    fn switch(&mut self, _: u8, _: bool, _: Instant) -> io::Result<()> {
        Ok(())
    }

    fn free_at(&self, now: Instant) -> Instant {
        now
    }

    fn check(&mut self, _: Instant) -> io::Result<()> {
        Ok(())
    }
}

fn open(config: &ActuatorConfig) -> io::Result<Box<dyn Board>> {
    Ok(match config.protocol {
        Protocol::None => Box::new(DryRun),
        Protocol::Lcus => Box::new(lcus::Lcus(port::Port::open(config)?)),
    })
}

struct Output {
    number: u8,
    /// Set while it is on.
    off_at: Option<Instant>,
}

/// Owns the board. It ends each pulse itself, switches every output off whenever the port opens, and again
/// when it is dropped, as it is in a panic.
pub struct Actuator {
    config: ActuatorConfig,
    /// Every output that has been configured for this board.
    outputs: Vec<Output>,
    board: Option<Box<dyn Board>>,
    fault: Option<io::Error>,
    watch_at: Instant,
}

impl Actuator {
    /// The port is opened by the first [`poll`](Self::poll).
    pub fn new(config: &Config, now: Instant) -> Self {
        let outputs = config.lanes.iter().map(|lane| Output { number: lane.output, off_at: None }).collect();
        Self { config: config.actuator.clone(), outputs, board: None, fault: None, watch_at: now }
    }

    pub fn configure(&mut self, config: &Config, now: Instant) {
        let (old, new) = (&self.config, &config.actuator);
        if (old.protocol, &old.port, old.baud) != (new.protocol, &new.port, new.baud) {
            *self = Self::new(config, now);
        }
        for lane in &config.lanes {
            if self.outputs.iter().all(|output| output.number != lane.output) {
                self.outputs.push(Output { number: lane.output, off_at: Some(now) });
            }
        }
    }

    /// Why the board cannot be reached, while it cannot.
    pub fn fault(&self) -> Option<&io::Error> {
        self.fault.as_ref()
    }

    /// Whether no pulse is under way.
    pub fn is_idle(&self) -> bool {
        self.board.is_none() || self.outputs.iter().all(|output| output.off_at.is_none())
    }

    /// Starts a pulse, or lengthens the one that is under way. A pulse that fails is never tried again.
    pub fn fire(&mut self, pulse: &Pulse, now: Instant) -> Result<(), Miss> {
        let board = self.board.as_mut().ok_or(Miss::Actuator)?;
        let output = self.outputs.iter_mut().find(|output| output.number == pulse.output).ok_or(Miss::Actuator)?;
        let start = if output.off_at.is_some() { now } else { board.free_at(now) };
        if start > pulse.start_by {
            return Err(Miss::Late);
        }
        let was_on = output.off_at.is_some();
        output.off_at = output.off_at.max(Some(pulse.end_at.max(start + pulse.shortest)));
        if !was_on && let Err(error) = board.switch(pulse.output, true, now) {
            self.lose(error, now);
            return Err(Miss::Actuator);
        }
        Ok(())
    }

    /// Ends the pulses that are over, and looks after the port. Returns when it is next to be called.
    pub fn poll(&mut self, now: Instant) -> Instant {
        if let Err(error) = self.service(now) {
            self.lose(error, now);
        }
        let ends = self.outputs.iter().filter_map(|output| output.off_at).filter(|_| self.board.is_some());
        ends.fold(self.watch_at, Instant::min)
    }

    fn service(&mut self, now: Instant) -> io::Result<()> {
        if now >= self.watch_at {
            self.watch_at = now + WATCH;
            match &mut self.board {
                Some(board) => board.check(now)?,
                None => {
                    self.board = Some(open(&self.config)?);
                    // A board holds its outputs, so they may be on from before.
                    self.outputs.iter_mut().for_each(|output| output.off_at = Some(now));
                }
            }
        }
        let Some(board) = &mut self.board else { return Ok(()) };
        for output in &mut self.outputs {
            if output.off_at.is_some_and(|off_at| off_at <= now) {
                board.switch(output.number, false, now)?;
                output.off_at = None;
            }
        }
        self.fault = None;
        Ok(())
    }

    fn lose(&mut self, error: io::Error, now: Instant) {
        self.board = None;
        self.fault = Some(error);
        self.watch_at = now + WATCH;
    }

    /// Switches every output off and closes the port. A lost port is tried once more, if a pulse was under way.
    pub fn close(&mut self) -> io::Result<()> {
        let mut outputs = std::mem::take(&mut self.outputs);
        let mut board = match self.board.take() {
            Some(board) => board,
            None if outputs.iter().any(|output| output.off_at.is_some()) => open(&self.config)?,
            None => return Ok(()),
        };
        outputs.sort_unstable_by_key(|output| output.off_at.is_none());
        outputs.iter().try_for_each(|output| board.switch(output.number, false, Instant::now()))
    }
}

impl Drop for Actuator {
    fn drop(&mut self) {
        // Nothing more can be done for a board that cannot be reached.
        let _ = self.close();
    }
}

#[cfg(test)]
mod tests;
