//! The recent scores, and the threshold.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::settings::Changed;
use super::{Answer, App};
use crate::config::Config;
use crate::name::Name;
use crate::records::Fruit;
use crate::vision::references::{CRACKED, INTACT};

const MOST_FRUIT: usize = 1000;

#[derive(Serialize)]
pub(super) struct Scores {
    threshold: f32,
    /// The threshold belongs to the grade `cracked`, which not all references have.
    has_effect: bool,
    fruit: Vec<Scored>,
}

/// All that the page needs to try any threshold by itself, as fast as a finger moves.
#[derive(Serialize)]
struct Scored {
    id: i64,
    score: f32,
    has_crop: bool,
    /// Its exit if its score is over the threshold, and if not. `None` is to pass.
    over: Option<Name>,
    under: Option<Name>,
}

impl Scored {
    fn of(fruit: &Fruit, config: &Config) -> Option<Self> {
        let exit = |grade| config.route(&fruit.class, Some(grade), fruit.diameter_mm);
        let otherwise = fruit.grade.as_deref().filter(|&grade| grade != CRACKED).unwrap_or(INTACT);
        Some(Self {
            id: fruit.id,
            score: fruit.score?,
            has_crop: fruit.has_crop,
            over: exit(CRACKED),
            under: exit(otherwise),
        })
    }
}

pub(super) async fn scores(State(app): State<Arc<App>>) -> Answer<Scores> {
    let scores = |app: &App| {
        let config = app.config();
        // With no records, the threshold can still be seen and set.
        let recent = app.station.records.recent(MOST_FRUIT).unwrap_or_default();
        let has_effect = app.grades().iter().any(|grade| grade.as_str() == CRACKED) || recent.is_empty();
        let fruit = recent.iter().filter(|_| has_effect).filter_map(|fruit| Scored::of(fruit, &config)).collect();
        Ok(Json(Scores { threshold: config.classifier.threshold, has_effect, fruit }))
    };
    app.at_disk(scores).await
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    threshold: f64,
}

pub(super) async fn set_threshold(State(app): State<Arc<App>>, Json(wanted): Json<Wanted>) -> Answer<Changed> {
    let (what, edit) = (
        format!("the change of threshold to {}", wanted.threshold),
        [("classifier.threshold", wanted.threshold.into())],
    );
    app.at_disk(move |app| app.change(&what, |source| source.edit(&edit)).map(Json)).await
}
