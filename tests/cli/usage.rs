use crate::support::{culler, finish};

#[test]
fn an_unknown_command_is_bad_usage() {
    finish(&mut culler(["polish"])).exits(2).says("polish");
}
