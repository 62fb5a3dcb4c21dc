//! Pictures of rejected, borderline and sampled good fruit, as the classifier saw them.

mod pool;
mod shelves;

pub(super) use pool::Pool;
pub(super) use shelves::Shelves;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Core, MB, lock};
use crate::daemon::{Settings, State};
use crate::line::{Fate, Record};
use crate::name::Name;
use crate::vision::crops;
use pool::Patch;

/// Of the rate, for rejected, borderline and good fruit. Each has its own, so that none crowds another out.
const SHARES: [f64; 3] = [0.4, 0.4, 0.2];
/// An allowance that goes unused is saved up for this long.
const SAVED_MINUTES: f64 = 2.0;
/// A failure to save stays a concern this long, unless a crop is saved first.
const FAILURE_SHOWN: Duration = Duration::from_secs(30);

/// A fruit whose crop is to be saved.
pub(super) struct Specimen {
    patch: Patch,
    grade: Option<Name>,
    class: Name,
}

/// Picks the fruit whose crops are saved, at a bounded rate.
pub(super) struct Chooser {
    pool: Arc<Pool>,
    threshold: f32,
    borderline: f32,
    per_minute: f64,
    /// For each of [`SHARES`]: how many may be saved now, and when that was worked out.
    allowances: [Option<(f64, Instant)>; 3],
}

impl Chooser {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, threshold: 0.0, borderline: 0.0, per_minute: 0.0, allowances: [None; 3] }
    }

    pub(super) fn configure(&mut self, settings: &Settings) {
        let config = &settings.config;
        (self.threshold, self.borderline) = (config.classifier.threshold, config.records.borderline);
        self.per_minute = config.records.crops_per_minute.into();
        self.pool.configure(config, settings.crop);
    }

    pub(super) fn choose(&mut self, record: &Record, now: Instant) -> Option<Box<Specimen>> {
        let is_borderline = record.score.is_some_and(|score| (score - self.threshold).abs() <= self.borderline);
        let kind = match record.fate {
            _ if is_borderline => Some(1),
            Fate::Passed => record.score.map(|_| 2),
            Fate::Rejected | Fate::Missed(_) => Some(0),
        };
        let allowance = kind.map(|kind| {
            let per_minute = self.per_minute * SHARES[kind];
            let (left, at) = self.allowances[kind].get_or_insert((f64::INFINITY, now));
            *left = (*left + per_minute * (now - *at).as_secs_f64() / 60.0).min((per_minute * SAVED_MINUTES).ceil());
            *at = now;
            left
        });
        let allowance = allowance.filter(|left| **left >= 1.0);
        let patch = self.pool.release(record.fruit, allowance.is_some())?;
        *allowance? -= 1.0;
        Some(Box::new(Specimen { patch, grade: record.grade, class: record.class }))
    }
}

/// The thread that encodes and saves the crops, when nothing else wants the processor.
pub(super) fn run(core: &Core, specimens: &Receiver<(i64, Box<Specimen>)>) {
    // On Linux this is the calling thread's alone.
    let _ = rustix::process::setpriority_process(None, 10);
    let mut reported = None;
    loop {
        let outcome = match specimens.recv_timeout(FAILURE_SHOWN) {
            Ok((id, specimen)) => save(core, id, &specimen),
            // On a full disk no crop comes, and a lower cap is the way to make room.
            Err(RecvTimeoutError::Timeout) => core.shelves.trim(cap_bytes(core)),
            Err(RecvTimeoutError::Disconnected) => break,
        };
        let concern = outcome.err().map(|error| {
            let (folder, cause) = (core.folder.path.display(), error.root_cause().to_string());
            let cause = cause.split(" at path").next().unwrap_or_default();
            (State::Degraded, format!("cannot save crops in {folder}: {cause}: check its space and permissions"))
        });
        if concern != reported {
            core.daemon.report("crops", concern.clone());
            reported = concern;
        }
    }
    core.crops_have_ended.store(true, Ordering::Release);
}

fn save(core: &Core, id: i64, Specimen { patch, grade, class }: &Specimen) -> Result<()> {
    core.shelves.add(id, grade.as_deref(), class, &crops::to_png(&patch.crop()?)?, cap_bytes(core))
}

fn cap_bytes(core: &Core) -> u64 {
    lock(&core.inbox).config.crops_mb * MB
}
