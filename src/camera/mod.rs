//! Where frames come from: a V4L2 device, a folder of pictures, or a command's output.

mod files;
mod freshness;
mod mjpeg;
mod pipe;
mod stamps;
mod v4l2;

pub use freshness::Freshness;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;

use crate::config::{CameraConfig, CameraFormat, CameraSource, from_ms};
use crate::frame::{Frame, PixelFormat, Size};

pub trait Camera: Send {
    /// Waits up to `timeout` for the next frame. `into` holds a frame only after [`Reading::Frame`].
    /// An error means that the camera is broken, and must be opened again.
    fn read(&mut self, into: &mut Capture, timeout: Duration) -> Result<Reading>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Frame,
    Timeout,
    /// A frame came, but cannot be used.
    Dropped,
    /// The pictures ran out, or the command finished cleanly.
    Ended,
}

pub fn open(config: &CameraConfig) -> Result<Box<dyn Camera>> {
    Ok(match config.source {
        CameraSource::V4l2 => Box::new(v4l2::V4l2::open(config)?),
        CameraSource::Files => Box::new(files::Files::open(config)?),
        CameraSource::Pipe => Box::new(pipe::Pipe::open(config)?),
    })
}

/// Like [`open`], but it finds a V4L2 camera again that has come back under another number.
pub fn opener() -> impl FnMut(&CameraConfig) -> Result<Box<dyn Camera>> + Send {
    let mut finder = v4l2::Finder::new("/sys/class/video4linux");
    move |config| match config.source {
        CameraSource::V4l2 => finder.open(&config.device, |device| open(&CameraConfig { device, ..config.clone() })),
        _ => open(config),
    }
}

/// The present value and the range of each control that can be read, by its name. The camera may be in use.
pub fn controls(config: &CameraConfig) -> Result<BTreeMap<String, (i64, RangeInclusive<i64>)>> {
    match config.source {
        CameraSource::V4l2 => v4l2::read_controls(&config.device),
        _ => Ok(BTreeMap::new()),
    }
}

/// A reusable buffer for one frame.
pub struct Capture {
    /// The driver's stamp where that is sane, or else the frame's arrival less `camera.latency_ms`.
    pub exposed_at: Instant,
    layout: Layout,
    bytes: Vec<u8>,
}

impl Capture {
    pub fn for_config(config: &CameraConfig) -> Self {
        let layout = Layout::of(config);
        Self { exposed_at: Instant::now(), layout, bytes: vec![0; layout.bytes()] }
    }

    pub fn frame(&self) -> Frame<'_> {
        let Layout { format, size } = self.layout;
        Frame::new(format, size, &self.bytes).expect("the configuration's checks refuse a size that misfits its format")
    }

    /// The bytes to fill. A buffer from before a reload takes the new layout.
    fn reshape(&mut self, layout: Layout) -> &mut Vec<u8> {
        self.layout = layout;
        self.bytes.resize(layout.bytes(), 0);
        &mut self.bytes
    }
}

/// What a camera hands on, once any compression is undone.
#[derive(Clone, Copy)]
struct Layout {
    format: PixelFormat,
    size: Size,
}

impl Layout {
    fn of(config: &CameraConfig) -> Self {
        let format = match config.format {
            _ if config.source == CameraSource::Files => PixelFormat::Rgb24,
            CameraFormat::Yuyv => PixelFormat::Yuyv,
            CameraFormat::Uyvy => PixelFormat::Uyvy,
            CameraFormat::Nv12 => PixelFormat::Nv12,
            CameraFormat::Bgr24 => PixelFormat::Bgr24,
            CameraFormat::Rgb24 | CameraFormat::Mjpeg => PixelFormat::Rgb24,
        };
        Self { format, size: config.size() }
    }

    fn bytes(self) -> usize {
        self.format.frame_bytes(self.size)
    }
}

fn latency(config: &CameraConfig) -> Duration {
    from_ms(config.latency_ms)
}

/// Waits until one of `files` is ready, and says whether any was before `deadline`.
fn poll_until(files: &mut [PollFd], deadline: Instant) -> io::Result<bool> {
    loop {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        match rustix::event::poll(files, left.as_ref()) {
            Err(Errno::INTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}
