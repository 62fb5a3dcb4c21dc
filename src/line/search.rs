//! Finds the one shift that carries the last frame onto this one.

use glam::DVec2;

use super::track::{GATE, Gait, MOVED, STUCK, Track};
use super::{Picture, Sighting};

/// Shifts are tried from this many of the fruit in view, which bounds the search in a crowd.
const SEARCH_TRACKS: usize = 6;
/// A fruit is being followed after this many sightings.
const FOLLOWED: u32 = 3;
/// The most that a timestamp is taken to be wrong by.
const STAMP_ERROR_S: f64 = 0.2;
/// No two boxes of one fruit are taken to agree better than this.
const BOX_NOISE_MM: f64 = 0.2;
/// By how many standard deviations a less likely shift must pair boxes that are more alike.
const SURELY_LIKER: f64 = 3.5;

pub(super) struct Search<'a> {
    pub(super) picture: &'a Picture,
    pub(super) tracks: &'a [Track],
    pub(super) sightings: &'a [Sighting],
    pub(super) speed_mm_s: f64,
    /// How far the belt would have run at its cruising speed.
    pub(super) cruising_mm: f64,
}

impl Search<'_> {
    /// Whether new fruit runs at the belt's cruising speed past the few that are taken to show it standing.
    pub(super) fn is_overtaken(&self, expected_mm: f64) -> bool {
        if expected_mm > self.cruising_mm / 2.0 {
            return false;
        }
        let finds = |track: &Track, sighting: &Sighting, shift_mm| track.distance(sighting, shift_mm) < GATE;
        let stays = |track: &Track| self.sightings.iter().any(|sighting| finds(track, sighting, expected_mm));
        let is_new = |sighting: &Sighting| {
            !self.tracks.iter().any(|track| finds(track, sighting, expected_mm) && track.absence == 0)
        };
        let runs = |track: &&Track| {
            let has_run = |sighting: &Sighting| track.distance(sighting, self.cruising_mm) < MOVED && is_new(sighting);
            track.gait == Gait::Unknown && track.absence == 0 && !stays(track) && self.sightings.iter().any(has_run)
        };
        let standing = self.carried().filter(|track| stays(track)).count();
        standing > 0 && self.tracks.iter().filter(runs).count() >= standing
    }

    /// The expected shift, unless it explains the frame badly and another does better: the speed may be a
    /// poor guess, or the timestamp late. Among equals, as with evenly spaced fruit, the nearest to it wins.
    pub(super) fn likeliest_shift(&self, expected_mm: f64) -> f64 {
        let (sightings, (matches, unexplained)) = (self.sightings, self.fit(expected_mm));
        if unexplained <= matches {
            return expected_mm;
        }
        let costed = |shift_mm: f64| {
            let (its_matches, unexplained) = self.fit(shift_mm);
            let surprise = (shift_mm - expected_mm).abs() / self.picture.length_mm();
            (its_matches > matches)
                .then_some(((unexplained + 1) as f64 / (its_matches + 1) as f64 + surprise, shift_mm))
        };
        // Once a fruit has been followed the speed is no longer a guess, and a leap would only be a neighbour.
        let is_following = self.tracks.iter().any(|track| track.matched.is_some() && track.sightings >= FOLLOWED);
        let leeway_mm = (expected_mm.abs() + self.speed_mm_s.abs() * STAMP_ERROR_S).max(self.cruising_mm);
        // Nor is a leap believed of evenly spaced fruit that may just as well be standing.
        let (unmoved, unexplained) = self.fit(0.0);
        let most_mm = |extent_mm: f64| match is_following {
            _ if unmoved >= unexplained.max(1) => expected_mm.abs() + MOVED * extent_mm,
            true => expected_mm.abs() + leeway_mm + extent_mm,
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

    /// For a frame that is out of step, and so may be stamped late. Evenly spaced fruit fits a shift that is a pitch
    /// out, too, but then each is paired with a neighbour, of another size and in another place in its lane. A camera
    /// keeps its beat whatever the stamps say, so whole numbers of frames are tried, the likeliest first.
    pub(super) fn likest_shift(&self, likely_mm: f64, frame_s: f64) -> f64 {
        let step_mm = self.speed_mm_s * frame_s;
        let (nearest, reach) = ((likely_mm / step_mm).round(), (STAMP_ERROR_S / frame_s).ceil() as i32);
        let frames = (0..=reach).flat_map(|away| [-away, away]).skip(1).map(|away| nearest + f64::from(away));
        let (mut best_mm, mut best) = (likely_mm, self.unlikeness(likely_mm));
        for shift_mm in frames.filter(|&frames| frames >= 1.0).map(|frames| frames * step_mm) {
            let Some((unlikeness, pairs)) = self.unlikeness(shift_mm) else { continue };
            // The spread of the log of a ratio of two variances, with four differences a pair.
            let is_liker = |(so_far, its_pairs): (f64, f64)| {
                (so_far / unlikeness).ln() > SURELY_LIKER * (0.5 / pairs + 0.5 / its_pairs).sqrt()
            };
            if best.map_or(pairs >= 4.0, is_liker) {
                (best_mm, best) = (shift_mm, Some((unlikeness, pairs)));
            }
        }
        best_mm
    }

    /// The mean square of the differences between the whole boxes that a shift pairs, and how many pairs they are.
    fn unlikeness(&self, shift_mm: f64) -> Option<(f64, f64)> {
        let (mut squares, mut pairs) = (0.0, 0.0);
        for track in self.carried().filter(|track| track.matched.is_some() && track.seen.is_whole()) {
            let mut whole = self.sightings.iter().filter(|sighting| sighting.is_whole());
            if let Some(sighting) = whole.find(|sighting| track.distance(sighting, shift_mm) < GATE) {
                squares += sighting.centre_mm.distance_squared(track.seen.centre_mm + DVec2::X * shift_mm)
                    + sighting.extent_mm.distance_squared(track.seen.extent_mm);
                pairs += 1.0;
            }
        }
        (pairs >= 2.0).then(|| (squares / (4.0 * pairs) + BOX_NOISE_MM.powi(2), pairs))
    }

    /// The tracks that go with the belt, as far as is known.
    fn carried(&self) -> impl DoubleEndedIterator<Item = &Track> {
        self.tracks.iter().filter(|track| track.gait != Gait::Stuck)
    }

    /// How many sightings a shift matches, and how many fruit it has appear or vanish inside the picture.
    fn fit(&self, shift_mm: f64) -> (usize, usize) {
        let sightings = self.sightings;
        let pairs = |track: &Track, sighting: &Sighting| track.distance(sighting, shift_mm) < GATE;
        let inside = |fruit: &Sighting, by_mm: f64| self.picture.holds(fruit.centre_mm.x + by_mm, fruit.extent_mm.x);
        let is_any_stuck = self.tracks.iter().any(|track| track.gait == Gait::Stuck);
        let (mut matches, mut appeared) = (0, 0);
        for sighting in sightings {
            let lies_there = |track: &Track| track.gait == Gait::Stuck && track.distance(sighting, 0.0) < STUCK;
            if is_any_stuck && self.tracks.iter().any(lies_there) {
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
}
