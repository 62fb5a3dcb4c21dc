//! What the socket and the console reach a running sorter through.

use std::sync::Arc;

use anyhow::Result;
use log::{error, info, warn};

use crate::config::Source;
use crate::daemon::Handle;
use crate::records::Records;
use crate::service::Keeper;

#[derive(Clone)]
pub struct Station {
    pub daemon: Handle,
    pub records: Records,
    pub source: Source,
    pub(crate) keeper: Arc<Keeper>,
}

impl Station {
    /// Reads the file again, and returns once it is in use, with the changed keys that need a restart.
    /// It logs the outcome, and a refusal changes nothing.
    pub fn reload(&self) -> Result<Vec<&'static str>> {
        let outcome = self.keeper.reload(&self.daemon);
        match &outcome {
            Ok(keys) if keys.is_empty() => info!("reloaded: the new settings are in use"),
            Ok(keys) => warn!("reloaded, but a restart is needed for {}", keys.join(", ")),
            Err(cause) => error!("reload refused, the old settings stay: {cause:#}"),
        }
        outcome
    }
}
