//! Class-folder sets: `DIR/CLASS/*`, with one fruit a photograph.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::RgbImage;

use super::index;
use crate::frame::{Rect, Size, photo};
use crate::vision::{Detection, crops};

pub struct Example {
    pub path: PathBuf,
    /// Its class folder's name, in lower case.
    pub class: String,
    pub place: Place,
}

/// Where an example's fruit is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// For the detector to find.
    Unknown,
    Given(Rect),
    /// The picture is a saved crop.
    Crop,
}

/// The examples, class by class. With `given_boxes`, each photograph's box comes from the nearest `index.csv`.
pub fn read(folder: &Path, given_boxes: bool) -> Result<Vec<Example>> {
    let boxes = given_boxes.then(|| read_boxes(folder)).transpose()?;
    let (mut examples, mut loose) = (Vec::new(), 0);
    for path in photo::list(folder)? {
        let Some(class) = path.strip_prefix(folder)?.parent().and_then(|below| below.iter().next()) else {
            loose += 1;
            continue;
        };
        let place = match &boxes {
            _ if crops::is_saved_crop(&path) => Place::Crop,
            None => Place::Unknown,
            Some((index, boxes)) => Place::Given(*boxes.get(&path.canonicalize()?).with_context(|| {
                format!("{} has no line for {}: add one, or leave out --given-boxes", index.display(), path.display())
            })?),
        };
        examples.push(Example { class: class.to_string_lossy().trim().to_lowercase(), path, place });
    }
    ensure!(
        !examples.is_empty(),
        "{0} has no class folders of photographs: sort them into folders such as {0}/cracked and {0}/intact",
        folder.display()
    );
    if loose > 0 {
        log::warn!("{loose} photographs of {} are in no class folder, and are left out", folder.display());
    }
    Ok(examples)
}

fn read_boxes(folder: &Path) -> Result<(PathBuf, HashMap<PathBuf, Rect>)> {
    let path = index::find(folder)
        .with_context(|| format!("--given-boxes needs an {} in {} or above it", index::FILE_NAME, folder.display()))?;
    let mut boxes = HashMap::new();
    for entry in index::read(&path)? {
        // An index may outlive some of its photographs.
        let Ok(photo) = entry.path.canonicalize() else { continue };
        let unique = boxes.insert(photo, entry.rect).is_none_or(|earlier| earlier == entry.rect);
        ensure!(unique, "{} has two boxes for {}: keep one", path.display(), entry.path.display());
    }
    Ok((path, boxes))
}

/// A given box, unless it is not on its photograph.
pub(super) fn on_photo(given: Rect, photo: &RgbImage) -> Result<Rect> {
    let size = Size::of(photo);
    ensure!(
        given.intersection(size.bounds()).area() > (given.area() / 4.0).max(1.0),
        "its box is not on this {size} picture: give {} the pixels of the upright photograph",
        index::FILE_NAME
    );
    Ok(given)
}

/// The fruit that a photograph is of: the largest, with doubtful boxes counting for less.
pub fn main_fruit(found: &[Detection]) -> Option<Detection> {
    let weight = |fruit: &Detection| fruit.rect.area() * fruit.confidence;
    found.iter().copied().max_by(|a, b| weight(a).total_cmp(&weight(b)))
}
