use std::time::{Duration, Instant};

use glam::{Vec2, vec2};
use image::{Rgb, RgbImage};

use crate::config::Config;
use crate::daemon::{Look, Seen};
use crate::frame::{Rect, Size};
use crate::line::FruitId;
use crate::service::alarms::{Alarm, Scene};
use crate::service::picture::{self, Exposure::*};
use crate::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};

const SIZE: Size = Size::new(400, 280);
const RADIUS_PX: f32 = 45.0;
const LANES_PX: [f32; 2] = [75.0, 205.0];

/// A picture, and the fruit that is found in it.
type Shot = (RgbImage, Vec<Rect>);

fn blue() -> RgbImage {
    Backdrop::plain_belt().paint(SIZE, RADIUS_PX)
}

fn even(level: u8) -> RgbImage {
    RgbImage::from_fn(SIZE.width, SIZE.height, |x, y| Rgb([level.saturating_add(((x * 7 + y * 3) % 3) as u8); 3]))
}

fn empty(belt: RgbImage) -> Vec<Shot> {
    vec![(belt, Vec::new())]
}

/// Shots with a fruit in each lane, of any ripe colour, some with a calyx or a split.
fn fed(belt: &RgbImage, lighting: &Lighting, shots: usize) -> Vec<Shot> {
    let dice = &mut Dice::new(5, 0);
    let shot = |_| {
        let mut picture = belt.clone();
        let boxes = LANES_PX.map(|across| {
            let variety = Variety::random_ripe(dice);
            let fruit = Fruit::drawn(dice, variety);
            let fruit = if dice.chance(0.4) { fruit.with_calyx(dice) } else { fruit };
            let fruit = if dice.chance(0.2) { fruit.with_open_split(dice) } else { fruit };
            let pose = Pose::at(vec2(dice.between(140.0, 260.0), across), RADIUS_PX);
            fruit.draw(&mut Canvas::new(&mut picture), &pose, lighting);
            fruit.bounds(&pose)
        });
        (picture, boxes.into())
    };
    (0..shots).map(shot).collect()
}

fn altered(shots: &[Shot], alter: impl Fn(&RgbImage, u32, u32) -> [f32; 3]) -> Vec<Shot> {
    let alter = |old| RgbImage::from_fn(SIZE.width, SIZE.height, |x, y| Rgb(alter(old, x, y).map(|level| level as u8)));
    shots.iter().map(|(picture, boxes)| (alter(picture), boxes.clone())).collect()
}

fn exposed(shots: &[Shot], gain: f32) -> Vec<Shot> {
    altered(shots, |picture, x, y| picture[(x, y)].0.map(|level| f32::from(level) * gain))
}

fn smeared(shots: &[Shot], length_px: u32) -> Vec<Shot> {
    altered(shots, |picture, x, y| {
        let tap = |step, channel: usize| {
            f32::from(picture[((x + step + SIZE.width - length_px / 2) % SIZE.width, y)][channel])
        };
        [0, 1, 2].map(|channel| (0..length_px).map(|step| tap(step, channel)).sum::<f32>() / length_px as f32)
    })
}

fn unfound(shots: &[Shot]) -> Vec<Shot> {
    shots.iter().map(|(picture, _)| (picture.clone(), Vec::new())).collect()
}

struct Line {
    scene: Scene,
    config: Config,
    now: Instant,
    fruit: u64,
    is_standing: bool,
    took: Duration,
}

impl Line {
    fn new() -> Self {
        let mut config = Config::default();
        (config.camera.width, config.camera.height, config.belt.mm_per_px) = (SIZE.width, SIZE.height, 0.33);
        Self {
            scene: Scene::default(),
            config,
            now: Instant::now(),
            fruit: 0,
            is_standing: false,
            took: Duration::ZERO,
        }
    }

    /// Shows the shots round and round, five a second. Returns the alarms after each.
    fn shows(&mut self, shots: &[Shot], seconds: usize) -> Vec<Vec<Alarm>> {
        let show = |(picture, boxes): &Shot| {
            self.now += Duration::from_millis(200);
            self.fruit += if self.is_standing { 0 } else { boxes.len() as u64 };
            let seen = |(&rect, number)| Seen {
                fruit: FruitId(number),
                rect,
                class: Default::default(),
                view_score: None,
                score: None,
                grade: None,
            };
            let fruit: Vec<_> = boxes.iter().zip(self.fruit..).map(seen).collect();
            let (config, speed_mm_s) = (&self.config, self.config.belt.speed_mm_s);
            self.scene.look(
                &Look { frame: picture.into(), exposed_at: self.now, config, fruit: &fruit, speed_mm_s },
                self.took,
            );
            self.scene.alarms(&config.alarms).to_vec()
        };
        shots.iter().cycle().take(5 * seconds).map(show).collect()
    }

    fn after(&mut self, shots: &[Shot], seconds: usize) -> Vec<Alarm> {
        self.shows(shots, seconds).pop().unwrap()
    }

    #[track_caller]
    fn is_quiet(&mut self, shots: &[Shot], seconds: usize) {
        assert_eq!(self.shows(shots, seconds).concat().first(), None);
    }
}

#[test]
fn a_normal_line_raises_nothing_whether_empty_fed_or_standing() {
    for belt in [blue(), even(12), even(235)] {
        let (mut line, fed) = (Line::new(), fed(&belt, &Lighting::line(), 25));
        line.is_quiet(&empty(belt.clone()), 15);
        line.is_quiet(&fed, 20);
        line.is_standing = true;
        line.is_quiet(&fed[..1], 15);
        line.is_quiet(&empty(belt), 15);
    }
}

#[test]
fn lamps_to_one_side_are_neither_specks_nor_blur() {
    for seed in 0..4 {
        Line::new().is_quiet(&fed(&blue(), &Lighting::random(&mut Dice::new(seed, 0)), 30), 12);
    }
}

#[test]
fn a_belt_that_is_truly_black_or_white_is_told_by_its_fruit() {
    for belt in [even(0), even(255)] {
        let mut line = Line::new();
        line.is_quiet(&fed(&belt, &Lighting::line(), 5), 1);
        line.is_quiet(&empty(belt), 5);
    }
}

#[test]
fn a_black_or_white_picture_is_unusable_within_a_second_until_the_light_is_back() {
    for (level, exposure) in [(1, Dark), (254, BlownOut)] {
        let mut line = Line::new();
        assert_eq!(line.after(&empty(even(level)), 1), [Alarm::Unusable(exposure)]);
        assert_eq!(line.after(&empty(blue()), 1), []);
        line.config.alarms.exposure = false;
        line.is_quiet(&empty(even(level)), 2);
    }
}

#[test]
fn failing_lamps_and_too_much_light_show_on_the_fruit_or_the_belt() {
    let (mut line, good) = (Line::new(), fed(&blue(), &Lighting::line(), 10));
    let troubles =
        [(exposed(&good, 0.15), Dark), (exposed(&empty(blue()), 0.2), Dark), (exposed(&good, 3.5), BlownOut)];
    for (shots, exposure) in troubles {
        assert_eq!(line.after(&good, 3), []);
        assert_eq!(line.after(&shots, 3), [Alarm::PoorlyLit(exposure)]);
    }
}

#[test]
fn blur_is_raised_and_forgotten_once_the_line_has_stood_for_long() {
    let (mut line, sharp) = (Line::new(), fed(&blue(), &Lighting::line(), 8));
    line.is_quiet(&smeared(&sharp, 4), 3);
    let soft = smeared(&sharp, 16);
    assert!(matches!(line.after(&soft, 2)[..], [Alarm::Blurred { percent: 12..=20 }]));
    assert!(picture::focus(&(&soft[0].0).into()) < picture::focus(&(&sharp[0].0).into()));
    assert_eq!(line.after(&empty(blue()), 121), []);
}

#[test]
fn a_speck_on_the_lens_is_placed_and_a_mark_on_the_belt_is_none() {
    let spot = vec2(205.0, 80.0);
    let soiled = |picture: &RgbImage, x, y| {
        let shade = 1.0 - 0.55 * (-(vec2(x as f32, y as f32).distance(spot) / 9.0).powi(2)).exp();
        picture[(x, y)].0.map(|level| f32::from(level) * shade)
    };
    let (mut line, clean) = (Line::new(), fed(&blue(), &Lighting::line(), 40));
    line.is_quiet(&fed(&altered(&empty(blue()), soiled)[0].0, &Lighting::line(), 40), 8);
    let [Alarm::Speck { x, y }] = line.after(&altered(&clean, soiled), 16)[..] else { panic!("no speck") };
    assert!(Vec2::new(x as f32, y as f32).distance(spot) < 10.0, "{x}, {y}");
    assert_eq!(line.after(&clean, 6), []);
}

#[test]
fn fruit_that_goes_by_unfound_is_raised_and_an_empty_belts_rollers_are_not() {
    let (mut line, good) = (Line::new(), fed(&blue(), &Lighting::line(), 10));
    let rollers = |phase: u32| {
        altered(&empty(blue()), |belt, x, y| belt[(x, y)].0.map(|it| f32::from(it) * ((x + phase) % 60) as f32 / 35.0))
    };
    line.is_quiet(&[0, 23, 46].map(rollers).concat(), 15);
    line.is_quiet(&unfound(&good[..1]), 15);
    line.is_quiet(&unfound(&good), 9);
    assert_eq!(line.after(&unfound(&good), 3), [Alarm::NoFruit]);
    assert_eq!(line.after(&good, 1), []);
}

#[test]
fn verdicts_that_near_the_travel_time_are_raised_before_they_pass_it() {
    let (mut line, belt) = (Line::new(), empty(blue()));
    (line.config.lanes[0].nozzle_mm, line.took) = (100.0, Duration::from_millis(150));
    line.is_quiet(&belt, 5);
    line.took = Duration::from_millis(210);
    assert!(matches!(line.after(&belt, 4)[..], [Alarm::Slow { percent: 85..=95 }]));
}

#[test]
fn a_frame_with_more_fruit_than_is_followed_is_raised() {
    let crowd = vec![Rect::new(9.0, 9.0, 12.0, 12.0); crate::vision::MOST_FRUIT];
    assert!(Line::new().after(&[(blue(), crowd)], 1).contains(&Alarm::Crowded));
}
