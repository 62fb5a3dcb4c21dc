//! Lifetimes, the cache and every error path.

use std::fs;
use std::process::Command;

use crate::rig::{Rig, assert_same_fruit, builds, tally};
use crate::support::finish;

#[test]
#[ignore = "needs the stand-ins"]
fn pictures_of_any_shape_are_judged_as_on_the_cpu_with_one_build() {
    let rig = Rig::new();
    let sizes = [(640, 360), (640, 360), (640, 360), (400, 500), (400, 500), (1281, 401), (640, 360)];
    for (index, (width, height)) in (0..).zip(sizes) {
        rig.draw(&format!("photos/{index}.png"), width, height, index);
    }
    let inspect = "inspect photos --json --set classifier.batch=3";
    let on_cpu = finish(&mut rig.plain(&format!("{inspect} --set engine.backend=builtin"))).exits(0);
    for (quirks, built, copies, replays) in
        [("", 2, true, true), ("integrated", 0, false, true), ("no_capture", 0, true, false)]
    {
        let on_gpu = rig.run(quirks, inspect).exits(0);
        assert_same_fruit(&on_gpu, &on_cpu);
        let tally = tally(&on_gpu);
        assert_eq!(
            (builds(&on_gpu), tally["copies"] != 0, tally["replays"] != 0),
            (built, copies, replays),
            "{quirks}"
        );
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn it_is_the_default_and_allocates_nothing_for_a_frame() {
    let rig = Rig::new();
    let [short, long] = [1, 11].map(|frames| rig.run("", &format!("bench --json --frames {frames}")).exits(0));
    assert_eq!(long.json()["backend"], "tensorrt");
    let more = |what: &str| tally(&long)[what].as_i64().unwrap() - tally(&short)[what].as_i64().unwrap();
    // A frame copies itself once, and each network its placements and its answer.
    assert_eq!([more("allocations"), more("replays"), more("copies")], [0, 10 * 2, 10 * 5]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn verify_passes_the_kernels_and_notices_a_leak() {
    let rig = Rig::new();
    let report = rig.run("", "engines verify --json --frames 3").exits(0).json();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 5);
    assert!(report["parity"]["fruit"].as_u64().unwrap() >= 16, "{report}");
    rig.run("leak", "engines verify --json --frames 3").exits(1).says("FAIL 3 frames");
}

#[test]
#[ignore = "needs the stand-ins"]
fn an_engine_is_built_again_only_when_stale_or_torn() {
    let rig = Rig::new();
    assert_eq!(rig.build("builder_grumbles", ""), ["built", "built"]);
    assert_eq!(rig.build("", ""), ["cached", "cached"]);

    let [classifier, detector] = &rig.cached()[..] else { panic!("{:?}", rig.cached()) };
    let mut bytes = fs::read(detector).unwrap();
    fs::write(detector, &bytes[..bytes.len() / 2]).unwrap();
    fs::write(classifier, "").unwrap();
    assert_eq!(rig.build("", ""), ["built", "built"]);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(detector, bytes).unwrap();
    assert_eq!(rig.build("", ""), ["built", "cached"]);

    assert_eq!(rig.build("next_minor", ""), ["built", "built"]);
    assert_eq!(rig.build("other_gpu", ""), ["built", "built"]);
    assert_eq!(rig.build("", "--set classifier.batch=2"), ["cached", "built"]);
    assert_eq!(rig.build("", "--set detector.input_px=256"), ["built", "cached"]);
    // One more field, which readers skip, makes another model.
    let mut model = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/engines/detector.onnx")).unwrap();
    model.extend([0x28, 1]);
    fs::write(rig.path("other.onnx"), model).unwrap();
    assert_eq!(rig.build("", "--set detector.model=other.onnx"), ["built", "cached"]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn an_engine_that_answers_wrongly_is_rebuilt_once_and_never_kept() {
    let rig = Rig::new();
    for quirk in ["zeros", "skewed", "empty_graph"] {
        let failed = rig.run(quirk, "engines build").exits(1).says("error: the self-test failed");
        assert_eq!((builds(&failed), rig.cached().len()), (2, 0), "{quirk}");
    }
    rig.build("", "");
    assert_eq!(rig.build("old_engines_rot", ""), ["built", "built"]);
    let failed = rig.run("zeros", "engines build").exits(1).says("rebuilt once");
    assert_eq!((builds(&failed), rig.cached().len()), (1, 1));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_network_that_overflows_in_fp16_is_rebuilt_in_fp32() {
    let rig = Rig::new();
    let precision = |quirks| rig.run(quirks, "engines build --json").exits(0).json()["engines"][0]["precision"].clone();
    assert_eq!([precision("fp16_overflows"), precision("builder_fails")], ["FP32", "FP32"]);
    fs::remove_dir_all(rig.path("cache")).unwrap();
    assert_eq!(precision(""), "FP16");
}

#[test]
#[ignore = "needs the stand-ins"]
fn each_failure_is_named_and_leaks_nothing() {
    for (quirk, message) in [
        ("next_major", "compiled for TensorRT 10.16, but 11.16 is installed"),
        ("no_device", "CUDA_ERROR_NO_DEVICE"),
        ("small_memory", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("throws", "thrown from inside"),
        ("parser_refuses", "the ONNX was refused"),
        ("builder_fails", "no tactic fits in memory"),
        ("wild_runtime", "CUDA initialisation failed"),
        ("no_context", "no execution context"),
        ("int8_io", "plain FP32 or FP16"),
    ] {
        let failed = Rig::new().run(quirk, "bench --frames 1").exits(1);
        let named = failed.stderr.lines().any(|line| line.starts_with("error: ") && line.contains(message));
        assert!(named, "{quirk}: {failed:#?}");
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_cache_that_cannot_be_written_fails_the_build_but_not_the_line() {
    let rig = Rig::new();
    fs::write(rig.path("cache"), "in the way").unwrap();
    rig.run("", "engines build").exits(1).says("set engine.cache_dir");
    rig.run("", "bench --frames 1").exits(0).says("built again at every start");
}

#[test]
#[ignore = "needs the stand-ins"]
fn verify_jetson_writes_its_report_whether_or_not_all_passes() {
    let rig = Rig::new();
    for (quirks, status, result) in [("integrated", 0, "Passed"), ("zeros", 1, "FAILED; Engines; Against the CPU")] {
        let culler = rig.command(quirks, "");
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/verify-jetson"));
        script.envs(culler.get_envs().filter_map(|(name, value)| Some((name, value?))));
        finish(script.args(["--frames", "2"]).env("CULLER", culler.get_program()).current_dir(rig.path("")))
            .exits(status);
        let report = fs::read_to_string(rig.path("jetson-report.md")).unwrap();
        assert!(
            report.contains("pass kernels, nv12") && report.contains(&format!("## Result\n\n{result}")),
            "{report}"
        );
    }
}
