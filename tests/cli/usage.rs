use crate::support::{culler, finish};

#[test]
fn an_unknown_command_is_bad_usage() {
    finish(&mut culler(["polish"])).exits(2).says("polish");
}

#[test]
fn settings_count_wherever_they_stand() {
    let (bad, good) = (["--set", "belt.colour=1"], ["--set", "engine.threads=1"]);
    finish(culler(bad).arg("bench").args(good)).exits(2).says("belt.colour");
    finish(culler(good).arg("bench").args(bad)).exits(2).says("belt.colour");
    finish(culler(good).arg("check").args(bad).args(good)).exits(2).says("belt.colour");
}
