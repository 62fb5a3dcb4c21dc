//! Engines that were built elsewhere.

use std::fs;

use crate::rig::{Rig, assert_same_fruit, builds};

const BOTH: &str = "--set detector.model=out/detector.engine --set classifier.model=out/classifier.engine";
const DETECTOR: &str = "--set detector.model=out/detector.engine";

fn exported(quirks: &str) -> Rig {
    let rig = Rig::new();
    rig.run(quirks, "engines build --out out").exits(0);
    fs::remove_dir_all(rig.path("cache")).unwrap();
    rig.draw("belt.png", 640, 360, 5);
    rig
}

fn forget_record(rig: &Rig) {
    fs::remove_file(rig.path("out/detector.selftest.json")).unwrap();
}

#[test]
#[ignore = "needs the stand-ins"]
fn they_load_with_fp32_or_fp16_inputs_and_outputs_and_are_self_tested() {
    for quirks in ["", "half_io"] {
        let rig = exported(quirks);
        let on_gpu = rig.run("", &format!("inspect belt.png --json {BOTH}")).exits(0);
        assert_eq!(builds(&on_gpu), 0);
        let mut on_cpu = rig.plain("inspect belt.png --json --set engine.backend=builtin");
        assert_same_fruit(&on_gpu, &crate::support::finish(&mut on_cpu));
        rig.run("skewed", &format!("inspect belt.png {BOTH}")).exits(1).says("the self-test failed");
    }
}

#[test]
#[ignore = "needs the stand-ins"]
fn an_ultralytics_engine_alone_sorts_once_its_answers_are_recorded() {
    let rig = exported("");
    forget_record(&rig);
    let prefix = br#"{"task": "detect", "imgsz": [192, 320], "names": {"0": "red", "1": "unripe"}}"#;
    let plan = fs::read(rig.path("out/detector.engine")).unwrap();
    fs::write(rig.path("out/detector.engine"), [&(prefix.len() as u32).to_le_bytes(), &prefix[..], &plan].concat())
        .unwrap();

    let inspect = format!("inspect belt.png --json {DETECTOR}");
    rig.run("", &inspect).exits(1).says("culler engines record");
    rig.run("zeros", &format!("engines record {DETECTOR}")).exits(1).says("one value throughout");
    rig.run("", "engines record").exits(2);
    rig.run("", &format!("engines record {DETECTOR}")).exits(0);
    assert!(rig.run("", &inspect).exits(0).stdout.contains("unripe"));
    rig.run("", &format!("{inspect} --set engine.backend=builtin")).exits(1).says("put its ONNX file beside it");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_torn_foreign_or_wrong_one_is_explained_or_else_rebuilt_from_its_onnx_file() {
    let rig = exported("");
    let (engine, build) = (rig.path("out/detector.engine"), format!("engines build {DETECTOR}"));
    let plan = fs::read(&engine).unwrap();
    let tear = || fs::write(&engine, &plan[..plan.len() / 2]).unwrap();
    rig.run("next_minor", &build).exits(1).says("not built for this GPU and TensorRT 10.17").says("ONNX file");
    tear();
    rig.run("", &build).exits(1).says("damaged");

    forget_record(&rig);
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/engines/detector.onnx"), rig.path("out/detector.onnx")).unwrap();
    assert_eq!(rig.build("", DETECTOR)[0], "built");
    fs::write(&engine, &plan).unwrap();
    assert_eq!(rig.build("", DETECTOR)[0], "prebuilt");
    assert_eq!(rig.build("next_minor", DETECTOR)[0], "built");
    assert_eq!(rig.build("old_engines_rot", DETECTOR)[0], "built");
    assert_eq!(fs::read(&engine).unwrap(), plan, "the user's file is left alone");
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_record_serves_its_own_engine_only() {
    let rig = exported("");
    fs::copy(rig.path("out/classifier.selftest.json"), rig.path("out/detector.selftest.json")).unwrap();
    rig.run("", &format!("engines build {DETECTOR}")).exits(1).says("made for another engine");
}
