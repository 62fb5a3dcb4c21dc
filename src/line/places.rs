//! A fruit's place on the belt and its size, from sightings of which a few may be wrong.

use std::time::{Duration, Instant};

use super::odometer::Odometer;
use super::{Sighting, median};

/// The median is of the latest so many.
const PLACES: usize = 9;

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// The belt's position when the fruit's centre passes the picture's centre.
    pub(super) crossing_mm: f64,
    pub(super) across_mm: f64,
    pub(super) diameter_mm: f64,
}

/// Sightings that an end of the picture cuts count only while there is no other.
#[derive(Clone, Copy)]
pub(super) struct Places {
    latest: [Place; PLACES],
    count: usize,
    median: Place,
    /// The most of the fruit that a cut sighting has shown, and infinite once one was not cut.
    fullest: f64,
    /// When the first was taken.
    pub(super) since: Instant,
    /// When the fruit passed the picture's centre, by the sighting nearest to that, and how near it was.
    pub(super) crossed_at: Instant,
    nearest_mm: f64,
}

impl Places {
    pub(super) fn new(now: Instant) -> Self {
        let place = Place::default();
        Self {
            latest: [place; PLACES],
            count: 0,
            median: place,
            fullest: 0.0,
            since: now,
            crossed_at: now,
            nearest_mm: f64::INFINITY,
        }
    }

    /// The next sighting places it afresh.
    pub(super) fn forget(&mut self, now: Instant) {
        (self.count, self.fullest, self.since) = (0, 0.0, now);
    }

    pub(super) fn add(&mut self, sighting: &Sighting, belt: &Odometer) {
        let (along_mm, motion) = (sighting.centre_mm.x, belt.motion());
        if motion.lost_at >= Some(self.since) {
            self.forget(belt.at());
        }
        if along_mm.abs() < self.nearest_mm {
            let speed_mm_s = if motion.is_moving(motion.speed_mm_s) { motion.speed_mm_s } else { motion.cruising_mm_s };
            let away = Duration::from_secs_f64(along_mm.abs() / speed_mm_s);
            self.crossed_at =
                if along_mm < 0.0 { belt.at() + away } else { belt.at().checked_sub(away).unwrap_or(belt.at()) };
            self.nearest_mm = along_mm.abs();
        }
        let fullness = if sighting.cut_along { sighting.visible } else { f64::INFINITY };
        if fullness < self.fullest || belt.is_misdated && self.count > 0 {
            return;
        }
        if self.fullest.is_finite() {
            self.count = 0;
        }
        let (across_mm, diameter_mm) = (sighting.centre_mm.y, sighting.extent_mm.element_sum() / 2.0);
        self.latest[self.count % PLACES] = Place { crossing_mm: belt.position_mm() - along_mm, across_mm, diameter_mm };
        (self.count, self.fullest) = (self.count + 1, fullness);
        let middle = |figure: fn(Place) -> f64| {
            median(&mut self.latest.map(figure)[..self.count.min(PLACES)]).expect("one was just added")
        };
        self.median = Place {
            crossing_mm: middle(|place| place.crossing_mm),
            across_mm: middle(|place| place.across_mm),
            diameter_mm: middle(|place| place.diameter_mm),
        };
    }

    pub(super) fn median(&self) -> Place {
        self.median
    }

    pub(super) fn rescale(&mut self, factor: f64, on_belt: impl Fn(f64) -> f64) {
        for Place { crossing_mm, across_mm, diameter_mm } in self.latest.iter_mut().chain([&mut self.median]) {
            (*crossing_mm, *across_mm, *diameter_mm) =
                (on_belt(*crossing_mm), *across_mm * factor, *diameter_mm * factor);
        }
    }
}
