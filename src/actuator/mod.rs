//! Everything from a pulse down to the pin, and the promise that no output stays on.
//!
//! Nothing here waits for a board, and only closing reads the clock, so all of it is tested on a simulated one.

mod alone;
pub mod emulator;
mod fault;
mod held;
mod lcus;
mod limits;
mod modbus;
mod outputs;
mod port;
pub mod pulse;
mod signals;
mod valves;

pub use alone::{Probe, fire_once, probe, switch_all_off};
pub use fault::{Fault, Trouble};
pub use limits::{Limits, command_time, objections};
pub use signals::{Block, Inputs};
pub use valves::Valves;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::config::{ActuatorConfig, Config, Protocol, from_ms};
use crate::line::{Air, EncoderReading, FruitId, Miss, Pulse, USUAL_FRUIT};
use held::Held;
use outputs::Outputs;
use port::{Port, Wire};
use signals::{Interlock, Readings};

/// Stands for the fruit in a pulse that was asked for by hand.
pub const BY_HAND: FruitId = FruitId(u64::MAX);
/// The longest between two looks at the board.
const WATCH: Duration = Duration::from_millis(50);
/// How often a lost port is looked for.
const RETRY: Duration = Duration::from_millis(250);
/// A board that has been asked for this long without an answer is out of reach.
const DEAF: Duration = Duration::from_millis(500);
/// Opening its port resets an Arduino, which is then deaf for up to 3 s.
const BOOT: Duration = Duration::from_millis(3500);
/// A board that stays silent has its port opened afresh this often.
const REOPEN: Duration = Duration::from_secs(10);
/// How long closing waits to hear that everything is off.
const CLOSING: Duration = Duration::from_millis(800);

/// What the board's terminals are used for.
#[derive(Clone, Copy, Default)]
struct Wiring {
    valves: Outputs,
    healthy: Option<u8>,
    heartbeat: Duration,
    /// The highest that is used.
    inputs: u8,
    counts_down: bool,
}

impl Wiring {
    fn of(config: &Config) -> Self {
        Self {
            valves: config.valve_outputs().collect(),
            healthy: config.plc.healthy_output,
            heartbeat: from_ms(config.plc.heartbeat_ms),
            inputs: config.plc.inputs().map(|(_, input)| input).max().unwrap_or(0),
            counts_down: config.encoder.reverse,
        }
    }

    fn healthy_output(&self) -> Outputs {
        self.healthy.into_iter().collect()
    }

    fn outputs(&self) -> Outputs {
        self.valves | self.healthy_output()
    }
}

/// What outlasts a port.
struct Books {
    valves: Valves,
    /// In the order of their starts.
    waiting: Vec<Pulse>,
    answers: Vec<(FruitId, Result<Air, Miss>)>,
    readings: Readings,
    /// The outputs of every configuration that this board has had.
    ever_wired: Outputs,
}

impl Books {
    fn cancel(&mut self, miss: Miss, now: Instant) {
        self.valves.cut(now);
        self.answers.extend(self.waiting.drain(..).map(|pulse| (pulse.fruit, Err(miss))));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// The outputs are being switched off for the first time.
    Opening,
    Ready,
    Down(Trouble),
}

/// One protocol on one open port. No call waits.
trait Board: Send {
    fn configure(&mut self, config: &Config, books: &mut Books, now: Instant);

    /// Hears the board, and sends what is due. Returns when it is next to be called.
    fn poll(&mut self, books: &mut Books, is_healthy: bool, now: Instant) -> io::Result<Instant>;

    /// Drops every pulse. The next polls close the valves that are open.
    fn cancel(&mut self, books: &mut Books, miss: Miss, now: Instant);

    /// As `cancel`, and the next polls switch off every output, whatever it is thought to be.
    fn switch_off(&mut self, books: &mut Books, miss: Miss, now: Instant) {
        self.cancel(books, miss, now);
    }

    /// Whether `switch_off` is known to have been done.
    fn is_off(&self) -> bool;

    /// The outputs that we have switched on, and that would stay on if the port were closed now.
    fn maybe_left_on(&self) -> Outputs {
        Outputs::NONE
    }

    fn is_idle(&self, now: Instant) -> bool;

    fn link(&self) -> Link;
}

type Opener = Box<dyn FnMut(&ActuatorConfig) -> io::Result<Box<dyn Wire>> + Send>;

/// Owns the board. It switches every output off whenever the port opens, and again when it is dropped, as it is in
/// a panic. Each pulse gets exactly one of [`answers`](Self::answers).
pub struct Actuator {
    config: Arc<Config>,
    opener: Opener,
    board: Option<Box<dyn Board>>,
    books: Books,
    interlock: Interlock,
    fault: Option<Fault>,
    is_healthy: bool,
    /// Outputs that may have been left on by a board that went out of reach.
    stranded: Outputs,
    /// When the port is next to be opened, or when it was.
    open_at: Instant,
    ready_at: Option<Instant>,
    polled_at: Instant,
    /// A reload that waits for the old board to be off, and the time at which it stops waiting.
    moving_to: Option<(Arc<Config>, Instant)>,
    is_closed: bool,
}

impl Actuator {
    /// The port is opened by the first [`poll`](Self::poll).
    pub fn new(config: Arc<Config>, now: Instant) -> Self {
        Self::with_opener(config, Box::new(port::open), now)
    }

    fn with_opener(config: Arc<Config>, opener: Opener, now: Instant) -> Self {
        let (waiting, answers) = (Vec::with_capacity(USUAL_FRUIT), Vec::with_capacity(USUAL_FRUIT));
        let (valves, readings) = (Valves::new(&config), Readings::default());
        Self {
            books: Books { valves, waiting, answers, readings, ever_wired: Outputs::NONE },
            config,
            opener,
            board: None,
            interlock: Interlock::default(),
            fault: None,
            is_healthy: false,
            stranded: Outputs::NONE,
            open_at: now,
            ready_at: None,
            polled_at: now,
            moving_to: None,
            is_closed: false,
        }
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn configure(&mut self, config: Arc<Config>, now: Instant) {
        let address = |it: &ActuatorConfig| (it.protocol, it.baud(), it.parity, it.modbus_unit, it.modbus_first_coil);
        let (old, new) = (&self.config.actuator, &config.actuator);
        if let Some((next, _)) = &mut self.moving_to {
            *next = config;
        } else if address(old) != address(new) || old.port != new.port {
            self.switch_off(Miss::Actuator, now);
            self.moving_to = Some((config, now + CLOSING));
        } else {
            if Wiring::of(&config).inputs > Wiring::of(&self.config).inputs
                || new.modbus_first_input != old.modbus_first_input
            {
                self.books.readings.inputs = Default::default();
                self.ready_at = self.ready_at.map(|_| now);
            }
            self.books.valves.configure(&config);
            if let Some(board) = &mut self.board {
                board.configure(&config, &mut self.books, now);
            }
            self.config = config;
        }
    }

    pub fn set_washdown(&mut self, is_on: bool) {
        self.interlock.is_washdown = is_on;
    }

    /// Whether the rest of the daemon is really sorting.
    pub fn set_healthy(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
    }

    /// Why the board cannot be used, while it cannot.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// Whether the board is there and takes pulses.
    pub fn is_ready(&self) -> bool {
        let is_there = self.board.as_ref().is_some_and(|board| board.link() == Link::Ready);
        (is_there || self.config.actuator.protocol == Protocol::None) && self.moving_to.is_none() && !self.is_closed
    }

    /// Whether it is too soon to say if the board works.
    pub fn is_starting(&self) -> bool {
        self.fault.is_none() && !(self.is_ready() && self.has_readings(self.polled_at))
    }

    pub fn block(&self) -> Option<Block> {
        self.interlock.block
    }

    pub fn inputs(&self) -> Inputs {
        self.interlock.inputs
    }

    /// The last count, unless it is stale.
    pub fn encoder(&self) -> Option<EncoderReading> {
        self.books.readings.count.fresh(self.polled_at)
    }

    pub fn valves(&self) -> &Valves {
        &self.books.valves
    }

    /// Whether no pulse is waiting or under way.
    pub fn is_idle(&self) -> bool {
        self.books.waiting.is_empty() && self.board.as_ref().is_none_or(|board| board.is_idle(self.polled_at))
    }

    /// Offers the answers in turn, and keeps those from the first that is not taken.
    pub fn answers(&mut self, mut take: impl FnMut(FruitId, Result<Air, Miss>) -> bool) {
        let taken = self.books.answers.iter().take_while(|&&(fruit, answer)| take(fruit, answer)).count();
        self.books.answers.drain(..taken);
    }

    /// Takes a pulse for the next polls to give. One that fails is never tried again.
    pub fn fire(&mut self, pulse: Pulse, now: Instant) {
        let answer = if self.interlock.block.is_some() {
            Err(Miss::Blocked)
        } else if !self.is_ready() {
            Err(Miss::Actuator)
        } else if self.config.actuator.is_dry_run() {
            self.books.valves.rehearse(&pulse, now)
        } else {
            let place = self.books.waiting.partition_point(|other| other.start_at <= pulse.start_at);
            return self.books.waiting.insert(place, pulse);
        };
        self.books.answers.push((pulse.fruit, answer));
    }

    pub fn recall(&mut self, now: Instant) {
        if let Some(board) = &mut self.board {
            board.cancel(&mut self.books, Miss::BeltUnknown, now);
        }
    }

    /// As [`fire`](Self::fire), for the fruit [`BY_HAND`]. It says what stands in the way.
    pub fn fire_by_hand(&mut self, output: u8, start_at: Instant, length: Duration, now: Instant) -> Result<()> {
        let actuator = &self.config.actuator;
        ensure!(!actuator.is_dry_run(), "this is a dry run, so nothing fires: name a board in actuator.protocol");
        let Limits { shortest, longest, reserve, .. } = self.books.valves.limits(output).with_context(|| {
            let valves: Vec<_> = self.config.valve_outputs().collect();
            format!("output {output} drives no valve: the configured ones are {valves:?}")
        })?;
        let longest = longest.saturating_sub(reserve);
        ensure!(
            (shortest..=longest).contains(&length),
            "a pulse must last from {shortest:.0?} to {longest:.1?}: see actuator.min_pulse_ms and max_on_ms"
        );
        match (&self.fault, self.interlock.block) {
            (_, Some(block @ Block::Washdown)) => bail!("{block}"),
            (Some(fault), _) => bail!("{}", fault.explain(actuator)),
            _ if self.is_starting() => bail!("the board has not answered yet: try again in a moment"),
            (_, Some(block)) => bail!("{block}"),
            _ => {}
        }
        let (start_by, end_at) = (start_at.max(now) + DEAF, start_at + length);
        self.fire(
            Pulse { fruit: BY_HAND, output, start_at, start_count: None, start_by, end_at, shortest: length },
            now,
        );
        Ok(())
    }

    /// Why a pulse by hand that was taken has not been given.
    pub fn explain(&self, miss: Miss) -> anyhow::Error {
        match (miss, self.interlock.block, &self.fault) {
            (Miss::ValveLimit, ..) => anyhow!("the valve has reached its limits: let it rest, and try again"),
            (.., Some(fault)) => anyhow!(fault.explain(&self.config.actuator)),
            (_, Some(block), _) => anyhow!(block),
            _ => anyhow!("the board did not confirm the pulse: try again, and check the cable if it keeps failing"),
        }
    }

    /// Does what is due. Returns when it is next to be called, unless another method is called before.
    pub fn poll(&mut self, now: Instant) -> Instant {
        self.polled_at = now;
        let is_off = self.board.as_ref().is_none_or(|board| board.is_off());
        if let Some((config, _)) = self.moving_to.take_if(|&mut (_, deadline)| is_off || now >= deadline) {
            self.drop_board(now);
            self.books.valves.configure(&config);
            self.books.ever_wired = Outputs::NONE;
            (self.config, self.fault, self.stranded, self.open_at) = (config, None, Outputs::NONE, now);
        }
        self.heed_inputs(now);
        let polled = self
            .poll_board(now)
            .and_then(|wake_at| if self.heed_inputs(now) { self.poll_board(now) } else { Ok(wake_at) });
        let wake_at = polled.unwrap_or_else(|error| {
            self.drop_board(now);
            (self.fault, self.open_at) = (Some(Fault::Port(Arc::new(error))), now + RETRY);
            self.heed_inputs(now);
            self.open_at
        });
        self.judge_board(now);
        wake_at.min(now + WATCH)
    }

    /// Returns whether a block has just begun.
    fn heed_inputs(&mut self, now: Instant) -> bool {
        let was_blocked = self.interlock.block.is_some();
        let plc = if self.config.actuator.protocol == Protocol::None { Default::default() } else { self.config.plc };
        self.interlock.update(&plc, self.books.readings.inputs.fresh(now), now);
        let has_begun = self.interlock.block.is_some() && !was_blocked;
        if has_begun && let Some(board) = &mut self.board {
            board.cancel(&mut self.books, Miss::Blocked, now);
        }
        has_begun
    }

    fn poll_board(&mut self, now: Instant) -> io::Result<Instant> {
        if self.board.is_none() && now >= self.open_at {
            self.board = self.open(now)?;
        }
        let is_sorting = self.is_ready() && self.block().is_none() && !self.config.actuator.is_dry_run();
        match &mut self.board {
            Some(board) => board.poll(&mut self.books, self.is_healthy && is_sorting, now),
            None => Ok(if now < self.open_at { self.open_at } else { now + WATCH }),
        }
    }

    fn open(&mut self, now: Instant) -> io::Result<Option<Box<dyn Board>>> {
        let actuator = &self.config.actuator;
        let mut port = || (self.opener)(actuator).map(|wire| Port::new(wire, actuator, now));
        let mut board: Box<dyn Board> = match actuator.protocol {
            Protocol::None => return Ok(None),
            Protocol::Lcus => Box::new(Held::new(lcus::Lcus::new(port()?, actuator), self.stranded, now)),
            Protocol::Modbus => Box::new(Held::new(modbus::Modbus::new(port()?, actuator, now), self.stranded, now)),
            Protocol::Pulse => Box::new(pulse::PulseBoard::new(port()?, now)),
        };
        board.configure(&self.config, &mut self.books, now);
        self.open_at = now;
        Ok(Some(board))
    }

    fn drop_board(&mut self, now: Instant) {
        if let Some(mut board) = self.board.take() {
            board.cancel(&mut self.books, Miss::Actuator, now);
            self.stranded = board.maybe_left_on();
        }
        (self.books.readings, self.ready_at) = (Readings::default(), None);
    }

    /// Whether the inputs and the count that this board should give are coming.
    fn has_readings(&self, now: Instant) -> bool {
        let (actuator, Readings { inputs, count }) = (&self.config.actuator, &self.books.readings);
        actuator.protocol != Protocol::Modbus
            || (self.config.plc.inputs().next().is_none() || inputs.fresh(now).is_some())
                && (actuator.modbus_count_register.is_none() || count.fresh(now).is_some())
    }

    fn judge_board(&mut self, now: Instant) {
        match self.board.as_ref().map(|board| board.link()) {
            Some(Link::Ready) => {
                let is_early = now < *self.ready_at.get_or_insert(now) + 2 * DEAF;
                let Readings { inputs, count } = &self.books.readings;
                let unread = Fault::Unread(inputs.trouble.or(count.trouble));
                self.fault = Some(unread).filter(|_| !is_early && !self.has_readings(now));
            }
            Some(Link::Down(trouble)) => {
                let is_unheard = matches!(trouble, Trouble::Silent | Trouble::Garbled);
                if !is_unheard || self.ready_at.is_some() || now >= self.open_at + BOOT {
                    self.fault = Some(Fault::Board(trouble));
                }
                if self.ready_at.take().is_some() {
                    self.open_at = now;
                } else if is_unheard && now >= self.open_at + REOPEN && !self.is_closed {
                    self.drop_board(now);
                }
            }
            Some(Link::Opening) if now >= self.open_at + BOOT => self.fault = Some(Fault::Board(Trouble::Refused)),
            Some(Link::Opening) | None => {}
        }
    }

    fn switch_off(&mut self, miss: Miss, now: Instant) {
        if let Some(board) = &mut self.board {
            board.switch_off(&mut self.books, miss, now);
        }
    }

    /// Switches every output off and closes the port, in about a second at most. A lost port is tried again if it
    /// may have an output on, and it is an error if one still may.
    pub fn close(&mut self) -> Result<()> {
        let (started, from) = (Instant::now(), self.polled_at);
        self.close_by(from.max(started), |wake_at| {
            let now = || from.max(started) + started.elapsed();
            thread::sleep(wake_at - now());
            now()
        })
    }

    /// `sleep` returns the time once it has slept until the one that it is given.
    fn close_by(&mut self, mut now: Instant, mut sleep: impl FnMut(Instant) -> Instant) -> Result<()> {
        if std::mem::replace(&mut self.is_closed, true) {
            return Ok(());
        }
        self.moving_to = None;
        self.switch_off(Miss::Stopped, now);
        if self.board.is_none() {
            self.open_at = now;
        }
        // Counted in time that was asked for, so that a host that is held up does not give up early.
        let mut waited = Duration::ZERO;
        let is_done = |it: &Self| it.board.as_ref().map_or(it.stranded.is_empty(), |board| board.is_off());
        while !is_done(self) && waited < CLOSING {
            let wake_at = self.poll(now);
            if !is_done(self) {
                waited += wake_at - now;
                now = sleep(wake_at);
            }
        }
        self.drop_board(now);
        if !self.stranded.is_empty() {
            let cause = self.fault.as_ref().unwrap_or(&Fault::Board(Trouble::Silent)).explain(&self.config.actuator);
            bail!("cannot switch the outputs off, so one may still be on: {cause}");
        }
        Ok(())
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
