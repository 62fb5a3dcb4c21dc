//! Lots, counts, evidence and reports.

use crate::config::Config;
use crate::daemon::Daemon;

/// Reaches the records of a running daemon from any thread.
#[derive(Clone)]
pub struct Records {}

impl Records {
    pub fn attach(_: &mut Daemon, _: &Config) -> Self {
        Self {}
    }

    /// Writes what is left, in bounded time.
    pub fn close(&self) {}
}
