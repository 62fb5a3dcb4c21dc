//! An actuator, a wire that can fail and an emulated board, all on a simulated clock.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::actuator::Actuator;
use crate::actuator::emulator::{Blast, Emulator};
use crate::actuator::port::Wire;
use crate::config::{ActuatorConfig, Config, LaneConfig, Protocol, from_ms};
use crate::line::{Air, FruitId, Miss, Pulse};

pub const BOARDS: [Protocol; 3] = [Protocol::Lcus, Protocol::Modbus, Protocol::Pulse];
pub const ANSWERING: [Protocol; 2] = [Protocol::Modbus, Protocol::Pulse];

pub fn config(protocol: Protocol, outputs: &[u8]) -> Config {
    let baud = (protocol == Protocol::Modbus).then_some(115_200);
    Config {
        lanes: outputs.iter().map(|&output| LaneConfig { output, ..Default::default() }).collect(),
        actuator: ActuatorConfig { protocol, port: Some("port".into()), baud, ..Default::default() },
        ..Default::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cable {
    Sound,
    Unplugged,
    /// It takes bytes, and keeps them.
    Wedged,
    /// Nothing reaches the board.
    Deaf,
    /// Nothing comes back.
    Mute,
    /// What comes back has a bit flipped.
    Noisy,
}

pub struct World {
    pub board: Emulator,
    pub cable: Cable,
    pub reply_delay: Duration,
    /// The board's seconds to one true second.
    pub clock_rate: f64,
    /// Every frame that the host has written.
    pub frames: Vec<(Instant, Vec<u8>)>,
    config: ActuatorConfig,
    origin: Instant,
    stuck: Vec<u8>,
    travelling: VecDeque<(Instant, Vec<u8>)>,
    replies: VecDeque<(Instant, Vec<u8>)>,
}

impl World {
    fn board_time(&self, at: Instant) -> Instant {
        self.origin + (at - self.origin).mul_f64(self.clock_rate)
    }

    fn advance(&mut self, now: Instant) {
        if self.cable != Cable::Wedged && !self.stuck.is_empty() {
            self.travelling.push_back((now, std::mem::take(&mut self.stuck)));
        }
        while let Some((at, bytes)) = self.travelling.pop_front_if(|(at, _)| *at <= now) {
            let mut reply = self.board.hear(&bytes, self.board_time(at)).unwrap();
            if let (Cable::Noisy, Some(byte)) = (self.cable, reply.get_mut(3)) {
                *byte ^= 1;
            }
            let request_bytes = if self.config.protocol == Protocol::Pulse { 0 } else { bytes.len() };
            let takes = self.config.byte_time() * (request_bytes + reply.len()) as u32 + self.reply_delay;
            self.replies.extend((self.cable != Cable::Mute).then_some((at + takes, reply)));
        }
        self.board.advance(self.board_time(now));
    }

    fn plugged(&mut self) -> io::Result<&mut Self> {
        if self.cable == Cable::Unplugged { Err(io::Error::other("unplugged")) } else { Ok(self) }
    }

    /// As a power cut does.
    pub fn restart_board(&mut self, now: Instant) {
        self.board = Emulator::new(self.config.protocol, now);
    }
}

impl Wire for Arc<Mutex<World>> {
    fn send(&mut self, bytes: &[u8], now: Instant) -> io::Result<Instant> {
        let mut world = self.lock().unwrap();
        world.plugged()?.frames.push((now, bytes.into()));
        // Host-timed edges are judged as commands, when they are written.
        let takes = if world.config.protocol == Protocol::Pulse { bytes.len() as u32 } else { 0 };
        let at = now + world.config.byte_time() * takes;
        match world.cable {
            Cable::Wedged => world.stuck.extend(bytes),
            Cable::Deaf => {}
            _ => world.travelling.push_back((at, bytes.into())),
        }
        world.advance(now);
        Ok(now)
    }

    fn receive(&mut self, buffer: &mut [u8], now: Instant) -> io::Result<usize> {
        let (mut world, mut count) = (self.lock().unwrap(), 0);
        world.plugged()?.advance(now);
        while let Some((_, bytes)) = world.replies.pop_front_if(|(at, _)| *at <= now) {
            for (place, byte) in buffer[count..].iter_mut().zip(bytes) {
                (*place, count) = (byte, count + 1);
            }
        }
        Ok(count)
    }

    fn unsent(&mut self) -> io::Result<u32> {
        Ok(self.lock().unwrap().plugged()?.stuck.len() as u32)
    }

    fn discard(&mut self) {
        self.lock().unwrap().stuck.clear();
    }
}

pub struct Rig {
    pub actuator: Actuator,
    pub now: Instant,
    pub answers: BTreeMap<u64, Result<Air, Miss>>,
    pub fired: u64,
    world: Arc<Mutex<World>>,
}

impl Rig {
    pub fn unopened(config: Config) -> Self {
        let now = Instant::now();
        let world = Arc::new(Mutex::new(World {
            board: Emulator::new(config.actuator.protocol, now),
            cable: Cable::Sound,
            reply_delay: from_ms(2.0),
            clock_rate: 1.0,
            frames: Vec::new(),
            config: config.actuator.clone(),
            origin: now,
            stuck: Vec::new(),
            travelling: VecDeque::new(),
            replies: VecDeque::new(),
        }));
        world.lock().unwrap().board.pins.inputs = u16::MAX;
        let wire = world.clone();
        let opener = move |_: &ActuatorConfig| {
            let mut world = wire.lock().unwrap();
            world.plugged()?.replies.clear();
            world.stuck.clear();
            Ok(Box::new(wire.clone()) as Box<dyn Wire>)
        };
        let actuator = Actuator::with_opener(Arc::new(config), Box::new(opener), now);
        Self { actuator, now, answers: BTreeMap::new(), fired: 0, world }
    }

    pub fn new(config: Config) -> Self {
        let mut rig = Self::unopened(config);
        rig.run(400.0);
        assert!(rig.actuator.is_ready() && !rig.actuator.is_starting());
        rig
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn is_on(&self, output: u8) -> bool {
        self.world().board.pins.on_since[usize::from(output) - 1].is_some()
    }

    /// In true time.
    pub fn blasts(&self, output: u8) -> Vec<Blast> {
        let world = self.world();
        let truly = |at: Instant| world.origin + (at - world.origin).div_f64(world.clock_rate);
        let own = world.board.pins.blasts.iter().filter(|blast| blast.output == output);
        own.map(|blast| Blast { output, from: truly(blast.from), until: truly(blast.until) }).collect()
    }

    pub fn fault(&self) -> String {
        self.actuator.fault().map(|fault| fault.explain(&self.actuator.config().actuator)).unwrap_or_default()
    }

    /// Bytes come that the board did not send.
    pub fn hear(&self, bytes: Vec<u8>) {
        self.world().replies.push_back((self.now, bytes));
    }

    /// Time passes, and the host does nothing.
    pub fn stall(&mut self, ms: f64) {
        self.now += from_ms(ms);
        self.world().advance(self.now);
    }

    pub fn run(&mut self, ms: f64) {
        let end = self.now + from_ms(ms);
        while self.now < end {
            let wake_at = self.actuator.poll(self.now);
            assert!(wake_at > self.now, "it would spin");
            self.collect();
            self.now = wake_at.min(end);
            self.world().advance(self.now);
        }
    }

    fn collect(&mut self) {
        self.actuator.answers(|fruit, answer| {
            assert!(self.answers.insert(fruit.0, answer).is_none(), "{fruit:?} is answered twice");
            true
        });
    }

    /// As the line makes them, `ahead_ms` beyond the usual notice.
    pub fn pulse(&mut self, output: u8, ahead_ms: f64) -> Pulse {
        let config = self.actuator.config();
        let length = config.pulse_length(output);
        let start_at = self.now + config.actuator.notice() + from_ms(ahead_ms.max(0.0)) - from_ms((-ahead_ms).max(0.0));
        self.fired += 1;
        let (start_by, end_at) = (start_at + length / 2 + from_ms(2.0), start_at + length);
        Pulse {
            fruit: FruitId(self.fired),
            output,
            start_at,
            start_count: None,
            start_by,
            end_at,
            shortest: length / 2,
        }
    }

    pub fn fire(&mut self, output: u8) -> Pulse {
        let pulse = self.pulse(output, 0.0);
        self.actuator.fire(pulse, self.now);
        pulse
    }

    pub fn answer(&self, pulse: &Pulse) -> Result<(), Miss> {
        self.answers[&pulse.fruit.0].map(drop)
    }

    pub fn close(&mut self) -> anyhow::Result<()> {
        let closed = self.actuator.close_by(self.now, |until| {
            self.now = until;
            self.world.lock().unwrap().advance(until);
            until
        });
        self.collect();
        closed
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.close();
        }
    }
}

#[track_caller]
pub fn assert_near(found: Instant, planned: Instant, ms: f64) {
    assert!(
        found.max(planned) - found.min(planned) <= from_ms(ms),
        "{:?} late, {:?} early",
        found - planned,
        planned - found
    );
}
