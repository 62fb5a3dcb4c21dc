//! An emulated board on a pseudo-terminal.

use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serialport::{SerialPort, TTYPort};

use super::{Blast, Emulator};
use crate::actuator::command_time;
use crate::config::{ActuatorConfig, Config, PlcConfig, Protocol};
use crate::sync::lock;

/// It has heard the last of a daemon that has ended once the wire has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);

pub struct VirtualBoard {
    emulator: Mutex<Emulator>,
    protocol: Protocol,
    master: TTYPort,
    /// Held open, or the master would read a hang-up until the daemon opens it.
    slave: TTYPort,
}

impl VirtualBoard {
    pub fn new(protocol: Protocol) -> Result<Self> {
        let (mut master, slave) = TTYPort::pair().context("cannot make a pseudo-terminal")?;
        master.set_timeout(QUIET)?;
        Ok(Self { emulator: Mutex::new(Emulator::new(protocol, Instant::now())), protocol, master, slave })
    }

    /// `count` gives the encoder's count at a time.
    pub fn with_encoder(self, count: impl Fn(Instant) -> u32 + Send + 'static) -> Self {
        self.emulator().pins.encoder = Box::new(count);
        self
    }

    pub fn emulator(&self) -> MutexGuard<'_, Emulator> {
        lock(&self.emulator)
    }

    pub fn port(&self) -> Option<PathBuf> {
        self.slave.name().map(PathBuf::from)
    }

    /// Puts this board in place of the configured one, whose valves are kept and whose signals are not.
    pub fn connect(&self, config: &mut Config) {
        let ActuatorConfig { lag_ms, pulse_ms, min_pulse_ms, min_gap_ms, max_on_ms, max_duty_percent, .. } =
            config.actuator;
        let is_modbus = self.protocol == Protocol::Modbus;
        config.actuator = ActuatorConfig {
            protocol: self.protocol,
            port: self.port(),
            baud: is_modbus.then_some(115_200),
            modbus_count_register: is_modbus.then_some(0),
            lag_ms,
            pulse_ms,
            min_pulse_ms,
            min_gap_ms,
            max_on_ms,
            max_duty_percent,
            ..Default::default()
        };
        config.plc = PlcConfig::default();
    }

    /// As [`serve`](Self::serve), keeping every blast.
    pub fn listen(&self, has_ended: &AtomicBool) -> Result<Vec<Blast>> {
        let mut blasts = Vec::new();
        self.serve(has_ended, |blast| blasts.push(blast)).map(|()| blasts)
    }

    /// Serves the daemon until it `has_ended` and the wire is quiet. Each blast is told once it is over.
    pub fn serve(&self, has_ended: &AtomicBool, mut on_blast: impl FnMut(Blast)) -> Result<()> {
        crate::daemon::make_real_time();
        // The host allows for the time that a `pulse` frame takes on a real wire.
        let on_the_wire = match self.protocol {
            protocol @ Protocol::Pulse => command_time(&ActuatorConfig { protocol, ..Default::default() }),
            _ => Duration::ZERO,
        };
        let (mut master, mut bytes) = (self.master.try_clone_native()?, [0; 1024]);
        loop {
            let is_last_read = has_ended.load(Ordering::Acquire);
            let count = match master.read(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::TimedOut && is_last_read => break,
                Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Interrupted) => 0,
                read => read?,
            };
            let replies = self.emulator().hear(&bytes[..count], Instant::now() + on_the_wire)?;
            master.write_all(&replies)?;
            let blasts = std::mem::take(&mut self.emulator().pins.blasts);
            blasts.into_iter().for_each(&mut on_blast);
        }
        ensure!(self.emulator().pins.is_all_off(), "an output was left on");
        Ok(())
    }
}
