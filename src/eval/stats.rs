//! Rates with their intervals, and how well scores tell two classes apart.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_964;

/// By the truth, then by what it was called.
pub type Confusion = BTreeMap<String, BTreeMap<String, usize>>;

pub(super) fn tally(confusion: &mut Confusion, truth: &str, called: &str) {
    *confusion.entry(truth.into()).or_default().entry(called.into()).or_default() += 1;
}

/// How often fruit was called what it is.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Accuracy {
    pub accuracy: Option<Rate>,
    /// The mean of each class's own rate, which a large class cannot flatter.
    pub balanced_accuracy: Option<f64>,
}

impl Accuracy {
    /// Over the classes that `counts`.
    pub fn of(confusion: &Confusion, counts: impl Fn(&str) -> bool) -> Self {
        let rows = confusion.iter().filter(|(truth, _)| counts(truth));
        let rates = Vec::from_iter(
            rows.filter_map(|(truth, row)| Rate::new(*row.get(truth).unwrap_or(&0), row.values().sum())),
        );
        let accuracy = Rate::new(rates.iter().map(|one| one.count).sum(), rates.iter().map(|one| one.of).sum());
        let balanced_accuracy = accuracy.map(|_| rates.iter().map(|one| one.rate).sum::<f64>() / rates.len() as f64);
        Self { accuracy, balanced_accuracy }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
    pub rate: f64,
    /// Wilson's, at 95%.
    pub interval: [f64; 2],
}

impl Rate {
    /// `None` out of nothing.
    pub fn new(count: usize, of: usize) -> Option<Self> {
        let (rate, weight) = (count as f64 / of as f64, Z * Z / of as f64);
        let reach = (weight * rate * (1.0 - rate) + weight * weight / 4.0).sqrt();
        let interval = [-reach, reach].map(|reach| ((rate + weight / 2.0 + reach) / (1.0 + weight)).clamp(0.0, 1.0));
        (of > 0).then_some(Self { count, of, rate, interval })
    }

    pub fn among<T>(items: &[T], counts: impl Fn(&T) -> bool) -> Option<Self> {
        Self::new(items.iter().filter(|item| counts(item)).count(), items.len())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = self.interval.map(|end| end * 100.0);
        write!(f, "{}/{} = {:.1}% ({low:.1} to {high:.1})", self.count, self.of, self.rate * 100.0)
    }
}

/// A figure with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub interval: [f64; 2],
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ({:.3} to {:.3})", self.value, self.interval[0], self.interval[1])
    }
}

/// What one threshold does.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rates {
    pub threshold: f32,
    pub caught: Option<Rate>,
    pub false_rejects: Option<Rate>,
}

/// The scores of fruit whose truth is known, each class in rising order.
pub struct Scores {
    cracked: Vec<f32>,
    intact: Vec<f32>,
}

impl Scores {
    pub fn new(mut cracked: Vec<f32>, mut intact: Vec<f32>) -> Self {
        cracked.sort_by(f32::total_cmp);
        intact.sort_by(f32::total_cmp);
        Self { cracked, intact }
    }

    pub fn at(&self, threshold: f32) -> Rates {
        let over = |scores: &[f32]| Rate::new(scores.len() - scores.partition_point(|&s| s <= threshold), scores.len());
        Rates { threshold, caught: over(&self.cracked), false_rejects: over(&self.intact) }
    }

    /// The threshold that catches the most while rejecting at most this share of the intact fruit.
    /// It lies in the middle of the gap that it may lie in, to leave room for fruit not yet seen.
    pub fn threshold_for(&self, false_rejects: f64) -> Option<f32> {
        let allowed = (false_rejects * self.intact.len() as f64 + 1e-9) as usize;
        let lowest = *self.intact.iter().rev().nth(allowed).or(self.intact.first())?;
        Some(self.cracked.iter().find(|&&score| score > lowest).map_or(lowest, |&next| lowest.midpoint(next)))
    }

    /// The chance that a cracked fruit outscores an intact one, with Hanley and McNeil's interval.
    pub fn auc(&self) -> Option<Estimate> {
        let (cracked, intact) = (self.cracked.len() as f64, self.intact.len() as f64);
        // A tie counts half.
        let twice_beaten =
            |&score: &f32| self.intact.partition_point(|&s| s < score) + self.intact.partition_point(|&s| s <= score);
        let value = self.cracked.iter().map(twice_beaten).sum::<usize>() as f64 / (2.0 * cracked * intact);
        let square = value * value;
        let spread = value - square
            + (cracked - 1.0) * (value / (2.0 - value) - square)
            + (intact - 1.0) * (2.0 * square / (1.0 + value) - square);
        let reach = Z * (spread.max(0.0) / (cracked * intact)).sqrt();
        value.is_finite().then(|| Estimate { value, interval: [(value - reach).max(0.0), (value + reach).min(1.0)] })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn intervals_are_wilsons() {
        let shown = |count, of| Rate::new(count, of).unwrap().to_string();
        assert_eq!(shown(81, 263), "81/263 = 30.8% (25.5 to 36.6)");
        assert_eq!(shown(0, 20), "0/20 = 0.0% (0.0 to 16.1)");
        assert_eq!(shown(23, 23), "23/23 = 100.0% (85.7 to 100.0)");
        assert!(Rate::new(0, 0).is_none());
    }

    #[test]
    fn auc_counts_pairs_and_halves_ties() {
        assert_eq!(Scores::new(vec![1.0, 0.0], vec![0.0, -1.0]).auc().unwrap().value, 0.875);
        assert!(Scores::new(vec![], vec![0.0]).auc().is_none());
    }

    #[test]
    fn a_threshold_between_separate_classes_is_midway() {
        assert_eq!(Scores::new(vec![1.0, 1.5], vec![-1.0, -0.5]).threshold_for(0.02), Some(0.25));
    }

    proptest! {
        #[test]
        fn a_proposed_threshold_keeps_its_promise(
            cracked in prop::collection::vec(-20..20_i8, 1..40),
            intact in prop::collection::vec(-20..20_i8, 1..40),
            wanted in 0.0..1.0,
        ) {
            let tenths = |scores: Vec<i8>| scores.into_iter().map(|score| f32::from(score) / 10.0).collect();
            let scores = Scores::new(tenths(cracked), tenths(intact));
            let proposed = scores.at(scores.threshold_for(wanted).unwrap());
            prop_assert!(proposed.false_rejects.unwrap().rate <= wanted);
            for other in (-21..21).map(|tenths| scores.at(tenths as f32 / 10.0)) {
                let better = other.caught.unwrap().count > proposed.caught.unwrap().count;
                prop_assert!(!better || other.false_rejects.unwrap().rate > wanted);
            }
        }
    }
}
