//! systemd, faults and alarms.
