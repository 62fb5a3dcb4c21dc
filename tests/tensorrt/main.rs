//! Tests of a binary with the feature `tensorrt`. Each needs something outside the project, and fails without it.
//! `.ci/checks/tensorrt` runs all but `gpu`.

#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;

mod daemon;
mod gpu;
mod prebuilt;
mod real;
mod rig;
mod stand_in;
