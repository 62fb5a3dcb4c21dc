//! The encoder, the belt-running input, and blocks.

use super::*;

/// All of it is between the picture and the nozzle when the belt stops.
fn in_flight(speed: crate::config::SpeedSource) -> World {
    let mut world = World::new(speed, 400.0, 1, 7, 40.0);
    world.fruit.iter_mut().for_each(|fruit| fruit.crossing_mm += 1300.0);
    (world.belt, world.config.lanes[0].nozzle_mm) = (stopping_belt(65.0), 650.0);
    world
}

#[test]
fn an_encoder_keeps_fruit_in_flight_through_a_long_stop_whichever_way_it_counts() {
    for sign in [1.0, -1.0] {
        let mut world = in_flight(Encoder);
        (world.counted_mm, world.config.encoder.reverse) = (Box::new(move |_, mm| Some(sign * mm)), sign < 0.0);
        world.sorts_within(2.0);
    }
}

#[test]
fn so_does_a_belt_running_input() {
    for speed in [Fixed, Vision] {
        let mut world = in_flight(speed);
        world.belt = Box::new(|time| 400.0 * (time - (time - 5.2).clamp(0.0, 60.0)));
        world.is_running = Box::new(|time| Some(!(5.195..65.195).contains(&time)));
        world.sorts_within(4.0);
    }
}

#[test]
fn fruit_in_view_outranks_the_input_while_the_belt_runs_down_and_up() {
    let mut world = World::new(Vision, 400.0, 1, 60, 70.0);
    (world.belt, world.is_running) = (stopping_belt(15.0), Box::new(|time| Some(!(5.0..15.0).contains(&time))));
    world.sorts_within(6.0);
}

#[test]
fn an_input_that_fails_during_a_stop_fires_nothing() {
    let mut world = in_flight(Fixed);
    world.is_running = Box::new(|time| (time < 20.0).then_some(time < 5.25));
    let Outcome { ledger, shots, .. } = world.run();
    assert_eq!((shots.len(), ledger.missed_because.belt_unknown, ledger.passed), (0, 3, 4));
}

#[test]
fn fruit_that_a_belt_brings_back_is_counted_and_hit_once() {
    let mut world = World::new(Encoder, 400.0, 2, 80, 70.0);
    // It slows to a stop, backs up 250 mm, and comes forward again.
    let turn = |time: f64| (time - 3.0).clamp(0.0, 4.0) * std::f64::consts::TAU / 4.0;
    world.belt = Box::new(move |time| 400.0 * time - 215.0 * (turn(time) - turn(time).sin()));
    world.sorts_within(3.0);
}

#[test]
fn a_silent_encoder_is_gone_by_for_one_travel_time() {
    let mut world = World::new(Encoder, 400.0, 1, 60, 70.0);
    world.counted_mm = Box::new(|time, mm| (time < 4.0).then_some(mm));
    let Outcome { ledger, shots, .. } = world.aims_within(6.0);
    let last_s = shots.last().unwrap().time_s;
    assert!((5.5..6.2).contains(&last_s), "{last_s}");
    assert_eq!((ledger.fruit, ledger.rejected + ledger.missed_because.belt_unknown), (60, 20));
}

#[test]
fn a_board_that_starts_its_count_again_loses_only_the_fruit_on_its_way() {
    let mut world = World::new(Encoder, 400.0, 1, 60, 70.0);
    world.counted_mm = Box::new(|time, mm| match time {
        ..4.0 => Some(mm),
        ..4.2 => None,
        _ => Some(mm - 1680.0),
    });
    let ledger = world.aims_within(3.0).ledger;
    assert_eq!((ledger.fruit, ledger.rejected + ledger.missed_because.belt_unknown), (60, 20));
    assert!((1..=3).contains(&ledger.missed), "{ledger}");
}

#[test]
fn an_encoder_that_the_fruit_contradicts_is_a_fault_and_fires_at_no_other() {
    type Counted = fn(f64, f64) -> Option<f64>;
    let faults: [(Counted, &str); 4] = [
        (|_, mm| Some(mm.min(1600.0)), "the encoder stands"),
        (|_, mm| Some(mm - (mm - 1600.0).clamp(0.0, 200.0)), "too little"),
        (|_, mm| Some(0.8 * mm), "too little"),
        (|_, mm| Some(1.25 * mm), "too much"),
    ];
    for (counted_mm, cause) in faults {
        let mut world = World::new(Encoder, 400.0, 1, 60, 70.0);
        world.counted_mm = Box::new(counted_mm);
        let Outcome { ledger, slip, .. } = world.aims_within(3.0);
        assert!(slip.is_some_and(|slip| slip.to_string().contains(cause)), "{slip:?} for {cause}");
        assert!(ledger.fruit == 60 && ledger.missed > 0, "{ledger}");
    }
}

#[test]
fn late_stamps_are_not_held_against_the_encoder() {
    let mut world = World::new(Encoder, 400.0, 1, 60, 70.0);
    (world.stamp_error_s, world.latency_s) = (Box::new(|time: f64| (0.1 - time % 2.0).max(0.0)), 0.12);
    world.sorts_within(3.0);
}

#[test]
fn a_block_cancels_the_pulse_of_all_that_is_on_its_way() {
    let mut world = World::new(Fixed, 400.0, 1, 60, 70.0);
    world.blocked_s = 4.0..4.5;
    let Outcome { ledger, shots, .. } = world.aims_within(2.0);
    assert!(!shots.iter().any(|shot| (4.1..6.0).contains(&shot.time_s)), "{shots:?}");
    assert_eq!((ledger.rejected, ledger.missed_because.blocked, ledger.passed), (16, 4, 40));
}

#[test]
fn a_pulse_carries_the_count_at_its_start() {
    let config = World::new(Encoder, 400.0, 1, 0, 70.0).config;
    let start = Instant::now();
    let (mut line, mut pulses) = (Line::new(&config, Motion::steady(start, 400.0)), Vec::new());
    for step in 0..200 {
        let at = start + Duration::from_millis(10 * u64::from(step));
        line.read_encoder(EncoderReading { count: (64_000 + 20 * step) % 65_536, bits: 16, at });
        line.set_motion(line.gauges().encoder.unwrap());
        if step == 10 {
            line.report(cracked(1, at));
        }
        line.poll(at, |order| pulses.extend(if let Order::Fire(pulse) = order { pulse.start_count } else { None }));
    }
    // 100 mm to the picture's centre and 500 to the nozzle, less half a pulse, at 5 counts a millimetre.
    assert_eq!(pulses, [(64_000 + 5 * 594) % 65_536]);
}

#[test]
fn a_belt_running_input_that_is_stuck_off_is_a_fault_and_saves_up_no_pulses() {
    let mut world = World::new(Fixed, 400.0, 1, 120, 70.0);
    world.is_running = Box::new(|time| Some(!(2.0..12.0).contains(&time)));
    let Outcome { ledger, slip, shots, .. } = world.run();
    assert!(slip.is_some_and(|slip| slip.to_string().contains("belt_running_input")), "{slip:?}");
    assert!(!shots.is_empty() && shots.iter().all(|shot| world.target(shot).1 < 3.0), "{shots:?}");
    assert!(ledger.missed_because.belt_unknown >= 15 && ledger.rejected >= 10, "{ledger}");
}

#[test]
fn a_fixed_speed_that_the_fruit_contradicts_is_a_fault() {
    let mut world = World::new(Fixed, 320.0, 1, 30, 90.0);
    world.config.belt.speed_mm_s = 400.0;
    let slip = world.run().slip.unwrap().to_string();
    assert!(slip.contains("80% of belt.speed_mm_s"), "{slip}");
}

#[test]
fn fresh_fruit_is_sorted_soon_after_a_long_reverse() {
    let mut world = World::new(Encoder, 400.0, 1, 60, 70.0);
    world.fruit.iter_mut().for_each(|fruit| fruit.crossing_mm += 4000.0);
    // The wheel is spun 20 m back while the belt is empty.
    world.counted_mm = Box::new(|time, mm| Some(mm - 4000.0 * (time - 1.0).clamp(0.0, 5.0)));
    world.sorts_within(3.0);
}

#[test]
fn a_fault_that_only_fruit_could_clear_ends_on_an_empty_belt() {
    let mut config = World::new(Fixed, 400.0, 1, 0, 70.0).config;
    config.camera.fps = 10.0;
    for step_px in [-40.0, 60.0] {
        let start = Instant::now();
        let mut tracker = Tracker::new(&config, Motion::steady(start, 400.0));
        let mut is_at_fault = |frames: std::ops::Range<u32>, has_fruit: bool| {
            for frame in frames {
                let centre = glam::vec2(640.0 + step_px * (frame as f32 - 7.0), 90.0);
                let rect = crate::frame::Rect::around(centre, glam::Vec2::splat(100.0));
                let sighting = has_fruit.then(|| tracker.picture().sighting(rect, world::class(Kind::Sound), 0.9));
                tracker.observe(start + Duration::from_millis(100) * frame, sighting.as_slice());
            }
            tracker.contrary_direction().is_some() || tracker.slip().is_some()
        };
        assert_eq!(
            [is_at_fault(0..15, true), is_at_fault(15..1100, false), is_at_fault(1100..1300, false)],
            [true, true, false]
        );
    }
}
