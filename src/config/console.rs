//! The `[console]` section.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::Deserialize;

use super::keys::{Keys, Kind};
use super::reader::Reader;
use super::{Config, ConfigError};

pub(super) const KEYS: Keys =
    &[("console.listen", Kind::Text), ("console.password", Kind::Text), ("console.names", Kind::Text)];

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8420);
const SHORTEST_PASSWORD: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleConfig {
    /// An address and a port, or `off`. `None` takes 127.0.0.1:8420, or any free port if that one is taken.
    /// An address that other machines can reach needs a password.
    pub listen: Option<String>,
    /// Of eight characters or more. Once set, it is asked of everyone, on this machine too.
    pub password: Option<Password>,
    /// Further host names that the console answers to, with commas between. It needs a password.
    pub names: String,
}

/// Text that stays out of anything printed with `{:?}`.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Password(String);

impl Password {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl ConsoleConfig {
    /// `None` when it is switched off.
    pub fn address(&self) -> Option<SocketAddr> {
        self.listen.as_deref().map_or(Some(DEFAULT_ADDRESS), parse_address)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.split([',', ' ']).filter(|name| !name.is_empty())
    }
}

fn parse_address(text: &str) -> Option<SocketAddr> {
    text.trim().to_lowercase().replace("localhost:", "127.0.0.1:").parse().ok()
}

pub(super) fn check(config: &Config, reader: &Reader) -> Result<(), ConfigError> {
    let console = &config.console;
    let refuse = |key: &str, message: String| Err(reader.blame(&[key], format!("{key} {message}")));
    let is_host_name =
        |name: &&str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    if let Some(text) = &console.listen
        && console.address().is_none()
        && !text.trim().eq_ignore_ascii_case("off")
    {
        let wanted = format!("an address and a port, such as \"{DEFAULT_ADDRESS}\" or \"0.0.0.0:8420\", or \"off\"");
        return refuse("console.listen", format!("must be {wanted}, not {text:?}"));
    }
    if let Some(name) = console.names().find(|name| !is_host_name(name)) {
        return refuse("console.names", format!("must be host names, with no http:// and no port, not {name:?}"));
    }
    match (&console.password, console.address()) {
        (Some(password), _) if password.0.chars().count() < SHORTEST_PASSWORD => {
            refuse("console.password", format!("must have at least {SHORTEST_PASSWORD} characters"))
        }
        (None, Some(address)) if !address.ip().is_loopback() => refuse(
            "console.listen",
            format!("opens {address} to other machines: set console.password, or listen on 127.0.0.1"),
        ),
        (None, Some(_)) if console.names().next().is_some() => {
            refuse("console.names", "lets other machines in through a proxy: set console.password".into())
        }
        _ => Ok(()),
    }
}
