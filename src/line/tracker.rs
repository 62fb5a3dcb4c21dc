//! Follows each fruit through the picture, and gathers its views.
//!
//! Fruit can move more than its own width between frames, so boxes are not matched by overlap. All of it
//! moves together, though: the tracker finds the one shift that carries the last frame onto this one.

use std::time::Instant;

use glam::DVec2;

use super::evidence::Evidence;
use super::odometer::Odometer;
use super::{Motion, Picture, Sighting, USUAL_FRUIT, median};
use crate::config::Config;

/// A sighting is the same fruit within this many diameters. Touching fruit are one apart.
const GATE: f64 = 0.6;
/// A second box this many diameters from a fruit's centre is a part of it, such as its calyx.
const SAME_PLACE: f64 = 0.5;
/// What has not moved this many diameters may be a stain or a speck, and says nothing of the belt.
const MOVED: f64 = 0.15;
/// Shifts within this many millimetres of the median are averaged. Others are fruit that rolls.
const AGREEMENT_MM: f64 = 2.0;
/// Shifts are tried from this many of the fruit in view, which bounds the search in a crowd.
const SEARCH_TRACKS: usize = 6;
/// A fruit is being followed after this many sightings.
const FOLLOWED: u32 = 3;
/// The most that a timestamp is taken to be wrong by.
const STAMP_ERROR_S: f64 = 0.2;
/// What is seen once, and then missed in this many frames, was not a fruit.
const GLIMPSE_MISSES: u32 = 3;
/// Scored views are spaced to give at most about this many, however slowly the fruit passes.
const MAX_VIEWS: f64 = 30.0;
/// A cut view is scored only if it shows this much, and counts only if there is never a whole one.
const MIN_VISIBLE: f64 = 0.6;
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

struct Track {
    id: FruitId,
    /// The latest sighting, carried along to where the fruit should be in the latest frame.
    seen: Sighting,
    /// Its index among the latest frame's sightings.
    matched: Option<usize>,
    first_along_mm: f64,
    sightings: u32,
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
    fn new(id: FruitId, sighting: Sighting) -> Self {
        Self {
            id,
            seen: sighting,
            matched: None,
            first_along_mm: sighting.centre_mm.x,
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
    fn distance(&self, sighting: &Sighting, shift_mm: f64) -> f64 {
        let offset_mm = sighting.centre_mm - self.seen.centre_mm - DVec2::X * shift_mm;
        (offset_mm / sighting.extent_mm.max(self.seen.extent_mm)).length()
    }

    fn see(&mut self, index: usize, sighting: Sighting, belt_mm: f64) {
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

    fn wants_view(&self, spacing_mm: f64) -> bool {
        let is_new = self.seen.centre_mm.x - self.scored_along_mm >= spacing_mm;
        let has_whole = self.whole_views.views > 0;
        self.seen.red
            && if self.seen.is_whole() {
                is_new || !has_whole
            } else {
                is_new && !has_whole && self.seen.visible >= MIN_VISIBLE
            }
    }

    fn has_left(&self, picture: &Picture, shift_mm: f64) -> bool {
        (self.seen.centre_mm.x + shift_mm).abs() > (picture.length_mm() + self.seen.extent_mm.x) / 2.0
    }

    fn is_glimpse(&self) -> bool {
        self.sightings == 1 && self.misses >= GLIMPSE_MISSES
    }

    fn report(&self, is_last: bool) -> Report {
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

/// For each frame, call [`observe`](Self::observe), score the [`wanted`](Self::wanted) views, pass the
/// scores to [`add_scores`](Self::add_scores), and take the [`reports`](Self::reports).
pub struct Tracker {
    picture: Picture,
    odometer: Odometer,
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
            tracks: Vec::with_capacity(USUAL_FRUIT),
            next_id: 0,
            wanted: Vec::with_capacity(USUAL_FRUIT),
            pairs: Vec::with_capacity(USUAL_FRUIT),
            taken: Vec::with_capacity(USUAL_FRUIT),
            shifts_mm: Vec::with_capacity(USUAL_FRUIT),
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.picture = Picture::new(config);
        self.odometer.configure(config.belt);
    }

    pub fn picture(&self) -> &Picture {
        &self.picture
    }

    pub fn motion(&self) -> Motion {
        self.odometer.motion()
    }

    /// Takes one frame's sightings, the most confident first.
    pub fn observe(&mut self, exposed_at: Instant, sightings: &[Sighting]) {
        let likely_mm = self.likeliest_shift(sightings, self.odometer.expected_mm(exposed_at));
        self.pair(sightings, likely_mm);
        let measured_mm = self.measure_shift(sightings);
        self.odometer.advance(exposed_at, measured_mm);
        let (shift_mm, belt_mm) = (measured_mm.unwrap_or(likely_mm), self.odometer.position_mm());
        for track in &mut self.tracks {
            if let Some(index) = track.matched {
                track.see(index, sightings[index], belt_mm);
            } else {
                track.seen.centre_mm.x += shift_mm;
                let in_view = self.picture.holds(track.seen.centre_mm.x, track.seen.extent_mm.x);
                track.misses = track.misses.saturating_add(in_view.into());
            }
        }
        for (index, sighting) in sightings.iter().enumerate() {
            if !self.taken[index] && self.is_new_fruit(sighting, shift_mm) {
                let mut track = Track::new(FruitId(self.next_id), *sighting);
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

    /// The sightings that are worth scoring, by their index in the frame.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        self.wanted.iter().filter_map(|&track| self.tracks[track].matched)
    }

    /// Takes a score for each of [`wanted`](Self::wanted), in order.
    pub fn add_scores(&mut self, scores: &[f32]) {
        for (index, &score) in self.wanted.drain(..).zip(scores) {
            let track = &mut self.tracks[index];
            track.scored_along_mm = track.seen.centre_mm.x;
            if track.seen.is_whole() { &mut track.whole_views } else { &mut track.cut_views }.add(score);
        }
    }

    /// Reports each fruit that the latest frame showed again, and for the last time those that have left.
    pub fn reports(&mut self, mut report: impl FnMut(Report)) {
        for track in self.tracks.iter().filter(|track| track.matched.is_some() && track.sightings > 1) {
            report(track.report(false));
        }
        let picture = self.picture;
        self.retire(|track| track.is_glimpse() || track.matched.is_none() && track.has_left(&picture, 0.0), report);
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
        over.filter(|track| !track.is_glimpse()).map(|track| track.report(true)).for_each(report);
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
        let most_mm = if is_following { expected_mm + leeway_mm } else { f64::INFINITY };
        let in_view = self.tracks.iter().rev().filter(|track| track.matched.is_some()).take(SEARCH_TRACKS);
        let shifts_mm = in_view.flat_map(|track| {
            sightings.iter().filter_map(move |sighting| {
                let shift_mm = sighting.centre_mm.x - track.seen.centre_mm.x;
                let is_possible = (-MOVED * sighting.extent_mm.x..most_mm + sighting.extent_mm.x).contains(&shift_mm);
                (is_possible && track.distance(sighting, shift_mm) < GATE / 2.0).then_some(shift_mm)
            })
        });
        shifts_mm.filter_map(costed).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(expected_mm, |best| best.1)
    }

    /// How many sightings a shift matches, and how many fruit it has appear or vanish inside the picture.
    fn fit(&self, sightings: &[Sighting], shift_mm: f64) -> (usize, usize) {
        let pairs = |track: &Track, sighting: &Sighting| track.distance(sighting, shift_mm) < GATE;
        let inside = |fruit: &Sighting, by_mm: f64| self.picture.holds(fruit.centre_mm.x + by_mm, fruit.extent_mm.x);
        let (mut matches, mut appeared) = (0, 0);
        for sighting in sightings {
            if self.tracks.iter().any(|track| pairs(track, sighting)) {
                matches += 1;
            } else if inside(sighting, -shift_mm) {
                appeared += 1;
            }
        }
        let expected = self.tracks.iter().filter(|track| track.matched.is_some() && inside(&track.seen, shift_mm));
        (matches, appeared + expected.filter(|track| !sightings.iter().any(|sighting| pairs(track, sighting))).count())
    }

    /// Gives each track its sighting, the closest pairs first.
    fn pair(&mut self, sightings: &[Sighting], shift_mm: f64) {
        self.pairs.clear();
        for (track_index, track) in self.tracks.iter_mut().enumerate() {
            track.matched = None;
            let all =
                sightings.iter().enumerate().map(|(index, seen)| (track.distance(seen, shift_mm), track_index, index));
            self.pairs.extend(all.filter(|pair| pair.0 < GATE));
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
            let has_moved = now.centre_mm.x - track.first_along_mm > MOVED * now.extent_mm.x;
            (has_moved && !now.cut_along && !track.seen.cut_along).then_some(now.centre_mm.x - track.seen.centre_mm.x)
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
        !(is_leaving && was_in_view) && self.tracks.iter().all(|track| track.distance(sighting, 0.0) >= SAME_PLACE)
    }
}
