//! `calibrate`, `fire` and `doctor`.
