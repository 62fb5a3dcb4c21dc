//! Follows each fruit through the picture, and gathers its views.
//!
//! Fruit can move more than its own width between frames, so boxes are not matched by overlap. All of it
//! moves together, though: the tracker finds the one shift that carries the last frame onto this one.

use std::time::Instant;

use glam::DVec2;

use super::compass::Compass;
use super::evidence::Grader;
use super::odometer::{Odometer, Shift};
use super::search::Search;
use super::track::{FruitId, Gait, MIN_VISIBLE, Report, Track};
use super::{Basis, Gauges, Motion, Picture, Sighting, Slip, USUAL_FRUIT, median, seconds};
use crate::config::{Config, Direction, Nozzle, SpeedSource};
use crate::name::Name;
use crate::vision::Margins;
use crate::vision::references::{CRACKED, INTACT};

/// A second box this many diameters from a fruit's centre is a part of it, such as its calyx.
const SAME_PLACE: f64 = 0.5;
/// Shifts within this many millimetres of the median are averaged. Others are fruit that rolls.
const AGREEMENT_MM: f64 = 2.0;
/// A frame whose time is this far from the usual, along the belt, may have a wrong stamp.
const OUT_OF_STEP_MM: f64 = 5.0;
/// A speed within this share of the configured one is as it was set.
const AS_SET: f64 = 0.25;
/// While the direction is in question, fruit is held back until it is this far beyond the picture, in its lengths.
const HELD_PICTURES: f64 = 3.0;
/// Scored views are spaced to give at most about this many, however slowly the fruit passes.
const MAX_VIEWS: f64 = 30.0;

/// For each frame, call [`observe`](Self::observe), grade the [`wanted`](Self::wanted) views, pass the
/// margins to [`add_margins`](Self::add_margins), and take the [`reports`](Self::reports).
pub struct Tracker {
    picture: Picture,
    odometer: Odometer,
    compass: Compass,
    grader: Grader,
    tracks: Vec<Track>,
    next_id: u64,
    /// The furthest that the belt has been, by an encoder that can run backwards.
    furthest_mm: f64,
    /// How many views of a frame there is time to score.
    allowance: usize,
    /// The tracks whose views are to be scored.
    wanted: Vec<usize>,
    /// Distance, track and sighting.
    pairs: Vec<(f64, usize, usize)>,
    taken: Vec<bool>,
    shifts_mm: Vec<f64>,
}

impl Tracker {
    /// Its grades are cracked and intact, until others are set.
    pub fn new(config: &Config, motion: Motion) -> Self {
        let grades = [CRACKED, INTACT].into_iter().flat_map(Name::from).collect();
        Self {
            picture: Picture::new(config),
            odometer: Odometer::new(config, motion),
            compass: Compass::new(),
            grader: Grader { config: config.clone(), grades },
            tracks: Vec::with_capacity(USUAL_FRUIT),
            next_id: 0,
            furthest_mm: f64::NEG_INFINITY,
            allowance: usize::MAX,
            wanted: Vec::with_capacity(USUAL_FRUIT),
            pairs: Vec::with_capacity(USUAL_FRUIT),
            taken: Vec::with_capacity(USUAL_FRUIT),
            shifts_mm: Vec::with_capacity(USUAL_FRUIT),
        }
    }

    /// The grades that the margins are of. Fruit in view keeps what its views said of those that remain.
    pub fn set_grades(&mut self, grades: &[Name]) {
        let old = std::mem::replace(&mut self.grader.grades, grades.iter().copied().collect());
        self.tracks.iter_mut().for_each(|track| track.regrade(&old, &self.grader));
    }

    /// What the board told of the belt at the next frame's exposure.
    pub fn set_gauges(&mut self, gauges: Gauges) {
        self.odometer.gauges = gauges;
    }

    /// How many views of a frame there is time to score. A fruit that would leave with none still gets one.
    pub fn set_allowance(&mut self, views: usize) {
        self.allowance = views.max(1);
    }

    /// Fruit in view keeps its track, and a measured speed is kept, unless the direction has changed.
    pub fn configure(&mut self, config: &Config) {
        let old = std::mem::replace(&mut self.picture, Picture::new(config));
        let (factor, old_belt_mm) = (self.picture.rescaling_from(&old), self.odometer.position_mm());
        self.odometer.configure(config, factor);
        self.grader.config.clone_from(config);
        let belt_mm = self.odometer.position_mm();
        for track in &mut self.tracks {
            track.rescale(factor, old_belt_mm, belt_mm);
            track.judge(&self.grader);
        }
        if self.picture.direction() != old.direction() {
            self.compass = Compass::new();
            self.abandon_tracks();
        }
    }

    /// The way that fruit is seen to travel, when that is not `belt.direction`. No new fruit is reported then.
    pub fn contrary_direction(&self) -> Option<Direction> {
        self.compass.contrary().map(|heading| self.picture.direction_of(heading))
    }

    /// Fruit has gone by unreported, as the frames do not agree on the way that it travels.
    pub fn is_unsure_of_direction(&self) -> bool {
        let has_gone_by =
            |track: &Track| !track.is_reported && track.has_left(&self.picture, -self.picture.length_mm());
        self.tracks.iter().any(has_gone_by)
    }

    /// How the encoder disagrees with the fruit.
    pub fn slip(&self) -> Option<Slip> {
        self.odometer.slip()
    }

    /// What was followed, and what has gone on ahead, was matched and placed by a wrong idea of the belt.
    fn abandon_tracks(&mut self) {
        self.odometer.lose(self.odometer.at());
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
        let (expected_mm, before) = (self.odometer.expected_mm(exposed_at), self.motion());
        if expected_mm < 0.0 {
            self.compass.look_away();
        } else {
            let is_as_set = self.odometer.source() != SpeedSource::Vision
                || (before.speed_mm_s / self.grader.config.belt.speed_mm_s - 1.0).abs() < AS_SET;
            self.compass.observe(&self.picture, sightings, exposed_at, expected_mm, is_as_set);
        }
        if self.compass.contrary().is_some() {
            // Any speed that was measured came from taking each fruit for the next.
            self.odometer.forget_speed();
            self.odometer.advance(exposed_at, None);
            return self.abandon_tracks();
        }
        let is_by_fruit = self.odometer.source() == SpeedSource::Vision;
        let cruising_mm = before.cruising_mm_s * seconds(self.odometer.at(), exposed_at);
        let search = Search {
            picture: &self.picture,
            tracks: &self.tracks,
            sightings,
            speed_mm_s: before.speed_mm_s,
            cruising_mm,
        };
        let frame_s = self.grader.config.camera.fps.recip();
        let is_out_of_step =
            before.speed_mm_s > 0.0 && (expected_mm - before.speed_mm_s * frame_s).abs() > OUT_OF_STEP_MM;
        let is_overtaken = is_by_fruit && search.is_overtaken(expected_mm);
        let likely_mm = if is_overtaken {
            cruising_mm
        } else if self.backed_mm() > 0.0 {
            // The picture holds fruit that is no longer tracked, which a search would take for its neighbours.
            expected_mm
        } else if is_out_of_step {
            search.likest_shift(search.likeliest_shift(expected_mm), frame_s)
        } else {
            search.likeliest_shift(expected_mm)
        };
        self.pair(sightings, likely_mm);
        let measured = self.measure_shift(sightings).filter(|_| !self.compass.is_in_doubt());
        if is_overtaken {
            self.odometer.assume_speed(before.cruising_mm_s);
        }
        self.odometer.advance(exposed_at, measured);
        let is_belied = measured.is_some_and(|shift| (shift.length_mm - expected_mm).abs() > OUT_OF_STEP_MM);
        self.odometer.is_misdated = is_out_of_step && is_belied && !is_by_fruit;
        if is_overtaken {
            self.odometer.lose(exposed_at);
        }
        let shift_mm = measured.map_or(likely_mm, |shift| shift.length_mm);
        self.compass.is_as_set &= (shift_mm - expected_mm).abs() <= AS_SET * expected_mm.abs() + AGREEMENT_MM;
        let has_lone_witness = is_by_fruit && measured.is_some_and(|shift| shift.fruit == 1);
        for track in &mut self.tracks {
            if let Some(index) = track.matched {
                track.is_witness |= has_lone_witness && track.gait == Gait::Moving;
                track.see(index, sightings[index], &self.odometer);
            } else {
                track.miss(&self.picture, shift_mm);
            }
        }
        self.find_jams();
        let (motion, belt_mm) = (self.motion(), self.odometer.position_mm());
        let can_reverse = motion.basis == Basis::Encoder && motion.lost_at == before.lost_at;
        self.furthest_mm = if can_reverse { self.furthest_mm.max(belt_mm) } else { belt_mm };
        // Beyond this, all that was on its way has come back through the picture.
        let has_emptied = |nozzle: Nozzle| self.backed_mm() > self.picture.length_mm() + nozzle.nozzle_mm;
        if self.grader.config.nozzles().all(has_emptied) {
            self.odometer.lose(exposed_at);
            self.furthest_mm = belt_mm;
        }
        for (index, sighting) in sightings.iter().enumerate() {
            if !self.taken[index] && self.is_new_fruit(sighting, shift_mm) {
                let mut track = Track::new(FruitId(self.next_id), *sighting, &self.odometer);
                track.see(index, *sighting, &self.odometer);
                self.tracks.push(track);
                self.next_id += 1;
            }
        }
        self.choose_views(shift_mm);
    }

    /// A fruit that stops dead on a fast belt is lost, and found again as something stuck. The two are joined.
    fn find_jams(&mut self) {
        for newer in (0..self.tracks.len()).rev() {
            let (earlier, [stuck, ..]) = self.tracks.split_at_mut(newer) else { continue };
            if stuck.gait != Gait::Stuck || stuck.is_reported || !stuck.has_just_stuck {
                continue;
            }
            stuck.has_just_stuck = false;
            let jammed = earlier.iter_mut().filter_map(|track| Some((track.could_have_jammed_as(&stuck.seen)?, track)));
            if let Some((_, track)) = jammed.min_by(|a, b| a.0.total_cmp(&b.0)) {
                track.jam_as(stuck);
                self.tracks.remove(newer);
            }
        }
        for track in self.tracks.iter_mut().filter(|track| track.gait == Gait::Stuck) {
            // It was taken to show a standing belt, which ran on.
            if std::mem::take(&mut track.is_witness) {
                self.odometer.lose(self.odometer.at());
            }
        }
    }

    /// Under load, each fruit's share of the views is spread along the picture, as it turns, and those with the
    /// fewest are served first.
    fn choose_views(&mut self, shift_mm: f64) {
        let Self { tracks, picture, wanted, allowance, .. } = self;
        let judged = tracks.iter().filter(|track| track.matched.is_some() && track.seen.class.is_judged).count();
        let spacing_mm = (picture.length_mm() / MAX_VIEWS).max(shift_mm * (judged as f64 / *allowance as f64 - 0.5));
        let is_late = |track: &Track| track.seen.centre_mm.x + shift_mm > picture.middle_mm();
        let can_wait = |track: &Track| judged > *allowance && track.seen.cut_along && !is_late(track);
        let wants = |track: &Track| track.matched.is_some() && track.wants_view(spacing_mm) && !can_wait(track);
        wanted.clear();
        wanted.extend((0..tracks.len()).filter(|&index| wants(&tracks[index])));
        if wanted.len() > *allowance {
            let rank = |track: &Track| (track.gait == Gait::Stuck, track.views(), !is_late(track));
            wanted.sort_unstable_by_key(|&index| (rank(&tracks[index]), index));
            let urgent = wanted.partition_point(|&index| rank(&tracks[index]) == (false, 0, false));
            wanted.truncate(urgent.max(*allowance));
        }
    }

    /// Each fruit in the latest frame, with the index of its sighting.
    pub fn in_view(&self) -> impl Iterator<Item = (usize, Report)> {
        self.tracks.iter().filter_map(|track| Some((track.matched?, track.report(false))))
    }

    /// The sightings that are worth scoring, by their index in the frame.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        self.wanted.iter().filter_map(|&track| self.tracks[track].matched)
    }

    /// Takes the margins of each of [`wanted`](Self::wanted), in order.
    pub fn add_margins(&mut self, margins: &[Margins]) {
        for (&index, margins) in self.wanted.iter().zip(margins) {
            self.tracks[index].add_view(&margins[..self.grader.grades.len()], &self.grader);
        }
    }

    /// The score of one view of a fruit of that grade.
    pub fn view_score(&self, margins: &Margins, grade: Option<Name>) -> f32 {
        margins[self.grader.scored(self.grader.grades.iter().position(|&known| Some(known) == grade).unwrap_or(0))]
    }

    /// Reports each fruit that the latest frame showed moving, and for the last time those that have left.
    pub fn reports(&mut self, mut report: impl FnMut(Report)) {
        let (picture, is_trusted) = (self.picture, self.compass.is_trusted());
        let may_report = |track: &Track| track.is_reported || is_trusted;
        for track in self.tracks.iter_mut().filter(|track| may_report(track) && track.has_news(&picture)) {
            track.is_reported = true;
            report(track.report(false));
        }
        let has_left = |track: &Track| track.is_fruit() && track.matched.is_none() && track.has_left(&picture, 0.0);
        self.tracks
            .retain(|track| may_report(track) || !track.has_left(&picture, -HELD_PICTURES * picture.length_mm()));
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
        // One box round fruit that touch says nothing of either.
        self.taken.extend(sightings.iter().map(|sighting| {
            let lies_within = |track: &&Track| {
                let offset_mm = track.seen.centre_mm + DVec2::X * shift_mm - sighting.centre_mm;
                track.gait == Gait::Moving && offset_mm.abs().cmplt(sighting.extent_mm / 2.0).all()
            };
            sighting.is_long() && self.tracks.iter().filter(lies_within).count() > 1
        }));
        for &(_, track, sighting) in &self.pairs {
            if self.tracks[track].matched.is_none() && !self.taken[sighting] {
                self.tracks[track].matched = Some(sighting);
                self.taken[sighting] = true;
            }
        }
    }

    /// How far the paired fruit moved.
    fn measure_shift(&mut self, sightings: &[Sighting]) -> Option<Shift> {
        let steps =
            self.tracks.iter().filter_map(|track| Some((track.step_mm(&sightings[track.matched?])?, track.absence)));
        let mut is_bridged = true;
        self.shifts_mm.clear();
        for (step_mm, absence) in steps {
            self.shifts_mm.push(step_mm);
            is_bridged &= absence > 0;
        }
        let (fruit, middle_mm) = (self.shifts_mm.len(), median(&mut self.shifts_mm)?);
        self.shifts_mm.retain(|shift_mm| (shift_mm - middle_mm).abs() <= AGREEMENT_MM);
        let count = self.shifts_mm.len();
        let length_mm = if count == 0 { middle_mm } else { self.shifts_mm.iter().sum::<f64>() / count as f64 };
        Some(Shift { length_mm, fruit, is_bridged })
    }

    /// How far the belt is behind the furthest that it has been. Rocking does not count.
    fn backed_mm(&self) -> f64 {
        Some(self.furthest_mm - self.odometer.position_mm()).filter(|&mm| mm > AGREEMENT_MM).unwrap_or(0.0)
    }

    fn is_new_fruit(&self, sighting: &Sighting, shift_mm: f64) -> bool {
        let (picture, along_mm) = (&self.picture, sighting.centre_mm.x);
        // A sliver on its way out belongs to a fruit that the last frame already showed.
        let is_leaving = sighting.cut_along && along_mm > picture.middle_mm() && sighting.visible < MIN_VISIBLE;
        let was_in_view = along_mm - shift_mm > picture.middle_mm() - picture.length_mm() / 2.0;
        // So does what a belt brings back by running backwards.
        let has_returned = self.backed_mm() > 0.0 && along_mm + self.backed_mm() > picture.middle_mm();
        let mut present = self.tracks.iter().filter(|track| track.gait != Gait::Stuck || track.matched.is_some());
        !(is_leaving && was_in_view || has_returned) && present.all(|track| track.distance(sighting, 0.0) >= SAME_PLACE)
    }
}
