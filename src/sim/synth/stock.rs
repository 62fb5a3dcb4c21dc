//! The real photographs that training pictures are assembled from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use image::RgbImage;

use crate::sim::draw::{Cutout, Dice, Fruit, Variety};
use crate::vision::references::{CRACKED, INTACT};

/// The one class of cut-outs that is not ripe.
const GREEN: &str = "green";

/// An empty stock will do: everything is then drawn.
#[derive(Default)]
pub struct Stock {
    /// By class, then by the folder that they came from.
    cutouts: BTreeMap<String, BTreeMap<PathBuf, Vec<Arc<Cutout>>>>,
    pub backgrounds: Vec<RgbImage>,
    /// The cut-outs may be of any crop, so scenes show nothing else, and give them one class.
    pub is_any_crop: bool,
}

impl Stock {
    pub fn add(&mut self, class: &str, source: &Path, cutout: Cutout) {
        let sources = self.cutouts.entry(class.to_owned()).or_default();
        sources.entry(source.to_owned()).or_default().push(Arc::new(cutout));
    }

    pub fn has_fruit(&self) -> bool {
        !self.cutouts.is_empty()
    }

    pub(super) fn pick(&self, dice: &mut Dice, class: &str) -> Option<&Arc<Cutout>> {
        // By the square root of its size, so that a small source is neither drowned nor learnt by heart.
        let sources = self.cutouts.get(class)?.values().map(|source| (source, (source.len() as f32).sqrt()));
        let source = dice.weighted(&sources.collect::<Vec<_>>());
        Some(dice.pick(source))
    }

    /// Mostly `intact`; sometimes `cracked`, or any other ripe class in stock.
    pub(super) fn pick_ripe_class(&self, dice: &mut Dice) -> &str {
        let weight = |class| match class {
            INTACT => 7.0,
            CRACKED => 1.3,
            _ => 1.0,
        };
        let ripe = self.cutouts.keys().filter(|class| *class != GREEN).map(|class| (class.as_str(), weight(class)));
        let classes: Vec<_> = ripe.collect();
        if classes.is_empty() { INTACT } else { dice.weighted(&classes) }
    }

    /// A fruit of that variety, drawn or photographed, in any condition.
    pub(super) fn any_fruit(&self, dice: &mut Dice, variety: Variety, cracked_share: f32) -> Fruit {
        if self.is_any_crop {
            let class = *dice.pick(&Vec::from_iter(self.cutouts.keys()));
            return Fruit::photographed(self.pick(dice, class).expect("the class is in stock").clone());
        }
        let real_green = variety == Variety::Green && dice.chance(0.6);
        let class = if real_green { GREEN } else { self.pick_ripe_class(dice) };
        let fruit = match self.pick(dice, class).filter(|cutout| cutout.is_mostly_skin() && dice.chance(0.65)) {
            None => Fruit::drawn(dice, variety),
            Some(cutout) if real_green || (variety == Variety::Red && dice.chance(0.6)) => {
                Fruit::photographed(cutout.clone())
            }
            Some(cutout) => Fruit::photographed(cutout.clone()).recoloured(dice, variety),
        };
        let mut fruit = if dice.chance(0.6) { fruit.reshaped(dice) } else { fruit }.with_blemishes(dice);
        if dice.chance(cracked_share) {
            fruit = fruit.with_cracks(dice);
        }
        if dice.chance(0.4) { fruit.with_calyx(dice) } else { fruit }
    }
}
