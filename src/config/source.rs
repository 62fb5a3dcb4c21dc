//! Where a running daemon's settings come from.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Config, ConfigError};

type Adapter = Arc<dyn Fn(&mut Config) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    /// Each `section.key=value` of `--set`.
    pub overrides: Vec<String>,
    /// Has the last word on every load, for a dry run or the demo.
    pub adapt: Option<Adapter>,
}

impl Source {
    pub fn load(&self) -> Result<Config, ConfigError> {
        let mut config = Config::load(self.file.as_deref(), &self.overrides)?;
        self.adapt.iter().for_each(|adapt| adapt(&mut config));
        Ok(config)
    }
}
