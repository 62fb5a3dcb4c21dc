//! Runs the binary on the stand-ins for CUDA and TensorRT, which `stand_in/compile` builds.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use culler::engine::Probe;
use culler::frame::Size;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Finished, culler, finish};

pub fn needed(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("set {variable}, as .ci/checks/tensorrt does")).into()
}

/// A working folder with an engine cache of its own.
pub struct Rig(TempDir);

impl Rig {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// On whatever libraries the system's loader finds.
    pub fn plain(&self, args: &str) -> Command {
        let mut command = culler(args.split_whitespace());
        command.current_dir(&self.0).env("CACHE_DIRECTORY", self.path("cache"));
        command
    }

    pub fn command(&self, quirks: &str, args: &str) -> Command {
        let mut command = self.plain(args);
        command.env("LD_LIBRARY_PATH", needed("STAND_IN_DIR")).env("STAND_IN", quirks);
        command
    }

    /// However it ends, it must have freed all that it took.
    #[track_caller]
    pub fn run(&self, quirks: &str, args: &str) -> Finished {
        let finished = finish(&mut self.command(quirks, args));
        assert_eq!(tally(&finished)["live"], 0, "{finished:#?}");
        finished
    }

    /// Where each engine came from.
    #[track_caller]
    pub fn build(&self, quirks: &str, args: &str) -> [String; 2] {
        let report = self.run(quirks, &format!("engines build --json {args}")).exits(0).json();
        [0, 1].map(|engine| report["engines"][engine]["source"].as_str().unwrap().into())
    }

    /// In name order: the classifier's first.
    pub fn cached(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = fs::read_dir(self.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    pub fn draw(&self, name: &str, width: u32, height: u32, seed: u64) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        Probe::draw(Size::new(width, height), seed).picture.save(self.path(name)).unwrap();
    }
}

/// What the stand-in counted.
#[track_caller]
pub fn tally(finished: &Finished) -> Value {
    let line = finished.stderr.lines().rev().find_map(|line| line.strip_prefix("stand-in: "));
    line.and_then(|line| serde_json::from_str(line).ok()).unwrap_or_else(|| panic!("no tally in {finished:#?}"))
}

pub fn builds(finished: &Finished) -> usize {
    finished.stderr.matches("building an FP").count()
}

/// Asserts that two runs of `inspect --json` found the same fruit, and some.
#[track_caller]
pub fn assert_same_fruit(found: &Finished, expected: &Finished) {
    let fruit = |finished: &Finished| -> Vec<Vec<Value>> {
        let pictures = finished.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        pictures.map(|picture| picture["fruit"].as_array().unwrap().clone()).collect()
    };
    let (found, expected) = (fruit(found), fruit(expected));
    let apart = |a: &Value, b: &Value| (a.as_f64().unwrap_or(0.0) - b.as_f64().unwrap_or(0.0)).abs();
    let same = |a: &Value, b: &Value| {
        let same_box = (0..4).all(|edge| apart(&a["box"][edge], &b["box"][edge]) < 3.0);
        same_box && a["class"] == b["class"] && apart(&a["score"], &b["score"]) < 0.1
    };
    assert_eq!(found.len(), expected.len());
    assert!(expected.iter().any(|fruit| !fruit.is_empty()), "no fruit to compare");
    for (found, expected) in found.iter().zip(&expected) {
        let matched = expected.iter().all(|fruit| found.iter().any(|other| same(fruit, other)));
        assert!(matched && found.len() == expected.len(), "{found:?} is not {expected:?}");
    }
}
