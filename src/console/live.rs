//! What the sorter is doing now.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::gauges::Reading;
use super::preview::in_shares;
use super::{Answer, App, Refusal};
use crate::config::Config;
use crate::daemon;
use crate::line::Picture;

/// Old figures must not pass for the present.
pub(super) fn fresh(app: &App) -> Result<Arc<Reading>, Refusal> {
    let reading = Some(app.gauges.read()).filter(|reading| !reading.is_stale());
    reading.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The sorter has stopped reporting its state."))
}

pub(super) async fn health(State(app): State<Arc<App>>) -> Result<(StatusCode, Json<Value>), Refusal> {
    let status = &fresh(&app)?.status;
    let code = if status.state == daemon::State::Sorting { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Ok((code, Json(json!({ "state": status.state, "concerns": status.concerns }))))
}

pub(super) async fn status(State(app): State<Arc<App>>) -> Answer<Value> {
    let reading = fresh(&app)?;
    let Reading { config, status, recent, sorted, .. } = &*reading;
    let file = app.station.source.file.as_deref().and_then(|file| file.file_stem()?.to_str());
    let sorted = sorted.iter().map(|((grade, exit), fruit)| json!({ "grade": grade, "exit": exit, "fruit": fruit }));
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "machine": app.machine,
        "line": file.filter(|&name| name != "config"),
        "has_password": config.console.password.is_some(),
        "status": status,
        "recent": recent,
        "sorted": sorted.collect::<Vec<_>>(),
        "threshold": config.classifier.threshold,
        "recipe": config.recipe,
        "lot": app.station.records.open_lot(),
        "budget": { "warn_ms": config.budget.warn_ms, "allowed_ms": reading.allowed_ms() },
        "view": view(config),
    })))
}

/// What is drawn over the picture, in shares of its sides.
fn view(config: &Config) -> Value {
    let width_mm = Picture::new(config).width_mm();
    let lanes = config.lanes.iter().map(|lane| [lane.from_mm, lane.to_mm].map(|mm| (mm / width_mm).min(1.0)));
    let (region, whole) = (config.region(), config.camera.size().as_vec2());
    json!({
        "region": in_shares(region, whole),
        "direction": format!("{:?}", config.belt.direction).to_lowercase(),
        "lanes": lanes.collect::<Vec<_>>(),
    })
}

#[derive(Deserialize)]
pub(super) struct Seen {
    #[serde(default)]
    after: u64,
}

pub(super) async fn picture(State(app): State<Arc<App>>, Query(seen): Query<Seen>) -> Response {
    let Some(picture) = app.preview.next(seen.after).await else { return StatusCode::NO_CONTENT.into_response() };
    let about = [("x-picture", picture.number), ("x-age-ms", picture.exposed_at.elapsed().as_millis() as u64)];
    ([(header::CONTENT_TYPE, "application/octet-stream")], about, picture.bytes).into_response()
}
