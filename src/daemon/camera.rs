//! The camera thread: keeps a camera open, and hands on its newest frame.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::newest::Newest;
use super::{OpenCamera, POLL, Shared, State, lock};
use crate::camera::{Capture, Freshness, Reading};
use crate::config::{CameraConfig, CameraSource};

/// Silence or one unchanging frame for this long, or for three frames of a slow camera, is a fault.
const SILENCE: Duration = Duration::from_millis(800);
/// A camera that is starting gets this long, and one that stays silent for this long is opened again.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);
const SILENT: &str = "no usable frame is coming: check the camera, its cable and the [camera] settings";
const FROZEN: &str = "the same frame keeps coming: check the light and the lens, then replug the camera";

pub(super) struct CameraThread<'a> {
    pub(super) shared: &'a Shared,
    pub(super) newest: &'a Newest,
    pub(super) open: OpenCamera,
    pub(super) config: CameraConfig,
    pub(super) changes: Receiver<CameraConfig>,
}

enum Closed {
    Ended,
    Reconfigured,
}

impl CameraThread<'_> {
    pub(super) fn run(mut self) {
        let mut capture = Capture::for_config(&self.config);
        while !self.shared.is_stopping() {
            self.shared.beats.camera.beat();
            match self.stream(&mut capture) {
                Ok(Closed::Ended) => break,
                Ok(Closed::Reconfigured) => {}
                Err(error) => {
                    self.set_condition(State::Fault, format!("{error:#}"));
                    match self.changes.recv_timeout(RETRY) {
                        Ok(config) => self.config = config,
                        Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => break,
                    }
                }
            }
        }
        self.newest.end();
    }

    fn set_condition(&self, state: State, cause: String) {
        self.shared.report("camera", Some((state, cause)));
    }

    fn stream(&mut self, capture: &mut Capture) -> Result<Closed> {
        let mut camera = (self.open)(&self.config)?;
        let silence = SILENCE.max(Duration::from_secs_f64(3.0 / self.config.fps));
        let (mut heard_at, mut is_streaming) = (Instant::now(), false);
        let (mut freshness, mut changed_at) = (Freshness::default(), heard_at);
        while !self.shared.is_stopping() {
            self.shared.beats.camera.beat();
            if let Some(config) = self.changes.try_iter().last() {
                self.config = config;
                self.set_condition(State::Starting, "opening it with the new settings".into());
                return Ok(Closed::Reconfigured);
            }
            match camera.read(capture, POLL)? {
                Reading::Frame => {
                    (heard_at, is_streaming) = (Instant::now(), true);
                    if freshness.is_new(capture.frame().bytes()) {
                        changed_at = heard_at;
                        self.shared.report("camera", None);
                    }
                    let displaced = self.newest.put(capture);
                    let mut frames = lock(&self.shared.frames);
                    frames.captured += 1;
                    frames.skipped += u64::from(displaced);
                }
                Reading::Dropped => lock(&self.shared.frames).dropped += 1,
                Reading::Timeout => {}
                Reading::Ended => break,
            }
            ensure!(heard_at.elapsed() < PATIENCE + silence, SILENT);
            if is_streaming && heard_at.elapsed() > silence {
                is_streaming = false;
                self.set_condition(State::Fault, SILENT.into());
            }
            if is_streaming && heard_at - changed_at > silence {
                // Opening a recording again would play it from its start, and only a made-up one is without noise.
                let is_live = self.config.source == CameraSource::V4l2 || freshness.has_shown_noise();
                ensure!(!is_live || heard_at - changed_at < PATIENCE, FROZEN);
                self.set_condition(State::Fault, FROZEN.into());
            }
        }
        Ok(Closed::Ended)
    }
}
