//! Recipes: list, save, switch and remove.

use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::Changed;
use super::{Answer, App};

/// An empty name stands for the settings outside any recipe.
#[derive(Deserialize)]
pub(super) struct Choice {
    name: String,
}

pub(super) async fn list(State(app): State<Arc<App>>) -> Answer<Vec<Value>> {
    let list = |app: &App| {
        let (source, in_use) = (&app.station.source, app.config().recipe.clone().unwrap_or_default());
        let describe = |name: String| {
            let config = source.load_recipe(&name)?;
            Ok(json!({
                "name": name,
                "is_in_use": name == in_use,
                "threshold": config.classifier.threshold,
                "confidence": config.detector.confidence,
                "references": config.classifier.references.as_deref().and_then(|path| path.file_name()?.to_str()),
                "green": format!("{:?}", config.sorting.green).to_lowercase(),
                "unjudged": format!("{:?}", config.sorting.unjudged).to_lowercase(),
                "rules": config.rules.len(),
            }))
        };
        [String::new()].into_iter().chain(source.load()?.recipes).map(describe).collect::<Result<_>>().map(Json)
    };
    app.at_disk(list).await
}

pub(super) async fn save(State(app): State<Arc<App>>, Json(Choice { name }): Json<Choice>) -> Answer<Changed> {
    let what = format!("the saving of the recipe {name:?}");
    app.at_disk(move |app| app.change(&what, |source| source.save_recipe(&name)).map(Json)).await
}

pub(super) async fn switch(State(app): State<Arc<App>>, Json(Choice { name }): Json<Choice>) -> Answer<Changed> {
    let name = Some(name).filter(|name| !name.is_empty());
    let what = name.as_ref().map_or("the switch to no recipe".into(), |name| format!("the switch to {name:?}"));
    app.at_disk(move |app| app.change(&what, |source| source.use_recipe(name.as_deref())).map(Json)).await
}

pub(super) async fn remove(State(app): State<Arc<App>>, Json(Choice { name }): Json<Choice>) -> Answer<Changed> {
    let what = format!("the removal of the recipe {name:?}");
    app.at_disk(move |app| app.change(&what, |source| source.remove_recipe(&name)).map(Json)).await
}
