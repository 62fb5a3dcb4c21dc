//! Any classes, any head, and teaching on top of the references in use.

use std::fs;

use culler::config::Config;
use culler::eval::teach::{Report, add_to_references};
use image::{Rgb, RgbImage};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::support::finish;
use crate::toy_models::Toys;

fn run(toys: &Toys, words: &str) -> Value {
    finish(toys.culler(words).arg("--json")).exits(0).json()
}

fn ripeness() -> Toys {
    let toys = Toys::new();
    for nth in 0..6 {
        toys.photo(&format!("site/Ripe/{nth}.png"), [200, 9 * nth, 0]);
        toys.photo(&format!("site/unripe/{nth}.png"), [9 * nth, 200, 0]);
        toys.photo(&format!("site/überreif/{nth}.png"), [9 * nth, 0, 200]);
    }
    toys
}

#[test]
fn every_head_grades_classes_that_are_not_about_cracks() {
    let toys = ripeness();
    toys.photo("new.png", [20, 170, 10]);
    for head in ["centres", "knn", "svm", "forest"] {
        let report = run(&toys, &format!("enrol site --head {head} --no-crops --out references.json"));
        assert_eq!((&report["head"], &report["cross_validated"]["balanced_accuracy"]), (&json!(head), &json!(1.0)));
        let fruit = &run(&toys, "inspect new.png")["fruit"][1];
        assert_eq!(
            [&fruit["grade"], &fruit["verdict"], &fruit["score"]],
            [&json!("unripe"), &json!(null), &json!(null)]
        );
        assert!(fruit["margins"]["unripe"].as_f64() > Some(0.0) && fruit["margins"]["ripe"].as_f64() < Some(0.0));
    }
    toys.photo("site/Ripe/wrong.png", [0, 200, 0]);
    toys.photo("site/intact/not-a-grade.png", [200, 0, 0]);
    for options in ["--sequences", "--out report.html"] {
        let report = run(&toys, &format!("eval site {options}"));
        assert_eq!([&report["accuracy"]["count"], &report["accuracy"]["of"]], [18, 19]);
        assert_eq!((&report["confusion"]["ripe"]["unripe"], &report["false_rejects"]), (&json!(1), &json!(null)));
    }
    assert_eq!(fs::read_to_string(toys.path("report.html")).unwrap().matches("data:image/jpeg").count(), 1);
}

#[test]
fn the_comparison_shows_which_head_suits_the_classes() {
    let toys = Toys::new();
    // The rejects lie on both sides of the sound fruit, so the two centres all but coincide.
    for nth in 0..20 {
        toys.photo(&format!("site/sound/{nth}.png"), [120 + nth / 2, 120 + nth % 2 * 9, 0]);
        toys.photo(&format!("site/reject/{nth}.png"), if nth % 2 == 0 { [200, nth, 0] } else { [nth, 200, 0] });
    }
    let report = run(&toys, "enrol site --compare --out site.json");
    let balanced = |trial: &Value| trial["balanced_accuracy"].as_f64().unwrap();
    assert!(balanced(&report["cross_validated"]) < 0.8, "{report}");
    assert_eq!(["knn", "forest"].map(|head| balanced(&report["other_heads"][head])), [1.0, 1.0]);
    let text = finish(&mut toys.culler("enrol site --compare --head forest --out site.json")).exits(0).stdout;
    assert!(text.contains("--head svm") && !text.contains("threshold"), "{text}");
    assert_eq!(run(&toys, "enrol site.json --out site.json")["head"], "forest");
}

#[test]
fn beside_other_classes_the_verdict_is_still_about_cracks() {
    let toys = ripeness();
    fs::rename(toys.path("site/überreif"), toys.path("site/cracked")).unwrap();
    run(&toys, "enrol site --out references.json");
    let called = |words: &str| {
        let fruit = &run(&toys, words)["fruit"][1];
        assert_eq!(fruit["score"], fruit["margins"]["cracked"]);
        [fruit["verdict"].clone(), fruit["grade"].clone()]
    };
    assert_eq!(called("inspect site/cracked/5.png"), ["cracked", "cracked"]);
    assert_eq!(called("inspect site/cracked/5.png --set classifier.threshold=1.5"), ["intact", "ripe"]);
    assert_eq!(called("inspect site/unripe/0.png"), ["intact", "unripe"]);
}

#[test]
fn too_many_classes_or_too_few_are_refused() {
    let toys = Toys::new();
    (0..17).for_each(|nth| toys.photo(&format!("many/{nth}/a.png"), [nth, 9, 9]));
    finish(&mut toys.culler("enrol many --out site.json")).exits(1).says("until there are 16");
    (0..3).for_each(|nth| toys.photo(&format!("one/ripe/{nth}.png"), [nth, 9, 9]));
    finish(&mut toys.culler("enrol one --out site.json")).exits(1).says("[3 ripe]").says("two or more class folders");
}

#[test]
fn one_correction_teaches_on_top_of_references_without_crops_and_counts_once() {
    let toys = Toys::new();
    let correct = |folder: &str| {
        fs::create_dir_all(toys.path(folder)).unwrap();
        RgbImage::from_pixel(16, 16, Rgb([200, 0, 201])).save(toys.path(folder).join("7.crop.png")).unwrap();
    };
    let teach = |folder: &str, out: &str| -> (Report, Value) {
        let config = Config::load(Some(&toys.path("config.toml")), &[]).unwrap();
        let report = add_to_references(&config, &toys.path(folder), &toys.path(out), &ProgressBar::hidden()).unwrap();
        (report, serde_json::from_slice(&fs::read(toys.path(out)).unwrap()).unwrap())
    };
    let verdict = || run(&toys, "inspect a.png")["fruit"][1]["verdict"].take();
    toys.photo("a.png", [200, 0, 201]);
    assert_eq!(verdict(), "cracked");
    correct("first/intact");
    let (report, once) = teach("first", "references.json");
    assert_eq!(report.in_use.unwrap().rates.false_rejects.unwrap().count, 1);
    assert_eq!(report.proposed.threshold, 0.0, "one class says nothing of the threshold");
    assert_eq!((verdict(), &once["centres"]["cracked"]), (json!("intact"), &json!([0.0, 0.0, 1.0])));
    assert_eq!(teach("first", "references.json").1, once);

    correct("second/cracked");
    let (report, undone) = teach("second", "references.json");
    assert_eq!((report.examples["intact"], &undone["centres"]["intact"]), (0, &json!([1.0, 0.0, 0.0])));
    finish(&mut toys.culler("enrol references.json --head svm --out svm.json")).exits(1).says("only centres");
}
