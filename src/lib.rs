//! Finds cracked cherry tomatoes on a conveyor and fires a reject valve.
//!
//! `docs/architecture.md` explains how the modules fit together.

pub mod actuator;

mod atomic_file;

pub mod bench;

pub mod camera;

pub mod cli;

pub mod config;

pub mod daemon;

pub mod engine;

pub mod eval;

pub mod frame;

pub mod line;

pub mod sim;

pub mod vision;
