//! Boards that hold each output as it was last set, so that the host times every edge.
//!
//! The wire carries one frame at a time. Closing a valve comes first, then opening one. Everything else (reading,
//! the heartbeat, repeating "off") goes out only if it will be over before the next edge.

use std::io;
use std::time::{Duration, Instant};

use super::outputs::{Outputs, index};
use super::{Board, Books, DEAF, Link, Readings, Trouble, WATCH, Wiring};
use crate::config::{ActuatorConfig, Config, MAX_OUTPUTS};
use crate::line::{Air, FruitId, Miss, USUAL_FRUIT};

/// How often a reply is looked for.
const LISTEN: Duration = Duration::from_millis(1);

/// A reply that is given up for an edge says little, so a board gets at least this many writes to answer.
const TRIES: u32 = 4;

/// What came of a write.
pub(super) enum Outcome {
    Written,
    /// A reply has come, but it may be a late one to the write before.
    Likely,
    Failed(Trouble),
    /// The board will never take it.
    Refused(Trouble),
}

/// The frames of one protocol. No call waits.
pub(super) trait Relays: Send {
    const REPLIES: bool;

    /// The inputs to be read are the first `inputs`.
    fn configure(&mut self, config: &ActuatorConfig, inputs: u8);

    /// Those of `ours` that one frame sets along with `output`.
    fn group(&self, output: u8, ours: Outputs) -> Outputs;

    fn write_time(&self, group: Outputs) -> Duration;

    /// How often idle outputs are switched off again.
    fn repeat(&self) -> Option<Duration>;

    fn free_at(&self) -> Instant;

    /// Gives up on any reply that is awaited. Returns when the frame starts to go out.
    fn write(&mut self, group: Outputs, on: Outputs, now: Instant) -> io::Result<Instant>;

    /// Checks on the port, and takes what the board has said.
    fn receive(&mut self, readings: &mut Readings, now: Instant) -> io::Result<Option<Outcome>>;

    fn is_waiting(&self) -> bool {
        false
    }

    /// When a read is due, and how long it holds the wire.
    fn next_read(&self) -> Option<(Instant, Duration)> {
        None
    }

    fn read(&mut self, _now: Instant) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Held<R> {
    relays: R,
    wiring: Wiring,
    link: Link,
    /// Those that are switched off again and again.
    kept: Outputs,
    /// As last commanded.
    on: Outputs,
    /// Those that the board may hold otherwise.
    unsure: Outputs,
    /// Those that have been switched on, and are not yet known to be off again.
    used: Outputs,
    /// Those that the board has said are on.
    seen_on: Outputs,
    /// Those in the last write, until its outcome is known.
    written: Outputs,
    written_at: [Option<Instant>; MAX_OUTPUTS],
    /// Those whose last write has had no reply, and how often in a row that has been waited for in vain.
    unanswered: Outputs,
    failures: [u32; MAX_OUTPUTS],
    /// The first and the last of the writes since any was answered, and how many there have been.
    silence: Option<(Instant, Instant, u32)>,
    last_failure: Trouble,
    toggled_at: Option<Instant>,
    /// Stands for "long ago", which puts a chore ahead of the others.
    opened_at: Instant,
    /// Pulses that wait for their start, or for the board's word that the valve is open.
    unconfirmed: Vec<(FruitId, Air)>,
}

impl<R: Relays> Held<R> {
    /// `stranded` may be on from an earlier opening of the port.
    pub(super) fn new(relays: R, stranded: Outputs, now: Instant) -> Self {
        Self {
            relays,
            wiring: Wiring::default(),
            link: Link::Opening,
            kept: Outputs::NONE,
            on: Outputs::NONE,
            unsure: stranded,
            used: stranded,
            seen_on: Outputs::NONE,
            written: Outputs::NONE,
            written_at: [None; MAX_OUTPUTS],
            unanswered: Outputs::NONE,
            failures: [0; MAX_OUTPUTS],
            silence: None,
            last_failure: Trouble::Silent,
            toggled_at: None,
            opened_at: now,
            unconfirmed: Vec::with_capacity(USUAL_FRUIT),
        }
    }

    /// An output that a reload takes away stays ours until it is known to be off, which without replies is never.
    fn ours(&self) -> Outputs {
        self.kept | self.on | self.unsure
    }

    fn open_valves(&self) -> Outputs {
        self.on - self.wiring.healthy_output()
    }

    fn closing(&self, books: &Books, now: Instant) -> Outputs {
        let is_over = |&output: &u8| books.valves.opening(output).is_none_or(|(_, until)| until <= now);
        self.open_valves().iter().filter(is_over).collect()
    }

    /// Taking turns keeps one busy or failing frame from shutting the others out.
    fn longest_unwritten(&self, outputs: Outputs) -> Option<u8> {
        outputs.iter().min_by_key(|&output| self.written_at[index(output)])
    }

    fn receive(&mut self, books: &mut Books, now: Instant) -> io::Result<()> {
        let outcome = self.relays.receive(&mut books.readings, now)?;
        let written = if outcome.is_some() { std::mem::take(&mut self.written) } else { Outputs::NONE };
        match outcome {
            Some(Outcome::Refused(trouble)) => self.fail(trouble, books, now),
            Some(Outcome::Failed(trouble)) => {
                self.last_failure = trouble;
                written.iter().for_each(|output| self.failures[index(output)] += 1);
            }
            Some(outcome) => {
                self.seen_on = self.seen_on | (written & self.on);
                self.unsure = if matches!(outcome, Outcome::Written) { self.unsure - written } else { self.unsure };
                (self.unanswered, self.silence) = (self.unanswered - written, None);
                written.iter().for_each(|output| self.failures[index(output)] = 0);
                self.used = self.used & (self.on | self.unsure);
                if self.unsure.is_empty() {
                    self.link = Link::Ready;
                }
            }
            None => {}
        }
        // Measured to the last write, not to now: a host that has been held up has not given the board its chance.
        let is_deaf = self.silence.is_some_and(|(first, last, writes)| writes > TRIES && last > first + DEAF)
            || self.ours().iter().any(|output| self.failures[index(output)] > 2 * TRIES);
        if is_deaf && !matches!(self.link, Link::Down(Trouble::Exception { .. })) {
            self.fail(self.last_failure, books, now);
        }
        self.unconfirmed.retain(|&(fruit, air)| {
            let is_open = self.seen_on.has(air.output) && air.from <= now;
            if is_open {
                books.answers.push((fruit, Ok(air)));
            }
            !is_open
        });
        Ok(())
    }

    fn fail(&mut self, trouble: Trouble, books: &mut Books, now: Instant) {
        if !matches!(std::mem::replace(&mut self.link, Link::Down(trouble)), Link::Down(_)) {
            self.switch_off(books, Miss::Actuator, now);
        }
    }

    /// Takes the pulses that merge, and those that are due on `starting`. Refuses those that cannot be given.
    /// Returns the next one to open a valve.
    fn admit(&mut self, books: &mut Books, starting: Outputs, now: Instant) -> Option<Air> {
        let Books { valves, waiting, answers, .. } = books;
        let mut next: Option<Air> = None;
        waiting.retain(|pulse| match valves.plan(pulse, now) {
            Ok(plan) if plan.merges || (plan.air.from <= now && starting.has(pulse.output)) => {
                self.unconfirmed.push((pulse.fruit, valves.commit(plan)));
                false
            }
            Ok(plan) => {
                next = next.filter(|next| next.from <= plan.air.from).or(Some(plan.air));
                true
            }
            Err(miss) => {
                answers.push((pulse.fruit, Err(miss)));
                false
            }
        });
        next
    }

    /// When the healthy output is next to change.
    fn toggle_at(&self, is_healthy: bool) -> Option<Instant> {
        let is_on = self.on.has(self.wiring.healthy?);
        match is_healthy {
            true => Some(self.toggled_at.map_or(self.opened_at, |last| last + self.wiring.heartbeat)),
            false => is_on.then_some(self.opened_at),
        }
    }

    /// Sends the frame that holds `output`, with every change that is due in it.
    fn write(&mut self, output: u8, books: &mut Books, is_healthy: bool, now: Instant) -> io::Result<()> {
        let group = self.relays.group(output, self.ours() | Outputs::only(output));
        let closing = self.closing(books, now) & group;
        let idle = (group - self.on - self.wiring.healthy_output()) & self.wiring.valves;
        self.admit(books, idle, now);
        let opening: Outputs = idle.iter().filter(|&output| books.valves.opening(output).is_some()).collect();
        let mut on = (self.on - closing) | opening;
        let healthy = group & self.wiring.healthy_output();
        if !healthy.is_empty() && self.toggle_at(is_healthy).is_some_and(|at| at <= now) {
            on = (on - healthy) | (healthy - on);
            self.toggled_at = Some(now);
        }
        let (changed, maybe_on) = ((on - self.on) | (self.on - on), self.on | self.unsure);
        (self.on, self.unsure, self.seen_on, self.written) = (on, self.unsure | changed, self.seen_on & on, group);
        self.used = self.used | on;
        let at = self.relays.write(group, on, now)?;
        group.iter().for_each(|output| self.written_at[index(output)] = Some(at));
        let (first, _, writes) = self.silence.unwrap_or((at, at, 0));
        (self.unanswered, self.silence) = (self.unanswered | group, Some((first, at, writes.saturating_add(1))));
        for output in opening.iter() {
            let shortest = books.valves.limits(output).map(|limits| limits.shortest);
            books.valves.hold(output, at + shortest.unwrap_or_default());
        }
        ((self.used & group) - on).iter().for_each(|output| books.valves.stayed_open(output, at));
        ((maybe_on & group) - on).iter().for_each(|output| books.valves.closed(output, at));
        let unheard = self.unconfirmed.extract_if(.., |(_, air)| closing.has(air.output));
        books.answers.extend(unheard.map(|(fruit, _)| (fruit, Err(Miss::Actuator))));
        self.receive(books, now)
    }

    /// What is most overdue of all that can wait: when it is due, how long it takes, and the output, if it is a write.
    fn next_chore(&self, is_healthy: bool) -> Option<(Instant, Duration, Option<u8>)> {
        let due = |output: u8| {
            let written_at = self.written_at[index(output)].unwrap_or(self.opened_at);
            let is_unanswered = (self.unsure | self.unanswered).has(output);
            let repeat = self.relays.repeat().filter(|_| !self.on.has(output));
            let again = if is_unanswered { Some(written_at) } else { repeat.map(|repeat| written_at + repeat) };
            let toggle = self.toggle_at(is_healthy).filter(|_| self.wiring.healthy == Some(output));
            Some((again.into_iter().chain(toggle).min()?, output))
        };
        let write =
            self.ours().iter().filter_map(due).min().map(|(due, output)| {
                (due, self.relays.write_time(self.relays.group(output, self.ours())), Some(output))
            });
        let read = self.relays.next_read().map(|(due, takes)| (due, takes, None));
        write.into_iter().chain(read).min()
    }
}

impl<R: Relays> Board for Held<R> {
    fn configure(&mut self, config: &Config, books: &mut Books, _: Instant) {
        let wiring = Wiring::of(config);
        books.ever_wired = books.ever_wired | wiring.outputs();
        let kept = if R::REPLIES { wiring.outputs() } else { books.ever_wired };
        // A board holds its outputs, so any that is new to us may be on from before.
        let new = kept - self.ours();
        new.iter().for_each(|output| self.failures[index(output)] = 0);
        (self.unsure, self.kept, self.wiring) = (self.unsure | new, kept, wiring);
        self.relays.configure(&config.actuator, wiring.inputs);
    }

    fn poll(&mut self, books: &mut Books, is_healthy: bool, now: Instant) -> io::Result<Instant> {
        self.receive(books, now)?;
        let is_healthy = is_healthy && self.link == Link::Ready;
        loop {
            self.open_valves().iter().for_each(|output| books.valves.hold(output, now));
            let next_opening = self.admit(books, Outputs::NONE, now);
            let is_waiting = self.relays.is_waiting();
            let starts = self.unconfirmed.iter().map(|(_, air)| air.from.max(now + LISTEN));
            let look_at = starts.fold(now + if is_waiting { LISTEN } else { WATCH }, Instant::min);
            if now < self.relays.free_at() {
                return Ok(look_at.min(self.relays.free_at()));
            }
            let opening = next_opening.filter(|air| air.from <= now).map(|air| air.output);
            // A reply that is overdue is given up only for a valve edge.
            let maybe_stuck = (self.unsure - self.on - self.written - self.wiring.healthy_output())
                .iter()
                .filter(|_| opening.is_some() || !is_waiting);
            let closing = self.longest_unwritten(self.closing(books, now));
            if let Some(output) = closing.or_else(|| self.longest_unwritten(maybe_stuck.collect())).or(opening) {
                self.write(output, books, is_healthy, now)?;
                continue;
            }
            let ends = self.open_valves().iter().filter_map(|output| Some(books.valves.opening(output)?.1));
            let edge_at = ends.chain(next_opening.map(|air| air.from)).min();
            let wake_at = edge_at.map_or(look_at, |edge_at| edge_at.min(look_at));
            match self.next_chore(is_healthy).filter(|_| !is_waiting) {
                Some((due, ..)) if due > now => return Ok(wake_at.min(due)),
                Some((_, takes, write)) if edge_at.is_none_or(|edge_at| now + takes <= edge_at) => match write {
                    Some(output) => self.write(output, books, is_healthy, now)?,
                    None => self.relays.read(now)?,
                },
                _ => return Ok(wake_at),
            }
        }
    }

    fn cancel(&mut self, books: &mut Books, miss: Miss, now: Instant) {
        books.cancel(miss, now);
        books.answers.extend(self.unconfirmed.drain(..).map(|(fruit, _)| (fruit, Err(miss))));
    }

    fn switch_off(&mut self, books: &mut Books, miss: Miss, now: Instant) {
        self.cancel(books, miss, now);
        (self.unsure, self.written) = (self.ours(), Outputs::NONE);
        // In the order of their numbers, once the open valves are closed.
        self.written_at = [None; MAX_OUTPUTS];
    }

    fn link(&self) -> Link {
        self.link
    }

    fn is_idle(&self, _: Instant) -> bool {
        self.open_valves().is_empty()
    }

    fn maybe_left_on(&self) -> Outputs {
        self.used
    }

    fn is_off(&self) -> bool {
        (self.on | self.unsure).is_empty()
    }
}
