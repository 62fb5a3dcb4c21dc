//! The board that the virtual conveyor's valves hang on.

pub(super) use crate::actuator::emulator::{Blast, VirtualBoard as Valve};
