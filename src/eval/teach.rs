//! New class centres from examples, and an honest forecast of how they will do.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::RgbImage;
use indicatif::ProgressBar;
use serde::Serialize;

use super::folders::{self, Example, Place, main_fruit, on_photo};
use super::for_each_photo;
use super::stats::{Estimate, Rates, Scores};
use crate::config::Config;
use crate::frame::Frame;
use crate::vision::references::{self, CRACKED, File, INTACT, KeptCrop};
use crate::vision::{References, Vision, crops};

const FOLDS: usize = 5;

/// Enrols the crops in `folder/CLASS/*.crop.png` on top of the references in use, and writes the result to `out`.
/// The report rates both on the same examples: `in_use` before, and `cross_validated` after.
pub fn add_to_references(config: &Config, folder: &Path, out: &Path, bar: &ProgressBar) -> Result<Report> {
    let (mut vision, mut lesson) = (Vision::open_untaught(config)?, Lesson::new(true));
    let in_use = vision.read_references(config)?;
    if let Some(path) = &config.classifier.references {
        lesson.add_kept(&mut vision, path, bar)?;
    }
    lesson.add_examples(&mut vision, &folders::read(folder, false)?, bar)?;
    let report = lesson.report(Some(&in_use), config.classifier.threshold, 0.02)?;
    lesson.into_file(&vision).write(out)?;
    Ok(report)
}

struct Embedded {
    source: String,
    embedding: Vec<f32>,
    png_base64: Option<String>,
}

/// The examples gathered so far, by class.
pub struct Lesson {
    keep_crops: bool,
    classes: BTreeMap<String, Vec<Embedded>>,
    no_fruit: Vec<String>,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub examples: BTreeMap<String, usize>,
    /// The new centres, at `classifier.threshold`.
    pub cross_validated: Trial,
    /// The references in use, on the same examples. `None` if there are none for this classifier.
    pub in_use: Option<Trial>,
    /// The new centres, at the threshold for the wanted false-reject rate.
    pub proposed: Rates,
    /// Examples that lie nearer the other class, the furthest astray first.
    pub suspects: Vec<Suspect>,
    pub no_fruit: Vec<String>,
    pub unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub rates: Rates,
    pub auc: Option<Estimate>,
}

#[derive(Serialize)]
pub struct Suspect {
    pub image: String,
    pub class: &'static str,
    pub score: f32,
}

impl Lesson {
    pub fn new(keep_crops: bool) -> Self {
        Self { keep_crops, classes: BTreeMap::new(), no_fruit: Vec::new(), unreadable: Vec::new() }
    }

    pub fn add_examples(&mut self, vision: &mut Vision, examples: &[Example], bar: &ProgressBar) -> Result<()> {
        let mut found = Vec::new();
        let unreadable = for_each_photo(examples.iter().map(|example| &example.path), bar, |index, photo| {
            let Example { path, class, place } = &examples[index];
            let source = path.display().to_string();
            let rect = match *place {
                Place::Crop => return self.add(vision, class, source, &photo),
                Place::Given(rect) => Some(on_photo(rect, &photo)?),
                Place::Unknown => {
                    vision.load(&Frame::from(&photo))?;
                    vision.detect(&mut found)?;
                    main_fruit(&found).map(|main| main.rect)
                }
            };
            match crops::cut(&photo, rect, vision.models().crop)?.pop() {
                Some(crop) => self.add(vision, class, source, &crop)?,
                None => self.no_fruit.push(source),
            }
            Ok(())
        })?;
        self.unreadable.extend(unreadable);
        Ok(())
    }

    /// Adds the crops that a references file kept, whichever model made it.
    pub fn add_kept(&mut self, vision: &mut Vision, path: &Path, bar: &ProgressBar) -> Result<()> {
        let kept = File::<KeptCrop>::read(path)?.crops;
        ensure!(!kept.is_empty(), "{} kept no crops: enrol from the photographs instead", path.display());
        bar.inc_length(kept.len() as u64);
        for KeptCrop { class, source, png_base64 } in kept {
            let decode = || -> Result<_> { Ok(image::load_from_memory(&BASE64_STANDARD.decode(&png_base64)?)?) };
            let crop = decode().with_context(|| format!("{} is damaged at {source}: copy it again", path.display()))?;
            self.add(vision, &class, source, &crop.into_rgb8())?;
            bar.inc(1);
        }
        Ok(())
    }

    fn add(&mut self, vision: &mut Vision, class: &str, source: String, crop: &RgbImage) -> Result<()> {
        let embedding = vision.embed_crop(crop)?.to_vec();
        let examples = self.classes.entry(class.into()).or_default();
        // A copy would count twice, and vouch for itself in the cross-validation.
        if examples.iter().all(|known| known.embedding != embedding) {
            let png = self.keep_crops.then(|| crops::to_png(crop)).transpose()?;
            examples.push(Embedded { source, embedding, png_base64: png.map(|png| BASE64_STANDARD.encode(png)) });
        }
        Ok(())
    }

    /// `false_rejects` is the share of intact fruit that the proposed threshold may reject.
    pub fn report(&self, in_use: Option<&References>, threshold: f32, false_rejects: f64) -> Result<Report> {
        let pair = [CRACKED, INTACT].map(|class| self.classes.get(class).map_or(&[][..], Vec::as_slice));
        ensure!(
            pair.iter().all(|examples| examples.len() >= 2),
            "there are {} different {CRACKED} and {} {INTACT} examples ({} photographs showed no fruit, and {} could \
             not be read): put at least two, and better twenty, in each of the folders {CRACKED} and {INTACT}",
            pair[0].len(),
            pair[1].len(),
            self.no_fruit.len(),
            self.unreadable.len()
        );
        let held_out = cross_validate(pair);
        let mut suspects = Vec::new();
        for ((class, examples), scores) in [CRACKED, INTACT].into_iter().zip(pair).zip(&held_out) {
            let astray = examples.iter().zip(scores).filter(|&(_, &score)| (score > 0.0) != (class == CRACKED));
            suspects.extend(astray.map(|(example, &score)| Suspect { image: example.source.clone(), class, score }));
        }
        suspects.sort_by(|a, b| b.score.abs().total_cmp(&a.score.abs()));

        let scores = |[cracked, intact]: [Vec<f32>; 2]| Scores::new(cracked, intact);
        let trial = |scores: &Scores| Trial { rates: scores.at(threshold), auc: scores.auc() };
        let held_out = scores(held_out);
        // Rounded up, so that the figure as typed into the configuration keeps the promise.
        let proposed = held_out.threshold_for(false_rejects).map_or(threshold, |exact| (exact * 1e3).ceil() / 1e3);
        Ok(Report {
            examples: self.classes.iter().map(|(class, examples)| (class.clone(), examples.len())).collect(),
            cross_validated: trial(&held_out),
            in_use: in_use.map(|references| {
                trial(&scores(pair.map(|class| class.iter().map(|known| references.score(&known.embedding)).collect())))
            }),
            proposed: held_out.at(proposed),
            suspects,
            no_fruit: self.no_fruit.clone(),
            unreadable: self.unreadable.clone(),
        })
    }

    pub fn into_file(self, vision: &Vision) -> File<KeptCrop> {
        let (mut centres, mut kept) = (BTreeMap::new(), Vec::new());
        for (class, examples) in self.classes {
            centres.insert(class.clone(), references::centre(examples.iter().map(|known| &known.embedding[..])));
            kept.extend(examples.into_iter().filter_map(|Embedded { source, png_base64, .. }| {
                Some(KeptCrop { class: class.clone(), source, png_base64: png_base64? })
            }));
        }
        File::new(&vision.models().classifier, centres, kept)
    }
}

/// Scores each cracked and each intact example against centres that were made without it.
/// A fold is a run of neighbouring files, because neighbours often show the same fruit.
fn cross_validate(pair: [&[Embedded]; 2]) -> [Vec<f32>; 2] {
    let fold_of = |index: usize, class: &[Embedded]| index * FOLDS / class.len();
    let without: [References; FOLDS] = std::array::from_fn(|fold| {
        let [cracked, intact] = pair.map(|class| {
            let others = class.iter().enumerate().filter(|&(index, _)| fold_of(index, class) != fold);
            references::centre(others.map(|(_, example)| &example.embedding[..]))
        });
        References::new(cracked, intact)
    });
    pair.map(|class| {
        class.iter().enumerate().map(|(index, held)| without[fold_of(index, class)].score(&held.embedding)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lesson(cracked: Vec<Vec<f32>>, intact: Vec<Vec<f32>>) -> Lesson {
        let examples = |embeddings: Vec<Vec<f32>>| {
            let example = |(nth, embedding)| Embedded { source: format!("{nth}"), embedding, png_base64: None };
            embeddings.into_iter().enumerate().map(example).collect()
        };
        let classes = [(CRACKED.into(), examples(cracked)), (INTACT.into(), examples(intact))].into();
        Lesson { classes, ..Lesson::new(false) }
    }

    #[test]
    fn neither_an_example_nor_its_neighbour_vouches_for_it() {
        // Five fruit a class, two views of each, and nothing in common between any two fruit.
        let fruit = |view: usize| (0..10).map(|axis| f32::from(axis == view / 2)).collect();
        let report = lesson((0..10).map(fruit).collect(), (10..20).map(fruit).collect()).report(None, 0.0, 0.02);
        assert_eq!(report.unwrap().cross_validated.auc.unwrap().value, 0.5);
    }

    #[test]
    fn a_mislabelled_example_is_pointed_out() {
        let mut intact = vec![vec![0.0, 1.0]; 9];
        intact[6] = vec![30.0, 0.0];
        let report = lesson(vec![vec![1.0, 0.1]; 4], intact).report(None, 0.0, 0.02).unwrap();
        let suspects: Vec<_> = report.suspects.iter().map(|suspect| (suspect.class, &suspect.image[..])).collect();
        assert_eq!(suspects, [(INTACT, "6")]);
    }
}
