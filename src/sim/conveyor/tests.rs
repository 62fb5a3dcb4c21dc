//! Real pixels and networks on a simulated clock, so that the machine's load plays no part.

use std::time::{Duration, Instant};

use image::RgbImage;

use super::belt::Belt;
use super::{Bins, Plan, crop};
use crate::actuator::Valves;
use crate::actuator::emulator::Blast;
use crate::config::{Config, LaneConfig};
use crate::frame::Frame;
use crate::line::{Class, Line, Motion, Order, Tracker};
use crate::sim::draw::Dice;
use crate::vision::Vision;

/// From exposure to verdict.
const LATENCY: Duration = Duration::from_millis(30);

#[test]
#[ignore = "needs ONNX Runtime, to take under a minute"]
fn on_vision_speed_alone_rejects_are_hit_through_ramps_and_stops() {
    let lane = |output: u8| {
        let to_mm = 45.0 * f64::from(output);
        LaneConfig { from_mm: to_mm - 45.0, to_mm, output, ..Default::default() }
    };
    let config = Config { lanes: (1..=4).map(lane).collect(), ..Config::default() };
    let plan = Plan { count: 1400, rate: Some(12.0), ramps: true, stops: true, ..Plan::default() };
    let drive = plan.drive(config.belt.speed_mm_s);
    let mut belt = Belt::new(&config, &crop::drawn(40, &mut Dice::new(1, 0)), &plan, drive).unwrap();
    let (mut vision, started) = (Vision::open(&config).unwrap(), Instant::now());
    let motion = Motion::steady(started, config.belt.speed_mm_s);
    let (mut tracker, mut line, mut valves) =
        (Tracker::new(&config, motion), Line::new(&config, motion), Valves::new(&config));
    tracker.set_allowance(8);
    let mut picture = RgbImage::new(config.camera.width, config.camera.height);
    let (mut bins, mut found, mut margins, mut due) = (Bins::default(), Vec::new(), Vec::new(), None);
    let mut poll = |line: &mut Line, belt: &mut Belt, now: Instant| {
        let mut orders = Vec::new();
        let due = line.poll(now, |order| orders.push(order));
        for order in orders {
            match order {
                Order::Counted(record) => bins.take_record(belt, started, record),
                Order::Fire(pulse) => {
                    let outcome = valves.admit(&pulse, now);
                    line.confirm(pulse.fruit, outcome, now);
                    let blast = outcome.map(|air| Blast { output: air.output, from: air.from, until: air.until });
                    blast.into_iter().for_each(|blast| bins.take_blast(belt, started, blast));
                }
            }
        }
        due
    };
    for time_s in (0..).map(|frame| f64::from(frame) / config.camera.fps) {
        let exposed_at = started + Duration::from_secs_f64(time_s);
        if !belt.run_to(time_s) && line.is_empty() {
            break;
        }
        while let Some(wake) = due.filter(|&wake| wake < exposed_at + LATENCY) {
            due = poll(&mut line, &mut belt, wake);
        }
        belt.draw(time_s, &mut picture);
        vision.load(&Frame::from(&picture)).unwrap();
        vision.detect(&mut found).unwrap();
        let class =
            |index: usize| Class { name: vision.classes()[index].parse().unwrap(), is_judged: vision.judges(index) };
        let sightings = found.iter().map(|it| tracker.picture().sighting(it.rect, class(it.class), it.confidence));
        tracker.observe(exposed_at, &sightings.collect::<Vec<_>>());
        vision.grade(tracker.wanted().map(|index| found[index].rect), &mut margins).unwrap();
        tracker.add_margins(&margins);
        line.set_motion(tracker.motion());
        tracker.reports(|report| line.report(report));
        due = poll(&mut line, &mut belt, exposed_at + LATENCY);
    }
    bins.settle(&mut belt, f64::INFINITY);
    println!("{}; {bins:?}", line.ledger());
    assert_eq!((bins.counted_once, bins.phantoms, bins.others_hit), (plan.count, 0, 0));
    assert!(bins.bound >= 300 && bins.bound_and_hit * 1000 >= bins.bound * 995);
}
