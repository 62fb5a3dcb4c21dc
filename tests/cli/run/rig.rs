//! A line outside the daemon: it pipes frames in, and listens on a pty.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::process::{Child, Stdio};
use std::sync::MutexGuard;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use culler::frame::Size;
use culler::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};
use glam::Vec2;
use rustix::process::{Pid, Signal, kill_process};
use serialport::{SerialPort, TTYPort};

use crate::support::{culler, real_time};

const PATIENCE: Duration = Duration::from_secs(60);
const SIDE_PX: u32 = 480;
const MM_PER_PX: f32 = 0.25;
const FPS: f32 = 15.0;
pub const SPEED_MM_S: f32 = 80.0;

/// A picture 120 mm square, with two lanes.
const CONFIG: &str = r#"
[camera]
source = "pipe"
command = ["cat", "frames"]
format = "rgb24"
width = 480
height = 480
fps = 15

[belt]
direction = "right"
mm_per_px = 0.25
speed = "fixed"
speed_mm_s = 80

[[lane]]
from_mm = 0
to_mm = 60
nozzle_mm = 160
output = 1

[[lane]]
from_mm = 60
to_mm = 120
nozzle_mm = 200
output = 4

[actuator]
protocol = "lcus"
port = "port"
lag_ms = 0
pulse_ms = 200
repeat_off_ms = 0
"#;

/// A fruit whose centre passes the picture's centre `crossing_s` after the first frame.
#[derive(Clone, Copy)]
pub struct Passing {
    pub crossing_s: f32,
    pub across_mm: f32,
    pub cracked: bool,
}

pub struct Rig {
    daemon: Child,
    pub folder: tempfile::TempDir,
    log: Receiver<String>,
    wire: Receiver<(Instant, [u8; 4])>,
    _slave: TTYPort,
    _alone: MutexGuard<'static, ()>,
}

impl Rig {
    /// Starts the daemon on the configuration with these replacements, and sees it switch everything off.
    pub fn start(edits: &[(&str, &str)]) -> Self {
        let alone = real_time();
        let folder = tempfile::tempdir().unwrap();
        let (mut master, slave) = TTYPort::pair().unwrap();
        std::os::unix::fs::symlink(slave.name().unwrap(), folder.path().join("port")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, folder.path().join("frames"), 0o600.into()).unwrap();
        let config = folder.path().join("line.toml");
        fs::write(&config, edits.iter().fold(CONFIG.to_owned(), |text, (old, new)| text.replace(old, new))).unwrap();
        let mut daemon = culler(["run", "--json", "--config"])
            .arg(config)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let ((to_log, log), (to_wire, wire)) = (channel(), channel());
        let lines = BufReader::new(daemon.stderr.take().unwrap()).lines();
        thread::spawn(move || {
            lines.map(Result::unwrap).inspect(|line| eprintln!("{line}")).try_for_each(|line| to_log.send(line))
        });
        thread::spawn(move || {
            let mut frame = [0; 4];
            loop {
                match master.read_exact(&mut frame) {
                    Ok(()) => drop(to_wire.send((Instant::now(), frame))),
                    Err(error) if error.kind() == ErrorKind::TimedOut => {}
                    Err(_) => return,
                }
            }
        });
        let rig = Self { daemon, folder, log, wire, _slave: slave, _alone: alone };
        rig.hears_all_off();
        rig
    }

    pub fn edit(&self, old: &str, new: &str) {
        let config = self.folder.path().join("line.toml");
        fs::write(&config, fs::read_to_string(&config).unwrap().replace(old, new)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.daemon), signal).unwrap();
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        while !self.log.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{text:?} was not logged")).contains(text) {}
    }

    /// The next command on the wire must be this one. Returns when it came.
    #[track_caller]
    pub fn hears(&self, bytes: [u8; 4]) -> Instant {
        let (at, heard) = self.wire.recv_timeout(PATIENCE).expect("a command");
        assert_eq!(heard, bytes);
        at
    }

    #[track_caller]
    pub fn hears_all_off(&self) {
        self.hears([0xA0, 1, 0, 0xA1]);
        self.hears([0xA0, 4, 0, 0xA4]);
    }

    /// Films the fruit until it has all left the picture. Returns when the first frame was exposed, and a
    /// thread that ends with the pipe, still open.
    pub fn film(&self, passing: &[Passing], forwards: Vec2, latency: Duration) -> (Instant, JoinHandle<File>) {
        let dice = &mut Dice::new(3, 0);
        let fruit = |passing: &Passing| {
            let sound = Fruit::drawn(dice, Variety::Red);
            (*passing, if passing.cracked { sound.with_open_split(dice) } else { sound })
        };
        let fruit: Vec<_> = passing.iter().map(fruit).collect();
        let belt = Backdrop::plain_belt().paint(Size::new(SIDE_PX, SIDE_PX), 50.0);
        let frame = |index: u32| {
            let (mut picture, time_s) = (belt.clone(), index as f32 / FPS);
            for (passing, fruit) in &fruit {
                let along_px = (time_s - passing.crossing_s) * SPEED_MM_S / MM_PER_PX;
                let centre = forwards.abs() * SIDE_PX as f32 / 2.0
                    + forwards * along_px
                    + forwards.perp().abs() * passing.across_mm / MM_PER_PX;
                fruit.draw(&mut Canvas::new(&mut picture), &Pose::at(centre, 56.0), &Lighting::line());
            }
            // A sensor never gives the same frame twice.
            picture[(0, 0)].0[0] ^= index as u8 % 8;
            (Duration::from_secs_f32(time_s), picture)
        };
        let last_s = passing.iter().map(|passing| passing.crossing_s + 1.0).fold(0.5, f32::max);
        let frames: Vec<_> = (0..(last_s * FPS) as u32).map(frame).collect();
        let mut pipe = File::options().write(true).open(self.folder.path().join("frames")).unwrap();
        let started = Instant::now();
        let thread = thread::spawn(move || {
            for (time, picture) in frames {
                let due = started + time + latency;
                thread::sleep(due.saturating_duration_since(Instant::now()));
                if due.elapsed() < Duration::from_millis(10) && pipe.write_all(&picture).is_err() {
                    break;
                }
            }
            pipe
        });
        (started, thread)
    }

    /// Waits for a clean exit with nothing more on the wire, and returns the final status.
    #[track_caller]
    pub fn ends(mut self) -> serde_json::Value {
        let status = serde_json::from_reader(self.daemon.stdout.take().unwrap()).unwrap();
        assert!(self.daemon.wait().unwrap().success());
        assert_eq!(self.wire.recv_timeout(Duration::from_millis(50)).ok(), None);
        status
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Ok(None) = self.daemon.try_wait() {
            self.signal(Signal::TERM);
            let _ = self.daemon.wait();
        }
    }
}
