mod boards;
mod exits;
mod geometry;
mod million;
mod mishaps;
mod world;

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::SpeedSource::{Encoder, Fixed, Vision};
use crate::config::{Action, Config, Direction};
use crate::frame::Rect;
use world::{Event, Kind, Outcome, Shot, World};

#[test]
fn sorts_four_lanes_in_each_direction() {
    for direction in [Direction::Left, Direction::Right, Direction::Up, Direction::Down] {
        for speed in [Fixed, Vision, Encoder] {
            let mut world = World::new(speed, 400.0, 4, 200, 60.0);
            (world.config.belt.direction, world.config.actuator.lag_ms) = (direction, 20.0);
            world.sorts_within(2.0);
        }
    }
}

#[test]
fn follows_fruit_that_moves_more_than_its_width_a_frame() {
    for speed in [Fixed, Vision, Encoder] {
        let mut world = World::new(speed, 1000.0, 4, 4000, 31.25);
        (world.miss_rate, world.drop_rate) = (0.03, 0.03);
        world.sorts_within(2.0);
    }
}

#[test]
fn a_slow_verdict_does_not_move_the_pulse() {
    let mut world = World::new(Fixed, 400.0, 1, 30, 80.0);
    world.latency_s = 0.9;
    world.sorts_within(1.0);
}

#[test]
fn a_verdict_that_comes_too_late_fires_nothing() {
    let mut world = World::new(Fixed, 400.0, 1, 30, 80.0);
    world.latency_s = 1.8;
    let outcome = world.run();
    assert!(outcome.shots.is_empty());
    assert_eq!((outcome.ledger.fruit, outcome.ledger.missed_because.late, outcome.ledger.passed), (30, 10, 20));
}

#[test]
fn a_nozzle_inside_the_picture_fires_on_the_views_so_far() {
    let mut world = World::new(Fixed, 400.0, 1, 30, 80.0);
    world.config.lanes[0].nozzle_mm = 60.0;
    world.sorts_within(1.0);
}

#[test]
fn finds_the_speed_from_a_poor_first_guess() {
    for (guess, pitch_mm) in [(100.0, 700.0), (250.0, 90.0), (1200.0, 90.0), (2000.0, 700.0)] {
        let mut world = World::new(Vision, 600.0, 1, 30, pitch_mm);
        world.config.belt.speed_mm_s = guess;
        world.sorts_within(3.0);
    }
}

#[test]
fn follows_a_ramp() {
    let mut world = World::new(Vision, 300.0, 2, 300, 70.0);
    world.belt = Box::new(|time| 300.0 * time + 20.0 * (time.powi(2) - (time - 12.0).max(0.0).powi(2)));
    world.sorts_within(4.0);
}

/// 400 mm/s, but for a stop from 5 s to `restart_s`, with half a second to brake and to start.
fn stopping_belt(restart_s: f64) -> Box<dyn Fn(f64) -> f64> {
    let lost = |since: f64| if since < 0.5 { since.max(0.0).powi(2) } else { since - 0.25 };
    Box::new(move |time| 400.0 * (time - lost(time - 5.0) + lost(time - restart_s)))
}

#[test]
fn a_belt_that_stops_with_fruit_in_view_keeps_its_pulses() {
    let mut world = World::new(Vision, 400.0, 1, 60, 70.0);
    world.belt = stopping_belt(65.0);
    world.sorts_within(12.0);
}

#[test]
fn finds_the_belt_again_after_a_jolt() {
    let mut world = World::new(Vision, 400.0, 1, 60, 170.0);
    world.belt = Box::new(|time| 400.0 * time.min(5.0) + 1500.0 * (time - 8.0).max(0.0));
    let shots = world.run().shots;
    let later: Vec<_> = shots.iter().filter(|shot| shot.belt_mm > 4000.0).map(|shot| world.target(shot)).collect();
    assert_eq!(later.len(), 13);
    assert!(later.iter().all(|(fruit, error_mm)| fruit.kind == Kind::Cracked && *error_mm < 3.0));
}

#[test]
fn pulses_are_given_up_when_a_standing_belt_goes_unseen() {
    let mut world = World::new(Vision, 400.0, 1, 28, 70.0);
    (world.belt, world.blind_after_s) = (stopping_belt(20.0), 8.0);
    let outcome = world.run();
    assert!(outcome.ledger.missed_because.belt_unknown >= 2, "{:?}", outcome.ledger);
    assert!(outcome.shots.iter().all(|shot| world.target(shot).0.kind == Kind::Cracked));
}

#[test]
fn fruit_that_was_seen_is_hit_after_the_camera_dies() {
    let mut world = World::new(Vision, 400.0, 1, 1, 70.0);
    world.blind_after_s = 0.9;
    world.sorts_within(4.0);
}

#[test]
fn late_stamps_neither_split_a_fruit_nor_move_its_pulse() {
    for speed in [Fixed, Vision, Encoder] {
        let mut world = World::new(speed, 400.0, 1, 60, 130.0);
        // Every two seconds a stall of 100 ms, after which the frames come in a burst.
        world.stamp_error_s = Box::new(|time| (0.1 - time % 2.0).max(0.0));
        world.latency_s = 0.12;
        world.sorts_within(3.0);
    }
}

#[test]
fn a_late_stamp_does_not_take_evenly_spaced_fruit_for_its_neighbour() {
    for (speed, lanes) in [(Vision, 1), (Vision, 4), (Encoder, 4), (Fixed, 4)] {
        for stall_s in [0.01, 0.02, 0.03, 0.045, 0.06, 0.08, 0.1] {
            let mut world = World::new(speed, 1000.0, lanes, 200 * lanes, 31.25);
            (world.config.camera.fps, world.latency_s) = (60.0, 0.12);
            // Every second a stall, after which the frames come in a burst.
            world.stamp_error_s = Box::new(move |time| (stall_s - (time + 0.001) % 1.0).max(0.0));
            world.sorts_within(3.0);
        }
    }
}

#[test]
fn a_stain_is_not_taken_for_a_standing_belt() {
    let mut world = World::new(Vision, 400.0, 1, 12, 900.0);
    world.stain = Some(Rect::new(500.0, 400.0, 560.0, 460.0));
    let outcome = world.run();
    assert_eq!(outcome.shots.len(), 4);
    assert!(outcome.shots.iter().all(|shot| world.target(shot).1 < 4.0), "{:?}", outcome.shots);
}

#[test]
fn green_fruit_can_be_rejected_and_fruit_in_no_lane_is_missed() {
    let mut world = World::new(Fixed, 400.0, 2, 42, 80.0);
    world.config.sorting.green = Action::Reject;
    world.config.lanes.pop();
    let ledger = world.run().ledger;
    assert_eq!((ledger.cracked, ledger.green, ledger.rejected, ledger.missed_because.no_lane), (14, 4, 9, 9));
}

#[test]
fn fruit_seen_only_as_a_sliver_is_unjudged() {
    let mut world = World::new(Fixed, 400.0, 1, 2, 80.0);
    world.fruit.iter_mut().for_each(|fruit| fruit.across_mm = 0.5);
    let ledger = world.run().ledger;
    assert_eq!((ledger.fruit, ledger.unjudged, ledger.passed), (2, 2, 0));
    world.config.sorting.unjudged = Action::Pass;
    assert_eq!(world.run().ledger.passed, 2);
}

fn cracked(id: u64, start: Instant) -> Report {
    Report {
        fruit: FruitId(id),
        crossing_mm: 100.0 * id as f64,
        placed_at: Some(start),
        crossed_at: start,
        across_mm: 20.0,
        diameter_mm: 25.0,
        class: world::class(Kind::Cracked),
        grade: "cracked".try_into().ok(),
        score: Some(1.0),
        views: 1,
        is_last: true,
    }
}

#[test]
fn a_pulse_is_centred_and_a_failed_one_is_counted() {
    let mut config = Config::default();
    config.actuator.lag_ms = 10.0;
    let start = Instant::now();
    let mut line = Line::new(&config, Motion::steady(start, 400.0));
    (1..=2).for_each(|id| line.report(cracked(id, start)));
    let due = line.poll(start, |order| panic!("{order:?}")).unwrap();
    let start_at = due + config.actuator.notice();
    assert!((start_at - start).abs_diff(Duration::from_millis(1475)) < Duration::from_micros(1));
    let mut pulses = Vec::new();
    line.poll(due, |order| pulses.push(order));
    let [Order::Fire(pulse)] = pulses[..] else { panic!("{pulses:?}") };
    assert!((pulse.end_at - start_at).abs_diff(Duration::from_millis(30)) < Duration::from_micros(1));
    line.confirm(pulse.fruit, Err(Miss::Actuator), due);
    line.stop(due, |_| {});
    let because = line.ledger().missed_because;
    assert_eq!((line.ledger().missed, because.actuator, because.stopped), (2, 1, 1));
}

#[test]
fn the_budget_grades_a_frame() {
    let budget = Budget::new(&Config::default());
    assert_eq!(budget.grade(499.0, 33.0, 400.0), None);
    assert!(matches!(budget.grade(501.0, 33.0, 400.0), Some(Overrun::Warning { .. })));
    assert!(matches!(budget.grade(1001.0, 33.0, 400.0), Some(Overrun::Limit { .. })));
    assert_eq!(budget.grade(240.0, 33.0, 2000.0), Some(Overrun::Travel { took_ms: 240.0, travel_ms: 235.0 }));
    assert!(matches!(budget.grade(200.0, 200.0, 2000.0), Some(Overrun::Unseen { .. })));
    assert_eq!(budget.grade(100.0, 33.0, 0.0), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_steady_belt_is_sorted(
        speed in prop_oneof![Just(Fixed), Just(Vision), Just(Encoder)],
        speed_mm_s in 100.0..1100.0,
        lanes in 1..=4_usize,
        pitch_mm in 27.0..400.0,
        seed in any::<u64>(),
    ) {
        let mut world = World::new(speed, speed_mm_s, lanes, 60, pitch_mm);
        (world.miss_rate, world.drop_rate, world.seed) = (0.05, 0.05, seed);
        world.sorts_within(4.0);
    }
}
