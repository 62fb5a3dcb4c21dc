//! A store that fails costs records and raises a concern. Sorting goes on, and recording resumes.

use std::fs;
use std::process::Command;

use rustix::process::{Resource, Rlimit, prlimit};

use super::line::{Line, until};
use crate::support::real_time;

#[test]
fn writes_that_fail_lose_no_count() {
    let (_alone, line) = (real_time(), Line::new("records"));
    let (run, mut shell) = (line.command(&["run", "--json"]), Command::new("sh"));
    shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(run.get_program()).args(run.get_args());
    let daemon = line.spawn(shell);
    let limit = |current| prlimit(Some(daemon.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    line.sorts(1);
    limit(Some(1000));
    line.is_concerned("cannot record in");
    line.ask(&["lot", "start", "A"]).exits(1).says("only in memory");
    line.sorts(3);
    limit(None);
    line.recovers();
    line.has_recorded(&[&daemon.stop()]);
    let report = line.ask(&["report", "A", "--json"]).exits(0).json();
    assert!(report["lots"][0]["fruit"].as_u64() >= Some(3));
    assert!(report["lots"][0]["events"].as_array().unwrap().iter().any(|event| event["part"] == "records"));
}

#[test]
fn a_corrupt_file_is_set_aside_whole_and_crops_fail_by_themselves() {
    let (_alone, line) = (real_time(), Line::new("records"));
    fs::create_dir(&line.records).unwrap();
    let rubbish = "not a database ".repeat(1000);
    fs::write(line.records.join("records.db"), &rubbish).unwrap();
    fs::write(line.records.join("records-damaged-1.db"), "an earlier one").unwrap();
    line.ask(&["report"]).exits(1).says("not a database");
    let crops = line.records.join("crops");
    fs::write(&crops, "in the way").unwrap();
    let daemon = line.start();
    line.is_concerned("set aside");
    daemon.logs("cannot save crops");
    fs::remove_file(&crops).unwrap();
    line.status_when("crops are saved", |status| crops.exists() && !status.to_string().contains("cannot save"));
    line.sorts(2);
    line.has_recorded(&[&daemon.stop()]);
    let kept = [1, 2].map(|nth| fs::read_to_string(line.records.join(format!("records-damaged-{nth}.db"))).unwrap());
    assert_eq!(kept, ["an earlier one", &rubbish]);
    assert!(line.ask(&["report"]).exits(0).stdout.contains("records-damaged-2.db"));
}

/// SQLite opens a journal that it finds, and opening a FIFO hangs until someone writes to it.
#[test]
fn a_stalled_disk_holds_up_neither_sorting_nor_the_status_nor_a_stop() {
    let (_alone, line) = (real_time(), Line::new("records"));
    let daemon = line.start();
    line.sorts(1);
    let first = daemon.stop();
    let journal = line.records.join("records.db-journal");
    rustix::fs::mkfifoat(rustix::fs::CWD, &journal, 0o600.into()).unwrap();

    let daemon = line.start();
    line.sorts(1);
    daemon.stop();

    let daemon = line.start();
    line.is_concerned("does not answer");
    line.sorts(2);
    let answer = fs::File::options().read(true).write(true).open(&journal).unwrap();
    fs::remove_file(&journal).unwrap();
    line.recovers();
    drop(answer);
    line.has_recorded(&[&first, &daemon.stop()]);
}

#[test]
#[ignore = "needs a mount namespace of its own"]
fn on_a_disk_that_is_really_read_only_and_then_full() {
    struct Mounted<'a>(&'a Line);
    impl Drop for Mounted<'_> {
        fn drop(&mut self) {
            drop(Command::new("umount").arg("-l").arg(&self.0.records).status());
        }
    }
    let (_alone, line) = (real_time(), Line::new("disk"));
    fs::create_dir(&line.records).unwrap();
    let mount = |options: &str| {
        let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", options, "disk"]).arg(&line.records).status();
        assert!(mounted.unwrap().success());
    };
    mount("ro,size=8m");
    let _mounted = Mounted(&line);
    let daemon = line.start();
    daemon.logs("cannot record in");
    let status = line.ask(&["status"]).exits(1).stdout;
    assert!(status.contains("UNKNOWN") && status.contains("a daemon is running"), "{status}");
    mount("remount,rw");
    line.recovers();
    line.sorts(1);

    let filler = line.records.join("filler");
    fs::write(&filler, vec![0; 9 << 20]).unwrap_err();
    line.is_concerned("disk is full: free some space");
    line.sorts(4);
    line.ask(&["report"]).exits(0).says("the newest fruit may be missing");
    fs::remove_file(filler).unwrap();
    until("no concern about the disk is left", || {
        (!line.ask(&["status"]).stdout.contains(line.records.to_str().unwrap())).then_some(())
    });
    line.has_recorded(&[&daemon.stop()]);
}
