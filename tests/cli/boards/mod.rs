//! Real serial ports, an independent Modbus server, and the firmware in a simulator.

mod firmware;
mod libmodbus;
mod ports;
mod rig;
