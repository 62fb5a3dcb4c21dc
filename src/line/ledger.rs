//! Every fruit ends in exactly one count.

use std::fmt;

use serde::{Serialize, Serializer};

use super::FruitId;
use crate::config::{MAX_EXITS, MAX_LANES};
use crate::name::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Judgement {
    /// Of any grade but cracked.
    Intact,
    Cracked,
    /// Of a class that is not judged.
    Green,
    /// Of a judged class, but with no view good enough to score.
    Unjudged,
}

/// Why a fruit that was to be rejected got no pulse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Miss {
    /// It had passed the nozzle before the pulse could be sent.
    Late,
    /// Its centre was in no lane.
    NoLane,
    /// The board could not be reached.
    Actuator,
    /// The belt's motion went unseen for longer than the fruit's travel takes.
    BeltUnknown,
    /// The daemon stopped while it was on its way.
    Stopped,
    /// Its pulse would have broken a limit of the valve.
    ValveLimit,
    /// Firing was blocked, by the run-enable input, low air or wash-down.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Passed,
    Rejected,
    Missed(Miss),
}

/// The last word on one fruit.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub fruit: FruitId,
    /// An index into the configured lanes.
    pub lane: Option<usize>,
    pub judgement: Judgement,
    /// The detector's.
    pub class: Name,
    /// The classifier's, if it was judged.
    pub grade: Option<Name>,
    /// Where it was to go, unless it was to pass. A lane's own nozzle is `reject`.
    pub exit: Option<Name>,
    /// The air for a neighbour was on as it came by an exit that was not its own.
    pub is_swept: bool,
    pub score: Option<f32>,
    pub views: u32,
    pub diameter_mm: f64,
    /// When its centre passed the picture's centre.
    pub crossed_at: std::time::Instant,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Misses {
    pub late: u64,
    pub no_lane: u64,
    pub actuator: u64,
    pub belt_unknown: u64,
    pub stopped: u64,
    pub valve_limit: u64,
    pub blocked: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Ledger {
    /// The sum of `passed`, `rejected` and `missed`.
    pub fruit: u64,
    pub passed: u64,
    pub rejected: u64,
    pub missed: u64,
    pub missed_because: Misses,
    /// The same fruit again, by judgement.
    pub intact: u64,
    pub cracked: u64,
    pub green: u64,
    pub unjudged: u64,
    /// Those caught in a neighbour's pulse, at an exit that was not their own.
    pub swept: u64,
    /// The rejected again, by the exit that took them.
    pub exits: ExitCounts,
}

/// Written as a map from each name to its count. There is room for a reload to rename every exit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ExitCounts([(Name, u64); 2 * MAX_EXITS]);

impl ExitCounts {
    /// The exits that have taken fruit.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().take_while(|(_, count)| *count > 0).map(|(exit, count)| (exit.as_str(), *count))
    }

    fn count(&mut self, exit: Name) {
        if let Some(slot) = self.0.iter_mut().find(|(name, count)| *name == exit || *count == 0) {
            *slot = (exit, slot.1 + 1);
        }
    }
}

impl fmt::Debug for ExitCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for ExitCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// The ledger of the whole belt, and of each lane.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub ledger: Ledger,
    pub lanes: [Ledger; MAX_LANES],
}

impl Tally {
    pub(super) fn count(&mut self, record: &Record) {
        self.ledger.count(record);
        record.lane.into_iter().for_each(|lane| self.lanes[lane].count(record));
    }
}

impl Ledger {
    pub fn count(&mut self, record: &Record) {
        self.swept += u64::from(record.is_swept);
        self.fruit += 1;
        *match record.judgement {
            Judgement::Intact => &mut self.intact,
            Judgement::Cracked => &mut self.cracked,
            Judgement::Green => &mut self.green,
            Judgement::Unjudged => &mut self.unjudged,
        } += 1;
        match record.fate {
            Fate::Passed => self.passed += 1,
            Fate::Rejected => {
                self.rejected += 1;
                record.exit.into_iter().for_each(|exit| self.exits.count(exit));
            }
            Fate::Missed(miss) => {
                self.missed += 1;
                *match miss {
                    Miss::Late => &mut self.missed_because.late,
                    Miss::NoLane => &mut self.missed_because.no_lane,
                    Miss::Actuator => &mut self.missed_because.actuator,
                    Miss::BeltUnknown => &mut self.missed_because.belt_unknown,
                    Miss::Stopped => &mut self.missed_because.stopped,
                    Miss::ValveLimit => &mut self.missed_because.valve_limit,
                    Miss::Blocked => &mut self.missed_because.blocked,
                } += 1;
            }
        }
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fruit, passed, rejected, missed, missed_because: because, .. } = self;
        write!(f, "{fruit} fruit: {passed} passed, {rejected} rejected, {missed} missed")?;
        let reasons = [
            (because.late, "too late"),
            (because.no_lane, "in no lane"),
            (because.actuator, "with the board out of reach"),
            (because.belt_unknown, "with the belt's motion unknown"),
            (because.stopped, "on their way at the stop"),
            (because.valve_limit, "beyond a valve's limits"),
            (because.blocked, "with firing blocked"),
        ];
        let reasons: Vec<_> =
            reasons.iter().filter(|(count, _)| *count > 0).map(|(n, why)| format!("{n} {why}")).collect();
        if reasons.is_empty() { Ok(()) } else { write!(f, " ({})", reasons.join(", ")) }
    }
}
