//! What the page asks of the daemon.

use std::fs;
use std::thread;

use culler::frame::Size;
use culler::sim::draw::{Fruit, Lineup, Variety};
use culler::vision::crops;
use serde_json::{Value, json};

use super::rig::{Line, eventually};

const PREVIEWS: &str = "culler_console_previews_total";

#[test]
fn a_picture_is_encoded_only_for_a_viewer_and_once_for_all() {
    let line = Line::new("").start();
    let frames = || line.metric("culler_latency_seconds_count");
    let wait_for_frames = || {
        let before = frames();
        eventually("more frames", || (frames() >= before + 4.0).then_some(()));
    };
    wait_for_frames();
    assert_eq!(line.metric(PREVIEWS), 0.0);

    let view = || eventually("a picture", || Some(line.get("/api/picture")).filter(|reply| reply.status == 200));
    let pictures = thread::scope(|scope| [(); 10].map(|()| scope.spawn(view)).map(|viewer| viewer.join().unwrap()));
    let (scene, jpeg) = pictures[0].body.split_at(pictures[0].body.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    assert!(serde_json::from_slice::<Value>(scene).unwrap()["focus"].as_f64().unwrap() > 0.0);
    assert_eq!(image::load_from_memory(jpeg).unwrap().into_rgb8().dimensions(), (320, 240));
    wait_for_frames();
    let encoded = line.metric(PREVIEWS);
    assert!((1.0..10.0).contains(&encoded), "{encoded}");
    wait_for_frames();
    assert_eq!(line.metric(PREVIEWS), encoded);

    line.get("/health").is(503).says("dry run");
    assert_eq!(line.metric("culler_state{state=\"sorting\"}"), 0.0);
    fs::remove_dir_all(line.path("film")).unwrap();
    line.shows("/status/state", |state| state == "fault");
    eventually("no more pictures", || (line.get("/api/picture").status == 204).then_some(()));
}

#[test]
fn a_threshold_goes_through_the_file_and_can_be_undone() {
    let line = Line::new("").start();
    let before = line.read("north.toml");
    let is = |wanted: f64| move |threshold: &Value| (threshold.as_f64().unwrap() - wanted).abs() < 1e-6;
    assert_eq!(line.get("/api/undo").json(), Value::Null);
    line.post("/api/threshold", json!({"threshold": 2.5})).is(409).says("from -2 to 2");
    line.post("/api/threshold", json!({"threshold": 0.25})).is(200);
    assert_eq!(line.read("north.toml"), before.replace("-0.15", "0.25"));
    line.shows("/threshold", is(0.25));

    assert_eq!(line.get("/api/undo").json(), "the change of threshold to 0.25");
    line.post("/api/undo", json!({})).is(200);
    assert_eq!(line.read("north.toml"), before);
    line.shows("/threshold", is(-0.15));
    line.post("/api/undo", json!({})).is(409).says("no change to undo");
}

#[test]
fn recipes_switch_while_it_runs_and_one_that_is_refused_leaves_the_file_alone() {
    let line = Line::new("[recipes.lost]\nclassifier.references = \"gone.json\"").start();
    let (before, name) = (line.read("north.toml"), "Plum \"B\" \\ <i>");
    line.post("/api/recipes/use", json!({"name": "lost"})).is(409).says("nothing was changed").says("gone.json");
    assert_eq!(line.read("north.toml"), before);

    line.post("/api/recipes", json!({"name": name})).is(200);
    line.post("/api/threshold", json!({"threshold": 0.5})).is(200);
    line.shows("/recipe", |recipe| recipe == name);
    line.get("/metrics").says(r#"recipe="Plum \"B\" \\ <i>""#);
    line.post("/api/recipes/remove", json!({"name": name})).is(409).says("is in use");
    line.post("/api/recipes/use", json!({"name": ""})).is(200);
    line.shows("/recipe", Value::is_null);
    let recipes = line.get("/api/recipes").json();
    let of = |name: &str| recipes.as_array().unwrap().iter().find(|recipe| recipe["name"] == name).unwrap();
    assert_eq!((&of(name)["threshold"], &of(name)["is_in_use"]), (&json!(0.5), &json!(false)));
    assert!(of("")["threshold"].as_f64().unwrap() < 0.0 && of("")["is_in_use"] == true);
    line.post("/api/recipes/remove", json!({"name": name})).is(200);
    assert!(!line.read("north.toml").contains("Plum"));
}

#[test]
fn a_lot_is_started_ended_and_reported_with_its_name_as_text() {
    let line = Line::new("").start();
    line.post("/api/lots", json!({"name": " "})).is(400);
    line.post("/api/lots/end", json!({})).is(400).says("no lot is open");
    let number = line.post("/api/lots", json!({"name": "=<script>"})).json()["number"].clone();
    line.shows("/lot/name", |name| name == "=<script>");
    assert_eq!(line.post("/api/lots/end", json!({})).json()["number"], number);

    let csv = line.get(&format!("/lots/{number}/report.csv")).is(200).says("'=<script>");
    assert_eq!(csv.header("content-disposition").unwrap(), format!("attachment; filename=\"lot-{number}.csv\""));
    let html = line.get(&format!("/lots/{number}/report.html")).is(200).says("&lt;script&gt;");
    assert!(!html.text().contains("<script"));
    line.get("/lots/999/report.csv").is(400).says("no lot number 999");
}

#[test]
fn teaching_applies_only_when_confirmed_and_keeps_the_earlier_references() {
    let line = Line::new("");
    let lineup = Lineup::draw(Size::new(800, 400), 0.35, 1, |dice, index| {
        let sound = Fruit::drawn(dice, Variety::Red);
        if index % 2 == 0 { sound.with_open_split(dice) } else { sound }
    });
    let shelf = line.path("north-records/crops/intact");
    fs::create_dir_all(&shelf).unwrap();
    for (crop, id) in crops::cut(&lineup.picture, lineup.fruit, Size::new(160, 160)).unwrap().iter().zip(1..) {
        crop.save(shelf.join(format!("{id:09}.crop.png"))).unwrap();
    }
    let foreign = line.path("north-records/corrected/rotten");
    fs::create_dir_all(&foreign).unwrap();
    fs::copy(shelf.join("000000008.crop.png"), foreign.join("000000008.crop.png")).unwrap();
    let line = line.start();
    let label = |id: usize, label: Value| line.post(&format!("/api/fruit/{id}/label"), json!({"label": label}));
    let teach = || {
        line.post("/api/teach", json!({})).is(200);
        eventually("the lesson", || Some(line.get("/api/teach").json()).filter(|lesson| lesson["stage"] != "running"))
    };
    let references = || line.get("/metrics").text().split("references_sha256=").nth(1).unwrap()[..65].to_owned();
    eventually("the networks", || (!line.get("/metrics").text().contains("references_sha256=\"\"")).then_some(()));
    eventually("the crops", || (line.get("/api/fruit/1/picture").status == 200).then_some(()));
    assert!(teach()["why"].as_str().unwrap().contains("rotten, which is no grade"));
    label(8, Value::Null).is(200);
    assert!(teach()["why"].as_str().unwrap().contains("correct the label"));
    label(1, json!("../up")).is(400);
    label(99, json!("cracked")).is(400);
    for id in 1..=5 {
        label(id, json!(["intact", "cracked"][id % 2])).is(200);
    }
    assert_eq!(label(5, Value::Null).json(), json!({"cracked": 2, "intact": 2}));
    assert_eq!(line.get("/api/gallery?show=corrected&before=4").json()["fruit"].as_array().unwrap().len(), 3);

    let (before, shipped, lesson) = (line.read("north.toml"), references(), teach());
    assert_eq!(lesson["report"]["in_use"]["caught"]["of"], 2, "{lesson}");
    assert_eq!(lesson["report"]["cross_validated"]["false_rejects"]["of"], 2, "{lesson}");
    line.post("/api/teach/apply", json!({"id": "another"})).is(409);
    assert!(line.read("north.toml") == before && !line.path("references").exists());

    line.post("/api/teach/apply", json!({"id": lesson["id"]})).is(200);
    let first = eventually("new references", || Some(references()).filter(|now| *now != shipped));
    let (taught, first_file) = (line.read("north.toml"), line.path("references").read_dir().unwrap().next().unwrap());
    let (first_file, is_named) = (first_file.unwrap().path(), taught.contains("references = \"references/taught-"));
    let first_bytes = fs::read(&first_file).unwrap();
    assert!(is_named, "{taught}");

    label(7, json!("cracked")).is(200);
    line.post("/api/teach/apply", json!({"id": teach()["id"]})).is(200);
    eventually("newer references", || Some(references()).filter(|now| *now != first));
    let outdated = teach();
    line.post("/api/undo", json!({})).is(200);
    eventually("the earlier references", || (references() == first).then_some(()));
    line.post("/api/teach/apply", json!({"id": outdated["id"]})).is(409).says("teach again");
    assert!(line.read("north.toml") == taught && fs::read(&first_file).unwrap() == first_bytes);

    line.post("/api/teach/apply", json!({"id": teach()["id"]})).is(200);
    let newer = line.read("north.toml");
    fs::remove_file(first_file).unwrap();
    line.post("/api/undo", json!({})).is(409).says("nothing was undone");
    assert_eq!(line.read("north.toml"), newer);
    assert_eq!(line.post("/api/labels/clear", json!({})).json(), json!({}));
}
