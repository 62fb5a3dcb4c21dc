//! One grade from the several views of a turning fruit.

use arrayvec::ArrayVec;

use crate::config::{Config, REJECT};
use crate::name::Name;
use crate::vision::references::CRACKED;
use crate::vision::{MAX_GRADES, Margins};

/// How far the worst view outweighs the rest. At 2.5, one view that scores 1.5 decides among 40.
const SHARPNESS: f32 = 2.5;
const LOWEST_MARGIN: f32 = -2.0;

/// For each grade, the log of the mean of the exponentials of its margins.
///
/// That is the evidence that a crack shows in one of the views, not knowing which. One view gives its own
/// margin. Among `n`, a lone view must beat the threshold by `ln(n) / SHARPNESS`, which a clear crack does
/// and a glint does not, so more views bring no more false rejects.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    sums: Margins,
    pub(super) views: u32,
}

impl Evidence {
    pub(super) fn add(&mut self, margins: &[f32]) {
        self.sums.iter_mut().zip(margins).for_each(|(sum, margin)| *sum += (SHARPNESS * margin).exp());
        self.views += 1;
    }

    fn margin(&self, grade: usize) -> f32 {
        (self.sums[grade] / self.views as f32).ln() / SHARPNESS
    }

    /// Follows each grade to its place among new references. No view so far speaks for one that is new.
    pub(super) fn regrade(&mut self, old: &[Name], new: &[Name]) {
        let (sums, unseen) = (self.sums, self.views as f32 * (SHARPNESS * LOWEST_MARGIN).exp());
        for (sum, grade) in self.sums.iter_mut().zip(new) {
            *sum = old.iter().position(|name| name == grade).map_or(unseen, |index| sums[index]);
        }
        if !new.iter().any(|grade| old.contains(grade)) {
            *self = Self::default();
        }
    }
}

/// Names the grade that the evidence points to.
pub(super) struct Grader {
    pub(super) config: Config,
    pub(super) grades: ArrayVec<Name, MAX_GRADES>,
}

impl Grader {
    /// The grade, and the score: the margin of `cracked`, or of the grade itself where there is no such.
    ///
    /// A defect shows in few views, so a grade that leaves the belt need only be over its threshold, and one
    /// that is rejected comes first of all. Otherwise the likeliest wins.
    pub(super) fn decide(&self, evidence: &Evidence, class: &str, diameter_mm: f64) -> Option<(Name, f32)> {
        if evidence.views == 0 {
            return None;
        }
        let standing = |index: usize| {
            let (grade, margin) = (self.grades[index].as_str(), evidence.margin(index));
            let excess = if grade == CRACKED { margin - self.config.classifier.threshold } else { margin };
            let rank = match (excess > 0.0).then(|| self.config.route(class, Some(grade), diameter_mm)) {
                None if grade == CRACKED => 0,
                None | Some(None) => 1,
                Some(Some(exit)) if grade != CRACKED && exit.as_str() != REJECT => 2,
                Some(Some(_)) => 3,
            };
            (rank, margin, index)
        };
        let (.., best) = (0..self.grades.len()).map(standing).max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        Some((self.grades[best], evidence.margin(self.scored(best))))
    }

    /// The grade whose margin is the score of a fruit of the given one.
    pub(super) fn scored(&self, given: usize) -> usize {
        self.grades.iter().position(|grade| grade.as_str() == CRACKED).unwrap_or(given)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    fn score(views: impl IntoIterator<Item = f32>) -> f32 {
        let mut evidence = Evidence::default();
        views.into_iter().for_each(|view| evidence.add(&[view]));
        evidence.margin(0)
    }

    #[test]
    fn a_defect_in_one_view_outranks_the_grade_of_all_the_others() {
        let rules = ["rule.1.grade=ripe", "rule.1.to=best", "rule.2.grade=bruised", "rule.2.to=reject"];
        let exit = ["exit.name=best", "exit.nozzle_mm=600", "exit.output=2", "classifier.threshold=0.5"];
        let config = Config::load(None, &[rules, exit].concat().into_iter().map(String::from).collect::<Vec<_>>());
        let grades = ["bruised", "cracked", "ripe", "unripe"].map(|grade| Name::from(grade).unwrap());
        let grader = Grader { config: config.unwrap(), grades: grades.into_iter().collect() };
        let grade = |views: &[(usize, [f32; 4])]| {
            let mut evidence = Evidence::default();
            views.iter().for_each(|(count, margins)| (0..*count).for_each(|_| evidence.add(margins)));
            grader.decide(&evidence, "red", 25.0).unwrap().0.to_string()
        };
        let ripe = [-1.5, -1.5, 1.5, -1.5];
        assert_eq!(grade(&[(7, ripe)]), "ripe");
        assert_eq!(grade(&[(6, ripe), (1, [1.5, -1.5, -1.5, -1.5])]), "bruised");
        assert_eq!(grade(&[(6, ripe), (1, [-1.5, 1.5, -1.5, -1.5])]), "cracked");
        assert_eq!(grade(&[(6, ripe), (1, [0.2, -1.5, -0.2, -1.5])]), "ripe");
        assert_eq!(grade(&[(3, [-1.0, 0.3, -1.0, -0.3])]), "unripe", "cracked is under its threshold");
    }

    #[test]
    fn one_clear_view_of_a_crack_decides() {
        for views in 1..=30 {
            assert!(score((0..views).map(|view| if view == 0 { 1.5 } else { -1.5 })) > 0.0);
        }
        assert!((score([0.3]) - 0.3).abs() < 1e-5);
    }

    #[test]
    fn false_rejects_do_not_grow_with_the_views() {
        let mut random = Pcg64::seed_from_u64(1);
        // About normal, and over the threshold in 2% of views.
        let mut sound = move || -1.5 + 0.73 * ((0..12).map(|_| random.random::<f32>()).sum::<f32>() - 6.0);
        let rejects = [1, 3, 7, 30].map(|views| (0..5000).filter(|_| score((0..views).map(|_| sound())) > 0.0).count());
        assert!((75..125).contains(&rejects[0]), "{rejects:?}");
        assert!(rejects.is_sorted_by(|fewer, more| more <= fewer), "{rejects:?}");
    }
}
