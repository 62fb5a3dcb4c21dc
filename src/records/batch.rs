//! What waits in memory to be written. It is bounded, and the counts are the last to give way.

use std::collections::BTreeMap;

use serde::Serialize;

use super::crops::Specimen;
use crate::daemon::Settings;
use crate::line::{Fate, Record};
use crate::name::Name;

/// Ten minutes of a fast lane, in 4 MB.
pub(super) const MOST_ROWS: usize = 20_000;
const MOST_SPECIMENS: usize = 128;
const MOST_EVENTS: usize = 1000;
const MOST_CHAPTERS: usize = 1000;

/// What the fruit of one tally has in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    /// From 1.
    pub lane: u32,
    pub class: Name,
    pub grade: Name,
    pub exit: Name,
    pub fate: &'static str,
    pub cause: Name,
    pub is_swept: bool,
}

/// The name that JSON has for a plain variant.
pub(super) fn word(variant: impl Serialize) -> Name {
    serde_json::to_value(variant).ok().and_then(|text| Name::from(text.as_str()?).ok()).unwrap_or_default()
}

impl Kind {
    pub(super) fn of(record: &Record) -> Self {
        let (fate, cause) = match record.fate {
            Fate::Passed => ("passed", Name::new()),
            Fate::Rejected => ("rejected", Name::new()),
            Fate::Missed(miss) => ("missed", word(miss)),
        };
        Self {
            lane: record.lane.map_or(0, |lane| lane as u32 + 1),
            class: if record.class.is_empty() { word("unnamed") } else { record.class },
            grade: record.grade.unwrap_or_default(),
            exit: record.exit.unwrap_or_default(),
            fate,
            cause,
            is_swept: record.is_swept,
        }
    }
}

pub(super) struct Row {
    pub kind: Kind,
    pub at_ms: i64,
    pub score: Option<f32>,
    pub views: u32,
    pub diameter_mm: f64,
    pub specimen: Option<Box<Specimen>>,
}

/// A part's change of state.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub at_ms: i64,
    pub part: String,
    pub state: String,
    pub cause: String,
}

impl Event {
    pub(super) fn now(part: &str, state: impl ToString, cause: impl Into<String>) -> Self {
        Self { at_ms: super::now_ms(), part: part.into(), state: state.to_string(), cause: cause.into() }
    }
}

/// The settings in use from some moment on.
#[derive(Clone, Debug, Serialize)]
pub struct Setup {
    pub at_ms: i64,
    pub version: String,
    pub detector_sha256: String,
    pub classifier_sha256: String,
    pub references_sha256: String,
    pub keys: BTreeMap<String, String>,
}

impl Setup {
    pub(super) fn now(settings: &Settings) -> Self {
        let config = &settings.config;
        let mut keys = config.written.clone();
        // Reports go to customers, and a camera's command can hold its password.
        keys.retain(|key, _| !key.starts_with("console."));
        if let Some(command) = keys.get_mut("camera.command") {
            *command = format!("(hidden: {:.4})", crate::engine::sha256(command.as_bytes()));
        }
        keys.insert("classifier.threshold".into(), config.classifier.threshold.to_string());
        keys.insert("actuator.protocol".into(), format!("{:?}", config.actuator.protocol).to_lowercase());
        Self {
            at_ms: super::now_ms(),
            version: env!("CARGO_PKG_VERSION").into(),
            detector_sha256: settings.detector_sha256.clone(),
            classifier_sha256: settings.classifier_sha256.clone(),
            references_sha256: settings.references_sha256.clone(),
            keys,
        }
    }
}

/// What parts the fruit before it from the fruit after.
pub(super) enum Turn {
    StartLot { name: String, at_ms: i64 },
    EndLot { at_ms: i64 },
    Settings(Setup),
}

/// A stretch of sorting in one lot, with one setup.
#[derive(Default)]
pub(super) struct Chapter {
    pub turn: Option<Turn>,
    /// When it first counted something.
    pub since_ms: Option<i64>,
    pub counts: BTreeMap<Kind, i64>,
    pub cycles: BTreeMap<u8, i64>,
    pub rows: Vec<Row>,
    pub events: Vec<Event>,
}

/// It is written whole, or not at all.
pub(super) struct Batch {
    pub token: i64,
    pub chapters: Vec<Chapter>,
    /// The daemon has stopped.
    pub is_last: bool,
    rows: usize,
    specimens: usize,
    events: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self { token: rand::random(), chapters: Vec::new(), is_last: false, rows: 0, specimens: 0, events: 0 }
    }
}

impl Batch {
    fn chapter(&mut self) -> &mut Chapter {
        if self.chapters.is_empty() {
            self.chapters.push(Chapter::default());
        }
        self.chapters.last_mut().expect("there is one")
    }

    fn counting(&mut self) -> &mut Chapter {
        let chapter = self.chapter();
        chapter.since_ms.get_or_insert_with(super::now_ms);
        chapter
    }

    /// `false` if there is no room for it.
    pub(super) fn turn(&mut self, turn: Turn) -> bool {
        let has_room = self.chapters.len() < MOST_CHAPTERS;
        if has_room {
            self.chapters.push(Chapter { turn: Some(turn), ..Chapter::default() });
        }
        has_room
    }

    pub(super) fn count(&mut self, kind: Kind, fruit: i64) {
        *self.counting().counts.entry(kind).or_default() += fruit;
    }

    pub(super) fn add_fruit(&mut self, mut row: Row) {
        self.count(row.kind, 1);
        if self.rows < MOST_ROWS {
            row.specimen = row.specimen.filter(|_| self.specimens < MOST_SPECIMENS);
            self.specimens += usize::from(row.specimen.is_some());
            self.rows += 1;
            self.chapter().rows.push(row);
        }
    }

    pub(super) fn add_cycles(&mut self, output: u8, cycles: i64) {
        *self.counting().cycles.entry(output).or_default() += cycles;
    }

    pub(super) fn add_event(&mut self, event: Event) {
        if self.events < MOST_EVENTS {
            self.events += 1;
            self.chapter().events.push(event);
        }
    }
}
