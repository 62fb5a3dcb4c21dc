//! Where each fruit landed, beside what it truly was and what the daemon made of it.

use std::time::Instant;

use serde::Serialize;

use super::belt::{Belt, Placed};
use super::crop::Truth;
use super::valve::Blast;
use crate::line::{Judgement, Record};

/// Air blows a fruit off if it comes within this many diameters of its centre. Further out, it glances off.
const REACH: f64 = 1.0 / 3.0;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bin {
    pub cracked: usize,
    pub intact: usize,
    pub green: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bins {
    /// On the belt.
    pub fruit: usize,
    pub pass_bin: Bin,
    pub reject_bin: Bin,
    /// Fruit that the daemon counted exactly once.
    pub counted_once: usize,
    /// Counts where there was no fruit.
    pub phantoms: usize,
    pub judged_cracked: usize,
    pub judged_cracked_and_hit: usize,
    pub others_hit: usize,
    /// From the middle of the air to the centre of the fruit, over the fruit that were hit.
    pub worst_aim_mm: f64,
}

impl Bins {
    pub(super) fn new(belt: &Belt, started: Instant, blasts: &[Blast], records: &[Record]) -> Self {
        let position_mm =
            |time: Instant, lag_ms: f64| belt.position_mm((time - started).as_secs_f64() + lag_ms / 1000.0);
        let is_of = |record: &Record, fruit: &Placed| {
            let apart_mm = position_mm(record.crossed_at, 0.0) - fruit.crossing_mm;
            record.lane == Some(fruit.lane) && apart_mm.abs() < fruit.specimen.diameter_mm
        };
        let phantoms = records.iter().filter(|record| !belt.fruit.iter().any(|fruit| is_of(record, fruit))).count();
        let mut bins = Self { fruit: belt.fruit.len(), phantoms, ..Self::default() };
        for fruit in &belt.fruit {
            let lane = &belt.config.lanes[fruit.lane];
            let reach_mm = REACH * fruit.specimen.diameter_mm;
            let past_mm = |time| position_mm(time, belt.config.actuator.lag_ms) - fruit.crossing_mm - lane.nozzle_mm;
            let air = blasts
                .iter()
                .filter(|blast| blast.output == lane.output)
                .map(|blast| (past_mm(blast.from), past_mm(blast.until)));
            let aim_mm = air
                .filter(|&(from, until)| from < reach_mm && until > -reach_mm)
                .map(|(from, until)| from.midpoint(until).abs())
                .next();
            let bin = if aim_mm.is_some() { &mut bins.reject_bin } else { &mut bins.pass_bin };
            *match fruit.specimen.truth {
                Truth::Cracked => &mut bin.cracked,
                Truth::Intact => &mut bin.intact,
                Truth::Green => &mut bin.green,
            } += 1;
            let counts = || records.iter().filter(|record| is_of(record, fruit));
            let is_judged_cracked = counts().any(|record| record.judgement == Judgement::Cracked);
            bins.counted_once += usize::from(counts().count() == 1);
            bins.judged_cracked += usize::from(is_judged_cracked);
            if let Some(aim_mm) = aim_mm {
                bins.worst_aim_mm = bins.worst_aim_mm.max(aim_mm);
                *if is_judged_cracked { &mut bins.judged_cracked_and_hit } else { &mut bins.others_hit } += 1;
            }
        }
        bins
    }
}
