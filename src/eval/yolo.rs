//! Sets in the YOLO layout: `data.yaml`, `images/…` and `labels/…`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use glam::Vec2;
use serde_norway::Value;

use crate::frame::{Rect, Size, photo};
use crate::vision::class_names;

pub struct Set {
    pub classes: Vec<String>,
    pub split: String,
    pub photos: Vec<Labelled>,
}

pub struct Labelled {
    pub path: PathBuf,
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    pub class: usize,
    /// From 0 to 1 across and down the picture.
    share: Rect,
}

impl Label {
    /// In the pixels of a picture of this size.
    pub fn rect(&self, picture: Size) -> Rect {
        Rect { min: self.share.min * picture.as_vec2(), max: self.share.max * picture.as_vec2() }
    }
}

/// The `data.yaml` that `path` is or holds.
pub fn description(path: &Path) -> Option<PathBuf> {
    let is_yaml = |path: &PathBuf| {
        path.is_file()
            && path.extension().is_some_and(|e| e.eq_ignore_ascii_case("yaml") || e.eq_ignore_ascii_case("yml"))
    };
    [path.into(), path.join("data.yaml"), path.join("data.yml")].into_iter().find(is_yaml)
}

/// Reads a split of the set whose `data.yaml`, or folder, is `path`. With none named it takes `test`, or else `val`.
pub fn read(path: &Path, split: Option<&str>) -> Result<Set> {
    let file = description(path).with_context(|| format!("{} has no data.yaml", path.display()))?;
    let describe = || -> Result<_> {
        let yaml: Value = serde_norway::from_str(&read_text(&file)?)?;
        let classes = class_names::read(&yaml["names"]).context("it needs `names`: a list of the classes")?;
        let has = |split: &&str| yaml[split].is_string() || yaml[split].is_sequence();
        let Some(split) = split.map_or(["test", "val"].into_iter().find(has), |split| Some(split).filter(has)) else {
            let splits: Vec<_> = ["train", "val", "test"].into_iter().filter(has).collect();
            bail!("it has no {} split: choose from [{}] with --split", split.unwrap_or("test"), splits.join(", "));
        };
        let mut paths = Vec::new();
        for place in yaml[split].as_sequence().map_or(std::slice::from_ref(&yaml[split]), Vec::as_slice) {
            let place = place.as_str().with_context(|| format!("`{split}` must name folders"))?;
            paths.extend(photos_at(&locate(&file, yaml["path"].as_str(), place)?)?);
        }
        ensure!(!paths.is_empty(), "its {split} split has no photographs");
        Ok((classes, split.to_owned(), paths))
    };
    let (classes, split, paths) = describe().with_context(|| format!("cannot use {}", file.display()))?;
    let label = |path: PathBuf| Ok(Labelled { labels: read_labels(&label_path(&path), classes.len())?, path });
    let photos: Vec<_> = paths.into_iter().map(label).collect::<Result<_>>()?;
    ensure!(
        photos.iter().any(|photo| !photo.labels.is_empty()),
        "no photograph of the {split} split has a label: those of {} belong in {}",
        photos[0].path.display(),
        label_path(&photos[0].path).display()
    );
    Ok(Set { classes, split, photos })
}

fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// `path` often names the machine that a set was made on, and Roboflow writes `../` before a folder beside the file.
fn locate(file: &Path, root: Option<&str>, place: &str) -> Result<PathBuf> {
    let (folder, place) = (file.parent().unwrap_or(file), place.replace('\\', "/"));
    let named = folder.join(root.unwrap_or_default()).join(&place);
    let found = [named.clone(), folder.join(&place), folder.join(place.trim_start_matches("../"))];
    found.into_iter().find(|path| path.exists()).with_context(|| format!("{} is not there", named.display()))
}

/// A folder of photographs, or a text file that lists them.
fn photos_at(place: &Path) -> Result<Vec<PathBuf>> {
    if place.is_dir() {
        return photo::list(place);
    }
    Ok(read_text(place)?.lines().map(str::trim).filter(|l| !l.is_empty()).map(|l| place.with_file_name(l)).collect())
}

/// The photograph's path with its last `images` changed to `labels`.
fn label_path(photo: &Path) -> PathBuf {
    let mut parts: Vec<_> = photo.iter().collect();
    if let Some(part) = parts.iter_mut().rfind(|part| **part == "images") {
        *part = "labels".as_ref();
    }
    PathBuf::from_iter(parts).with_extension("txt")
}

/// A photograph with no label file shows no fruit.
fn read_labels(path: &Path, classes: usize) -> Result<Vec<Label>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let text = read_text(path)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(n, line)| label(line, classes).with_context(|| format!("{}, line {n}", path.display()))).collect()
}

/// A box as a label file holds it.
pub fn line(class: usize, rect: Rect, picture: Size) -> String {
    let [centre, extent] = [rect.centre(), rect.extent()].map(|px| px / picture.as_vec2());
    format!("{class} {:.5} {:.5} {:.5} {:.5}\n", centre.x, centre.y, extent.x, extent.y)
}

fn label(line: &str, classes: usize) -> Result<Label> {
    const FORM: &str = "a label is a class number, then centre x, centre y, width and height from 0 to 1";
    let number = |word: &str| word.parse().with_context(|| format!("\"{word}\" is not a number: {FORM}"));
    let numbers: Vec<f32> = line.split_whitespace().map(number).collect::<Result<_>>()?;
    let (&class, values) = numbers.split_first().context(FORM)?;
    ensure!(
        class.fract() == 0.0 && (0.0..classes as f32).contains(&class),
        "there is no class {class}: data.yaml names classes 0 to {}",
        classes - 1
    );
    // Labelling tools let a box stray a little past the picture's edge.
    ensure!(values.iter().all(|value| (-0.1..=1.1).contains(value)), "these look like pixels: {FORM}");
    let share = match values.as_chunks::<2>() {
        (&[centre, size], []) => Rect::around(centre.into(), size.into()),
        // A segmentation label is an outline.
        (outline @ [_, _, _, ..], []) => {
            let points = || outline.iter().map(|&point| Vec2::from(point));
            Rect { min: points().fold(Vec2::MAX, Vec2::min), max: points().fold(Vec2::MIN, Vec2::max) }
        }
        _ => bail!("it has {} numbers: {FORM}", numbers.len()),
    };
    Ok(Label { class: class as usize, share })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::eval::index;

    /// Arbitrary bytes, or pieces of the right words in any order.
    fn contents(words: &'static str) -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![any::<Vec<u8>>(), words.prop_map(String::into_bytes)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_refused_or_give_usable_labels(
            description in contents("val: (images|\\[images\\]|7|)\nnames: (\\[a, b\\]|\\{0: a\\}|[-\\[\\]{}:, a0-2]{0,9})"),
            labels in contents("([0-2]( (0\\.[0-9]|0\\.[0-9]|1|-0\\.1|nan|inf)){3,6}\r?\n){0,2}"),
            boxes in contents("file,x0,y0,x1,y1\n(a(,(-?[0-9]{1,2}|[0-9]|nan|1e40|)){3,5}\n){0,2}"),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let write = |name: &str, bytes: &[u8]| {
                let path = folder.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
                path
            };
            let is_finite = |rect: Rect| rect.corners().iter().all(|edge| edge.is_finite());
            write("images/a.jpg", b"");
            for label in read_labels(&write("labels/a.txt", &labels), 2).unwrap_or_default() {
                prop_assert!(label.class < 2 && is_finite(label.share));
            }
            if let Ok(set) = read(&write("data.yaml", &description), None) {
                prop_assert!(set.photos[0].labels.iter().all(|label| label.class < set.classes.len()));
            }
            for entry in index::read(&write(index::FILE_NAME, &boxes)).unwrap_or_default() {
                prop_assert!(entry.rect.area() > 0.0 && is_finite(entry.rect));
            }
        }
    }
}
