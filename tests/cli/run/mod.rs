pub mod rig;

use std::time::{Duration, Instant};

use culler::config::{Config, Protocol};
use culler::daemon::Daemon;
use glam::Vec2;
use rustix::process::Signal;
use serialport::{SerialPort, TTYPort};

use rig::{Passing, Rig, SPEED_MM_S};

const ON_1: [u8; 4] = [0xA0, 1, 1, 0xA2];
const OFF_1: [u8; 4] = [0xA0, 1, 0, 0xA1];
const ON_4: [u8; 4] = [0xA0, 4, 1, 0xA5];
const OFF_4: [u8; 4] = [0xA0, 4, 0, 0xA4];
const CRACKED: Passing = Passing { crossing_s: 1.0, across_mm: 30.0, cracked: true };
/// 6 mm of belt, which a loaded machine can keep to. `--nocapture` shows the errors themselves.
const TOLERANCE_MS: f32 = 75.0;

#[track_caller]
fn on_time(heard: Instant, started: Instant, planned_s: f32) {
    let error_ms = ((heard - started).as_secs_f32() - planned_s) * 1000.0;
    eprintln!("{error_ms:+.1} ms from the plan");
    assert!(error_ms.abs() < TOLERANCE_MS);
}

#[test]
fn pulses_are_centred_on_cracked_fruit_in_each_direction_even_after_the_pipe_ends() {
    for (direction, forwards) in [("right", Vec2::X), ("left", Vec2::NEG_X), ("down", Vec2::Y), ("up", Vec2::NEG_Y)] {
        let rig = Rig::start(&[("right", direction)]);
        let sound = Passing { crossing_s: 1.6, cracked: false, ..CRACKED };
        let (started, camera) =
            rig.film(&[CRACKED, Passing { across_mm: 90.0, ..CRACKED }, sound], forwards, Duration::ZERO);
        drop(camera.join());
        for (on, off, nozzle_mm) in [(ON_1, OFF_1, 160.0), (ON_4, OFF_4, 200.0)] {
            on_time(rig.hears(on), started, 1.0 + nozzle_mm / SPEED_MM_S - 0.1);
            on_time(rig.hears(off), started, 1.0 + nozzle_mm / SPEED_MM_S + 0.1);
        }
        rig.hears_all_off();
        let ledger = &rig.ends()["ledger"];
        assert_eq!([&ledger["fruit"], &ledger["rejected"], &ledger["passed"]], [3, 2, 1]);
    }
}

#[test]
fn allows_for_late_frames_valve_lag_and_a_wrong_guess_of_the_speed() {
    let edits = [
        ("fps = 15", "fps = 15\nlatency_ms = 150"),
        ("lag_ms = 0", "lag_ms = 250"),
        ("\"fixed\"", "\"vision\""),
        ("= 80", "= 200"),
    ];
    let rig = Rig::start(&edits);
    let follower = Passing { crossing_s: 2.2, cracked: false, ..CRACKED };
    let (started, _camera) = rig.film(&[CRACKED, follower], Vec2::X, Duration::from_millis(150));
    on_time(rig.hears(ON_1), started, 3.0 - 0.1 - 0.25);
    on_time(rig.hears(OFF_1), started, 3.0 + 0.1 - 0.25);
}

#[test]
fn a_signal_in_mid_pulse_switches_everything_off() {
    for signal in [Signal::TERM, Signal::INT] {
        let rig = Rig::start(&[("pulse_ms = 200", "pulse_ms = 3000")]);
        let _camera = rig.film(&[CRACKED], Vec2::X, Duration::ZERO);
        let on_at = rig.hears(ON_1);
        rig.signal(signal);
        assert!(rig.hears(OFF_1) - on_at < Duration::from_secs(1));
        rig.hears(OFF_4);
        assert_eq!(rig.ends()["ledger"]["rejected"], 1);
    }
}

#[test]
fn a_reload_moves_a_pulse_on_its_way_and_a_bad_file_changes_nothing() {
    let rig = Rig::start(&[]);
    let (started, camera) = rig.film(&[CRACKED], Vec2::X, Duration::ZERO);
    rig.logs("state: sorting");
    rig.edit("nozzle_mm = 160", "nozzle_mm = 240");
    rig.signal(Signal::HUP);
    rig.logs("reloaded");
    rig.edit("= 240", "= 24,5");
    rig.signal(Signal::HUP);
    rig.logs("line.toml:19: 24,5 has a decimal comma");
    rig.edit("= 24,5", "= 150");
    rig.edit("[belt]", "[detector]\nmodel = 'absent.onnx'\n[belt]");
    rig.signal(Signal::HUP);
    rig.logs("absent.onnx");
    drop(camera.join());
    on_time(rig.hears(ON_1), started, 1.0 + 240.0 / SPEED_MM_S - 0.1);
}

#[test]
fn a_verdict_after_the_nozzle_is_a_fault_and_fires_nothing() {
    let rig = Rig::start(&[("lag_ms = 0", "lag_ms = 3500")]);
    let (_, camera) = rig.film(&[CRACKED], Vec2::X, Duration::ZERO);
    drop(camera.join());
    rig.logs("timing fault: the nozzle is too close");
    rig.hears_all_off();
    let status = rig.ends();
    assert_eq!((&status["state"], &status["ledger"]["missed_because"]["late"]), (&"fault".into(), &1.into()));
}

#[test]
fn over_the_limit_is_a_fault_but_a_pulse_that_is_in_time_fires() {
    let rig = Rig::start(&[("[belt]", "[budget]\nlimit_ms = 0.01\n[belt]")]);
    let _camera = rig.film(&[CRACKED], Vec2::X, Duration::ZERO);
    rig.logs("over budget.limit_ms");
    rig.logs("unhealthy");
    rig.hears(ON_1);
}

#[test]
fn a_silent_camera_is_a_fault_until_frames_come_again() {
    let rig = Rig::start(&[("[belt]", "[budget]\nwarn_ms = 60000\nlimit_ms = 60000\n[belt]")]);
    let _held_open = rig.film(&[], Vec2::X, Duration::ZERO).1.join();
    rig.logs("camera fault: no usable frame");
    let _camera = rig.film(&[], Vec2::X, Duration::ZERO);
    rig.logs("camera: back to normal");
}

#[test]
fn a_missing_camera_is_waited_for() {
    let rig = Rig::start(&[("\"cat\"", "\"./camera\"")]);
    rig.logs("camera fault: cannot start ./camera");
    std::os::unix::fs::symlink("/bin/cat", rig.folder.path().join("camera")).unwrap();
    let _camera = rig.film(&[], Vec2::X, Duration::ZERO);
    rig.logs("camera: back to normal");
}

#[test]
fn a_panic_in_a_thread_ends_the_daemon_with_everything_off() {
    let (mut master, slave) = TTYPort::pair().unwrap();
    let mut config = Config::default();
    (config.actuator.protocol, config.actuator.port) = (Protocol::Lcus, slave.name().map(Into::into));
    config.actuator.repeat_off_ms = 0.0;
    let error = Daemon::new(config).run(Box::new(|_| panic!("on purpose"))).err().unwrap();
    assert_eq!(error.to_string(), "the camera thread panicked");
    let mut heard = [[0; 4]; 2];
    std::io::Read::read_exact(&mut master, heard.as_flattened_mut()).unwrap();
    assert_eq!(heard, [OFF_1, OFF_1]);
}
