//! The guided sweep, with this test as the belt, the valve and the technician.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use culler::config::Config;
use culler::frame::Size;
use culler::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};
use glam::Vec2;

use super::{Bench, OFF, ON};
use crate::support::real_time;

const CONFIG: &str = r#"
[camera]
source = "pipe"
command = ["cat", "frames"]
format = "rgb24"
width = 320
height = 128
fps = 30

[belt]
mm_per_px = 0.5
speed = "fixed"

[[lane]]
nozzle_mm = 190  # by tape

[actuator]
protocol = "lcus"
port = "port"
repeat_off_ms = 0
"#;
const TRUE_NOZZLE_MM: f32 = 180.0;
const TRUE_LAG_S: f32 = 0.05;
const SPEEDS_MM_S: [f32; 2] = [400.0, 200.0];
const REACH_MM: f32 = 11.0;

/// When the fruit was laid, and the belt's speed.
type Laid = (Instant, f32);

fn along_mm((laid_at, speed_mm_s): Laid, at: Instant) -> f32 {
    (at - laid_at).as_secs_f32() * speed_mm_s - 100.0
}

fn film(mut pipe: File, laid: &Mutex<Option<Laid>>) {
    let (belt, fruit) =
        (Backdrop::plain_belt().paint(Size::new(320, 128), 50.0), Fruit::drawn(&mut Dice::new(3, 0), Variety::Red));
    for index in 0_u32.. {
        let (mut picture, due) = (belt.clone(), Instant::now() + Duration::from_millis(33));
        if let Some(laid) = *laid.lock().unwrap() {
            let centre = Vec2::new(160.0 + 2.0 * along_mm(laid, due), 64.0);
            fruit.draw(&mut Canvas::new(&mut picture), &Pose::at(centre, 28.0), &Lighting::line());
        }
        picture[(0, 0)].0[0] = index as u8;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if due.elapsed() < Duration::from_millis(5) && pipe.write_all(&picture).is_err() {
            return;
        }
    }
}

#[test]
fn finds_a_nozzles_distance_and_lag_from_hits_and_misses() {
    let _alone = real_time();
    let mut bench = Bench::new(CONFIG);
    let fifo = bench.folder.path().join("frames");
    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
    let mut calibrate =
        bench.command(&["calibrate", "nozzle"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut keyboard, screen) = (calibrate.stdin.take().unwrap(), BufReader::new(calibrate.stderr.take().unwrap()));
    let (file, laid) = (bench.folder.path().join("line.toml"), Arc::new(Mutex::new(None)));
    let on_belt = laid.clone();
    thread::spawn(move || film(File::options().write(true).open(fifo).unwrap(), &on_belt));
    let (to_ear, blasts) = std::sync::mpsc::channel();
    let mut wire = std::mem::replace(&mut bench.wire, bench._port.try_clone_native().unwrap());
    thread::spawn(move || {
        let (mut frame, mut on_at) = ([0; 4], None);
        while std::io::Read::read_exact(&mut wire, &mut frame).is_ok() {
            match frame {
                ON => on_at = Some(Instant::now()),
                OFF => drop(on_at.take().map(|on_at| to_ear.send(on_at + on_at.elapsed() / 2))),
                other => panic!("{other:?}"),
            }
        }
    });

    let (mut speeds_mm_s, mut speed_mm_s, mut fruit) = (SPEEDS_MM_S.into_iter(), 0.0, 0);
    for line in screen.lines().map(Result::unwrap).inspect(|line| eprintln!("{line}")) {
        if line.contains("press Enter") {
            speed_mm_s = speeds_mm_s.next().unwrap();
            writeln!(keyboard).unwrap();
        } else if line.contains("Lay ") {
            fruit += 1;
            assert!(fruit < 100);
            *laid.lock().unwrap() = Some((Instant::now(), speed_mm_s));
        } else if line.contains("blown off") {
            let laid = laid.lock().unwrap().unwrap();
            let command_at = blasts.iter().find(|&at| at > laid.0).unwrap();
            let error_mm = along_mm(laid, command_at) + TRUE_LAG_S * speed_mm_s - TRUE_NOZZLE_MM;
            writeln!(keyboard, "{}", if error_mm.abs() < REACH_MM { "y" } else { "N" }).unwrap();
        }
    }
    assert!(calibrate.wait().unwrap().success());
    assert!(bench.text().contains("  # by tape"));
    let nozzle = Config::load(Some(&file), &[]).unwrap().nozzles().next().unwrap();
    for speed_mm_s in SPEEDS_MM_S {
        let error_mm =
            nozzle.nozzle_mm as f32 - TRUE_NOZZLE_MM + speed_mm_s * (TRUE_LAG_S - nozzle.lag_ms as f32 / 1000.0);
        assert!(error_mm.abs() < 5.0, "{nozzle:?} is {error_mm} mm out at {speed_mm_s} mm/s");
    }
}
