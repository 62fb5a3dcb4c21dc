//! What a daemon leaves for the time when its file is broken, or says something else than it is running on.

use std::path::{Path, PathBuf};
use std::{env, fs};

use log::warn;
use serde::{Deserialize, Serialize};

use crate::atomic_file;
use crate::config::{Config, Source};

const LAST_GOOD: &str = "last-good.toml";
/// The boards whose outputs may be on. A newer format gets another name.
const BOARDS: &str = "boards-1.json";
/// A link to `records.dir`, when the file moves that elsewhere.
const RECORDS: &str = "records-dir";

/// The file at one time.
pub(super) struct Version {
    pub(super) text: Vec<u8>,
    pub(super) config: Config,
}

/// All that is needed to load a version again.
#[derive(Deserialize, Serialize)]
struct Board {
    file: Option<PathBuf>,
    text: Vec<u8>,
    overrides: Vec<String>,
}

/// Failing to write costs the stand-in, never sorting.
#[derive(Clone)]
pub(super) struct Shelf {
    source: Source,
    /// The default records folder, whatever the file says: a broken file can say nothing.
    folder: Option<PathBuf>,
}

impl Shelf {
    pub(super) fn of(source: &Source) -> Self {
        let mut bare = source.clone();
        bare.overrides.retain(|setting| setting.trim_start().starts_with("records.dir"));
        Self { source: source.clone(), folder: bare.load_text(b"").ok().and_then(|config| config.records.dir) }
    }

    /// For a second daemon on one file, which must not replace the first one's notes.
    pub(super) fn without_folder(self) -> Self {
        Self { folder: None, ..self }
    }

    pub(super) fn last_good(&self) -> Option<Version> {
        let text = fs::read(self.last_good_path()?).ok()?;
        Some(Version { config: self.source.load_text(&text).ok()?, text })
    }

    pub(super) fn keep_as_last_good(&self, text: &[u8]) {
        self.last_good_path().iter().for_each(|path| self.write(path, text));
    }

    /// The settings of the boards that the last daemon used, which are none after a dry run. `None` if unknown.
    pub(super) fn boards(&self) -> Option<Vec<Config>> {
        let boards: Vec<Board> = serde_json::from_slice(&fs::read(self.boards_path()?).ok()?).ok()?;
        let load =
            |Board { file, text, overrides }| Source { file, overrides, ..Source::default() }.load_text(&text).ok();
        boards.into_iter().map(load).collect()
    }

    pub(super) fn note_boards(&self, versions: &[Version]) {
        let board = |version: &Version| Board {
            file: self.source.file.as_ref().and_then(|file| std::path::absolute(file).ok()),
            text: version.text.clone(),
            overrides: self.source.overrides.clone(),
        };
        let real = versions.iter().filter(|version| !version.config.actuator.is_dry_run());
        if let Some((path, json)) = self.boards_path().zip(serde_json::to_vec(&Vec::from_iter(real.map(board))).ok()) {
            self.write(&path, &json);
        }
    }

    /// The records folder of the daemon that started last.
    pub(super) fn records(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| fs::read_link(folder.join(RECORDS)).unwrap_or_else(|_| folder.clone()))
    }

    pub(super) fn note_records(&self, config: &Config) {
        let Some((folder, records)) = self.folder.as_ref().zip(config.records.dir.as_ref()) else { return };
        drop(fs::remove_file(folder.join(RECORDS)));
        if folder != records {
            drop(fs::create_dir_all(folder).and_then(|()| std::os::unix::fs::symlink(records, folder.join(RECORDS))));
        }
    }

    fn last_good_path(&self) -> Option<PathBuf> {
        self.source.file.as_ref().and(self.folder.as_ref()).map(|folder| folder.join(LAST_GOOD))
    }

    /// systemd's runtime folder is in memory, so it takes the note even when the disk is full.
    fn boards_path(&self) -> Option<PathBuf> {
        Some(env::var_os("RUNTIME_DIRECTORY").map(PathBuf::from).or_else(|| self.folder.clone())?.join(BOARDS))
    }

    /// As private as the file, which may hold the console's password.
    fn write(&self, path: &Path, bytes: &[u8]) {
        let model = self.source.file.as_deref().filter(|file| file.exists()).unwrap_or(path);
        if !fs::read(path).is_ok_and(|old| old == bytes)
            && let Err(cause) = atomic_file::write_like(path, model, bytes)
        {
            warn!("{cause:#}. It is needed only if the configuration file breaks");
        }
    }
}
