//! How the records, the alarms and the console follow the daemon, without its knowing of them.

use std::sync::Arc;
use std::time::Instant;

use super::Status;
use crate::config::Config;
use crate::frame::{Frame, Rect, Size};
use crate::line::{FruitId, Record};
use crate::name::Name;

/// A tracked fruit in one frame.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub fruit: FruitId,
    /// In pixels of the whole frame.
    pub rect: Rect,
    pub class: Name,
    /// Of this view, if it was scored.
    pub view_score: Option<f32>,
    /// Over its views so far.
    pub score: Option<f32>,
    pub grade: Option<Name>,
}

/// A frame that has just been judged.
pub struct Look<'a> {
    pub frame: Frame<'a>,
    pub exposed_at: Instant,
    pub config: &'a Config,
    pub fruit: &'a [Seen],
    pub speed_mm_s: f64,
}

/// Runs on the vision thread, once the frame's reports are with the line. It must not wait or allocate.
pub type Watcher = Box<dyn FnMut(&Look) + Send>;

/// What the daemon is sorting by.
#[derive(Clone, Debug)]
pub struct Settings {
    pub config: Arc<Config>,
    pub detector_sha256: String,
    pub classifier_sha256: String,
    pub references_sha256: String,
    /// The classifier's input.
    pub crop: Size,
    /// The references' classes.
    pub grades: Vec<Name>,
}

pub enum Event<'a> {
    Fruit(&'a Record),
    /// About twenty times a second, and once after the last fruit.
    Status(&'a Status),
    /// When sorting starts, and after each reload.
    Settings(&'a Settings),
}

/// Runs on the supervisor's thread. It may allocate, but must leave the disk and the network to another thread.
pub type Listener = Box<dyn FnMut(&Event) + Send>;
