//! Boards in software, for the demo and the tests. They note when each output is on.

mod pty;
mod timer;

pub use pty::VirtualBoard;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use rmodbus::server::ModbusFrame;
use rmodbus::server::storage::ModbusStorage;
use rmodbus::{ModbusProto, guess_request_frame_len};

use super::lcus;
use super::outputs::index;
use crate::config::{MAX_OUTPUTS, Protocol};
use timer::Timer;

/// From an output's switching on to its switching off.
#[derive(Clone, Copy, Debug)]
pub struct Blast {
    pub output: u8,
    pub from: Instant,
    pub until: Instant,
}

/// A board's terminals.
pub struct Pins {
    pub blasts: Vec<Blast>,
    pub on_since: [Option<Instant>; MAX_OUTPUTS],
    /// Input 1 is the lowest bit.
    pub inputs: u16,
    /// The count at any time.
    pub encoder: Box<dyn Fn(Instant) -> u32 + Send>,
}

impl Pins {
    pub fn is_all_off(&self) -> bool {
        self.on_since.iter().all(Option::is_none)
    }

    fn set(&mut self, output: u8, on: bool, at: Instant) {
        let since = &mut self.on_since[index(output)];
        if on {
            since.get_or_insert(at);
        } else {
            self.blasts.extend(since.take().map(|from| Blast { output, from, until: at }));
        }
    }
}

/// It does no I/O and reads no clock. As a Modbus board it is unit 1, with its count in the first two registers.
pub struct Emulator {
    pub pins: Pins,
    protocol: Protocol,
    /// The start of a frame.
    heard: Vec<u8>,
    timer: Timer,
}

impl Emulator {
    pub fn new(protocol: Protocol, now: Instant) -> Self {
        let pins = Pins { blasts: Vec::new(), on_since: [None; MAX_OUTPUTS], inputs: 0, encoder: Box::new(|_| 0) };
        Self { pins, protocol, heard: Vec::new(), timer: Timer::new(now) }
    }

    /// Lets the board's own clock run.
    pub fn advance(&mut self, now: Instant) {
        if self.protocol == Protocol::Pulse {
            self.timer.advance(&mut self.pins, now);
        }
    }

    /// Takes bytes that have come at `now`, and returns its replies. It fails on what no real board would take.
    pub fn hear(&mut self, bytes: &[u8], now: Instant) -> Result<Vec<u8>> {
        self.advance(now);
        let mut replies = Vec::new();
        for &byte in bytes {
            match self.protocol {
                Protocol::None => bail!("a dry run sent {bytes:02X?}"),
                Protocol::Lcus => self.hear_lcus(byte, now)?,
                Protocol::Modbus => replies.extend(self.hear_modbus(byte, now)?),
                Protocol::Pulse => replies.extend(self.timer.hear(byte, &mut self.pins).into_iter().flatten()),
            }
        }
        Ok(replies)
    }

    fn hear_lcus(&mut self, byte: u8, now: Instant) -> Result<()> {
        self.heard.push(byte);
        if let [_, output, state, _] = self.heard[..] {
            let frame = std::mem::take(&mut self.heard);
            let is_valid = frame == lcus::frame(output, state == 1) && (1..=MAX_OUTPUTS).contains(&output.into());
            ensure!(is_valid, "the board got {frame:02X?}");
            self.pins.set(output, state == 1, now);
        }
        Ok(())
    }

    fn hear_modbus(&mut self, byte: u8, now: Instant) -> Result<Vec<u8>> {
        self.heard.push(byte);
        let mut reply = Vec::new();
        if guess_request_frame_len(&self.heard, ModbusProto::Rtu).map(usize::from) != Ok(self.heard.len()) {
            return Ok(reply);
        }
        let count = (self.pins.encoder)(now);
        let words = [(count >> 16) as u16, count as u16];
        let mut memory = ModbusStorage::<MAX_OUTPUTS, 16, 2, 2> {
            coils: self.pins.on_since.map(|since| since.is_some()),
            discretes: std::array::from_fn(|bit| self.pins.inputs >> bit & 1 == 1),
            inputs: words,
            holdings: words,
        };
        let request = std::mem::take(&mut self.heard);
        let mut frame = ModbusFrame::new(1, &request, ModbusProto::Rtu, &mut reply);
        frame.parse()?;
        match frame.processing_required {
            true if frame.readonly => frame.process_read(&memory)?,
            true => frame.process_write(&mut memory)?,
            false => {}
        }
        if frame.response_required {
            frame.finalize_response()?;
        }
        (1..).zip(memory.coils).for_each(|(output, on)| self.pins.set(output, on, now));
        Ok(reply)
    }
}
