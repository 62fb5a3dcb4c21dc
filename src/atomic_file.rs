//! Files that are replaced all at once.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Neither a reader nor a power cut meets half a file: it is either as it was, or whole.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it is not a file")?;
        fs::create_dir_all(folder)?;
        // A temporary file is private by default, and the daemon runs as another user.
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        Ok(fs::File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
