//! Stands in for systemd round the real binary: its folders, its socket and its commands.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serialport::{SerialPort, TTYPort};

use crate::support::{Finished, culler, finish};

pub const PATIENCE: Duration = Duration::from_secs(120);

/// The camera shows the file `frame`, with one byte of `grain` for a sensor's noise.
pub const CONFIG: &str = r#"
[camera]
source = "pipe"
command = ["sh", "-c", "while sleep 0.1; do { head -c 1 grain; cat frame; } | head -c 3072 || exit; done"]
format = "rgb24"
width = 32
height = 32
fps = 4

[belt]
speed = "fixed"
speed_mm_s = 1

[actuator]
protocol = "lcus"
port = "port"

[budget]
warn_ms = 60000
limit_ms = 60000

[detector]
input_px = 32
"#;

pub struct Unit {
    folder: tempfile::TempDir,
    daemon: Option<Child>,
    notices: UnixDatagram,
    board: (TTYPort, TTYPort),
}

impl Unit {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let notices = UnixDatagram::bind(folder.path().join("notify")).unwrap();
        notices.set_read_timeout(Some(PATIENCE)).unwrap();
        let unit = Self { folder, daemon: None, notices, board: TTYPort::pair().unwrap() };
        unit.link(&unit.board.1.name().unwrap(), "port");
        unit.link("/dev/urandom", "grain");
        unit.film(100);
        unit.save(CONFIG);
        unit
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn link(&self, target: &str, name: &str) {
        std::os::unix::fs::symlink(target, self.path("draft")).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    /// Makes the whole picture this bright.
    pub fn film(&self, level: u8) {
        fs::write(self.path("draft"), [level; 3072]).unwrap();
        fs::rename(self.path("draft"), self.path("frame")).unwrap();
    }

    pub fn save(&self, text: &str) {
        fs::write(self.path("line.toml"), text).unwrap();
    }

    /// As the unit would run it.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = culler(args);
        command.arg("--config").arg(self.path("line.toml")).args(["--set", "console.listen=127.0.0.1:0"]);
        command.env("STATE_DIRECTORY", self.path("state")).env("RUNTIME_DIRECTORY", self.path("run"));
        command.env("NOTIFY_SOCKET", self.path("notify")).env("WATCHDOG_USEC", "5000000");
        command
    }

    pub fn runs(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args))
    }

    pub fn start(&mut self, command: &mut Command) {
        self.daemon = Some(command.stdout(Stdio::null()).spawn().unwrap());
    }

    /// Starts the daemon, and waits until it tells this status.
    #[track_caller]
    pub fn starts(&mut self, status: &str) -> Vec<String> {
        self.start(self.command(&["run"]).stderr(fs::File::create(self.path("log")).unwrap()));
        self.hears(&format!("STATUS={status}"))
    }

    /// Waits for a notice that starts so, and returns it with all before it and in its message.
    #[track_caller]
    pub fn hears(&self, start: &str) -> Vec<String> {
        let (mut heard, mut message, deadline) = (Vec::<String>::new(), [0; 4096], Instant::now() + PATIENCE);
        while !heard.iter().any(|notice| notice.starts_with(start)) {
            let length = self.notices.recv(&mut message).ok().filter(|_| Instant::now() < deadline);
            let length = length.unwrap_or_else(|| panic!("no {start:?} in {heard:?}"));
            heard.extend(String::from_utf8_lossy(&message[..length]).lines().map(String::from));
            heard.dedup();
        }
        heard
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.daemon.as_ref().unwrap()), signal).unwrap();
    }

    /// Ends the daemon, forgets all that it said, and returns its exit status.
    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        let status = self.daemon.take().unwrap().wait().unwrap();
        self.forget_notices();
        self.wire();
        status.code()
    }

    pub fn forget_notices(&self) {
        self.notices.set_nonblocking(true).unwrap();
        while self.notices.recv(&mut [0]).is_ok() {}
        self.notices.set_nonblocking(false).unwrap();
    }

    /// What the board has been sent since the last look.
    pub fn wire(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        drop(self.board.0.read_to_end(&mut bytes));
        bytes
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            self.end(Signal::KILL);
        }
    }
}

#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}
