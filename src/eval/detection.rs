//! The detector on a YOLO-layout set, scored by COCO's rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde::Serialize;

use super::stats::{Confusion, Estimate, Rate, tally};
use super::{for_each_photo, yolo};
use crate::frame::{Frame, Rect, Size};
use crate::vision::{Detection, Vision};

/// The detector must be opened with this confidence, so that the curves run to their ends.
pub const LOWEST_CONFIDENCE: f32 = 0.001;

const OVERLAPS: [f32; 10] = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95];
/// Of one class in one photograph.
const MOST_BOXES: usize = 100;
const RECALL_STEPS: usize = 100;
const RESAMPLES: u64 = 400;
const NOTHING: &str = "(nothing)";

#[derive(Serialize)]
pub struct Report {
    pub split: String,
    pub photos: usize,
    pub map50: f64,
    /// At 95%, by resampling the photographs.
    pub map50_interval: [f64; 2],
    pub map50_95: f64,
    /// At `detector.confidence`.
    pub in_use: Point,
    pub best_f1: Point,
    /// Those with labels.
    pub classes: BTreeMap<String, Class>,
    pub confusion: Confusion,
    pub curve: Vec<Point>,
    pub unreadable: Vec<String>,
    /// The photographs with mistakes at `detector.confidence`, the worst first.
    pub mistakes: Vec<Mistakes>,
}

impl Report {
    pub fn map50(&self) -> Estimate {
        Estimate { value: self.map50, interval: self.map50_interval }
    }
}

#[derive(Serialize)]
pub struct Class {
    pub ap50: f64,
    pub ap50_95: f64,
    pub in_use: Point,
    /// At each hundredth of recall, from 0 to 1.
    pub precision_curve: Vec<f64>,
}

/// What one confidence does, at an overlap of a half.
#[derive(Clone, Copy, Serialize)]
pub struct Point {
    pub confidence: f32,
    pub precision: Option<Rate>,
    pub recall: Option<Rate>,
    pub f1: f64,
}

#[derive(Serialize)]
pub struct Mistakes {
    pub image: String,
    #[serde(skip)]
    pub path: PathBuf,
    pub missed: Vec<[f32; 4]>,
    pub wrong_class: Vec<[f32; 4]>,
    pub spurious: Vec<[f32; 4]>,
}

/// One photograph's boxes, with the set's class numbers.
struct Seen {
    path: PathBuf,
    truths: Vec<(usize, Rect)>,
    /// The most confident first.
    found: Vec<Detection>,
}

pub fn measure(vision: &mut Vision, set: &yolo::Set, confidence: f32, bar: &ProgressBar) -> Result<Report> {
    let in_set = |name: &String| set.classes.iter().position(|class| class.eq_ignore_ascii_case(name));
    let classes: Vec<_> = vision.classes().iter().map(in_set).collect();
    ensure!(
        classes.iter().any(Option::is_some),
        "the set's classes [{}] are none of the detector's [{}]: rename them in data.yaml, or set detector.model",
        set.classes.join(", "),
        vision.classes().join(", ")
    );
    for (_, name) in set.classes.iter().enumerate().filter(|&(class, _)| !classes.contains(&Some(class))) {
        log::warn!("the detector has no class named \"{name}\", so all of it counts as missed: check data.yaml");
    }
    let (mut seen, mut found) = (Vec::new(), Vec::new());
    let unreadable = for_each_photo(set.photos.iter().map(|photo| &photo.path), bar, |index, photo| {
        vision.load(&Frame::from(&photo))?;
        vision.detect(&mut found)?;
        let mut counts = vec![0; set.classes.len()];
        let in_set = found.iter().filter_map(|found| {
            let class = classes[found.class]?;
            counts[class] += 1;
            (counts[class] <= MOST_BOXES).then_some(Detection { class, ..*found })
        });
        let yolo::Labelled { path, labels } = &set.photos[index];
        let truths = labels.iter().map(|label| (label.class, label.rect(Size::of(&photo)))).collect();
        seen.push(Seen { path: path.clone(), truths, found: in_set.collect() });
        Ok(())
    })?;
    let labelled = seen.iter().any(|seen| !seen.truths.is_empty());
    ensure!(labelled, "no labelled photograph can be read: {}", unreadable.first().map_or("", String::as_str));
    Ok(Report { split: set.split.clone(), unreadable, ..score(&seen, &set.classes, confidence) })
}

/// Gives each box, in turn, the free truth that it overlaps most, if that is by `overlap` or more.
fn pair(found: &[Rect], truths: &[Rect], overlap: f32) -> Vec<Option<usize>> {
    let mut free = vec![true; truths.len()];
    let claim = |rect: &Rect| {
        let overlaps = truths.iter().map(|truth| rect.iou(*truth)).enumerate();
        let (best, _) = overlaps.filter(|&(at, iou)| free[at] && iou >= overlap).max_by(|a, b| a.1.total_cmp(&b.1))?;
        free[best] = false;
        Some(best)
    };
    found.iter().map(claim).collect()
}

struct Guess {
    photo: usize,
    confidence: f32,
    /// At each of `OVERLAPS`.
    right: [bool; OVERLAPS.len()],
}

/// All that was found of one class, the most confident first, and how many each photograph really has.
struct Ranking {
    guesses: Vec<Guess>,
    truths: Vec<usize>,
}

impl Ranking {
    fn new(seen: &[Seen], class: usize) -> Self {
        let mut ranking = Self { guesses: Vec::new(), truths: Vec::new() };
        for (photo, seen) in seen.iter().enumerate() {
            let truths: Vec<_> = seen.truths.iter().filter(|truth| truth.0 == class).map(|truth| truth.1).collect();
            let found = || seen.found.iter().filter(|found| found.class == class);
            let rects: Vec<_> = found().map(|found| found.rect).collect();
            let pairs = OVERLAPS.map(|overlap| pair(&rects, &truths, overlap));
            ranking.truths.push(truths.len());
            ranking.guesses.extend(found().enumerate().map(|(nth, found)| Guess {
                photo,
                confidence: found.confidence,
                right: pairs.each_ref().map(|pairs| pairs[nth].is_some()),
            }));
        }
        ranking.guesses.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        ranking
    }

    /// The best precision at each step of recall or beyond it, with each photograph counted `weights` times.
    fn precision_curve(&self, overlap: usize, weights: &[usize]) -> Option<Vec<f64>> {
        let truths: usize = self.truths.iter().zip(weights).map(|(truths, weight)| truths * weight).sum();
        let mut curve = vec![0.0_f64; RECALL_STEPS + 1];
        let (mut right, mut all) = (0, 0);
        for guess in self.guesses.iter().filter(|guess| weights[guess.photo] > 0) {
            all += weights[guess.photo];
            if guess.right[overlap] {
                right += weights[guess.photo];
                let best = &mut curve[right * RECALL_STEPS / truths];
                *best = best.max(right as f64 / all as f64);
            }
        }
        (0..RECALL_STEPS).rev().for_each(|step| curve[step] = curve[step].max(curve[step + 1]));
        (truths > 0).then_some(curve)
    }

    fn average_precision(&self, overlap: usize, weights: &[usize]) -> Option<f64> {
        self.precision_curve(overlap, weights).map(mean)
    }
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    sum / f64::from(count.max(1))
}

fn point(rankings: &[Ranking], confidence: f32) -> Point {
    let kept = || rankings.iter().flat_map(|r| r.guesses.iter().take_while(|guess| guess.confidence >= confidence));
    let (all, right) = (kept().count(), kept().filter(|guess| guess.right[0]).count());
    let truths = rankings.iter().flat_map(|ranking| &ranking.truths).sum();
    let f1 = 2.0 * right as f64 / usize::max(all + truths, 1) as f64;
    Point { confidence, precision: Rate::new(right, all), recall: Rate::new(right, truths), f1 }
}

fn map50_interval(rankings: &[Ranking], photos: usize) -> [f64; 2] {
    let resample = |seed| {
        let (mut random, mut weights) = (Pcg64::seed_from_u64(seed), vec![0; photos]);
        (0..photos).for_each(|_| weights[random.random_range(0..photos)] += 1);
        mean(rankings.iter().filter_map(|ranking| ranking.average_precision(0, &weights)))
    };
    let mut maps: Vec<f64> = (0..RESAMPLES).into_par_iter().map(resample).collect();
    maps.sort_by(f64::total_cmp);
    let tail = maps.len() / 40;
    [maps[tail], maps[maps.len() - 1 - tail]]
}

/// Pairs boxes whatever their classes, so that a wrong colour shows as that and not as two mistakes.
fn find_mistakes(seen: &Seen, names: &[String], confidence: f32, confusion: &mut Confusion) -> Mistakes {
    let found: Vec<_> = seen.found.iter().filter(|found| found.confidence >= confidence).collect();
    let rects: Vec<_> = found.iter().map(|found| found.rect).collect();
    let pairs = pair(&rects, &seen.truths.iter().map(|truth| truth.1).collect::<Vec<_>>(), OVERLAPS[0]);
    let (mut missed, mut wrong_class, mut spurious) = (Vec::new(), Vec::new(), Vec::new());
    for (found, truth) in found.iter().zip(&pairs) {
        let truth = truth.map(|truth| seen.truths[truth].0);
        tally(confusion, truth.map_or(NOTHING, |class| &names[class]), &names[found.class]);
        match truth {
            None => spurious.push(found.rect.corners()),
            Some(class) if class != found.class => wrong_class.push(found.rect.corners()),
            Some(_) => {}
        }
    }
    for (_, (class, rect)) in seen.truths.iter().enumerate().filter(|(truth, _)| !pairs.contains(&Some(*truth))) {
        tally(confusion, &names[*class], NOTHING);
        missed.push(rect.corners());
    }
    Mistakes { image: seen.path.display().to_string(), path: seen.path.clone(), missed, wrong_class, spurious }
}

fn score(seen: &[Seen], names: &[String], confidence: f32) -> Report {
    let rankings: Vec<_> = (0..names.len()).into_par_iter().map(|class| Ranking::new(seen, class)).collect();
    let once = vec![1; seen.len()];
    let class = |ranking: &Ranking| {
        Some(Class {
            ap50: ranking.average_precision(0, &once)?,
            ap50_95: mean((0..OVERLAPS.len()).filter_map(|overlap| ranking.average_precision(overlap, &once))),
            in_use: point(std::slice::from_ref(ranking), confidence),
            precision_curve: ranking.precision_curve(0, &once)?,
        })
    };
    let classes: BTreeMap<_, _> =
        names.iter().zip(&rankings).filter_map(|(name, ranking)| Some((name.clone(), class(ranking)?))).collect();

    let curve: Vec<_> = (1..100).map(|hundredths| point(&rankings, hundredths as f32 / 100.0)).collect();
    let best = curve.iter().map(|point| point.f1).fold(0.0, f64::max);
    let equal_best: Vec<_> = curve.iter().filter(|point| point.f1 == best).collect();

    let mut confusion = Confusion::new();
    let count = |photo: &Mistakes| photo.missed.len() + photo.wrong_class.len() + photo.spurious.len();
    let each = seen.iter().map(|seen| find_mistakes(seen, names, confidence, &mut confusion));
    let mut mistakes: Vec<_> = each.filter(|photo| count(photo) > 0).collect();
    mistakes.sort_by_key(|photo| Reverse(count(photo)));

    Report {
        split: String::new(),
        photos: seen.len(),
        map50: mean(classes.values().map(|class| class.ap50)),
        map50_interval: map50_interval(&rankings, seen.len()),
        map50_95: mean(classes.values().map(|class| class.ap50_95)),
        in_use: point(&rankings, confidence),
        best_f1: *equal_best[equal_best.len() / 2],
        classes,
        confusion,
        curve,
        unreadable: Vec::new(),
        mistakes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_set_scores_as_worked_by_hand() {
        let at = |x: f32, width: f32| Rect::new(x, 0.0, x + width, 100.0);
        let found = |class, rect, confidence| Detection { rect, class, confidence };
        let seen = Seen {
            path: PathBuf::new(),
            truths: vec![(0, at(0.0, 100.0)), (0, at(200.0, 100.0)), (1, at(400.0, 100.0))],
            // Right; a green called red; right but loose; nothing there.
            found: vec![
                found(0, at(0.0, 100.0), 0.9),
                found(0, at(400.0, 100.0), 0.8),
                found(0, at(200.0, 72.0), 0.405),
                found(0, at(600.0, 100.0), 0.195),
            ],
        };
        let report = score(&[seen], &["red", "green", "unlabelled"].map(String::from), 0.5);
        let (loose, strict) = ((51.0 + 50.0 * 2.0 / 3.0) / 101.0, 51.0 / 101.0);
        assert!((report.map50 - loose / 2.0).abs() < 1e-9);
        assert!((report.map50_95 - (loose + strict) / 4.0).abs() < 1e-9);
        assert_eq!((report.best_f1.confidence, report.best_f1.f1), (0.3, 4.0 / 6.0));
        assert_eq!((report.confusion["green"]["red"], report.confusion["red"][NOTHING]), (1, 1));
        assert_eq!(report.mistakes[0].missed, [at(200.0, 100.0).corners()]);
    }
}
