//! The lanes, and the exits along them.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError, PASS, REJECT};
use crate::name::Name;

pub const MAX_LANES: usize = 16;
/// How many names of exits there may be, with `reject`.
pub const MAX_EXITS: usize = 8;

const NOZZLE_MM: Kind = Kind::Number(1.0, 50_000.0);
const OUTPUT: Kind = Kind::Whole(1, 64);
const LAG_MS: Kind = Kind::Number(0.0, 5000.0);
const PULSE_MS: Kind = Kind::Number(1.0, 5000.0);

pub(super) const KEYS: Keys = &[
    ("lane.from_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.to_mm", Kind::Number(0.0, 10_000.0)),
    ("lane.nozzle_mm", NOZZLE_MM),
    ("lane.output", OUTPUT),
    ("lane.lag_ms", LAG_MS),
    ("lane.pulse_ms", PULSE_MS),
    ("exit.name", Kind::Name),
    ("exit.lane", Kind::Whole(1, MAX_LANES as i64)),
    ("exit.nozzle_mm", NOZZLE_MM),
    ("exit.output", OUTPUT),
    ("exit.lag_ms", LAG_MS),
    ("exit.pulse_ms", PULSE_MS),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LaneConfig {
    /// Across the belt, from the picture's top or left edge.
    pub from_mm: f64,
    pub to_mm: f64,
    /// Along the belt, from the picture's centre.
    pub nozzle_mm: f64,
    /// From 1, whatever the board's own numbering.
    pub output: u8,
    /// In place of `actuator.lag_ms`, for this lane's valves.
    pub lag_ms: Option<f64>,
    /// In place of `actuator.pulse_ms`, for this lane's valves.
    pub pulse_ms: Option<f64>,
}

impl Default for LaneConfig {
    fn default() -> Self {
        Self { from_mm: 0.0, to_mm: f64::INFINITY, nozzle_mm: 500.0, output: 1, lag_ms: None, pulse_ms: None }
    }
}

/// One `[[exit]]`: a further valve on a lane, beside the lane's own, which is named `reject`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExitConfig {
    /// What a rule calls it. Each lane has its own exit of that name.
    pub name: Name,
    /// From 1. It may be left out where there is one lane.
    pub lane: Option<usize>,
    /// Along the belt, from the picture's centre.
    pub nozzle_mm: f64,
    pub output: u8,
    /// In place of the lane's.
    pub lag_ms: Option<f64>,
    /// In place of the lane's. A flap gate wants a long one.
    pub pulse_ms: Option<f64>,
}

/// One valve, of a lane or of an exit, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nozzle {
    /// An index into the lanes.
    pub lane: usize,
    pub exit: Name,
    pub nozzle_mm: f64,
    pub output: u8,
    pub lag_ms: f64,
    pub pulse_ms: f64,
}

impl Nozzle {
    /// How long before the fruit's centre comes its command must be sent.
    pub fn lead_ms(&self) -> f64 {
        self.lag_ms + self.pulse_ms / 2.0
    }
}

impl Config {
    /// Each lane's own, in their order, and then the exits.
    pub fn nozzles(&self) -> impl Iterator<Item = Nozzle> {
        let own = |lane: usize| {
            let LaneConfig { nozzle_mm, output, lag_ms, pulse_ms, .. } = *self.lanes.get(lane)?;
            let (lag_ms, pulse_ms) =
                (lag_ms.unwrap_or(self.actuator.lag_ms), pulse_ms.unwrap_or(self.actuator.pulse_ms));
            Some(Nozzle { lane, exit: Name::from(REJECT).ok()?, nozzle_mm, output, lag_ms, pulse_ms })
        };
        let further = move |&ExitConfig { name, lane, nozzle_mm, output, lag_ms, pulse_ms }| {
            let own = own(lane.unwrap_or(1) - 1)?;
            let (lag_ms, pulse_ms) = (lag_ms.unwrap_or(own.lag_ms), pulse_ms.unwrap_or(own.pulse_ms));
            Some(Nozzle { exit: name, nozzle_mm, output, lag_ms, pulse_ms, ..own })
        };
        (0..self.lanes.len()).filter_map(own).chain(self.exits.iter().filter_map(further))
    }

    /// Every output that drives a valve.
    pub fn valve_outputs(&self) -> impl Iterator<Item = u8> {
        self.nozzles().map(|nozzle| nozzle.output)
    }

    /// The length of a pulse on that output.
    pub fn pulse_ms(&self, output: u8) -> f64 {
        self.nozzles().find(|nozzle| nozzle.output == output).map_or(self.actuator.pulse_ms, |nozzle| nozzle.pulse_ms)
    }

    /// Each once, `reject` first.
    pub fn exit_names(&self) -> Vec<Name> {
        let mut seen = std::collections::HashSet::new();
        self.nozzles().map(|nozzle| nozzle.exit).filter(|name| seen.insert(*name)).collect()
    }
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    check_lanes(config, reader).and_then(|()| check_exits(config, reader))
}

fn check_lanes(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let (region, axis) = (config.region(), usize::from(config.belt.direction.is_horizontal()));
    let [seen_from_mm, seen_to_mm] = [region.min, region.max].map(|px| f64::from(px[axis]) * config.belt.mm_per_px);
    let across_px = if config.belt.direction.is_horizontal() { config.camera.height } else { config.camera.width };
    let across_mm = f64::from(across_px) * config.belt.mm_per_px;
    for (lane, number) in config.lanes.iter().zip(1..) {
        let refuse = |key: &str, message: String| Err(blame_item(reader, "lane", number, key, message));
        let (from_mm, to_mm) = (lane.from_mm, lane.to_mm);
        if to_mm <= from_mm {
            return refuse("to_mm", format!("to_mm must be over from_mm, {from_mm}, not {to_mm}"));
        }
        if from_mm >= across_mm {
            let reason = format!("the picture spans {across_px} px at belt.mm_per_px = {}", config.belt.mm_per_px);
            return refuse("from_mm", format!("from_mm must be under {across_mm}, not {from_mm}: {reason}"));
        }
        if from_mm >= seen_to_mm || to_mm <= seen_from_mm {
            let span = format!("{seen_from_mm} to {seen_to_mm} mm across the belt");
            return refuse(
                "from_mm",
                format!("it lies outside [roi], which spans {span}: widen that, or drop the lane"),
            );
        }
        for (other, earlier) in config.lanes.iter().zip(1..number) {
            if from_mm < other.to_mm && other.from_mm < to_mm {
                let span = format!("from_mm = {} to to_mm = {}", other.from_mm, other.to_mm.min(across_mm));
                return refuse("from_mm", format!("it overlaps lane {earlier}, which spans {span}"));
            }
            if lane.output == other.output {
                return refuse(
                    "output",
                    format!("output {} is taken by lane {earlier}: give each its own", lane.output),
                );
            }
        }
    }
    Ok(())
}

fn check_exits(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let lanes = config.lanes.len();
    for (exit, number) in config.exits.iter().zip(1..) {
        let refuse = |key: &str, message: String| Err(blame_item(reader, "exit", number, key, message));
        let needed = ["name", "nozzle_mm", "output"].into_iter().chain((lanes > 1).then_some("lane"));
        if let Some(key) = needed.into_iter().find(|key| !reader.is_set(&format!("exit.{number}.{key}"))) {
            return refuse(key, format!("{key} is missing: each [[exit]] is one valve on one lane"));
        }
        let (name, lane) = (exit.name, exit.lane.unwrap_or(1));
        if [PASS, REJECT].contains(&name.as_str()) {
            let meanings = format!("\"{PASS}\" is the end of the belt, and \"{REJECT}\" each lane's own nozzle");
            return refuse("name", format!("give it another name: {meanings}"));
        }
        if lane > lanes {
            return refuse("lane", format!("lane must be from 1 to {lanes}, not {lane}"));
        }
        for other in config.nozzles().take(lanes + number - 1) {
            let owner = format!("the exit {} of lane {}", other.exit, other.lane + 1);
            if other.output == exit.output {
                return refuse("output", format!("output {} is taken by {owner}: give each its own", exit.output));
            }
            if (other.exit, other.lane + 1) == (name, lane) {
                return refuse("name", format!("{owner} is there already: give each its own name"));
            }
        }
    }
    if config.exit_names().len() > MAX_EXITS {
        let message = format!("there may be up to {} names of exits, beside {REJECT}", MAX_EXITS - 1);
        return Err(blame_item(reader, "exit", config.exits.len(), "name", message));
    }
    Ok(())
}

/// An error at one key of the `number`th `[[list]]`, or else at its heading.
pub(super) fn blame_item(reader: &Reader, list: &str, number: usize, key: &str, message: String) -> ConfigError {
    let heading = format!("{list}.{number}");
    reader.blame(&[&format!("{heading}.{key}"), &heading], format!("{list} {number}: {message}"))
}
