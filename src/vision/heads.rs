//! Heads: the ways from an embedding to a grade. smartcore trains them; they are kept as plain numbers, so that a
//! references file outlives the library's own formats.
//!
//! Every head weighs the classes equally: how many were photographed says nothing of how common they are.

use std::fmt;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use smartcore::algorithm::neighbour::KNNAlgorithmName;
use smartcore::ensemble::random_forest_classifier::{RandomForestClassifier, RandomForestClassifierParameters};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::neighbors::KNNWeightFunction;
use smartcore::neighbors::knn_classifier::{KNNClassifier, KNNClassifierParameters};
use smartcore::svm::Kernels;
use smartcore::svm::svc::{SVC, SVCParameters};

use super::Margins;

const MOST_NEIGHBOURS: usize = 15;
const SVM_COST: f32 = 4.0;
/// Of each class. The time to train a plane grows with the square of this.
const SVM_MOST_EXAMPLES: usize = 200;
const TREES: usize = 100;
const TREE_EXAMPLES: std::ops::RangeInclusive<usize> = 20..=200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The nearest class centre
    #[default]
    Centres,
    /// A vote of the nearest examples
    Knn,
    /// A linear support vector machine for each pair of classes
    Svm,
    /// A random forest
    Forest,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Centres, Self::Knn, Self::Svm, Self::Forest];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A trained head. Classes are numbered in the order of their names, and embeddings have a length of one.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Head {
    #[default]
    Centres,
    /// The examples of each class.
    Knn(Vec<Vec<Vec<f32>>>),
    /// One for each of [`pairs`].
    Svm(Vec<Plane>),
    /// Each tree's root comes first, and a node before its children.
    Forest(Vec<Vec<Node>>),
}

/// Positive on the side of a pair's second class.
#[derive(Deserialize, Serialize)]
pub struct Plane {
    weights: Vec<f32>,
    bias: f32,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Node {
    Class(usize),
    /// An axis, a value, the node for embeddings up to that value, and the node for the rest.
    Split(usize, f32, usize, usize),
}

pub(super) type Grader = Box<dyn Fn(&[f32]) -> Margins + Send + Sync>;

impl Head {
    /// Each class needs an example. The same examples give the same head.
    pub fn train(kind: Kind, classes: &[Vec<&[f32]>]) -> Result<Self> {
        let classes: Vec<Vec<_>> = classes.iter().map(|class| class.iter().map(|one| unit(one)).collect()).collect();
        Ok(match kind {
            Kind::Centres => Self::Centres,
            Kind::Knn => Self::Knn(classes),
            Kind::Svm => {
                let planes = pairs(classes.len()).map(|(first, second)| plane([&classes[first], &classes[second]]));
                Self::Svm(planes.collect::<Result<_>>()?)
            }
            Kind::Forest => {
                Self::Forest((0..TREES).into_par_iter().map(|nth| tree(&classes, nth)).collect::<Result<_>>()?)
            }
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Centres => Kind::Centres,
            Self::Knn(_) => Kind::Knn,
            Self::Svm(_) => Kind::Svm,
            Self::Forest(_) => Kind::Forest,
        }
    }

    /// Refuses a head that does not fit these centres. Only kNN allocates as it grades.
    pub(super) fn into_grader(self, centres: Vec<Vec<f32>>) -> Result<Grader> {
        const DAMAGED: &str = "its head does not fit its classes";
        let (classes, length) = (centres.len(), centres[0].len());
        let fits = |values: &[f32]| values.len() == length && dot(values, values).is_finite();
        Ok(match self {
            Self::Centres => Box::new(move |embedding| leads(centres.iter().map(|centre| cosine(embedding, centre)))),
            Self::Knn(examples) => {
                let is_whole = |class: &Vec<Vec<f32>>| !class.is_empty() && class.iter().all(|one| fits(one));
                ensure!(examples.len() == classes && examples.iter().all(is_whole), DAMAGED);
                neighbours(&examples)?
            }
            Self::Svm(planes) => {
                let is_whole = |plane: &Plane| fits(&plane.weights) && plane.bias.is_finite();
                ensure!(planes.len() == pairs(classes).count() && planes.iter().all(is_whole), DAMAGED);
                Box::new(move |embedding| {
                    let (mut margins, norm) = (Margins::default(), norm(embedding));
                    margins[..classes].fill(2.0);
                    for ((first, second), plane) in pairs(classes).zip(&planes) {
                        let side = (dot(&plane.weights, embedding) / norm + plane.bias).clamp(-2.0, 2.0);
                        (margins[first], margins[second]) = (margins[first].min(-side), margins[second].min(side));
                    }
                    margins
                })
            }
            Self::Forest(trees) => {
                let is_whole = |tree: &Vec<Node>| {
                    let leads_on = |(at, node): (usize, &Node)| match *node {
                        Node::Class(class) => class < classes,
                        Node::Split(axis, _, low, high) => {
                            axis < length && at < low.min(high) && low.max(high) < tree.len()
                        }
                    };
                    !tree.is_empty() && tree.iter().enumerate().all(leads_on)
                };
                ensure!(!trees.is_empty() && trees.iter().all(is_whole), DAMAGED);
                Box::new(move |embedding| {
                    let (mut votes, norm) = (Margins::default(), norm(embedding));
                    trees.iter().for_each(|tree| votes[descend(tree, |axis| embedding[axis] / norm)] += 1.0);
                    leads_in(&votes[..classes])
                })
            }
        })
    }
}

fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// How far each class is ahead of the strongest other.
fn leads(strengths: impl Iterator<Item = f32>) -> Margins {
    let (mut margins, mut first, mut second, mut count) = (Margins::default(), f32::MIN, f32::MIN, 0);
    for strength in strengths {
        (margins[count], first, second) = (strength, first.max(strength), second.max(first.min(strength)));
        count += 1;
    }
    margins[..count].iter_mut().for_each(|own| *own -= if *own == first { second } else { first });
    margins
}

/// A unanimous vote leads by 2.
fn leads_in(votes: &[f32]) -> Margins {
    let all = votes.iter().sum::<f32>().max(f32::MIN_POSITIVE);
    leads(votes.iter().map(|votes| 2.0 * votes / all))
}

/// Each class's examples, thinned or repeated to `count`, and the class of each row.
fn evenly(classes: &[&Vec<Vec<f32>>], count: usize, from: usize) -> Result<(DenseMatrix<f32>, Vec<u32>)> {
    let rows = classes
        .iter()
        .flat_map(|class| (0..count).map(move |nth| &class[(from + nth * class.len() / count) % class.len()][..]));
    let labels = (0..classes.len() as u32).flat_map(|class| std::iter::repeat_n(class, count));
    Ok((DenseMatrix::from_2d_array(&rows.collect::<Vec<_>>())?, labels.collect()))
}

fn plane(pair: [&Vec<Vec<f32>>; 2]) -> Result<Plane> {
    let length = pair[0][0].len();
    // smartcore 0.7 reads no more values of a row than there are rows.
    let count = pair[0].len().max(pair[1].len()).min(SVM_MOST_EXAMPLES).max(length.div_ceil(2));
    let (rows, labels) = evenly(&pair, count, 0)?;
    let settings = SVCParameters::default().with_c(SVM_COST).with_kernel(Kernels::linear()).with_seed(Some(0));
    // A plane is known by its value at the end of each axis, and at the origin.
    let ends = (0..=length).map(|end| (0..length).map(|axis| f32::from(axis == end)).collect()).collect();
    let ends = DenseMatrix::from_2d_vec(&ends)?;
    let mut weights = SVC::fit(&rows, &labels, &settings)?.decision_function(&ends)?;
    let bias = weights.pop().context("the machine gave no answer")?;
    weights.iter_mut().for_each(|weight| *weight -= bias);
    Ok(Plane { weights, bias })
}

/// Each tree gets an even share of each class of its own, so it is trained as a forest of one.
fn tree(classes: &[Vec<Vec<f32>>], nth: usize) -> Result<Vec<Node>> {
    #[derive(Deserialize)]
    struct Trained {
        output: usize,
        split_feature: usize,
        split_value: Option<f32>,
        true_child: Option<usize>,
        false_child: Option<usize>,
    }
    let fewest = classes.iter().map(Vec::len).min().unwrap_or_default();
    let count = fewest.clamp(*TREE_EXAMPLES.start(), *TREE_EXAMPLES.end());
    let (rows, labels) = evenly(&Vec::from_iter(classes), count, nth)?;
    let settings = RandomForestClassifierParameters::default().with_n_trees(1).with_seed(nth as u64);
    // Serialising is the only way that smartcore shows a tree.
    let forest = serde_json::to_value(RandomForestClassifier::fit(&rows, &labels, settings)?)?;
    let node = |node: Trained| match (node.split_value, node.true_child, node.false_child) {
        (Some(value), Some(low), Some(high)) => Node::Split(node.split_feature, value, low, high),
        _ => Node::Class(node.output),
    };
    Ok(Vec::<Trained>::deserialize(&forest["trees"][0]["nodes"])?.into_iter().map(node).collect())
}

fn descend(tree: &[Node], value_on: impl Fn(usize) -> f32) -> usize {
    let mut at = 0;
    loop {
        match tree[at] {
            Node::Class(class) => return class,
            Node::Split(axis, value, low, high) => at = if value_on(axis) <= value { low } else { high },
        }
    }
}

fn neighbours(classes: &[Vec<Vec<f32>>]) -> Result<Grader> {
    let counts: Vec<_> = classes.iter().map(Vec::len).collect();
    let rows = DenseMatrix::from_2d_vec(&classes.concat())?;
    let labels: Vec<u32> = (0..).zip(&counts).flat_map(|(class, &count)| std::iter::repeat_n(class, count)).collect();
    let settings = KNNClassifierParameters::default()
        .with_k(labels.len().isqrt().min(MOST_NEIGHBOURS))
        .with_weight(KNNWeightFunction::Distance)
        .with_algorithm(KNNAlgorithmName::LinearSearch);
    let known = KNNClassifier::fit(&rows, &labels, settings)?;
    Ok(Box::new(move |embedding| {
        let shares = DenseMatrix::from_2d_array(&[&unit(embedding)]).and_then(|row| known.predict_proba(&row));
        let shares = shares.expect("the row and the examples are finite, and of one length");
        leads_in(&shares[0].iter().zip(&counts).map(|(&share, &count)| share as f32 / count as f32).collect::<Vec<_>>())
    }))
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn norm(embedding: &[f32]) -> f32 {
    dot(embedding, embedding).sqrt().max(f32::MIN_POSITIVE)
}

pub fn unit(embedding: &[f32]) -> Vec<f32> {
    let norm = norm(embedding);
    embedding.iter().map(|value| value / norm).collect()
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The classes differ only on axes past the number of examples, and the first has most of the examples.
    #[test]
    fn every_head_learns_uneven_classes_from_fewer_examples_than_axes() {
        let mut dice = rand_pcg::Pcg32::seed_from_u64(1);
        let mut draw = |class: usize| -> Vec<f32> {
            (0..64).map(|axis| f32::from(axis > 48 && axis % 3 == class) + dice.random_range(-0.1..0.1)).collect()
        };
        let examples = [(0, 24), (1, 4), (2, 4)].map(|(class, count)| Vec::from_iter((0..count).map(|_| draw(class))));
        let classes = examples.each_ref().map(|class| class.iter().map(Vec::as_slice).collect());
        for kind in Kind::ALL {
            let stored = serde_json::to_string(&Head::train(kind, &classes).unwrap()).unwrap();
            assert_eq!(stored, serde_json::to_string(&Head::train(kind, &classes).unwrap()).unwrap(), "{kind}");
            let centres = examples.iter().map(|class| class[0].clone()).collect();
            let grade = serde_json::from_str::<Head>(&stored).unwrap().into_grader(centres).unwrap();
            for class in 0..3 {
                let margins = grade(&draw(class));
                let is_right = |other: usize| (margins[other] > 0.0) == (other == class) && margins[other].abs() <= 2.0;
                assert!((0..3).all(is_right), "{kind}, class {class}: {margins:?}");
            }
        }
    }

    #[test]
    fn a_margin_is_the_lead_over_the_strongest_other() {
        assert_eq!(leads([0.25, 1.0, -0.5].into_iter())[..4], [-0.75, 0.75, -1.5, 0.0]);
        assert_eq!(leads([0.5, 0.5].into_iter())[..2], [0.0, 0.0]);
    }
}
