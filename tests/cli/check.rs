use std::fs;

use crate::support::{culler, finish};

/// So slow a line that even a loaded machine keeps up with it.
const EASY: [&str; 7] =
    ["check", "--set", "belt.speed_mm_s=5", "--set", "budget.limit_ms=60000", "--set", "budget.warn_ms=60000"];

#[test]
fn measures_the_shipped_configuration_without_camera_or_port() {
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/config.toml");
    let absent = ["camera.device=/nonexistent", "actuator.protocol=lcus", "actuator.port=/nonexistent"];
    let mut command = culler(EASY);
    command.args(["--json", "--config", shipped]).args(absent.iter().flat_map(|setting| ["--set", setting]));
    let findings = finish(&mut command).exits(0).json();
    assert_eq!(findings["ok"], true);
    assert_eq!(findings["travel_ms"], 99_985.0);
    assert!(findings["latency_ms"]["detect"]["p50"].as_f64().unwrap() > 0.0);
}

#[test]
fn refuses_a_nozzle_too_close_for_the_belt_speed() {
    let settings = ["--set", "belt.speed_mm_s=1000", "--set", "lane.nozzle_mm=60", "--set", "actuator.lag_ms=45"];
    finish(culler(EASY).args(settings)).exits(1).says("the nozzle is too close for the belt speed");
}

#[test]
fn the_cameras_latency_counts_against_the_budget() {
    let slow = ["--set", "camera.latency_ms=1100", "--set", "budget.warn_ms=500"];
    finish(culler(EASY).args(slow)).exits(0).says("over budget.warn_ms = 500");
    finish(culler(EASY).args(slow).args(["--set", "budget.limit_ms=1000"]))
        .exits(1)
        .says("over budget.limit_ms = 1000");
}

#[test]
fn a_bad_configuration_is_status_2_with_its_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("line.toml"), "[belt]\n\nspeed_mm_s = -4\n").unwrap();
    for command in ["check", "run", "demo"] {
        let message = "line.toml:3: belt.speed_mm_s must be a number from 1 to 10000, not -4";
        finish(culler([command, "--config", "line.toml"]).current_dir(&folder)).exits(2).says(message);
        finish(culler([command, "--config", "absent.toml"]).current_dir(&folder))
            .exits(2)
            .says("absent.toml: cannot read");
    }
}

#[test]
fn says_what_was_checked() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.toml"), "[belt").unwrap();
    fs::write(folder.path().join("line.toml"), "[belt]").unwrap();
    let first_line = |args: &[&str]| {
        let output = culler(EASY).args(args).current_dir(&folder).output().unwrap();
        String::from_utf8(output.stdout).unwrap().lines().next().unwrap().to_owned()
    };
    assert!(first_line(&[]).starts_with("No --config was given, so no file was read: the defaults"));
    assert!(first_line(&["--config", "line.toml"]).starts_with("The configuration in line.toml"));
}

#[test]
fn warns_of_motion_blur_and_of_too_few_views() {
    let check = |settings: &[&str]| {
        let line = ["belt.speed_mm_s=1000", "lane.nozzle_mm=50000", "belt.mm_per_px=10"];
        finish(culler(EASY).args(line.iter().chain(settings).flat_map(|setting| ["--set", setting]))).exits(0)
    };
    check(&[]).says("the exposure is not locked");
    check(&["camera.controls.exposure_time_absolute=40"]).says("fruit moves 4.0 mm").says("from 40 to 5");
    check(&["camera.fps=0.25"]).says("too few views: a fruit is seen 3.2 times");
    let sound = check(&["camera.controls.exposure_time_absolute=5"]);
    assert!(!sound.stderr.contains("blur") && !sound.stderr.contains("too few"), "{sound:#?}");
}

#[test]
fn refuses_a_pulse_shorter_than_the_boards_own_frames() {
    for protocol in ["actuator.protocol=lcus", "actuator.protocol=modbus"] {
        let board = [protocol, "actuator.port=/nonexistent", "actuator.baud=9600", "actuator.pulse_ms=3"];
        finish(culler(EASY).args(board.iter().flat_map(|setting| ["--set", setting]))).exits(1).says("pulse_ms");
    }
}
