//! Labelled photographs: how well the models do on them, and what they can teach.

pub mod detection;
pub mod folders;
pub mod index;
pub mod page;
mod plot;
pub mod stats;
pub mod teach;
pub mod verdicts;
pub mod yolo;

use std::path::PathBuf;

use anyhow::{Context, Result};
use image::RgbImage;
use indicatif::ProgressBar;

use crate::frame::photo;

/// Hands each photograph to `each` with its place in `paths`. Returns the errors of those that cannot be read.
fn for_each_photo<'a>(
    paths: impl Iterator<Item = &'a PathBuf> + Clone,
    bar: &ProgressBar,
    mut each: impl FnMut(usize, RgbImage) -> Result<()>,
) -> Result<Vec<String>> {
    let mut unreadable = Vec::new();
    for (index, (path, photo)) in paths.clone().zip(photo::read_each(paths.cloned())).enumerate() {
        match photo {
            Ok(photo) => each(index, photo).with_context(|| path.display().to_string())?,
            Err(error) => unreadable.push(format!("{error:#}")),
        }
        bar.inc(1);
    }
    Ok(unreadable)
}
