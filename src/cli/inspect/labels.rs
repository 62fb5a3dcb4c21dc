//! What `inspect` found, as first labels for training a detector.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cli::UsageError;
use crate::eval::yolo;
use crate::frame::Size;
use crate::vision::Detection;

/// A set in the YOLO layout, with every photograph in its `train` split.
pub(super) struct Labels {
    folder: PathBuf,
    count: usize,
}

impl Labels {
    pub(super) fn create(folder: PathBuf, classes: &[String]) -> Result<Self> {
        // It may hold labels that someone has put right.
        if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(UsageError(format!("{} is not empty: give --labels a new folder", folder.display())).into());
        }
        let create = || -> Result<()> {
            ["images/train", "labels/train"].iter().try_for_each(|part| fs::create_dir_all(folder.join(part)))?;
            let names = serde_json::to_string(classes)?;
            Ok(fs::write(folder.join("data.yaml"), format!("train: images/train\nnames: {names}\n"))?)
        };
        create().with_context(|| format!("cannot make the set {}", folder.display()))?;
        Ok(Self { folder, count: 0 })
    }

    pub(super) fn add(&mut self, photo: &Path, size: Size, fruit: impl Iterator<Item = Detection>) -> Result<()> {
        self.count += 1;
        // The number keeps namesakes apart, and neighbours in their order.
        let name = format!("{:06}-{}", self.count, photo.file_name().unwrap_or_default().to_string_lossy());
        let lines: String = fruit.map(|found| yolo::line(found.class, found.rect, size)).collect();
        let written = fs::copy(photo, self.folder.join("images/train").join(&name))
            .and_then(|_| fs::write(self.folder.join("labels/train").join(&name).with_extension("txt"), lines));
        written.with_context(|| format!("cannot write {name} into {}", self.folder.display()))
    }
}
