//! A serial port on which nothing waits, and nothing is sent long after it was meant.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use serialport::{ClearBuffer, SerialPort, TTYPort};

use crate::config::{ActuatorConfig, Parity};

/// A port that holds bytes and sends none for this long is wedged.
const STALL: Duration = Duration::from_millis(100);
/// A UART takes bytes in batches of up to this many.
const BATCH_BYTES: u32 = 32;
/// The longest that closing waits for the last commands to leave.
const DRAIN: Duration = Duration::from_millis(400);

/// The bytes to and from a board. No call waits.
pub(super) trait Wire: Send {
    /// Returns the time once they are on their way, which is later than `now` if the thread was held up.
    fn send(&mut self, bytes: &[u8], now: Instant) -> io::Result<Instant>;

    /// Returns how many bytes had come.
    fn receive(&mut self, buffer: &mut [u8], now: Instant) -> io::Result<usize>;

    /// How many bytes have yet to leave. It fails on a port that has been unplugged.
    fn unsent(&mut self) -> io::Result<u32>;

    /// Throws those away, as an "on" among them could arrive at any time.
    fn discard(&mut self);
}

pub(super) struct Port {
    wire: Box<dyn Wire>,
    byte_time: Duration,
    /// When all that has been written will have left.
    free_at: Instant,
    /// The bytes that would still be unsent if none had left since `moved_at`.
    backlog: u32,
    moved_at: Instant,
}

impl Port {
    pub(super) fn new(wire: Box<dyn Wire>, config: &ActuatorConfig, now: Instant) -> Self {
        Self { wire, byte_time: config.byte_time(), free_at: now, backlog: 0, moved_at: now }
    }

    pub(super) fn free_at(&self) -> Instant {
        self.free_at
    }

    /// Whether everything had left at the last check.
    pub(super) fn is_drained(&self) -> bool {
        self.backlog == 0
    }

    /// Returns when they start to go out.
    pub(super) fn send(&mut self, bytes: &[u8], now: Instant) -> io::Result<Instant> {
        let start = self.wire.send(bytes, now).inspect_err(|_| self.wire.discard())?.max(self.free_at);
        self.free_at = start + self.byte_time * bytes.len() as u32;
        if self.backlog == 0 {
            self.moved_at = start;
        }
        self.backlog += bytes.len() as u32;
        Ok(start)
    }

    pub(super) fn receive(&mut self, buffer: &mut [u8], now: Instant) -> io::Result<usize> {
        self.wire.receive(buffer, now)
    }

    /// Fails if the port has gone, or has stopped sending.
    pub(super) fn check(&mut self, now: Instant) -> io::Result<()> {
        let unsent = self.wire.unsent()?;
        if unsent == 0 || unsent != self.backlog {
            (self.backlog, self.moved_at) = (unsent, now);
        } else if now > self.moved_at + STALL + BATCH_BYTES * self.byte_time {
            self.wire.discard();
            return Err(wedged());
        }
        Ok(())
    }
}

fn wedged() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it has stopped sending")
}

struct Tty {
    /// Holds the settings and the locks.
    port: TTYPort,
    /// The same device, opened so that it never blocks.
    file: File,
}

/// Opens the port for this process alone.
pub(super) fn open(config: &ActuatorConfig) -> io::Result<Box<dyn Wire>> {
    let path = config.port.as_deref().ok_or_else(|| io::Error::other("actuator.port is not set"))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let parity = match config.parity {
        Parity::None => serialport::Parity::None,
        Parity::Even => serialport::Parity::Even,
        Parity::Odd => serialport::Parity::Odd,
    };
    let port = serialport::new(path.to_string_lossy(), config.baud()).parity(parity).open_native();
    // The device is there, as it has just been opened.
    let port = port.map_err(|error| match error.kind {
        serialport::ErrorKind::NoDevice => io::Error::from(ErrorKind::ResourceBusy),
        _ => error.into(),
    })?;
    // What an earlier owner left unread must not pass for a reply.
    port.clear(ClearBuffer::Input)?;
    if let Some(timer) = latency_timer(path) {
        // Only root may. For other users the udev rule has done it, or `doctor` says that it has not.
        let _ = File::options().write(true).open(timer).and_then(|mut timer| timer.write_all(b"1"));
    }
    Ok(Box::new(Tty { port, file }))
}

/// Where an FTDI adapter keeps the time for which it holds replies back.
fn latency_timer(port: &Path) -> Option<PathBuf> {
    Some(Path::new("/sys/class/tty").join(port.canonicalize().ok()?.file_name()?).join("device/latency_timer"))
}

pub(super) fn latency_ms(port: &Path) -> Option<u32> {
    fs::read_to_string(latency_timer(port)?).ok()?.trim().parse().ok()
}

impl Wire for Tty {
    fn send(&mut self, bytes: &[u8], now: Instant) -> io::Result<Instant> {
        let sent = self.file.write_all(bytes);
        sent.map_err(|error| if error.kind() == ErrorKind::WouldBlock { wedged() } else { error })?;
        Ok(now.max(Instant::now()))
    }

    fn receive(&mut self, buffer: &mut [u8], _: Instant) -> io::Result<usize> {
        match self.file.read(buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
            read => read,
        }
    }

    fn unsent(&mut self) -> io::Result<u32> {
        Ok(self.port.bytes_to_write()?)
    }

    fn discard(&mut self) {
        let _ = self.port.clear(ClearBuffer::Output);
    }
}

impl Drop for Tty {
    /// Closing would wait for unsent bytes, and so would `flush`, for ever on a wedged device.
    fn drop(&mut self) {
        let deadline = Instant::now() + DRAIN;
        while self.unsent().is_ok_and(|unsent| unsent > 0) {
            if Instant::now() > deadline {
                self.discard();
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        // The kernel's lock would outlive us while anything else holds the device open.
        let _ = rustix::termios::ioctl_tiocnxcl(&self.file);
    }
}
