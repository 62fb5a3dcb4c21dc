//! The `[camera]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};
use crate::frame::Size;

pub(super) const KEYS: Keys = &[
    ("camera.source", Kind::Choice(&["v4l2", "files", "pipe"])),
    ("camera.device", Kind::Path),
    ("camera.path", Kind::Path),
    ("camera.command", Kind::Command),
    ("camera.format", Kind::Choice(&["yuyv", "uyvy", "nv12", "rgb24", "bgr24", "mjpeg"])),
    ("camera.width", Kind::Whole(16, 8192)),
    ("camera.height", Kind::Whole(16, 8192)),
    ("camera.fps", Kind::Number(0.1, 1000.0)),
    ("camera.latency_ms", Kind::Number(0.0, 10_000.0)),
    ("camera.repeat", Kind::Flag),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CameraSource {
    V4l2,
    Files,
    Pipe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CameraFormat {
    Yuyv,
    Uyvy,
    Nv12,
    Rgb24,
    Bgr24,
    Mjpeg,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CameraConfig {
    pub source: CameraSource,
    /// For `v4l2`.
    pub device: PathBuf,
    /// For `files`: the folder that is replayed.
    pub path: Option<PathBuf>,
    /// For `pipe`: the program and its arguments.
    pub command: Vec<String>,
    pub format: CameraFormat,
    pub width: u32,
    pub height: u32,
    pub fps: f64,
    /// From exposure to arrival, where the source gives no timestamp.
    pub latency_ms: f64,
    /// For `files`: start again after the last one.
    pub repeat: bool,
    /// For `v4l2`: controls by name.
    pub controls: BTreeMap<String, i64>,
    /// Where the pipe's command runs: the configuration file's folder.
    #[serde(skip)]
    pub working_dir: PathBuf,
}

impl CameraConfig {
    pub fn size(&self) -> Size {
        Size::new(self.width, self.height)
    }
}

impl Default for CameraConfig {
    fn default() -> Self {
        Self {
            source: CameraSource::V4l2,
            device: "/dev/video0".into(),
            path: None,
            command: Vec::new(),
            format: CameraFormat::Yuyv,
            width: 1280,
            height: 720,
            fps: 30.0,
            latency_ms: 0.0,
            repeat: false,
            controls: BTreeMap::new(),
            working_dir: ".".into(),
        }
    }
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let camera = &config.camera;
    let refuse = |keys: &[&str], message: &str| Err(reader.blame(keys, message));
    match camera.source {
        CameraSource::Pipe if camera.command.is_empty() => {
            return refuse(
                &["camera.source"],
                "a \"pipe\" camera needs camera.command, the program that writes frames",
            );
        }
        CameraSource::Files if camera.path.is_none() => {
            return refuse(&["camera.source"], "a \"files\" camera needs camera.path, the folder of pictures");
        }
        _ => {}
    }
    let shares_colour = matches!(camera.format, CameraFormat::Yuyv | CameraFormat::Uyvy | CameraFormat::Nv12);
    if camera.source != CameraSource::Files {
        if shares_colour && camera.width % 2 == 1 {
            return refuse(&["camera.width"], "camera.width must be even in this camera.format");
        }
        if camera.format == CameraFormat::Nv12 && camera.height % 2 == 1 {
            return refuse(&["camera.height"], "camera.height must be even in this camera.format");
        }
    }
    Ok(())
}
