//! Sets the encoder's travel, or a fixed speed's, against the fruit's, so that a lifted wheel, a broken wire or a
//! wrong setting does not go unnoticed.

use std::fmt;
use std::time::Instant;

use super::{FORGIVEN_S, seconds};

/// The two are compared over about this much travel.
const MEMORY_MM: f64 = 300.0;
/// A difference that puts the air off centre, and one that puts it on a neighbour.
const WARNING_MM: f64 = 12.0;
const FAULT_MM: f64 = 25.0;
/// A late timestamp makes a difference too, but a shorter one.
const LASTING_S: f64 = 0.25;

/// What the belt's travel is taken from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claimant {
    Encoder,
    FixedSpeed,
    /// The belt-running input, which says that it stands.
    StoppedInput,
}

/// The fruit does not move as the belt is said to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slip {
    seen_mm: f64,
    counted_mm: f64,
    claimant: Claimant,
    pub is_fault: bool,
}

#[derive(Default)]
pub(super) struct SlipWatch {
    seen_mm: f64,
    counted_mm: f64,
    /// Since when they have differed by the warning's margin, and by the fault's.
    since: [Option<Instant>; 2],
    slip: Option<Slip>,
    compared_at: Option<Instant>,
}

impl SlipWatch {
    /// Takes one frame's travel by each.
    pub(super) fn add(&mut self, at: Instant, seen_mm: f64, counted_mm: f64, claimant: Claimant) {
        self.compared_at = Some(at);
        let kept = (-seen_mm.abs().max(counted_mm.abs()) / MEMORY_MM).exp();
        (self.seen_mm, self.counted_mm) = (self.seen_mm * kept + seen_mm, self.counted_mm * kept + counted_mm);
        let apart_mm = (self.seen_mm - self.counted_mm).abs();
        let [is_warning, is_fault] = [(0, WARNING_MM), (1, FAULT_MM)].map(|(level, margin_mm)| {
            let since = &mut self.since[level];
            let has_lasted = since.is_some_and(|since| seconds(since, at) >= LASTING_S);
            // Once raised it stays until the two agree well, so that it does not flicker.
            *since = (apart_mm > if has_lasted { 0.7 * margin_mm } else { margin_mm }).then(|| since.unwrap_or(at));
            has_lasted && since.is_some()
        });
        self.slip =
            is_warning.then_some(Slip { seen_mm: self.seen_mm, counted_mm: self.counted_mm, claimant, is_fault });
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if self.compared_at.is_some_and(|at| seconds(at, now) > FORGIVEN_S) {
            *self = Self::default();
        }
    }

    pub(super) fn slip(&self) -> Option<Slip> {
        self.slip
    }
}

impl Slip {
    /// A fixed speed is the user's word, and pulses go on by it.
    pub(super) fn stops_firing(&self) -> bool {
        self.is_fault && self.claimant != Claimant::FixedSpeed
    }
}

impl fmt::Display for Slip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WHEEL: &str = "check the encoder's wheel and wiring";
        let outcome = if self.stops_firing() { "nothing is fired" } else { "the air may miss" };
        match self.counted_mm / self.seen_mm {
            _ if self.claimant == Claimant::StoppedInput => {
                write!(f, "fruit moves while plc.belt_running_input is off, so {outcome}: check that wire")
            }
            share if self.claimant == Claimant::FixedSpeed => write!(
                f,
                "the fruit moves at {:.0}% of belt.speed_mm_s, so {outcome}: correct that and belt.mm_per_px, or set \
                 belt.speed = \"vision\"",
                100.0 / share
            ),
            ..-0.2 => write!(f, "the encoder counts against the fruit's motion, so {outcome}: change encoder.reverse"),
            ..0.2 => write!(f, "fruit moves while the encoder stands, so {outcome}: {WHEEL}"),
            5.0.. => {
                write!(f, "the encoder turns while the fruit stands, so {outcome}: check for a jam or a slipping belt")
            }
            share => write!(
                f,
                "the encoder gives too {} travel for the fruit's motion, so {outcome}: {WHEEL}, encoder.mm_per_count \
                 and belt.mm_per_px",
                if share < 1.0 { "little" } else { "much" }
            ),
        }
    }
}
