//! Where each fruit landed, beside what it truly was and what the daemon made of it.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use super::belt::{Belt, Placed};
use super::crop::Truth;
use crate::actuator::emulator::Blast;
use crate::config::REJECT;
use crate::line::{Judgement, Ledger, REACH, Record};
use crate::name::Name;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bin {
    pub cracked: usize,
    pub intact: usize,
    pub green: usize,
}

impl Bin {
    fn total(&self) -> u64 {
        (self.cracked + self.intact + self.green) as u64
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Bins {
    /// That has landed.
    pub fruit: usize,
    pub pass_bin: Bin,
    pub reject_bin: Bin,
    /// Those of the further exits.
    pub exit_bins: BTreeMap<Name, Bin>,
    /// Fruit that the daemon counted exactly once.
    pub counted_once: usize,
    /// Counts where there was no fruit.
    pub phantoms: usize,
    pub judged_cracked: usize,
    pub judged_cracked_and_hit: usize,
    /// Fruit that the daemon meant for any exit, and of that, what landed in its bin.
    pub bound: usize,
    pub bound_and_hit: usize,
    /// Fruit in the bin of an exit that it was not meant for.
    pub others_hit: usize,
    /// From the middle of the air to the centre of the fruit, over the blasts that hit just one.
    pub worst_aim_mm: f64,
}

impl Bins {
    pub(super) fn take_record(&mut self, belt: &mut Belt, started: Instant, record: Record) {
        let crossing_mm = belt.drive.position_mm((record.crossed_at - started).as_secs_f64());
        let apart = |fruit: &Placed| (fruit.crossing_mm - crossing_mm).abs() / fruit.diameter_mm;
        let near = belt.fruit.iter_mut().filter(|fruit| record.lane == Some(fruit.lane) && apart(fruit) < 1.0);
        match near.min_by(|a, b| apart(a).total_cmp(&apart(b))) {
            Some(fruit) => (fruit.counts, fruit.record) = (fruit.counts + 1, Some(record)),
            None => self.phantoms += 1,
        }
    }

    pub(super) fn take_blast(&mut self, belt: &mut Belt, started: Instant, blast: Blast) {
        let Some(nozzle) = belt.config.nozzles().find(|nozzle| nozzle.output == blast.output) else { return };
        let [from_mm, until_mm] = [blast.from, blast.until].map(|time| {
            belt.drive.position_mm((time - started).as_secs_f64() + nozzle.lag_ms / 1000.0) - nozzle.nozzle_mm
        });
        let (mut hits, mut aim_mm) = (0, 0.0);
        for fruit in belt.fruit.iter_mut().filter(|fruit| fruit.lane == nozzle.lane) {
            let reach_mm = REACH * fruit.diameter_mm;
            let is_there = fruit.hit.is_none_or(|(_, hit_mm)| nozzle.nozzle_mm < hit_mm);
            if is_there && (from_mm - reach_mm..until_mm + reach_mm).contains(&fruit.crossing_mm) {
                fruit.hit = Some((nozzle.exit, nozzle.nozzle_mm));
                (hits, aim_mm) = (hits + 1, (from_mm.midpoint(until_mm) - fruit.crossing_mm).abs());
            }
        }
        if hits == 1 {
            self.worst_aim_mm = self.worst_aim_mm.max(aim_mm);
        }
    }

    /// Scores the fruit that had landed by then, and takes it off the belt.
    pub(super) fn settle(&mut self, belt: &mut Belt, time_s: f64) {
        belt.fruit.retain(|fruit| {
            let has_landed = fruit.landed_s.is_some_and(|landed_s| landed_s <= time_s);
            if has_landed {
                self.score(fruit);
            }
            !has_landed
        });
    }

    fn score(&mut self, fruit: &Placed) {
        let (taken, meant) = (fruit.hit.map(|(exit, _)| exit), fruit.record.and_then(|record| record.exit));
        let bin = match taken {
            None => &mut self.pass_bin,
            Some(exit) if exit.as_str() == REJECT => &mut self.reject_bin,
            Some(exit) => self.exit_bins.entry(exit).or_default(),
        };
        *match fruit.truth {
            Truth::Cracked => &mut bin.cracked,
            Truth::Intact => &mut bin.intact,
            Truth::Green => &mut bin.green,
        } += 1;
        let is_cracked = fruit.record.is_some_and(|record| record.judgement == Judgement::Cracked);
        let is_hit = meant.is_some() && taken == meant;
        self.fruit += 1;
        self.counted_once += usize::from(fruit.counts == 1);
        self.judged_cracked += usize::from(is_cracked);
        self.judged_cracked_and_hit += usize::from(is_cracked && is_hit);
        self.bound += usize::from(meant.is_some());
        self.bound_and_hit += usize::from(is_hit);
        self.others_hit += usize::from(taken.is_some() && !is_hit);
    }

    /// Each exit's bin, `reject` first.
    pub fn by_exit(&self) -> impl Iterator<Item = (&str, &Bin)> {
        [(REJECT, &self.reject_bin)].into_iter().chain(self.exit_bins.iter().map(|(exit, bin)| (exit.as_str(), bin)))
    }

    /// Whether each bin holds just as many as the ledger says.
    pub fn match_ledger(&self, ledger: &Ledger) -> bool {
        let counted = |exit: &str| ledger.exits.iter().find(|(name, _)| *name == exit).map_or(0, |(_, count)| count);
        self.fruit as u64 == ledger.fruit
            && self.pass_bin.total() == ledger.passed + ledger.missed
            && self.by_exit().all(|(exit, bin)| bin.total() == counted(exit))
    }
}
