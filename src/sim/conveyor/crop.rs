//! The fruit that is put on the virtual belt: drawn, or lifted from photographs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::config::Config;
use crate::eval::folders::main_fruit;
use crate::frame::{Frame, Size, photo};
use crate::sim::draw::{Cutout, Dice, Fruit, Variety};
use crate::vision::Vision;
use crate::vision::references::{CRACKED, INTACT};

const DRAWN_DIAMETER_MM: (f32, f32) = (24.0, 30.0);
/// Drawn smaller than this, a photographed crack blurs away.
const PHOTO_DIAMETER_PX: f64 = 168.0;
/// Low, so that a fruit which the daemon will overlook is still put on the belt, and counts against it.
const CUTTING_CONFIDENCE: f32 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Truth {
    Cracked,
    Intact,
    Green,
}

pub struct Specimen {
    pub(super) fruit: Fruit,
    pub(super) truth: Truth,
    pub(super) diameter_mm: f64,
    /// A photograph cannot.
    pub(super) rolls: bool,
}

/// A quarter are cracked, and a tenth green.
pub fn drawn(count: usize, dice: &mut Dice) -> Vec<Specimen> {
    let specimen = |index: usize| {
        let truth = match index % 20 {
            _ if index.is_multiple_of(4) => Truth::Cracked,
            7 | 17 => Truth::Green,
            _ => Truth::Intact,
        };
        let variety = if truth == Truth::Green {
            Variety::Green
        } else {
            dice.weighted(&[(Variety::Red, 5.0), (Variety::Orange, 1.0)])
        };
        let mut fruit = Fruit::drawn(dice, variety);
        if dice.chance(0.4) {
            fruit = fruit.with_calyx(dice);
        }
        if truth == Truth::Cracked {
            fruit = fruit.with_open_split(dice);
        }
        Specimen {
            fruit,
            truth,
            diameter_mm: dice.between(DRAWN_DIAMETER_MM.0, DRAWN_DIAMETER_MM.1).into(),
            rolls: true,
        }
    };
    (0..count).map(specimen).collect()
}

pub(super) fn shuffle<T>(items: &mut [T], dice: &mut Dice) {
    for last in 1..items.len() {
        items.swap(last, dice.count(0, last));
    }
}

/// At most `count` of the photographs in `folder/cracked` and `folder/intact`, in a random order.
pub fn choose_photos(folder: &Path, count: usize, dice: &mut Dice) -> Result<Vec<(PathBuf, Truth)>> {
    let mut photos = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let truth = match entry.file_name().to_ascii_lowercase().to_str() {
            Some(CRACKED) => Truth::Cracked,
            Some(INTACT) => Truth::Intact,
            _ => continue,
        };
        photos.extend(photo::list(&entry.path())?.into_iter().map(|path| (path, truth)));
    }
    ensure!(!photos.is_empty(), "{} has no photographs in a folder named cracked or intact", folder.display());
    photos.sort_by(|a, b| a.0.cmp(&b.0));
    shuffle(&mut photos, dice);
    photos.truncate(count);
    Ok(photos)
}

/// Cuts one fruit from each photograph.
pub fn photographed(photos: &[(PathBuf, Truth)], config: &Config, on_photo: impl Fn()) -> Result<Vec<Specimen>> {
    let mut cutting = config.clone();
    cutting.detector.confidence = CUTTING_CONFIDENCE;
    let (mut vision, mut found) = (Vision::open(&cutting)?, Vec::new());
    let mut cutouts = Vec::new();
    for (path, truth) in photos {
        let photo = photo::read(path)?;
        vision.load(&Frame::from(&photo))?;
        vision.detect(&mut found)?;
        // Where no fruit is found, the photograph is taken to be a close crop of one.
        let fruit = main_fruit(&found).map_or(Size::of(&photo).bounds(), |best| best.rect);
        cutouts.push((Arc::new(Cutout::new(&photo, fruit)), *truth));
        on_photo();
    }
    let diameter_mm = PHOTO_DIAMETER_PX * config.belt.mm_per_px;
    let specimen = |(cutout, truth): &(Arc<Cutout>, Truth)| Specimen {
        fruit: Fruit::photographed(cutout.clone()),
        truth: *truth,
        diameter_mm,
        rolls: false,
    };
    Ok(cutouts.iter().map(specimen).collect())
}
