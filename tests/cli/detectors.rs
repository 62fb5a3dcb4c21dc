//! Users' own detectors: each layout of output, and those that must be refused.

use serde_json::{Value, json};

use crate::support::{Finished, finish};
use crate::toy_models::{INPUT_PX, NAMES, Toys};

fn inspect(shape: &[usize], values: &[f32], names: &str) -> Finished {
    let mut values = values.to_vec();
    values.resize(shape.iter().product(), 0.0);
    let toys = Toys::with_detector(shape, &values, names);
    toys.photo("a.png", [200, 0, 0]);
    finish(&mut toys.culler("inspect a.png --json"))
}

fn fruit(shape: &[usize], values: &[f32], names: &str) -> Value {
    inspect(shape, values, names).exits(0).json()["fruit"].take()
}

/// As many boxes as YOLOv5 has for the toy input.
const DENSE: usize = 3 * (INPUT_PX * INPUT_PX) * (16 + 4 + 1) / 1024;

#[test]
fn every_layout_gives_the_same_fruit() {
    let expected = json!([
        {"box": [32.0, 16.0, 96.0, 48.0], "class": "red", "confidence": 0.75, "verdict": "intact", "score": -1.0,
         "grade": "intact", "margins": {"cracked": -1.0, "intact": 1.0}}
    ]);
    // Each has the fruit, and then a less confident duplicate of the other class.
    let columns = [32.0, 33.0, 32.0, 32.0, 32.0, 32.0, 16.0, 16.0, 0.75, 0.1, 0.2, 0.7];
    assert_eq!(fruit(&[1, 6, 2], &columns, NAMES), expected, "YOLOv8 and 11");
    let objectness = [32.0, 32.0, 32.0, 16.0, 0.75, 1.0, 0.2, 33.0, 32.0, 32.0, 16.0, 0.7, 0.1, 1.0];
    assert_eq!(fruit(&[1, DENSE, 7], &objectness, "['red', 'green']"), expected, "YOLOv5");
    let picked = [16.0, 24.0, 48.0, 40.0, 0.75, 1.0, 17.0, 24.0, 49.0, 40.0, 0.7, 0.0];
    assert_eq!(fruit(&[1, 84, 6], &picked, "{0: 'green', 1: 'red'}"), expected, "YOLO26");
    // With one class these two both have six columns.
    assert_eq!(fruit(&[1, DENSE, 6], &objectness[..6], "{0: 'red'}"), expected, "YOLOv5 of one class");
    assert_eq!(fruit(&[1, 84, 6], &[&picked[..5], &[0.0]].concat(), "{0: 'red'}"), expected, "YOLO26 of one class");
}

#[test]
fn a_detector_without_the_judged_class_still_lists_its_boxes() {
    let done = inspect(&[1, 5, 1], &[32.0, 32.0, 32.0, 16.0, 0.75], r#"{0: "grower's pear"}"#);
    let pear = &done.exits(0).says("no class named red").json()["fruit"][0];
    assert_eq!(
        (&pear["class"], &pear["verdict"], &pear["score"]),
        (&json!("grower's pear"), &json!(null), &json!(null))
    );
}

#[test]
fn any_other_layout_is_refused_with_its_shape() {
    inspect(&[1, 38, 84], &[1.0, 2.0], NAMES).exits(1).says("[1, 38, 84]").says("detector.model");
    inspect(&[1, 2], &[0.3, 0.7], NAMES).exits(1).says("[1, 2]");
    // Six columns, but the last is no class number.
    inspect(&[1, 84, 6], &[0.5, 0.5, 0.2, 0.2, 0.9, 0.1], NAMES).exits(1).says("[1, 84, 6]");
    inspect(&[1, 6, 2], &[1.0, 2.0], "").exits(1).says("no class names");
}

#[test]
fn a_detector_that_answers_nan_is_not_taken_for_an_empty_belt() {
    assert_eq!(inspect(&[1, 6, 2], &[f32::NAN; 12], NAMES).exits(1).stdout, "");
}
