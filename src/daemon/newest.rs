//! Hands frames from the camera to vision. Only the newest waits, so a slow engine never builds a backlog.

use std::mem;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::lock;
use crate::camera::Capture;

/// With one buffer here and one at each end, nothing is copied or allocated.
pub(super) struct Newest {
    slot: Mutex<Slot>,
    changed: Condvar,
}

struct Slot {
    capture: Capture,
    is_fresh: bool,
    has_ended: bool,
}

pub(super) enum Taken {
    Frame,
    Nothing,
    Ended,
}

impl Newest {
    pub(super) fn new(capture: Capture) -> Self {
        Self { slot: Mutex::new(Slot { capture, is_fresh: false, has_ended: false }), changed: Condvar::new() }
    }

    /// Swaps in a frame, and tells whether it displaced one that was never looked at.
    pub(super) fn put(&self, capture: &mut Capture) -> bool {
        let mut slot = lock(&self.slot);
        mem::swap(&mut slot.capture, capture);
        self.changed.notify_one();
        mem::replace(&mut slot.is_fresh, true)
    }

    pub(super) fn end(&self) {
        lock(&self.slot).has_ended = true;
        self.changed.notify_one();
    }

    pub(super) fn take(&self, into: &mut Capture, timeout: Duration) -> Taken {
        let waited =
            self.changed.wait_timeout_while(lock(&self.slot), timeout, |slot| !slot.is_fresh && !slot.has_ended);
        let (mut slot, _) = waited.unwrap_or_else(std::sync::PoisonError::into_inner);
        if mem::take(&mut slot.is_fresh) {
            mem::swap(&mut slot.capture, into);
            Taken::Frame
        } else if slot.has_ended {
            Taken::Ended
        } else {
            Taken::Nothing
        }
    }
}
