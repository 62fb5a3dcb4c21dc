//! LCUS relay boards: four bytes a command, no reply, and no timed pulse.

use std::io;
use std::time::Instant;

use super::Board;
use super::port::Port;

const START: u8 = 0xA0;

pub(super) struct Lcus(pub(super) Port);

impl Board for Lcus {
    fn switch(&mut self, output: u8, on: bool, now: Instant) -> io::Result<()> {
        let state = u8::from(on);
        self.0.send(&[START, output, state, START.wrapping_add(output).wrapping_add(state)], now)
    }

    fn free_at(&self, now: Instant) -> Instant {
        self.0.free_at(now)
    }

    fn check(&mut self, now: Instant) -> io::Result<()> {
        self.0.check(now)
    }
}
