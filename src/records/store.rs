//! Writes batches into the database, and keeps it within its size.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::batch::{Batch, Chapter, Event, Kind, Setup, Turn};
use super::database::pragma;

/// Bounds the time that one batch spends on pruning, when the cap has been lowered.
const MOST_PRUNED: i64 = 200_000;
/// About 30 kB.
const PRUNED_AT_ONCE: i64 = 1000;
/// Events are cut to about a tenth of the cap, and to no more than this many.
const MOST_EVENTS: i64 = 20_000;
const CRASH: &str = "it was killed or lost its power: up to 2 seconds of fruit before that may be missing";

/// Returns the id of the batch's first row, unless the batch was there already: a commit can fail and still last.
/// `is_first` is true for the first batch of a process, and ids are at least `least_id`.
pub(super) fn write(database: &mut Connection, batch: &Batch, is_first: bool, least_id: i64) -> Result<Option<i64>> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (was_running, token, next_fruit): (bool, i64, i64) =
        transaction.query_row("SELECT is_running, batch, next_fruit FROM daemon", [], |row| row.try_into())?;
    if token == batch.token {
        return Ok(None);
    }
    let last_lot = "SELECT id FROM lot WHERE id = (SELECT max(id) FROM lot) AND ended_ms IS NULL";
    let lot = transaction.query_row(last_lot, [], |row| row.get(0)).optional()?;
    let first_id = next_fruit.max(least_id);
    let mut pen = Pen { database: &transaction, lot, next_fruit: first_id };
    if is_first && was_running {
        transaction.execute("UPDATE lot SET crashes = crashes + 1 WHERE id = ?", [lot])?;
        let at_ms = batch.chapters.iter().flat_map(|chapter| &chapter.events).next().map(|event| event.at_ms);
        pen.event(&Event { at_ms: at_ms.unwrap_or_else(super::now_ms), ..Event::now("daemon", "fault", CRASH) })?;
    }
    batch.chapters.iter().try_for_each(|chapter| pen.chapter(chapter))?;
    transaction.prepare_cached("UPDATE daemon SET is_running = ?, batch = ?, next_fruit = ?")?.execute(params![
        !batch.is_last,
        batch.token,
        pen.next_fruit
    ])?;
    transaction.commit()?;
    Ok(Some(first_id))
}

struct Pen<'a> {
    database: &'a Connection,
    lot: Option<i64>,
    next_fruit: i64,
}

impl Pen<'_> {
    fn chapter(&mut self, chapter: &Chapter) -> Result<()> {
        match &chapter.turn {
            Some(Turn::StartLot { name, at_ms }) => self.start_lot(Some(name), *at_ms)?,
            Some(Turn::EndLot { at_ms }) => self.end_lot(*at_ms)?,
            Some(Turn::Settings(setup)) => self.settings(setup)?,
            None => {}
        }
        if let (None, Some(since_ms)) = (self.lot, chapter.since_ms) {
            self.start_lot(None, since_ms)?;
            // What happened since the last lot has no other report to be in.
            self.database.execute(
                "UPDATE event SET lot = ?
                 WHERE id > coalesce((SELECT id FROM event WHERE lot > 0 ORDER BY id DESC), 0)",
                [self.lot],
            )?;
        }
        chapter.events.iter().try_for_each(|event| self.event(event))?;

        let mut listed = BTreeMap::<&Kind, i64>::new();
        chapter.rows.iter().for_each(|row| *listed.entry(&row.kind).or_default() += 1);
        let mut tally = self.database.prepare_cached(
            "INSERT INTO tally (lot, lane, class, grade, exit, fate, cause, is_swept, fruit, listed)
             VALUES (?,?,?,?,?,?,?,?,?,?)
             ON CONFLICT DO UPDATE SET fruit = fruit + excluded.fruit, listed = listed + excluded.listed RETURNING id",
        )?;
        let mut tallies = BTreeMap::<&Kind, i64>::new();
        for (kind, fruit) in &chapter.counts {
            let (Kind { lane, class, grade, exit, fate, cause, is_swept }, listed) =
                (kind, listed.get(kind).unwrap_or(&0));
            let values = params![self.lot, lane, &**class, &**grade, &**exit, fate, &**cause, is_swept, fruit, listed];
            tallies.insert(kind, tally.query_row(values, |row| row.get(0))?);
        }
        let mut fruit = self.database.prepare_cached("INSERT INTO fruit_row VALUES (?,?,?,?,?,?)")?;
        for row in &chapter.rows {
            let diameter_mm = if row.diameter_mm.is_finite() { (row.diameter_mm * 10.0).round() / 10.0 } else { 0.0 };
            fruit.execute(params![
                self.next_fruit,
                tallies[&row.kind],
                row.at_ms,
                row.score,
                row.views,
                diameter_mm
            ])?;
            self.next_fruit += 1;
        }
        let mut valve = self.database.prepare_cached(
            "INSERT INTO valve VALUES (?,?,?) ON CONFLICT DO UPDATE SET cycles = cycles + excluded.cycles",
        )?;
        for (output, cycles) in &chapter.cycles {
            valve.execute(params![self.lot, output, cycles])?;
        }
        Ok(())
    }

    fn start_lot(&mut self, name: Option<&str>, at_ms: i64) -> Result<()> {
        self.end_lot(at_ms)?;
        self.database.execute(
            "INSERT INTO lot (name, started_ms, first_fruit, settings) VALUES (?,?,?, (SELECT max(id) FROM settings))",
            params![name, at_ms, self.next_fruit],
        )?;
        self.lot = Some(self.database.last_insert_rowid());
        Ok(())
    }

    fn end_lot(&mut self, at_ms: i64) -> Result<()> {
        self.database.execute("UPDATE lot SET ended_ms = ? WHERE id = ?", params![at_ms, self.lot.take()])?;
        Ok(())
    }

    fn event(&self, Event { at_ms, part, state, cause }: &Event) -> Result<()> {
        let mut insert = self.database.prepare_cached("INSERT INTO event VALUES (NULL,?,?,?,?,?)")?;
        Ok(insert.execute(params![self.lot, at_ms, part, state, cause]).map(drop)?)
    }

    /// A restart or a reload that changes nothing leaves no row.
    fn settings(&self, setup: &Setup) -> Result<()> {
        let Setup { at_ms, version, detector_sha256, classifier_sha256, references_sha256, keys } = setup;
        let keys = serde_json::to_string(keys)?;
        self.database.execute(
            "INSERT INTO settings SELECT NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE (?4, ?5, ?6, ?7, ?8) IS NOT
             (SELECT version, detector_sha256, classifier_sha256, references_sha256, keys
              FROM settings ORDER BY id DESC)",
            (self.lot, at_ms, self.next_fruit, version, detector_sha256, classifier_sha256, references_sha256, keys),
        )?;
        Ok(())
    }
}

/// Deletes the oldest rows of fruit and events that are over the cap. It writes nothing if there are none.
pub(super) fn prune(database: &mut Connection, cap_bytes: i64) -> Result<()> {
    let transaction = database.transaction()?;
    let span = |table: &str| -> Result<Option<(i64, i64)>> {
        let ends = format!("SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})");
        let (first, last): (Option<i64>, Option<i64>) = transaction.query_row(&ends, [], |row| row.try_into())?;
        Ok(first.zip(last))
    };
    let most_events = (cap_bytes / 2000).min(MOST_EVENTS);
    if let Some((_, last)) = span("event")?.filter(|(first, last)| last - first >= most_events) {
        transaction.execute("DELETE FROM event WHERE id <= ?", [last - most_events * 9 / 10])?;
    }
    let pages = |name| pragma::<i64>(&transaction, name);
    let cap_pages = cap_bytes / pages("page_size")?;
    for _ in 0..MOST_PRUNED / PRUNED_AT_ONCE {
        let is_over = pages("page_count")? - pages("freelist_count")? > cap_pages;
        // The newest stay, even if the totals alone are over the cap.
        let Some((first, _)) = span("fruit_row")?.filter(|(first, last)| is_over && last - first >= 2 * PRUNED_AT_ONCE)
        else {
            break;
        };
        transaction.execute(
            "UPDATE tally SET listed = listed - gone.fruit, pruned = pruned + gone.fruit
             FROM (SELECT tally AS id, count(*) AS fruit FROM fruit_row WHERE id < ? GROUP BY tally) AS gone
             WHERE tally.id = gone.id",
            [first + PRUNED_AT_ONCE],
        )?;
        transaction.execute("DELETE FROM fruit_row WHERE id < ?", [first + PRUNED_AT_ONCE])?;
    }
    let spare_pages = (pages("page_count")? - cap_pages).min(pages("freelist_count")?);
    if spare_pages > 0 {
        transaction.pragma(None, "incremental_vacuum", spare_pages, |_| Ok(()))?;
    }
    Ok(transaction.commit()?)
}
