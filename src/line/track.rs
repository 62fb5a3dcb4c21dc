//! One thing in the picture, from frame to frame: where it is, whether it travels, and its views.

use glam::DVec2;

use super::evidence::Evidence;
use super::{Picture, Sighting, median};

/// A sighting is the same fruit within this many diameters. Touching fruit are one apart.
pub(super) const GATE: f64 = 0.6;
/// What has not moved this many diameters may be a stain or a speck, and says nothing of the belt.
pub(super) const MOVED: f64 = 0.15;
/// What stays put while the belt runs this many diameters is stuck, until it has moved as far itself.
pub(super) const STUCK: f64 = 0.3;
/// What has not been seen to move, and is missed in this many frames, was not a fruit.
const GLIMPSE_MISSES: u32 = 3;
/// The place of something stuck is remembered through this many misses in a row.
const STUCK_MISSES: u32 = 30;
/// A cut view is scored only if it shows this much, and counts only if there is never a whole one.
pub(super) const MIN_VISIBLE: f64 = 0.6;
/// A fruit's place on the belt is the median of its latest so many sightings.
const CROSSINGS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FruitId(pub u64);

/// All that is known of a fruit so far. The line acts on the latest when the nozzle comes, so a stalled
/// camera or engine cannot hold back a pulse.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub fruit: FruitId,
    /// The belt's position when the fruit's centre passes the picture's centre.
    pub crossing_mm: f64,
    pub across_mm: f64,
    pub diameter_mm: f64,
    pub red: bool,
    pub score: Option<f32>,
    pub views: u32,
    /// No other report of this fruit follows.
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gait {
    Unknown,
    Moving,
    /// A jammed fruit, a stain, or fruit on a belt that stands although it is thought to run.
    Stuck,
}

pub(super) struct Track {
    id: FruitId,
    /// The latest sighting, carried along to where the fruit should be in the latest frame.
    pub(super) seen: Sighting,
    /// Its index among the latest frame's sightings.
    pub(super) matched: Option<usize>,
    pub(super) gait: Gait,
    /// The line knows of it, and must be told when it has left.
    pub(super) is_reported: bool,
    first_mm: DVec2,
    first_belt_mm: f64,
    pub(super) sightings: u32,
    /// Frames in which it should have been seen, and was not.
    misses: u32,
    /// The votes for red, less those against.
    redness: f32,
    /// The latest sighting that no end of the picture cut, or else the fullest.
    best: Sighting,
    crossings_mm: [f64; CROSSINGS],
    crossings: usize,
    whole_views: Evidence,
    cut_views: Evidence,
    scored_along_mm: f64,
}

impl Track {
    pub(super) fn new(id: FruitId, sighting: Sighting, belt_mm: f64) -> Self {
        Self {
            id,
            seen: sighting,
            matched: None,
            gait: Gait::Unknown,
            is_reported: false,
            first_mm: sighting.centre_mm,
            first_belt_mm: belt_mm,
            sightings: 0,
            misses: 0,
            redness: 0.0,
            best: sighting,
            crossings_mm: [0.0; CROSSINGS],
            crossings: 0,
            whole_views: Evidence::default(),
            cut_views: Evidence::default(),
            scored_along_mm: f64::NEG_INFINITY,
        }
    }

    /// In diameters, once the belt has moved by `shift_mm`.
    pub(super) fn distance(&self, sighting: &Sighting, shift_mm: f64) -> f64 {
        let offset_mm = sighting.centre_mm - self.seen.centre_mm - DVec2::X * shift_mm;
        (offset_mm / sighting.extent_mm.max(self.seen.extent_mm)).length()
    }

    /// How well a sighting suits, if at all: the lower, the better. Whatever the belt's shift explains comes first.
    pub(super) fn claim(&self, sighting: &Sighting, shift_mm: f64, picture: &Picture) -> Option<f64> {
        let carried = self.distance(sighting, shift_mm);
        let from_first = ((sighting.centre_mm - self.first_mm) / sighting.extent_mm).length();
        let unmoved = (from_first < MOVED).then_some(GATE + from_first);
        match self.gait {
            Gait::Stuck if self.misses < GLIMPSE_MISSES => {
                let nearest = carried.min(self.distance(sighting, 0.0));
                (nearest < GATE).then_some(GATE + nearest)
            }
            Gait::Stuck => unmoved,
            _ if carried < GATE => Some(carried),
            // Where fruit is in view for one frame only, the next can come to the very same place.
            Gait::Unknown if !self.is_reported => unmoved.filter(|_| {
                let holds = |by_mm: f64| picture.holds(sighting.centre_mm.x + by_mm, sighting.extent_mm.x);
                holds(shift_mm) || holds(-shift_mm)
            }),
            _ => None,
        }
    }

    pub(super) fn has_moved_to(&self, sighting: &Sighting) -> bool {
        let least = if self.gait == Gait::Stuck { STUCK } else { MOVED };
        sighting.centre_mm.x - self.first_mm.x > least * sighting.extent_mm.x
    }

    pub(super) fn see(&mut self, index: usize, sighting: Sighting, belt_mm: f64) {
        let is_left_behind = self.gait == Gait::Unknown && belt_mm - self.first_belt_mm > STUCK * sighting.extent_mm.x;
        if self.has_moved_to(&sighting) {
            self.gait = Gait::Moving;
        } else if self.gait == Gait::Stuck || is_left_behind && !self.is_reported {
            // Only the latest view is kept: what moves off from here may not be what lay here first.
            *self = Self { gait: Gait::Stuck, first_mm: self.first_mm, ..Self::new(self.id, sighting, belt_mm) };
        }
        (self.seen, self.matched) = (sighting, Some(index));
        self.sightings = self.sightings.saturating_add(1);
        let vote = sighting.confidence * sighting.visible.powi(2) as f32;
        self.redness += if sighting.red { vote } else { -vote };
        if !sighting.cut_along || self.best.cut_along && sighting.visible >= self.best.visible {
            if self.best.cut_along {
                self.crossings = 0;
            }
            self.best = sighting;
            self.crossings_mm[self.crossings % CROSSINGS] = belt_mm - sighting.centre_mm.x;
            self.crossings += 1;
        }
    }

    pub(super) fn miss(&mut self, picture: &Picture, shift_mm: f64) {
        let is_stuck = self.gait == Gait::Stuck;
        if !is_stuck {
            self.seen.centre_mm.x += shift_mm;
        }
        let in_view = is_stuck || picture.holds(self.seen.centre_mm.x, self.seen.extent_mm.x);
        self.misses = self.misses.saturating_add(in_view.into());
    }

    /// Puts it out of the picture for good, so that it is closed with what is known of it.
    pub(super) fn abandon(&mut self) {
        (self.matched, self.seen.centre_mm.x) = (None, f64::INFINITY);
    }

    /// A millimetre in the picture has become `factor` of them, and the belt's position has a new figure.
    pub(super) fn rescale(&mut self, factor: f64, old_belt_mm: f64, belt_mm: f64) {
        for sighting in [&mut self.seen, &mut self.best] {
            sighting.centre_mm *= factor;
            sighting.extent_mm *= factor;
        }
        self.first_mm *= factor;
        self.scored_along_mm *= factor;
        for position_mm in self.crossings_mm.iter_mut().chain([&mut self.first_belt_mm]) {
            *position_mm = belt_mm + (*position_mm - old_belt_mm) * factor;
        }
    }

    pub(super) fn add_score(&mut self, score: f32) {
        self.scored_along_mm = self.seen.centre_mm.x;
        if self.seen.is_whole() { &mut self.whole_views } else { &mut self.cut_views }.add(score);
    }

    pub(super) fn wants_view(&self, spacing_mm: f64) -> bool {
        let is_new = self.seen.centre_mm.x - self.scored_along_mm >= spacing_mm;
        let has_whole = self.whole_views.views > 0;
        self.seen.red
            && if self.seen.is_whole() {
                is_new || !has_whole
            } else {
                is_new && !has_whole && self.seen.visible >= MIN_VISIBLE
            }
    }

    pub(super) fn has_left(&self, picture: &Picture, shift_mm: f64) -> bool {
        (self.seen.centre_mm.x + shift_mm).abs() > (picture.length_mm() + self.seen.extent_mm.x) / 2.0
    }

    pub(super) fn is_forgotten(&self) -> bool {
        match self.gait {
            Gait::Unknown => !self.is_reported && self.misses >= GLIMPSE_MISSES,
            Gait::Stuck => self.misses >= STUCK_MISSES,
            Gait::Moving => false,
        }
    }

    pub(super) fn is_fruit(&self) -> bool {
        self.gait != Gait::Stuck && !self.is_forgotten()
    }

    /// Whether the line should hear of it now. A lone sighting waits only while another can be expected.
    pub(super) fn has_news(&self, picture: &Picture) -> bool {
        let along_mm = self.seen.centre_mm.x;
        let is_going = along_mm > 0.0 && !picture.holds(along_mm, self.seen.extent_mm.x);
        match self.matched {
            Some(_) => self.gait == Gait::Moving,
            None => {
                is_going && !self.is_reported && self.is_fruit() && (self.gait == Gait::Moving || self.sightings == 1)
            }
        }
    }

    pub(super) fn report(&self, is_last: bool) -> Report {
        let mut crossings_mm = self.crossings_mm;
        let evidence = if self.whole_views.views > 0 { self.whole_views } else { self.cut_views };
        Report {
            fruit: self.id,
            crossing_mm: median(&mut crossings_mm[..self.crossings.min(CROSSINGS)]).expect("it has been seen"),
            across_mm: self.best.centre_mm.y,
            diameter_mm: self.best.extent_mm.element_sum() / 2.0,
            red: self.redness >= 0.0,
            score: evidence.score(),
            views: evidence.views,
            is_last,
        }
    }
}
