//! Jams, wrong settings, reloads and slow cameras.

use super::*;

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
        let Outcome { mut shots, contrary, .. } = world.run();
        // The reversed belt starts with a picture full of evenly spaced fruit, which fits either way at first.
        shots.retain(|shot| shot.belt_mm > 1000.0);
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
