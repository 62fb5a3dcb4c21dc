//! The line thread: wakes at the line's deadlines, and waits for nothing else.

use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::actuator::ToActuator;
use super::{Condition, Notice, POLL, Shared, lock};
use crate::config::Config;
use crate::line::{Air, EncoderReading, FruitId, Line, Miss, Motion, Order, Report, Tally, USUAL_FRUIT};

pub(super) enum ToLine {
    Motion(Motion),
    Report(Report),
    Confirm(FruitId, Result<Air, Miss>),
    Encoder(EncoderReading),
    /// The belt-running input has changed, or has become unreadable.
    BeltRunning(Option<bool>, Instant),
    /// Whether firing is blocked. A block cancels the pulses of the fruit on its way.
    Blocked(bool),
    Configure(Arc<Config>),
    /// The camera has ended: sort what is on its way, then end.
    NoMoreFruit,
    /// The actuator has ended: count what is left, and end.
    Stop,
}

/// What the line thread tells of itself.
#[derive(Default)]
pub(super) struct LineShare {
    tally: Mutex<Tally>,
}

impl LineShare {
    pub(super) fn tally(&self) -> Tally {
        *lock(&self.tally)
    }

    pub(super) fn conditions(&self) -> Vec<(&'static str, Condition)> {
        Vec::new()
    }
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
        shared.beats.line.beat();
        let first = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        for message in first.into_iter().chain(inbox.try_iter()) {
            match message {
                ToLine::Motion(motion) => line.set_motion(motion),
                ToLine::Report(report) => line.report(report),
                ToLine::Confirm(fruit, outcome) => line.confirm(fruit, outcome.map(drop)),
                ToLine::Encoder(_) | ToLine::BeltRunning(..) | ToLine::Blocked(_) => {}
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
        if let Ok(mut tally) = shared.line.tally.try_lock() {
            *tally = line.tally();
        }
    }
    line.stop(Instant::now(), publish);
    *lock(&shared.line.tally) = line.tally();
    drop(shared.actuator.try_send(ToActuator::NoMorePulses));
}
