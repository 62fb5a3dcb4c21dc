//! The pictures that `inspect` writes, and their names.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};

use super::Found;
use crate::frame::{Size, annotate};
use crate::vision::crops;
use crate::vision::references::CRACKED;

/// With a suffix of its own, a result cannot take the place of a photograph.
const ANNOTATED_SUFFIX: &str = ".judged.jpg";

pub(super) struct Folders {
    annotated: Option<PathBuf>,
    crops: Option<PathBuf>,
    /// In lower case, because a memory stick does not tell `A.jpg` from `a.jpg`.
    taken: HashSet<String>,
}

impl Folders {
    pub(super) fn create(annotated: Option<PathBuf>, crops: Option<PathBuf>) -> Result<Self> {
        let create = |folder: PathBuf| {
            let made = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
            made.with_context(|| format!("cannot make the folder {}", folder.display()))
        };
        let (annotated, crops) = (annotated.map(create).transpose()?, crops.map(create).transpose()?);
        Ok(Self { annotated, crops, taken: HashSet::new() })
    }

    /// Whether `path` is a result of an earlier run into these folders.
    pub(super) fn wrote(&self, path: &Path) -> bool {
        [(&self.annotated, ANNOTATED_SUFFIX), (&self.crops, crops::SUFFIX)].into_iter().any(|(folder, suffix)| {
            let inside = |folder: &PathBuf| path.canonicalize().is_ok_and(|path| path.starts_with(folder));
            path.to_string_lossy().ends_with(suffix) && folder.as_ref().is_some_and(inside)
        })
    }

    pub(super) fn protect<'a>(&mut self, inputs: impl Iterator<Item = &'a Path>) {
        self.taken.extend(inputs.map(key));
    }

    /// Chooses the files for a photograph with this many judged fruit.
    pub(super) fn claim(&mut self, name: &Path, judged: usize) -> Wanted {
        let mut claim = |folder: &Option<PathBuf>, suffix: &str| {
            let stem = folder.as_ref()?.join(name).with_extension("");
            let candidates = (1..).map(|turn| {
                let mut path = stem.clone().into_os_string();
                path.push(if turn == 1 { suffix.into() } else { format!("-{turn}{suffix}") });
                PathBuf::from(path)
            });
            candidates.into_iter().find(|path| self.taken.insert(key(path)))
        };
        Wanted {
            annotated: claim(&self.annotated, ANNOTATED_SUFFIX),
            crops: (1..=judged).filter_map(|nth| claim(&self.crops, &format!(".{nth}{}", crops::SUFFIX))).collect(),
        }
    }
}

fn key(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().to_lowercase()
}

/// The files to write for one photograph.
pub(super) struct Wanted {
    annotated: Option<PathBuf>,
    crops: Vec<PathBuf>,
}

impl Wanted {
    pub(super) fn save(self, mut photo: RgbImage, fruit: &[Found], crop: Size) -> Result<()> {
        if !self.crops.is_empty() {
            let judged = fruit.iter().filter(|found| found.grade.is_some()).map(|found| found.rect);
            for (path, crop) in self.crops.iter().zip(crops::cut(&photo, judged, crop)?) {
                write(path, &crops::to_png(&crop)?)?;
            }
        }
        let Some(path) = self.annotated else { return Ok(()) };
        // The most confident come first, and belong on top.
        for found in fruit.iter().rev() {
            // These stay apart for people who confuse red and green, and stand out on fruit of either.
            let colour = match found.grade.as_deref() {
                Some(CRACKED) => Rgb([255, 221, 0]),
                Some(_) => Rgb([70, 180, 255]),
                None => Rgb([235, 235, 235]),
            };
            annotate::mark(&mut photo, found.rect, &found.caption(), colour);
        }
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, 90).encode_image(&photo)?;
        write(&path, &jpeg)
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}
