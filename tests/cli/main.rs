//! Tests of the real binary. They share one program because linking is slow.

mod belt;
mod bench;
mod boards;
mod cameras;
mod check;
mod commissioning;
mod console;
mod demo;
mod detectors;
mod engines;
mod grading;
mod inspecting;
mod records;
mod run;
mod service;
mod support;
mod synth;
mod teaching;
mod toy_models;
mod usage;
mod vivid;
