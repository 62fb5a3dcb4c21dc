//! Files that are replaced all at once.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};

/// Neither a reader nor a power cut meets half a file: it is either as it was, or whole.
/// A link to it, its permissions and its owner stay.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_like(path, path, bytes)
}

/// With the permissions and the owner of `model`, for a copy that may hold its secrets.
pub fn write_like(path: &Path, model: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().context("it is not a file")?;
        fs::create_dir_all(folder)?;
        let (mut draft, model) = (tempfile::NamedTempFile::new_in(folder)?, fs::metadata(model).ok());
        if let Some(model) = &model {
            // Only root may give a file away. Others can still keep its group.
            let _ = fchown(&draft, Some(model.uid()), Some(model.gid()))
                .or_else(|_| fchown(&draft, None, Some(model.gid())));
        }
        // A temporary file is private, and the daemon runs as another user.
        let permissions = model.map_or(Permissions::from_mode(0o644), |model| model.permissions());
        draft.as_file().set_permissions(permissions)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        Ok(fs::File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
