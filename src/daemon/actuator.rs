//! The actuator thread: the only one that touches the serial port.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use serde::Serialize;

use super::line::ToLine;
use super::status::Condition;
use super::{Handle, POLL, Shared, State, lock};
use crate::actuator::{Actuator, BY_HAND, Block, Fault, Inputs, objections};
use crate::config::{Config, MAX_OUTPUTS};
use crate::line::{EncoderReading, Pulse};

pub(super) enum ToActuator {
    Fire(Pulse),
    FireByHand(ByHand),
    /// Drop the pulses that are waiting, as the belt's position is lost.
    Recall,
    Configure(Arc<Config>),
    /// End once the pulses under way are over.
    NoMorePulses,
    /// Makes the thread see at once that the daemon is stopping, or that wash-down has changed.
    Wake,
}

pub(super) struct ByHand {
    output: u8,
    /// As soon as it can, if `None`.
    start_at: Option<Instant>,
    length: Duration,
    outcome: SyncSender<Result<()>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BoardStatus {
    /// By output: how often its valve has opened since the start. A dry run opens none.
    pub cycles: BTreeMap<u8, u64>,
    pub inputs: Inputs,
    /// Why nothing may fire, while it may not.
    pub blocked: Option<Block>,
    pub encoder_count: Option<u32>,
}

/// Made without allocating. Those who read it put it into words.
#[derive(Clone)]
struct Snapshot {
    config: Arc<Config>,
    fault: Option<Fault>,
    is_starting: bool,
    cycles: [u64; MAX_OUTPUTS],
    inputs: Inputs,
    blocked: Option<Block>,
    encoder: Option<EncoderReading>,
}

impl Snapshot {
    fn of(actuator: &Actuator) -> Self {
        Self {
            config: actuator.config().clone(),
            fault: actuator.fault().cloned(),
            is_starting: actuator.is_starting(),
            cycles: std::array::from_fn(|index| actuator.valves().cycles(index as u8 + 1)),
            inputs: actuator.inputs(),
            blocked: actuator.block(),
            encoder: actuator.encoder(),
        }
    }

    fn board(&self) -> Condition {
        let actuator = &self.config.actuator;
        let fault = self.fault.as_ref().map(|fault| fault.explain(actuator));
        match fault.or_else(|| objections(&self.config).into_iter().next()) {
            Some(cause) => Some((State::Fault, cause)),
            None if self.is_starting => waiting(),
            None if actuator.only_reads => {
                Some((State::Degraded, "dry run: the board is read, and nothing fires".into()))
            }
            None if actuator.is_dry_run() => {
                Some((State::Degraded, "dry run: nothing fires until actuator.protocol names a board".into()))
            }
            None => None,
        }
    }

    fn interlock(&self) -> Condition {
        match self.blocked? {
            Block::Unreadable if self.is_starting => None,
            block @ (Block::Washdown | Block::NotEnabled) => Some((State::Degraded, block.to_string())),
            block @ (Block::LowAir | Block::Unreadable) => Some((State::Fault, block.to_string())),
        }
    }
}

fn waiting() -> Condition {
    Some((State::Starting, "waiting for the board".into()))
}

/// What the actuator thread tells of itself, and what it must hear however full its queue is.
#[derive(Default)]
pub(super) struct BoardShare {
    snapshot: Mutex<Option<Snapshot>>,
    is_washdown: AtomicBool,
}

impl BoardShare {
    pub(super) fn status(&self) -> BoardStatus {
        let Some(Snapshot { config, cycles, inputs, blocked, encoder, .. }) = lock(&self.snapshot).clone() else {
            return BoardStatus::default();
        };
        let is_valve = |output| config.valve_outputs().any(|valve| valve == output);
        let cycles = (1..).zip(cycles).filter(|&(output, cycles)| cycles > 0 || is_valve(output)).collect();
        BoardStatus { cycles, inputs, blocked, encoder_count: encoder.map(|reading| reading.count) }
    }

    pub(super) fn conditions(&self) -> Vec<(&'static str, Condition)> {
        let snapshot = lock(&self.snapshot).clone();
        snapshot.map_or_else(
            || vec![("actuator", waiting())],
            |it| vec![("actuator", it.board()), ("interlock", it.interlock())],
        )
    }
}

impl Handle {
    /// Gives one pulse, within the valve's limits and the interlocks. It returns once the board has begun it.
    pub fn fire(&self, output: u8, length: Duration) -> Result<()> {
        self.fire_at(output, None, length)
    }

    /// As [`fire`](Self::fire), starting at a given time.
    pub fn fire_at(&self, output: u8, start_at: Option<Instant>, length: Duration) -> Result<()> {
        let (outcome, answer) = sync_channel(1);
        let order = ToActuator::FireByHand(ByHand { output, start_at, length, outcome });
        self.shared.actuator.try_send(order).map_err(|_| anyhow!("the daemon is not taking pulses"))?;
        loop {
            match answer.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if !self.shared.is_stopping() => {}
                Err(_) => bail!("the daemon is stopping"),
            }
        }
    }

    /// While it is on, nothing fires.
    pub fn set_washdown(&self, is_on: bool) {
        self.shared.board.is_washdown.store(is_on, Ordering::Release);
        drop(self.shared.actuator.try_send(ToActuator::Wake));
    }
}

/// Keeps the line up to date. It never waits for the line, as a valve may be open: what does not fit is sent later.
struct Messenger<'a> {
    line: &'a SyncSender<ToLine>,
    by_hand: Option<SyncSender<Result<()>>>,
    is_blocked: bool,
    is_belt_running: Option<bool>,
    encoder: Option<EncoderReading>,
}

impl Messenger<'_> {
    fn tell(&mut self, actuator: &mut Actuator, now: Instant) {
        let send = |message| self.line.try_send(message).is_ok();
        let (is_blocked, is_belt_running) = (actuator.block().is_some(), actuator.inputs().belt_running);
        if is_blocked != self.is_blocked && send(ToLine::Blocked(is_blocked)) {
            self.is_blocked = is_blocked;
        }
        if is_belt_running != self.is_belt_running && send(ToLine::BeltRunning(is_belt_running, now)) {
            self.is_belt_running = is_belt_running;
        }
        let reading = actuator.encoder().filter(|&reading| Some(reading) != self.encoder);
        if actuator.config().uses_encoder() && reading.is_some_and(|reading| send(ToLine::Encoder(reading))) {
            self.encoder = reading;
        }
        let mut by_hand = None;
        actuator.answers(|fruit, answer| match fruit {
            BY_HAND => by_hand.replace(answer).is_none(),
            _ => send(ToLine::Confirm(fruit, answer)),
        });
        if let Some(answer) = by_hand
            && let Some(outcome) = self.by_hand.take()
        {
            drop(outcome.try_send(answer.map(drop).map_err(|miss| actuator.explain(miss))));
        }
    }

    fn fire_by_hand(&mut self, ByHand { output, start_at, length, outcome }: ByHand, actuator: &mut Actuator) {
        let now = Instant::now();
        let start_at = start_at.unwrap_or(now + actuator.config().actuator.notice());
        let taken = match self.by_hand {
            Some(_) => Err(anyhow!("another pulse by hand is on its way: try again")),
            None => actuator.fire_by_hand(output, start_at, length, now),
        };
        match taken {
            Ok(()) => self.by_hand = Some(outcome),
            refusal => drop(outcome.try_send(refusal)),
        }
    }
}

pub(super) fn run(
    shared: &Shared,
    config: Arc<Config>,
    inbox: &Receiver<ToActuator>,
    line: &SyncSender<ToLine>,
) -> Result<()> {
    let mut actuator = Actuator::new(config, Instant::now());
    let mut messenger = Messenger { line, by_hand: None, is_blocked: false, is_belt_running: None, encoder: None };
    let mut has_more_pulses = true;
    while !shared.is_stopping() {
        shared.beats.actuator.beat();
        actuator.set_washdown(shared.board.is_washdown.load(Ordering::Acquire));
        actuator.set_healthy(shared.is_healthy());
        let now = Instant::now();
        let deadline = actuator.poll(now);
        messenger.tell(&mut actuator, now);
        if let Ok(mut snapshot) = shared.board.snapshot.try_lock() {
            *snapshot = Some(Snapshot::of(&actuator));
        }
        if !has_more_pulses && actuator.is_idle() {
            break;
        }
        let first = inbox.recv_timeout(deadline - Instant::now()).ok();
        // Pulses that were handed over together may share a frame. The bound keeps a flood from holding up an edge.
        for message in first.into_iter().chain(inbox.try_iter()).take(MAX_OUTPUTS) {
            match message {
                ToActuator::Fire(pulse) => actuator.fire(pulse, Instant::now()),
                ToActuator::FireByHand(order) => messenger.fire_by_hand(order, &mut actuator),
                ToActuator::Configure(config) => actuator.configure(config, Instant::now()),
                ToActuator::Recall => actuator.recall(Instant::now()),
                ToActuator::NoMorePulses => has_more_pulses = false,
                ToActuator::Wake => {}
            }
        }
    }
    let closed = actuator.close();
    messenger.tell(&mut actuator, Instant::now());
    closed
}
