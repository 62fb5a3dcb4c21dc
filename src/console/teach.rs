//! Teaching from the corrections: tried first, and applied only when confirmed.

use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use axum::Json;
use axum::extract::State;
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::Changed;
use super::{Answer, App, lock};
use crate::atomic_file;
use crate::config::Config;
use crate::daemon::Settings;
use crate::engine::sha256;
use crate::eval::teach::{Report, add_to_references};

/// Beside the configuration file, so that a copy of its folder is a whole backup.
const FOLDER: &str = "references";

#[derive(Default)]
pub(super) enum Lesson {
    #[default]
    None,
    Running(ProgressBar),
    Ready(Arc<Proposal>),
    Failed(String),
}

pub(super) struct Proposal {
    /// The start of the new file's hash.
    id: String,
    references: Vec<u8>,
    report: Report,
    built_on: Settings,
}

#[derive(Deserialize)]
pub(super) struct Confirmation {
    id: String,
}

pub(super) async fn progress(State(app): State<Arc<App>>) -> Json<Value> {
    Json(match &*lock(&app.lesson) {
        Lesson::None => json!({ "stage": "none" }),
        Lesson::Running(bar) => json!({ "stage": "running", "done": bar.position(), "of": bar.length() }),
        Lesson::Ready(proposal) => json!({ "stage": "ready", "id": proposal.id, "report": proposal.report }),
        Lesson::Failed(why) => json!({ "stage": "failed", "why": why }),
    })
}

pub(super) async fn start(State(app): State<Arc<App>>) -> Answer<()> {
    let mut lesson = lock(&app.lesson);
    if !matches!(*lesson, Lesson::Running(_)) {
        let bar = ProgressBar::hidden();
        bar.set_length(0);
        let (app, its_bar) = (app.clone(), bar.clone());
        let teach = move || {
            let _ = rustix::process::setpriority_process(None, 19);
            let outcome = propose(&app, &its_bar);
            *lock(&app.lesson) = outcome.map_or_else(|why| Lesson::Failed(format!("{why:#}")), Lesson::Ready);
        };
        thread::Builder::new().name("teach".into()).spawn(teach).context("cannot start teaching")?;
        *lesson = Lesson::Running(bar);
    }
    Ok(Json(()))
}

fn propose(app: &App, bar: &ProgressBar) -> Result<Arc<Proposal>> {
    let built_on = app.gauges.read().settings.clone().context("the networks are still loading: try again shortly")?;
    let records = &app.station.records;
    let labels = records.corrections();
    ensure!(!labels.is_empty(), "correct the label of at least one fruit first");
    // Marks made under other references would become a grade that no rule knows of.
    if let Some(label) = labels.keys().find(|&label| built_on.grades.iter().all(|grade| grade.as_str() != label)) {
        bail!("some fruit is marked as {label}, which is no grade of the references in use: clear those marks first");
    }
    let mut config = Config::clone(&built_on.config);
    config.engine.threads = Some(1);
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let draft = folder.path().join("references.json");
    let report = add_to_references(&config, &records.corrected_dir()?, &draft, bar)?;
    let references = fs::read(draft)?;
    Ok(Arc::new(Proposal { id: sha256(&references)[..8].into(), references, report, built_on }))
}

/// The new references get a file of their own, so the earlier ones stay, and undo returns to them.
pub(super) async fn apply(State(app): State<Arc<App>>, Json(seen): Json<Confirmation>) -> Answer<Changed> {
    let apply = move |app: &App| {
        let proposal = match &*lock(&app.lesson) {
            Lesson::Ready(proposal) if proposal.id == seen.id => proposal.clone(),
            _ => bail!("that lesson has been applied, discarded or replaced: teach again"),
        };
        let name = Path::new(FOLDER).join(format!("taught-{}-{}.json", jiff::ZonedDateTime::now().date(), proposal.id));
        let changed = app.change(&format!("the lesson in {}", name.display()), |source| {
            let (in_use, in_file) = (app.gauges.read(), source.load()?);
            let (then, now) = (&proposal.built_on, in_use.settings.as_ref().unwrap_or(&proposal.built_on));
            let is_same = then.references_sha256 == now.references_sha256
                && then.config.classifier.references == in_file.classifier.references
                && then.config.recipe == in_file.recipe;
            ensure!(is_same, "the recipe or its references have changed since this lesson: teach again");
            let file = source.file.as_deref().context("there is no file to save it in: start with --config FILE")?;
            let path = std::path::absolute(file)?.with_file_name(&name);
            atomic_file::write(&path, &proposal.references)?;
            // A copy of the file, as in the demo, has its relative paths start elsewhere.
            let written = if source.folder.is_some() { &path } else { &name };
            source.edit(&[("classifier.references", written.to_string_lossy().as_ref().into())])
        })?;
        forget(app);
        Ok(Json(changed))
    };
    app.at_disk(apply).await
}

pub(super) async fn discard(State(app): State<Arc<App>>) -> Json<()> {
    forget(&app);
    Json(())
}

fn forget(app: &App) {
    let mut lesson = lock(&app.lesson);
    if !matches!(*lesson, Lesson::Running(_)) {
        *lesson = Lesson::None;
    }
}
