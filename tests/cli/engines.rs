//! The self-test on the CPU, and what a build without TensorRT says. `tests/tensorrt` has the rest.

use crate::support::finish;
use crate::toy_models::{NAMES, Toys};

#[test]
fn zeros_and_non_numbers_fail_the_self_test() {
    let mut one_bad = [1.0; 12];
    one_bad[11] = f32::NAN;
    for (values, message) in [([0.0; 12], "one value throughout"), (one_bad, "not numbers")] {
        let toys = Toys::with_detector(&[1, 6, 2], &values, NAMES);
        toys.photo("a.png", [200, 0, 0]);
        finish(&mut toys.culler("inspect a.png"))
            .exits(1)
            .says("the self-test failed")
            .says("detector.onnx")
            .says(message);
    }
}

#[test]
#[cfg(not(feature = "tensorrt"))]
fn a_build_without_tensorrt_says_how_to_get_it() {
    let toys = Toys::new();
    toys.photo("a.png", [200, 0, 0]);
    toys.write("lone.engine", "ftrt");
    for words in [
        "engines build",
        "inspect a.png --set engine.backend=tensorrt",
        "inspect a.png --set detector.model=lone.engine",
    ] {
        finish(&mut toys.culler(words)).exits(1).says("--features tensorrt");
    }
    toys.write("detector.ENGINE", "ftrt");
    finish(&mut toys.culler("inspect a.png --set detector.model=detector.ENGINE")).exits(0).says("in place of");
}
