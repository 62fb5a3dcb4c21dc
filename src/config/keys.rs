//! Every key, and the values that it allows.

use std::fmt;
use std::path::Path;

use toml::Value;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Number(f64, f64),
    Whole(i64, i64),
    Choice(&'static [&'static str]),
    Flag,
    Path,
    Command,
}

/// The table whose keys are the camera's own names.
pub(super) const CONTROLS: &str = "camera.controls";
const ACTION: Kind = Kind::Choice(&["pass", "reject"]);

pub(super) const KEYS: &[(&str, Kind)] = &[
    ("camera.source", Kind::Choice(&["v4l2", "files", "pipe"])),
    ("camera.device", Kind::Path),
    ("camera.path", Kind::Path),
    ("camera.command", Kind::Command),
    ("camera.format", Kind::Choice(&["yuyv", "uyvy", "nv12", "rgb24", "bgr24", "mjpeg"])),
    ("camera.width", Kind::Whole(16, 8192)),
    ("camera.height", Kind::Whole(16, 8192)),
    ("camera.fps", Kind::Number(0.1, 1000.0)),
    ("camera.latency_ms", Kind::Number(0.0, 10_000.0)),
    ("camera.repeat", Kind::Flag),
    ("belt.direction", Kind::Choice(&["left", "right", "up", "down"])),
    ("belt.mm_per_px", Kind::Number(0.005, 10.0)),
    ("belt.speed", Kind::Choice(&["vision", "fixed"])),
    ("belt.speed_mm_s", Kind::Number(1.0, 10_000.0)),
    ("lane.from_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.to_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.nozzle_mm", Kind::Number(1.0, 50_000.0)),
    ("lane.output", Kind::Whole(1, 64)),
    ("actuator.protocol", Kind::Choice(&["none", "lcus"])),
    ("actuator.port", Kind::Path),
    ("actuator.baud", Kind::Whole(50, 12_000_000)),
    ("actuator.lag_ms", Kind::Number(0.0, 5000.0)),
    ("actuator.pulse_ms", Kind::Number(1.0, 5000.0)),
    ("sorting.unjudged", ACTION),
    ("sorting.green", ACTION),
    ("budget.warn_ms", Kind::Number(0.001, 60_000.0)),
    ("budget.limit_ms", Kind::Number(0.001, 60_000.0)),
    ("engine.backend", Kind::Choice(&["tensorrt", "onnxruntime", "builtin"])),
    ("engine.threads", Kind::Whole(1, 64)),
    ("engine.cache_dir", Kind::Path),
    ("detector.model", Kind::Path),
    ("detector.confidence", Kind::Number(0.001, 1.0)),
    ("detector.input_px", Kind::Whole(32, 2048)),
    ("detector.overlap", Kind::Number(0.0, 1.0)),
    ("classifier.model", Kind::Path),
    ("classifier.references", Kind::Path),
    ("classifier.threshold", Kind::Number(-2.0, 2.0)),
    ("classifier.batch", Kind::Whole(1, 256)),
];

/// What `section.key` allows, or a message that lists the keys there are.
pub(super) fn kind_of(key: &str) -> Result<Kind, String> {
    if key.strip_prefix(CONTROLS).is_some_and(|rest| rest.starts_with('.')) {
        return Ok(Kind::Whole(i32::MIN.into(), u32::MAX.into()));
    }
    KEYS.iter().find(|known| known.0 == key).map(|known| known.1).ok_or_else(|| unknown(key))
}

pub(super) fn is_table(name: &str) -> bool {
    name == CONTROLS || sections().contains(&name)
}

fn sections() -> Vec<&'static str> {
    let mut sections: Vec<_> = KEYS.iter().filter_map(|known| known.0.split('.').next()).collect();
    sections.dedup();
    sections
}

fn unknown(key: &str) -> String {
    let names = || KEYS.iter().filter_map(|known| known.0.split_once('.'));
    let (section, name) = key.split_once('.').unwrap_or((key, key));
    let siblings: Vec<_> = names().filter(|known| known.0 == section).map(|known| known.1).collect();
    let home = names().find(|known| known.1 == name);
    let likeness = |known: &str| strsim::jaro_winkler(known, &name.to_lowercase());
    let nearest = siblings.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match (nearest, home) {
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
            (Self::Path | Self::Choice(_), Ok(value)) if !value.is_str() => text.into(),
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
            Self::Path => f.write_str("a path in quotes"),
            Self::Command => f.write_str(r#"a list of words in quotes, such as ["ffmpeg", "-i", "belt.mp4"]"#),
        }
    }
}
