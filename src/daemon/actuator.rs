//! The actuator thread: the only one that touches the serial port.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;

use super::line::ToLine;
use super::status::Condition;
use super::{Shared, State, lock};
use crate::actuator::Actuator;
use crate::config::{ActuatorConfig, Config, Protocol};
use crate::line::{Air, Pulse};

pub(super) enum ToActuator {
    Fire(Pulse),
    Configure(Arc<Config>),
    /// End once the pulses under way are over.
    NoMorePulses,
    /// Makes the thread see at once that the daemon is stopping.
    Wake,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BoardStatus {
    /// By output: how often its valve has opened since the start.
    pub cycles: BTreeMap<u8, u64>,
}

/// What the actuator thread tells of itself.
#[derive(Default)]
pub(super) struct BoardShare {
    condition: Mutex<Condition>,
}

impl BoardShare {
    pub(super) fn status(&self) -> BoardStatus {
        BoardStatus::default()
    }

    pub(super) fn conditions(&self) -> Vec<(&'static str, Condition)> {
        vec![("actuator", lock(&self.condition).clone())]
    }
}

pub(super) fn run(
    shared: &Shared,
    mut config: Arc<Config>,
    inbox: &Receiver<ToActuator>,
    line: &SyncSender<ToLine>,
) -> Result<()> {
    let mut actuator = Actuator::new(&config, Instant::now());
    let mut has_more_pulses = true;
    loop {
        shared.beats.actuator.beat();
        let deadline = actuator.poll(Instant::now());
        if let Ok(mut published) = shared.board.condition.try_lock() {
            publish(&mut published, &config.actuator, &actuator);
        }
        if !has_more_pulses && actuator.is_idle() {
            break;
        }
        let message = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        match message {
            _ if shared.is_stopping() => break,
            Ok(ToActuator::Fire(pulse)) => {
                let air = Air { output: pulse.output, from: pulse.start_at, until: pulse.end_at };
                drop(line.send(ToLine::Confirm(pulse.fruit, actuator.fire(&pulse, Instant::now()).map(|()| air))))
            }
            Ok(ToActuator::Configure(new)) => {
                actuator.configure(&new, Instant::now());
                config = new;
            }
            Ok(ToActuator::NoMorePulses) => has_more_pulses = false,
            Ok(ToActuator::Wake) | Err(_) => {}
        }
    }
    actuator.close().context("cannot switch the outputs off, so one may still be on: check the board and its cable")
}

fn publish(condition: &mut Condition, config: &ActuatorConfig, actuator: &Actuator) {
    if let Some((error, port)) = actuator.fault().zip(config.port.as_deref()) {
        let remedy = "check the cable, actuator.port, and that this user is in the dialout group";
        *condition = Some((State::Fault, format!("cannot use {}: {error}: {remedy}", port.display())));
    } else if config.protocol != Protocol::None {
        *condition = None;
    } else if !matches!(condition, Some((State::Degraded, _))) {
        *condition = Some((State::Degraded, "dry run: nothing fires until actuator.protocol names a board".into()));
    }
}
