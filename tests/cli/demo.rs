use crate::support::{culler, finish, real_time};

#[test]
fn sorts_drawn_fruit_from_any_folder_and_never_opens_the_real_port() {
    let _alone = real_time();
    let folder = tempfile::tempdir().unwrap();
    // A slow belt and a long pulse, for a machine that is busy with other things.
    let settings = [
        "belt.speed_mm_s=120",
        "lane.nozzle_mm=300",
        "actuator.pulse_ms=150",
        "camera.fps=10",
        "actuator.protocol=lcus",
        "actuator.port=port",
    ];
    let mut command = culler(["demo", "--json", "--count", "12"]);
    let outcome = finish(command.args(settings.iter().flat_map(|setting| ["--set", setting])).current_dir(&folder))
        .exits(0)
        .json();
    assert_eq!(
        (&outcome["counted_once"], &outcome["phantoms"], &outcome["others_hit"]),
        (&12.into(), &0.into(), &0.into()),
        "{outcome}"
    );
    assert_eq!(outcome["reject_bin"], serde_json::json!({"cracked": 3, "intact": 0, "green": 0}), "{outcome}");
    assert_eq!(outcome["daemon"]["ledger"]["rejected"], 3);
    assert!(outcome["note"].as_str().unwrap().contains("no measure of accuracy"));
}

#[test]
fn says_what_a_folder_of_fruit_must_hold() {
    let folder = tempfile::tempdir().unwrap();
    finish(culler(["demo", "--fruit"]).arg(folder.path())).exits(1).says("a folder named cracked or intact");
}

#[test]
fn ends_when_the_daemon_cannot_start() {
    finish(&mut culler(["demo", "--set", "detector.model=absent.onnx"])).exits(1).says("absent.onnx");
}
