//! Lots, counts, evidence and reports.
//!
//! The sorting threads only ever leave things in memory. One thread writes the database and another the crops,
//! so a disk that is full, read-only, damaged or stalled costs records and nothing else.

mod batch;
mod crops;
mod database;
mod folder;
mod reader;
mod recorder;
mod report;
mod store;
mod writer;

pub use folder::{Folder, identity};
pub use reader::{Fruit, Lot, Reader};
pub use report::{Report, grouped, local_time, percent};

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;

use crate::config::{Config, RecordsConfig};
use crate::daemon::{Daemon, Handle, State};
use crate::sync::lock;
use batch::{Batch, Event, Turn};
use crops::{Chooser, Pool, Shelves};
use recorder::Recorder;
use writer::Progress;

const MB: u64 = 1_000_000;
/// The longest that anyone waits for the writer.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_NAME_LETTERS: usize = 100;
const CROPS_QUEUED: usize = 128;

/// A request that is wrong in itself, whatever the state of the disk.
#[derive(Debug)]
pub struct Refused(pub String);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A lot's name as it is kept.
pub fn lot_name(text: &str) -> Result<&str, Refused> {
    let name = text.trim();
    if name.is_empty() || name.chars().count() > MOST_NAME_LETTERS || name.contains(char::is_control) {
        return Err(Refused(format!("a lot's name takes from 1 to {MOST_NAME_LETTERS} letters, on one line")));
    }
    Ok(name)
}

/// What waits for the writer.
struct Inbox {
    batch: Batch,
    config: RecordsConfig,
    /// How often it has been asked to write at once.
    requests: u64,
}

/// `recorder` is locked before `inbox`. Neither, nor `progress`, is ever held while the disk is waited for.
struct Core {
    daemon: Handle,
    folder: Folder,
    shelves: Shelves,
    recorder: Mutex<Recorder>,
    inbox: Mutex<Inbox>,
    asked: Condvar,
    progress: Mutex<Progress>,
    progressed: Condvar,
    /// Set by a reader, for the writer to act on.
    has_met_damage: AtomicBool,
    crops_have_ended: AtomicBool,
}

/// Reaches the records of a running daemon from any thread. What returns a `Result` may wait for the disk.
#[derive(Clone)]
pub struct Records(Option<Arc<Core>>);

impl Records {
    pub fn attach(daemon: &mut Daemon, config: &Config) -> Self {
        let Some(dir) = &config.records.dir else { return Self(None) };
        let pool = Arc::new(Pool::default());
        let mut batch = Batch::default();
        batch.add_event(Event::now("daemon", "started", ""));
        let core = Arc::new(Core {
            daemon: daemon.handle(),
            folder: Folder::new(dir.clone()),
            shelves: Shelves::new(dir.clone()),
            recorder: Mutex::new(Recorder::new(Chooser::new(pool.clone()))),
            inbox: Mutex::new(Inbox { batch, config: config.records.clone(), requests: 0 }),
            asked: Condvar::new(),
            progress: Mutex::default(),
            progressed: Condvar::new(),
            has_met_damage: AtomicBool::new(false),
            crops_have_ended: AtomicBool::new(false),
        });
        let (to_crops, specimens) = sync_channel(CROPS_QUEUED);
        let [writing, cropping, hearing] = [(); 3].map(|()| core.clone());
        let named = |name: &str| thread::Builder::new().name(name.into());
        let started = (named("crops").spawn(move || crops::run(&cropping, &specimens)))
            .and_then(|_| named("records").spawn(move || writer::run(writing, to_crops)));
        if let Err(error) = started {
            core.daemon.report("records", Some((State::Degraded, format!("cannot start recording: {error}"))));
            return Self(None);
        }
        daemon.watch(move |look| pool.watch(&look.frame, look.fruit));
        daemon.listen(move |event| lock(&hearing.recorder).hear(event, &hearing));
        Self(Some(core))
    }

    /// Writes what is left, in bounded time.
    pub fn close(&self) {
        let Some(core) = &self.0 else { return };
        core.ask(|recorder, batch| {
            recorder.counts.finish(batch);
            recorder.troubles.restart(batch);
            batch.add_event(Event::now("daemon", "stopped", ""));
            batch.is_last = true;
        });
        let deadline = Instant::now() + PATIENCE;
        let progress = core.wait(|progress| progress.has_ended);
        match &progress.failure {
            _ if !progress.has_ended => return log::error!("the last records are lost: the disk does not answer"),
            Some(failure) => log::error!("the last records are lost: {failure}"),
            None => {}
        }
        drop(progress);
        while Instant::now() < deadline {
            if core.crops_have_ended.load(Ordering::Acquire) {
                return core.folder.release();
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn folder(&self) -> Option<&Folder> {
        self.0.as_ref().map(|core| &core.folder)
    }

    fn core(&self) -> Result<&Core> {
        self.0.as_deref().context("no records are kept: set records.dir, and restart")
    }

    /// Returns once all fruit so far is on the disk.
    pub fn flush(&self) -> Result<()> {
        let core = self.core()?;
        core.written(core.ask(|_, _| {}).1)
    }

    /// Ends the open lot, if there is one. Fruit counts in the lot that is open when it reaches its nozzle.
    pub fn start_lot(&self, name: &str) -> Result<Lot> {
        self.turn(Turn::StartLot { name: lot_name(name)?.into(), at_ms: now_ms() })?;
        self.open_lot().context("the lot has been ended again")
    }

    pub fn end_lot(&self) -> Result<Lot> {
        // With the disk out of order, a lot may be open that only memory knows of.
        let is_level = self.flush().is_ok();
        let open = self.open_lot();
        ensure!(open.is_some() || !is_level, Refused("no lot is open".into()));
        self.turn(Turn::EndLot { at_ms: now_ms() })?;
        self.read(|database| match open {
            Some(lot) => reader::lot(database, lot.number),
            None => reader::lots(database, 1)?.pop().context("no lot is open"),
        })
    }

    fn turn(&self, turn: Turn) -> Result<()> {
        let core = self.core()?;
        let (is_taken, request) = core.ask(|recorder, batch| {
            recorder.troubles.restart(batch);
            batch.turn(turn)
        });
        ensure!(is_taken, "too many changes wait for the disk: `culler status` says what is wrong with it");
        core.written(request).context("the change of lot holds, but only in memory until it can be written")
    }

    /// As of the last write.
    pub fn open_lot(&self) -> Option<Lot> {
        lock(&self.0.as_ref()?.progress).open_lot.clone()
    }

    /// By output, over all lots, as of the last write.
    pub fn lifetime_cycles(&self) -> BTreeMap<u8, i64> {
        self.0.as_ref().map(|core| lock(&core.progress).lifetime_cycles.clone()).unwrap_or_default()
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let core = self.core()?;
        let outcome = core.folder.claim().and_then(|()| read(&database::open_to_read(&core.folder.path)?));
        let outcome = outcome.inspect_err(|error| {
            core.has_met_damage.fetch_or(database::is_damage(error), Ordering::Relaxed);
        });
        match outcome {
            Err(error) if !error.is::<Refused>() => {
                Err(error.context(format!("cannot read the records in {}", core.folder.path.display())))
            }
            outcome => outcome,
        }
    }

    /// The newest first.
    pub fn lots(&self, limit: usize) -> Result<Vec<Lot>> {
        self.read(|database| reader::lots(database, limit))
    }

    pub fn report(&self, number: i64) -> Result<Report> {
        // What has been written can be reported even while no more can.
        drop(self.flush());
        self.read(|database| reader::report(database, &[number]))
    }

    /// The newest first. Fruit that other references or another classifier scored is left out.
    pub fn recent(&self, limit: usize) -> Result<Vec<Fruit>> {
        let shelves = &self.core()?.shelves;
        Ok(self.read(|database| reader::recent(database, limit))?.into_iter().map(|it| shelves.mark(it)).collect())
    }

    /// The newest `limit` of the `wanted` fruit that have a crop, and an id under `before`.
    pub fn gallery(&self, before: Option<i64>, limit: usize, wanted: impl Fn(&Fruit) -> bool) -> Result<Vec<Fruit>> {
        let shelves = &self.core()?.shelves;
        self.read(|database| {
            let database = database.unchecked_transaction()?;
            let fruit =
                shelves.ids_before(before.unwrap_or(i64::MAX)).into_iter().rev().map(|id| {
                    Ok(shelves.mark(reader::fruit(&database, id)?.unwrap_or(Fruit { id, ..Fruit::default() })))
                });
            fruit.filter(|fruit: &Result<_>| fruit.as_ref().map_or(true, &wanted)).take(limit).collect()
        })
    }

    /// As a PNG.
    pub fn crop(&self, id: i64) -> Result<Option<Vec<u8>>> {
        self.core()?.shelves.read(id)
    }

    /// Says what a fruit really is, which keeps its crop for good. `None` takes that back.
    pub fn correct(&self, id: i64, label: Option<&str>) -> Result<()> {
        self.core()?.shelves.correct(id, label)
    }

    /// How many crops have each label.
    pub fn corrections(&self) -> BTreeMap<String, usize> {
        self.0.as_ref().map(|core| core.shelves.corrections()).unwrap_or_default()
    }

    /// Holds the corrected crops as `LABEL/*`, which `enrol` takes.
    pub fn corrected_dir(&self) -> Result<PathBuf> {
        Ok(self.core()?.shelves.corrected_dir())
    }
}

impl Core {
    /// Changes the waiting batch and has it written at once. Returns the request's number too.
    fn ask<T>(&self, change: impl FnOnce(&mut Recorder, &mut Batch) -> T) -> (T, u64) {
        let (mut recorder, mut inbox) = (lock(&self.recorder), lock(&self.inbox));
        inbox.requests += 1;
        self.asked.notify_one();
        (change(&mut recorder, &mut inbox.batch), inbox.requests)
    }

    fn wait(&self, is_done: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        let waited = self.progressed.wait_timeout_while(lock(&self.progress), PATIENCE, |progress| !is_done(progress));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn written(&self, request: u64) -> Result<()> {
        let progress = self.wait(|progress| progress.tried >= request);
        match &progress.failure {
            _ if progress.written >= request => Ok(()),
            Some(failure) => bail!("{failure}"),
            None => bail!("the disk of {} does not answer", self.folder.path.display()),
        }
    }
}

#[cfg(test)]
mod tests;
