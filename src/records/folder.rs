//! The records' folder, which one daemon at a time may write.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::lock;

/// The lock is on the folder itself: it needs no room on the disk, and ends with the process.
pub struct Folder {
    pub path: PathBuf,
    claim: Mutex<Option<File>>,
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, claim: Mutex::default() }
    }

    /// Makes the folder and takes it for this daemon, unless that has been done.
    pub fn claim(&self) -> Result<()> {
        let mut claim = lock(&self.claim);
        let held = claim.as_ref().and_then(|folder| folder.metadata().ok());
        if held.is_some_and(|held| identity(&self.path) == Some((held.dev(), held.ino()))) {
            return Ok(());
        }
        let open = || fs::create_dir_all(&self.path).and_then(|()| File::open(&self.path));
        let folder = open().context("check records.dir, and that this user may write there")?;
        // A command that asks whether a daemon runs holds the lock for a moment.
        for _ in 0..10 {
            match folder.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                locked => {
                    locked.context("it cannot be locked: put records.dir on a local disk")?;
                    *claim = Some(folder);
                    return Ok(());
                }
            }
        }
        bail!("another culler is using it: stop that one, or give each line its own records.dir")
    }

    pub(super) fn release(&self) {
        *lock(&self.claim) = None;
    }

    /// Whether a daemon has the folder now.
    pub fn is_claimed(path: &Path) -> bool {
        File::open(path).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// Changes when a file is deleted or replaced under its name.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Gives what root has made in `folder`, and the folders on the way to it, to that folder's owner. Otherwise one
/// `sudo culler run` would lock the service out of its records.
pub(super) fn hand_over(folder: &Path, made: &Path) {
    let Some(owner) = rustix::process::geteuid().is_root().then(|| fs::metadata(folder).ok()).flatten() else { return };
    for path in made.ancestors().take_while(|path| owner.uid() != 0 && *path != folder) {
        drop(std::os::unix::fs::lchown(path, Some(owner.uid()), Some(owner.gid())));
    }
}
