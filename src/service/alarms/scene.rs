//! The alarms that frames raise. It runs on the vision thread, so it samples, and never allocates.

use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use glam::Vec3;

use super::specks::Specks;
use super::strangers::Strangers;
use super::{Alarm, Latch, MEMORY};
use crate::config::AlarmsConfig;
use crate::daemon::Look;
use crate::frame::{Frame, Rect};
use crate::line::{Budget, FruitId};
use crate::service::picture::{self, Exposure, colour, lattice};
use crate::vision::MOST_FRUIT;

const PERIOD: Duration = Duration::from_millis(200);
const FRUIT_A_SAMPLE: usize = 8;
/// In a fruit's brightest channel.
const DARK_FRUIT: f32 = 45.0;
const CLIPPED: f32 = 253.0;

pub(super) type Alarms = ArrayVec<Alarm, 6>;

#[derive(Default)]
pub(super) struct Scene {
    sampled_at: Option<Instant>,
    /// The newest fruit in any frame, and when it came.
    newest: Option<(FruitId, Instant)>,
    /// The belt's brightness when well-lit fruit was last on it. It tells a black belt from a dark picture.
    usual_belt: Option<f32>,
    black: Latch<4>,
    white: Latch<4>,
    dim: Latch<10>,
    crowded: Latch<2>,
    slow: Latch<15>,
    slow_percent: f32,
    fruit: FruitVotes,
    specks: Specks,
    strangers: Strangers,
}

/// Each fruit votes once, so that an odd one on a standing belt raises nothing.
#[derive(Default)]
struct FruitVotes {
    last_voter: Option<FruitId>,
    dark: Latch<8>,
    blown_out: Latch<8>,
    blurred: Latch<8>,
    blur_percent: f32,
}

impl Scene {
    /// Takes a frame whose verdicts took this long, and tells whether it was sampled.
    pub(super) fn look(&mut self, look: &Look, took: Duration) -> bool {
        let now = look.exposed_at;
        if let Some(fruit) = look.fruit.iter().map(|seen| seen.fruit).max()
            && self.newest.is_none_or(|(newest, _)| fruit > newest)
        {
            self.newest = Some((fruit, now));
            self.strangers.found_fruit();
        }
        let since = self.sampled_at.map_or(PERIOD, |then| now - then);
        if since < PERIOD {
            return false;
        }
        self.sampled_at = Some(now);
        if self.newest.is_some_and(|(_, came_at)| now > came_at + MEMORY) {
            self.fruit = FruitVotes { last_voter: self.fruit.last_voter, ..FruitVotes::default() };
            self.specks.forget();
        }

        let belt = self.strangers.look(look, since.min(5 * PERIOD));
        let is_well_lit = self.look_at_fruit(look);
        self.usual_belt = belt.filter(|_| is_well_lit).or(self.usual_belt);
        let exposure = picture::exposure(&look.frame);
        let is_empty = look.fruit.is_empty();
        self.black.vote(is_empty && exposure == Some(Exposure::Dark) && self.usual_belt.is_none_or(|it| it > 12.0));
        self.white
            .vote(is_empty && exposure == Some(Exposure::BlownOut) && self.usual_belt.is_none_or(|it| it < 240.0));
        self.dim.vote(belt.zip(self.usual_belt).is_some_and(|(belt, usual)| usual > 24.0 && belt < usual / 3.0));
        self.crowded.vote(look.fruit.len() >= MOST_FRUIT);
        self.time(look, took);
        true
    }

    /// Tells whether a new fruit was seen well lit.
    fn look_at_fruit(&mut self, look: &Look) -> bool {
        let inside = Rect::around(look.config.region().centre(), look.config.region().extent() * 0.98);
        let whole = look.fruit.iter().filter(|seen| seen.rect.intersection(inside) == seen.rect);
        let (votes, mut is_well_lit) = (&mut self.fruit, false);
        let voted = votes.last_voter;
        for seen in whole.rev().take(FRUIT_A_SAMPLE) {
            let (skin, clipped_share) = skin(&look.frame, seen.rect);
            self.specks.look(look, seen, skin);
            if Some(seen.fruit) <= voted {
                continue;
            }
            votes.last_voter = votes.last_voter.max(Some(seen.fruit));
            let (is_dark, is_blown_out) = (skin.max_element() < DARK_FRUIT, clipped_share > 0.8);
            votes.dark.vote(is_dark);
            votes.blown_out.vote(is_blown_out);
            is_well_lit |= !is_dark && !is_blown_out;
            if let Some(percent) = picture::blur_percent(&look.frame, seen.rect) {
                votes.blurred.vote(percent > look.config.alarms.blur_percent);
                votes.blur_percent += (percent - votes.blur_percent) / 3.0;
            }
        }
        is_well_lit
    }

    fn time(&mut self, look: &Look, took: Duration) {
        let travel_ms = Budget::new(look.config).travel_ms(look.speed_mm_s.max(0.001));
        let percent = (100_000.0 * took.as_secs_f64() / look.config.budget.limit_ms.min(travel_ms)) as f32;
        // Beyond all of it, the timing fault has the word.
        self.slow.vote((look.config.alarms.latency_percent..100.0).contains(&percent));
        self.slow_percent += (percent.clamp(0.0, 100.0) - self.slow_percent) / 4.0;
    }

    pub(super) fn alarms(&self, config: &AlarmsConfig) -> Alarms {
        let exposure = [
            (self.black.is_on, Alarm::Unusable(Exposure::Dark)),
            (self.white.is_on, Alarm::Unusable(Exposure::BlownOut)),
            (self.dim.is_on || self.fruit.dark.is_on, Alarm::PoorlyLit(Exposure::Dark)),
            (self.fruit.blown_out.is_on, Alarm::PoorlyLit(Exposure::BlownOut)),
        ];
        let blurred = Alarm::Blurred { percent: self.fruit.blur_percent.round() as u32 };
        let slow = Alarm::Slow { percent: self.slow_percent.round() as u32 };
        let alarms = [
            exposure.into_iter().find(|(is_on, _)| config.exposure && *is_on).map(|(_, alarm)| alarm),
            (config.blur_percent > 0.0 && self.fruit.blurred.is_on).then_some(blurred),
            self.specks.alarm().filter(|_| config.speck),
            (config.no_fruit_s > 0.0 && self.strangers.is_alarming()).then_some(Alarm::NoFruit),
            self.crowded.is_on.then_some(Alarm::Crowded),
            (config.latency_percent > 0.0 && self.slow.is_on).then_some(slow),
        ];
        alarms.into_iter().flatten().collect()
    }
}

/// The colour of median brightness in the middle of a fruit, and the share of that middle that is clipped.
fn skin(frame: &Frame, fruit: Rect) -> (Vec3, f32) {
    let middle = lattice(Rect::around(fruit.centre(), fruit.extent() * 0.55), 7);
    let mut colours: ArrayVec<Vec3, 49> = middle.map(|at| colour(frame, at)).collect();
    colours.sort_unstable_by(|a, b| a.max_element().total_cmp(&b.max_element()));
    let clipped = colours.iter().filter(|colour| colour.max_element() >= CLIPPED).count();
    (colours[colours.len() / 2], clipped as f32 / colours.len() as f32)
}
