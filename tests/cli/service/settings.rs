use std::fs;

use rustix::process::Signal;

use super::unit::{CONFIG, Unit, until};

#[test]
fn a_reload_tells_its_refusal_and_the_keys_that_need_a_restart() {
    let mut unit = Unit::new();
    unit.starts("sorting");
    unit.save(&format!("{CONFIG}confidence = 0,5"));
    unit.runs(&["reload"]).exits(2).says("0,5 has a decimal comma");
    unit.save(&format!("{CONFIG}model = 'absent.onnx'"));
    unit.runs(&["reload"]).exits(1).says("absent.onnx");
    unit.save("");
    unit.runs(&["reload"]).exits(1).says("line.toml is empty");
    unit.save(&format!("\u{feff}{CONFIG}[records]\ndir = 'elsewhere'").replace('\n', "\r\n"));
    for _ in 0..2 {
        assert_eq!(unit.runs(&["reload", "--json"]).exits(0).json()["needs_restart"][0], "records.dir");
    }
    assert!(!unit.path("elsewhere").exists());
}

#[test]
fn a_bad_edit_and_a_power_cut_leave_it_degraded_on_the_last_good_file() {
    let mut unit = Unit::new();
    unit.save("[[broken");
    unit.runs(&["run"]).exits(2);
    // A broken file cannot say where the records are either.
    let good = format!("[records]\ndir = 'elsewhere'\n{CONFIG}");
    unit.save(&good);
    unit.starts("sorting");
    until(|| unit.path("state/last-good.toml").exists());
    let absent_model = format!("{good}model = 'absent.onnx'");
    for (text, cause) in [("[[broken", "line.toml:1"), ("", "is empty"), (&absent_model, "absent.onnx")] {
        unit.end(Signal::KILL);
        unit.save(text);
        unit.starts("degraded: config: ");
        let status = unit.runs(&["status", "--json"]).exits(1).json();
        let concern = status["concerns"].as_array().unwrap().iter().find(|concern| concern["part"] == "config");
        assert!(concern.unwrap()["cause"].as_str().unwrap().contains(cause), "{status}");
        assert!(status["frames"]["captured"].as_u64() > Some(0) && !unit.wire().is_empty(), "{status}");
        assert_eq!(fs::read_to_string(unit.path("state/last-good.toml")).unwrap(), good);
    }
    unit.save(&good);
    unit.runs(&["reload"]).exits(0);
    unit.hears("STATUS=sorting");
}

#[test]
fn a_wash_down_outlasts_a_restart_and_a_move_of_the_records() {
    let mut unit = Unit::new();
    fs::create_dir(unit.path("state")).and(fs::write(unit.path("state/washdown"), "")).unwrap();
    for records in ["", "[records]\ndir = 'elsewhere'", "[records]\ndir = 'elsewhere'"] {
        unit.save(&format!("{CONFIG}{records}"));
        unit.starts("degraded: interlock: wash-down");
        unit.end(Signal::KILL);
    }
}
