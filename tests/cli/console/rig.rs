//! A daemon on an empty belt, and a bare HTTP client that can send what no browser would.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use culler::frame::Size;
use culler::sim::draw::Backdrop;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::culler;

pub const PATIENCE: Duration = Duration::from_secs(120);

const CONFIG: &str = r#"# The north line.
[camera]
source = "files"
path = "film"
repeat = true
width = 320
height = 240
fps = 4

[belt]
speed = "fixed"
speed_mm_s = 20

[engine]
threads = 1

[classifier]
threshold = -0.15   # agreed with the packer

[console]
listen = "127.0.0.1:0"
"#;

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        sleep(Duration::from_millis(50));
    }
}

pub struct Line {
    pub folder: tempfile::TempDir,
    daemon: Option<Child>,
    /// Header lines for `get` and `post`.
    pub credentials: String,
}

impl Line {
    /// Its folder, with `more` at the end of the `[console]` section. Nothing runs yet.
    pub fn new(more: &str) -> Self {
        let line = Self { folder: tempfile::tempdir().unwrap(), daemon: None, credentials: String::new() };
        fs::write(line.path("north.toml"), format!("{CONFIG}{more}\n")).unwrap();
        fs::create_dir(line.path("film")).unwrap();
        let mut belt = Backdrop::plain_belt().paint(Size::new(320, 240), 50.0);
        for frame in 0..2 {
            belt[(0, 0)].0[0] = frame;
            belt.save(line.path(&format!("film/{frame}.png"))).unwrap();
        }
        line
    }

    /// Returns once the networks are in use.
    pub fn start(mut self) -> Self {
        self.stop();
        let log = File::create(self.path("log")).unwrap();
        self.daemon = Some(culler(["run", "--config"]).arg(self.path("north.toml")).stderr(log).spawn().unwrap());
        self.logs("is ready");
        self
    }

    pub fn stop(&mut self) {
        if self.daemon.is_some() {
            self.signal(Signal::TERM);
        }
        self.daemon.take().map(|mut daemon| daemon.wait());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.daemon.as_ref().unwrap()), signal).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, old: &str, new: &str) {
        assert!(self.read("north.toml").contains(old));
        fs::write(self.path("north.toml"), self.read("north.toml").replace(old, new)).unwrap();
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        eventually(text, || self.read("log").contains(text).then_some(()));
    }

    /// The last that it has logged.
    pub fn address(&self) -> SocketAddr {
        self.read("log").rsplit_once("console: http://").unwrap().1.split('/').next().unwrap().parse().unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// `headers` are whole lines. The host is the console's own, unless they name one.
    pub fn send(&self, method_and_path: &str, headers: &str, body: &str) -> Reply {
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address()) };
        let head = format!("{host}{headers}Connection: close\r\nContent-Length: {}\r\n", body.len());
        let (mut stream, mut bytes) = (self.connect(), Vec::new());
        // A refusal may close the connection before all of this has been read.
        drop(stream.write_all(format!("{method_and_path} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()));
        drop(stream.read_to_end(&mut bytes));
        let end = bytes.windows(4).position(|four| four == b"\r\n\r\n").expect("an answer");
        let head = String::from_utf8(bytes[..end].into()).unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body: bytes[end + 4..].into() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), &self.credentials, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        let headers = format!("{}X-Culler: 1\r\nContent-Type: application/json\r\n", self.credentials);
        self.send(&format!("POST {path}"), &headers, &body.to_string())
    }

    #[track_caller]
    pub fn shows(&self, key: &str, wanted: impl Fn(&Value) -> bool) {
        let status = || Some(self.get("/api/status")).filter(|reply| reply.status == 200).map(|reply| reply.json());
        eventually(key, || status().filter(|status| status.pointer(key).is_some_and(&wanted)));
    }

    pub fn metric(&self, name: &str) -> f64 {
        let text = eventually("metrics", || Some(self.get("/metrics")).filter(|reply| reply.status == 200)).text();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.stop();
        eprintln!("{}", fs::read_to_string(self.path("log")).unwrap_or_default());
    }
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "no {text:?} in {}", self.text());
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.is(200).body).unwrap()
    }
}
