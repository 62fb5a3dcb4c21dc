//! The thread that writes the database. Whatever goes wrong, it raises a concern and tries again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::{Connection, ErrorCode};

use super::batch::{Batch, Chapter, Event, Setup, Turn};
use super::crops::Specimen;
use super::folder::identity;
use super::{Core, Lot, MB, database, lock, now_ms, reader, store};

/// Each write is synced, so this is what a kill or a power cut can cost.
const PERIOD: Duration = Duration::from_secs(1);
/// How long a database that was set aside stays a concern. The reports tell of it for good.
const DAMAGE_SHOWN: Duration = Duration::from_secs(30);

/// What the writer has done, for threads that must not wait for the disk.
#[derive(Default)]
pub(super) struct Progress {
    /// The newest request that has been written, and the newest that has been tried.
    pub written: u64,
    pub tried: u64,
    pub busy_since: Option<Instant>,
    pub failure: Option<String>,
    pub damage: Option<(Instant, String)>,
    pub open_lot: Option<Lot>,
    pub lifetime_cycles: BTreeMap<u8, i64>,
    pub has_ended: bool,
}

impl Progress {
    pub(super) fn recent_damage(&self) -> Option<String> {
        self.damage.as_ref().filter(|(at, _)| at.elapsed() < DAMAGE_SHOWN).map(|(_, what)| what.clone())
    }
}

struct Writer {
    core: Arc<Core>,
    crops: SyncSender<(i64, Box<Specimen>)>,
    database: Option<Connection>,
    /// The identity of the file that was last opened.
    file: Option<(u64, u64)>,
    /// Above the id of every crop, which may outlive its database.
    least_id: i64,
    is_first: bool,
    setup: Option<Setup>,
}

pub(super) fn run(core: Arc<Core>, crops: SyncSender<(i64, Box<Specimen>)>) {
    let mut writer =
        Writer { core: core.clone(), crops, database: None, file: None, least_id: 1, is_first: true, setup: None };
    // A batch that failed is kept as it is, for it may have been written after all.
    let mut failed: Option<(Batch, u64)> = None;
    let (mut due, mut seen) = (Instant::now(), 0);
    loop {
        let wait = due.saturating_duration_since(Instant::now());
        let (mut inbox, _) = (core.asked.wait_timeout_while(lock(&core.inbox), wait, |inbox| inbox.requests == seen))
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let (is_retry, is_closing) = (failed.is_some(), inbox.batch.is_last);
        let (mut batch, request) = failed.take().unwrap_or_else(|| (std::mem::take(&mut inbox.batch), inbox.requests));
        seen = inbox.requests;
        let cap_bytes = (inbox.config.database_mb * MB) as i64;
        drop(inbox);

        due = Instant::now() + PERIOD;
        lock(&core.progress).busy_since = Some(Instant::now());
        let outcome = writer.write_or_start_anew(&mut batch, cap_bytes);
        let mut progress = lock(&core.progress);
        progress.busy_since = None;
        progress.failure = outcome.as_ref().err().map(|error| explain(error, &core));
        match outcome {
            Ok(()) => (progress.written, progress.tried) = (request, progress.tried.max(request)),
            Err(_) => (progress.tried, failed) = (seen, Some((batch, request))),
        }
        drop(progress);
        core.progressed.notify_all();
        if is_retry && failed.is_none() {
            due = Instant::now();
        } else if is_closing {
            break;
        }
    }
    if let Some(database) = writer.database.take() {
        // The one file then holds everything, and can be copied alone.
        drop(database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"));
    }
    lock(&core.progress).has_ended = true;
    core.progressed.notify_all();
}

fn explain(error: &anyhow::Error, core: &Core) -> String {
    let remedy = match database::code(error) {
        Some(ErrorCode::DiskFull) => ": free some space",
        Some(ErrorCode::DatabaseBusy) => ": close the program that has the database open",
        Some(_) => ": check that the disk has space, is not read-only, and that this user may write there",
        None => "",
    };
    let cause = error.downcast_ref::<rusqlite::Error>().map_or_else(|| format!("{error:#}"), ToString::to_string);
    format!("cannot record in {}: {cause}{remedy}", core.folder.path.display())
}

impl Writer {
    fn write_or_start_anew(&mut self, batch: &mut Batch, cap_bytes: i64) -> Result<()> {
        let is_damaged = self.core.has_met_damage.swap(false, Ordering::Relaxed) && self.database.is_some();
        let outcome = match (!is_damaged).then(|| self.write(batch, cap_bytes)) {
            Some(outcome) if !outcome.as_ref().is_err_and(database::is_damage) => outcome,
            _ => self.start_anew().and_then(|()| self.write(batch, cap_bytes)),
        };
        // A full disk would have no room to open it again. After anything else, a new connection knows best.
        if outcome.as_ref().is_err_and(|error| database::code(error) != Some(ErrorCode::DiskFull)) {
            self.database = None;
        }
        outcome
    }

    fn start_anew(&mut self) -> Result<()> {
        self.database = None;
        let folder = &self.core.folder.path;
        let aside = database::set_aside(folder)?;
        let salvaged = database::open_to_write(folder).and_then(|mut new| database::salvage(&aside, &mut new));
        let kept = match salvaged {
            Ok(()) => "lots and totals were copied from it, but not the rows of single fruit",
            Err(_) => "its lots could not be read, so totals start again",
        };
        let what = format!("the database was damaged, and is set aside as {}: {kept}", aside.display());
        lock(&self.core.inbox).batch.add_event(Event::now("database", "fault", &what));
        lock(&self.core.progress).damage = Some((Instant::now(), what));
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        let folder = &self.core.folder;
        folder.claim()?;
        let mut database = database::open_to_write(&folder.path)?;
        let file = identity(&folder.path.join(database::FILE_NAME));
        let is_empty = reader::lots(&database, 1)?.is_empty();
        if std::mem::replace(&mut self.file, file) != file || is_empty {
            self.least_id = self.least_id.max(self.core.shelves.scan() + 1);
        }
        if is_empty && !self.is_first {
            // The file was lost under a running daemon, whose lot and settings carry on.
            let name = lock(&self.core.progress).open_lot.clone().and_then(|lot| lot.name);
            let turns =
                [self.setup.clone().map(Turn::Settings), name.map(|name| Turn::StartLot { name, at_ms: now_ms() })];
            let mut batch = Batch::default();
            batch.chapters.extend(turns.map(|turn| Chapter { turn, ..Chapter::default() }));
            store::write(&mut database, &batch, false, self.least_id)?;
        }
        lock(&self.core.progress).lifetime_cycles = reader::cycles(&database, None)?;
        self.database = Some(database);
        Ok(())
    }

    fn write(&mut self, batch: &mut Batch, cap_bytes: i64) -> Result<()> {
        let file = identity(&self.core.folder.path.join(database::FILE_NAME));
        if self.database.is_none() || file != self.file {
            self.database = None;
            self.open()?;
        } else if batch.chapters.is_empty() && !batch.is_last {
            return Ok(());
        }
        let database = self.database.as_mut().expect("it has been opened");
        let first_id = store::write(database, batch, self.is_first, self.least_id)?;
        self.is_first = false;
        if let Some(first_id) = first_id {
            let mut progress = lock(&self.core.progress);
            for (&output, cycles) in batch.chapters.iter().flat_map(|chapter| &chapter.cycles) {
                *progress.lifetime_cycles.entry(output).or_default() += cycles;
            }
            for (id, row) in (first_id..).zip(batch.chapters.iter_mut().flat_map(|chapter| &mut chapter.rows)) {
                self.least_id = id + 1;
                if let Some(specimen) = row.specimen.take() {
                    drop(self.crops.try_send((id, specimen)));
                }
            }
        }
        for chapter in &batch.chapters {
            if let Some(Turn::Settings(setup)) = &chapter.turn {
                self.setup = Some(setup.clone());
            }
        }
        let newest = reader::lots(database, 1)?.pop();
        lock(&self.core.progress).open_lot = newest.filter(Lot::is_open);
        store::prune(database, cap_bytes)
    }
}
