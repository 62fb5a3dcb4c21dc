//! Hours at a commercial rate: 4 lanes of 32 fruit a second, with ramps, stops and an imperfect detector.

use std::collections::BTreeSet;

use super::world::{Fruit, LANE_MM};
use super::*;
use crate::config::{Protocol, SpeedSource};
use crate::sim::conveyor::Drive;
use crate::sim::draw::Dice;

const LANES: usize = 4;
const SPEED_MM_S: f64 = 1000.0;
const PITCH_MM: f64 = SPEED_MM_S / 32.0;
const FIRST_MM: f64 = 300.0;
/// A fruit has had its count and its pulse once this many more have been counted.
const SETTLED: usize = 2000;

/// Cups at an even pitch, of which one in thirty is empty. A tenth of the fruit is cracked.
fn fruit(cup: usize) -> Option<Fruit> {
    let dice = &mut Dice::new(7, cup as u64);
    let fruit = Fruit {
        crossing_mm: FIRST_MM + cup as f64 * PITCH_MM / LANES as f64 + f64::from(dice.about(2.0)),
        across_mm: ((cup % LANES) as f64 + 0.5) * LANE_MM + f64::from(dice.about(3.0)),
        diameter_mm: dice.between(21.0, 27.0).into(),
        kind: dice.weighted(&[(Kind::Cracked, 1.0), (Kind::Green, 0.5), (Kind::Sound, 8.5)]),
    };
    (!dice.chance(1.0 / 30.0)).then_some(fruit)
}

fn cup(lane: usize, crossing_mm: f64) -> usize {
    ((crossing_mm - FIRST_MM) / PITCH_MM - lane as f64 / LANES as f64).round() as usize * LANES + lane
}

#[derive(Debug, Default)]
struct Score {
    counted_twice: u64,
    phantoms: u64,
    rejects: u64,
    hit: u64,
    others_fired_at: u64,
    worst_mm: f64,
}

/// Every half minute the belt slows to half, speeds up, and stops for two seconds, at up to 1 m/s².
fn sort(
    speed: SpeedSource,
    protocol: Protocol,
    count: usize,
    tolerance_mm: f64,
    mut on_count: impl FnMut(u64),
) -> Score {
    let mut world = World::new(speed, SPEED_MM_S, LANES, 0, PITCH_MM);
    let shares = [(12.0, 1.0), (2.0, 0.5), (2.0, 0.5), (1.0, 1.0), (9.0, 1.0), (1.0, 0.0), (2.0, 0.0), (1.0, 1.0)];
    let drive = Drive::new(SPEED_MM_S, &shares);
    world.belt = Box::new(move |time| drive.position_mm(time));
    (world.config.camera.fps, world.miss_rate, world.drop_rate, world.latency_s) = (60.0, 0.03, 0.03, 0.02);
    (world.config.actuator.pulse_ms, world.config.actuator.lag_ms, world.allowance) = (15.0, 8.0, 12);
    world.config.actuator.protocol = protocol;
    let nozzles: Vec<_> = world.config.nozzles().collect();
    let (mut score, mut counted, mut seen) = (Score::default(), 0, BTreeSet::new());
    let belt = (0..).filter_map(fruit).take(count);
    score.rejects = belt.clone().filter(|fruit| fruit.kind == Kind::Cracked).count() as u64;
    let Outcome { ledger, contrary, slip, .. } = world.play(belt, |event| match event {
        Event::Counted(record, crossing_mm) => {
            let cup = cup(record.lane.unwrap(), crossing_mm);
            score.phantoms += u64::from(fruit(cup).is_none());
            score.counted_twice += u64::from(!seen.insert(cup));
            if seen.len() > SETTLED {
                seen.pop_first();
            }
            counted += 1;
            on_count(counted);
        }
        Event::Shot(shot, open_s) => {
            let nozzle = nozzles[usize::from(shot.output) - 1];
            let crossing_mm = shot.belt_mm - nozzle.nozzle_mm;
            match fruit(cup(nozzle.lane, crossing_mm)).filter(|fruit| fruit.kind == Kind::Cracked) {
                Some(fruit) => {
                    let error_mm = (fruit.crossing_mm - crossing_mm).abs();
                    score.hit += u64::from(
                        error_mm <= tolerance_mm && open_s.start <= shot.time_s + 1e-4 && shot.time_s <= open_s.end,
                    );
                    score.worst_mm = score.worst_mm.max(error_mm);
                }
                None => score.others_fired_at += 1,
            }
        }
        Event::Viewed(..) => {}
    });
    println!("{speed:?}: {ledger}; {score:?}");
    assert_eq!((contrary, slip), (None, None));
    assert_eq!((ledger.fruit, score.counted_twice, score.phantoms, score.others_fired_at), (count as u64, 0, 0, 0));
    score
}

#[test]
fn on_the_fruits_own_motion_rejects_are_hit_through_ramps_and_stops() {
    let score = sort(Vision, Protocol::Lcus, 30_000, 6.0, |_| {});
    assert!(score.hit * 1000 >= score.rejects * 995, "{score:?}");
}

#[test]
fn by_an_encoder_they_are_hit_on_a_board_that_leaves_the_timing_to_the_host() {
    let score = sort(Encoder, Protocol::Lcus, 30_000, 3.0, |_| {});
    assert!(score.hit * 100 >= score.rejects * 99 && score.worst_mm < 6.0, "{score:?}");
}

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok()).unwrap()
}

#[test]
#[ignore = "needs a process of its own, to measure its memory, and a minute"]
fn a_million_fruit_are_sorted_by_the_encoder_in_flat_memory() {
    let mut memory_kib = Vec::with_capacity(10);
    let score = sort(Encoder, Protocol::Pulse, 1_000_000, 3.0, |counted| {
        if counted % 100_000 == 0 {
            memory_kib.push(resident_kib());
        }
    });
    println!("KiB after each 100,000: {memory_kib:?}");
    assert!(score.hit * 10_000 >= score.rejects * 9999, "{score:?}");
    assert!(memory_kib[9] <= memory_kib[0] + 64, "{memory_kib:?}");
}
