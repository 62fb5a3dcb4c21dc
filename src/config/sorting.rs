//! What is done with each kind of fruit.

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::lanes::blame_item;
use super::reader::Reader;
use super::{Config, ConfigError};
use crate::name::Name;
use crate::vision::references::CRACKED;

/// Where fruit goes that no valve takes off the belt.
pub const PASS: &str = "pass";
/// The exit that each lane's own nozzle is.
pub const REJECT: &str = "reject";

const ACTION: Kind = Kind::Choice(&[PASS, REJECT]);

pub(super) const KEYS: Keys = &[
    ("sorting.unjudged", ACTION),
    ("sorting.green", ACTION),
    ("rule.class", Kind::Name),
    ("rule.grade", Kind::Name),
    ("rule.min_mm", Kind::Number(0.0, 1000.0)),
    ("rule.max_mm", Kind::Number(0.0, 1000.0)),
    ("rule.to", Kind::Name),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pass,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SortingConfig {
    /// For fruit of a judged class, of which no view could be scored.
    pub unjudged: Action,
    /// For every class that is not judged.
    pub green: Action,
}

impl Default for SortingConfig {
    fn default() -> Self {
        Self { unjudged: Action::Reject, green: Action::Pass }
    }
}

/// One `[[rule]]`. The first that fits a fruit says where it goes, and a key that is left out fits any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleConfig {
    /// One of the detector's classes.
    pub class: Option<Name>,
    /// One of the classes of the references.
    pub grade: Option<Name>,
    /// The least diameter that fits.
    pub min_mm: Option<f64>,
    /// The diameter from which it no longer fits.
    pub max_mm: Option<f64>,
    /// "pass", "reject", or the name of an `[[exit]]`.
    pub to: Name,
}

impl Config {
    /// The exit for a fruit, or `None` if it is to pass.
    ///
    /// Fruit that is rejected where there are no rules is taken only by a rule that names the reason, so that
    /// sorting by size never puts a cracked fruit in a good bin.
    pub fn route(&self, class: &str, grade: Option<&str>, diameter_mm: f64) -> Option<Name> {
        let is_judged = self.classifier.judges.iter().any(|judged| judged.as_str() == class);
        let is_rejected = match grade {
            Some(grade) => grade == CRACKED,
            None if is_judged => self.sorting.unjudged == Action::Reject,
            None => self.sorting.green == Action::Reject,
        };
        let fits = |rule: &&RuleConfig| {
            let names_the_reason = rule.grade.is_some() || !is_judged && rule.class.is_some();
            rule.class.is_none_or(|its| its.as_str() == class)
                && rule.grade.is_none_or(|its| Some(its.as_str()) == grade)
                && (rule.min_mm.unwrap_or(0.0)..rule.max_mm.unwrap_or(f64::INFINITY)).contains(&diameter_mm)
                && (!is_rejected || names_the_reason)
        };
        let to = self.rules.iter().find(fits).map_or(if is_rejected { REJECT } else { PASS }, |rule| &rule.to);
        Name::from(to).ok().filter(|_| to != PASS)
    }

    /// Refuses rules that name what these networks never say, and references by which nothing would be sorted.
    pub fn check_rules(&self, classes: &[Name], grades: &[Name]) -> Result<(), ConfigError> {
        for (rule, number) in self.rules.iter().zip(1..) {
            for (key, name, owner, known) in [
                ("class", rule.class, "the detector has", classes),
                ("grade", rule.grade, "the references have", grades),
            ] {
                if let Some(name) = name.filter(|name| !known.contains(name)) {
                    let message = format!("there is no {key} named {name}: {owner} {}", listed(known));
                    return Err(ConfigError::new(format!("rule {number}"), message));
                }
            }
        }
        let is_graded =
            grades.iter().any(|grade| grade.as_str() == CRACKED) || self.rules.iter().any(|rule| rule.grade.is_some());
        if !is_graded && !self.classifier.judges.is_empty() {
            let remedy = format!("add a [[rule]] with to = \"{REJECT}\" and one of their grades: {}", listed(grades));
            let message = format!("they have no grade named {CRACKED}, so every grade would pass: {remedy}");
            return Err(ConfigError::new("classifier.references", message));
        }
        Ok(())
    }
}

fn listed(names: &[Name]) -> String {
    names.iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let exits = config.exit_names();
    for (rule, number) in config.rules.iter().zip(1..) {
        let refuse = |key: &str, message: String| Err(blame_item(reader, "rule", number, key, message));
        let RuleConfig { class, grade, min_mm, max_mm, to } = *rule;
        if let Some((min_mm, max_mm)) = min_mm.zip(max_mm).filter(|(min_mm, max_mm)| min_mm >= max_mm) {
            return refuse("max_mm", format!("max_mm must be over min_mm, {min_mm}, not {max_mm}"));
        }
        if let Some(class) = class.filter(|class| grade.is_some() && !config.classifier.judges.contains(class)) {
            return refuse("class", format!("the class {class} gets no grade: add it to classifier.judges"));
        }
        if to.as_str() == PASS {
            continue;
        }
        if !exits.contains(&to) {
            let cause = if to.is_empty() { "to is missing".into() } else { format!("there is no exit named {to}") };
            return refuse("to", format!("{cause}: write one of {PASS}, {}, or add an [[exit]]", listed(&exits)));
        }
        let lacks_it = |&lane: &usize| !config.nozzles().any(|nozzle| (nozzle.lane, nozzle.exit) == (lane, to));
        if let Some(lane) = (0..config.lanes.len()).find(lacks_it).map(|index| index + 1) {
            return refuse("to", format!("lane {lane} has no exit named {to}: add an [[exit]] with lane = {lane}"));
        }
    }
    Ok(())
}
