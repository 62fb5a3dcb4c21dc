//! Built engines on disk. The name is the key, and a checksum in the prefix shows a torn file.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::cuda::Precision;
use crate::atomic_file;
use crate::engine::{plan, sha256};

/// The place of one engine.
pub(super) struct Slot {
    pub(super) path: PathBuf,
    key: String,
}

impl Slot {
    /// `key` holds all that an engine depends on.
    pub(super) fn new(folder: &Path, name: &str, key: String) -> Self {
        Self { path: folder.join(format!("{name}-{}.engine", &sha256(key.as_bytes())[..16])), key }
    }

    /// Makes other lines on this machine wait: two builds at once would spoil each other's timings.
    pub(super) fn lock(&self) -> Result<File> {
        let folder = self.path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let folder = File::open(folder)?;
        if folder.try_lock().is_err() {
            log::info!("waiting for another culler to finish with the engines");
            folder.lock()?;
        }
        Ok(folder)
    }

    pub(super) fn read(&self) -> Result<Option<(Vec<u8>, Precision)>> {
        let file = match fs::read(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            file => file?,
        };
        let (prefix, plan) = plan::split(&file);
        ensure!(prefix.get("sha256").is_some_and(|sum| *sum == sha256(plan)), "the file is damaged");
        ensure!(prefix.get("key").is_some_and(|key| *key == self.key), "it was built for something else");
        let precision = serde_json::from_value(prefix.get("precision").cloned().unwrap_or_default())?;
        Ok(Some((plan.to_vec(), precision)))
    }

    pub(super) fn write(&self, plan: &[u8], precision: Precision) -> Result<()> {
        let prefix = json!({"key": self.key, "precision": precision, "sha256": sha256(plan)});
        atomic_file::write(&self.path, &plan::join(&prefix, plan))
    }

    pub(super) fn discard(&self) {
        // Where it cannot be removed, it is refused again at the next start.
        let _ = fs::remove_file(&self.path);
    }
}
