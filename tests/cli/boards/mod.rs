//! Valve boards and PLC signals.
