//! The name of a class, a grade or an exit.

use anyhow::{Result, anyhow};

pub const NAME_BYTES: usize = 40;

/// Held inline, so that a fruit carries its names between threads and across a reload with no allocation.
pub type Name = arrayvec::ArrayString<NAME_BYTES>;

/// Names are kept in lower case, so that `Ripe` and `ripe` are one.
pub fn new(text: &str) -> Result<Name> {
    let name = Name::from(&text.trim().to_lowercase()).ok().filter(|name| !name.is_empty());
    name.ok_or_else(|| anyhow!("{text:?} cannot be a name: use from 1 to {NAME_BYTES} letters"))
}
