//! When each sorting thread last went round its loop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Condition, State};

const HANG: Duration = Duration::from_secs(2);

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

    /// For a thread that has ended in good order.
    pub(super) fn rest(&self) {
        self.last_ms.store(0, Ordering::Relaxed);
    }

    /// `None` before the first beat, and at rest.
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

impl Beats {
    /// By the name of each sorting thread.
    pub(super) fn threads(&self) -> [(&'static str, &Beat); 4] {
        [("camera", &self.camera), ("vision", &self.vision), ("line", &self.line), ("actuator", &self.actuator)]
    }

    /// A thread that hangs cannot report it. Vision is also allowed the time that one frame may take.
    pub(super) fn condition(&self, frame_limit: Duration) -> Condition {
        let patience = |name| HANG + if name == "vision" { frame_limit } else { Duration::ZERO };
        let (name, _) = self.threads().into_iter().find(|(name, beat)| beat.age() > Some(patience(*name)))?;
        Some((State::Fault, format!("the {name} thread hangs: see `dmesg` for a failing driver or a lack of memory")))
    }
}
