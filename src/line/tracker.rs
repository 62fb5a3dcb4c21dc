//! Follows each fruit through the picture, and gathers its views.
//!
//! Fruit can move more than its own width between frames, so boxes are not matched by overlap. All of it
//! moves together, though: the tracker finds the one shift that carries the last frame onto this one.

use std::time::Instant;

use super::compass::Compass;
use super::odometer::Odometer;
use super::track::{FruitId, GATE, Gait, MIN_VISIBLE, MOVED, Report, STUCK, Track};
use super::{Motion, Picture, Sighting, USUAL_FRUIT, median};
use crate::config::{Config, Direction};

/// A second box this many diameters from a fruit's centre is a part of it, such as its calyx.
const SAME_PLACE: f64 = 0.5;
/// Shifts within this many millimetres of the median are averaged. Others are fruit that rolls.
const AGREEMENT_MM: f64 = 2.0;
/// Shifts are tried from this many of the fruit in view, which bounds the search in a crowd.
const SEARCH_TRACKS: usize = 6;
/// A fruit is being followed after this many sightings.
const FOLLOWED: u32 = 3;
/// The most that a timestamp is taken to be wrong by.
const STAMP_ERROR_S: f64 = 0.2;
/// Scored views are spaced to give at most about this many, however slowly the fruit passes.
const MAX_VIEWS: f64 = 30.0;

/// For each frame, call [`observe`](Self::observe), score the [`wanted`](Self::wanted) views, pass the
/// scores to [`add_scores`](Self::add_scores), and take the [`reports`](Self::reports).
pub struct Tracker {
    picture: Picture,
    odometer: Odometer,
    compass: Compass,
    tracks: Vec<Track>,
    next_id: u64,
    /// The tracks whose views are to be scored.
    wanted: Vec<usize>,
    /// Distance, track and sighting.
    pairs: Vec<(f64, usize, usize)>,
    taken: Vec<bool>,
    shifts_mm: Vec<f64>,
}

impl Tracker {
    pub fn new(config: &Config, motion: Motion) -> Self {
        Self {
            picture: Picture::new(config),
            odometer: Odometer::new(config.belt, motion),
            compass: Compass::new(),
            tracks: Vec::with_capacity(USUAL_FRUIT),
            next_id: 0,
            wanted: Vec::with_capacity(USUAL_FRUIT),
            pairs: Vec::with_capacity(USUAL_FRUIT),
            taken: Vec::with_capacity(USUAL_FRUIT),
            shifts_mm: Vec::with_capacity(USUAL_FRUIT),
        }
    }

    /// Fruit in view keeps its track, and a measured speed is kept, unless the direction has changed.
    pub fn configure(&mut self, config: &Config) {
        let old = std::mem::replace(&mut self.picture, Picture::new(config));
        let (factor, old_belt_mm) = (self.picture.rescaling_from(&old), self.odometer.position_mm());
        self.odometer.configure(config.belt, factor);
        let belt_mm = self.odometer.position_mm();
        self.tracks.iter_mut().for_each(|track| track.rescale(factor, old_belt_mm, belt_mm));
        if self.picture.direction() != old.direction() {
            self.compass = Compass::new();
            self.abandon_tracks();
        }
    }

    /// The way that fruit is seen to travel, when that is not `belt.direction`. No new fruit is reported then.
    pub fn contrary_direction(&self) -> Option<Direction> {
        self.compass.contrary().map(|heading| self.picture.direction_of(heading))
    }

    fn abandon_tracks(&mut self) {
        self.wanted.clear();
        self.tracks.retain(|track| track.is_reported);
        self.tracks.iter_mut().for_each(Track::abandon);
    }

    pub fn picture(&self) -> &Picture {
        &self.picture
    }

    pub fn motion(&self) -> Motion {
        self.odometer.motion()
    }

    /// Takes one frame's sightings, the most confident first.
    pub fn observe(&mut self, exposed_at: Instant, sightings: &[Sighting]) {
        let expected_mm = self.odometer.expected_mm(exposed_at);
        self.compass.observe(&self.picture, sightings, expected_mm);
        if self.compass.contrary().is_some() {
            // Any speed that was measured came from taking each fruit for the next.
            self.odometer.forget_speed();
            self.odometer.advance(exposed_at, None);
            return self.abandon_tracks();
        }
        let likely_mm = self.likeliest_shift(sightings, expected_mm);
        self.pair(sightings, likely_mm);
        let measured_mm = self.measure_shift(sightings).filter(|_| !self.compass.is_in_doubt());
        self.odometer.advance(exposed_at, measured_mm);
        let (shift_mm, belt_mm) = (measured_mm.unwrap_or(likely_mm), self.odometer.position_mm());
        for track in &mut self.tracks {
            if let Some(index) = track.matched {
                track.see(index, sightings[index], belt_mm);
            } else {
                track.miss(&self.picture, shift_mm);
            }
        }
        for (index, sighting) in sightings.iter().enumerate() {
            if !self.taken[index] && self.is_new_fruit(sighting, shift_mm) {
                let mut track = Track::new(FruitId(self.next_id), *sighting, belt_mm);
                track.see(index, *sighting, belt_mm);
                self.tracks.push(track);
                self.next_id += 1;
            }
        }
        let spacing_mm = self.picture.length_mm() / MAX_VIEWS;
        let wants = |track: &Track| track.matched.is_some() && track.wants_view(spacing_mm);
        self.wanted.clear();
        self.wanted.extend((0..self.tracks.len()).filter(|&index| wants(&self.tracks[index])));
    }

    /// Each fruit in the latest frame, with the index of its sighting.
    pub fn in_view(&self) -> impl Iterator<Item = (usize, Report)> {
        self.tracks.iter().filter_map(|track| Some((track.matched?, track.report(false))))
    }

    /// The sightings that are worth scoring, by their index in the frame.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        self.wanted.iter().filter_map(|&track| self.tracks[track].matched)
    }

    /// Takes a score for each of [`wanted`](Self::wanted), in order.
    pub fn add_scores(&mut self, scores: &[f32]) {
        for (index, &score) in self.wanted.drain(..).zip(scores) {
            self.tracks[index].add_score(score);
        }
    }

    /// Reports each fruit that the latest frame showed moving, and for the last time those that have left.
    pub fn reports(&mut self, mut report: impl FnMut(Report)) {
        let (picture, is_in_doubt) = (self.picture, self.compass.is_in_doubt());
        let may_report = |track: &Track| track.is_reported || !is_in_doubt;
        for track in self.tracks.iter_mut().filter(|track| may_report(track) && track.has_news(&picture)) {
            track.is_reported = true;
            report(track.report(false));
        }
        let has_left = |track: &Track| track.is_fruit() && track.matched.is_none() && track.has_left(&picture, 0.0);
        self.retire(|track| track.is_forgotten() || may_report(track) && has_left(track), report);
    }

    /// For when no frames come: closes the tracks of fruit that will have left the picture by `time`.
    pub fn coast(&mut self, time: Instant, report: impl FnMut(Report)) {
        let (picture, shift_mm) = (self.picture, self.odometer.expected_mm(time));
        self.retire(|track| track.has_left(&picture, shift_mm), report);
    }

    /// Closes every track.
    pub fn finish(&mut self, report: impl FnMut(Report)) {
        self.retire(|_| true, report);
    }

    fn retire(&mut self, is_over: impl Fn(&Track) -> bool, report: impl FnMut(Report)) {
        self.wanted.clear();
        let over = self.tracks.extract_if(.., |track| is_over(track));
        over.filter(Track::is_fruit).map(|track| track.report(true)).for_each(report);
    }

    /// The expected shift, unless it explains the frame badly and another does better: the speed may be a
    /// poor guess, or the timestamp late. Among equals, as with evenly spaced fruit, the nearest to it wins.
    fn likeliest_shift(&self, sightings: &[Sighting], expected_mm: f64) -> f64 {
        let (matches, unexplained) = self.fit(sightings, expected_mm);
        if unexplained <= matches {
            return expected_mm;
        }
        let costed = |shift_mm: f64| {
            let (its_matches, unexplained) = self.fit(sightings, shift_mm);
            let surprise = (shift_mm - expected_mm).abs() / self.picture.length_mm();
            (its_matches > matches)
                .then_some(((unexplained + 1) as f64 / (its_matches + 1) as f64 + surprise, shift_mm))
        };
        // Once a fruit has been followed the speed is no longer a guess, and a leap would only be a neighbour.
        let is_following = self.tracks.iter().any(|track| track.matched.is_some() && track.sightings >= FOLLOWED);
        let leeway_mm = expected_mm + self.motion().speed_mm_s * STAMP_ERROR_S;
        // Nor is a leap believed of evenly spaced fruit that may just as well be standing.
        let (unmoved, unexplained) = self.fit(sightings, 0.0);
        let most_mm = |extent_mm: f64| match is_following {
            _ if unmoved >= unexplained.max(1) => expected_mm + MOVED * extent_mm,
            true => expected_mm + leeway_mm + extent_mm,
            false => f64::INFINITY,
        };
        let in_view = self.carried().rev().filter(|track| track.matched.is_some()).take(SEARCH_TRACKS);
        let shifts_mm = in_view.flat_map(|track| {
            sightings.iter().filter_map(move |sighting| {
                let shift_mm = sighting.centre_mm.x - track.seen.centre_mm.x;
                let is_possible = (-MOVED * sighting.extent_mm.x..most_mm(sighting.extent_mm.x)).contains(&shift_mm);
                (is_possible && track.distance(sighting, shift_mm) < GATE / 2.0).then_some(shift_mm)
            })
        });
        shifts_mm.filter_map(costed).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(expected_mm, |best| best.1)
    }

    /// The tracks that go with the belt, as far as is known.
    fn carried(&self) -> impl DoubleEndedIterator<Item = &Track> {
        self.tracks.iter().filter(|track| track.gait != Gait::Stuck)
    }

    /// How many sightings a shift matches, and how many fruit it has appear or vanish inside the picture.
    fn fit(&self, sightings: &[Sighting], shift_mm: f64) -> (usize, usize) {
        let pairs = |track: &Track, sighting: &Sighting| track.distance(sighting, shift_mm) < GATE;
        let inside = |fruit: &Sighting, by_mm: f64| self.picture.holds(fruit.centre_mm.x + by_mm, fruit.extent_mm.x);
        let (mut matches, mut appeared) = (0, 0);
        for sighting in sightings {
            let lies_there = |track: &Track| track.gait == Gait::Stuck && track.distance(sighting, 0.0) < STUCK;
            if self.tracks.iter().any(lies_there) {
                continue;
            }
            if self.carried().any(|track| pairs(track, sighting)) {
                matches += 1;
            } else if inside(sighting, -shift_mm) {
                appeared += 1;
            }
        }
        let expected = self.carried().filter(|track| track.matched.is_some() && inside(&track.seen, shift_mm));
        (matches, appeared + expected.filter(|track| !sightings.iter().any(|sighting| pairs(track, sighting))).count())
    }

    /// Gives each track its sighting, the closest pairs first.
    fn pair(&mut self, sightings: &[Sighting], shift_mm: f64) {
        self.pairs.clear();
        for (track_index, track) in self.tracks.iter_mut().enumerate() {
            track.matched = None;
            self.pairs.extend(sightings.iter().enumerate().filter_map(|(index, sighting)| {
                Some((track.claim(sighting, shift_mm, &self.picture)?, track_index, index))
            }));
        }
        self.pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        self.taken.clear();
        self.taken.resize(sightings.len(), false);
        for &(_, track, sighting) in &self.pairs {
            if self.tracks[track].matched.is_none() && !self.taken[sighting] {
                self.tracks[track].matched = Some(sighting);
                self.taken[sighting] = true;
            }
        }
    }

    /// How far the paired fruit moved, from those that no end of the picture cuts in either frame.
    fn measure_shift(&mut self, sightings: &[Sighting]) -> Option<f64> {
        self.shifts_mm.clear();
        self.shifts_mm.extend(self.tracks.iter().filter_map(|track| {
            let now = &sightings[track.matched?];
            (track.has_moved_to(now) && !now.cut_along && !track.seen.cut_along)
                .then_some(now.centre_mm.x - track.seen.centre_mm.x)
        }));
        let middle_mm = median(&mut self.shifts_mm)?;
        self.shifts_mm.retain(|shift_mm| (shift_mm - middle_mm).abs() <= AGREEMENT_MM);
        let count = self.shifts_mm.len();
        Some(if count == 0 { middle_mm } else { self.shifts_mm.iter().sum::<f64>() / count as f64 })
    }

    fn is_new_fruit(&self, sighting: &Sighting, shift_mm: f64) -> bool {
        // A sliver on its way out belongs to a fruit that the last frame already showed.
        let is_leaving = sighting.cut_along && sighting.centre_mm.x > 0.0 && sighting.visible < MIN_VISIBLE;
        let was_in_view = sighting.centre_mm.x - shift_mm > -self.picture.length_mm() / 2.0;
        let mut present = self.tracks.iter().filter(|track| track.gait != Gait::Stuck || track.matched.is_some());
        !(is_leaving && was_in_view) && present.all(|track| track.distance(sighting, 0.0) >= SAME_PLACE)
    }
}
