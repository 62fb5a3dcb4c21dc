//! Fits pulses to the valves' limits, and merges those that are too close. It does no I/O and reads no clock.

use std::time::{Duration, Instant};

use super::Limits;
use super::outputs::index;
use crate::config::{Config, MAX_OUTPUTS};
use crate::line::{Air, Miss, Pulse};

/// One opening of a valve, with every pulse that has merged into it.
#[derive(Clone, Copy)]
struct Opening {
    from: Instant,
    until: Instant,
    /// The time open in excess of the duty, as it stood at `from`.
    debt_s: f64,
}

#[derive(Clone, Copy, Default)]
struct Valve {
    /// `None` for an output that drives no valve.
    limits: Option<Limits>,
    last: Option<Opening>,
    /// When the board was told to close it, if that came after `last` began.
    closed_at: Option<Instant>,
    cycles: u64,
}

/// A pulse as it would be given.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) air: Air,
    /// It lengthens the opening before it.
    pub(super) merges: bool,
}

impl Valve {
    fn debt_s(&self, limits: &Limits, at: Instant) -> f64 {
        self.last.map_or(0.0, |Opening { from, until, debt_s }| {
            let (worked_s, rested_s) = ((until - from).as_secs_f64(), (at - until).as_secs_f64());
            // A valve that was stuck open for an hour is not made to rest for hours.
            let owed_s =
                (debt_s + worked_s * (1.0 - limits.duty)).min(limits.burst.as_secs_f64() * (1.0 - limits.duty));
            (owed_s - rested_s * limits.duty).max(0.0)
        })
    }

    fn merged(&self, limits: &Limits, pulse: &Pulse, earliest: Instant) -> Option<(Plan, bool)> {
        let last = self.last.filter(|last| self.closed_at.is_none() && earliest <= last.until)?;
        let start = pulse.start_at.max(earliest).max(last.from);
        let wanted = pulse.end_at.max(start + pulse.shortest);
        let until = wanted.min(last.until.max(last.from + allowance(limits, last.debt_s)));
        let air = Air { output: pulse.output, from: start.min(last.until), until };
        let fits =
            start <= pulse.start_by && start < last.until + limits.gap + limits.play && until >= start + pulse.shortest;
        fits.then_some((Plan { air, merges: true }, until == wanted))
    }

    fn apart(&self, limits: &Limits, pulse: &Pulse, earliest: Instant) -> Option<Plan> {
        let rested_at =
            self.closed_at.max(self.last.map(|last| last.until)).map(|closed| closed + limits.gap + limits.play);
        let from = pulse.start_at.max(earliest).max(rested_at.unwrap_or(earliest));
        let least = from + pulse.shortest.max(limits.shortest);
        let until = pulse.end_at.max(least).min(from + allowance(limits, self.debt_s(limits, from)));
        let air = Air { output: pulse.output, from, until };
        (from <= pulse.start_by && until >= least).then_some(Plan { air, merges: false })
    }
}

/// How long a valve may stay open if it opens with this debt.
fn allowance(limits: &Limits, debt_s: f64) -> Duration {
    let spent_s = if limits.duty < 1.0 { debt_s / (1.0 - limits.duty) } else { f64::NEG_INFINITY };
    let left = Duration::try_from_secs_f64((limits.burst.as_secs_f64() - spent_s).max(0.0));
    left.map_or(limits.longest, |left| left.min(limits.longest)).saturating_sub(limits.reserve)
}

pub struct Valves([Valve; MAX_OUTPUTS]);

impl Valves {
    pub fn new(config: &Config) -> Self {
        let mut valves = Self([Valve::default(); MAX_OUTPUTS]);
        valves.configure(config);
        valves
    }

    /// What has been admitted already ends as it was planned.
    pub fn configure(&mut self, config: &Config) {
        self.0.iter_mut().for_each(|valve| valve.limits = None);
        for output in config.valve_outputs() {
            self.0[index(output)].limits = Some(Limits::of(config, output));
        }
    }

    /// Takes a pulse that is handed over at `now`, and tells when the valve will be open for it. Give the pulses
    /// of one output in the order of their starts.
    pub fn admit(&mut self, pulse: &Pulse, now: Instant) -> Result<Air, Miss> {
        self.plan(pulse, now).map(|plan| self.commit(plan))
    }

    /// As `admit`, for a dry run, which wears no valve.
    pub(super) fn rehearse(&mut self, pulse: &Pulse, now: Instant) -> Result<Air, Miss> {
        let plan = self.plan(pulse, now)?;
        let air = self.commit(plan);
        self.0[index(air.output)].cycles -= u64::from(!plan.merges);
        Ok(air)
    }

    /// How often the valve has opened.
    pub fn cycles(&self, output: u8) -> u64 {
        self.0[index(output)].cycles
    }

    pub(super) fn limits(&self, output: u8) -> Option<Limits> {
        self.0.get(usize::from(output).checked_sub(1)?)?.limits
    }

    /// Merging comes first. Where a limit forbids it, the valve closes for its shortest gap. Where that would be too
    /// late, the pulse is cut short.
    pub(super) fn plan(&self, pulse: &Pulse, earliest: Instant) -> Result<Plan, Miss> {
        let limits = self.limits(pulse.output).ok_or(Miss::Actuator)?;
        if earliest > pulse.start_by {
            return Err(Miss::Late);
        }
        let valve = &self.0[index(pulse.output)];
        match valve.merged(&limits, pulse, earliest) {
            Some((whole, true)) => Ok(whole),
            cut => valve.apart(&limits, pulse, earliest).or(cut.map(|(plan, _)| plan)).ok_or(Miss::ValveLimit),
        }
    }

    pub(super) fn commit(&mut self, Plan { air, merges }: Plan) -> Air {
        let valve = &mut self.0[index(air.output)];
        if merges {
            self.hold(air.output, air.until);
        } else {
            let debt_s = valve.limits.map_or(0.0, |limits| valve.debt_s(&limits, air.from));
            valve.last = Some(Opening { from: air.from, until: air.until, debt_s });
            valve.closed_at = None;
            valve.cycles += 1;
        }
        air
    }

    /// The start and the end of the opening that is under way or to come.
    pub(super) fn opening(&self, output: u8) -> Option<(Instant, Instant)> {
        let valve = &self.0[index(output)];
        valve.last.filter(|_| valve.closed_at.is_none()).map(|last| (last.from, last.until))
    }

    /// The valve stays open at least until then.
    pub(super) fn hold(&mut self, output: u8, until: Instant) {
        if self.opening(output).is_some() {
            self.stayed_open(output, until);
        }
    }

    /// The board has been told to close the valve, which may be sooner or later than was planned.
    pub(super) fn closed(&mut self, output: u8, at: Instant) {
        let valve = &mut self.0[index(output)];
        if let Valve { last: Some(last), closed_at: None, .. } = valve {
            last.until = at.max(last.from);
        }
        valve.closed_at = Some(at);
    }

    /// The valve may have been open until then, as an "off" was held up or lost.
    pub(super) fn stayed_open(&mut self, output: u8, until: Instant) {
        if let Some(last) = &mut self.0[index(output)].last {
            last.until = last.until.max(until);
        }
    }

    /// Ends every opening now, and lets nothing merge into it.
    pub(super) fn cut(&mut self, now: Instant) {
        for output in 1..=MAX_OUTPUTS as u8 {
            if let Some((_, until)) = self.opening(output) {
                self.closed(output, until.min(now));
            }
        }
    }
}
