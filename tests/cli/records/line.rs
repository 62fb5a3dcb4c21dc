//! A daemon that sorts a short film over and over, and fires nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use culler::config::Config;
use culler::control::Client;
use culler::frame::Size;
use culler::sim::draw::{Backdrop, Canvas, Dice, Fruit, Lighting, Pose, Variety};
use glam::Vec2;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Finished, culler, finish};

/// Four fruit a second: cracked in the first lane, and intact in the second.
const CONFIG: &str = r#"
camera = { source = "files", path = "film", repeat = true, width = 320, height = 224, fps = 8 }
belt = { direction = "right", mm_per_px = 0.25, speed = "fixed", speed_mm_s = 160 }
lane = [
    { from_mm = 0, to_mm = 28, nozzle_mm = 160, output = 1 },
    { from_mm = 28, to_mm = 56, nozzle_mm = 160, output = 2 },
]
actuator = { protocol = "none" }
detector = { input_px = 160 }
engine = { threads = 1 }
console = { listen = "127.0.0.1:0" }
"#;

#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub struct Line {
    pub folder: tempfile::TempDir,
    pub records: PathBuf,
}

impl Line {
    /// With its records at this path in its folder.
    pub fn new(records: impl AsRef<Path>) -> Self {
        let (folder, dice) = (tempfile::tempdir().unwrap(), &mut Dice::new(3, 0));
        let fruit = [Fruit::drawn(dice, Variety::Red).with_open_split(dice), Fruit::drawn(dice, Variety::Red)];
        fs::create_dir(folder.path().join("film")).unwrap();
        for frame in 0..4 {
            let mut picture = Backdrop::plain_belt().paint(Size::new(320, 224), 50.0);
            for nth in 0..6 {
                let centre = Vec2::new((frame * 80 + nth * 160) as f32 - 400.0, [70.0, 154.0][nth % 2]);
                fruit[nth % 2].draw(&mut Canvas::new(&mut picture), &Pose::at(centre, 56.0), &Lighting::line());
            }
            picture.save(folder.path().join(format!("film/{frame}.bmp"))).unwrap();
        }
        let records = folder.path().join(records);
        fs::write(folder.path().join("line.toml"), format!("{CONFIG}[records]\ndir = {records:?}\n")).unwrap();
        Self { folder, records }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("line.toml")
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = culler(args);
        command.arg("--config").arg(self.file()).current_dir(self.folder.path());
        command
    }

    pub fn ask(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args))
    }

    pub fn start(&self) -> Daemon {
        self.spawn(self.command(&["run", "--json"]))
    }

    pub fn spawn(&self, mut command: Command) -> Daemon {
        let log = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap();
        // Through a pipe, so that a limit on the daemon's files is none on its log.
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut from, mut to) = (child.stderr.take().unwrap(), log.reopen().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        Daemon { child, log }
    }

    pub fn client(&self) -> Option<Client> {
        Client::connect(&Config::load(Some(&self.file()), &[]).unwrap()).ok()?
    }

    #[track_caller]
    pub fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(what, || self.client()?.status().ok().filter(&holds))
    }

    /// Waits until so many more have been counted.
    #[track_caller]
    pub fn sorts(&self, fruit: u64) {
        let count = |status: &Value| status["ledger"]["fruit"].as_u64().unwrap();
        let before = count(&self.status_when("it answers", |_| true));
        self.status_when("it sorts", |status| count(status) >= before + fruit);
    }

    #[track_caller]
    pub fn is_concerned(&self, text: &str) {
        self.status_when(text, |status| records_concern(status).is_some_and(|cause| cause.contains(text)));
    }

    #[track_caller]
    pub fn recovers(&self) {
        self.status_when("it records again", |status| records_concern(status).is_none());
    }

    pub fn lots(&self) -> Vec<Value> {
        self.ask(&["lot", "list", "--json", "--last", "9999999"]).exits(0).json().as_array().unwrap().clone()
    }

    /// The lots must hold just what the daemon counted.
    #[track_caller]
    pub fn has_recorded(&self, ledgers: &[&Value]) {
        let lots = self.lots();
        for key in ["fruit", "passed", "rejected", "missed", "swept"] {
            let count = |counts: &Value| counts[key].as_u64().unwrap();
            assert_eq!(lots.iter().map(count).sum::<u64>(), ledgers.iter().copied().map(count).sum::<u64>(), "{key}");
        }
    }
}

fn records_concern(status: &Value) -> Option<&str> {
    status["concerns"].as_array()?.iter().find(|concern| concern["part"] == "records")?["cause"].as_str()
}

pub struct Daemon {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        until(text, || self.log().contains(text).then_some(()));
    }

    /// Returns its last ledger.
    #[track_caller]
    pub fn stop(mut self) -> Value {
        kill_process(self.pid(), Signal::TERM).unwrap();
        let status: Value = serde_json::from_reader(self.child.stdout.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success());
        status["ledger"].clone()
    }
}

/// It is killed, with SIGKILL.
impl Drop for Daemon {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
