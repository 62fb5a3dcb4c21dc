//! What the board tells of the belt, kept so that a frame can be set against the moment of its exposure.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Motion, seconds};

/// Ten seconds of them, at a hundred a second.
const READINGS: usize = 1024;

/// The latest stops and starts of the belt-running input, the oldest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs([Option<(Instant, bool)>; 8]);

impl Runs {
    pub(super) fn note(&mut self, at: Instant, is_stopped: bool) {
        if is_stopped != self.is_stopped() {
            self.0.rotate_left(1);
            self.0[self.0.len() - 1] = Some((at, is_stopped));
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0[self.0.len() - 1].is_some_and(|(_, is_stopped)| is_stopped)
    }

    pub(super) fn is_stopped_at(&self, time: Instant) -> bool {
        self.0.iter().flatten().rfind(|(at, _)| *at <= time).is_some_and(|&(_, is_stopped)| is_stopped)
    }

    /// When it changed, and whether to a stop.
    pub(super) fn changes(&self, after: Instant, until: Instant) -> impl Iterator<Item = (Instant, bool)> {
        self.0.into_iter().flatten().filter(move |(at, _)| after < *at && *at <= until)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub encoder: Option<Motion>,
    pub runs: Runs,
}

/// The line's gauges, over the last few seconds.
pub struct Logbook {
    readings: VecDeque<Motion>,
    runs: Runs,
}

impl Default for Logbook {
    fn default() -> Self {
        Self { readings: VecDeque::with_capacity(READINGS), runs: Runs::default() }
    }
}

impl Logbook {
    pub fn note(&mut self, gauges: Gauges) {
        self.runs = gauges.runs;
        let Some(motion) = gauges.encoder else { return self.readings.clear() };
        self.readings.pop_back_if(|last| last.at >= motion.at);
        if self.readings.len() == READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back(motion);
    }

    /// The latest by the encoder, if there is one.
    pub fn encoder(&self) -> Option<Motion> {
        self.readings.back().copied()
    }

    pub fn at(&self, time: Instant) -> Gauges {
        let next = self.readings.partition_point(|motion| motion.at <= time);
        let encoder = match (next.checked_sub(1).map(|index| self.readings[index]), self.readings.get(next)) {
            (Some(before), Some(&after)) => {
                let share = seconds(before.at, time) / seconds(before.at, after.at);
                let position_mm = before.position_mm + share * (after.position_mm - before.position_mm);
                Some(Motion { at: time, position_mm, ..after })
            }
            (Some(last), None) => Some(last.followed(&self.runs, time)),
            (None, first) => first.copied(),
        };
        Gauges { encoder, runs: self.runs }
    }
}
