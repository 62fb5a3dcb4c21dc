//! The store and the recorder, with no fruit sorted.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::batch::{Kind, MOST_ROWS, Row, Setup};
use super::recorder::{Counts, Troubles};
use super::*;
use crate::daemon::Concern;
use crate::line::Ledger;

fn row(nth: usize) -> Row {
    let (fate, exit) = [("passed", ""), ("rejected", "reject"), ("missed", "reject")][nth % 3];
    let [class, grade, exit] = ["red", "intact", exit].map(batch::word);
    let kind = Kind { lane: nth as u32 % 4, class, grade, exit, fate, ..Kind::default() };
    Row { kind, at_ms: now_ms(), score: Some(0.1), views: 3, diameter_mm: 28.4, specimen: None }
}

fn batch_of(fruit: usize) -> Batch {
    let mut batch = Batch::default();
    (0..fruit).for_each(|nth| batch.add_fruit(row(nth)));
    batch
}

fn attach(folder: &Path) -> Records {
    let mut config = Config::default();
    config.records.dir = Some(folder.into());
    Records::attach(&mut Daemon::new(config.clone()), &config)
}

fn sort(records: &Records, fruit: usize) {
    let mut inbox = lock(&records.core().unwrap().inbox);
    (0..fruit).for_each(|nth| inbox.batch.add_fruit(row(nth)));
}

#[track_caller]
fn flush(records: &Records) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while let Err(error) = records.flush() {
        assert!(Instant::now() < deadline, "{error:#}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn start_lot(records: &Records, name: &str) {
    // On a slow disk the answer is late, and the change holds.
    drop(records.start_lot(name));
    flush(records);
}

fn totals(lots: Result<Vec<Lot>>) -> Vec<(String, i64)> {
    lots.unwrap().iter().rev().map(|lot| (lot.title().into(), lot.fruit)).collect()
}

/// Returns the fruit, and how much of it has a row.
#[track_caller]
fn balance(database: &Connection) -> (i64, i64) {
    let ask = "SELECT (SELECT * FROM pragma_integrity_check), (SELECT count(*) FROM fruit),
        coalesce(sum(listed), 0), coalesce(sum(fruit), 0) FROM tally";
    let (check, rows, listed, fruit): (String, i64, i64, i64) =
        database.query_row(ask, [], |row| row.try_into()).unwrap();
    assert_eq!((check.as_str(), rows), ("ok", listed));
    (fruit, rows)
}

#[test]
fn the_size_stays_at_the_cap_and_the_totals_stay_whole() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = database::open_to_write(folder.path()).unwrap();
    for cap_bytes in [3_000_000; 8].into_iter().chain([1_000_000; 2]) {
        let mut batch = batch_of(15_000);
        (0..1000).for_each(|_| batch.add_event(Event::now("camera", "fault", "it is unplugged")));
        store::write(&mut database, &batch, false, 1).unwrap();
        store::prune(&mut database, cap_bytes).unwrap();
        assert!(database::pragma::<i64>(&database, "page_count").unwrap() * 4096 <= cap_bytes);
    }
    let (fruit, rows) = balance(&database);
    assert!(fruit == 150_000 && (20_000..40_000).contains(&rows), "{fruit} fruit, {rows} rows");
    let report = reader::report(&database, &[1]).unwrap();
    assert!(report.lots[0].events.len() <= 500);
    assert!(report.csv().contains(&format!("deleted at records.database_mb: {}.", fruit - rows)));
    let mut sheet = Vec::new();
    report::write_fruit(&database, &report, &mut sheet, drop).unwrap();
    assert_eq!(csv::Reader::from_reader(&sheet[..]).records().map(Result::unwrap).count() as i64, rows);
}

#[test]
fn a_batch_that_is_tried_again_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let (mut database, batch) = (database::open_to_write(folder.path()).unwrap(), batch_of(10));
    assert_eq!([(); 2].map(|()| store::write(&mut database, &batch, true, 7).unwrap()), [Some(7), None]);
    assert_eq!(balance(&database), (10, 10));
}

#[test]
fn a_log_torn_anywhere_by_a_power_cut_leaves_whole_batches() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Pcg64::seed_from_u64(1));
    let mut database = database::open_to_write(folder.path()).unwrap();
    let log_path = folder.path().join("records.db-wal");
    let mut ends = Vec::new();
    for _ in 0..10 {
        store::write(&mut database, &batch_of(100), false, 1).unwrap();
        ends.push(fs::metadata(&log_path).unwrap().len() as usize);
    }
    let log = fs::read(log_path).unwrap();
    for _ in 0..30 {
        let (after, mut torn) = (tempfile::tempdir().unwrap(), log.clone());
        let cut = random.random_range(ends[0]..log.len());
        torn[cut..].iter_mut().for_each(|byte| *byte = !*byte);
        torn.truncate(random.random_range(cut..log.len()));
        fs::copy(folder.path().join("records.db"), after.path().join("records.db")).unwrap();
        fs::write(after.path().join("records.db-wal"), torn).unwrap();
        let synced = 100 * ends.iter().filter(|&&end| end <= cut).count() as i64;
        assert_eq!(totals(Reader::open(after.path()).unwrap().lots(9)), [("(no lot)".into(), synced)]);
        assert_eq!(fs::read_dir(after.path()).unwrap().count(), 2, "reading made or deleted a file");
        assert_eq!(balance(&database::open_to_write(after.path()).unwrap()), (synced, synced));
    }
}

#[test]
fn counts_and_lots_outlast_a_disk_that_fails_for_a_million_fruit() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().join("records");
    fs::write(&dir, "in the way").unwrap();
    let records = attach(&dir);
    sort(&records, 5);
    assert!(format!("{:#}", records.start_lot("A").unwrap_err()).contains("only in memory"));
    let (mut inbox, kind) = (lock(&records.core().unwrap().inbox), row(0).kind);
    let spare = || Row { kind, at_ms: 0, score: None, views: 0, diameter_mm: 0.0, specimen: None };
    (0..1_000_000).for_each(|_| inbox.batch.add_fruit(spare()));
    assert!(inbox.batch.chapters.iter().map(|chapter| chapter.rows.len()).sum::<usize>() <= MOST_ROWS);
    drop(inbox);

    fs::remove_file(&dir).unwrap();
    flush(&records);
    assert_eq!(totals(records.lots(9)), [("(no lot)".into(), 5), ("A".into(), 1_000_000)]);
    assert!(records.report(2).unwrap().html().contains("has no row of its own, as the disk failed: 98"));
    records.close();
}

#[test]
fn damage_among_the_fruit_is_set_aside_and_the_totals_are_carried_over() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = database::open_to_write(folder.path()).unwrap();
    let mut batch = Batch::default();
    batch.turn(Turn::StartLot { name: "A".into(), at_ms: 0 });
    (0..5000).for_each(|nth| batch.add_fruit(row(nth)));
    store::write(&mut database, &batch, true, 1).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    drop(database);
    let file = fs::File::options().write(true).open(folder.path().join("records.db")).unwrap();
    file.write_all_at(&[0xFF; 4096], file.metadata().unwrap().len() - 10 * 4096).unwrap();

    let records = attach(folder.path());
    flush(&records);
    assert!(database::is_damage(&records.recent(5000).unwrap_err()));
    sort(&records, 3);
    (0..2).for_each(|_| flush(&records));
    assert_eq!(totals(records.lots(9)), [("A".into(), 5003)]);
    assert_eq!(records.recent(5000).unwrap()[0].id, 5003);
    assert!(records.report(1).unwrap().csv().contains("records-damaged-1.db: lots and totals were copied"));
    assert!(folder.path().join("records-damaged-1.db").exists());
    records.close();
}

#[test]
fn a_folder_deleted_under_the_daemon_is_made_again_with_its_open_lot() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().join("records");
    let records = attach(&dir);
    start_lot(&records, "A");
    fs::rename(&dir, folder.path().join("gone")).unwrap();
    sort(&records, 4);
    flush(&records);
    assert_eq!(totals(records.lots(9)), [("A".into(), 4)]);
    records.close();
}

#[test]
fn a_newer_or_foreign_database_is_neither_changed_nor_set_aside() {
    let newer = "PRAGMA journal_mode = WAL; PRAGMA application_id = 1668639852; PRAGMA user_version = 2;";
    for (marks, is_torn, complaint) in
        [(newer, false, "newer culler"), (newer, true, "newer culler"), ("", false, "another program")]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records.db");
        Connection::open(&path).unwrap().execute_batch(&format!("{marks} CREATE TABLE future (x)")).unwrap();
        if is_torn {
            fs::File::options().write(true).open(&path).unwrap().write_all_at(&[0xFF; 1000], 100).unwrap();
        }
        let (before, records) = (fs::read(&path).unwrap(), attach(folder.path()));
        sort(&records, 3);
        let error = records.flush().unwrap_err().to_string();
        records.close();
        assert!(error.contains(complaint), "{error}");
        assert!(fs::read(&path).unwrap() == before && Reader::open(folder.path()).is_err());
    }
}

#[test]
fn settings_are_kept_once_a_change_and_part_the_recent_fruit_by_their_references() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = database::open_to_write(folder.path()).unwrap();
    let mut batch = Batch::default();
    for (nth, (references, threshold)) in
        [("a", 0), ("a", 0), ("b", 0), ("a", 0), ("a", 1), ("a", 1)].into_iter().enumerate()
    {
        if nth == 4 {
            batch.turn(Turn::StartLot { name: "A".into(), at_ms: 0 });
        }
        let [version, detector_sha256, classifier_sha256, references_sha256] =
            ["1", "d", "c", references].map(Into::into);
        let keys = [("classifier.threshold".into(), threshold.to_string())].into();
        batch.turn(Turn::Settings(Setup {
            at_ms: 0,
            version,
            detector_sha256,
            classifier_sha256,
            references_sha256,
            keys,
        }));
        batch.add_fruit(row(0));
    }
    store::write(&mut database, &batch, true, 1).unwrap();
    let report = reader::report(&database, &[1, 2]).unwrap();
    let hashes = |lot: usize| report.lots[lot].settings.iter().map(|it| &*it.references_sha256).collect::<String>();
    assert_eq!([hashes(0), hashes(1)], ["aba", "aa"]);
    assert_eq!(reader::recent(&database, 99).unwrap().iter().map(|fruit| fruit.id).collect::<Vec<_>>(), [6, 5, 4]);
}

#[test]
fn fruit_whose_word_was_dropped_is_counted_once_and_late_word_never_twice() {
    let (mut random, mut counts, mut batch) = (Pcg64::seed_from_u64(1), Counts::default(), Batch::default());
    let (mut ledger, mut queued, mut dropped) = (Ledger::default(), 0, 0);
    for _ in 0..5000 {
        counts.ledger(ledger, &mut batch);
        let heard = random.random_range(queued.min(1)..=queued);
        (0..heard).for_each(|_| counts.fruit("passed"));
        queued -= heard;
        for _ in 0..random.random_range(-12..6) {
            ledger.passed += 1;
            *if random.random_bool(0.1) { &mut dropped } else { &mut queued } += 1;
        }
        let levelled: i64 = batch.chapters.iter().flat_map(|chapter| chapter.counts.values()).sum();
        assert!((dropped - 20..=dropped).contains(&levelled), "{levelled} of {dropped}");
    }
    (0..queued).for_each(|_| counts.fruit("passed"));
    counts.ledger(ledger, &mut batch);
    counts.finish(&mut batch);
    assert_eq!(batch.chapters[0].counts, [(Kind { fate: "passed", ..Kind::default() }, dropped)].into());
}

#[test]
fn one_error_ten_thousand_times_is_one_record() {
    let (mut troubles, mut batch, start) = (Troubles::default(), Batch::default(), Instant::now());
    for tick in 0..10_300 {
        let concern = Concern { part: "camera", state: State::Fault, cause: format!("error {tick}") };
        let concerns = Vec::from_iter((tick < 10_000 && tick % 2 == 0).then_some(concern));
        troubles.status(&concerns, start + Duration::from_millis(50 * tick), &mut batch);
    }
    let states: Vec<_> = batch.chapters[0].events.iter().map(|event| &event.state).collect();
    assert_eq!(states, ["fault", "cleared"]);
}

#[test]
fn valve_cycles_count_in_their_lot_and_over_the_valves_life() {
    let folder = tempfile::tempdir().unwrap();
    for lot in ["A", "B"] {
        let records = attach(folder.path());
        let core = records.core().unwrap();
        start_lot(&records, lot);
        for cycles in [2, 2, 7] {
            let mut status = core.daemon.status();
            status.board.cycles = [(3, cycles)].into();
            lock(&core.recorder).hear(&crate::daemon::Event::Status(&status), core);
        }
        flush(&records);
        let number = records.open_lot().unwrap().number;
        assert_eq!(records.report(number).unwrap().lots[0].valve_cycles, [(3, 7)].into());
        assert_eq!(records.lifetime_cycles(), [(3, 7 * number)].into());
        records.close();
    }
}
