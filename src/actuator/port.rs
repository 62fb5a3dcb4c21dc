//! A serial port on which nothing waits for long, and nothing is sent long after it was meant.

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use serialport::{ClearBuffer, SerialPort, TTYPort};

use crate::config::ActuatorConfig;

/// A port with no room for a few bytes after this long is wedged.
const WRITE_TIMEOUT: Duration = Duration::from_millis(20);
/// So is one that holds bytes for this much longer than they take to send.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// With its start and stop bits.
const BITS_PER_BYTE: u32 = 10;

pub(super) struct Port {
    tty: TTYPort,
    byte_time: Duration,
    /// When all that has been written will have left.
    drained_at: Instant,
}

impl Port {
    /// Opens it for this process alone.
    pub(super) fn open(config: &ActuatorConfig) -> io::Result<Self> {
        let path = config.port.as_deref().ok_or_else(|| io::Error::other("actuator.port is not set"))?;
        let tty = serialport::new(path.to_string_lossy(), config.baud).timeout(WRITE_TIMEOUT).open_native()?;
        let byte_time = Duration::from_secs(BITS_PER_BYTE.into()) / config.baud;
        Ok(Self { tty, byte_time, drained_at: Instant::now() })
    }

    pub(super) fn free_at(&self, now: Instant) -> Instant {
        self.drained_at.max(now)
    }

    pub(super) fn send(&mut self, bytes: &[u8], now: Instant) -> io::Result<()> {
        self.check(now)?;
        self.tty.write_all(bytes)?;
        self.drained_at = self.free_at(now) + self.byte_time * bytes.len() as u32;
        Ok(())
    }

    /// The query also fails on a port that has been unplugged.
    pub(super) fn check(&self, now: Instant) -> io::Result<()> {
        if self.tty.bytes_to_write()? > 0 && now > self.drained_at + DRAIN_TIMEOUT {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it has stopped sending"));
        }
        Ok(())
    }
}

impl Drop for Port {
    /// Lets the last commands leave. Bytes that do not are thrown away: closing would wait for them, and an
    /// "on" among them could arrive at any time. `flush` is no use here, as it can block for ever.
    fn drop(&mut self) {
        while self.tty.bytes_to_write().is_ok_and(|waiting| waiting > 0) {
            if Instant::now() > self.drained_at + DRAIN_TIMEOUT {
                let _ = self.tty.clear(ClearBuffer::Output);
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}
