//! The two frames of the `pulse` protocol, which docs/pulse-protocol.md describes.

use arrayvec::ArrayVec;
use crc::{CRC_16_MODBUS, Crc};

/// Of a request and of a reply alike.
pub const BYTES: usize = 18;
pub const VERSION: u8 = 1;
const REQUEST_START: u8 = 0xA5;
const REPLY_START: u8 = 0x5A;
static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);

/// What a pulse's start is measured by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Clock = 3,
    RisingCount = 4,
    FallingCount = 5,
}

impl By {
    /// How far the board is past `start`, which is negative before it.
    pub fn past(self, start: u32, clock_us: u32, count: u32) -> i32 {
        match self {
            Self::Clock => clock_us.wrapping_sub(start),
            Self::RisingCount => count.wrapping_sub(start),
            Self::FallingCount => start.wrapping_sub(count),
        }
        .cast_signed()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fire {
    pub output: u8,
    pub by: By,
    pub start: u32,
    pub length_us: u32,
    /// How far past `start` the board may be when the order comes.
    pub slack: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Reset,
    Limit {
        output: u8,
        longest_us: u32,
        gap_us: u32,
    },
    /// `healthy` is the output to hold on, or 0.
    Beat {
        healthy: u8,
    },
    Fire(Fire),
}

/// The `result` of a reply.
pub mod result {
    pub const DONE: u8 = 0;
    /// The board has started, or has missed the heartbeat, and takes nothing but a reset.
    pub const LAPSED: u8 = 1;
    pub const REFUSED: u8 = 2;
    pub const LATE: u8 = 3;
    pub const FULL: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply {
    pub sequence: u8,
    pub result: u8,
    pub version: u8,
    /// How many the board has.
    pub outputs: u8,
    pub inputs: u8,
    pub levels: u16,
    pub clock_us: u32,
    pub count: u32,
}

type Frame = [u8; BYTES];

fn seal(head: [u8; 4], words: [u32; 3]) -> Frame {
    let mut frame = [0; BYTES];
    frame[..4].copy_from_slice(&head);
    frame[4..16].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    let crc = CRC.checksum(&frame[..16]);
    frame[16..].copy_from_slice(&crc.to_le_bytes());
    frame
}

fn words(frame: &Frame) -> [u32; 3] {
    std::array::from_fn(|word| u32::from_le_bytes(frame.as_chunks().0[1 + word]))
}

impl Request {
    pub fn encode(self, sequence: u8) -> Frame {
        let (command, output, words) = match self {
            Self::Reset => (0, 0, [0; 3]),
            Self::Limit { output, longest_us, gap_us } => (1, output, [longest_us, gap_us, 0]),
            Self::Beat { healthy } => (2, healthy, [0; 3]),
            Self::Fire(Fire { output, by, start, length_us, slack }) => (by as u8, output, [start, length_us, slack]),
        };
        seal([REQUEST_START, sequence, command, output], words)
    }
}

impl Reply {
    pub fn encode(self) -> Frame {
        let [low, high] = self.levels.to_le_bytes();
        let terminals = u32::from_le_bytes([self.outputs, self.inputs, low, high]);
        seal([REPLY_START, self.sequence, self.result, self.version], [terminals, self.clock_us, self.count])
    }
}

/// Finds frames in a stream, by trying the last bytes after each new one.
#[derive(Default)]
pub struct Scanner(ArrayVec<u8, BYTES>);

impl Scanner {
    fn frame(&mut self, byte: u8, start: u8) -> Option<Frame> {
        if self.0.is_full() {
            self.0.remove(0);
        }
        self.0.push(byte);
        let frame = Frame::try_from(&self.0[..]).ok().filter(|frame| frame[0] == start && CRC.checksum(frame) == 0)?;
        self.0.clear();
        Some(frame)
    }

    /// With its sequence number. The request is `None` if its command is unknown.
    pub fn request(&mut self, byte: u8) -> Option<(u8, Option<Request>)> {
        let frame = self.frame(byte, REQUEST_START)?;
        let ([_, sequence, command, output, ..], [a, b, c]) = (frame, words(&frame));
        let request = match command {
            0 => Some(Request::Reset),
            1 => Some(Request::Limit { output, longest_us: a, gap_us: b }),
            2 => Some(Request::Beat { healthy: output }),
            _ => [By::Clock, By::RisingCount, By::FallingCount]
                .into_iter()
                .find(|&by| by as u8 == command)
                .map(|by| Request::Fire(Fire { output, by, start: a, length_us: b, slack: c })),
        };
        Some((sequence, request))
    }

    pub fn reply(&mut self, byte: u8) -> Option<Reply> {
        let frame = self.frame(byte, REPLY_START)?;
        let ([_, sequence, result, version, outputs, inputs, low, high, ..], [_, clock_us, count]) =
            (frame, words(&frame));
        let levels = u16::from_le_bytes([low, high]);
        Some(Reply { sequence, result, version, outputs, inputs, levels, clock_us, count })
    }
}
