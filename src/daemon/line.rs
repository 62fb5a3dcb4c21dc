//! The line thread: wakes at the line's deadlines, and waits for nothing else.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Instant;

use super::actuator::ToActuator;
use super::{Notice, POLL, Shared, lock};
use crate::config::Config;
use crate::line::{FruitId, Line, Miss, Motion, Order, Report, USUAL_FRUIT};

pub(super) enum ToLine {
    Motion(Motion),
    Report(Report),
    Confirm(FruitId, Result<(), Miss>),
    Configure(Arc<Config>),
    /// The camera has ended: sort what is on its way, then end.
    NoMoreFruit,
    /// The actuator has ended: count what is left, and end.
    Stop,
}

pub(super) fn run(shared: &Shared, config: &Config, inbox: &Receiver<ToLine>, notices: &SyncSender<Notice>) {
    let mut line = Line::new(config, Motion::steady(Instant::now(), config.belt.speed_mm_s));
    let mut refused = Vec::with_capacity(USUAL_FRUIT);
    let mut deadline = Instant::now();
    let (mut has_more_fruit, mut is_stopped) = (true, false);
    // Records may be lost to a supervisor that is far behind. The ledger never is.
    let publish = |order| {
        if let Order::Counted(record) = order {
            drop(notices.try_send(Notice::Fruit(record)));
        }
    };
    while !is_stopped && (has_more_fruit || !line.is_empty()) {
        let first = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        for message in first.into_iter().chain(inbox.try_iter()) {
            match message {
                ToLine::Motion(motion) => line.set_motion(motion),
                ToLine::Report(report) => line.report(report),
                ToLine::Confirm(fruit, outcome) => line.confirm(fruit, outcome),
                ToLine::Configure(config) => line.configure(&config),
                ToLine::NoMoreFruit => has_more_fruit = false,
                ToLine::Stop => is_stopped = true,
            }
        }
        let now = Instant::now();
        deadline = now + POLL;
        if !shared.is_stopping() {
            let due = line.poll(now, |order| match order {
                Order::Fire(pulse) if shared.actuator.try_send(ToActuator::Fire(pulse)).is_err() => {
                    refused.push(pulse.fruit)
                }
                _ => publish(order),
            });
            deadline = due.map_or(deadline, |due| due.min(deadline));
        }
        refused.drain(..).for_each(|fruit| line.confirm(fruit, Err(Miss::Actuator)));
        if let Ok(mut ledger) = shared.ledger.try_lock() {
            *ledger = line.ledger();
        }
    }
    line.stop(Instant::now(), publish);
    *lock(&shared.ledger) = line.ledger();
    drop(shared.actuator.try_send(ToActuator::NoMorePulses));
}
