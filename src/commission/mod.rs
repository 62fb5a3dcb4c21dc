//! Setting a line up: the measurements behind `calibrate`, `doctor` and `check`.

pub mod exposure;
pub mod film;
pub mod nozzle;
pub mod scale;
mod sweep;
pub mod usb;
