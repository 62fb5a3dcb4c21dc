//! `calibrate`, `doctor`, `fire`, `washdown` and `recipe`.

mod nozzle;

use std::fs;
use std::io::Read;
use std::process::Command;
use std::time::Duration;

use image::{Rgb, RgbImage};
use rustix::process::{Pid, Signal, kill_process};
use serialport::{SerialPort, TTYPort};

use crate::run::rig::Rig;
use crate::support::{Finished, culler, finish};

const ON: [u8; 4] = [0xA0, 1, 1, 0xA2];
const OFF: [u8; 4] = [0xA0, 1, 0, 0xA1];
const CONFIG: &str = r#"# North line
[camera]
source = "files"
path = "frames"
repeat = true
width = 640
height = 360
fps = 10

[belt]
mm_per_px = 0.5  # by ruler

[actuator]
protocol = "lcus"
port = "port"
repeat_off_ms = 0
"#;

/// A line with no daemon.
struct Bench {
    folder: tempfile::TempDir,
    wire: TTYPort,
    _port: TTYPort,
}

impl Bench {
    fn new(config: &str) -> Self {
        let (folder, (mut wire, port)) = (tempfile::tempdir().unwrap(), TTYPort::pair().unwrap());
        wire.set_timeout(Duration::from_secs(60)).unwrap();
        std::os::unix::fs::symlink(port.name().unwrap(), folder.path().join("port")).unwrap();
        fs::write(folder.path().join("line.toml"), config).unwrap();
        Self { folder, wire, _port: port }
    }

    /// The camera shows orange ellipses, each by its centre and its two radii.
    fn show(&self, belt: u8, things: &[[f32; 4]]) {
        let picture = RgbImage::from_fn(640, 360, |x, y| {
            let covers =
                |&[cx, cy, rx, ry]: &[f32; 4]| ((x as f32 + 0.5 - cx) / rx).hypot((y as f32 + 0.5 - cy) / ry) < 1.0;
            Rgb(if things.iter().any(covers) { [250, 150, 40] } else { [belt; 3] })
        });
        fs::create_dir_all(self.folder.path().join("frames")).unwrap();
        picture.save(self.folder.path().join("frames/1.png")).unwrap();
    }

    fn command(&self, args: &[&str]) -> Command {
        on_line(self.folder.path(), args)
    }

    fn run(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args))
    }

    fn text(&self) -> String {
        fs::read_to_string(self.folder.path().join("line.toml")).unwrap()
    }

    fn hear(&mut self) -> [u8; 4] {
        let mut frame = [0; 4];
        self.wire.read_exact(&mut frame).unwrap();
        frame
    }
}

fn on_line(folder: &std::path::Path, args: &[&str]) -> Command {
    let mut command = culler(args);
    command.args(["--config", "line.toml"]).current_dir(folder);
    command
}

#[test]
fn the_scale_comes_from_a_ball_and_the_comments_stay() {
    let (bench, scale) = (Bench::new(CONFIG), ["calibrate", "scale", "--size-mm", "40", "--json"]);
    for (things, refusal) in [
        (&[][..], "no ball"),
        (&[[200.0, 180.0, 60.0, 60.0], [450.0, 180.0, 60.0, 60.0]], "2 round things"),
        (&[[320.0, 180.0, 80.0, 60.0]], "not round"),
        (&[[320.0, 76.0, 80.0, 80.0]], "edge cuts"),
    ] {
        bench.show(40, things);
        bench.run(&scale).exits(1).says(refusal);
        assert_eq!(bench.text(), CONFIG);
    }
    bench.show(40, &[[300.0, 170.0, 80.0, 80.0]]);
    let mm_per_px = bench.run(&scale).exits(0).json()["belt.mm_per_px"].as_f64().unwrap();
    assert!((mm_per_px / 0.25 - 1.0).abs() < 0.015, "{mm_per_px}");
    assert_eq!(bench.text(), CONFIG.replace("0.5 ", &format!("{mm_per_px} ")));
    bench.run(&["calibrate", "camera"]).exits(1).says("camera.command");
}

#[test]
fn the_doctor_names_each_remedy_and_fires_nothing() {
    let mut bench = Bench::new(CONFIG);
    let finding = |report: &serde_json::Value, part: &str| {
        let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["part"] == part).unwrap();
        format!("{}: {}", found["outcome"].as_str().unwrap(), found["text"].as_str().unwrap())
    };
    bench.show(40, &[]);
    let report = bench.run(&["doctor", "--json"]).exits(0).json();
    assert!(["engine", "camera", "actuator", "records"].iter().all(|part| finding(&report, part).starts_with("ok")));
    while bench.wire.bytes_to_read().unwrap() > 0 {
        assert_eq!(bench.hear(), OFF);
    }

    bench.show(0, &[]);
    let broken = ["actuator.port=absent", "detector.model=absent.onnx", "records.dir=line.toml/records"];
    let mut doctor = bench.command(&["doctor", "--json"]);
    let report = finish(doctor.args(broken.iter().flat_map(|setting| ["--set", setting]))).exits(1).json();
    for (part, remedy) in [
        ("engine", "detector.model"),
        ("camera", "light"),
        ("actuator", "absent is not there"),
        ("records", "records.dir"),
    ] {
        let text = finding(&report, part);
        assert!(text.starts_with("fault") && text.contains(remedy), "{text}");
    }
}

#[test]
fn a_pulse_by_hand_ends_even_if_it_is_interrupted() {
    let mut bench = Bench::new(CONFIG);
    let mut fire = bench.command(&["fire", "--set", "actuator.pulse_ms=5000"]).spawn().unwrap();
    while bench.hear() != ON {}
    kill_process(Pid::from_child(&fire), Signal::INT).unwrap();
    assert_eq!(bench.hear(), OFF);
    assert_eq!(fire.wait().unwrap().code(), Some(1));
    bench.run(&["fire", "7"]).exits(2).says("a lane or an exit: 1");
    bench.run(&["fire", "--set", "actuator.protocol=none"]).exits(2).says("name the board");
}

#[test]
fn wash_down_blocks_firing_and_calibration_with_no_daemon() {
    let bench = Bench::new(CONFIG);
    assert_eq!(bench.run(&["washdown", "ON", "--json"]).exits(0).json()["washdown"], true);
    for args in [&["fire"][..], &["calibrate", "nozzle"]] {
        bench.run(args).exits(1).says("culler washdown off");
    }
    assert_eq!(bench.wire.bytes_to_read().unwrap(), 0);
    bench.run(&["washdown", "off"]).exits(0);
    bench.run(&["fire"]).exits(0);
}

#[test]
fn commands_go_through_a_running_daemon() {
    let rig = Rig::start(&[]);
    rig.logs("is ready");
    let run = |args: &[&str]| finish(&mut on_line(rig.folder.path(), args));
    assert_eq!(run(&["fire", "1", "--json"]).exits(0).json()["through_daemon"], true);
    rig.hears(ON);
    rig.hears(OFF);
    run(&["calibrate", "nozzle", "1"]).exits(1).says("stop it first");
    assert!(run(&["doctor"]).stdout.contains("its own word"));

    let recipe_in_use = || run(&["status", "--json"]).json()["recipe"].clone();
    run(&["recipe", "save", "Plum <b>"]).exits(0);
    assert_eq!(recipe_in_use(), "Plum <b>");
    rig.edit("[camera]", "[recipes.lost.classifier]\nreferences = 'absent.json'\n[camera]");
    run(&["recipe", "use", "lost"]).exits(1).says("nothing was changed").says("absent.json");
    assert_eq!(run(&["recipe"]).exits(0).stdout, "* Plum <b>\n  lost\n  (no recipe)\n");
    run(&["recipe", "off"]).exits(0);
    assert!(recipe_in_use().is_null());

    run(&["washdown", "on"]).exits(0);
    assert!(run(&["status"]).exits(1).stdout.contains("wash-down"));
}
