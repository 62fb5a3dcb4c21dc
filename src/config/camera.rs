//! The `[camera]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::frame::Size;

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
