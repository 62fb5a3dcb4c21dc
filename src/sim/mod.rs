//! Pictures of fruit that never existed: training scenes and the virtual conveyor.

pub mod conveyor;
pub mod draw;
pub mod synth;
