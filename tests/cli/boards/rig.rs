//! The real daemon on an endless film of cracked fruit, and the programs that play its board.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use culler::config::Config;
use culler::control::Client;
use culler::frame::Size;
use culler::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};
use glam::Vec2;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::culler;

/// Every 1.5 s, two cracked fruit come side by side, in the lanes of outputs 1 and 2.
const CONFIG: &str = r#"
camera = { source = "files", path = "frames", repeat = true, width = 480, height = 480, fps = 10 }
belt = { mm_per_px = 0.25, speed = "fixed", speed_mm_s = 80 }
lane = [{ to_mm = 60, nozzle_mm = 160 }, { from_mm = 60, nozzle_mm = 160 }]
budget = { warn_ms = 60000, limit_ms = 60000 }
"#;
const FRAMES: u32 = 15;

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(Instant::now() < deadline, "never came: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub struct Sorter {
    daemon: Child,
    config: Config,
    _folder: tempfile::TempDir,
}

impl Sorter {
    /// `settings` are as for `--set`, with spaces between them.
    pub fn start(port: &Path, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (file, frames) = (folder.path().join("line.toml"), folder.path().join("frames"));
        fs::write(&file, CONFIG).unwrap();
        film(&frames);
        let port = format!("actuator.port={}", port.display());
        let settings: Vec<_> = settings.split_whitespace().map(String::from).chain([port]).collect();
        let mut command = culler(["run", "--config"]);
        command.arg(&file).args(settings.iter().flat_map(|setting| ["--set", setting]));
        let config = Config::load(Some(&file), &settings).unwrap();
        Self { daemon: command.spawn().unwrap(), config, _folder: folder }
    }

    pub fn client(&self) -> Client {
        wait_for("the daemon's socket", || Client::connect(&self.config).ok().flatten())
    }

    #[track_caller]
    pub fn reaches(&self, what: &str, is_reached: impl Fn(&Value) -> bool) -> Value {
        let client = self.client();
        wait_for(what, || Some(client.status().unwrap()).filter(&is_reached))
    }

    #[track_caller]
    pub fn reports(&self, cause: &str) {
        self.reaches(cause, |status| status["concerns"].to_string().contains(cause) && status["state"] != "sorting");
    }

    /// Waits until so many more fruit have had their pulse.
    #[track_caller]
    pub fn rejects(&self, more: u64) {
        let rejected = |status: &Value| status["ledger"]["rejected"].as_u64().unwrap();
        let before = rejected(&self.client().status().unwrap());
        self.reaches("rejects", |status| rejected(status) >= before + more);
    }

    /// Returns whether it ended well.
    pub fn end(&mut self, signal: Signal) -> bool {
        kill_process(Pid::from_child(&self.daemon), signal).unwrap();
        self.daemon.wait().unwrap().success()
    }
}

impl Drop for Sorter {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

fn film(folder: &Path) {
    fs::create_dir(folder).unwrap();
    let dice = &mut Dice::new(3, 0);
    let fruit = [120.0, 360.0].map(|y| (y, Fruit::drawn(dice, Variety::Red).with_open_split(dice)));
    let belt = Backdrop::plain_belt().paint(Size::new(480, 480), 50.0);
    for index in 0..FRAMES {
        let mut picture = belt.clone();
        for (y, fruit) in &fruit {
            for x in [-480.0, 0.0, 480.0].map(|x| x + 32.0 * index as f32) {
                fruit.draw(&mut Canvas::new(&mut picture), &Pose::at(Vec2::new(x, *y), 56.0), &Lighting::line());
            }
        }
        picture.save(folder.join(format!("{index:02}.bmp"))).unwrap();
    }
}

/// A line of a peer's output: what happened, when in µs, and to what value.
pub type Event = (String, i64, i64);

/// `uno.c` or `modbus_server.c`.
pub struct Peer {
    child: Child,
    lines: Arc<Mutex<Vec<String>>>,
}

/// A file that `.ci/checks/boards` has built.
pub fn built(name: &str) -> PathBuf {
    Path::new(&env::var_os("CULLER_PEERS").expect("run these tests with .ci/checks/boards")).join(name)
}

impl Peer {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, lines) = (BufReader::new(child.stdout.take().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let kept = lines.clone();
        thread::spawn(move || output.lines().map_while(Result::ok).for_each(|line| kept.lock().unwrap().push(line)));
        Self { child, lines }
    }

    pub fn port(&self) -> PathBuf {
        wait_for("the port", || self.lines.lock().unwrap().iter().find_map(|it| Some(it.strip_prefix("port ")?.into())))
    }

    pub fn set_inputs(&mut self, inputs: u8) {
        self.child.stdin.as_mut().unwrap().write_all(&[inputs]).unwrap();
    }

    pub fn events(&self) -> Vec<Event> {
        self.lines.lock().unwrap().iter().filter_map(|line| parse(line)).collect()
    }

    /// The time and the value of the latest event of this kind.
    pub fn last(&self, kind: &str) -> Option<(i64, i64)> {
        let lines = self.lines.lock().unwrap();
        lines.iter().rev().filter(|line| line.starts_with(kind)).find_map(|line| parse(line)).map(|it| (it.1, it.2))
    }
}

fn parse(line: &str) -> Option<Event> {
    let mut words = line.split(' ');
    Some((words.next()?.into(), words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
