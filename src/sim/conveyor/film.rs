//! The camera over the virtual belt.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use image::RgbImage;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::belt::Belt;
use crate::daemon::{Handle, State, make_urgent};

/// A frame that is ready later than this after its time is left out, as the pipe would stamp it wrongly.
const PUNCTUAL: Duration = Duration::from_millis(3);
/// The belt waits this long for the board to answer.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(super) struct Film<'a> {
    pub(super) fifo: &'a Path,
    pub(super) daemon: &'a Handle,
    pub(super) has_ended: &'a AtomicBool,
    /// Set when the belt starts.
    pub(super) started: &'a OnceLock<Instant>,
}

impl Film<'_> {
    /// Opens the pipe once the daemon has opened its other end. `None` if it has ended instead.
    fn connect(&self) -> Result<Option<File>> {
        while !self.has_ended.load(Ordering::Acquire) {
            match rustix::fs::open(self.fifo, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
                Err(Errno::NXIO) => thread::sleep(RETRY),
                opened => {
                    let pipe = opened?;
                    rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
                    // A smaller pipe is only slower.
                    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
                    return Ok(Some(pipe.into()));
                }
            }
            let concerns = self.daemon.status().concerns;
            let fault = concerns.iter().find(|it| it.state == State::Fault && ["engine", "camera"].contains(&it.part));
            if let Some(fault) = fault.filter(|_| self.started.get().is_none()) {
                bail!("{}: {}", fault.part, fault.cause);
            }
        }
        Ok(None)
    }

    /// Writes each frame at the moment that it shows. `on_frame` gets the belt's start, and the seconds since.
    pub(super) fn run(&self, belt: &mut Belt, mut on_frame: impl FnMut(&mut Belt, Instant, f64)) -> Result<()> {
        // A real camera is not held up by the work on its frames.
        make_urgent();
        let (mut pipe, connected) = (self.connect()?, Instant::now());
        let is_waiting =
            || self.daemon.status().concerns.iter().any(|it| it.part == "actuator" && it.state >= State::Starting);
        while pipe.is_some() && is_waiting() && connected.elapsed() < PATIENCE {
            thread::sleep(RETRY);
        }
        let started = *self.started.get_or_init(Instant::now);
        let mut picture = RgbImage::new(belt.config.camera.width, belt.config.camera.height);
        let (fps, mut drawing, mut noise) = (belt.config.camera.fps, Duration::ZERO, 0_u8);
        while let Some(open) = &mut pipe {
            let begun = Instant::now();
            let time_s = ((begun + drawing - started).as_secs_f64() * fps).ceil() / fps;
            let has_more = belt.run_to(time_s);
            belt.draw(time_s, &mut picture);
            // No two frames of a real sensor are alike, and the daemon takes one that repeats for frozen.
            noise = noise.wrapping_add(1);
            picture.get_pixel_mut(0, 0).0[2] = noise;
            // Room for a slow draw, kept for a while after one.
            drawing = begun.elapsed().mul_f64(1.2).max(drawing.mul_f64(0.9));
            let due = started + Duration::from_secs_f64(time_s);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if due.elapsed() < PUNCTUAL && open.write_all(&picture).is_err() {
                drop(pipe);
                pipe = self.connect()?;
            }
            on_frame(belt, started, time_s);
            if !has_more {
                break;
            }
        }
        Ok(())
    }
}
