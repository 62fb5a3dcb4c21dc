//! What the line does when its engine is wrong, or fails.

use std::fs::{self, File};
use std::io::Read;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serialport::{SerialPort, TTYPort};

use crate::rig::Rig;

const OFF: [u8; 4] = [0xA0, 1, 0, 0xA1];

struct Line {
    rig: Rig,
    board: TTYPort,
    _port: TTYPort,
    daemon: Child,
}

impl Line {
    fn start(quirks: &str) -> Self {
        let rig = Rig::new();
        rig.draw("belt/1.png", 640, 360, 1);
        rig.draw("belt/2.png", 640, 360, 2);
        let (board, port) = TTYPort::pair().unwrap();
        let config = format!(
            r#"
            camera = {{ source = "files", path = "belt", width = 640, height = 360, fps = 10, repeat = true }}
            belt = {{ speed = "fixed", speed_mm_s = 100, mm_per_px = 0.25 }}
            lane = [{{ from_mm = 0, to_mm = 90, nozzle_mm = 500, output = 1 }}]
            actuator = {{ protocol = "lcus", port = "{}" }}
            "#,
            port.name().unwrap()
        );
        fs::write(rig.path("config.toml"), config).unwrap();
        let mut command = rig.command(quirks, "run --json --config config.toml");
        command.env("STAND_IN_FAILS_AT", rig.path("fail"));
        command.stdout(File::create(rig.path("status")).unwrap()).stderr(File::create(rig.path("log")).unwrap());
        Self { daemon: command.spawn().unwrap(), rig, board, _port: port }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.rig.path("log")).unwrap()
    }

    #[track_caller]
    fn wait_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        while !done(self) {
            assert!(started.elapsed() < Duration::from_secs(120), "{}", self.log());
            sleep(Duration::from_millis(20));
        }
    }

    fn exit_status(&mut self) -> Option<i32> {
        self.wait_until(|line| line.daemon.try_wait().unwrap().is_some());
        self.daemon.wait().unwrap().code()
    }

    /// What the board has been sent since the last call.
    fn received(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.board.bytes_to_read().unwrap() as usize];
        self.board.read_exact(&mut bytes).unwrap();
        bytes
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_wrong_engine_holds_a_fault_and_fires_nothing() {
    let mut line = Line::start("zeros");
    line.wait_until(|line| line.log().contains("engine fault: the self-test failed"));
    sleep(Duration::from_secs(1));
    assert!(line.daemon.try_wait().unwrap().is_none() && !line.log().contains("state: sorting"), "{}", line.log());
    let received = line.received();
    assert!(!received.is_empty() && received.chunks(4).all(|command| command[2] == 0), "{received:02X?}");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_cuda_error_in_mid_run_switches_the_outputs_off_and_ends_the_daemon() {
    let mut line = Line::start("");
    line.wait_until(|line| line.log().contains("state: sorting"));
    line.received();
    fs::write(line.rig.path("fail"), "").unwrap();
    assert_eq!(line.exit_status(), Some(1));
    let (log, received) = (line.log(), line.received());
    assert!(log.contains("the GPU failed: CUDA_ERROR_ILLEGAL_ADDRESS") && log.contains("\"live\": 0,"), "{log}");
    assert_eq!(received.chunks(4).rfind(|command| command[1] == 1), Some(&OFF[..]));
    assert_eq!(line.rig.build("", ""), ["cached", "cached"], "the restart builds nothing");
}
