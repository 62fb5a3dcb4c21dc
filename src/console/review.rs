//! The gallery, and corrections of its labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};

use super::{Answer, App, Refusal};
use crate::config::Config;
use crate::name::{self, Name};
use crate::records::{Fruit, Refused};

/// Fills whole rows at most widths.
const PAGE: usize = 60;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Rejected,
    Borderline,
    Passed,
    Corrected,
}

impl Filter {
    fn takes(self, fruit: &Fruit, config: &Config) -> bool {
        let is_near = |score: f32| (score - config.classifier.threshold).abs() <= config.records.borderline;
        match self {
            Self::Rejected => fruit.exit.is_some(),
            Self::Borderline => fruit.score.is_some_and(is_near),
            Self::Passed => fruit.fate == "passed",
            Self::Corrected => fruit.label.is_some(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    show: Filter,
    before: Option<i64>,
}

#[derive(Serialize)]
pub(super) struct Gallery {
    fruit: Vec<Fruit>,
    has_more: bool,
    grades: Vec<Name>,
    corrections: BTreeMap<String, usize>,
}

pub(super) async fn gallery(State(app): State<Arc<App>>, Query(wanted): Query<Wanted>) -> Answer<Gallery> {
    let gallery = move |app: &App| {
        let (config, records) = (app.config(), &app.station.records);
        let mut fruit = records.gallery(wanted.before, PAGE + 1, |fruit| wanted.show.takes(fruit, &config))?;
        let has_more = fruit.len() > PAGE;
        fruit.truncate(PAGE);
        Ok(Json(Gallery { fruit, has_more, grades: app.grades(), corrections: records.corrections() }))
    };
    app.at_disk(gallery).await
}

pub(super) async fn picture(State(app): State<Arc<App>>, Path(id): Path<i64>) -> Result<impl IntoResponse, Refusal> {
    let png = app.at_disk(move |app| app.station.records.crop(id)).await?;
    let png = png.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "No picture of that fruit is kept."))?;
    // Briefly, as ids start again with new records.
    Ok(([(header::CONTENT_TYPE, "image/png"), (header::CACHE_CONTROL, "private, max-age=60")], png))
}

/// Takes every correction back. What has been taught stays in its references.
pub(super) async fn clear(State(app): State<Arc<App>>) -> Answer<BTreeMap<String, usize>> {
    let clear = |app: &App| {
        let records = &app.station.records;
        for fruit in records.gallery(None, usize::MAX, |fruit| fruit.label.is_some())? {
            records.correct(fruit.id, None)?;
        }
        Ok(Json(records.corrections()))
    };
    app.at_disk(clear).await
}

#[derive(Deserialize)]
pub(super) struct Correction {
    /// `None` takes it back.
    label: Option<String>,
}

/// Answers with how many corrections there now are of each label.
pub(super) async fn correct(
    State(app): State<Arc<App>>,
    Path(id): Path<i64>,
    Json(Correction { label }): Json<Correction>,
) -> Answer<BTreeMap<String, usize>> {
    let correct = move |app: &App| {
        if let Some(label) = &label {
            let is_grade = name::new(label).is_ok_and(|label| app.grades().contains(&label));
            ensure!(is_grade, Refused(format!("the references in use have no grade named {label:?}")));
        }
        app.station.records.correct(id, label.as_deref())?;
        Ok(Json(app.station.records.corrections()))
    };
    app.at_disk(correct).await
}
