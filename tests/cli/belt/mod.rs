//! Exits, rules and the encoder, through the demo.

use crate::support::{culler, finish, real_time};

#[test]
fn three_exits_by_an_encoder_fill_the_bins_as_the_ledger_says() {
    let _alone = real_time();
    // A slow belt and a long pulse, for a machine that is busy with other things.
    let mut command = culler("demo --json --exits --encoder --count 20 --speed 150 --set camera.fps=10".split(' '));
    let outcome = finish(command.args(["--set", "actuator.pulse_ms=150"])).exits(0).json();
    assert_eq!((&outcome["counted_once"], &outcome["bins_match_ledger"]), (&20.into(), &true.into()), "{outcome}");
    assert_eq!(outcome["exit_bins"]["unripe"], serde_json::json!({"cracked": 0, "intact": 0, "green": 2}));
    assert_eq!(outcome["daemon"]["ledger"]["exits"].as_object().unwrap().len(), 3, "{outcome}");
}

#[test]
fn a_rule_with_an_unknown_grade_or_class_is_refused_with_the_known_ones() {
    for (setting, known) in [("rule.grade=soft", "have cracked, intact"), ("rule.class=blue", "detector has")] {
        finish(&mut culler(["check", "--set", setting, "--set", "rule.to=reject"])).exits(2).says(known);
    }
}

#[test]
fn the_demo_refuses_a_belt_that_cannot_be() {
    for (options, remedy) in [
        ("--rate 32", "give --speed"),
        ("--lanes 16", "give fewer lanes"),
        ("--protocol none", "give --protocol"),
        ("--encoder --protocol lcus", "an LCUS board has none"),
        ("--minutes 0", "give a number"),
    ] {
        finish(culler(["demo"]).args(options.split(' '))).exits(2).says(remedy);
    }
}
