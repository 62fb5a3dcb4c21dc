//! The whole pipeline on a class-folder set. A fruit that is not judged counts against it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use super::folders::{Example, Place, main_fruit, on_photo};
use super::for_each_photo;
use super::stats::{Accuracy, Confusion, Estimate, Rate, Rates, Scores, tally};
use crate::config::Config;
use crate::frame::{Frame, Rect, Size};
use crate::line::{Class, Motion, Tracker};
use crate::name::Name;
use crate::vision::references::{CRACKED, INTACT};
use crate::vision::{Margins, References, Verdict, Vision};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub rates: Rates,
    pub auc: Option<Estimate>,
    /// The references' classes.
    pub grades: Vec<Name>,
    /// Over the folders that are named after one.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// Over every folder that the detector saw.
    pub found: Option<Rate>,
    pub right_colour: Option<Rate>,
    pub folders: BTreeMap<String, Folder>,
    pub confusion: Confusion,
    /// Recall against false rejects.
    pub curve: Vec<Rates>,
    pub fruit: Vec<Outcome>,
    pub unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Folder {
    pub found: Option<Rate>,
    /// `None` where the folder's name does not say which colour is right.
    pub right_colour: Option<Rate>,
    pub called_cracked: Option<Rate>,
}

/// What became of one fruit.
#[derive(Clone, Serialize)]
pub struct Outcome {
    /// For a sequence, its highest-scoring view.
    pub image: String,
    #[serde(skip)]
    pub path: PathBuf,
    pub folder: String,
    pub views: usize,
    #[serde(rename = "box")]
    pub corners: Option<[f32; 4]>,
    /// The detector's class. `None` if it found nothing, or was not asked.
    pub class: Option<String>,
    pub score: Option<f32>,
    pub grade: Option<Name>,
    #[serde(skip)]
    pub margins: Option<Margins>,
    #[serde(skip)]
    confidence: f32,
    #[serde(skip)]
    searched: bool,
}

impl Outcome {
    pub fn called(&self, threshold: f32) -> String {
        match (self.grade, self.score, &self.class) {
            (Some(grade), ..) => grade.to_string(),
            (None, Some(score), _) => Verdict::of(score, threshold).to_string(),
            (None, None, Some(class)) => format!("{class}, not judged"),
            (None, None, None) => "not found".into(),
        }
    }

    /// Its score, or the worst there is for its truth if it has none. `None` if its truth is neither class.
    fn counted_score(&self) -> Option<f32> {
        match self.folder.as_str() {
            CRACKED => Some(self.score.unwrap_or(f32::NEG_INFINITY)),
            INTACT => Some(self.score.unwrap_or(f32::INFINITY)),
            _ => None,
        }
    }

    fn has_right_colour(&self, names: &Names) -> Option<bool> {
        let is_right = |class: &String| match self.folder.as_str() {
            CRACKED | INTACT => names.judged.contains(class),
            folder => class.eq_ignore_ascii_case(folder),
        };
        (self.searched && names.classes.iter().any(is_right)).then(|| self.class.as_ref().is_some_and(is_right))
    }
}

struct Names {
    /// The detector's.
    classes: Vec<String>,
    judged: Vec<String>,
    grades: Vec<Name>,
}

/// With `sequences`, which names the set's folder, each folder inside a class folder holds the views of one fruit.
pub fn measure(
    vision: &mut Vision,
    examples: &[Example],
    sequences: Option<&Path>,
    threshold: f32,
    bar: &ProgressBar,
) -> Result<Report> {
    vision.require_judged_class()?;
    let references = vision.references()?;
    let (mut fruit, mut found, mut graded) = (Vec::new(), Vec::new(), Vec::new());
    let unreadable = for_each_photo(examples.iter().map(|example| &example.path), bar, |index, photo| {
        let Example { path, class: folder, place } = &examples[index];
        let (rect, main, margins) = match *place {
            Place::Crop => {
                (Some(Size::of(&photo).bounds()), None, Some(references.margins(vision.embed_crop(&photo)?)))
            }
            Place::Given(rect) => {
                vision.load(&Frame::from(&photo))?;
                vision.grade([on_photo(rect, &photo)?], &mut graded)?;
                (Some(rect), None, graded.pop())
            }
            Place::Unknown => {
                vision.load(&Frame::from(&photo))?;
                vision.detect(&mut found)?;
                let main = main_fruit(&found);
                vision.grade(main.filter(|main| vision.judges(main.class)).map(|main| main.rect), &mut graded)?;
                (main.map(|main| main.rect), main, graded.pop())
            }
        };
        fruit.push(Outcome {
            image: path.display().to_string(),
            path: path.clone(),
            folder: folder.clone(),
            views: 1,
            corners: rect.map(Rect::corners),
            class: main.map(|main| vision.classes()[main.class].clone()),
            score: None,
            grade: None,
            margins,
            confidence: main.map_or(1.0, |main| main.confidence),
            searched: *place == Place::Unknown,
        });
        Ok(())
    })?;
    if let Some(set) = sequences {
        let mut by_fruit: BTreeMap<PathBuf, Vec<Outcome>> = BTreeMap::new();
        for view in fruit {
            // A photograph in no sequence's folder is a fruit with one view.
            let in_sequence = view.path.strip_prefix(set)?.iter().count() > 2;
            let key = view.path.parent().filter(|_| in_sequence).unwrap_or(&view.path);
            by_fruit.entry(key.into()).or_default().push(view);
        }
        fruit = by_fruit.values().map(|views| merge_each_grade(views, &references)).collect();
    }
    for outcome in &mut fruit {
        outcome.score = outcome.margins.and_then(|margins| references.score(&margins));
        outcome.grade = outcome.margins.map(|margins| references.call(&margins, threshold));
    }
    let classes = vision.classes().to_vec();
    let judged = (0..classes.len()).filter(|&class| vision.judges(class)).map(|class| classes[class].clone()).collect();
    Ok(summarise(fruit, Names { classes, judged, grades: references.grades().into() }, threshold, unreadable))
}

/// Pools each grade's margins over the views, as the line does.
fn merge_each_grade(views: &[Outcome], references: &References) -> Outcome {
    let by_grade = Vec::from_iter((0..references.grades().len()).map(|grade| {
        let scored = |view: &Outcome| Outcome { score: view.margins.map(|margins| margins[grade]), ..view.clone() };
        merge(&Vec::from_iter(views.iter().map(scored)))
    }));
    let pooled = std::array::from_fn(|grade| by_grade.get(grade).and_then(|merged| merged.score).unwrap_or_default());
    let shown = &by_grade[references.grades().iter().position(|grade| grade.as_str() == CRACKED).unwrap_or_default()];
    Outcome { margins: shown.score.map(|_| pooled), ..shown.clone() }
}

/// One outcome from all the views of a fruit. They pass the line's own tracker, evenly spread along its picture.
fn merge(views: &[Outcome]) -> Outcome {
    let (config, start) = (Config::default(), Instant::now());
    let mut tracker = Tracker::new(&config, Motion::steady(start, config.belt.speed_mm_s));
    let (picture, frame) = (*tracker.picture(), config.camera.size().bounds());
    let whole = Rect::around(frame.centre(), frame.extent() / 4.0);
    let mut last = None;
    for (nth, view) in views.iter().enumerate() {
        let travel_mm = picture.length_mm() * (nth as f64 + 0.5) / views.len() as f64;
        let sighting = view.corners.map(|_| {
            let is_judged = view.score.is_some();
            let name = if is_judged { "judged" } else { "other" }.try_into().expect("it is short");
            let mut sighting = picture.sighting(whole, Class { name, is_judged }, view.confidence);
            sighting.centre_mm.x = travel_mm - picture.length_mm() / 2.0;
            sighting
        });
        tracker.observe(start + Duration::from_secs_f64(travel_mm / config.belt.speed_mm_s), sighting.as_slice());
        tracker.add_margins(view.score.map(|score| [score; _]).as_slice());
        tracker.reports(|report| last = Some(report));
    }
    tracker.finish(|report| last = Some(report));
    let is_of_its_colour =
        |view: &&Outcome| view.corners.and(last).is_some_and(|last| last.class.is_judged == view.score.is_some());
    let rank = |view: &Outcome| view.score.unwrap_or(view.confidence);
    let shown = views.iter().filter(is_of_its_colour).max_by(|a, b| rank(a).total_cmp(&rank(b)));
    let fruit = shown.cloned().unwrap_or(Outcome { corners: None, class: None, ..views[0].clone() });
    Outcome { views: views.len(), score: last.and_then(|last| last.score), ..fruit }
}

fn summarise(fruit: Vec<Outcome>, names: Names, threshold: f32, unreadable: Vec<String>) -> Report {
    let is_grade = |class: &str| names.grades.iter().any(|grade| grade.as_str() == class);
    let (mut confusion, mut by_folder) = (Confusion::new(), BTreeMap::<&str, Vec<&Outcome>>::new());
    for outcome in &fruit {
        tally(&mut confusion, &outcome.folder, &outcome.called(threshold));
        by_folder.entry(&outcome.folder).or_default().push(outcome);
    }
    let rates_of = |fruit: &[&Outcome]| {
        let rate = |test: &dyn Fn(&Outcome) -> Option<bool>| {
            Rate::among(&fruit.iter().filter_map(|outcome| test(outcome)).collect::<Vec<_>>(), |&passed| passed)
        };
        Folder {
            found: rate(&|outcome| outcome.searched.then_some(outcome.class.is_some())),
            right_colour: rate(&|outcome| outcome.has_right_colour(&names)),
            called_cracked: rate(&|outcome| is_grade(CRACKED).then(|| outcome.called(threshold) == CRACKED)),
        }
    };
    let of_class = |class| {
        let fruit = by_folder.get(class).filter(|_| is_grade(CRACKED));
        fruit.into_iter().flatten().filter_map(|outcome| outcome.counted_score()).collect()
    };
    let scores = Scores::new(of_class(CRACKED), of_class(INTACT));
    let Folder { found, right_colour, .. } = rates_of(&Vec::from_iter(&fruit));
    Report {
        rates: scores.at(threshold),
        auc: scores.auc(),
        grades: names.grades.clone(),
        accuracy: Accuracy::of(&confusion, is_grade),
        found,
        right_colour,
        folders: by_folder.iter().map(|(&name, fruit)| (name.into(), rates_of(fruit))).collect(),
        confusion,
        curve: (-100..=100).map(|step| scores.at(step as f32 / 50.0)).collect(),
        fruit,
        unreadable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(folder: &str, class: Option<&str>, score: Option<f32>) -> Outcome {
        let (image, path, class) = (String::new(), PathBuf::new(), class.map(String::from));
        let corners = class.is_some().then_some([0.0; 4]);
        Outcome {
            image,
            path,
            folder: folder.into(),
            views: 1,
            corners,
            class,
            score,
            grade: None,
            margins: None,
            confidence: 0.9,
            searched: true,
        }
    }

    #[test]
    fn a_sequence_gets_the_lines_verdict() {
        let called = |views: &[(usize, Option<&str>, Option<f32>)]| {
            let views = views.iter().flat_map(|&(count, class, score)| vec![outcome(INTACT, class, score); count]);
            merge(&views.collect::<Vec<_>>()).called(0.0)
        };
        let (red, green) = (Some("red"), Some("green"));
        for odd_one in 0..24 {
            let with =
                |score| called(&[(odd_one, red, Some(-1.5)), (1, red, Some(score)), (23 - odd_one, red, Some(-1.5))]);
            assert_eq!([with(1.5), with(0.2)], [CRACKED, INTACT], "view {odd_one}");
        }
        assert_eq!(called(&[(1, red, Some(0.2))]), CRACKED);
        assert_eq!(called(&[(2, red, Some(1.5)), (9, None, None), (1, red, Some(-1.5))]), CRACKED);
        assert_eq!(called(&[(5, green, None), (1, red, Some(1.5))]), "green, not judged");
        assert_eq!(called(&[(3, None, None)]), "not found");
    }

    #[test]
    fn a_fruit_that_is_not_judged_counts_against_either_class() {
        let mut fruit = vec![outcome("green", Some("green"), None), outcome("other", Some("red"), Some(1.0))];
        for (folder, score) in [(CRACKED, 1.0), (INTACT, -1.0)] {
            fruit.extend([
                outcome(folder, Some("red"), Some(score)),
                outcome(folder, Some("green"), None),
                outcome(folder, None, None),
            ]);
        }
        let grades = [CRACKED, INTACT].map(|grade| Name::from(grade).unwrap()).into();
        let names = Names { classes: vec!["red".into(), "green".into()], judged: vec!["red".into()], grades };
        let report = summarise(fruit, names, 0.0, Vec::new());
        let counts = |rate: Option<Rate>| rate.map(|rate| (rate.count, rate.of));
        assert_eq!(counts(report.rates.caught), Some((1, 3)));
        assert_eq!(counts(report.rates.false_rejects), Some((2, 3)));
        assert_eq!(counts(report.folders[INTACT].called_cracked), Some((0, 3)));
        assert_eq!(counts(report.accuracy.accuracy), Some((2, 6)));
        assert_eq!(counts(report.found), Some((6, 8)));
        assert_eq!(counts(report.right_colour), Some((3, 7)));
        assert_eq!(counts(report.folders["other"].right_colour), None);
        assert_eq!(report.auc.unwrap().value, 1.0 / 9.0);
        assert_eq!(report.confusion[CRACKED]["not found"], 1);
    }
}
