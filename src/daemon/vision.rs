//! The vision thread: detects, tracks, scores the views that are worth it, and times each frame.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::line::ToLine;
use super::newest::{Newest, Taken};
use super::{Look, POLL, Seen, Shared, Stages, Watcher, lock};
use crate::camera::Capture;
use crate::config::{Config, from_ms};
use crate::frame::Rect;
use crate::line::{Budget, Class, Motion, Overrun, Report, Sighting, Tracker, USUAL_FRUIT};
use crate::name;
use crate::vision::{Detection, Margins, Vision};

/// An overrun is reported until frames have kept within the budget for this long.
const OVERRUN_HOLD: Duration = Duration::from_secs(2);
/// The share of the time between frames that detector and classifier may take together.
const BUSY_SHARE: f64 = 0.8;

/// Opens the networks for sorting, and runs them on a frame like the camera's: a first run is slow.
pub fn open_warm(config: &Config) -> Result<Vision> {
    let mut vision = Vision::open(config)?;
    vision.require_judged_class()?;
    let classes: Vec<_> = classes_of(&vision).iter().map(|class| class.name).collect();
    config.check_rules(&classes, vision.grades())?;
    let capture = Capture::for_config(&config.camera);
    vision.load(&capture.frame())?;
    vision.detect_within(config.region(), &mut Vec::new())?;
    vision.grade(std::iter::repeat_n(typical_fruit(config), vision.models().batch + 1), &mut Vec::new())?;
    Ok(vision)
}

/// One whose name is too long for a rule to give has none.
fn classes_of(vision: &Vision) -> Vec<Class> {
    let class = |(index, text): (usize, &String)| Class {
        name: name::new(text).unwrap_or_default(),
        is_judged: vision.judges(index),
    };
    vision.classes().iter().enumerate().map(class).collect()
}

/// The box of a cherry tomato in the middle of the picture.
pub fn typical_fruit(config: &Config) -> Rect {
    let (picture, diameter_px) = (config.camera.size().bounds(), (30.0 / config.belt.mm_per_px) as f32);
    Rect::around(picture.centre(), glam::Vec2::splat(diameter_px)).intersection(picture)
}

/// New settings, and new networks if they need them.
pub(super) type Change = (Arc<Config>, Option<Box<Vision>>);

/// The time between the frames that are looked at.
#[derive(Default)]
struct Gaps {
    last_exposure: Option<Instant>,
    /// The camera has been at fault or reopened since then, which is reported as such.
    is_interrupted: bool,
    was_interrupted: bool,
}

impl Gaps {
    /// Zero after a start or an interruption, unless the camera is so slow that each gap counts as one.
    fn before(&mut self, exposed_at: Instant) -> Duration {
        let is_interrupted = std::mem::take(&mut self.is_interrupted);
        let Some(last) = self.last_exposure.replace(exposed_at) else { return Duration::ZERO };
        let was_interrupted = std::mem::replace(&mut self.was_interrupted, is_interrupted);
        if is_interrupted && !was_interrupted { Duration::ZERO } else { exposed_at - last }
    }
}

/// Shares out the classifier, so that frames keep up however much fruit there is.
#[derive(Default)]
struct Ration {
    /// What a view has lately taken.
    view_s: Option<f64>,
}

impl Ration {
    /// What the frame's time leaves. Where the detector takes most of that, the classifier gets as much again.
    fn views(&self, detect: Duration, fps: f64) -> usize {
        let spare_s = (BUSY_SHARE / fps - detect.as_secs_f64()).max(detect.as_secs_f64());
        self.view_s.map_or(usize::MAX, |view_s| (spare_s / view_s) as usize)
    }

    fn spend(&mut self, views: usize, took: Duration) {
        if views > 0 {
            let view_s = took.as_secs_f64() / views as f64;
            self.view_s = Some(self.view_s.map_or(view_s, |usual_s| 0.8 * usual_s + 0.2 * view_s));
        }
    }
}

pub(super) struct VisionThread {
    config: Arc<Config>,
    vision: Box<Vision>,
    line: SyncSender<ToLine>,
    tracker: Tracker,
    budget: Budget,
    detections: Vec<Detection>,
    sightings: Vec<Sighting>,
    classes: Vec<Class>,
    ration: Ration,
    margins: Vec<Margins>,
    seen: Vec<Seen>,
    watchers: Vec<Watcher>,
    gaps: Gaps,
    overrun_until: Instant,
}

/// The line thread ends early only when the daemon is stopping, so a failed send needs no answer.
fn reporter(line: &SyncSender<ToLine>) -> impl FnMut(Report) {
    move |report| drop(line.send(ToLine::Report(report)))
}

impl VisionThread {
    pub(super) fn new(
        config: Arc<Config>,
        vision: Box<Vision>,
        line: SyncSender<ToLine>,
        watchers: Vec<Watcher>,
    ) -> Self {
        let now = Instant::now();
        let mut tracker = Tracker::new(&config, Motion::steady(now, config.belt.speed_mm_s));
        tracker.set_grades(vision.grades());
        Self {
            tracker,
            classes: classes_of(&vision),
            ration: Ration::default(),
            budget: Budget::new(&config),
            config,
            vision,
            line,
            detections: Vec::with_capacity(USUAL_FRUIT),
            sightings: Vec::with_capacity(USUAL_FRUIT),
            margins: Vec::with_capacity(USUAL_FRUIT),
            seen: Vec::with_capacity(USUAL_FRUIT),
            watchers,
            gaps: Gaps::default(),
            overrun_until: now,
        }
    }

    pub(super) fn run(mut self, shared: &Shared, newest: &Newest, changes: &Receiver<Change>) -> Result<()> {
        let mut capture = Capture::for_config(&self.config.camera);
        while !shared.is_stopping() {
            shared.beats.vision.beat();
            let taken = newest.take(&mut capture, POLL);
            changes.try_iter().for_each(|change| self.apply(change));
            match taken {
                // One frame of the old size may follow a reload.
                Taken::Frame if capture.frame().size() != self.config.camera.size() => {}
                Taken::Frame => {
                    self.tracker.set_gauges(shared.line.gauges_at(capture.exposed_at));
                    let took = self.sort(&capture)?;
                    self.account(shared, capture.exposed_at, &took);
                    self.show(&capture);
                }
                Taken::Nothing => {
                    self.gaps.is_interrupted |= shared.is_concerned("camera");
                    self.coast(shared);
                }
                Taken::Ended => break,
            }
        }
        self.tracker.finish(reporter(&self.line));
        drop(self.line.send(ToLine::NoMoreFruit));
        Ok(())
    }

    fn apply(&mut self, (config, vision): Change) {
        self.tracker.configure(&config);
        drop(self.line.send(ToLine::Motion(self.tracker.motion())));
        self.budget = Budget::new(&config);
        self.config = config;
        if let Some(vision) = vision {
            self.tracker.set_grades(vision.grades());
            (self.classes, self.vision) = (classes_of(&vision), vision);
        }
    }

    /// A frame may still come that was exposed as long ago as the budget allows, but no longer.
    fn coast(&mut self, shared: &Shared) {
        let oldest = from_ms(self.config.budget.limit_ms + self.config.camera.latency_ms);
        if let Some(time) = Instant::now().checked_sub(oldest + Duration::from_secs_f64(1.0 / self.config.camera.fps)) {
            self.tracker.set_gauges(shared.line.gauges_at(time));
            self.tracker.coast(time, reporter(&self.line));
        }
    }

    fn sort(&mut self, capture: &Capture) -> Result<Stages<Duration>> {
        let Self { config, vision, tracker, classes, ration, detections, sightings, margins, line, .. } = self;
        let taken_at = Instant::now();
        vision.load(&capture.frame())?;
        vision.detect_within(config.region(), detections)?;
        let detected_at = Instant::now();

        let picture = tracker.picture();
        sightings.clear();
        sightings.extend(
            detections.iter().map(|found| picture.sighting(found.rect, classes[found.class], found.confidence)),
        );
        tracker.set_allowance(ration.views(detected_at - taken_at, config.camera.fps));
        tracker.observe(capture.exposed_at, sightings);
        drop(line.send(ToLine::Motion(tracker.motion())));
        let tracked_at = Instant::now();

        vision.grade(tracker.wanted().map(|index| detections[index].rect), margins)?;
        ration.spend(margins.len(), tracked_at.elapsed());
        tracker.add_margins(margins);
        self.seen.clear();
        self.seen.extend(tracker.in_view().map(|(index, Report { fruit, class, grade, score, .. })| {
            let view = tracker.wanted().position(|wanted| wanted == index);
            let view_score = view.map(|view| tracker.view_score(&margins[view], grade));
            Seen { fruit, rect: detections[index].rect, class: class.name, view_score, score, grade }
        }));
        tracker.reports(reporter(line));
        let judged_at = Instant::now();
        Ok(Stages {
            wait: taken_at - capture.exposed_at,
            detect: detected_at - taken_at,
            track: tracked_at - detected_at,
            classify: judged_at - tracked_at,
            total: judged_at - capture.exposed_at,
        })
    }

    fn show(&mut self, capture: &Capture) {
        let (frame, speed_mm_s) = (capture.frame(), self.tracker.motion().speed_mm_s);
        let look = Look { frame, exposed_at: capture.exposed_at, config: &self.config, fruit: &self.seen, speed_mm_s };
        self.watchers.iter_mut().for_each(|watcher| watcher(&look));
    }

    fn account(&mut self, shared: &Shared, exposed_at: Instant, took: &Stages<Duration>) {
        let gap = self.gaps.before(exposed_at);
        let speed_mm_s = self.tracker.motion().speed_mm_s;
        let overrun =
            self.budget.grade(took.total.as_secs_f64() * 1000.0, gap.as_secs_f64() * 1000.0, speed_mm_s.abs());
        let now = Instant::now();
        let mut seeing = lock(&shared.seeing);
        seeing.timing.record(took);
        seeing.speed_mm_s = speed_mm_s;
        seeing.contrary_direction = self.tracker.contrary_direction();
        seeing.is_unsure_of_direction = self.tracker.is_unsure_of_direction();
        seeing.slip = self.tracker.slip();
        match overrun {
            Some(overrun) if overrun.is_fault() => lock(&shared.frames).over_budget += 1,
            Some(_) => lock(&shared.frames).over_warning += 1,
            None => {}
        }
        let gravity = |overrun: Option<Overrun>| overrun.map(|overrun| overrun.is_fault());
        if gravity(overrun) >= gravity(seeing.overrun) || now >= self.overrun_until {
            (seeing.overrun, self.overrun_until) = (overrun, now + OVERRUN_HOLD);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_classifier_gets_what_a_frame_leaves_and_never_less_than_the_detector() {
        let (mut ration, ms) = (Ration::default(), Duration::from_millis);
        ration.spend(10, ms(30));
        ration.spend(0, ms(1));
        assert_eq!([ration.views(ms(6), 25.0), ration.views(ms(6), 10.0), ration.views(ms(50), 25.0)], [8, 24, 16]);
    }

    #[test]
    fn only_the_gap_of_a_start_or_a_lone_interruption_is_excused() {
        let (mut gaps, start) = (Gaps::default(), Instant::now());
        let frames = [(900, true), (1400, false), (6400, true), (6433, false), (7433, true), (8433, true)];
        let gaps_ms = frames.map(|(at_ms, is_interrupted)| {
            gaps.is_interrupted = is_interrupted;
            gaps.before(start + Duration::from_millis(at_ms)).as_millis()
        });
        assert_eq!(gaps_ms, [0, 500, 0, 33, 0, 1000]);
    }
}
