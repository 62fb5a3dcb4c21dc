//! The saved crops. Their files are the only record of them, so no crash can leave an index that disagrees.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::records::folder::hand_over;
use crate::records::{Fruit, MB, Refused, lock};
use crate::vision::crops::SUFFIX;
use crate::{atomic_file, name};

/// `GRADE/ID.crop.png`, as the line graded it.
const GRADED: &str = "crops";
/// `CLASS/ID.crop.png`, apart from the rest so that `enrol` does not take a class for a grade.
const UNGRADED: &str = "ungraded";
/// `LABEL/ID.crop.png`: copies, which the cap leaves alone.
const CORRECTED: &str = "corrected";
/// Crops leave this much of the disk to the counts, or a twentieth of a small one.
const RESERVE_BYTES: u64 = 100 * MB;
const BLOCK_BYTES: u64 = 4096;

#[derive(Default)]
struct Index {
    /// Each crop's folder, and the room that it takes.
    saved: BTreeMap<i64, (PathBuf, u64)>,
    bytes: u64,
    labels: BTreeMap<i64, String>,
}

pub(in crate::records) struct Shelves {
    root: PathBuf,
    index: Mutex<Index>,
    /// One correction at a time.
    correcting: Mutex<()>,
}

fn file_in(folder: &Path, id: i64) -> PathBuf {
    folder.join(format!("{id:09}{SUFFIX}"))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot delete {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// A name comes from a model or a references file, and must not lead out of its folder or hide it.
fn folder_name(name: &str) -> String {
    let name = name.replace(|letter: char| letter == '/' || letter.is_control(), "_");
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}

impl Shelves {
    pub(in crate::records) fn new(root: PathBuf) -> Self {
        Self { root, index: Mutex::default(), correcting: Mutex::default() }
    }

    /// Reads the folders anew, and returns the highest id in them.
    pub(in crate::records) fn scan(&self) -> i64 {
        let mut index = Index::default();
        for shelf in [GRADED, UNGRADED, CORRECTED] {
            for file in WalkDir::new(self.root.join(shelf)).min_depth(2).max_depth(2).into_iter().flatten() {
                let (name, folder) = (file.file_name().to_string_lossy(), file.path().parent().unwrap_or(&self.root));
                let id = name.strip_suffix(SUFFIX).and_then(|id| id.parse::<i64>().ok());
                match id.filter(|&id| (0..1 << 53).contains(&id) && file_in(folder, id) == file.path()) {
                    Some(id) if shelf == CORRECTED => {
                        index.labels.insert(id, folder.file_name().unwrap_or_default().to_string_lossy().into());
                    }
                    Some(id) => {
                        let bytes = file.metadata().map_or(0, |file| file.len()).next_multiple_of(BLOCK_BYTES);
                        index.bytes += bytes;
                        index.saved.insert(id, (folder.into(), bytes));
                    }
                    // A write that a kill cut short.
                    None if name.starts_with(".tmp") => drop(fs::remove_file(file.path())),
                    None => {}
                }
            }
        }
        let highest = index.saved.keys().chain(index.labels.keys()).copied().max();
        *lock(&self.index) = index;
        highest.unwrap_or(0)
    }

    /// Deletes the oldest crops to make room for this one: under the cap, and on a disk that is nearly full.
    pub(super) fn add(&self, id: i64, grade: Option<&str>, class: &str, png: &[u8], cap_bytes: u64) -> Result<()> {
        let bytes = (png.len() as u64).next_multiple_of(BLOCK_BYTES);
        let disk = rustix::fs::statvfs(&self.root)?;
        let is_tight = disk.f_bavail * disk.f_frsize < RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 20);
        let cap_bytes = if is_tight { cap_bytes.min(lock(&self.index).bytes) } else { cap_bytes };
        self.trim(cap_bytes.saturating_sub(bytes))?;
        let (shelf, name) = grade.map_or((UNGRADED, class), |grade| (GRADED, grade));
        let folder = self.root.join(shelf).join(folder_name(name));
        atomic_file::write(&file_in(&folder, id), png)?;
        hand_over(&self.root, &file_in(&folder, id));
        let mut index = lock(&self.index);
        index.bytes += bytes;
        index.bytes -= index.saved.insert(id, (folder, bytes)).map_or(0, |(_, scanned)| scanned);
        Ok(())
    }

    pub(super) fn trim(&self, cap_bytes: u64) -> Result<()> {
        loop {
            let index = lock(&self.index);
            let oldest = index.saved.first_key_value().filter(|_| index.bytes > cap_bytes);
            let Some((id, path)) = oldest.map(|(&id, (folder, _))| (id, file_in(folder, id))) else { return Ok(()) };
            drop(index);
            remove(&path)?;
            let mut index = lock(&self.index);
            index.bytes -= index.saved.remove(&id).map_or(0, |(_, bytes)| bytes);
        }
    }

    pub(in crate::records) fn corrected_dir(&self) -> PathBuf {
        self.root.join(CORRECTED)
    }

    fn corrected_file(&self, id: i64) -> Option<PathBuf> {
        lock(&self.index).labels.get(&id).map(|label| file_in(&self.corrected_dir().join(label), id))
    }

    pub(in crate::records) fn read(&self, id: i64) -> Result<Option<Vec<u8>>> {
        let saved = || lock(&self.index).saved.get(&id).map(|(folder, _)| file_in(folder, id));
        match self.corrected_file(id).or_else(saved).map(fs::read) {
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.transpose().with_context(|| format!("cannot read the crop of fruit {id}")),
        }
    }

    pub(in crate::records) fn correct(&self, id: i64, label: Option<&str>) -> Result<()> {
        let _alone = lock(&self.correcting);
        let old = self.corrected_file(id);
        let Some(label) = label else {
            old.as_deref().map_or(Ok(()), remove)?;
            lock(&self.index).labels.remove(&id);
            return Ok(());
        };
        let label = name::new(label).map_err(|error| Refused(error.to_string()))?.to_string();
        ensure!(label == folder_name(&label), Refused(format!("{label:?} cannot be a label: use letters and digits")));
        let png = self.read(id)?.ok_or_else(|| Refused(format!("fruit {id} has no crop any more")))?;
        let folder = self.corrected_dir().join(&label);
        match old {
            // In one step, so that a crash cannot leave it with two labels.
            Some(old) => (fs::create_dir_all(&folder).and_then(|()| fs::rename(old, file_in(&folder, id))))
                .with_context(|| format!("cannot write in {}", folder.display()))?,
            None => atomic_file::write(&file_in(&folder, id), &png)?,
        }
        hand_over(&self.root, &file_in(&folder, id));
        lock(&self.index).labels.insert(id, label);
        Ok(())
    }

    pub(in crate::records) fn corrections(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        lock(&self.index).labels.values().for_each(|label| *counts.entry(label.clone()).or_default() += 1);
        counts
    }

    /// In order.
    pub(in crate::records) fn ids_before(&self, id: i64) -> Vec<i64> {
        let index = lock(&self.index);
        let mut ids: Vec<_> = index.saved.keys().chain(index.labels.keys()).copied().filter(|&it| it < id).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    /// Fills in what is known of its crop.
    pub(in crate::records) fn mark(&self, fruit: Fruit) -> Fruit {
        let index = lock(&self.index);
        let label = index.labels.get(&fruit.id).cloned();
        Fruit { has_crop: label.is_some() || index.saved.contains_key(&fruit.id), label, ..fruit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_crops_go_at_the_cap_but_corrections_stay_through_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let shelves = Shelves::new(folder.path().into());
        let add = |id| shelves.add(id, Some("../cracked"), "red", &[id as u8; 5000], 3 * 8192).unwrap();
        add(1);
        shelves.correct(1, Some("Cracked")).unwrap();
        shelves.correct(1, Some("intact")).unwrap();
        (2..=9).for_each(add);
        fs::write(folder.path().join("crops/_.._cracked/.tmpAbc"), "half").unwrap();

        let shelves = Shelves::new(folder.path().into());
        assert_eq!((shelves.scan(), shelves.ids_before(i64::MAX)), (9, vec![1, 7, 8, 9]));
        assert_eq!(WalkDir::new(folder.path()).into_iter().flatten().filter(|it| it.path().is_file()).count(), 4);
        assert_eq!(fs::read(shelves.corrected_dir().join("intact/000000001.crop.png")).unwrap(), [1; 5000]);
        assert_eq!(shelves.corrections(), [("intact".into(), 1)].into());
        for (id, label) in [(7, "../x"), (7, ""), (7, ".hidden"), (2, "intact")] {
            assert!(shelves.correct(id, Some(label)).unwrap_err().is::<Refused>(), "{label}");
        }
        shelves.correct(1, None).unwrap();
        assert_eq!((shelves.read(1).unwrap(), shelves.corrections().len()), (None, 0));
    }
}
