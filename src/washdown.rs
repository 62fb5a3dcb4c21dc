//! Wash-down: no valve fires while hands are in the machine. It is a file, so it survives a restart.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::atomic_file;
use crate::config::Config;

fn marker(config: &Config) -> Option<PathBuf> {
    Some(config.records.dir.as_ref()?.join("washdown"))
}

/// A marker that may be there but cannot be looked at counts as there.
pub fn is_on(config: &Config) -> bool {
    marker(config).is_some_and(|marker| {
        !marker
            .symlink_metadata()
            .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
    })
}

pub fn set(config: &Config, on: bool) -> Result<()> {
    let marker = marker(config).context("wash-down is kept in records.dir: give --config FILE")?;
    if on {
        return atomic_file::write(&marker, b"");
    }
    match fs::remove_file(&marker) {
        // A read-only disk refuses to remove even what is not there.
        Err(_) if !is_on(config) => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", marker.display())),
    }
}
