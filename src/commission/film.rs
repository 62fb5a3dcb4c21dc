//! A short look through the camera.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::camera::{self, Camera, Capture, Reading};
use crate::config::CameraConfig;

/// As long as the daemon gives a camera that is starting.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Film {
    /// The last frame.
    pub capture: Capture,
    pub fps: Option<f64>,
    pub dropped: u32,
    /// Automatic controls keep their values only while it streams.
    _camera: Box<dyn Camera>,
}

impl Film {
    /// Films for `length` from the first frame, which lets the exposure settle.
    pub fn shoot(config: &CameraConfig, length: Duration) -> Result<Self> {
        let (mut camera, opened) = (camera::open(config)?, Instant::now());
        let (mut capture, mut next) = (Capture::for_config(config), Capture::for_config(config));
        let (mut first, mut frames, mut dropped) = (None, 0_u32, 0);
        while first.map_or(opened.elapsed() < PATIENCE, |(arrived, _): (Instant, _)| arrived.elapsed() < length) {
            match camera.read(&mut next, Duration::from_millis(100))? {
                Reading::Frame => {
                    std::mem::swap(&mut capture, &mut next);
                    first.get_or_insert((Instant::now(), capture.exposed_at));
                    frames += 1;
                }
                Reading::Dropped => dropped += 1,
                Reading::Timeout => {}
                Reading::Ended => break,
            }
        }
        ensure!(frames > 0, "no usable frame came ({dropped} were corrupt): check the cable and the [camera] settings");
        let span = first.map(|(_, exposed_at)| capture.exposed_at - exposed_at).filter(|span| !span.is_zero());
        Ok(Self { fps: span.map(|span| f64::from(frames - 1) / span.as_secs_f64()), capture, dropped, _camera: camera })
    }
}
