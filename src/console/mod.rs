//! The web page and the metrics.

use std::net::SocketAddr;

use anyhow::Result;

use crate::config::Config;
use crate::daemon::Daemon;
use crate::station::Station;

/// Serves until it is dropped.
pub struct Console {
    pub address: Option<SocketAddr>,
}

impl Console {
    pub fn serve(_: &mut Daemon, _: &Station, _: &Config) -> Result<Self> {
        Ok(Self { address: None })
    }
}
