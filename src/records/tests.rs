//! The store and the recorder, with no daemon.
