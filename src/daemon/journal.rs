//! Logs what has changed. The sorting threads never log: a stalled log must not stall them.

use std::time::{Duration, Instant};

use log::{Level, info, log, warn};

use super::{Concern, State, Status};

/// A concern whose wording keeps changing, and a run of misses, are each logged at most this often.
const REPEAT: Duration = Duration::from_secs(10);
const TOTALS: Duration = Duration::from_secs(600);

pub(super) struct Journal {
    state: State,
    /// Each with when it was logged.
    concerns: Vec<(Concern, Instant)>,
    missed: u64,
    misses_due: Instant,
    totals_due: Instant,
}

impl Journal {
    pub(super) fn new(now: Instant) -> Self {
        Self { state: State::Starting, concerns: Vec::new(), missed: 0, misses_due: now, totals_due: now + TOTALS }
    }

    pub(super) fn update(&mut self, status: &Status, now: Instant) {
        self.concerns.retain(|(old, logged_at)| {
            let current = status.concerns.iter().find(|new| new.part == old.part);
            if current.is_none() && old.state != State::Starting {
                info!("{}: back to normal", old.part);
            }
            current.is_some_and(|new| new == old || new.state == old.state && now < *logged_at + REPEAT)
        });
        for concern in &status.concerns {
            if self.concerns.iter().all(|(old, _)| old.part != concern.part) {
                let Concern { part, state, cause } = concern;
                let (level, label) = match state {
                    State::Fault => (Level::Error, " fault"),
                    State::Degraded => (Level::Warn, ""),
                    State::Starting | State::Sorting => (Level::Info, ""),
                };
                log!(level, "{part}{label}: {cause}");
                self.concerns.push((concern.clone(), now));
            }
        }
        if std::mem::replace(&mut self.state, status.state) != status.state {
            match status.state {
                State::Sorting => info!("state: sorting"),
                State::Starting => info!("state: starting"),
                state => warn!("state: {state}; the line is unhealthy"),
            }
        }
        if status.ledger.missed > self.missed && now >= self.misses_due {
            warn!("{} fruit to be rejected got no pulse. So far {}", status.ledger.missed - self.missed, status.ledger);
            (self.missed, self.misses_due) = (status.ledger.missed, now + REPEAT);
        }
        if now >= self.totals_due {
            totals(status);
            self.totals_due = now + TOTALS;
        }
    }
}

pub(super) fn totals(status: &Status) {
    let Status { ledger, frames, latency_ms, .. } = status;
    info!("{ledger}");
    if frames.captured > 0 {
        let stages = latency_ms.named().map(|(stage, took)| format!("{stage} {:.1}/{:.1}", took.p50, took.p99));
        info!(
            "{} frames ({} skipped, {} corrupt), belt at {:.0} mm/s; exposure to verdict in ms, median/p99: {}",
            frames.captured,
            frames.skipped,
            frames.dropped,
            status.belt_speed_mm_s,
            stages.join(", ")
        );
    }
}
