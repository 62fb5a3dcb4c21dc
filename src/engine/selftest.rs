//! The test that every engine passes before it sorts: on a drawn picture, it must answer as the built-in one does.

use std::fmt;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use image::RgbImage;

use super::{Answer, Models, Output, Role, builtin, cpu};
use crate::frame::{Frame, Placement, Rect, Size};
use crate::sim::draw::{Fruit, Lineup, Variety};

/// How far any one of a detector's numbers may stray, and how far they may on average, as shares of their scale.
const DETECTOR_WORST: f32 = 0.05;
const DETECTOR_MEAN: f32 = 0.005;
/// The least scale: a class that the picture does not show has only tiny confidences, whose ratios are noise.
const LEAST_SCALE: f32 = 0.25;
/// How far an embedding may stray, as a share of its length.
const EMBEDDING_WORST: f32 = 0.05;

/// An engine loaded, but answered the test picture wrongly. Restarting will not cure it.
#[derive(Debug)]
pub struct SelfTestFailed(pub String);

impl fmt::Display for SelfTestFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the self-test failed: {}", self.0)
    }
}

impl std::error::Error for SelfTestFailed {}

/// A picture, and the boxes round the fruit in it.
pub struct Probe {
    pub picture: RgbImage,
    pub fruit: Vec<Rect>,
}

impl Probe {
    /// Eight fruit on a belt: one green, and every other one split.
    pub fn draw(size: Size, seed: u64) -> Self {
        let Lineup { picture, fruit } = Lineup::draw(size, 0.3, seed, |dice, index| {
            let sound = Fruit::drawn(dice, if index == 7 { Variety::Green } else { Variety::Red }).with_calyx(dice);
            if index % 2 == 0 { sound.with_open_split(dice) } else { sound }
        });
        Self { picture, fruit }
    }

    pub(super) fn standard() -> Arc<Self> {
        static STANDARD: LazyLock<Arc<Probe>> = LazyLock::new(|| Arc::new(Probe::draw(Size::new(640, 360), 1)));
        STANDARD.clone()
    }

    pub(super) fn frame(&self) -> Frame<'_> {
        Frame::from(&self.picture)
    }

    pub(super) fn placements(&self, role: Role, models: &Models) -> Vec<Placement> {
        let size = Size::of(&self.picture);
        match role {
            Role::Detector => vec![Placement::letterbox(size, models.detector_input(size))],
            Role::Classifier => {
                self.fruit.iter().take(models.batch).map(|&fruit| Placement::crop(size, fruit, models.crop)).collect()
            }
        }
    }
}

/// What one network must answer.
#[derive(Clone)]
pub(super) struct Expectation {
    #[cfg_attr(not(feature = "tensorrt"), expect(dead_code))]
    pub(super) probe: Arc<Probe>,
    pub(super) answer: Answer,
}

impl Expectation {
    /// The built-in engine's answer, or for an engine with no ONNX file the answer stored with it.
    pub(super) fn of(role: Role, models: &Models, threads: usize) -> Result<Self> {
        let model = models.get(role);
        if model.onnx.is_none() {
            let stored = model.prebuilt.as_ref().and_then(|prebuilt| prebuilt.expectation.clone());
            return Ok(stored.ok_or_else(|| {
                SelfTestFailed(format!(
                    "nothing says what {} should answer: put its ONNX file beside it under the same name, \
                     or run `culler engines record` if you know it to be sound",
                    model.origin
                ))
            })?);
        }
        let probe = Probe::standard();
        let placements = probe.placements(role, models);
        let answer = cpu::answer_once(model, builtin::loader(threads), &probe.frame(), &placements)
            .with_context(|| format!("the built-in engine cannot run {} for the self-test", model.origin))?;
        // No rebuilding can mend this.
        check_alive(answer.output()).map_err(|fault| fault.about(&model.origin, "export it again"))?;
        Ok(Self { probe, answer })
    }

    /// Returns the worst deviation, as a share of its scale.
    pub(super) fn check(&self, role: Role, answered: Output) -> Result<f32, SelfTestFailed> {
        check_alive(answered)?;
        let expected = self.answer.output();
        if answered.shape != expected.shape || answered.values.len() != expected.values.len() {
            return Err(SelfTestFailed(format!("its answer is {:?}, not {:?}", answered.shape, expected.shape)));
        }
        let (worst, within_limits) = match role {
            Role::Detector => {
                let (worst, mean) = detector_deviation(expected, answered.values);
                (worst, worst <= DETECTOR_WORST && mean <= DETECTOR_MEAN)
            }
            Role::Classifier => {
                let worst = embedding_deviation(expected, answered.values);
                (worst, worst <= EMBEDDING_WORST)
            }
        };
        if !within_limits {
            return Err(SelfTestFailed(format!("its answers are off by up to {:.1}%", worst * 100.0)));
        }
        Ok(worst)
    }
}

impl SelfTestFailed {
    pub(super) fn about(self, what: &str, remedy: &str) -> Self {
        Self(format!("{what}: {}; {remedy}", self.0))
    }
}

/// What can be told with nothing to compare with.
pub(super) fn check_alive(answered: Output) -> Result<(), SelfTestFailed> {
    if !answered.values.iter().all(|value| value.is_finite()) {
        return Err(SelfTestFailed("it answers with values that are not numbers".into()));
    }
    if answered.values.windows(2).all(|pair| pair[0] == pair[1]) {
        return Err(SelfTestFailed(match answered.shape {
            [_, _, 6] => "it lists no boxes, so it can be tested only if exported without its own suppression".into(),
            _ => "it answers with one value throughout".into(),
        }));
    }
    Ok(())
}

fn embedding_deviation(expected: Output, answered: &[f32]) -> f32 {
    let length = (expected.values.len() / expected.shape.first().map_or(1, |&rows| rows.max(1))).max(1);
    let deviation = |(expected, answered): (&[f32], &[f32])| {
        let apart: f32 = expected.iter().zip(answered).map(|(a, b)| (a - b).powi(2)).sum();
        (apart / expected.iter().map(|value| value.powi(2)).sum::<f32>().max(f32::MIN_POSITIVE)).sqrt()
    };
    expected.values.chunks(length).zip(answered.chunks(length)).map(deviation).fold(0.0, f32::max)
}

/// The worst and the mean deviation. Each channel has its own scale: confidences would vanish beside pixels.
fn detector_deviation(expected: Output, answered: &[f32]) -> (f32, f32) {
    let (rows, columns) = match *expected.shape {
        [.., rows, columns] => (rows, columns),
        _ => (1, expected.values.len()),
    };
    // A detector has more candidates than numbers for each.
    let channel = |index: usize| if rows < columns { index / columns % rows } else { index % columns };
    let mut scales = vec![LEAST_SCALE; rows.min(columns)];
    for (index, value) in expected.values.iter().enumerate() {
        scales[channel(index)] = scales[channel(index)].max(value.abs());
    }
    let deviations = if columns == 6 && rows >= 6 && is_ranked(expected.values) {
        ranked_deviations(expected.values, answered, &scales)
    } else {
        let pairs = expected.values.iter().zip(answered).enumerate();
        pairs.map(|(index, (a, b))| (a - b).abs() / scales[channel(index)]).collect()
    };
    (deviations.iter().copied().fold(0.0, f32::max), deviations.iter().sum::<f32>() / deviations.len() as f32)
}

/// Where a row of four corners, a confidence and a class has its confidence.
const RANK: usize = 4;

fn is_ranked(rows: &[f32]) -> bool {
    rows.as_chunks::<6>().0.is_sorted_by(|a, b| a[RANK] >= b[RANK])
}

/// Rounding reorders a list of the best boxes, so each confident box is compared with the nearest in the other list.
fn ranked_deviations(expected: &[f32], answered: &[f32], scales: &[f32]) -> Vec<f32> {
    let (expected, answered) = (expected.as_chunks::<6>().0, answered.as_chunks::<6>().0);
    let mut deviations: Vec<f32> =
        expected.iter().zip(answered).map(|(a, b)| (a[RANK] - b[RANK]).abs() / scales[RANK]).collect();
    let apart = |a: &[f32; 6], b: &[f32; 6]| (0..6).map(|at| (a[at] - b[at]).abs() / scales[at]).fold(0.0, f32::max);
    // Boxes near the end of the list may have fallen off the other one.
    let confident = LEAST_SCALE.max(expected[expected.len() - 1][RANK] + 2.0 * DETECTOR_WORST);
    for (these, those) in [(expected, answered), (answered, expected)] {
        for this in these.iter().filter(|row| row[RANK] > confident) {
            deviations.push(those.iter().map(|that| apart(this, that)).fold(f32::MAX, f32::min));
        }
    }
    deviations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{ClassifierConfig, DetectorConfig};

    fn passes(expected: &Expectation, role: Role, spoil: impl Fn(&mut [f32])) -> bool {
        let mut answer = expected.answer.clone();
        spoil(&mut answer.values);
        expected.check(role, answer.output()).is_ok()
    }

    fn shipped(role: Role) -> Expectation {
        let models = Models::read(&DetectorConfig::default(), &ClassifierConfig::default()).unwrap();
        Expectation::of(role, &models, 1).unwrap()
    }

    #[test]
    fn rounding_passes_and_every_kind_of_damage_fails() {
        for role in Role::BOTH {
            let expected = shipped(role);
            let rounded = |values: &mut [f32]| values.iter_mut().for_each(|v| *v = half::f16::from_f32(*v).to_f32());
            assert!(passes(&expected, role, rounded), "{role}");
            assert!(!passes(&expected, role, |values| values.fill(0.0)), "{role}");
            assert!(!passes(&expected, role, |values| values[7] = f32::NAN), "{role}");
            assert!(!passes(&expected, role, |values| values[7] = f32::INFINITY), "{role}");
            assert!(!passes(&expected, role, |values| values.rotate_left(1)), "{role}");
            assert!(!passes(&expected, role, |values| values.iter_mut().for_each(|value| *value *= 1.06)), "{role}");
        }
    }

    #[test]
    fn a_detector_with_right_boxes_and_no_confidence_fails() {
        let expected = shipped(Role::Detector);
        let cells = expected.answer.shape[2];
        assert!(!passes(&expected, Role::Detector, |values| values[4 * cells..].fill(0.0)));
    }

    #[test]
    fn embeddings_in_the_wrong_rows_fail() {
        let expected = shipped(Role::Classifier);
        let length = expected.answer.shape[1];
        assert!(!passes(&expected, Role::Classifier, |values| values.rotate_left(length)));
    }

    #[test]
    fn a_list_of_the_best_boxes_may_be_reordered_but_not_moved() {
        let confidences = [0.901, 0.9, 0.6, 0.002, 0.001, 0.001, 0.001];
        let row = |(index, confidence): (u8, f32)| {
            let left = f32::from(index) * 80.0;
            [left, 10.0, left + 60.0, 70.0, confidence, 0.0]
        };
        let answer = Answer { shape: vec![1, 7, 6], values: (0..).zip(confidences).flat_map(row).collect() };
        let expected = Expectation { probe: Probe::standard(), answer };
        let swap_boxes =
            |values: &mut [f32], a: usize, b: usize| (0..4).for_each(|at| values.swap(a * 6 + at, b * 6 + at));
        assert!(passes(&expected, Role::Detector, |values| swap_boxes(values, 0, 1)));
        assert!(passes(&expected, Role::Detector, |values| swap_boxes(values, 4, 6)));
        assert!(!passes(&expected, Role::Detector, |values| swap_boxes(values, 1, 2)));
        assert!(!passes(&expected, Role::Detector, |values| values[5] = 1.0));
    }
}
