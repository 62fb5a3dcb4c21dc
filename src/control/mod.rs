//! The Unix socket through which commands reach a running daemon.

use anyhow::Result;

use crate::config::Config;
use crate::station::Station;

/// Serves until it is dropped.
pub struct Socket {}

impl Socket {
    pub fn serve(_: &Station, _: &Config) -> Result<Self> {
        Ok(Self {})
    }
}
