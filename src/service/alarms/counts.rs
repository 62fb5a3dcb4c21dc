//! The alarms that the fate of recent fruit raises.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Alarm, MEMORY};
use crate::config::{AlarmsConfig, MAX_LANES};
use crate::line::{Fate, Judgement, Miss, Record};

/// Fruit that is lost to a fault, or just before or after it, has been reported as that fault.
const AROUND_A_FAULT: Duration = Duration::from_secs(3);
/// So many rejects, or fruit in a lane, tell how often they usually come.
const ENOUGH: usize = 30;
const QUIET: Duration = Duration::from_secs(30);

pub(super) struct Counts {
    config: AlarmsConfig,
    excused_until: Option<Instant>,
    unjudged: Share,
    missed: Share,
    rejected: Share,
    run: Run,
}

/// The fruit since the last long pause.
#[derive(Default)]
struct Run {
    fruit: u64,
    last_at: Option<Instant>,
    /// The number of each of the latest rejects.
    rejects: VecDeque<u64>,
    lanes: [Option<Lane>; MAX_LANES],
}

#[derive(Clone, Copy)]
struct Lane {
    fruit: usize,
    last: u64,
    last_at: Instant,
    /// In fruit of the whole belt.
    usual_gap: f64,
}

impl Counts {
    pub(super) fn new(config: AlarmsConfig) -> Self {
        Self {
            config,
            excused_until: None,
            unjudged: Share::new(config.unjudged_percent, 200, 10),
            missed: Share::new(config.missed_percent, 100, 3),
            // Chance alone often puts half of a few fruit in the reject bin.
            rejected: Share::new(config.rejected_percent, 200, config.rejected_percent.max(10.0) as usize),
            run: Run::default(),
        }
    }

    pub(super) fn count(&mut self, record: &Record, now: Instant) {
        if self.excused_until.is_none_or(|until| now > until) {
            if record.judgement != Judgement::Green {
                self.unjudged.push(record.judgement == Judgement::Unjudged, now);
            }
            if !matches!(record.fate, Fate::Passed | Fate::Missed(Miss::Blocked | Miss::Stopped)) {
                self.missed.push(record.fate != Fate::Rejected, now);
            }
        }
        let is_reject = record.exit.is_some_and(|exit| exit.as_str() == "reject");
        self.rejected.push(is_reject, now);
        self.run.count(is_reject, record.lane, now);
    }

    pub(super) fn alarms(&mut self, is_at_fault: bool, now: Instant) -> Vec<Alarm> {
        if is_at_fault {
            self.excused_until = Some(now + AROUND_A_FAULT);
            for share in [&mut self.unjudged, &mut self.missed] {
                share.latest.retain(|&(at, _)| now > at + AROUND_A_FAULT);
            }
        }
        if self.run.last_at.is_some_and(|last_at| now > last_at + MEMORY) {
            self.run = Run::default();
        }
        let runaway = self.rejected.excess(now).map(|percent| Alarm::Runaway { percent });
        let alarms = [
            self.unjudged.excess(now).map(|percent| Alarm::Unjudged { percent }),
            self.missed.excess(now).map(|percent| Alarm::Missed { percent }),
            runaway.or_else(|| self.run.collapse().filter(|_| self.config.reject_collapse)),
            self.run.quiet_lane().filter(|_| self.config.quiet_lane),
        ];
        alarms.into_iter().flatten().collect()
    }
}

impl Run {
    fn count(&mut self, is_reject: bool, lane: Option<usize>, now: Instant) {
        (self.fruit, self.last_at) = (self.fruit + 1, Some(now));
        if is_reject {
            self.rejects.push_back(self.fruit);
            self.rejects.drain(..self.rejects.len().saturating_sub(10 * ENOUGH));
        }
        if let Some(lane) = lane.and_then(|lane| self.lanes.get_mut(lane)) {
            let Lane { fruit, last, usual_gap, .. } =
                lane.unwrap_or(Lane { fruit: 0, last: 0, last_at: now, usual_gap: 0.0 });
            let usual_gap = usual_gap + ((self.fruit - last) as f64 - usual_gap) / (fruit + 1).min(10 * ENOUGH) as f64;
            *lane = Some(Lane { fruit: fruit + 1, last: self.fruit, last_at: now, usual_gap });
        }
    }

    /// Three rejects at most, where forty were due. Chance does that once in 10^13.
    fn collapse(&self) -> Option<Alarm> {
        let earlier = self.rejects.len().checked_sub(4).filter(|&earlier| earlier >= ENOUGH)?;
        let usual_gap = (self.rejects[earlier] - self.rejects[0]) as f64 / earlier as f64;
        let since = (self.fruit - self.rejects[earlier]) as f64;
        (since > 40.0 * usual_gap).then_some(Alarm::Collapsed { usual_gap: usual_gap.round() as u32 })
    }

    /// A lane that was never fed has no usual gap. Feeders pause, so it takes both fruit and time.
    fn quiet_lane(&self) -> Option<Alarm> {
        let is_quiet = |lane: Lane| {
            lane.fruit >= ENOUGH
                && (self.fruit - lane.last) as f64 > 40.0 * lane.usual_gap
                && self.last_at > Some(lane.last_at + QUIET)
        };
        self.lanes.iter().position(|lane| lane.is_some_and(is_quiet)).map(|lane| Alarm::QuietLane(lane + 1))
    }
}

/// How many of the latest fruit were of some kind.
struct Share {
    limit_percent: f32,
    window: usize,
    fewest: usize,
    latest: VecDeque<(Instant, bool)>,
    is_over: bool,
}

impl Share {
    fn new(limit_percent: f32, window: usize, fewest: usize) -> Self {
        Self { limit_percent, window, fewest, latest: VecDeque::new(), is_over: false }
    }

    fn push(&mut self, is_of_the_kind: bool, now: Instant) {
        self.latest.push_back((now, is_of_the_kind));
        self.latest.drain(..self.latest.len().saturating_sub(self.window));
    }

    /// The share, if it is over the limit. It must then fall some way, so that the state does not flicker.
    fn excess(&mut self, now: Instant) -> Option<u32> {
        // A slow line needs longer to show a share, so the window is emptied only by a pause.
        if self.latest.back().is_some_and(|&(last_at, _)| now > last_at + MEMORY) {
            self.latest.clear();
        }
        let hits = self.latest.iter().filter(|(_, is_of_the_kind)| *is_of_the_kind).count();
        let percent = 100.0 * hits as f32 / self.latest.len().max(1) as f32;
        let slack = if self.is_over { (self.limit_percent / 3.0).min(5.0) } else { 0.0 };
        self.is_over = self.limit_percent > 0.0 && hits >= self.fewest && percent > self.limit_percent - slack;
        self.is_over.then_some(percent.round() as u32)
    }
}
