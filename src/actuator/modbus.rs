//! Modbus RTU: coils for outputs, discrete inputs, and an encoder's count in registers.
//!
//! The bus carries one transaction at a time. Each is given a slot, and once that is over a valve edge goes out
//! whether the reply has come or not.

use std::io;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use rmodbus::client::ModbusRequest;
use rmodbus::{ErrorKind, ModbusProto};

use super::held::{Outcome, Relays};
use super::outputs::Outputs;
use super::port::Port;
use super::{Readings, Trouble};
use crate::config::{ActuatorConfig, CountWords, MAX_OUTPUTS, RegisterTable, from_ms};
use crate::line::EncoderReading;

const INPUTS_EVERY: Duration = Duration::from_millis(50);
const COUNT_EVERY: Duration = Duration::from_millis(20);
/// Idle coils are written this often, which also shows that the board is there.
const REPEAT: Duration = Duration::from_millis(250);
/// How long after its slot a reply is waited for, if the wire is not needed.
const PATIENCE: Duration = Duration::from_millis(50);
/// A read's request, a write's reply, and a request that writes one coil.
const SHORT_FRAME: usize = 8;
const EXCEPTION_FRAME: usize = 5;
/// What a read's reply has besides its data.
const READ_OVERHEAD: usize = 5;
const EXCEPTION_FLAG: u8 = 0x80;
/// Exceptions that mean "ask again": acknowledge, and busy.
const NOT_NOW: [u8; 2] = [5, 6];

/// The silence that ends a frame. The standard fixes it above 19200 baud.
fn silence(config: &ActuatorConfig) -> Duration {
    config.byte_time().mul_f64(3.5).max(Duration::from_micros(1750))
}

fn slot(config: &ActuatorConfig, bytes: usize) -> Duration {
    config.byte_time() * bytes as u32 + 2 * silence(config) + from_ms(config.modbus_reply_ms)
}

pub(super) fn write_time(config: &ActuatorConfig, group: Outputs) -> Duration {
    let coils = group.iter().count();
    slot(config, SHORT_FRAME + if coils == 1 { SHORT_FRAME } else { SHORT_FRAME + 1 + coils.div_ceil(8) })
}

/// The longest that an "off" waits: for the transaction under way, and for one to each other run of coils.
pub(super) fn longest_wait(config: &ActuatorConfig, outputs: Outputs) -> Duration {
    let runs = outputs.iter().filter(|&output| output == 1 || !outputs.has(output - 1)).count();
    runs as u32 * write_time(config, outputs).max(slot(config, SHORT_FRAME + READ_OVERHEAD + MAX_OUTPUTS / 8))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ask {
    Write,
    Inputs,
    Count,
}

struct Transaction {
    ask: Ask,
    request: ModbusRequest,
    reply_bytes: usize,
    /// When the request's last byte reached the board.
    asked_at: Instant,
    /// The one of its kind before it went unanswered, and RTU has nothing to tell the two replies apart.
    is_doubtful: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Reply<'a> {
    Data(&'a [u8]),
    Exception(u8),
}

/// Finds the reply to a request among whatever else has come: noise, an echo, or the end of an older reply.
pub(super) fn find_reply<'a>(request: &ModbusRequest, reply_bytes: usize, heard: &'a [u8]) -> Option<Reply<'a>> {
    let function = request.func.byte();
    let is_ours = |frame: &[u8]| match request.func.is_write() {
        true => frame[2..4] == request.reg.to_be_bytes(),
        false => usize::from(frame[2]) + READ_OVERHEAD == reply_bytes,
    };
    let data = heard.windows(reply_bytes).rfind(|frame| request.parse_ok(frame).is_ok() && is_ours(frame));
    data.map(|frame| Reply::Data(&frame[3..reply_bytes - 2])).or_else(|| {
        let is_exception = |frame: &&[u8]| {
            frame[..2] == [request.unit_id, function | EXCEPTION_FLAG]
                && request.parse_ok(frame) != Err(ErrorKind::FrameCRCError)
        };
        heard.windows(EXCEPTION_FRAME).find(is_exception).map(|frame| Reply::Exception(frame[2]))
    })
}

pub(super) struct Modbus {
    port: Port,
    config: ActuatorConfig,
    /// How many inputs are read, from the first.
    inputs: u8,
    pending: Option<Transaction>,
    /// By [`Ask`]: whether the last one is still owed its reply.
    is_owed: [bool; 3],
    free_at: Instant,
    inputs_due: Instant,
    count_due: Instant,
    sent: Vec<u8>,
    heard: ArrayVec<u8, 128>,
}

impl Modbus {
    pub(super) fn new(port: Port, config: &ActuatorConfig, now: Instant) -> Self {
        Self {
            port,
            config: config.clone(),
            inputs: 0,
            pending: None,
            is_owed: [false; 3],
            free_at: now,
            inputs_due: now,
            count_due: now,
            sent: Vec::with_capacity(32),
            heard: ArrayVec::new(),
        }
    }

    fn count_registers(&self) -> u16 {
        if self.config.modbus_count_words == CountWords::Single { 1 } else { 2 }
    }

    fn reply_bytes(&self, ask: Ask) -> usize {
        match ask {
            Ask::Write => SHORT_FRAME,
            Ask::Inputs => READ_OVERHEAD + usize::from(self.inputs).div_ceil(8),
            Ask::Count => READ_OVERHEAD + 2 * usize::from(self.count_registers()),
        }
    }

    fn next_ask(&self) -> Option<(Instant, Ask)> {
        let inputs = (self.inputs > 0).then_some((self.inputs_due, Ask::Inputs));
        let count = self.config.modbus_count_register.map(|_| (self.count_due, Ask::Count));
        inputs.into_iter().chain(count).min_by_key(|&(due, _)| due)
    }

    fn ask(
        &mut self,
        ask: Ask,
        now: Instant,
        generate: impl FnOnce(&mut ModbusRequest, &mut Vec<u8>) -> Result<(), ErrorKind>,
    ) -> io::Result<Instant> {
        let mut request = ModbusRequest::new(self.config.modbus_unit, ModbusProto::Rtu);
        generate(&mut request, &mut self.sent).map_err(io::Error::other)?;
        let (sent_at, reply_bytes) = (self.port.send(&self.sent, now)?, self.reply_bytes(ask));
        self.free_at = sent_at + slot(&self.config, self.sent.len() + reply_bytes);
        let is_doubtful = std::mem::replace(&mut self.is_owed[ask as usize], true);
        self.pending = Some(Transaction { ask, request, reply_bytes, asked_at: self.port.free_at(), is_doubtful });
        self.heard.clear();
        Ok(sent_at)
    }

    fn listen(&mut self, now: Instant) -> io::Result<()> {
        let mut chunk = [0; 64];
        let count = self.port.receive(&mut chunk, now)?;
        self.heard.drain(..count.saturating_sub(self.heard.remaining_capacity()));
        self.heard.extend(chunk[..count].iter().copied());
        Ok(())
    }

    fn count_of(&self, data: &[u8], at: Instant) -> EncoderReading {
        let words = data.chunks_exact(2).map(|word| u32::from(u16::from_be_bytes([word[0], word[1]])));
        let append = |count: u32, word| count << 16 | word;
        let count = match self.config.modbus_count_words {
            CountWords::LowHigh => words.rev().fold(0, append),
            CountWords::HighLow | CountWords::Single => words.fold(0, append),
        };
        EncoderReading { count, bits: 8 * data.len() as u32, at }
    }
}

impl Relays for Modbus {
    const REPLIES: bool = true;

    fn configure(&mut self, config: &ActuatorConfig, inputs: u8) {
        self.config.clone_from(config);
        self.inputs = inputs;
    }

    /// A coil between two of ours may be someone else's, so a frame never spans one.
    fn group(&self, output: u8, ours: Outputs) -> Outputs {
        ours.run_round(output)
    }

    fn write_time(&self, group: Outputs) -> Duration {
        write_time(&self.config, group)
    }

    fn repeat(&self) -> Option<Duration> {
        Some(REPEAT)
    }

    fn free_at(&self) -> Instant {
        self.free_at
    }

    fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    fn write(&mut self, group: Outputs, on: Outputs, now: Instant) -> io::Result<Instant> {
        let states: ArrayVec<_, MAX_OUTPUTS> = group.iter().map(|output| on.has(output)).collect();
        let coil = self.config.modbus_first_coil + group.iter().next().map_or(0, |first| u16::from(first - 1));
        self.ask(Ask::Write, now, |request, frame| match states[..] {
            [state] => request.generate_set_coil(coil, state, frame),
            _ => request.generate_set_coils_bulk(coil, &states, frame),
        })
    }

    fn next_read(&self) -> Option<(Instant, Duration)> {
        self.next_ask().map(|(due, ask)| (due, slot(&self.config, SHORT_FRAME + self.reply_bytes(ask))))
    }

    fn read(&mut self, now: Instant) -> io::Result<()> {
        let (first, inputs, registers) = (self.config.modbus_first_input, self.inputs, self.count_registers());
        let table = self.config.modbus_count_table;
        match (self.next_ask(), self.config.modbus_count_register) {
            (Some((_, Ask::Count)), Some(address)) => {
                self.count_due = now + COUNT_EVERY;
                self.ask(Ask::Count, now, |request, frame| match table {
                    RegisterTable::Holding => request.generate_get_holdings(address, registers, frame),
                    RegisterTable::Input => request.generate_get_inputs(address, registers, frame),
                })?;
            }
            _ => {
                self.inputs_due = now + INPUTS_EVERY;
                self.ask(Ask::Inputs, now, |request, frame| {
                    request.generate_get_discretes(first, inputs.into(), frame)
                })?;
            }
        }
        Ok(())
    }

    fn receive(&mut self, readings: &mut Readings, now: Instant) -> io::Result<Option<Outcome>> {
        self.port.check(now)?;
        self.listen(now)?;
        let Some(Transaction { ask, ref request, reply_bytes, asked_at, is_doubtful }) = self.pending else {
            return Ok(None);
        };
        let reply = match find_reply(request, reply_bytes, &self.heard) {
            Some(Reply::Data(data)) => Ok(data),
            Some(Reply::Exception(code)) => Err(Trouble::Exception { function: request.func.byte(), code }),
            None if now < self.free_at + PATIENCE => return Ok(None),
            None if self.heard.is_empty() => Err(Trouble::Silent),
            None => Err(Trouble::Garbled),
        };
        self.pending = None;
        if reply.is_ok() {
            self.is_owed[ask as usize] = false;
            self.free_at = self.free_at.min(now.max(asked_at) + silence(&self.config));
        }
        match (ask, reply) {
            (Ask::Write, Ok(_)) => return Ok(Some(if is_doubtful { Outcome::Likely } else { Outcome::Written })),
            (Ask::Write, Err(trouble @ Trouble::Exception { code, .. })) if !NOT_NOW.contains(&code) => {
                return Ok(Some(Outcome::Refused(trouble)));
            }
            (Ask::Write, Err(trouble)) => return Ok(Some(Outcome::Failed(trouble))),
            (Ask::Inputs, Ok(data)) => {
                let levels = data.iter().rev().fold(0, |levels, &byte| levels << 8 | u64::from(byte));
                readings.inputs.set(levels, asked_at.min(now));
            }
            (Ask::Inputs, Err(trouble)) => readings.inputs.trouble = Some(trouble),
            // It may be an old count, which would put the belt in the wrong place.
            (Ask::Count, Ok(_)) if is_doubtful => {}
            (Ask::Count, Ok(data)) => readings.count.set(self.count_of(data, asked_at.min(now)), now),
            (Ask::Count, Err(trouble)) => readings.count.trouble = Some(trouble),
        }
        Ok(None)
    }
}
