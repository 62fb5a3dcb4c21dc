use std::io::Read;

use serialport::{SerialPort, TTYPort};

use super::*;
use crate::config::LaneConfig;
use crate::line::FruitId;

const ON_1: [u8; 4] = [0xA0, 1, 1, 0xA2];
const OFF_1: [u8; 4] = [0xA0, 1, 0, 0xA1];
const OFF_3: [u8; 4] = [0xA0, 3, 0, 0xA3];

/// An actuator with outputs 1 and 3, whose port is a link to a pty.
struct Rig {
    actuator: Actuator,
    board: Option<(TTYPort, TTYPort)>,
    start: Instant,
    folder: tempfile::TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let lanes = [1, 3].map(|output| LaneConfig { output, ..Default::default() }).into();
        let port = Some(folder.path().join("port"));
        let config = Config {
            lanes,
            actuator: ActuatorConfig { protocol: Protocol::Lcus, port, ..Default::default() },
            ..Default::default()
        };
        // Ahead of the real clock, however slowly the test runs.
        let start = Instant::now() + Duration::from_secs(3600);
        let mut rig = Self { actuator: Actuator::new(&config, start), board: None, start, folder };
        rig.plug_in();
        rig.poll(0);
        rig.hears(&[OFF_1, OFF_3]);
        rig
    }

    fn plug_in(&mut self) {
        let (mut master, slave) = TTYPort::pair().unwrap();
        master.set_timeout(Duration::from_secs(5)).unwrap();
        let link = self.folder.path().join("port");
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(slave.name().unwrap(), link).unwrap();
        self.board = Some((master, slave));
    }

    fn at(&self, ms: u64) -> Instant {
        self.start + Duration::from_millis(ms)
    }

    fn poll(&mut self, ms: u64) -> Instant {
        self.actuator.poll(self.at(ms))
    }

    fn fire(&mut self, output: u8, planned_ms: u64, now_ms: u64) -> Result<(), Miss> {
        let (start_by, end_at) = (self.at(planned_ms + 15), self.at(planned_ms + 30));
        let pulse = Pulse {
            fruit: FruitId(0),
            output,
            start_at: self.at(planned_ms),
            start_count: None,
            start_by,
            end_at,
            shortest: Duration::from_millis(15),
        };
        self.actuator.fire(&pulse, self.at(now_ms))
    }

    #[track_caller]
    fn hears(&mut self, frames: &[[u8; 4]]) {
        let mut heard = vec![[0; 4]; frames.len()];
        self.board.as_mut().unwrap().0.read_exact(heard.as_flattened_mut()).unwrap();
        assert_eq!(heard, frames);
    }
}

#[test]
fn overlapping_pulses_merge_and_end_on_time() {
    let mut rig = Rig::new();
    assert_eq!((rig.fire(1, 100, 100), rig.fire(1, 120, 120)), (Ok(()), Ok(())));
    assert_eq!(rig.poll(130), rig.at(150));
    assert!(!rig.actuator.is_idle());
    rig.poll(150);
    rig.hears(&[ON_1, OFF_1]);
    assert!(rig.actuator.is_idle());
}

#[test]
fn a_pulse_that_cannot_start_in_time_is_not_sent() {
    let mut rig = Rig::new();
    assert_eq!(rig.fire(3, 100, 116), Err(Miss::Late));
    // The first command holds the wire for 4.2 ms.
    assert_eq!((rig.fire(1, 200, 212), rig.fire(3, 200, 212)), (Ok(()), Err(Miss::Late)));
    rig.poll(230);
    rig.hears(&[ON_1, OFF_1]);
}

#[test]
fn a_panic_in_mid_pulse_switches_everything_off() {
    let mut rig = Rig::new();
    rig.fire(3, 100, 100).unwrap();
    let actuator = std::mem::replace(&mut rig.actuator, Actuator::new(&Config::default(), rig.start));
    let thread = std::thread::spawn(move || {
        let _held = actuator;
        panic!("on purpose");
    });
    assert!(thread.join().is_err());
    rig.hears(&[[0xA0, 3, 1, 0xA4], OFF_3, OFF_1]);
}

#[test]
fn a_port_that_vanishes_in_mid_pulse_comes_back_with_everything_off() {
    let mut rig = Rig::new();
    rig.fire(1, 100, 100).unwrap();
    rig.board = None;
    rig.poll(130);
    assert!(rig.actuator.fault().is_some());
    assert_eq!(rig.fire(1, 200, 200), Err(Miss::Actuator));
    rig.plug_in();
    rig.poll(500);
    assert!(rig.actuator.fault().is_none());
    rig.fire(1, 600, 600).unwrap();
    rig.hears(&[OFF_1, OFF_3, ON_1]);
}

#[test]
fn a_port_that_takes_nothing_more_is_a_fault_and_does_not_block() {
    let mut rig = Rig::new();
    let wedged = (1..1_000_000).map(|count| count * 50).any(|ms| {
        let _ = rig.fire(1, ms, ms);
        rig.poll(ms + 30);
        rig.actuator.fault().is_some()
    });
    assert!(wedged);
}
