//! When each sorting thread last went round its loop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) struct Beat {
    origin: Instant,
    last_ms: AtomicU64,
}

impl Default for Beat {
    fn default() -> Self {
        Self { origin: Instant::now(), last_ms: AtomicU64::new(0) }
    }
}

impl Beat {
    pub(super) fn beat(&self) {
        self.last_ms.store(self.origin.elapsed().as_millis() as u64 + 1, Ordering::Relaxed);
    }

    /// `None` before the first beat.
    pub(super) fn age(&self) -> Option<Duration> {
        let last_ms = self.last_ms.load(Ordering::Relaxed).checked_sub(1)?;
        Some(self.origin.elapsed().saturating_sub(Duration::from_millis(last_ms)))
    }
}

#[derive(Default)]
pub(super) struct Beats {
    pub(super) camera: Beat,
    pub(super) vision: Beat,
    pub(super) line: Beat,
    pub(super) actuator: Beat,
    /// Beats while the state is `sorting`.
    pub(super) health: Beat,
}
