//! The vision thread: detects, tracks, scores the views that are worth it, and times each frame.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::line::ToLine;
use super::newest::{Newest, Taken};
use super::{Look, POLL, Seen, Shared, Stages, Watcher, lock};
use crate::camera::Capture;
use crate::config::Config;
use crate::frame::Rect;
use crate::line::{Budget, Motion, Overrun, Report, Sighting, Tracker, USUAL_FRUIT};
use crate::name::Name;
use crate::vision::{Detection, Vision};

/// An overrun is reported until frames have kept within the budget for this long.
const OVERRUN_HOLD: Duration = Duration::from_secs(2);

/// Opens the networks for sorting, and runs them on a frame like the camera's: a first run is slow.
pub fn open_warm(config: &Config) -> Result<Vision> {
    let mut vision = Vision::open(config)?;
    vision.require_judged_class()?;
    let capture = Capture::for_config(&config.camera);
    vision.load(&capture.frame())?;
    vision.detect(&mut Vec::new())?;
    vision.score(std::iter::repeat_n(typical_fruit(config), vision.models().batch + 1), &mut Vec::new())?;
    Ok(vision)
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

pub(super) struct VisionThread {
    config: Arc<Config>,
    vision: Box<Vision>,
    line: SyncSender<ToLine>,
    tracker: Tracker,
    budget: Budget,
    detections: Vec<Detection>,
    sightings: Vec<Sighting>,
    scores: Vec<f32>,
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
        Self {
            tracker: Tracker::new(&config, Motion::steady(now, config.belt.speed_mm_s)),
            budget: Budget::new(&config),
            config,
            vision,
            line,
            detections: Vec::with_capacity(USUAL_FRUIT),
            sightings: Vec::with_capacity(USUAL_FRUIT),
            scores: Vec::with_capacity(USUAL_FRUIT),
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
                    let took = self.sort(&capture)?;
                    self.account(shared, capture.exposed_at, &took);
                    self.show(&capture);
                }
                Taken::Nothing => {
                    self.gaps.is_interrupted |= shared.is_concerned("camera");
                    self.coast();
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
            self.vision = vision;
        }
    }

    /// A frame may still come that was exposed as long ago as the budget allows, but no longer.
    fn coast(&mut self) {
        let oldest = Duration::from_secs_f64((self.config.budget.limit_ms + self.config.camera.latency_ms) / 1000.0);
        if let Some(time) = Instant::now().checked_sub(oldest + Duration::from_secs_f64(1.0 / self.config.camera.fps)) {
            self.tracker.coast(time, reporter(&self.line));
        }
    }

    fn sort(&mut self, capture: &Capture) -> Result<Stages<Duration>> {
        let Self { vision, tracker, detections, sightings, scores, line, .. } = self;
        let taken_at = Instant::now();
        vision.load(&capture.frame())?;
        vision.detect(detections)?;
        let detected_at = Instant::now();

        let (picture, red) = (tracker.picture(), vision.judged_class());
        sightings.clear();
        sightings.extend(
            detections.iter().map(|found| picture.sighting(found.rect, Some(found.class) == red, found.confidence)),
        );
        tracker.observe(capture.exposed_at, sightings);
        drop(line.send(ToLine::Motion(tracker.motion())));
        let tracked_at = Instant::now();

        vision.score(tracker.wanted().map(|index| detections[index].rect), scores)?;
        self.seen.clear();
        let name = |text: &str| Name::from(text).unwrap_or_default();
        self.seen.extend(tracker.in_view().map(|(index, report)| {
            Seen {
                fruit: report.fruit,
                rect: detections[index].rect,
                class: name(&vision.classes()[detections[index].class]),
                view_score: tracker.wanted().position(|wanted| wanted == index).map(|view| scores[view]),
                score: report.score,
                grade: report
                    .score
                    .map(|score| name(if score > self.config.classifier.threshold { "cracked" } else { "intact" })),
            }
        }));
        tracker.add_scores(scores);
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
        let overrun = self.budget.grade(took.total.as_secs_f64() * 1000.0, gap.as_secs_f64() * 1000.0, speed_mm_s);
        let now = Instant::now();
        let mut seeing = lock(&shared.seeing);
        seeing.timing.record(took);
        seeing.speed_mm_s = speed_mm_s;
        seeing.contrary_direction = self.tracker.contrary_direction();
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
