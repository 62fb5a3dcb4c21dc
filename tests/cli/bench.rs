//! `culler bench`.

use crate::support::{culler, finish};
use crate::toy_models::Toys;

#[test]
fn the_shipped_models_judge_all_eight_fruit_in_every_frame() {
    let report = finish(&mut culler(["bench", "--json", "--frames", "3"])).exits(0).json();
    assert_eq!(["frames", "fruit", "width", "height"].map(|key| report[key].as_u64().unwrap()), [3, 8, 1280, 720]);
    let ms = |value: &serde_json::Value| value.as_f64().unwrap();
    let frame_ms = ms(&report["frame_ms"]["p50"]);
    assert!(frame_ms <= ms(&report["frame_ms"]["p99"]));
    for stage in ["load", "detect", "classify"] {
        let stage_ms = ms(&report["stages_ms"][stage]["p50"]);
        assert!(0.0 < stage_ms && stage_ms < frame_ms, "{report}");
    }
}

#[test]
fn it_fails_if_the_fruit_are_not_found() {
    finish(&mut Toys::new().culler("bench --frames 1")).exits(1).says("found 0 of the 8");
}
