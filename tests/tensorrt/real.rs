//! NVIDIA's own libraries, on a machine with no GPU.

use std::env::join_paths;
use std::fs;
use std::os::unix::fs::symlink;

use crate::rig::{Rig, needed};
use crate::support::finish;

#[test]
#[ignore = "needs the lean TensorRT runtime, and no NVIDIA driver"]
fn lean_runtime_with_no_driver_gives_an_error() {
    let rig = Rig::new();
    let lean = needed("TENSORRT_LEAN_DIR");
    let bench = || rig.plain("bench --frames 1");
    finish(&mut bench()).exits(1).says("cannot load TensorRT 10");
    finish(bench().env("LD_LIBRARY_PATH", &lean)).exits(1).says("no NVIDIA driver");

    // Only culler looks for the driver by this name, so TensorRT is started and finds none.
    symlink(needed("STAND_IN_DIR").join("libcuda.so"), rig.path("libcuda.so")).unwrap();
    let libraries = join_paths([lean, rig.path("")]).unwrap();
    finish(bench().env("LD_LIBRARY_PATH", &libraries)).exits(1).says("not only a runtime");
    fs::write(rig.path("any.engine"), [0; 64]).unwrap();
    let prebuilt = ["--set", "detector.model=any.engine"];
    finish(bench().args(prebuilt).env("LD_LIBRARY_PATH", &libraries)).exits(1).says("TensorRT cannot start");
}

#[test]
#[ignore = "needs TensorRT-RTX, and a binary compiled against its headers"]
fn rtx_builder_makes_engines_of_both_shipped_models() {
    let rig = Rig::new();
    let mut build = rig.plain("engines build --out out --compute-capability 86");
    let built = finish(build.env("LD_LIBRARY_PATH", needed("TENSORRT_RTX_DIR"))).exits(0);
    assert!(!built.stderr.contains("ERROR"), "{built:#?}");
    for network in ["detector", "classifier"] {
        let plan = fs::read(rig.path(&format!("out/{network}.engine"))).unwrap();
        let onnx = fs::read(format!("{}/engines/{network}.onnx", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(plan.starts_with(b"vtrt") && plan.len() > onnx.len() / 2, "{network}: {} bytes", plan.len());
    }
}
