//! Jams, wrong settings, reloads and slow cameras.

use super::*;
use crate::sim::draw::Dice;

const DIRECTIONS: [Direction; 4] = [Direction::Left, Direction::Right, Direction::Up, Direction::Down];

#[test]
fn a_jammed_fruit_is_neither_counted_nor_fired_at() {
    for speed in [Fixed, Vision] {
        for speed_mm_s in [100.0, 400.0, 600.0, 1000.0] {
            for left_px in [20.0, 600.0, 1130.0] {
                let mut world = World::new(speed, speed_mm_s, 2, 28, 100.0);
                (world.stain, world.miss_rate) = (Some(Rect::new(left_px, 500.0, left_px + 100.0, 600.0)), 0.03);
                world.sorts_within(4.0);
            }
        }
    }
}

#[test]
fn fruit_on_a_belt_that_has_yet_to_start_is_counted_once_and_hit() {
    for seed in 0..60 {
        let mut world = World::new(Vision, 400.0, 1, 12, [45.0, 70.0, 130.0][seed as usize % 3]);
        let run = |since: f64| if since < 0.5 { since.max(0.0).powi(2) } else { since - 0.25 };
        world.belt = Box::new(move |time| 400.0 + 400.0 * run(time - 10.0));
        (world.miss_rate, world.seed) = (0.07, seed);
        world.sorts_within(12.0);
    }
}

#[test]
fn a_still_picture_sends_nothing_down_the_belt() {
    for fps in [5.0, 15.0, 30.0] {
        let mut world = World::new(Vision, 400.0, 1, 0, 70.0);
        (world.stain, world.miss_rate) = (Some(Rect::new(550.0, 50.0, 650.0, 150.0)), 0.07);
        world.config.camera.fps = fps;
        world.sorts_within(0.0);
    }
}

#[test]
fn a_belt_that_stops_keeps_fruit_that_is_missed_now_and_then() {
    let mut world = World::new(Vision, 400.0, 1, 60, 70.0);
    (world.belt, world.miss_rate) = (stopping_belt(25.0), 0.07);
    world.sorts_within(12.0);
}

#[test]
fn a_wrong_direction_is_named_and_fires_nothing() {
    for (truth, set) in DIRECTIONS.into_iter().flat_map(|truth| DIRECTIONS.map(|set| (truth, set))) {
        for (speed, speed_mm_s, pitch_mm) in [(Vision, 400.0, 130.0), (Vision, 60.0, 70.0), (Fixed, 800.0, 400.0)] {
            let mut world = World::new(speed, speed_mm_s, 1, 8, pitch_mm);
            (world.true_direction, world.config.belt.direction) = (Some(truth), set);
            let outcome = world.run();
            let wanted = if truth == set { (None, 8, 3) } else { (Some(truth), 0, 0) };
            let found = (outcome.contrary, outcome.ledger.fruit, outcome.shots.len());
            assert_eq!(found, wanted, "{truth:?} as {set:?} at {speed_mm_s}");
        }
    }
}

#[test]
fn sorting_resumes_when_the_direction_or_the_belt_is_put_right() {
    let mut reloaded = World::new(Vision, 400.0, 1, 30, 130.0);
    let mut wrong = reloaded.config.clone();
    wrong.belt.direction = Direction::Left;
    (reloaded.true_direction, reloaded.until_reload) = (Some(Direction::Right), Some((2.0, wrong)));
    let mut reversed = World::new(Vision, 400.0, 1, 30, 130.0);
    reversed.belt = Box::new(|time| 400.0 * (time - 1.0).abs());
    for world in [reloaded, reversed] {
        let Outcome { shots, contrary, .. } = world.run();
        let hit = |shot: &&Shot| matches!(world.target(shot), (fruit, ..4.0) if fruit.kind == Kind::Cracked);
        assert!(contrary.is_some() && shots.len() >= 8, "{contrary:?} {shots:?}");
        assert_eq!(shots.iter().filter(hit).count(), shots.len(), "{shots:?}");
    }
}

#[test]
fn evenly_spaced_fruit_is_never_taken_to_run_backwards() {
    for fps in [4.0, 10.0, 30.0] {
        for pitch_mm in [27.0, 33.3, 36.0, 60.0, 100.0, 110.0, 160.0, 250.0, 270.0, 400.0] {
            let mut world = World::new(Vision, 1000.0, 1, 600, pitch_mm);
            (world.config.camera.fps, world.miss_rate, world.drop_rate) = (fps, 0.05, 0.05);
            assert_eq!(world.run().contrary, None, "{fps} fps, {pitch_mm} mm");
        }
    }
}

#[test]
fn a_reload_keeps_the_measured_motion_and_rescales_it() {
    // The first is with fruit in view, and the second with all of it between the picture and the nozzle.
    for (count, reload_s) in [(12, 2.1), (1, 2.8)] {
        for mm_per_px in [0.25, 0.2, 0.35] {
            let mut world = World::new(Vision, 200.0, 1, count, 75.0);
            world.config.belt.speed_mm_s = 401.0;
            let mut first = world.config.clone();
            (first.belt.speed_mm_s, first.belt.mm_per_px) = (400.0, mm_per_px);
            world.until_reload = Some((reload_s, first));
            world.sorts_within(4.0);
        }
    }
}

#[test]
fn a_slow_camera_sorts_in_time_wherever_the_budget_allows_it() {
    for (fps, pitch_mm) in [(4.0, 215.0), (4.0, 250.0), (5.0, 330.0), (8.0, 170.0)] {
        let mut world = World::new(Fixed, 1000.0, 1, 60, pitch_mm);
        (world.config.camera.fps, world.config.lanes[0].nozzle_mm) = (fps, 120.0);
        let grade = |config: &Config| Budget::new(config).grade(40.0, 1000.0 / fps, 1000.0);
        let Some(Overrun::Sparse { wanted_nozzle_mm, .. }) = grade(&world.config) else { panic!("{fps} fps passed") };
        world.config.lanes[0].nozzle_mm = wanted_nozzle_mm + 1.0;
        assert_eq!(grade(&world.config), None);
        world.sorts_within(4.0);
    }
}

#[test]
fn a_wrong_direction_fires_nothing_at_scattered_fruit_that_fills_the_picture() {
    for seed in 0..200 {
        let dice = &mut Dice::new(seed, 2);
        let (speed_mm_s, lanes) = (dice.between(100.0, 1000.0).into(), dice.count(1, 4));
        let mut world =
            World::new(*dice.pick(&[Vision, Fixed]), speed_mm_s, lanes, 40, dice.between(40.0, 200.0).into());
        world.fruit.iter_mut().for_each(|fruit| fruit.crossing_mm += f64::from(dice.about(12.0)) - 450.0);
        (world.true_direction, world.miss_rate, world.seed) =
            (Some(*dice.pick(&[Direction::Left, Direction::Down])), 0.05, seed);
        world.config.camera.fps = *dice.pick(&[15.0, 30.0, 60.0]);
        let Outcome { shots, contrary, .. } = world.run();
        assert_eq!((contrary, shots.len()), (world.true_direction, 0), "seed {seed}");
    }
}

/// The fourth fruit, which is cracked, stops at this place in the picture for two seconds.
fn jam(world: &mut World, along_mm: f64) {
    let (jammed_mm, speed_mm_s) = (world.fruit[3].crossing_mm, world.config.belt.speed_mm_s);
    let since_s = (jammed_mm + along_mm) / speed_mm_s;
    world.slip_mm =
        Box::new(
            move |fruit, time| {
                if fruit.crossing_mm == jammed_mm { speed_mm_s * (time - since_s).clamp(0.0, 2.0) } else { 0.0 }
            },
        );
}

#[test]
fn a_fruit_that_jams_after_moving_is_counted_once_and_hit_when_it_comes_free() {
    for speed in [Fixed, Vision, Encoder] {
        for speed_mm_s in [100.0, 400.0, 700.0, 1000.0] {
            for along_mm in [-70.0, -3.0, 50.0] {
                let mut world = World::new(speed, speed_mm_s, 4, 150, 70.0);
                // Nothing runs into it.
                let lane_mm = world.fruit[3].across_mm;
                world.fruit.retain(|fruit| fruit.across_mm != lane_mm || fruit.crossing_mm < 360.0);
                jam(&mut world, along_mm);
                world.miss_rate = 0.03;
                println!("{speed:?} at {speed_mm_s} mm/s, {along_mm} mm along");
                world.sorts_within(4.0);
            }
        }
    }
}

#[test]
fn a_lone_jam_that_passed_for_a_standing_belt_sends_no_pulse_astray() {
    for speed_mm_s in [200.0, 400.0, 1000.0] {
        let mut world = World::new(Vision, speed_mm_s, 4, 60, 320.0);
        world.fruit[2].kind = Kind::Cracked;
        world.fruit[3].crossing_mm += 150.0;
        world.fruit[4..].iter_mut().for_each(|fruit| fruit.crossing_mm += 500.0);
        let lane_mm = world.fruit[3].across_mm;
        world.fruit.retain(|fruit| fruit.across_mm != lane_mm || fruit.crossing_mm < 700.0);
        jam(&mut world, 0.0);
        let ledger = world.aims_within(6.0).ledger;
        assert_eq!(ledger.fruit, world.fruit.len() as u64, "{speed_mm_s}: {ledger}");
        assert!((1..=2).contains(&ledger.missed_because.belt_unknown), "{speed_mm_s}: {ledger}");
    }
}
