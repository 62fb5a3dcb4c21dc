//! Tests of the real binary. They share one program because linking is slow.

mod support;

mod bench;

mod cameras;

mod detectors;

mod engines;

mod inspecting;

mod synth;

mod teaching;

mod toy_models;

mod vivid;

mod check;

mod demo;

mod run;

mod usage;
