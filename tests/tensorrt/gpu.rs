//! On a real GPU: `cargo test --features tensorrt --test tensorrt -- --ignored --nocapture gpu::`.
//! `CULLER_PHOTOS` may name a folder of photos to compare on.

use std::env;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

use crate::rig::Rig;
use crate::support::{Finished, finish};

/// The GPU's memory is measured for all its users together.
fn alone(command: &mut Command) -> Finished {
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = GPU.lock();
    finish(command)
}

static REPORT: LazyLock<Value> = LazyLock::new(|| {
    let verified = alone(Rig::new().plain("engines verify --json --frames 100000").args(env::var_os("CULLER_PHOTOS")));
    println!("{}{}", verified.stderr, verified.stdout);
    assert!(!verified.stderr.contains("stand-in"));
    verified.json()
});

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} in {}", *REPORT))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_kernels_match_the_cpu_resampler_on_every_format() {
    let kernels = REPORT["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), culler::frame::PixelFormat::ALL.len());
    assert!(kernels.iter().all(|format| format["passed"] == true), "{kernels:?}");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn fp16_engines_sort_as_the_cpu_does() {
    assert!(REPORT["engines"].as_array().unwrap().iter().all(|engine| engine["precision"] == "FP16"));
    let parity = &REPORT["parity"];
    assert!(number(&parity["fruit"]) >= 16.0 && parity["unmatched"] == 0, "{parity}");
    assert!(number(&parity["confidence_apart"]) <= 0.05 && number(&parity["score_apart"]) <= 0.1, "{parity}");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn memory_is_flat_over_100_000_frames() {
    let soak = &REPORT["soak"];
    assert!(soak["frames"] == 100_000 && soak["drifted"] == 0, "{soak}");
    assert!(number(&soak["process_growth_mib"]) <= 4.0 && number(&soak["gpu_growth_mib"]) <= 32.0, "{soak}");
}

#[test]
#[ignore = "needs an NVIDIA GPU and compute-sanitizer"]
fn compute_sanitizer_is_clean() {
    let rig = Rig::new();
    let mut sanitizer = Command::new("compute-sanitizer");
    sanitizer.args([env!("CARGO_BIN_EXE_culler"), "engines", "verify", "--frames", "3"]);
    let checked = alone(sanitizer.env("CACHE_DIRECTORY", rig.path("cache")));
    println!("{}{}", checked.stderr, checked.stdout);
    assert!(checked.stdout.contains(" 3 frames at ") && checked.stdout.contains("ERROR SUMMARY: 0 errors"));
}
