//! Every key, and the values that it allows.

use std::fmt;
use std::path::Path;

use toml::Value;

use super::{MAX_LANES, SECTIONS, recipes};
use crate::name::{self, NAME_BYTES};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Number(f64, f64),
    Whole(i64, i64),
    Choice(&'static [&'static str]),
    Flag,
    Path,
    Command,
    /// One that fits a [`name::Name`].
    Name,
    Names,
    Text,
}

/// The table whose keys are the camera's own names.
pub(super) const CONTROLS: &str = "camera.controls";
/// The sections that are written `[[name]]`, each with the most that there may be.
pub(super) const LISTS: [(&str, usize); 3] = [("lane", MAX_LANES), ("exit", 64), ("rule", 64)];

pub(super) type Keys = &'static [(&'static str, Kind)];

pub(super) fn all() -> impl Iterator<Item = (&'static str, Kind)> {
    SECTIONS.iter().flat_map(|(keys, _)| keys.iter().copied())
}

/// What `section.key` allows, or a message that lists the keys there are.
pub(super) fn kind_of(key: &str) -> Result<Kind, String> {
    if key.strip_prefix(CONTROLS).is_some_and(|rest| rest.starts_with('.')) {
        return Ok(Kind::Whole(i32::MIN.into(), u32::MAX.into()));
    }
    all().find(|known| known.0 == key).map(|known| known.1).ok_or_else(|| unknown(key))
}

pub(super) fn is_table(name: &str) -> bool {
    name == CONTROLS || sections().contains(&name)
}

fn sections() -> Vec<&'static str> {
    let mut sections: Vec<_> = all().filter_map(|known| known.0.split('.').next()).collect();
    let mut seen = std::collections::HashSet::new();
    sections.retain(|section| seen.insert(*section));
    sections
}

fn unknown(key: &str) -> String {
    let names = || all().filter_map(|known| known.0.split_once('.'));
    let (section, name) = key.split_once('.').unwrap_or((key, key));
    let siblings: Vec<_> = names().filter(|known| known.0 == section).map(|known| known.1).collect();
    let home = names().find(|known| known.1 == name);
    let likeness = |known: &str| strsim::jaro_winkler(known, &name.to_lowercase());
    let nearest = siblings.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match (nearest, home) {
        _ if name == recipes::CHOICE => {
            format!("unknown key {key}: {name} belongs at the top, above the first section")
        }
        (Some(_), _) if section == key => format!("{key} is a section, and takes {}", siblings.join(", ")),
        (None, _) if section != key || home.is_none() => {
            format!("unknown section {section}: the sections are {}", sections().join(", "))
        }
        (_, Some((home, _))) => format!("unknown key {key}: {name} belongs under [{home}]"),
        (Some(nearest), None) if likeness(nearest) > 0.8 => {
            format!("unknown key {key}: did you mean {nearest}? [{section}] takes {}", siblings.join(", "))
        }
        _ => format!("unknown key {key}: [{section}] takes {}", siblings.join(", ")),
    }
}

impl Kind {
    /// The value in the one form that the schema reads, if it is allowed.
    pub(super) fn accept(self, value: &Value, folder: &Path) -> Option<Value> {
        let number = || value.as_float().or(value.as_integer().map(|whole| whole as f64));
        match self {
            Self::Number(min, max) => number().filter(|n| (min..=max).contains(n)).map(Value::Float),
            Self::Whole(min, max) => number()
                .filter(|n| n.fract() == 0.0 && (min as f64..=max as f64).contains(n))
                .map(|n| Value::Integer(n as i64)),
            Self::Choice(choices) => {
                let text = value.as_str()?.trim();
                choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)).map(|&choice| choice.into())
            }
            Self::Flag => value.as_bool().map(Value::Boolean),
            Self::Path => folder.join(value.as_str().filter(|path| !path.is_empty())?).to_str().map(Value::from),
            Self::Name => name::new(value.as_str()?).ok().map(|name| name.as_str().into()),
            Self::Names => {
                let listed = |text: &str| text.split_terminator(',').map(Value::from).collect();
                let names = value.as_str().map(listed).or_else(|| value.as_array().cloned())?;
                names.iter().map(|name| Self::Name.accept(name, folder)).collect::<Option<_>>().map(Value::Array)
            }
            Self::Text => value.as_str().map(Value::from),
            Self::Command => value
                .as_array()
                .filter(|words| !words.is_empty() && words.iter().all(Value::is_str))
                .cloned()
                .map(Value::Array),
        }
    }

    /// Reads the text after the `=` of `--set`, where quotes may be left out.
    pub(super) fn parse(self, text: &str) -> Value {
        match (self, text.trim().parse::<Value>()) {
            (Self::Path | Self::Choice(_) | Self::Name | Self::Text, Ok(value)) if !value.is_str() => text.into(),
            (_, Ok(value)) => value,
            (Self::Number(..) | Self::Whole(..), Err(_)) => text.parse().map_or(text.into(), Value::Float),
            (Self::Flag, Err(_)) => text.to_lowercase().parse().map_or(text.into(), Value::Boolean),
            (_, Err(_)) => text.into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Whole(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Choice(choices) => write!(f, "one of \"{}\"", choices.join("\", \"")),
            Self::Flag => f.write_str("true or false"),
            Self::Name => write!(f, "a name in quotes, of up to {NAME_BYTES} letters"),
            Self::Names => f.write_str(r#"a list of names in quotes, such as ["red"]"#),
            Self::Text => f.write_str("text in quotes"),
            Self::Path => f.write_str("a path in quotes"),
            Self::Command => f.write_str(r#"a list of words in quotes, such as ["ffmpeg", "-i", "belt.mp4"]"#),
        }
    }
}
