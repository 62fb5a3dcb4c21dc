//! New references from examples, and an honest forecast of how they will do.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::RgbImage;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use super::folders::{self, Example, Place, main_fruit, on_photo};
use super::for_each_photo;
use super::stats::{Accuracy, Confusion, Estimate, Rates, Scores, tally};
use crate::config::Config;
use crate::frame::Frame;
use crate::name::{self, Name};
use crate::vision::heads::{self, Head, Kind};
use crate::vision::references::{CRACKED, Centres, File, INTACT, KeptCrop};
use crate::vision::{MAX_GRADES, Margins, References, Vision, crops};

const FOLDS: usize = 5;
pub const USUAL_FALSE_REJECT_PERCENT: f64 = 2.0;
/// A centre whose crops were not kept counts as this many examples: as many as Tan and Sato's centres have.
const INHERITED_EXAMPLES: usize = 50;

/// Enrols the crops in `folder/CLASS/*.crop.png` on top of the references in use, with their head, and writes the
/// result to `out`. The report rates both on the same examples: `in_use` before, and `cross_validated` after.
pub fn add_to_references(config: &Config, folder: &Path, out: &Path, bar: &ProgressBar) -> Result<Report> {
    let (mut vision, mut lesson) = (Vision::open_untaught(config)?, Lesson::new(true));
    let in_use = vision.read_references(config)?;
    let mut file = File::<KeptCrop>::read(config.classifier.references.as_deref())?;
    let head = file.head.kind();
    if file.crops.is_empty() {
        file.inherited = std::mem::take(&mut file.centres);
    }
    // Format 1 may hold classes that it does not grade, and a correction must not wake them.
    let is_graded = |class: &str| in_use.grades().iter().any(|grade| grade.as_str() == class);
    file.crops.retain(|crop| is_graded(&crop.class));
    file.inherited.retain(|class, _| is_graded(class));
    lesson.add_file(&mut vision, file, bar)?;
    let examples = folders::read(folder, false)?;
    bar.inc_length(examples.len() as u64);
    lesson.add_examples(&mut vision, &examples, bar)?;
    let exam = Exam {
        head,
        compare: false,
        threshold: config.classifier.threshold,
        false_rejects: USUAL_FALSE_REJECT_PERCENT / 100.0,
    };
    let report = lesson.report(Some(&in_use), &exam, bar)?;
    lesson.into_file(&vision, head)?.write(out)?;
    Ok(report)
}

struct Embedded {
    source: String,
    embedding: Vec<f32>,
    png_base64: Option<String>,
    /// It came from a references file.
    was_kept: bool,
}

/// The examples gathered so far, by class.
pub struct Lesson {
    keep_crops: bool,
    classes: BTreeMap<String, Vec<Embedded>>,
    inherited: Centres,
    no_fruit: Vec<String>,
    unreadable: Vec<String>,
}

/// What a lesson is to be rated on.
pub struct Exam {
    pub head: Kind,
    /// Rates every other head too.
    pub compare: bool,
    pub threshold: f32,
    /// The share of intact fruit that the proposed threshold may reject.
    pub false_rejects: f64,
}

#[derive(Serialize)]
pub struct Report {
    pub examples: BTreeMap<String, usize>,
    pub head: Kind,
    /// The new references, at `classifier.threshold`.
    pub cross_validated: Trial,
    /// The same for the heads that were compared with them.
    pub other_heads: BTreeMap<Kind, Trial>,
    /// The references in use, on the same examples. `None` if there are none for this classifier and these classes.
    pub in_use: Option<Trial>,
    /// The new references, at the threshold for the wanted false-reject rate.
    pub proposed: Rates,
    /// Examples that lie nearer another class, the furthest astray first.
    pub suspects: Vec<Suspect>,
    pub no_fruit: Vec<String>,
    pub unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub rates: Rates,
    pub auc: Option<Estimate>,
    #[serde(flatten)]
    pub accuracy: Accuracy,
    pub confusion: Confusion,
}

#[derive(Serialize)]
pub struct Suspect {
    pub image: String,
    pub class: String,
    /// The class that it lies nearest.
    pub called: Name,
    /// That of its own class.
    pub margin: f32,
    pub score: Option<f32>,
}

/// Examples with their classes, and the margins that one set of references gives them.
struct Graded<'a> {
    references: &'a References,
    examples: Vec<(&'a str, &'a Embedded, Margins)>,
}

impl Lesson {
    pub fn new(keep_crops: bool) -> Self {
        let (classes, inherited, no_fruit, unreadable) = Default::default();
        Self { keep_crops, classes, inherited, no_fruit, unreadable }
    }

    pub fn add_examples(&mut self, vision: &mut Vision, examples: &[Example], bar: &ProgressBar) -> Result<()> {
        let mut found = Vec::new();
        let unreadable = for_each_photo(examples.iter().map(|example| &example.path), bar, |index, photo| {
            let Example { path, class, place } = &examples[index];
            let source = path.display().to_string();
            let rect = match *place {
                Place::Crop => return self.add(vision, class, source, &photo, false),
                Place::Given(rect) => Some(on_photo(rect, &photo)?),
                Place::Unknown => {
                    vision.load(&Frame::from(&photo))?;
                    vision.detect(&mut found)?;
                    main_fruit(&found).map(|main| main.rect)
                }
            };
            match crops::cut(&photo, rect, vision.models().crop)?.pop() {
                Some(crop) => self.add(vision, class, source, &crop, false)?,
                None => self.no_fruit.push(source),
            }
            Ok(())
        })?;
        self.unreadable.extend(unreadable);
        Ok(())
    }

    /// Adds the crops that a references file kept, whichever model made it. Returns the kind of its head.
    pub fn add_kept(&mut self, vision: &mut Vision, path: &Path, bar: &ProgressBar) -> Result<Kind> {
        let file = File::<KeptCrop>::read(Some(path))?;
        ensure!(!file.crops.is_empty(), "{} kept no crops: enrol from the photographs instead", file.origin);
        let head = file.head.kind();
        self.add_file(vision, file, bar).map(|()| head)
    }

    fn add_file(&mut self, vision: &mut Vision, file: File<KeptCrop>, bar: &ProgressBar) -> Result<()> {
        let origin = file.origin;
        if file.model_sha256 == vision.models().classifier.sha256 {
            let is_whole = file.inherited.values().all(|centre| centre.len() == vision.embedding_length());
            ensure!(is_whole, "{origin} is damaged at `inherited`: copy it again");
            self.classes.extend(Vec::from_iter(
                file.inherited
                    .keys()
                    .filter(|class| !self.classes.contains_key(*class))
                    .map(|c| (c.clone(), Vec::new())),
            ));
            self.inherited.extend(file.inherited);
        } else if !file.inherited.is_empty() {
            log::warn!("{origin} was taught on top of another classifier's centres, so only its crops carry over");
        }
        bar.inc_length(file.crops.len() as u64);
        for KeptCrop { class, source, png_base64 } in file.crops {
            let decode = || -> Result<_> { Ok(image::load_from_memory(&BASE64_STANDARD.decode(&png_base64)?)?) };
            let crop = decode().with_context(|| format!("{origin} is damaged at {source}: copy it again"))?;
            self.add(vision, &class, source, &crop.into_rgb8(), true)?;
            bar.inc(1);
        }
        Ok(())
    }

    fn add(&mut self, vision: &mut Vision, class: &str, source: String, crop: &RgbImage, was_kept: bool) -> Result<()> {
        let class = name::new(class).context("rename its class folder")?;
        let embedding = vision.embed_crop(crop)?.to_vec();
        // A fruit that was filed anew leaves the class that it was kept under.
        self.classes.retain(|other, examples| {
            examples.retain(|known| *other == *class || !known.was_kept || known.embedding != embedding);
            !examples.is_empty() || self.inherited.contains_key(other)
        });
        let examples = self.classes.entry(class.to_string()).or_default();
        // A copy would count twice, and vouch for itself in the cross-validation.
        if examples.iter().all(|known| known.embedding != embedding) {
            let png = self.keep_crops.then(|| crops::to_png(crop)).transpose()?;
            let png_base64 = png.map(|png| BASE64_STANDARD.encode(png));
            examples.push(Embedded { source, embedding, png_base64, was_kept });
        }
        let count = self.classes.len();
        ensure!(count <= MAX_GRADES, "{class} is class number {count}: merge folders until there are {MAX_GRADES}");
        Ok(())
    }

    /// A class's only example cannot be held out: nothing would be left to know the class by.
    fn can_spare(&self, class: &str) -> bool {
        self.classes[class].len() >= 2 || self.inherited.contains_key(class)
    }

    /// A fold is a run of neighbouring files, because neighbours often show the same fruit.
    fn examples(&self) -> impl Iterator<Item = (&str, &Embedded, Option<usize>)> {
        self.classes.iter().flat_map(|(class, examples)| {
            let fold = |nth: usize| self.can_spare(class).then(|| nth * FOLDS / examples.len());
            examples.iter().enumerate().map(move |(nth, example)| (class.as_str(), example, fold(nth)))
        })
    }

    fn train(&self, head: Kind, without_fold: Option<usize>) -> Result<(Centres, Head)> {
        let kept = |class: &str| {
            let kept =
                self.examples().filter(|&(own, _, fold)| own == class && (fold.is_none() || fold != without_fold));
            kept.map(|(_, example, _)| &example.embedding[..]).collect()
        };
        let classes: Vec<Vec<&[f32]>> = self.classes.keys().map(|class| kept(class)).collect();
        let centres = self.classes.keys().zip(&classes).map(|(class, embeddings)| {
            let inherited = self.inherited.get(class).into_iter().cycle().take(INHERITED_EXAMPLES).cloned();
            (class.clone(), mean(&Vec::from_iter(inherited.chain(embeddings.iter().map(|one| heads::unit(one))))))
        });
        Ok((centres.collect(), Head::train(head, &classes)?))
    }

    /// Grades each example by references that were made without it.
    fn cross_validate(&self, head: Kind, bar: &ProgressBar) -> Result<Vec<(&str, &Embedded, Margins)>> {
        let without = (0..FOLDS).into_par_iter().map(|fold| {
            let (centres, head) = self.train(head, Some(fold))?;
            let references = References::new(centres, head)?;
            let held = self.examples().filter(|&(_, _, own)| own == Some(fold));
            let graded =
                Vec::from_iter(held.map(|(class, held, _)| (class, held, references.margins(&held.embedding))));
            bar.inc(1);
            Ok(graded)
        });
        Ok(without.collect::<Result<Vec<_>>>()?.concat())
    }

    fn check(&self, exam: &Exam) -> Result<()> {
        let counts = Vec::from_iter(self.classes.iter().map(|(class, examples)| format!("{} {class}", examples.len())));
        ensure!(
            self.classes.keys().filter(|class| self.can_spare(class)).count() >= 2,
            "the different examples are [{}] ({} photographs showed no fruit, and {} could not be read): put at least \
             two, and better twenty, in each of two or more class folders, such as {CRACKED} and {INTACT}",
            counts.join(", "),
            self.no_fruit.len(),
            self.unreadable.len()
        );
        ensure!(
            self.inherited.is_empty() || (exam.head == Kind::Centres && !exam.compare),
            "these examples are on top of references that kept no crops, from which only centres can learn: enrol \
             every class from photographs instead"
        );
        Ok(())
    }

    pub fn report(&self, in_use: Option<&References>, exam: &Exam, bar: &ProgressBar) -> Result<Report> {
        self.check(exam)?;
        let others = Vec::from_iter(Kind::ALL.into_iter().filter(|&other| exam.compare && other != exam.head));
        bar.inc_length(((1 + others.len()) * FOLDS) as u64);
        // Every head has these grades.
        let references = &References::new(self.train(Kind::Centres, None)?.0, Head::Centres)?;
        let held_out = |head| anyhow::Ok(Graded { references, examples: self.cross_validate(head, bar)? });
        let new = held_out(exam.head)?;
        let scores = new.scores();
        // Rounded up, so that the figure as typed into the configuration keeps the promise.
        let proposed = scores.threshold_for(exam.false_rejects).map(|exact| (exact * 1e3).ceil() / 1e3);
        let knows_a_class =
            |known: &&References| known.grades().iter().any(|grade| references.grades().contains(grade));
        let other_heads = others.into_iter().map(|head| Ok((head, held_out(head)?.trial(exam.threshold))));
        Ok(Report {
            examples: self.classes.iter().map(|(class, examples)| (class.clone(), examples.len())).collect(),
            head: exam.head,
            cross_validated: new.trial(exam.threshold),
            other_heads: other_heads.collect::<Result<_>>()?,
            in_use: in_use.filter(knows_a_class).map(|references| {
                let examples =
                    new.examples.iter().map(|&(class, one, _)| (class, one, references.margins(&one.embedding)));
                Graded { references, examples: examples.collect() }.trial(exam.threshold)
            }),
            // With no cracked example, nothing shows what a lower or higher threshold would cost.
            proposed: scores.at(proposed.filter(|_| scores.auc().is_some()).unwrap_or(exam.threshold)),
            suspects: new.suspects(),
            no_fruit: self.no_fruit.clone(),
            unreadable: self.unreadable.clone(),
        })
    }

    /// For a lesson that has given its report.
    pub fn into_file(self, vision: &Vision, head: Kind) -> Result<File<KeptCrop>> {
        let (centres, head) = self.train(head, None)?;
        let kept = self.classes.into_iter().flat_map(|(class, examples)| {
            examples.into_iter().filter_map(move |Embedded { source, png_base64, .. }| {
                Some(KeptCrop { class: class.clone(), source, png_base64: png_base64? })
            })
        });
        Ok(File::new(&vision.models().classifier, centres, head, self.inherited, kept.collect()))
    }
}

fn mean(vectors: &[Vec<f32>]) -> Vec<f32> {
    (0..vectors[0].len()).map(|axis| vectors.iter().map(|one| one[axis]).sum::<f32>() / vectors.len() as f32).collect()
}

impl Graded<'_> {
    fn scores(&self) -> Scores {
        let of = |wanted: &str| {
            let examples = self.examples.iter().filter(|(class, ..)| *class == wanted);
            examples.filter_map(|(.., margins)| self.references.score(margins)).collect()
        };
        Scores::new(of(CRACKED), of(INTACT))
    }

    fn trial(&self, threshold: f32) -> Trial {
        let (mut confusion, scores) = (Confusion::new(), self.scores());
        for (class, _, margins) in &self.examples {
            tally(&mut confusion, class, &self.references.call(margins, threshold));
        }
        Trial {
            rates: scores.at(threshold),
            auc: scores.auc(),
            accuracy: Accuracy::of(&confusion, |_| true),
            confusion,
        }
    }

    fn suspects(&self) -> Vec<Suspect> {
        let astray = self.examples.iter().filter_map(|&(class, example, ref margins)| {
            let called = Some(self.references.call(margins, 0.0)).filter(|called| called.as_str() != class)?;
            let margin = margins[self.references.grades().iter().position(|grade| grade.as_str() == class)?];
            let score = self.references.score(margins);
            Some(Suspect { image: example.source.clone(), class: class.into(), called, margin, score })
        });
        let mut suspects = Vec::from_iter(astray);
        suspects.sort_by(|a, b| a.margin.total_cmp(&b.margin));
        suspects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(cracked: Vec<Vec<f32>>, intact: Vec<Vec<f32>>) -> Report {
        let examples = |embeddings: Vec<Vec<f32>>| {
            let example =
                |(nth, embedding)| Embedded { source: format!("{nth}"), embedding, png_base64: None, was_kept: false };
            embeddings.into_iter().enumerate().map(example).collect()
        };
        let classes = [(CRACKED.into(), examples(cracked)), (INTACT.into(), examples(intact))].into();
        let exam = Exam { head: Kind::Centres, compare: false, threshold: 0.0, false_rejects: 0.02 };
        Lesson { classes, ..Lesson::new(false) }.report(None, &exam, &ProgressBar::hidden()).unwrap()
    }

    #[test]
    fn neither_an_example_nor_its_neighbour_vouches_for_it() {
        // Five fruit a class, two views of each, and nothing in common between any two fruit.
        let fruit = |view: usize| (0..10).map(|axis| f32::from(axis == view / 2)).collect();
        let report = report((0..10).map(fruit).collect(), (10..20).map(fruit).collect());
        assert_eq!(report.cross_validated.auc.unwrap().value, 0.5);
    }

    #[test]
    fn a_mislabelled_example_is_pointed_out() {
        let mut intact = vec![vec![0.0, 1.0]; 9];
        intact[6] = vec![30.0, 0.0];
        let report = report(vec![vec![1.0, 0.1]; 4], intact);
        let suspects: Vec<_> = report.suspects.iter().map(|suspect| (&suspect.class[..], &suspect.image[..])).collect();
        assert_eq!(suspects, [(INTACT, "6")]);
    }
}
