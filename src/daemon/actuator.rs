//! The actuator thread: the only one that touches the serial port.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Instant;

use anyhow::{Context, Result};

use super::line::ToLine;
use super::status::Condition;
use super::{Shared, State};
use crate::actuator::Actuator;
use crate::config::{ActuatorConfig, Config, Protocol};
use crate::line::Pulse;

pub(super) enum ToActuator {
    Fire(Pulse),
    Configure(Arc<Config>),
    /// End once the pulses under way are over.
    NoMorePulses,
    /// Makes the thread see at once that the daemon is stopping.
    Wake,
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
        let deadline = actuator.poll(Instant::now());
        if let Ok(mut published) = shared.board.try_lock() {
            publish(&mut published, &config.actuator, &actuator);
        }
        if !has_more_pulses && actuator.is_idle() {
            break;
        }
        let message = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        match message {
            _ if shared.is_stopping() => break,
            Ok(ToActuator::Fire(pulse)) => {
                drop(line.send(ToLine::Confirm(pulse.fruit, actuator.fire(&pulse, Instant::now()))))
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
