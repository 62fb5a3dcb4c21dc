//! Records, lots, reports and the socket, round the real daemon.

mod faults;
mod kills;
mod line;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use culler::config::Config;
use culler::frame::photo;
use culler::vision::Vision;
use rustix::process::{Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::support::{culler, finish, real_time};
use line::{Line, until};

fn rows(sheet: &str) -> Vec<BTreeMap<String, String>> {
    let sheet = sheet.strip_prefix('\u{feff}').expect("a byte-order mark");
    csv::Reader::from_reader(sheet.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    files.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

#[test]
fn lots_survive_a_restart_and_their_reports_add_up() {
    const AWKWARD: &str = "<script>Ünal, \"番茄\"";
    let (_alone, line) = (real_time(), Line::new("records"));
    line.ask(&["lot", "start", "A"]).exits(1).says("no daemon is running");
    line.ask(&["report"]).exits(1).says("there are no records");
    assert_eq!(line.ask(&["status", "--json"]).exits(1).json()["state"], "stopped");
    assert!(!line.records.exists());

    let daemon = line.start();
    line.sorts(1);
    line.ask(&["lot", "end"]).exits(1).says("no lot is open");
    line.ask(&["lot", "start", " "]).exits(2).says("from 1 to 100 letters");
    line.ask(&["lot", "start", "=1+1"]).exits(0);
    line.sorts(4);
    let status = line.ask(&["status"]).exits(1).stdout;
    assert!(status.contains("dry run") && status.contains("=1+1 (number 2") && status.contains("Lane 2"), "{status}");
    let first = daemon.stop();
    assert!(!line.records.join("culler.sock").exists());

    let daemon = line.spawn(line.command(&["run", "--json", "--set", "classifier.threshold=0.25"]));
    line.sorts(2);
    assert_eq!(line.ask(&["lot", "--json"]).exits(0).json()["name"], "=1+1");
    line.ask(&["lot", "start", AWKWARD]).exits(0);
    line.sorts(2);
    let ended = line.ask(&["lot", "end", "--json"]).exits(0).json();
    line.sorts(1);
    assert_eq!(line.ask(&["report", "--json"]).exits(0).json()["lots"][0]["fruit"], ended["fruit"]);
    let second = daemon.stop();

    let before = contents(&line.records);
    line.has_recorded(&[&first, &second]);
    let counts = rows(&line.ask(&["report", "--all"]).exits(0).stdout);
    let fruit = rows(&line.ask(&["report", "--all", "--fruit"]).exits(0).stdout);
    for fate in ["passed", "rejected", "missed"] {
        let counted: usize = [&first, &second].map(|ledger| ledger[fate].as_u64().unwrap() as usize).iter().sum();
        assert_eq!(counts.iter().map(|row| row[fate].parse::<usize>().unwrap()).sum::<usize>(), counted);
        assert_eq!(fruit.iter().filter(|row| row["fate"] == fate).count(), counted);
    }
    let mut names: Vec<_> = counts.iter().map(|row| &row["lot"]).collect();
    names.dedup();
    assert_eq!(names, ["(no lot)", "'=1+1", AWKWARD, "(no lot)"]);
    assert!(counts.iter().any(|row| [&row["lane"], &row["grade"], &row["exit"]] == ["1", "cracked", "reject"]));
    assert!(counts.iter().all(|row| row["note"].is_empty()), "{counts:?}");

    line.ask(&["report", "--all", "--out", "all.HTML"]).exits(0);
    let page = fs::read_to_string(line.folder.path().join("all.HTML")).unwrap();
    assert!(page.contains("&lt;script&gt;Ünal") && !page.contains("<script") && page.contains("threshold = 0.25"));
    let settings = &line.ask(&["report", "=1+1", "--json"]).exits(0).json()["lots"][0]["settings"];
    let shipped = culler::engine::sha256(include_bytes!("../../../engines/classifier.onnx"));
    assert_eq!((settings.as_array().unwrap().len(), &settings[1]["classifier_sha256"]), (2, &shipped.into()));
    line.ask(&["report", "B"]).exits(1).says("no lot is named");
    line.ask(&["report", "--number", "9"]).exits(1).says("no lot number 9");
    line.ask(&["report", "--out", "line.toml"]).exits(2).says("is there already");
    assert!(contents(&line.records) == before, "reading the records changed them");

    let copy = tempfile::tempdir().unwrap();
    fs::copy(line.records.join("records.db"), copy.path().join("records.db")).unwrap();
    let copied = finish(&mut culler(["report", "--all", "--set", &format!("records.dir={}", copy.path().display())]));
    assert_eq!((rows(&copied.exits(0).stdout), contents(copy.path()).len()), (counts, 2));
}

#[test]
fn a_saved_crop_embeds_as_its_fruit_did_and_enrol_takes_the_folder() {
    let (_alone, line) = (real_time(), Line::new("records"));
    // As root, this is `sudo culler run` in the folder of a service.
    fs::create_dir(&line.records).unwrap();
    drop(std::os::unix::fs::chown(&line.records, Some(12345), Some(12345)));
    let daemon = line.start();
    let saved = |grade: &str| photo::list(&line.records.join("crops").join(grade)).unwrap_or_default();
    until("crops are saved", || (saved("cracked").len() >= 2 && saved("intact").len() >= 2).then_some(()));
    daemon.stop();
    let owner = |name: &str| fs::metadata(line.records.join(name)).unwrap().uid();
    assert_eq!(["records.db", "records.db-wal", "records.db-shm", "crops", "crops/intact"].map(owner), [owner("."); 5]);

    let mut vision = Vision::open(&Config::load(Some(&line.file()), &[]).unwrap()).unwrap();
    let (mut views, mut found) = (Vec::new(), Vec::new());
    for frame in photo::list(&line.folder.path().join("film")).unwrap() {
        vision.load(&(&photo::read(&frame).unwrap()).into()).unwrap();
        vision.detect(&mut found).unwrap();
        // One at a time, as the size of a batch changes the rounding.
        found.iter().for_each(|fruit| vision.embed([fruit.rect], |embedding| views.push(embedding.to_vec())).unwrap());
    }
    for path in [saved("cracked"), saved("intact")].concat() {
        let embedding = vision.embed_crop(&photo::read(&path).unwrap()).unwrap();
        assert!(views.iter().any(|view| view == embedding), "{path:?} is no view that the line saw");
    }
    // The film repeats, and `enrol` leaves out copies, so each class gets one more fruit.
    for grade in ["cracked", "intact"] {
        let mirrored = image::imageops::flip_vertical(&photo::read(&saved(grade)[0]).unwrap());
        mirrored.save(line.records.join("crops").join(grade).join("mirrored.crop.png")).unwrap();
    }
    let report = line.ask(&["enrol", "records/crops", "--out", "taught.json", "--json"]).exits(0).json();
    assert!(report["examples"]["cracked"].as_u64() >= Some(2) && report["no_fruit"] == serde_json::json!([]));
}

#[test]
fn the_socket_is_private_takes_a_long_path_and_passes_to_a_second_daemon() {
    let (_alone, line) = (real_time(), Line::new("long ?#% ü ".repeat(15) + "path"));
    let first = line.start();
    line.sorts(1);
    let socket = line.records.join("culler.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o660);

    let short = line.folder.path().join("short");
    std::os::unix::fs::symlink(&line.records, &short).unwrap();
    let connect = || UnixStream::connect(short.join("culler.sock")).unwrap();
    let (_silent, mut confused, mut reply) = (connect(), connect(), String::new());
    confused.write_all(b"\xFF{nonsense\n").unwrap();
    confused.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("does not know this request"), "{reply}");

    kill_process(first.pid(), Signal::STOP).unwrap();
    waitid(WaitId::Pid(first.pid()), WaitIdOptions::STOPPED).unwrap();
    connect().write_all(b"{\"request\": \"start_lot\", \"name\": \"given up\"}\n").unwrap();
    kill_process(first.pid(), Signal::CONT).unwrap();

    let second = line.start();
    second.logs("another culler is using it");
    line.ask(&["lot", "start", "first"]).exits(0);
    drop(first);
    line.recovers();
    line.status_when("the second has the lot", |status| status["lot"]["name"] == "first");
    drop(second);
    assert!(socket.exists());
    assert_eq!(line.ask(&["status", "--json"]).exits(1).json()["state"], "stopped");
    assert!(line.ask(&["report"]).exits(0).stdout.contains("Sudden stops"));
    line.ask(&["report", "given up"]).exits(1).says("no lot is named");
}
