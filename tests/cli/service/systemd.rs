use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;

use super::unit::{CONFIG, Unit, until};
use crate::support::{culler, finish};
use crate::toy_models::{NAMES, Toys};

const OFF: [u8; 4] = [0xA0, 1, 0, 0xA1];

#[test]
fn it_is_ready_without_its_board_and_tells_each_state() {
    let mut unit = Unit::new();
    fs::rename(unit.path("port"), unit.path("unplugged")).unwrap();
    unit.start(&mut unit.command(&["run"]));
    assert!(unit.hears("READY=1").iter().any(|notice| notice.starts_with("EXTEND_TIMEOUT_USEC=")));
    unit.hears("STATUS=fault: actuator: ");
    fs::rename(unit.path("unplugged"), unit.path("port")).unwrap();
    unit.hears("STATUS=sorting: 0 fruit");
    assert_eq!(unit.end(Signal::TERM), Some(0));
}

#[test]
fn a_failed_self_test_is_never_ready() {
    let mut unit = Unit::new();
    let zeros = Toys::with_detector(&[1, 6, 2], &[0.0; 12], NAMES);
    unit.save(&format!("{CONFIG}model = {:?}", zeros.path("detector.onnx")));
    let heard = [unit.starts("fault: engine: "), unit.hears("WATCHDOG=1"), unit.hears("WATCHDOG=1")].concat();
    assert!(!heard.contains(&"READY=1".into()), "{heard:?}");
    unit.save(CONFIG);
    unit.signal(Signal::HUP);
    unit.hears("READY=1");
}

#[test]
fn a_blocked_log_and_a_stalled_disk_stop_neither_the_watchdog_nor_sorting_nor_a_stop() {
    let mut unit = Unit::new();
    let (_never_read, mut log) = std::io::pipe().unwrap();
    fcntl_setfl(&log, OFlags::NONBLOCK).unwrap();
    while log.write(&[0; 4096]).is_ok() {}
    fcntl_setfl(&log, OFlags::empty()).unwrap();
    unit.start(unit.command(&["run"]).stderr(log));
    unit.hears("STATUS=sorting");
    // Reading a named pipe that nobody writes to never ends.
    fs::remove_file(unit.path("line.toml")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, unit.path("line.toml"), 0o600.into()).unwrap();
    unit.signal(Signal::HUP);
    for (level, status) in [(0, "STATUS=fault: exposure: the picture is black"), (100, "STATUS=sorting")] {
        unit.film(level);
        unit.hears(status);
        unit.hears("WATCHDOG=1");
    }
    assert_eq!(unit.end(Signal::TERM), Some(0));
}

#[test]
fn the_journal_gets_a_priority_on_each_line() {
    let mut unit = Unit::new();
    let journal = File::create(unit.path("log")).unwrap();
    let stream = journal.metadata().map(|file| format!("{}:{}", file.dev(), file.ino())).unwrap();
    unit.start(unit.command(&["run"]).stderr(journal).env("JOURNAL_STREAM", stream));
    unit.hears("READY=1");
    unit.save("[[broken");
    unit.signal(Signal::HUP);
    let path = unit.path("log");
    let log = || fs::read_to_string(&path).unwrap();
    until(|| log().contains("<3>    [[broken"));
    unit.end(Signal::TERM);
    assert!(log().contains("<3>reload refused") && log().ends_with("<6>stopped\n"), "{}", log());
}

#[test]
fn after_a_kill_the_board_that_was_used_is_switched_off_whatever_the_file_says() {
    let mut unit = Unit::new();
    unit.save(&CONFIG.replace("\"port\"", "\"another\""));
    unit.start(&mut unit.command(&["run", "--set", &format!("actuator.port={}", unit.path("port").display())]));
    unit.hears("READY=1");
    unit.runs(&["off"]).exits(1).says("the daemon is running");
    unit.end(Signal::KILL);
    for text in ["[[broken", "", &CONFIG.replace("\"port\"", "\"third\"")] {
        unit.save(text);
        finish(unit.command(&["off"]).env("SERVICE_RESULT", "signal")).exits(0);
        assert!(unit.wire().starts_with(&OFF), "{text}");
    }
}

#[test]
fn off_follows_a_reload_leaves_a_dry_runs_board_alone_and_by_hand_takes_the_file() {
    let mut unit = Unit::new();
    unit.save(&CONFIG.replace("lcus", "none"));
    unit.starts("degraded: actuator");
    unit.save(CONFIG);
    unit.runs(&["reload"]).exits(0);
    unit.end(Signal::KILL);
    finish(unit.command(&["off"]).env("SERVICE_RESULT", "signal")).exits(0);
    assert!(unit.wire().starts_with(&OFF));

    unit.start(&mut unit.command(&["run", "--dry-run"]));
    unit.hears("READY=1");
    unit.end(Signal::KILL);
    finish(unit.command(&["off"]).env("SERVICE_RESULT", "signal")).exits(0);
    assert!(unit.wire().is_empty());
    unit.runs(&["off"]).exits(0);
    assert!(unit.wire().starts_with(&OFF));
    fs::remove_file(unit.path("port")).unwrap();
    unit.runs(&["off"]).exits(1).says("an output may still be on");
}

#[test]
fn the_template_differs_from_the_unit_only_in_its_names() {
    let template = include_str!("../../../systemd/culler@.service");
    let plain = template.replace("%i.toml", "config.toml").replace("-%i", "").replace(" %i", "");
    assert_eq!(plain, include_str!("../../../systemd/culler.service"));
    assert!(!template.contains("config.toml") && template.contains("StateDirectory=culler-%i\n"));
}

#[test]
fn the_manual_and_the_completions_know_the_commands() {
    let share = tempfile::tempdir().unwrap();
    finish(culler(["manual"]).arg(share.path())).exits(0);
    for (file, text) in [("man/man1/culler-run.1", "dry\\-run"), ("bash-completion/completions/culler", "--dry-run")] {
        assert!(fs::read_to_string(share.path().join(file)).unwrap().contains(text), "{file}");
    }
}
