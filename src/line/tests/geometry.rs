//! Regions, sizes, and fruit that touches, straddles, rolls or crowds the classifier.

use super::*;
use crate::config::RoiConfig;

#[test]
fn a_region_of_interest_moves_neither_lanes_nor_nozzles() {
    for direction in [Direction::Left, Direction::Right, Direction::Up, Direction::Down] {
        let mut world = World::new(Vision, 300.0, 2, 60, 60.0);
        world.config.belt.direction = direction;
        world.config.roi = RoiConfig { left_px: 20, top_px: 10, right_px: Some(700), bottom_px: Some(500) };
        let records = world.sorts_within(2.0).records;
        let sizes_mm = |diameters: &mut dyn Iterator<Item = f64>| {
            let mut sizes_mm: Vec<_> = diameters.collect();
            sizes_mm.sort_by(f64::total_cmp);
            sizes_mm
        };
        let measured = sizes_mm(&mut records.iter().map(|record| record.diameter_mm));
        let truth = sizes_mm(&mut world.fruit.iter().map(|fruit| fruit.diameter_mm));
        assert!(measured.iter().zip(truth).all(|(measured, truth)| (measured - truth).abs() < 0.4), "{measured:?}");
    }
}

#[test]
fn sixteen_lanes_are_sorted() {
    let mut world = World::new(Vision, 400.0, 16, 800, 50.0);
    world.config.camera.height = 2880;
    world.sorts_within(2.0);
}

#[test]
fn fruit_that_touches_stays_apart_though_boxes_merge() {
    for seed in 0..20 {
        let mut world = World::new(Vision, 400.0, 1, 60, 150.0);
        for pair in world.fruit.chunks_mut(2) {
            pair[1].crossing_mm = pair[0].crossing_mm + pair[0].diameter_mm.midpoint(pair[1].diameter_mm);
        }
        (world.merge_rate, world.seed) = (0.2, seed);
        world.sorts_within(3.0);
    }
}

#[test]
fn fruit_on_the_border_of_two_lanes_gets_one_count_and_one_pulse() {
    let mut world = World::new(Vision, 400.0, 2, 60, 140.0);
    world.fruit.iter_mut().for_each(|fruit| fruit.across_mm = world::LANE_MM);
    let outputs: Vec<_> = world.sorts_within(2.0).shots.iter().map(|shot| shot.output).collect();
    assert!(outputs.contains(&1) && outputs.contains(&2));
}

#[test]
fn fruit_that_is_cut_by_the_side_or_lost_for_some_frames_is_one_fruit() {
    let mut world = World::new(Vision, 400.0, 1, 90, 50.0);
    world.fruit.iter_mut().for_each(|fruit| fruit.across_mm = 7.0);
    world.sorts_within(2.0);
    let mut world = World::new(Vision, 400.0, 4, 400, 50.0);
    world.miss_rate = 0.25;
    world.sorts_within(2.0);
}

#[test]
fn fruit_that_rolls_does_not_move_the_belt() {
    let mut world = World::new(Vision, 400.0, 4, 300, 90.0);
    // Each green one rolls back at a fifth of the belt's speed.
    world.slip_mm = Box::new(|fruit, time| match fruit.kind {
        Kind::Green => 0.2 * (400.0 * time - fruit.crossing_mm).clamp(-150.0, 150.0),
        _ => 0.0,
    });
    world.sorts_within(2.0);
}

#[test]
fn under_load_each_fruit_gets_its_share_of_views_all_along_the_picture() {
    let mut world = World::new(Vision, 400.0, 4, 400, 50.0);
    world.allowance = 4;
    let views: Vec<_> = world
        .sorts_within(2.0)
        .records
        .iter()
        .filter(|record| record.grade.is_some())
        .map(|record| record.views)
        .collect();
    assert!(views.iter().all(|&views| views >= 3), "{views:?}");
    let mut thirds = [0; 3];
    world.play(world.fruit.iter().copied(), |event| {
        if let Event::Viewed(along_mm) = event {
            thirds[usize::from(along_mm > -50.0) + usize::from(along_mm > 50.0)] += 1;
        }
    });
    let (all, frames) = (thirds.iter().sum::<u32>(), (400.0 * 12.5 + 320.0) / 400.0 * 30.0);
    assert!(f64::from(all) <= 4.0 * frames && thirds.iter().all(|&views| 5 * views > all), "{thirds:?}");

    (world.allowance, world.config.camera.fps) = (1, 10.0);
    world.sorts_within(2.0);
}
