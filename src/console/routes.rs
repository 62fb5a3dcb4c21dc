//! All that the console does. Nothing here reaches a valve.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use super::{App, assets, guard, live, login, lots, metrics, recipes, review, settings, teach, tuning};

pub(super) fn all(app: &Arc<App>) -> Router {
    Router::new()
        .route("/", get(assets::CONSOLE))
        .route("/health", get(live::health))
        .route("/metrics", get(metrics::scrape))
        .route("/api/status", get(live::status))
        .route("/api/picture", get(live::picture))
        .route("/api/scores", get(tuning::scores))
        .route("/api/threshold", post(tuning::set_threshold))
        .route("/api/undo", get(settings::undoable).post(settings::undo))
        .route("/api/gallery", get(review::gallery))
        .route("/api/fruit/{id}/picture", get(review::picture))
        .route("/api/fruit/{id}/label", post(review::correct))
        .route("/api/labels/clear", post(review::clear))
        .route("/api/teach", get(teach::progress).post(teach::start))
        .route("/api/teach/apply", post(teach::apply))
        .route("/api/teach/discard", post(teach::discard))
        .route("/api/recipes", get(recipes::list).post(recipes::save))
        .route("/api/recipes/use", post(recipes::switch))
        .route("/api/recipes/remove", post(recipes::remove))
        .route("/api/lots", get(lots::list).post(lots::start))
        .route("/api/lots/end", post(lots::end))
        .route("/lots/{number}/report.csv", get(lots::csv))
        .route("/lots/{number}/report.html", get(lots::html))
        .route_layer(from_fn_with_state(app.clone(), login::require))
        // Only these need no password.
        .route("/api/sign-in", post(login::sign_in))
        .route("/api/sign-out", post(login::sign_out))
        .route("/page/{name}", get(assets::file))
        .layer(from_fn_with_state(app.clone(), guard::guard))
        .with_state(app.clone())
}
