//! The database file: its version, how it is opened, and what becomes of a damaged one.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::folder::hand_over;

pub const FILE_NAME: &str = "records.db";
const VERSION: i32 = 1;
/// "cull".
const APPLICATION: i32 = 0x6375_6C6C;
/// All that a report reads. The fruit's rows are too many to check at each start.
const TOTALS: [&str; 6] = ["lot", "tally", "valve", "event", "settings", "daemon"];

pub(super) fn pragma<T: rusqlite::types::FromSql>(database: &Connection, name: &str) -> Result<T> {
    Ok(database.pragma_query_value(None, name, |row| row.get(0))?)
}

/// Refuses any file but ours, of this version or still empty.
fn has_schema(database: &Connection) -> Result<bool> {
    let ask = "SELECT * FROM pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_schema)";
    match database.query_row(ask, [], |row| <(i32, i32, i32)>::try_from(row))? {
        (0, 0, 0) => Ok(false),
        (APPLICATION, VERSION, _) => Ok(true),
        (APPLICATION, version, _) if version > VERSION => Err(too_new(version)),
        _ => bail!("{FILE_NAME} is another program's database: move it away, or change records.dir"),
    }
}

fn too_new(version: i32) -> anyhow::Error {
    anyhow::anyhow!(
        "{FILE_NAME} is of schema {version}, from a newer culler, and this one knows schema {VERSION}: \
         upgrade culler, or move the file away"
    )
}

pub(super) fn open_to_write(folder: &Path) -> Result<Connection> {
    let database = Connection::open(std::path::absolute(folder.join(FILE_NAME))?)?;
    // SQLite gives the log and its index the same owner.
    hand_over(folder, &folder.join(FILE_NAME));
    // A file that is refused is left untouched, and readers always find the log and its index.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    database.busy_timeout(Duration::from_millis(500))?;
    let is_new = !has_schema(&database)?;
    if is_new {
        database.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    for (name, value) in
        [("journal_mode", "WAL"), ("synchronous", "FULL"), ("journal_size_limit", "4194304"), ("temp_store", "MEMORY")]
    {
        database.pragma_update(None, name, value)?;
    }
    if is_new {
        let schema = include_str!("schema.sql");
        let marks = format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}");
        database.execute_batch(&format!("BEGIN; {schema} {marks}; COMMIT"))?;
    }
    for table in TOTALS {
        if database.query_row(&format!("PRAGMA quick_check({table})"), [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), None).into());
        }
    }
    Ok(database)
}

/// For a command. It creates and changes no file, so whoever runs it cannot lock the daemon out.
pub(super) fn open_as_guest(path: &Path) -> Result<Connection> {
    let has_index = beside(path, "-wal").exists() && beside(path, "-shm").exists();
    let options = match has_index {
        true => "readonly_shm=1",
        // No daemon has it open. With no locks and exclusive use, SQLite indexes the log in memory.
        false if beside(path, "-wal").exists() => "vfs=unix-none",
        false => "immutable=1",
    };
    let absolute = std::path::absolute(path)?;
    let escaped: String = absolute.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{escaped}?{options}"), flags)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if !has_index {
        database.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    }
    with_schema(database)
}

/// For the daemon's other threads, which share the writer's index of the log.
pub(super) fn open_to_read(folder: &Path) -> Result<Connection> {
    with_schema(Connection::open_with_flags(folder.join(FILE_NAME), OpenFlags::SQLITE_OPEN_READ_ONLY)?)
}

fn with_schema(database: Connection) -> Result<Connection> {
    ensure!(has_schema(&database)?, "nothing has been recorded yet");
    Ok(database)
}

pub(super) fn code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    matches!(code(error), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Moves a damaged database to a name of its own, with its log.
pub(super) fn set_aside(folder: &Path) -> Result<PathBuf> {
    let path = folder.join(FILE_NAME);
    // What looks like damage may be a newer format, and SQLite will not read the version from either.
    let mut header = [0; 72];
    if File::open(&path)?.read_exact_at(&mut header, 0).is_ok() {
        let [.., version, _, application] = header.as_chunks().0 else { unreachable!("it has 18 words") };
        let version = i32::from_be_bytes(*version);
        if i32::from_be_bytes(*application) == APPLICATION && version > VERSION {
            return Err(too_new(version));
        }
    }
    let mut names = (1..).map(|number| folder.join(format!("records-damaged-{number}.db")));
    let aside = names.find(|name| !name.exists()).context("no name is free")?;
    // The database goes last: a new one would delete a log that was left behind.
    for suffix in ["-shm", "-wal", ""] {
        match fs::rename(beside(&path, suffix), beside(&aside, suffix)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(error).context("the database is damaged, and cannot be set aside");
            }
            _ => {}
        }
    }
    Ok(aside)
}

/// Copies the lots and their totals from a damaged database into an empty one, if they can all be read.
pub(super) fn salvage(damaged: &Path, into: &mut Connection) -> Result<()> {
    let (old, mut new) = (open_as_guest(damaged)?, into.transaction()?);
    for table in TOTALS {
        let mut part = new.savepoint()?;
        match copy(&old, &part, table) {
            Ok(()) => {}
            Err(_) if matches!(table, "event" | "settings" | "daemon") => part.rollback()?,
            Err(error) => return Err(error),
        }
        part.commit()?;
    }
    new.execute_batch(
        "UPDATE tally SET listed = 0;
         UPDATE daemon SET next_fruit = max(next_fruit, (SELECT coalesce(max(first_fruit), 1) FROM lot))",
    )?;
    Ok(new.commit()?)
}

fn copy(from: &Connection, to: &Connection, table: &str) -> Result<()> {
    to.execute(&format!("DELETE FROM {table}"), [])?;
    let mut select = from.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = select.column_count();
    let mut insert = to.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let values: Result<Vec<rusqlite::types::Value>, _> = (0..columns).map(|column| row.get(column)).collect();
        insert.execute(rusqlite::params_from_iter(values?))?;
    }
    Ok(())
}
