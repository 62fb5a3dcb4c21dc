//! The line thread: wakes at the line's deadlines, and waits for nothing else.

use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::actuator::ToActuator;
use super::{Condition, Notice, POLL, Shared, State, lock};
use crate::config::{Config, SpeedSource};
use crate::line::{
    Air, EncoderReading, FruitId, Gauges, Line, Logbook, Miss, Motion, Order, Report, Tally, USUAL_FRUIT,
};

/// A board gets this long to give its first count.
const PATIENCE: Duration = Duration::from_secs(10);
/// A count that has leapt is reported for this long.
const LEAP_HOLD: Duration = Duration::from_secs(2);
/// Backwards by this share of its cruising speed, the belt is not just rocking.
const BACKWARDS: f64 = 0.1;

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
    belt: Mutex<BeltLog>,
}

#[derive(Default)]
struct BeltLog {
    logbook: Logbook,
    /// Since when an encoder has been wanted, and when it was first heard.
    wanted_at: Option<Instant>,
    heard_at: Option<Instant>,
}

impl BeltLog {
    fn note(&mut self, gauges: Gauges, wants_encoder: bool, now: Instant) {
        self.logbook.note(gauges);
        self.wanted_at = wants_encoder.then(|| self.wanted_at.unwrap_or(now));
        self.heard_at = gauges.encoder.map(|motion| self.heard_at.unwrap_or(motion.at));
    }

    fn condition(&self, now: Instant) -> Condition {
        let (state, cause) = match (self.wanted_at?, self.logbook.encoder()) {
            (wanted_at, None) if now - wanted_at < PATIENCE => (State::Starting, "waiting for its first count"),
            (_, motion) if motion.is_none_or(|motion| motion.is_stale(now)) => (
                State::Fault,
                "the board sends no count, so the belt's motion is unknown: check the board and its cable",
            ),
            (_, Some(motion)) if motion.lost_at > self.heard_at && now - motion.lost_at? < LEAP_HOLD => {
                (State::Fault, "its count has leapt, so the fruit on its way is not sorted: check the board's power")
            }
            (_, Some(motion)) if motion.coasting_mm_s < -BACKWARDS * motion.cruising_mm_s => {
                (State::Degraded, "it counts backwards: if the belt runs forwards, change encoder.reverse")
            }
            _ => return None,
        };
        Some((state, cause.into()))
    }
}

impl LineShare {
    pub(super) fn tally(&self) -> Tally {
        *lock(&self.tally)
    }

    pub(super) fn conditions(&self) -> Vec<(&'static str, Condition)> {
        vec![("encoder", lock(&self.belt).condition(Instant::now()))]
    }

    pub(super) fn gauges_at(&self, time: Instant) -> Gauges {
        lock(&self.belt).logbook.at(time)
    }
}

pub(super) fn run(shared: &Shared, config: &Config, inbox: &Receiver<ToLine>, notices: &SyncSender<Notice>) {
    let mut line = Line::new(config, Motion::steady(Instant::now(), config.belt.speed_mm_s));
    let mut refused = Vec::with_capacity(USUAL_FRUIT);
    let mut deadline = Instant::now();
    let (mut source, mut published) = (config.speed_source(), 0);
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
                ToLine::Confirm(fruit, outcome) => line.confirm(fruit, outcome, Instant::now()),
                ToLine::Encoder(reading) => line.read_encoder(reading),
                ToLine::BeltRunning(is_running, at) => line.set_belt_running(is_running, at),
                ToLine::Blocked(is_blocked) => line.set_blocked(is_blocked),
                ToLine::Configure(config) => {
                    line.configure(&config, Instant::now());
                    source = config.speed_source();
                }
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
        if line.has_stranded_pulses(now) {
            drop(shared.actuator.try_send(ToActuator::Recall));
        }
        refused.drain(..).for_each(|fruit| line.confirm(fruit, Err(Miss::Actuator), now));
        if let Ok(mut belt) = shared.line.belt.try_lock() {
            belt.note(line.gauges(), source == SpeedSource::Encoder, now);
        }
        if line.tally().ledger.fruit != published
            && let Ok(mut tally) = shared.line.tally.try_lock()
        {
            (*tally, published) = (*line.tally(), line.tally().ledger.fruit);
        }
    }
    line.stop(Instant::now(), publish);
    *lock(&shared.line.tally) = *line.tally();
    drop(shared.actuator.try_send(ToActuator::NoMorePulses));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Protocol;

    #[test]
    fn an_encoder_that_is_silent_leaps_or_runs_backwards_is_a_concern() {
        let mut config = Config::default();
        (config.belt.speed, config.encoder.mm_per_count) = (SpeedSource::Encoder, Some(0.1));
        config.actuator.protocol = Protocol::Lcus;
        let start = Instant::now();
        let (mut line, mut log) = (Line::new(&config, Motion::steady(start, 400.0)), BeltLog::default());
        let mut state_after = |times_ms: std::ops::Range<u32>, count: fn(u32) -> Option<u32>| {
            let at = |time_ms: u32| start + Duration::from_millis(time_ms.into());
            for time_ms in times_ms.clone().step_by(10) {
                count(time_ms)
                    .into_iter()
                    .for_each(|count| line.read_encoder(EncoderReading { count, bits: 32, at: at(time_ms) }));
                log.note(line.gauges(), true, at(time_ms));
            }
            log.condition(at(times_ms.end)).map(|(state, _)| state)
        };
        assert_eq!(state_after(0..9000, |_| None), Some(State::Starting));
        assert_eq!(state_after(9000..11_000, |_| None), Some(State::Fault));
        assert_eq!(state_after(11_000..11_500, |ms| Some(4 * ms)), None);
        assert_eq!(state_after(11_500..12_200, |_| None), Some(State::Fault));
        assert_eq!(state_after(12_200..13_000, |ms| Some(4 * ms)), None);
        assert_eq!(state_after(13_000..14_000, |ms| Some(4 * (ms - 13_000))), Some(State::Fault));
        assert_eq!(state_after(14_000..16_000, |ms| Some(4 * (ms - 13_000))), None);
        assert_eq!(state_after(16_000..17_000, |ms| Some(4 * (19_000 - ms))), Some(State::Degraded));
    }
}
