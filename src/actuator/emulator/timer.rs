//! A `pulse` board, as docs/pulse-protocol.md describes it.

use std::time::{Duration, Instant};

use super::Pins;
use crate::actuator::outputs::index;
use crate::actuator::pulse::LAPSE;
use crate::actuator::pulse::frame::{BYTES, Fire, Reply, Request, Scanner, VERSION, result};
use crate::config::MAX_OUTPUTS;

const TICK: Duration = Duration::from_micros(100);
const MOST_PENDING: usize = 256;

#[derive(Clone, Copy)]
struct Valve {
    longest: Duration,
    gap: Duration,
}

pub(super) struct Timer {
    scanner: Scanner,
    started: Instant,
    now: Instant,
    /// `None` once it has lapsed.
    heard_at: Option<Instant>,
    valves: [Option<Valve>; MAX_OUTPUTS],
    closed_at: [Option<Instant>; MAX_OUTPUTS],
    /// The open valves, and when each closes.
    open: Vec<(u8, Instant)>,
    pending: Vec<Fire>,
    healthy: Option<u8>,
}

impl Timer {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            scanner: Scanner::default(),
            started: now,
            now,
            heard_at: None,
            valves: [None; MAX_OUTPUTS],
            closed_at: [None; MAX_OUTPUTS],
            open: Vec::new(),
            pending: Vec::new(),
            healthy: None,
        }
    }

    fn clock_us(&self) -> u32 {
        (self.now - self.started).as_micros() as u32
    }

    fn close(&mut self, pins: &mut Pins, by: Option<Instant>) {
        for (output, _) in self.open.extract_if(.., |&mut (_, until)| by.is_none_or(|by| until <= by)) {
            pins.set(output, false, self.now);
            self.closed_at[index(output)] = Some(self.now);
        }
    }

    fn hold(&mut self, healthy: Option<u8>, pins: &mut Pins) {
        if let Some(old) = std::mem::replace(&mut self.healthy, healthy).filter(|&old| Some(old) != healthy) {
            pins.set(old, false, self.now);
        }
        healthy.into_iter().for_each(|output| pins.set(output, true, self.now));
    }

    fn drop_everything(&mut self, pins: &mut Pins) {
        self.close(pins, None);
        self.hold(None, pins);
        self.pending.clear();
        (self.valves, self.heard_at) = ([None; MAX_OUTPUTS], None);
    }

    pub(super) fn advance(&mut self, pins: &mut Pins, now: Instant) {
        while self.now + TICK <= now {
            self.now += TICK;
            if self.heard_at.is_some_and(|at| self.now >= at + LAPSE) {
                self.drop_everything(pins);
            }
            if !self.pending.is_empty() {
                self.start_what_is_due(pins);
            }
            self.close(pins, Some(self.now));
        }
    }

    fn start_what_is_due(&mut self, pins: &mut Pins) {
        let (now, clock_us, count) = (self.now, self.clock_us(), (pins.encoder)(self.now));
        self.pending.retain(|&Fire { output, by, start, length_us, .. }| {
            let Some(Valve { longest, gap }) = self.valves[index(output)] else { return false };
            let on_since = pins.on_since[index(output)];
            let is_resting = on_since.is_none() && self.closed_at[index(output)].is_some_and(|at| now < at + gap);
            if by.past(start, clock_us, count) < 0 || is_resting {
                return true;
            }
            pins.set(output, true, now);
            let until = (now + Duration::from_micros(length_us.into())).min(on_since.unwrap_or(now) + longest);
            match self.open.iter_mut().find(|(open, _)| *open == output) {
                Some((_, ends)) => *ends = until.max(*ends),
                None => self.open.push((output, until)),
            }
            false
        });
    }

    fn obey(&mut self, request: Option<Request>, pins: &mut Pins) -> u8 {
        let exists = |output: u8| (1..=MAX_OUTPUTS).contains(&output.into());
        let is_valve = |output| exists(output) && self.valves[index(output)].is_some();
        match request {
            Some(Request::Reset) => self.drop_everything(pins),
            _ if self.heard_at.is_none() => return result::LAPSED,
            Some(Request::Limit { output, longest_us, gap_us }) if exists(output) && self.healthy != Some(output) => {
                let [longest, gap] = [longest_us, gap_us].map(|us| Duration::from_micros(us.into()));
                self.valves[index(output)] = Some(Valve { longest, gap });
            }
            Some(Request::Beat { healthy }) if healthy == 0 || (exists(healthy) && !is_valve(healthy)) => {
                self.hold(Some(healthy).filter(|&output| output > 0), pins);
            }
            Some(Request::Fire(fire)) if is_valve(fire.output) => {
                if i64::from(fire.by.past(fire.start, self.clock_us(), (pins.encoder)(self.now))) > fire.slack.into() {
                    return result::LATE;
                } else if self.pending.len() == MOST_PENDING {
                    return result::FULL;
                }
                self.pending.push(fire);
            }
            _ => return result::REFUSED,
        }
        result::DONE
    }

    pub(super) fn hear(&mut self, byte: u8, pins: &mut Pins) -> Option<[u8; BYTES]> {
        let (sequence, request) = self.scanner.request(byte)?;
        let result = self.obey(request, pins);
        self.heard_at = Some(self.now).filter(|_| result != result::LAPSED);
        let (outputs, clock_us, count) = (MAX_OUTPUTS as u8, self.clock_us(), (pins.encoder)(self.now));
        let reply =
            Reply { sequence, result, version: VERSION, outputs, inputs: 16, levels: pins.inputs, clock_us, count };
        Some(reply.encode())
    }
}
