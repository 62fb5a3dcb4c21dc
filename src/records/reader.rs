//! Reads lots, totals and single fruit.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, Params};
use serde::{Deserialize, Serialize};

use super::batch::{Event, Setup};
use super::report::{self, LotReport, Report, Tally};
use super::{Refused, database};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lot {
    pub number: i64,
    /// `None` for a stretch of sorting with no lot open.
    pub name: Option<String>,
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
    /// The sum of `passed`, `rejected` and `missed`.
    pub fruit: i64,
    pub passed: i64,
    pub rejected: i64,
    pub missed: i64,
    /// Those caught in a neighbour's pulse, at an exit that was not their own.
    pub swept: i64,
}

impl Lot {
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or("(no lot)")
    }

    pub fn is_open(&self) -> bool {
        self.name.is_some() && self.ended_ms.is_none()
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Fruit {
    pub id: i64,
    pub at_ms: i64,
    /// From 1.
    pub lane: Option<i64>,
    pub class: String,
    pub grade: Option<String>,
    pub exit: Option<String>,
    /// `passed`, `rejected` or `missed`. Empty if only its crop is left.
    pub fate: String,
    pub score: Option<f32>,
    pub diameter_mm: f64,
    pub has_crop: bool,
    /// What a person has said that it is.
    pub label: Option<String>,
}

/// The records as a command reads them, with or without a daemon. No file is created or changed.
pub struct Reader(Connection);

impl Reader {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(database::FILE_NAME);
        let cannot = || format!("cannot read {}", path.display());
        let is_there = path.try_exists().with_context(|| format!("{}: use sudo, or join its group", cannot()))?;
        ensure!(is_there, "there are no records in {}: give the --config of a line that has run", folder.display());
        database::open_as_guest(&path).map(Self).with_context(cannot)
    }

    /// The newest first.
    pub fn lots(&self, limit: usize) -> Result<Vec<Lot>> {
        lots(&self.0, limit)
    }

    pub fn numbers_of(&self, name: &str) -> Result<Vec<i64>> {
        all(&self.0, "SELECT id FROM lot WHERE name = ? ORDER BY id", [name], |row| row.get(0))
    }

    pub fn report(&self, numbers: &[i64]) -> Result<Report> {
        report(&self.0, numbers)
    }

    /// Writes a CSV line for each fruit of the report that has a row, and tells `written` of each run of them.
    pub fn write_fruit(&self, report: &Report, out: impl std::io::Write, written: impl Fn(u64)) -> Result<()> {
        report::write_fruit(&self.0, report, out, written)
    }
}

fn all<T>(
    database: &Connection,
    query: &str,
    values: impl Params,
    read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(database.prepare_cached(query)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

fn lots_up_to(database: &Connection, number: i64, limit: usize) -> Result<Vec<Lot>> {
    let query = "SELECT lot.id, name, started_ms, ended_ms, sum(iif(fate = 'passed', fruit, 0)),
            sum(iif(fate = 'rejected', fruit, 0)), sum(iif(fate = 'missed', fruit, 0)), sum(iif(is_swept, fruit, 0))
        FROM (SELECT * FROM lot WHERE id <= ? ORDER BY id DESC LIMIT ?) AS lot LEFT JOIN tally ON tally.lot = lot.id
        GROUP BY lot.id ORDER BY lot.id DESC";
    all(database, query, [number, limit.try_into().unwrap_or(i64::MAX)], |row| {
        let (number, name, started_ms, ended_ms, passed, rejected, missed, swept): (_, _, _, _, i64, i64, i64, _) =
            row.try_into()?;
        let fruit = passed + rejected + missed;
        Ok(Lot { number, name, started_ms, ended_ms, fruit, passed, rejected, missed, swept })
    })
}

pub(super) fn lots(database: &Connection, limit: usize) -> Result<Vec<Lot>> {
    lots_up_to(database, i64::MAX, limit)
}

pub(super) fn lot(database: &Connection, number: i64) -> Result<Lot> {
    let lot = lots_up_to(database, number, 1)?.pop().filter(|lot| lot.number == number);
    Ok(lot.ok_or_else(|| Refused(format!("there is no lot number {number}: `culler lot list` shows them")))?)
}

/// By output, in one lot or in all.
pub(super) fn cycles(database: &Connection, lot: Option<i64>) -> Result<BTreeMap<u8, i64>> {
    let query = "SELECT output, sum(cycles) FROM valve WHERE lot BETWEEN ? AND ? GROUP BY output";
    let sums = all(database, query, [lot.unwrap_or(0), lot.unwrap_or(i64::MAX)], |row| <(u8, i64)>::try_from(row))?;
    Ok(sums.into_iter().collect())
}

/// All of it as of one moment, so that it adds up while the daemon writes.
pub(super) fn report(database: &Connection, numbers: &[i64]) -> Result<Report> {
    let database = database.unchecked_transaction()?;
    let mut events = BTreeMap::<i64, Vec<Event>>::new();
    let query = "SELECT lot, at_ms, part, state, cause FROM event WHERE lot BETWEEN ? AND ? ORDER BY id";
    all(&database, query, [numbers.iter().min(), numbers.iter().max()], |row| {
        let (lot, at_ms, part, state, cause) = row.try_into()?;
        events.entry(lot).or_default().push(Event { at_ms, part, state, cause });
        Ok(())
    })?;
    let lots = numbers.iter().map(|&number| lot_report(&database, number, events.remove(&number).unwrap_or_default()));
    Ok(Report { lots: lots.collect::<Result<_>>()? })
}

fn lot_report(database: &Connection, number: i64, events: Vec<Event>) -> Result<LotReport> {
    let lot = lot(database, number)?;
    let query = "SELECT crashes, settings, first_fruit,
        coalesce((SELECT first_fruit FROM lot WHERE id > ?1 ORDER BY id), (SELECT next_fruit FROM daemon))
        FROM lot WHERE id = ?1";
    let (crashes, first_setup, first_id, end_id): (_, Option<i64>, _, _) =
        database.query_row(query, [number], |row| row.try_into())?;
    let query = "SELECT id, lane, class, grade, exit, fate, cause, is_swept, fruit, listed, pruned
        FROM tally WHERE lot = ? ORDER BY lane, class, grade, exit, fate, cause";
    let tallies = all(database, query, [number], |row| {
        let (id, lane, class, grade, exit, fate, cause, is_swept, fruit, listed, pruned) = row.try_into()?;
        Ok(Tally { id, lane, class, grade, exit, fate, cause, is_swept, fruit, listed, pruned })
    })?;
    let query = "SELECT at_ms, version, detector_sha256, classifier_sha256, references_sha256, keys FROM settings
        WHERE id BETWEEN coalesce(?1, 0) AND coalesce((SELECT settings FROM lot WHERE id > ?2 ORDER BY id), 1e18)
        AND (id = ?1 OR lot = ?2) ORDER BY id";
    let settings = all(database, query, (first_setup, number), |row| {
        let (at_ms, version, detector_sha256, classifier_sha256, references_sha256, keys): (_, _, _, _, _, String) =
            row.try_into()?;
        let keys = serde_json::from_str(&keys).unwrap_or_default();
        Ok(Setup { at_ms, version, detector_sha256, classifier_sha256, references_sha256, keys })
    })?;
    let valve_cycles = cycles(database, Some(number))?;
    Ok(LotReport { lot, crashes, tallies, valve_cycles, events, settings, ids: first_id..end_id })
}

const FRUIT: &str = "SELECT id, at_ms, lane, class, grade, exit, fate, score, diameter_mm FROM fruit";

fn read_fruit(row: &rusqlite::Row) -> rusqlite::Result<Fruit> {
    let (id, at_ms, lane, class, grade, exit, fate, score, diameter_mm) = row.try_into()?;
    Ok(Fruit { id, at_ms, lane, class, grade, exit, fate, score, diameter_mm, has_crop: false, label: None })
}

pub(super) fn fruit(database: &Connection, id: i64) -> Result<Option<Fruit>> {
    Ok(database.prepare_cached(&format!("{FRUIT} WHERE id = ?"))?.query_row([id], read_fruit).optional()?)
}

/// The newest first, back to when the classifier or its references last changed.
pub(super) fn recent(database: &Connection, limit: usize) -> Result<Vec<Fruit>> {
    let query = format!(
        "{FRUIT} WHERE id >= coalesce((SELECT first_fruit FROM settings WHERE id > coalesce((
            SELECT id FROM settings WHERE (classifier_sha256, references_sha256) IS NOT
                (SELECT classifier_sha256, references_sha256 FROM settings ORDER BY id DESC)
            ORDER BY id DESC), 0) ORDER BY id), 0)
        ORDER BY id DESC LIMIT ?"
    );
    all(database, &query, [limit.try_into().unwrap_or(i64::MAX)], read_fruit)
}
