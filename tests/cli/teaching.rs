//! `culler enrol` and `culler eval`.

use std::fs;

use serde_json::{Value, json};

use crate::support::finish;
use crate::toy_models::Toys;

/// A site whose cracked fruit is green and whose intact fruit is blue: the opposite of what the references know.
fn site() -> Toys {
    let toys = Toys::new();
    for nth in 0..6 {
        toys.photo(&format!("site/Cracked/{nth}.png"), [40 + nth, 200, 0]);
        toys.photo(&format!("site/intact/{nth}.png"), [0, 40 + nth, 200]);
    }
    toys
}

fn run(toys: &Toys, words: &str) -> Value {
    finish(toys.culler(words).arg("--json")).exits(0).json()
}

/// Cracked fruit caught, and intact fruit rejected.
fn counts(report: &Value) -> [u64; 2] {
    ["caught", "false_rejects"].map(|rate| report[rate]["count"].as_u64().unwrap())
}

fn stored(toys: &Toys, name: &str) -> Value {
    serde_json::from_slice(&fs::read(toys.path(name)).unwrap()).unwrap()
}

#[test]
fn enrolling_teaches_a_new_site_and_says_how_well() {
    let toys = site();
    assert_eq!(counts(&run(&toys, "eval site")), [0, 6]);
    let report = run(&toys, "enrol site --out new/site.json");
    assert_eq!(report["examples"], json!({"cracked": 6, "intact": 6}));
    assert_eq!(["in_use", "cross_validated", "proposed"].map(|trial| counts(&report[trial])), [[0, 6], [6, 0], [6, 0]]);
    assert_eq!(toys.files("new"), ["site.json"]);
    assert_eq!(counts(&run(&toys, "eval site --set classifier.references=new/site.json")), [6, 0]);
}

#[test]
fn a_mislabelled_photograph_is_named_and_a_broken_one_does_not_stop_the_rest() {
    let toys = site();
    toys.photo("site/intact/wrong.png", [50, 200, 0]);
    toys.write("site/intact/broken.png", "");
    let done = finish(&mut toys.culler("enrol site --out site.json")).exits(1).says("broken.png");
    assert!(done.stdout.contains("6 cracked, 7 intact") && done.stdout.contains("site/intact/wrong.png"), "{done:?}");
    assert_eq!(stored(&toys, "site.json")["format"], 2);
}

#[test]
fn photographs_saved_crops_and_kept_crops_teach_the_same() {
    let toys = site();
    toys.photo("site/overripe/a.png", [90, 9, 9]);
    run(&toys, "enrol site --out photos.json");
    finish(&mut toys.culler("inspect site --crops crops")).exits(0);
    // With this confidence the detector finds nothing, so these two cannot be using it.
    run(&toys, "enrol crops --out crops.json --no-crops --set detector.confidence=1");
    run(&toys, "enrol photos.json photos.json --out kept.json --set detector.confidence=1");
    let [photos, crops, kept] = ["photos.json", "crops.json", "kept.json"].map(|name| stored(&toys, name));
    assert_eq!(photos["centres"].as_object().unwrap().len(), 3);
    assert_eq!((&photos["centres"], &crops["crops"]), (&crops["centres"], &Value::Null));
    assert_eq!(photos, kept);
    finish(&mut toys.culler("enrol crops.json --out again.json")).exits(1).says("kept no crops");
}

#[test]
fn a_new_model_refuses_old_references_and_enrols_them_again() {
    let toys = site();
    run(&toys, "enrol site --out references.json");
    toys.classifier("classifier.onnx", 24);
    finish(&mut toys.culler("eval site")).exits(1).says("another model").says("references.json --out FILE");
    assert_eq!(run(&toys, "enrol references.json --out references.json")["in_use"], Value::Null);
    assert_eq!(counts(&run(&toys, "eval site")), [6, 0]);
}

#[test]
fn a_failed_enrolment_leaves_the_old_file_alone() {
    let toys = site();
    let before = stored(&toys, "references.json");
    finish(&mut toys.culler("enrol site --out config.toml")).exits(2);
    finish(&mut toys.culler("enrol site/intact --out references.json")).exits(1).says("no class folders");
    finish(&mut toys.culler("enrol site --out references.json --set detector.confidence=1"))
        .exits(1)
        .says("12 photographs showed no fruit");
    assert_eq!(stored(&toys, "references.json"), before);
}

#[test]
fn unusable_references_get_their_cause_and_remedy() {
    let toys = site();
    let sound = stored(&toys, "references.json").to_string();
    for (text, cause, remedy) in [
        (sound[..sound.len() / 2].to_owned(), "not a whole references file", "culler enrol"),
        (String::new(), "not a whole references file", "culler enrol"),
        (sound.replace("[0,0,1]", "[0,1]"), "has 2 values for cracked", "culler enrol"),
        (sound.replace("[0,0,1]", "[0,0,0]"), "points nowhere", "culler enrol"),
        (sound.replace("intact", "ripe"), "no intact class", "culler enrol"),
        (r#"{"format": 3, "heads": []}"#.into(), "format 3", "update culler"),
    ] {
        toys.write("references.json", text);
        finish(&mut toys.culler("inspect site")).exits(1).says("references.json").says(cause).says(remedy);
    }
    toys.write("references.json", format!("\u{feff}{sound}\r\n"));
    finish(&mut toys.culler("inspect site")).exits(0);
}

#[test]
fn a_missed_fruit_counts_against_unless_its_box_is_given() {
    let toys = Toys::new();
    toys.photo("set/test/cracked/a.png", [0, 0, 200]);
    toys.photo("set/test/intact/a.png", [200, 0, 0]);
    let blind = "eval set --set detector.confidence=1";
    assert_eq!((counts(&run(&toys, "eval set")), counts(&run(&toys, blind))), ([1, 0], [0, 1]));
    let index = "\u{feff}File,x0,y0,x1,y1\r\ntest/cracked/a.png,9,9,40,40\r\n";
    toys.write("set/index.csv", index);
    finish(toys.culler(blind).arg("--given-boxes")).exits(1).says("no line for set/test/intact/a.png");
    toys.write("set/index.csv", format!("{index}test\\intact\\a.png, 9, 9, 40, 40\r\n,,,,\r\n"));
    assert_eq!(counts(&run(&toys, &format!("{blind} --given-boxes"))), [1, 0]);
    toys.write("set/index.csv", format!("{index}test/intact/a.png,0.1,0.1,0.9,0.9"));
    finish(toys.culler(blind).arg("--given-boxes")).exits(1).says("not on this 128x64 picture");
}

#[test]
fn a_sequence_is_one_fruit() {
    let toys = Toys::new();
    for view in 0..5 {
        toys.photo(&format!("set/intact/glint/{view}.png"), if view == 2 { [100, 0, 110] } else { [200, 0, 0] });
        toys.photo(&format!("set/cracked/one-side/{view}.png"), if view == 2 { [0, 0, 200] } else { [200, 0, 0] });
    }
    assert_eq!(counts(&run(&toys, "eval set")), [1, 1]);
    let report = run(&toys, "eval set --sequences");
    assert_eq!((counts(&report), &report["caught"]["of"]), ([1, 0], &json!(1)));
    assert_eq!(report["fruit"][0]["image"], "set/cracked/one-side/2.png");
}

#[test]
fn the_page_shows_the_mistakes_and_keeps_names_as_text() {
    let toys = site();
    toys.photo("site/<i>/a.png", [9; 3]);
    toys.photo("site/intact/<script>.png", [0, 0, 200]);
    finish(&mut toys.culler("eval site --out report.html")).exits(0);
    let page = fs::read_to_string(toys.path("report.html")).unwrap();
    assert_eq!((page.matches("data:image/jpeg").count(), page.matches("<svg").count()), (13, 1));
    assert!(page.contains("&lt;script&gt;.png") && !page.contains("<script") && !page.contains("<i>"));
}

#[test]
fn a_yolo_set_is_matched_by_class_name_however_it_was_saved() {
    let toys = Toys::new();
    toys.write("set/data.yaml", "\u{feff}path: /gone\r\nval: ../valid/images\r\nnames: [Green, Red]\r\n");
    toys.photo("set/valid/images/a.b.png", [200, 0, 0]);
    // The red fruit as an outline, and a green one where the detector sees none.
    toys.write("set/valid/labels/a.b.txt", "\u{feff}1 .25 .25 .75 .25 .75 .75\r0\t0.9 0.5 0.1 0.1");
    let report = run(&toys, "eval set --out report.html");
    assert_eq!(["Red", "Green"].map(|class| report["classes"][class]["ap50_95"].as_f64().unwrap()), [1.0, 0.0]);
    assert_eq!((&report["map50"], &report["split"]), (&json!(0.5), &json!("val")));
    assert_eq!(fs::read_to_string(toys.path("report.html")).unwrap().matches("<svg").count(), 2);

    finish(&mut toys.culler("eval set --split test")).exits(1).says("choose from [val]");
    for (label, cause) in [("2 .5 .5 .1 .1", "no class 2"), ("1 64 32 9 9", "pixels"), ("1 0,5 0,5 0,1 0,1", "0,5")] {
        toys.write("set/valid/labels/a.b.txt", format!("\n{label}"));
        finish(&mut toys.culler("eval set/data.yaml")).exits(1).says("a.b.txt, line 2").says(cause);
    }
}
