//! Rules, exits, and what a pulse does to the neighbours.

use super::*;
use crate::config::Source;

const SIZES: &str = r#"
[[lane]]
lag_ms = 25
[[exit]]
name = "Small"
nozzle_mm = 600
output = 5
[[exit]]
name = "unripe"
nozzle_mm = 400
output = 7
lag_ms = 60
pulse_ms = 50
[[rule]]
class = "green"
to = "unripe"
[[rule]]
max_mm = 23.5
to = "small"
"#;

fn load(text: &str) -> Result<Config, String> {
    let source = Source { file: Some("line.toml".into()), ..Source::default() };
    source.load_text(text.as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn rules_send_each_fruit_to_its_exit_and_keep_cracked_fruit_out_of_the_good_ones() {
    let mut world = World::new(Vision, 400.0, 1, 210, 60.0);
    world.config = load(SIZES).unwrap();
    let output = |fruit: &world::Fruit| match fruit.kind {
        Kind::Cracked => Some(1),
        Kind::Green => Some(7),
        Kind::Sound => (fruit.diameter_mm < 23.5).then_some(5),
    };
    let Outcome { ledger, shots, .. } = world.run();
    for shot in &shots {
        let (fruit, error_mm) = world.target(shot);
        assert!(output(fruit) == Some(shot.output) && error_mm < 2.0, "{shot:?} is {error_mm} mm from {fruit:?}");
    }
    let mut exits: Vec<_> = ledger.exits.iter().collect();
    exits.sort();
    assert_eq!(exits, [("reject", 70), ("small", 48), ("unripe", 20)]);
    assert_eq!((ledger.passed, ledger.swept, shots.len()), (72, 0, 138));
}

#[test]
fn only_a_rule_that_names_the_reason_spares_a_reject() {
    let route = |rules: &str, class: &str, grade: Option<&str>| {
        let config = load(&format!("[sorting]\ngreen = 'reject'\n[[rule]]\nto = 'pass'\n{rules}")).unwrap();
        config.route(class, grade, 20.0).is_some()
    };
    let rejects =
        |rules| [route(rules, "red", Some("cracked")), route(rules, "red", None), route(rules, "green", None)];
    assert_eq!(rejects("max_mm = 30"), [true, true, true]);
    assert_eq!(rejects("class = 'red'"), [true, true, true]);
    assert_eq!(rejects("grade = 'cracked'"), [false, true, true]);
    assert_eq!(rejects("grade = 'cracked'\nmin_mm = 21"), [true, true, true]);
    assert_eq!(rejects("class = 'green'"), [true, true, false]);
}

#[test]
fn mistakes_in_exits_and_rules_are_named_with_their_line() {
    let two_lanes = "to_mm = 90\n[[lane]]\nfrom_mm = 90\n[[exit]]";
    for (from, to, message) in [
        (
            "to = \"small\"",
            "to = \"smal\"",
            ":19: rule 2: there is no exit named smal: write one of pass, reject, small",
        ),
        ("to = \"small\"", "", ":17: rule 2: to is missing"),
        ("max_mm = 23.5", "max_mm = 20\nmin_mm = 30", "rule 2: max_mm must be over min_mm"),
        ("class = \"green\"", "class = \"green\"\ngrade = \"intact\"", "add it to classifier.judges"),
        ("output = 5", "output = 1", ":7: exit 1: output 1 is taken by the exit reject of lane 1"),
        ("output = 5", "", ":4: exit 1: output is missing"),
        ("\"Small\"", "\"Reject\"", "exit 1: give it another name"),
        ("\"Small\"", "\"unripe\"", "exit 2: the exit unripe of lane 1 is there already"),
        ("output = 5", "output = 5\nlane = 2", "lane must be from 1 to 1, not 2"),
        ("lag_ms = 25\n[[exit]]", two_lanes, "exit 1: lane is missing"),
        ("[[lane]]", "[roi]\nright_px = 1300\n[[lane]]", "roi.right_px must be at most 1280"),
        ("[[lane]]", "[roi]\ntop_px = 400\n[[lane]]\nto_mm = 90", "lane 1: it lies outside [roi]"),
        ("[[lane]]", "[belt]\nspeed = 'encoder'\n[[lane]]", "needs encoder.mm_per_count"),
    ] {
        let error = load(&SIZES.replacen(from, to, 1)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    let on_one_lane = SIZES.replace("output = ", "lane = 1\noutput = ").replacen("lag_ms = 25\n[[exit]]", two_lanes, 1);
    assert!(load(&on_one_lane).unwrap_err().contains("lane 2 has no exit named unripe"));
}

#[test]
fn rules_are_checked_against_the_networks() {
    let names = |names: &str| names.split(' ').map(|name| name.try_into().unwrap()).collect::<Vec<_>>();
    let check = |text: &str, grades| {
        load(text).unwrap().check_rules(&names("red pink"), &names(grades)).map_err(|error| error.to_string())
    };
    assert_eq!(
        check(SIZES, "cracked intact").unwrap_err(),
        "rule 1: there is no class named green: the detector has red, pink"
    );
    let rule = "[[rule]]\ngrade = 'soft'\nto = 'reject'";
    assert!(check(rule, "cracked intact").unwrap_err().ends_with("the references have cracked, intact"));
    assert!(check("", "firm soft").unwrap_err().contains("every grade would pass"));
    assert_eq!(check(rule, "firm soft"), Ok(()));
}

#[test]
fn good_fruit_under_a_long_pulse_is_counted_as_swept() {
    // At 400 mm/s: air over 12 mm, over the next fruit either way, and from before the fruit behind is seen.
    for (pulse_ms, nozzle_mm, swept) in [(30.0, 500.0, 0), (260.0, 500.0, 2), (1300.0, 300.0, 10)] {
        let mut world = World::new(Fixed, 400.0, 1, 31, 50.0);
        world.fruit.iter_mut().for_each(|fruit| fruit.kind = Kind::Sound);
        world.fruit[15].kind = Kind::Cracked;
        (world.config.lanes[0].pulse_ms, world.config.lanes[0].nozzle_mm) = (Some(pulse_ms), nozzle_mm);
        let Outcome { ledger, records, .. } = world.sorts_within(2.0);
        assert_eq!((ledger.swept, ledger.passed), (swept, 30), "{pulse_ms} ms");
        assert!(records.iter().all(|record| record.is_swept == (1..=swept / 2).contains(&record.fruit.0.abs_diff(15))));
    }
}
