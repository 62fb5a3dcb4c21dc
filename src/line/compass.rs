//! Notices fruit that travels another way than `belt.direction` says.
//!
//! The tracker looks only forwards, where it would take each fruit for the next. Evenly spaced fruit fits
//! either way. Until the setting has proved itself, the way that fits better wins. After that, only frames that no
//! forward shift explains are held against it.

use std::time::Instant;

use glam::DVec2;

use super::picture::apart;
use super::{FORGIVEN_S, Picture, Sighting, USUAL_FRUIT, seconds};

/// Two sightings are in the same place within this many diameters.
const TOLERANCE: f64 = 0.25;
/// Shifts are tried from this many of the fruit in view, which bounds the search in a crowd.
const SEARCH_FRUIT: usize = 6;
/// So many frames must agree to prove the direction right or wrong, and twice as many to clear it once it is accused.
const AGREEING: u32 = 4;
const FORWARDS: DVec2 = DVec2::X;

#[derive(Clone, Copy)]
struct Fit {
    /// How far its length is from the expected shift's.
    surprise_mm: f64,
    matches: usize,
    /// Fruit that would have appeared or vanished inside the picture.
    unexplained: usize,
}

impl Fit {
    fn merit(self) -> isize {
        self.matches as isize - self.unexplained as isize
    }

    fn is_good(self) -> bool {
        self.unexplained == 0 || self.merit() > 0
    }

    fn is_clean(self) -> bool {
        2 * self.unexplained <= self.matches
    }

    fn outranks(self, other: Self) -> bool {
        (self.merit(), -self.surprise_mm) > (other.merit(), -other.surprise_mm)
    }

    fn beats(self, other: Self) -> bool {
        self.matches > other.matches && self.unexplained < other.unexplained
    }
}

pub(super) struct Compass {
    /// The frame to compare with. It is kept until something has moved, so a slow belt shows its way too.
    earlier: Vec<Sighting>,
    /// How far the belt should have run since then.
    expected_mm: f64,
    /// The heading that is being voted for, and its votes.
    candidate: (DVec2, u32),
    /// Frames since the last vote that favoured no heading.
    undecided: u32,
    heading: DVec2,
    is_proven: bool,
    /// Some frame has spoken against the setting.
    was_accused: bool,
    pub(super) is_as_set: bool,
    is_in_doubt: bool,
    /// When fruit was last seen to move.
    voted_at: Option<Instant>,
}

impl Compass {
    pub(super) fn new() -> Self {
        let earlier = Vec::with_capacity(USUAL_FRUIT);
        Self {
            earlier,
            expected_mm: 0.0,
            candidate: (FORWARDS, 0),
            undecided: 0,
            heading: FORWARDS,
            is_proven: false,
            was_accused: false,
            is_as_set: true,
            is_in_doubt: false,
            voted_at: None,
        }
    }

    /// The way that fruit travels, as a unit vector of the [`Picture`], unless that is forwards.
    pub(super) fn contrary(&self) -> Option<DVec2> {
        (self.heading != FORWARDS).then_some(self.heading)
    }

    /// The latest movement spoke against the setting.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Whether new fruit may be reported. A speed far from the configured one may come of taking each fruit for the
    /// next, so it is not acted on until the direction is proven.
    pub(super) fn is_trusted(&self) -> bool {
        !self.is_in_doubt && (self.is_proven || self.is_as_set && !self.was_accused)
    }

    /// The next frame is compared with no earlier one.
    pub(super) fn look_away(&mut self) {
        self.earlier.clear();
        self.is_in_doubt = false;
    }

    /// `is_as_set` says that the expected shift is about what the configured speed gives.
    pub(super) fn observe(
        &mut self,
        picture: &Picture,
        sightings: &[Sighting],
        at: Instant,
        expected_mm: f64,
        is_as_set: bool,
    ) {
        if self.contrary().is_some() && self.voted_at.is_some_and(|voted_at| seconds(voted_at, at) > FORGIVEN_S) {
            (self.heading, self.candidate, self.is_in_doubt) = (FORWARDS, (FORWARDS, 0), false);
        }
        self.is_as_set = is_as_set;
        self.expected_mm += expected_mm;
        let standing = self.fit(picture, sightings, DVec2::ZERO);
        if standing.matches > 0 && standing.unexplained == 0 {
            return;
        }
        self.is_in_doubt = false;
        if !sightings.is_empty() && !self.earlier.is_empty() {
            self.voted_at = Some(at);
            self.vote(picture, sightings, standing);
        }
        self.earlier.clear();
        self.earlier.extend_from_slice(sightings);
        self.expected_mm = 0.0;
    }

    fn vote(&mut self, picture: &Picture, sightings: &[Sighting], standing: Fit) {
        let expected = self.fit(picture, sightings, FORWARDS * self.expected_mm);
        if self.heading == FORWARDS && expected.is_good() && (self.is_proven || self.is_as_set && expected.is_clean()) {
            if expected.matches > 0 || self.candidate.0 != FORWARDS {
                self.count(FORWARDS);
            }
            return;
        }
        let best = |heading: DVec2, known: Fit| {
            let fits = self.shifts_mm(sightings, heading).map(|shift_mm| self.fit(picture, sightings, shift_mm));
            (heading, fits.fold(known, |best, fit| if fit.outranks(best) { fit } else { best }))
        };
        let (_, forwards) = best(FORWARDS, if standing.merit() > expected.merit() { standing } else { expected });
        let others = [DVec2::NEG_X, DVec2::Y, DVec2::NEG_Y].map(|heading| best(heading, standing));
        let better = |a: (DVec2, Fit), b: (DVec2, Fit)| if b.1.outranks(a.1) { b } else { a };
        let (heading, other) = others.into_iter().reduce(better).expect("there are three");
        let fits_better = other.matches > 1 && other.is_clean() && other.outranks(forwards);
        let is_on_trial = self.heading == FORWARDS && !self.is_proven;
        let is_moving = standing.matches == 0 || !standing.is_good();
        if other.beats(forwards) && !forwards.is_good() || !self.is_proven && is_moving && fits_better {
            self.count(heading);
        } else if forwards.beats(other)
            || is_on_trial && forwards.matches > 0 && forwards.is_clean() && forwards.outranks(other)
        {
            self.count(FORWARDS);
        } else if self.candidate.0 != self.heading {
            self.undecided += 1;
            if !is_on_trial || self.undecided >= AGREEING {
                self.candidate.1 = 0;
            }
        }
    }

    fn count(&mut self, winner: DVec2) {
        (self.undecided, self.was_accused) = (0, self.was_accused || winner != FORWARDS);
        let votes = if self.candidate.0 == winner { self.candidate.1.saturating_add(1) } else { 1 };
        (self.candidate, self.is_in_doubt) = ((winner, votes), winner != FORWARDS);
        if votes >= if winner == FORWARDS && self.was_accused { 2 * AGREEING } else { AGREEING } {
            (self.heading, self.is_proven) = (winner, winner == FORWARDS);
        }
    }

    /// The shifts in one heading that carry some earlier fruit onto a sighting.
    fn shifts_mm(&self, sightings: &[Sighting], heading: DVec2) -> impl Iterator<Item = DVec2> {
        self.earlier.iter().take(SEARCH_FRUIT).flat_map(move |from| {
            sightings.iter().filter_map(move |to| {
                let length_mm = (to.centre_mm - from.centre_mm).dot(heading);
                (length_mm > 0.0 && carries(heading * length_mm, from, to)).then_some(heading * length_mm)
            })
        })
    }

    fn fit(&self, picture: &Picture, sightings: &[Sighting], shift_mm: DVec2) -> Fit {
        let inside = |fruit: &Sighting, by_mm: DVec2| {
            let centre_mm = fruit.centre_mm + by_mm;
            picture.holds(centre_mm.x, fruit.extent_mm.x) && picture.across_mm().contains(&centre_mm.y)
        };
        let mut fit = Fit { surprise_mm: (shift_mm.length() - self.expected_mm).abs(), matches: 0, unexplained: 0 };
        for to in sightings {
            if self.earlier.iter().any(|from| carries(shift_mm, from, to)) {
                fit.matches += 1;
            } else if inside(to, -shift_mm) {
                fit.unexplained += 1;
            }
        }
        let expected = self.earlier.iter().filter(|from| inside(from, shift_mm));
        fit.unexplained += expected.filter(|from| !sightings.iter().any(|to| carries(shift_mm, from, to))).count();
        fit
    }
}

fn carries(shift_mm: DVec2, from: &Sighting, to: &Sighting) -> bool {
    apart(from, to, shift_mm) < TOLERANCE
}
