//! A folder of pictures, replayed as a camera would deliver them.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use image::RgbImage;

use super::{Camera, Capture, Layout, Reading};
use crate::config::CameraConfig;
use crate::frame::{Size, photo};

/// A picture that is this overdue is dropped unread: the belt does not wait for a slow decoder.
const LONGEST_LAG: Duration = Duration::from_millis(250);

pub(super) struct Files {
    paths: Vec<PathBuf>,
    layout: Layout,
    fps: f64,
    latency: Duration,
    repeat: bool,
    started: Option<Instant>,
    /// How many pictures have had their turn.
    played: usize,
    /// The next picture, decoded ahead of its time.
    waiting: Option<RgbImage>,
    warned: bool,
}

impl Files {
    pub(super) fn open(config: &CameraConfig) -> Result<Self> {
        let folder = config.path.as_deref().context("set camera.path to a folder of pictures")?;
        let paths = photo::list(folder).context("check camera.path")?;
        let first =
            paths.first().with_context(|| format!("{} has no pictures: check camera.path", folder.display()))?;
        let layout = Layout::of(config);
        // A first picture that is torn is dropped in its turn, like any other.
        let waiting = photo::read(first).ok().map(|picture| of_size(picture, layout.size, first)).transpose()?;
        Ok(Self {
            paths,
            layout,
            fps: config.fps,
            latency: super::latency(config),
            repeat: config.repeat,
            started: None,
            played: 0,
            waiting,
            warned: false,
        })
    }

    fn decode_next(&mut self) -> Option<RgbImage> {
        let path = &self.paths[self.played % self.paths.len()];
        let picture = photo::read(path).and_then(|picture| of_size(picture, self.layout.size, path));
        if let Err(error) = &picture
            && !std::mem::replace(&mut self.warned, true)
        {
            log::warn!("{error:#}. It is dropped, as are any more like it");
        }
        picture.ok()
    }
}

/// Scaling a picture to fit would falsify `belt.mm_per_px`.
fn of_size(picture: RgbImage, wanted: Size, path: &Path) -> Result<RgbImage> {
    let size = Size::of(&picture);
    ensure!(size == wanted, "{} is {size}, not {wanted}: set camera.width and camera.height to match", path.display());
    Ok(picture)
}

impl Camera for Files {
    fn read(&mut self, into: &mut Capture, timeout: Duration) -> Result<Reading> {
        if self.played == self.paths.len() && !self.repeat {
            return Ok(Reading::Ended);
        }
        let now = Instant::now();
        let due = *self.started.get_or_insert(now) + Duration::from_secs_f64(self.played as f64 / self.fps);
        if self.waiting.is_none() && now < due + LONGEST_LAG {
            self.waiting = self.decode_next();
        }
        sleep(due.min(now + timeout).saturating_duration_since(Instant::now()));
        if Instant::now() < due {
            return Ok(Reading::Timeout);
        }
        self.played += 1;
        let Some(picture) = self.waiting.take() else { return Ok(Reading::Dropped) };
        into.reshape(self.layout).copy_from_slice(&picture);
        into.exposed_at = due - self.latency;
        Ok(Reading::Frame)
    }
}
