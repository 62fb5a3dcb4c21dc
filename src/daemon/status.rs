//! What the threads tell of themselves, and the one state that it adds up to.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::{BoardStatus, Shared, lock};
use crate::bench::Spread;
use crate::config::{Backend, from_ms};
use crate::line::Ledger;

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
pub type Condition = Option<(State, String)>;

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

#[derive(Clone, Serialize)]
pub struct Status {
    pub state: State,
    pub concerns: Vec<Concern>,
    pub backend: Option<Backend>,
    pub belt_speed_mm_s: f64,
    pub ledger: Ledger,
    pub lanes: Vec<Ledger>,
    pub board: BoardStatus,
    pub frames: FrameCounts,
    pub latency_ms: Stages<Spread>,
}

impl Status {
    /// For the healthy output. A PLC stops the feed without it, and failing records must not cost the sorting.
    pub fn is_healthy(&self) -> bool {
        self.concerns.iter().all(|concern| ["records", "crops", "socket"].contains(&concern.part))
    }

    /// The concern that sets the state.
    pub fn gravest(&self) -> Option<&Concern> {
        self.concerns.iter().find(|concern| concern.state == self.state)
    }

    pub(super) fn of(shared: &Shared) -> Self {
        let (tally, board) = (shared.line.tally(), shared.board.status());
        let (lanes, limit_ms) = lock(&shared.settings)
            .as_ref()
            .map_or((0, 0.0), |settings| (settings.config.lanes.len(), settings.config.budget.limit_ms));
        let mut parts: Vec<_> = lock(&shared.conditions).iter().map(|(&part, it)| (part, Some(it.clone()))).collect();
        parts.push(("threads", shared.beats.condition(from_ms(limit_ms))));
        parts.extend(shared.board.conditions());
        parts.extend(shared.line.conditions());
        let (backend, frames) = (*lock(&shared.backend), *lock(&shared.frames));
        let seeing = lock(&shared.seeing);
        parts.extend(seeing.conditions());
        let concern =
            |(part, condition): (_, Condition)| condition.map(|(state, cause)| Concern { part, state, cause });
        let concerns: Vec<_> = parts.into_iter().filter_map(concern).collect();
        Self {
            state: concerns.iter().map(|concern| concern.state).max().unwrap_or(State::Sorting),
            concerns,
            backend,
            belt_speed_mm_s: seeing.speed_mm_s,
            ledger: tally.ledger,
            lanes: tally.lanes[..lanes].into(),
            board,
            frames,
            latency_ms: seeing.timing.spreads_ms(),
        }
    }
}
