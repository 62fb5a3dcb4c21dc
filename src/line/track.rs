//! One thing in the picture, from frame to frame: where it is, whether it travels, and its views.

use std::time::Instant;

use glam::DVec2;

use super::evidence::{Evidence, Grader};
use super::odometer::Odometer;
use super::picture::apart;
use super::places::Places;
use super::{Class, Picture, Sighting};
use crate::name::Name;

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
/// A box that shrinks or grows by more than this between frames is not of just the same thing.
const RESIZED: f64 = 1.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FruitId(pub u64);

/// All that is known of a fruit so far. The line acts on the latest when the nozzle comes, so a stalled
/// camera or engine cannot hold back a pulse.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub fruit: FruitId,
    /// The belt's position when the fruit's centre passes the picture's centre.
    pub crossing_mm: f64,
    /// Since when that place has been measured. `None` for a fruit that is jammed, and so has none.
    pub placed_at: Option<Instant>,
    pub crossed_at: Instant,
    pub across_mm: f64,
    pub diameter_mm: f64,
    pub class: Class,
    pub grade: Option<Name>,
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
    /// Where along the picture that sighting was.
    seen_along_mm: f64,
    /// Its index among the latest frame's sightings.
    pub(super) matched: Option<usize>,
    pub(super) gait: Gait,
    /// The line knows of it, and must be told when it has left.
    pub(super) is_reported: bool,
    /// It alone has shown the belt's motion since it last moved.
    pub(super) is_witness: bool,
    /// It has turned out to be stuck since the tracker last looked.
    pub(super) has_just_stuck: bool,
    /// Where it was when it last made headway, and the belt's position then.
    rest_mm: DVec2,
    rest_belt_mm: f64,
    pub(super) sightings: u32,
    /// Frames in which it should have been seen, and was not.
    misses: u32,
    /// Frames since it was last seen.
    pub(super) absence: u32,
    /// The class that leads the vote, and by how much.
    class: (Class, f32),
    places: Places,
    whole_views: Evidence,
    cut_views: Evidence,
    verdict: Option<(Name, f32)>,
    scored_along_mm: f64,
}

impl Track {
    pub(super) fn new(id: FruitId, sighting: Sighting, belt: &Odometer) -> Self {
        Self {
            id,
            seen: sighting,
            seen_along_mm: sighting.centre_mm.x,
            matched: None,
            gait: Gait::Unknown,
            is_reported: false,
            is_witness: false,
            has_just_stuck: false,
            rest_mm: sighting.centre_mm,
            rest_belt_mm: belt.position_mm(),
            sightings: 0,
            misses: 0,
            absence: 0,
            class: (sighting.class, 0.0),
            places: Places::new(belt.at()),
            whole_views: Evidence::default(),
            cut_views: Evidence::default(),
            verdict: None,
            scored_along_mm: f64::NEG_INFINITY,
        }
    }

    /// In diameters, once the belt has moved by `shift_mm`.
    #[inline]
    pub(super) fn distance(&self, sighting: &Sighting, shift_mm: f64) -> f64 {
        apart(&self.seen, sighting, DVec2::new(shift_mm, 0.0))
    }

    /// How well a sighting suits, if at all: the lower, the better. Whatever the belt's shift explains comes first.
    #[inline]
    pub(super) fn claim(&self, sighting: &Sighting, shift_mm: f64, picture: &Picture) -> Option<f64> {
        let carried = self.distance(sighting, shift_mm);
        let unmoved = || {
            let from_rest = ((sighting.centre_mm - self.rest_mm) / sighting.extent_mm).length();
            (from_rest < MOVED).then_some(GATE + from_rest)
        };
        match self.gait {
            Gait::Stuck if self.absence < GLIMPSE_MISSES => {
                // It may have come free at any time since it was seen.
                let most_mm = shift_mm.max(0.0) * f64::from(1 + if self.is_reported { self.absence } else { 0 });
                let nearest =
                    self.distance(sighting, (sighting.centre_mm.x - self.seen.centre_mm.x).clamp(0.0, most_mm));
                (nearest < GATE).then(|| GATE + nearest + self.distance(sighting, 0.0).min(2.0) / 100.0)
            }
            Gait::Stuck => unmoved(),
            // It has been carried along on a guess, perhaps onto a neighbour that stands.
            Gait::Unknown if carried < GATE && self.absence > 0 => Some(GATE + MOVED + carried),
            _ if carried < GATE => Some(carried),
            // Where fruit is in view for one frame only, the next can come to the very same place.
            Gait::Unknown if !self.is_reported => unmoved().map(|claim| claim + 1.0).filter(|_| {
                let holds = |by_mm: f64| picture.holds(sighting.centre_mm.x + by_mm, sighting.extent_mm.x);
                holds(shift_mm) || holds(-shift_mm)
            }),
            _ => None,
        }
    }

    fn has_moved_to(&self, sighting: &Sighting) -> bool {
        let least = if self.gait == Gait::Stuck { STUCK } else { MOVED };
        sighting.centre_mm.x - self.rest_mm.x > least * sighting.extent_mm.x
    }

    /// How far it has come, if that tells of the belt: it travels, and both boxes are of all of it.
    pub(super) fn step_mm(&self, sighting: &Sighting) -> Option<f64> {
        let travels = self.gait == Gait::Moving || self.has_moved_to(sighting);
        let is_alike = (RESIZED.recip()..RESIZED).contains(&(sighting.extent_mm.x / self.seen.extent_mm.x));
        (travels && is_alike && !sighting.cut_along && !self.seen.cut_along)
            .then_some(sighting.centre_mm.x - self.seen.centre_mm.x)
    }

    pub(super) fn see(&mut self, index: usize, sighting: Sighting, belt: &Odometer) {
        let belt_mm = belt.position_mm();
        let lag = (belt_mm - self.rest_belt_mm) / sighting.extent_mm.x;
        if self.has_moved_to(&sighting) {
            let step = (sighting.centre_mm.x - self.seen.centre_mm.x) / sighting.extent_mm.x;
            if self.gait == Gait::Stuck && !self.is_reported && lag - step > GATE {
                // Where the belt runs about a pitch a frame, what seemed stuck may have been one fruit after another.
                *self = Self::new(self.id, sighting, belt);
            } else if self.gait == Gait::Stuck {
                self.places.forget(belt.at());
            }
            (self.gait, self.is_witness) = (Gait::Moving, false);
            (self.rest_mm, self.rest_belt_mm) = (sighting.centre_mm, belt_mm);
        } else if !self.is_reported && (self.gait == Gait::Stuck || self.gait == Gait::Unknown && lag > STUCK) {
            // Only the latest view is kept: what moves off from here may not be what lay here first.
            let has_just_stuck = self.gait == Gait::Unknown;
            *self =
                Self { gait: Gait::Stuck, has_just_stuck, rest_mm: self.rest_mm, ..Self::new(self.id, sighting, belt) };
        } else if self.gait == Gait::Moving && lag > GATE && sighting.visible >= MIN_VISIBLE {
            self.gait = Gait::Stuck;
        }
        let is_parted = self.seen.is_long() && !sighting.is_long() && sighting.is_whole();
        if is_parted && self.seen.extent_mm.max_element() > RESIZED * sighting.extent_mm.max_element() {
            // Its views were of a neighbour too.
            (self.whole_views, self.cut_views, self.verdict) = Default::default();
            self.places.forget(belt.at());
        }
        (self.seen, self.seen_along_mm, self.matched) = (sighting, sighting.centre_mm.x, Some(index));
        (self.sightings, self.absence) = (self.sightings.saturating_add(1), 0);
        let (vote, (leader, lead)) = (sighting.confidence * sighting.visible.powi(2) as f32, self.class);
        let lead = if sighting.class.name == leader.name { lead + vote } else { lead - vote };
        self.class =
            (if lead < 0.0 || sighting.class.name == leader.name { sighting.class } else { leader }, lead.abs());
        self.places.add(&sighting, belt);
    }

    pub(super) fn miss(&mut self, picture: &Picture, shift_mm: f64) {
        if self.gait != Gait::Stuck {
            self.seen.centre_mm.x += shift_mm;
        }
        self.absence = self.absence.saturating_add(1);
        self.misses = self.misses.saturating_add(picture.holds(self.seen.centre_mm.x, self.seen.extent_mm.x).into());
    }

    /// How far beyond its last sighting it would have jammed, if `stuck` could be this fruit.
    pub(super) fn could_have_jammed_as(&self, stuck: &Sighting) -> Option<f64> {
        let beyond_mm = stuck.centre_mm.x - self.seen_along_mm;
        let is_on_its_way = beyond_mm > -STUCK * stuck.extent_mm.x && stuck.centre_mm.x < self.seen.centre_mm.x;
        let is_in_line = self.distance(stuck, stuck.centre_mm.x - self.seen.centre_mm.x) < STUCK;
        (self.gait == Gait::Moving && self.absence >= 2 && is_on_its_way && is_in_line).then_some(beyond_mm)
    }

    /// Takes the place of a newer track, which turned out to be of this fruit.
    pub(super) fn jam_as(&mut self, stuck: &Self) {
        let Self { seen, seen_along_mm, matched, rest_mm, .. } = *stuck;
        *self = Self { gait: Gait::Stuck, absence: 0, seen, seen_along_mm, matched, rest_mm, ..*self };
    }

    /// Puts it out of the picture for good, so that it is closed with what is known of it.
    pub(super) fn abandon(&mut self) {
        (self.matched, self.seen.centre_mm.x) = (None, f64::INFINITY);
    }

    /// A millimetre in the picture has become `factor` of them, and the belt's position has a new figure.
    pub(super) fn rescale(&mut self, factor: f64, old_belt_mm: f64, belt_mm: f64) {
        let on_belt = |position_mm: f64| belt_mm + (position_mm - old_belt_mm) * factor;
        for vector in [&mut self.seen.centre_mm, &mut self.seen.extent_mm, &mut self.rest_mm] {
            *vector *= factor;
        }
        self.seen_along_mm *= factor;
        self.scored_along_mm *= factor;
        self.rest_belt_mm = on_belt(self.rest_belt_mm);
        self.places.rescale(factor, on_belt);
    }

    pub(super) fn add_view(&mut self, margins: &[f32], grader: &Grader) {
        self.scored_along_mm = self.seen.centre_mm.x;
        if self.seen.is_whole() { &mut self.whole_views } else { &mut self.cut_views }.add(margins);
        self.judge(grader);
    }

    pub(super) fn regrade(&mut self, old: &[Name], grader: &Grader) {
        self.whole_views.regrade(old, &grader.grades);
        self.cut_views.regrade(old, &grader.grades);
        self.judge(grader);
    }

    pub(super) fn judge(&mut self, grader: &Grader) {
        self.verdict = grader.decide(self.evidence(), &self.class.0.name, self.places.median().diameter_mm);
    }

    fn evidence(&self) -> &Evidence {
        if self.whole_views.views > 0 { &self.whole_views } else { &self.cut_views }
    }

    pub(super) fn views(&self) -> u32 {
        self.evidence().views
    }

    pub(super) fn wants_view(&self, spacing_mm: f64) -> bool {
        let is_new = self.seen.centre_mm.x - self.scored_along_mm >= spacing_mm;
        let has_whole = self.whole_views.views > 0;
        self.seen.class.is_judged
            && if self.seen.is_whole() {
                is_new || !has_whole
            } else {
                is_new && !has_whole && self.seen.visible >= MIN_VISIBLE
            }
    }

    pub(super) fn has_left(&self, picture: &Picture, shift_mm: f64) -> bool {
        picture.is_behind(self.seen.centre_mm.x + shift_mm, self.seen.extent_mm.x)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        match self.gait {
            Gait::Unknown => !self.is_reported && self.misses >= GLIMPSE_MISSES,
            Gait::Stuck => self.absence >= STUCK_MISSES,
            Gait::Moving => false,
        }
    }

    pub(super) fn is_fruit(&self) -> bool {
        self.is_reported || self.gait != Gait::Stuck && !self.is_forgotten()
    }

    /// Whether the line should hear of it now. A lone sighting waits only while another can be expected.
    pub(super) fn has_news(&self, picture: &Picture) -> bool {
        let along_mm = self.seen.centre_mm.x;
        let is_going = along_mm > picture.middle_mm() && !picture.holds(along_mm, self.seen.extent_mm.x);
        match self.matched {
            Some(_) => self.gait == Gait::Moving || self.is_reported,
            None => {
                is_going && !self.is_reported && self.is_fruit() && (self.gait == Gait::Moving || self.sightings == 1)
            }
        }
    }

    pub(super) fn report(&self, is_last: bool) -> Report {
        let (place, class) = (self.places.median(), self.class.0);
        let (grade, score) = self.verdict.filter(|_| class.is_judged).unzip();
        Report {
            fruit: self.id,
            crossing_mm: place.crossing_mm,
            placed_at: (self.gait != Gait::Stuck).then_some(self.places.since),
            crossed_at: self.places.crossed_at,
            across_mm: place.across_mm,
            diameter_mm: place.diameter_mm,
            class,
            grade,
            score,
            views: self.views(),
            is_last,
        }
    }
}
