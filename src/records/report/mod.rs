//! The counts of some lots, and all that bears on trusting them.

mod page;
mod sheet;

pub(super) use sheet::write_fruit;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::Lot;
use super::batch::{Event, Setup};

const NOT_RECORDED: &str = "(not recorded)";

#[derive(Serialize)]
pub struct Report {
    pub lots: Vec<LotReport>,
}

#[derive(Serialize)]
pub struct LotReport {
    #[serde(flatten)]
    pub lot: Lot,
    /// How often the daemon was killed or lost its power.
    pub crashes: i64,
    pub tallies: Vec<Tally>,
    pub valve_cycles: BTreeMap<u8, i64>,
    pub events: Vec<Event>,
    /// Those in use at its start, and each change.
    pub settings: Vec<Setup>,
    #[serde(skip)]
    pub(super) ids: Range<i64>,
}

/// A row of the table `tally`.
#[derive(Serialize)]
pub struct Tally {
    #[serde(skip)]
    pub(super) id: i64,
    pub lane: i64,
    pub class: String,
    pub grade: String,
    pub exit: String,
    pub fate: String,
    pub cause: String,
    pub is_swept: bool,
    pub fruit: i64,
    pub listed: i64,
    pub pruned: i64,
}

impl Tally {
    /// Lane, class, grade and exit, for people.
    fn labels(&self) -> [String; 4] {
        if self.class.is_empty() {
            return [NOT_RECORDED; 4].map(String::from);
        }
        let or = |name: &str, none: &str| if name.is_empty() { none } else { name }.to_owned();
        let lane = if self.lane == 0 { "(none)".into() } else { self.lane.to_string() };
        [lane, self.class.clone(), or(&self.grade, "(none)"), or(&self.exit, "pass")]
    }
}

/// Fruit, passed, rejected, missed and swept.
type Sums = [i64; 5];

impl LotReport {
    /// The tallies, added up by some of their labels.
    fn sums<K: PartialEq>(&self, key: impl Fn([String; 4]) -> K) -> Vec<(K, Sums)> {
        let mut groups: Vec<(K, Sums)> = Vec::new();
        for tally in &self.tallies {
            let key = key(tally.labels());
            let at = groups.iter().rposition(|group| group.0 == key).unwrap_or_else(|| {
                groups.push((key, Sums::default()));
                groups.len() - 1
            });
            let Tally { fate, is_swept, fruit, .. } = tally;
            let belongs = [true, fate == "passed", fate == "rejected", fate == "missed", *is_swept];
            groups[at].1.iter_mut().zip(belongs).for_each(|(sum, belongs)| *sum += fruit * i64::from(belongs));
        }
        groups
    }

    /// What was not recorded, a sentence each.
    pub fn gaps(&self) -> Vec<String> {
        let sum = |count: fn(&Tally) -> i64| self.tallies.iter().map(count).sum::<i64>();
        let unknown = sum(|tally| if tally.class.is_empty() { tally.fruit } else { 0 });
        let unlisted = sum(|tally| tally.fruit - tally.listed - tally.pruned) - unknown;
        let counted = [
            (self.crashes, "Sudden stops of the daemon (each may have cost the count of up to 2 seconds of fruit)"),
            (unknown, "Fruit that is in the totals by its fate alone, as the machine was overloaded"),
            (unlisted, "Fruit that is in the totals but has no row of its own, as the disk failed"),
            (sum(|tally| tally.pruned), "Fruit that is in the totals but whose row was deleted at records.database_mb"),
        ];
        let counted = counted.into_iter().filter(|(count, _)| *count > 0);
        let damage = self.events.iter().filter(|event| event.part == "database");
        (counted.map(|(count, what)| format!("{what}: {count}.")))
            .chain(damage.map(|event| format!("At {} {}.", local_time(event.at_ms), event.cause)))
            .collect()
    }
}

impl Report {
    /// A row for each lot, lane, class, grade and exit. Each column adds up to the totals.
    pub fn csv(&self) -> String {
        sheet::counts(self)
    }

    /// One page that needs no other file.
    pub fn html(&self) -> String {
        page::html(self)
    }
}

fn zoned(at_ms: i64) -> jiff::ZonedDateTime {
    Timestamp::from_millisecond(at_ms).unwrap_or_default().to_zoned_datetime(TimeZone::system())
}

/// In this machine's time zone, and in the form that spreadsheets take for a time.
pub fn local_time(at_ms: i64) -> String {
    zoned(at_ms).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// With commas between the thousands.
pub fn grouped(count: i64) -> String {
    indicatif::HumanCount(count.unsigned_abs()).to_string()
}

/// Empty if the whole is nothing.
pub fn percent(part: i64, whole: i64) -> String {
    if whole == 0 { String::new() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}
