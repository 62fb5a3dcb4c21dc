//! Where the settings come from: the defaults, then the file, then its recipe, then `--set`.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::reader::Reader;
use super::{Config, ConfigError, recipes};
use crate::atomic_file;

/// The file that the packaged service reads.
pub const SERVICE_FILE: &str = "/etc/culler/config.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;

type Adapter = Arc<dyn Fn(&mut Config) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    /// Where relative paths start, if `file` is a copy.
    pub folder: Option<PathBuf>,
    /// Each `section.key=value` of `--set`.
    pub overrides: Vec<String>,
    /// Has the last word on every load, for a dry run or the demo.
    pub adapt: Option<Adapter>,
}

impl Source {
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.load_text(&self.read()?)
    }

    /// The settings as they would be under that recipe.
    pub fn load_recipe(&self, name: &str) -> Result<Config, ConfigError> {
        let choice = format!("{}={}", recipes::CHOICE, toml::Value::from(name));
        Self { overrides: [self.overrides.as_slice(), &[choice]].concat(), ..self.clone() }.load()
    }

    /// The file's bytes, and none without a file.
    pub fn read(&self) -> Result<Vec<u8>, ConfigError> {
        let mut bytes = Vec::new();
        if let Some(file) = &self.file {
            File::open(file)
                .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(|error| self.refusal(format!("cannot read the configuration: {error}")))?;
        }
        Ok(bytes)
    }

    /// Loads these bytes as if the file held them.
    pub fn load_text(&self, bytes: &[u8]) -> Result<Config, ConfigError> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(self.refusal("this is over 1 MiB, too large to be a configuration file".into()));
        }
        let file = self.file.as_deref().map(std::path::absolute).transpose();
        let file = file.map_err(|error| self.refusal(format!("cannot read the configuration: {error}")))?;
        let folder = self.folder.as_deref().or_else(|| file.as_deref()?.parent());
        let mut reader = Reader::default();
        if let Some((file, folder)) = self.file.as_deref().zip(folder) {
            reader.read_text(file, folder, &text_of(bytes))?;
        }
        let mut config = recipes::resolve(&reader, &self.overrides)?;
        if let Some(folder) = folder {
            config.camera.working_dir = folder.into();
        }
        config.records.dir = config.records.dir.or_else(|| default_records_dir(file.as_deref()));
        config.engine.cache_dir = config.engine.cache_dir.or_else(default_cache_dir);
        self.adapt.iter().for_each(|adapt| adapt(&mut config));
        Ok(config)
    }

    /// The same settings from a copy in `folder`, which can be edited without touching the user's file.
    pub fn copy_into(&self, folder: &Path) -> Result<Self> {
        let bytes = self.read()?;
        let origin = self.load_text(&bytes)?.camera.working_dir;
        let copy = folder.join(self.file.as_deref().and_then(Path::file_name).unwrap_or("config.toml".as_ref()));
        match &self.file {
            Some(file) => atomic_file::write_like(&copy, file, &bytes),
            None => atomic_file::write(&copy, b"# The defaults.\n"),
        }?;
        Ok(Self { file: Some(copy), folder: Some(std::path::absolute(origin)?), ..self.clone() })
    }

    fn refusal(&self, message: String) -> ConfigError {
        ConfigError::new(self.file.as_deref().unwrap_or(Path::new("")).display().to_string(), message)
    }
}

pub(super) fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// systemd's state folder for the service, or else `NAME-records` beside `NAME.toml`. A command that is given
/// a service's file finds that service's folder.
fn default_records_dir(file: Option<&Path>) -> Option<PathBuf> {
    env::var_os("STATE_DIRECTORY").map(PathBuf::from).or_else(|| {
        let (file, service_file) = (file?, Path::new(SERVICE_FILE));
        let name = file.file_stem()?.display();
        Some(match file.parent() {
            _ if file == service_file => "/var/lib/culler".into(),
            folder if folder == service_file.parent() => format!("/var/lib/culler-{name}").into(),
            _ => file.with_file_name(format!("{name}-records")),
        })
    })
}

/// systemd's cache folder for the service, or else the user's.
fn default_cache_dir() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let users = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    folder("CACHE_DIRECTORY").or_else(|| Some(users()?.join("culler")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_services_file_leads_to_its_state_folder() {
        for (file, folder) in [
            (SERVICE_FILE, "/var/lib/culler"),
            ("/etc/culler/north.toml", "/var/lib/culler-north"),
            ("/home/a/north.toml", "/home/a/north-records"),
        ] {
            assert_eq!(default_records_dir(Some(file.as_ref())), Some(folder.into()));
        }
    }
}
