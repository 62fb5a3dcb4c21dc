//! Named settings for a variety or a customer, apart from the machine's geometry.

use super::reader::Reader;
use super::{Config, ConfigError, SECTIONS};

/// The key that names the recipe in use, and the table that holds them all.
pub(super) const CHOICE: &str = "recipe";
pub(super) const TABLE: &str = "recipes";
pub(super) const HOLDS: &str = "[classifier], [sorting], [[rule]] and detector.confidence";

pub(super) fn may_hold(key: &str) -> bool {
    key == "detector.confidence" || matches!(key.split('.').next(), Some("classifier" | "sorting" | "rule"))
}

pub(super) fn is_same(name: &str, other: &str) -> bool {
    name.trim().to_lowercase() == other.trim().to_lowercase()
}

/// The settings under the chosen recipe. The others are checked too, so that no switch can fail on a mistake.
pub(super) fn resolve(file: &Reader, overrides: &[String]) -> Result<Config, ConfigError> {
    let under = |recipe: Option<&Reader>| {
        let mut reader = file.under(recipe);
        overrides.iter().try_for_each(|setting| reader.read_override(setting))?;
        let config = reader.config()?;
        SECTIONS.iter().try_for_each(|(_, check)| check(&config, &reader))?;
        Ok((config, reader))
    };
    let (mut config, reader) = under(None)?;
    let names: Vec<_> = file.recipes.iter().map(|(name, _)| name.clone()).collect();
    for (name, recipe) in &file.recipes {
        let (its_config, _) = under(Some(recipe))?;
        if is_same(name, &reader.recipe) {
            config = Config { recipe: Some(name.clone()), ..its_config };
        }
    }
    if config.recipe.is_none() && !reader.recipe.trim().is_empty() {
        let remedy = match names.as_slice() {
            [] => format!("add [{TABLE}.NAME], or set {CHOICE} = \"\""),
            _ => format!("the recipes are {}", names.join(", ")),
        };
        return Err(reader.blame(&[CHOICE], format!("there is no recipe named {}: {remedy}", reader.recipe)));
    }
    Ok(Config { recipes: names, ..config })
}
