//! Lots and their reports.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde::Deserialize;

use super::{Answer, App, Refusal};
use crate::records::Lot;

const MOST_LISTED: usize = 500;
/// A report is one page with its style inside, and no script.
const REPORT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

#[derive(Deserialize)]
pub(super) struct NewLot {
    name: String,
}

pub(super) async fn list(State(app): State<Arc<App>>) -> Answer<Vec<Lot>> {
    app.at_disk(|app| app.station.records.lots(MOST_LISTED).map(Json)).await
}

pub(super) async fn start(State(app): State<Arc<App>>, Json(lot): Json<NewLot>) -> Answer<Lot> {
    app.at_disk(move |app| app.station.records.start_lot(&lot.name).map(Json)).await
}

pub(super) async fn end(State(app): State<Arc<App>>) -> Answer<Lot> {
    app.at_disk(|app| app.station.records.end_lot().map(Json)).await
}

pub(super) async fn csv(State(app): State<Arc<App>>, Path(number): Path<i64>) -> Result<impl IntoResponse, Refusal> {
    let csv = app.at_disk(move |app| Ok(app.station.records.report(number)?.csv())).await?;
    let save_as = format!("attachment; filename=\"lot-{number}.csv\"");
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8".into()), (header::CONTENT_DISPOSITION, save_as)], csv))
}

pub(super) async fn html(State(app): State<Arc<App>>, Path(number): Path<i64>) -> Result<impl IntoResponse, Refusal> {
    let html = app.at_disk(move |app| Ok(app.station.records.report(number)?.html())).await?;
    Ok(([(header::CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(html)))
}
