//! Finds cracked cherry tomatoes on a conveyor and fires a reject valve.
//!
//! `docs/architecture.md` explains how the modules fit together.

mod atomic_file;
mod secret;
mod sync;

pub mod actuator;
pub mod bench;
pub mod camera;
pub mod cli;
pub mod commission;
pub mod config;
pub mod console;
pub mod control;
pub mod daemon;
pub mod engine;
pub mod eval;
pub mod frame;
pub mod line;
pub mod name;
pub mod records;
pub mod service;
pub mod sim;
pub mod station;
pub mod vision;
pub mod washdown;
