//! Boards that speak `pulse`: the host plans, and the board times each pulse by its clock or its encoder.

mod clock;
pub mod frame;

use std::io;
use std::time::{Duration, Instant};

use super::outputs::{Outputs, index};
use super::port::Port;
use super::valves::Plan;
use super::{Board, Books, DEAF, Link, Trouble, Wiring};
use crate::config::{Config, MAX_OUTPUTS};
use crate::line::{Air, EncoderReading, FruitId, Miss, Pulse, USUAL_FRUIT};
use clock::BoardClock;
use frame::{By, Fire, Reply, Request, Scanner, result};

/// A board that hears nothing for this long drops everything.
pub const LAPSE: Duration = Duration::from_millis(200);
/// Slower frames leave no room for a lost heartbeat.
pub(super) const SLOWEST_FRAME: Duration = Duration::from_millis(40);
const BEAT: Duration = Duration::from_millis(10);
/// A pulse that merges starts this long before the last one ends, so that no error of the clocks can part them.
const OVERLAP: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
struct Sent {
    request: Request,
    /// The soonest that the board can have had all of it.
    arrives_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Under this serial number.
    Sent(u64),
    /// A later frame has been answered, and this one has not.
    Lost,
    Taken,
}

/// A pulse between its order and its start.
struct Flight {
    fruit: FruitId,
    air: Air,
    fire: Fire,
    stage: Stage,
}

pub(super) struct PulseBoard {
    port: Port,
    wiring: Wiring,
    frame_time: Duration,
    notice: Duration,
    link: Link,
    scanner: Scanner,
    clock: BoardClock,
    /// Counts the frames. Its low byte is the sequence number.
    serial: u64,
    sent: [Option<Sent>; 256],
    unanswered_since: Option<Instant>,
    has_heard_noise: bool,
    needs_reset: bool,
    /// The `Limit` that the board holds for each output.
    limits: [Option<Request>; MAX_OUTPUTS],
    /// Those that have been sent theirs since the last beat.
    offered: Outputs,
    beat_at: Instant,
    flights: Vec<Flight>,
    busy_until: Instant,
}

impl PulseBoard {
    pub(super) fn new(port: Port, now: Instant) -> Self {
        Self {
            port,
            wiring: Wiring::default(),
            frame_time: Duration::ZERO,
            notice: Duration::ZERO,
            link: Link::Opening,
            scanner: Scanner::default(),
            clock: BoardClock::new(now),
            serial: 0,
            sent: [None; 256],
            unanswered_since: None,
            has_heard_noise: false,
            needs_reset: true,
            limits: [None; MAX_OUTPUTS],
            offered: Outputs::NONE,
            beat_at: now,
            flights: Vec::with_capacity(USUAL_FRUIT),
            busy_until: now,
        }
    }

    /// The `Limit` that the board lacks for an output.
    fn missing_limit(&self, books: &Books, output: u8) -> Option<Request> {
        let limits = books.valves.limits(output)?;
        let [longest_us, gap_us] = [limits.longest, limits.gap].map(|time| time.as_micros() as u32);
        Some(Request::Limit { output, longest_us, gap_us }).filter(|&limit| self.limits[index(output)] != Some(limit))
    }

    fn fail(&mut self, trouble: Trouble, books: &mut Books, now: Instant) {
        self.link = Link::Down(trouble);
        if !self.needs_reset {
            self.cancel(books, Miss::Actuator, now);
        }
    }

    /// Takes it that the board has dropped everything, or is about to.
    fn start_again(&mut self, books: &mut Books, miss: Miss, now: Instant) {
        // If the reset does not reach it, the board goes on until it lapses.
        books.valves.cut(self.port.free_at().max(now) + LAPSE);
        books.answers.extend(self.flights.drain(..).map(|flight| (flight.fruit, Err(miss))));
        (self.needs_reset, self.sent, self.limits) = (true, [None; 256], [None; MAX_OUTPUTS]);
        (self.beat_at, self.busy_until) = (now, now);
    }

    fn hear(&mut self, reply: Reply, books: &mut Books, now: Instant) {
        let Some(Sent { request, arrives_at }) = self.sent[usize::from(reply.sequence)].take() else { return };
        (self.unanswered_since, self.has_heard_noise) = (None, false);
        if reply.version != frame::VERSION {
            return self.fail(Trouble::Version(reply.version), books, now);
        }
        if self.wiring.outputs().iter().any(|output| output > reply.outputs) || self.wiring.inputs > reply.inputs {
            return self.fail(Trouble::TooSmall { outputs: reply.outputs, inputs: reply.inputs }, books, now);
        }
        self.clock.observe(arrives_at, now, reply.clock_us);
        books.readings.inputs.set(reply.levels.into(), arrives_at.min(now));
        // A request that was held up on its way was answered later than it should have arrived.
        let held_up_us = reply.clock_us.wrapping_sub(self.clock.clock_us(arrives_at)).cast_signed().max(0);
        let at = (arrives_at + Duration::from_micros(held_up_us as u64)).min(now);
        books.readings.count.set(EncoderReading { count: reply.count, bits: 32, at }, now);
        match (request, reply.result) {
            (_, result::LAPSED) => return self.start_again(books, Miss::Actuator, now),
            (Request::Reset, result::DONE) if self.needs_reset => {
                (self.needs_reset, self.offered) = (false, Outputs::NONE);
            }
            (Request::Limit { output, .. }, result::DONE) => self.limits[index(output)] = Some(request),
            (Request::Fire(_), _) | (_, result::DONE) => {}
            _ => return self.fail(Trouble::Refused, books, now),
        }
        let is_limited = self.wiring.valves.iter().all(|output| self.missing_limit(books, output).is_none());
        if !self.needs_reset && is_limited && self.clock.is_set() {
            self.link = Link::Ready;
        }
        self.follow_flights(reply, at, books);
    }

    /// Answers the pulses that have begun or been refused, by a reply that was made at `at`.
    fn follow_flights(&mut self, reply: Reply, at: Instant, books: &mut Books) {
        let answered = self.serial - u64::from((self.serial as u8).wrapping_sub(reply.sequence));
        self.flights.retain_mut(|Flight { fruit, air, fire, stage }| {
            match *stage {
                Stage::Sent(serial) if serial == answered && reply.result != result::DONE => {
                    let miss = if reply.result == result::LATE { Miss::Late } else { Miss::Actuator };
                    books.answers.push((*fruit, Err(miss)));
                    return false;
                }
                Stage::Sent(serial) if serial == answered => *stage = Stage::Taken,
                Stage::Sent(serial) if serial < answered => *stage = Stage::Lost,
                _ => {}
            }
            if *stage != Stage::Taken {
                return true;
            }
            if fire.by.past(fire.start, reply.clock_us, reply.count) < 0 {
                // The belt has slowed or stopped, and the pulse waits for it.
                let delay = if fire.by == By::Clock { Duration::ZERO } else { at - air.from };
                (air.from, air.until) = (air.from + delay, air.until + delay);
                return true;
            }
            self.busy_until = self.busy_until.max(air.until + BEAT);
            books.answers.push((*fruit, Ok(*air)));
            false
        });
    }

    fn order(&self, pulse: &Pulse, Plan { air, merges }: Plan, books: &Books) -> Fire {
        let opened_at = books.valves.opening(air.output).filter(|_| merges).map(|(from, _)| from);
        let from = opened_at.map_or(air.from, |opened_at| opened_at.max(air.from - OVERLAP));
        let (length_us, slack) = (self.clock.length_us(air.until - from), pulse.start_by - from);
        let by_count = pulse.start_count.zip(books.readings.count.last).and_then(|(start, (reading, _))| {
            let by = if self.wiring.counts_down { By::FallingCount } else { By::RisingCount };
            let (to_go, time) = (-f64::from(by.past(start, 0, reading.count)), pulse.start_at - reading.at);
            // A pulse that is all but due has no belt left to follow.
            let per_s = (to_go >= 0.0 && time >= OVERLAP).then(|| to_go / time.as_secs_f64())?;
            let later = per_s * ((from - pulse.start_at).as_secs_f64() - (pulse.start_at - from).as_secs_f64());
            let later = if self.wiring.counts_down { -later.floor() } else { later.floor() };
            Some((by, start.wrapping_add_signed(later as i32), (per_s * slack.as_secs_f64()).ceil() as u32))
        });
        let (by, start, slack) =
            by_count.unwrap_or((By::Clock, self.clock.clock_us(from), self.clock.length_us(slack)));
        Fire { output: air.output, by, start, length_us, slack }
    }

    /// The order that was lost, or else that of the next pulse.
    fn next_fire(&mut self, books: &mut Books, now: Instant) -> Option<Fire> {
        let (earliest, stage) = (now + self.frame_time + OVERLAP, Stage::Sent(self.serial + 1));
        let too_late = self.flights.extract_if(.., |flight| flight.stage == Stage::Lost && flight.air.from < earliest);
        books.answers.extend(too_late.map(|flight| (flight.fruit, Err(Miss::Actuator))));
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.stage == Stage::Lost) {
            // If only the reply was lost, the board gets the pulse twice, and the two must coincide.
            flight.stage = stage;
            return Some(Fire { slack: 0, ..flight.fire });
        }
        while let Some(&pulse) = books.waiting.first().filter(|pulse| pulse.start_at <= now + self.notice) {
            let is_set_up = self.clock.is_set() && !self.needs_reset;
            match books.valves.plan(&pulse, earliest) {
                Ok(_) if !is_set_up || self.missing_limit(books, pulse.output).is_some() => break,
                Ok(plan) => {
                    let fire = self.order(&pulse, plan, books);
                    books.waiting.remove(0);
                    self.flights.push(Flight { fruit: pulse.fruit, air: books.valves.commit(plan), fire, stage });
                    return Some(fire);
                }
                Err(miss) => books.answers.push((books.waiting.remove(0).fruit, Err(miss))),
            }
        }
        None
    }

    fn next_request(&mut self, books: &mut Books, is_healthy: bool, now: Instant) -> Option<Request> {
        // However many pulses there are, the healthy output is still told.
        let is_beat_overdue = now > self.beat_at + LAPSE / 2;
        if !is_beat_overdue && let Some(fire) = self.next_fire(books, now) {
            return Some(Request::Fire(fire));
        }
        let unoffered = if self.needs_reset { Outputs::NONE } else { self.wiring.valves - self.offered };
        if let Some((output, limit)) = unoffered.iter().find_map(|it| Some((it, self.missing_limit(books, it)?))) {
            self.offered = self.offered | Outputs::only(output);
            return Some(limit);
        }
        (now >= self.beat_at).then(|| {
            (self.beat_at, self.offered) = (now + BEAT.max(2 * self.frame_time), Outputs::NONE);
            let healthy = self.wiring.healthy.filter(|_| is_healthy && self.link == Link::Ready);
            if self.needs_reset { Request::Reset } else { Request::Beat { healthy: healthy.unwrap_or(0) } }
        })
    }
}

impl Board for PulseBoard {
    fn configure(&mut self, config: &Config, books: &mut Books, now: Instant) {
        let old = std::mem::replace(&mut self.wiring, Wiring::of(config));
        (self.frame_time, self.notice) = (super::command_time(&config.actuator), config.actuator.notice());
        // Only a reset frees an output for another use, or takes back a pulse that waits for the wrong count.
        let is_rewired = (old.healthy, old.counts_down) != (self.wiring.healthy, self.wiring.counts_down);
        if is_rewired || !(old.valves - self.wiring.valves).is_empty() {
            self.start_again(books, Miss::Actuator, now);
        }
    }

    fn poll(&mut self, books: &mut Books, is_healthy: bool, now: Instant) -> io::Result<Instant> {
        self.port.check(now)?;
        let mut heard = [0; 64 * frame::BYTES];
        let count = self.port.receive(&mut heard, now)?;
        for &byte in &heard[..count] {
            self.has_heard_noise = true;
            if let Some(reply) = self.scanner.reply(byte) {
                self.hear(reply, books, now);
            }
        }
        if now < self.port.free_at() {
            return Ok(self.port.free_at());
        }
        if self.unanswered_since.is_some_and(|since| self.port.free_at() > since + DEAF) {
            self.fail(if self.has_heard_noise { Trouble::Garbled } else { Trouble::Silent }, books, now);
        }
        let Some(request) = self.next_request(books, is_healthy, now) else { return Ok(self.beat_at) };
        self.serial += 1;
        let sequence = self.serial as u8;
        self.sent[usize::from(sequence)] = Some(Sent { request, arrives_at: now + self.frame_time });
        let sent_at = self.port.send(&request.encode(sequence), now)?;
        self.unanswered_since.get_or_insert(sent_at);
        if request == Request::Reset {
            self.wiring.valves.iter().for_each(|output| books.valves.closed(output, sent_at));
        }
        Ok(self.port.free_at())
    }

    fn cancel(&mut self, books: &mut Books, miss: Miss, now: Instant) {
        self.start_again(books, miss, now);
        books.cancel(miss, now);
    }

    fn link(&self) -> Link {
        self.link
    }

    fn is_idle(&self, now: Instant) -> bool {
        self.flights.is_empty() && now >= self.busy_until
    }

    fn is_off(&self) -> bool {
        !self.needs_reset
    }
}
