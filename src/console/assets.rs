//! The page's files, embedded in the binary.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};

pub(super) const CONSOLE: Html<&str> = Html(include_str!("page/index.html"));
pub(super) const SIGN_IN: Html<&str> = Html(include_str!("page/sign-in.html"));

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed! {
    "logo.svg" "base.css" "views.css"
    "api.js" "dom.js" "format.js" "main.js" "sign-in.js" "status.js" "changes.js"
    "live.js" "picture.js" "tuning.js" "histogram.js" "review.js" "teach.js" "recipes.js" "lots.js"
};

pub(super) async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let (_, text) = FILES.iter().find(|file| file.0 == name).ok_or(StatusCode::NOT_FOUND)?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, kind)], *text))
}
