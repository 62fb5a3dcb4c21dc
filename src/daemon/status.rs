//! What the threads tell of themselves, and the one state that it adds up to.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::bench::Spread;
use crate::config::{Backend, Direction};
use crate::line::{Ledger, Overrun};

/// Only `Sorting` is healthy. Each is graver than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Sorting,
    Degraded,
    Starting,
    Fault,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a part keeps the line from being healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Concern {
    pub part: &'static str,
    pub state: State,
    pub cause: String,
}

/// A part's state, and its cause. `None` is all well.
pub(super) type Condition = Option<(State, String)>;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct FrameCounts {
    pub captured: u64,
    /// Displaced by a newer one before vision was free.
    pub skipped: u64,
    /// Corrupt.
    pub dropped: u64,
    pub over_warning: u64,
    pub over_budget: u64,
}

/// A frame's time from exposure to verdict.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Stages<T> {
    /// From exposure until vision takes the frame.
    pub wait: T,
    pub detect: T,
    pub track: T,
    pub classify: T,
    pub total: T,
}

impl<T> Stages<T> {
    pub fn named(&self) -> [(&'static str, &T); 5] {
        let Self { wait, detect, track, classify, total } = self;
        [("wait", wait), ("detect", detect), ("track", track), ("classify", classify), ("total", total)]
    }
}

/// Histograms of a fixed size, in microseconds.
pub struct Timing([Histogram<u64>; 5]);

impl Default for Timing {
    fn default() -> Self {
        let an_hour = 3_600_000_000;
        Self(std::array::from_fn(|_| Histogram::new_with_max(an_hour, 2).expect("valid bounds")))
    }
}

impl Timing {
    pub fn record(&mut self, frame: &Stages<Duration>) {
        for (histogram, (_, took)) in self.0.iter_mut().zip(frame.named()) {
            histogram.saturating_record(took.as_micros() as u64);
        }
    }

    pub fn spreads_ms(&self) -> Stages<Spread> {
        let [wait, detect, track, classify, total] = self.0.each_ref().map(|histogram| {
            let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| histogram.value_at_quantile(share) as f64 / 1000.0);
            Spread { p50, p99, max }
        });
        Stages { wait, detect, track, classify, total }
    }
}

/// Written by the camera and vision threads, and by the supervisor.
pub(super) struct Seeing {
    pub(super) camera: Condition,
    pub(super) engine: Condition,
    pub(super) backend: Option<Backend>,
    pub(super) overrun: Option<Overrun>,
    /// The way that fruit travels, when that is not `belt.direction`.
    pub(super) contrary_direction: Option<Direction>,
    pub(super) frames: FrameCounts,
    pub(super) timing: Timing,
    pub(super) speed_mm_s: f64,
}

impl Seeing {
    pub(super) fn new() -> Self {
        Self {
            camera: None,
            engine: Some((State::Starting, "loading the networks".into())),
            backend: None,
            overrun: None,
            contrary_direction: None,
            frames: FrameCounts::default(),
            timing: Timing::default(),
            speed_mm_s: 0.0,
        }
    }

    pub(super) fn status(&self, actuator: Condition, ledger: Ledger) -> Status {
        let overrun =
            self.overrun.map(|over| (if over.is_fault() { State::Fault } else { State::Degraded }, over.to_string()));
        let belt = self.contrary_direction.map(|direction| {
            let way = format!("{direction:?}").to_lowercase();
            let remedy = format!("set belt.direction = \"{way}\"");
            (State::Fault, format!("the fruit moves {way} in the picture, so nothing is sorted: {remedy}"))
        });
        let parts = [
            ("engine", self.engine.clone()),
            ("camera", self.camera.clone()),
            ("actuator", actuator),
            ("belt", belt),
            ("timing", overrun),
        ];
        let concern =
            |(part, condition): (_, Condition)| condition.map(|(state, cause)| Concern { part, state, cause });
        let concerns: Vec<_> = parts.into_iter().filter_map(concern).collect();
        Status {
            state: concerns.iter().map(|concern| concern.state).max().unwrap_or(State::Sorting),
            concerns,
            backend: self.backend,
            belt_speed_mm_s: self.speed_mm_s,
            ledger,
            frames: self.frames,
            latency_ms: self.timing.spreads_ms(),
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Status {
    pub state: State,
    pub concerns: Vec<Concern>,
    pub backend: Option<Backend>,
    pub belt_speed_mm_s: f64,
    pub ledger: Ledger,
    pub frames: FrameCounts,
    pub latency_ms: Stages<Spread>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contrary_direction_is_a_fault_that_names_the_setting() {
        let seeing = Seeing { engine: None, contrary_direction: Some(Direction::Left), ..Seeing::new() };
        let status = seeing.status(None, Ledger::default());
        assert_eq!(status.state, State::Fault);
        assert!(status.concerns[0].cause.ends_with("set belt.direction = \"left\""), "{:?}", status.concerns);
    }
}
