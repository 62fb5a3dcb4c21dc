//! Every change goes through the configuration file, which stays the one source of truth.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::State;
use log::info;
use serde::Serialize;

use super::{Answer, App, lock};
use crate::config::Source;

#[derive(Serialize)]
pub(super) struct Changed {
    /// Keys that were edited by hand, and are not in use yet.
    needs_restart: Vec<&'static str>,
}

impl App {
    /// Edits the file and reloads. If the sorter refuses the result, the file is put back.
    pub(super) fn change(&self, what: &str, edit: impl FnOnce(&Source) -> Result<()>) -> Result<Changed> {
        let (_alone, source) = (lock(&self.changing), &self.station.source);
        let before = source.read()?;
        edit(source)?;
        let after = source.read()?;
        match self.station.reload() {
            Ok(needs_restart) => {
                info!("console: applied {what}");
                *lock(&self.last_change) = (what.into(), after);
                Ok(Changed { needs_restart })
            }
            Err(refusal) if after == before => Err(refusal),
            Err(refusal) => {
                source.undo().with_context(|| format!("{refusal:#}; and the file could not be put back"))?;
                Err(refusal.context("nothing was changed"))
            }
        }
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
        let _alone = lock(&app.changing);
        app.station.source.undo()?;
        info!("console: undid the last change");
        let needs_restart = app.station.reload().context("the file is as it was, but the sorter refused it")?;
        Ok(Json(Changed { needs_restart }))
    };
    app.at_disk(undo).await
}
