//! LCUS relay boards: four bytes a command, no reply, and no timed pulse.

use std::io;
use std::time::{Duration, Instant};

use super::Readings;
use super::held::{Outcome, Relays};
use super::outputs::Outputs;
use super::port::Port;
use crate::config::{ActuatorConfig, from_ms};

pub(super) const FRAME_BYTES: usize = 4;
const START: u8 = 0xA0;

pub(super) fn frame(output: u8, on: bool) -> [u8; FRAME_BYTES] {
    let state = u8::from(on);
    [START, output, state, START.wrapping_add(output).wrapping_add(state)]
}

pub(super) struct Lcus {
    port: Port,
    config: ActuatorConfig,
    has_written: bool,
}

impl Lcus {
    pub(super) fn new(port: Port, config: &ActuatorConfig) -> Self {
        Self { port, config: config.clone(), has_written: false }
    }
}

impl Relays for Lcus {
    const REPLIES: bool = false;

    fn configure(&mut self, config: &ActuatorConfig, _: u8) {
        self.config.clone_from(config);
    }

    fn group(&self, output: u8, _: Outputs) -> Outputs {
        Outputs::only(output)
    }

    fn write_time(&self, _: Outputs) -> Duration {
        super::command_time(&self.config)
    }

    fn repeat(&self) -> Option<Duration> {
        Some(from_ms(self.config.repeat_off_ms)).filter(|repeat| !repeat.is_zero())
    }

    fn free_at(&self) -> Instant {
        self.port.free_at()
    }

    fn write(&mut self, group: Outputs, on: Outputs, now: Instant) -> io::Result<Instant> {
        self.has_written = true;
        group.iter().try_fold(now, |_, output| self.port.send(&frame(output, on.has(output)), now))
    }

    fn receive(&mut self, _: &mut Readings, now: Instant) -> io::Result<Option<Outcome>> {
        self.port.check(now)?;
        // That a command has left is all that can be known of it.
        Ok((self.port.is_drained() && std::mem::take(&mut self.has_written)).then_some(Outcome::Written))
    }

    fn is_waiting(&self) -> bool {
        self.has_written
    }
}
