//! Records, lots and reports.
