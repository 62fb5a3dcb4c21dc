//! Every change goes through the configuration file, which stays the one source of truth.

use std::sync::{Arc, MutexGuard, TryLockError};

use anyhow::{Result, bail};
use axum::Json;
use axum::extract::State;
use log::info;
use serde::Serialize;

use super::{Answer, App, lock};
use crate::atomic_file;
use crate::config::Source;

#[derive(Serialize)]
pub(super) struct Changed {
    /// Keys that were edited by hand, and are not in use yet.
    needs_restart: Vec<&'static str>,
}

impl App {
    /// A change can take minutes, if engines must be built. Others that queued behind it would land unexpected.
    fn take_turn(&self) -> Result<MutexGuard<'_, ()>> {
        match self.changing.try_lock() {
            Ok(turn) => Ok(turn),
            Err(TryLockError::Poisoned(turn)) => Ok(turn.into_inner()),
            Err(TryLockError::WouldBlock) => bail!("another change is still being applied: try again when it is done"),
        }
    }

    /// Edits the file and reloads. If the sorter refuses the result, the file is put back.
    pub(super) fn change(&self, what: &str, edit: impl FnOnce(&Source) -> Result<()>) -> Result<Changed> {
        let (_alone, source) = (self.take_turn()?, &self.station.source);
        let needs_restart = source.apply(edit, || self.station.reload())?;
        info!("console: applied {what}");
        *lock(&self.last_change) = (what.into(), source.read()?);
        Ok(Changed { needs_restart })
    }
}

/// What an undo would take back, if anything.
pub(super) async fn undoable(State(app): State<Arc<App>>) -> Answer<Option<String>> {
    let describe = |app: &App| {
        let (source, (what, left)) = (&app.station.source, lock(&app.last_change).clone());
        let is_known = !what.is_empty() && source.read().is_ok_and(|now| now == left);
        Ok(Json(source.can_undo().then(|| if is_known { what } else { "the last change to the settings".into() })))
    };
    app.at_disk(describe).await
}

pub(super) async fn undo(State(app): State<Arc<App>>) -> Answer<Changed> {
    let undo = |app: &App| {
        let (_alone, source) = (app.take_turn()?, &app.station.source);
        let before = source.read()?;
        source.undo()?;
        let needs_restart = app.station.reload().or_else(|refusal| {
            source.file.iter().try_for_each(|file| atomic_file::write(file, &before))?;
            Err(refusal.context("nothing was undone"))
        })?;
        info!("console: undid the last change");
        Ok(Json(Changed { needs_restart }))
    };
    app.at_disk(undo).await
}
