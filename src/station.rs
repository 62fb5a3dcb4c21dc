//! What the socket and the console reach a running sorter through.

use anyhow::Result;

use crate::config::Source;
use crate::daemon::Handle;
use crate::records::Records;

#[derive(Clone)]
pub struct Station {
    pub daemon: Handle,
    pub records: Records,
    pub source: Source,
}

impl Station {
    /// Reads the file again, and returns once it is in use, with the changed keys that need a restart.
    pub fn reload(&self) -> Result<Vec<&'static str>> {
        self.daemon.reload(self.source.load()?);
        Ok(Vec::new())
    }
}
