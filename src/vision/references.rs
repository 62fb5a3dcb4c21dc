//! The classes that an embedding is compared with, and the file that keeps them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::heads::{Grader, Head, dot};
use super::{MAX_GRADES, Margins};
use crate::atomic_file;
use crate::engine::{Model, sha256};
use crate::name::{self, Name};

pub const CRACKED: &str = "cracked";
pub const INTACT: &str = "intact";

/// Goes up when an older culler would misread the file.
const FORMAT: u32 = 2;

/// By class: the mean of its examples' embeddings, each scaled to a length of one.
pub type Centres = BTreeMap<String, Vec<f32>>;

/// A references file. Whoever has no use for the crops skips them with `Crop = IgnoredAny`.
#[derive(Deserialize, Serialize)]
pub struct File<Crop> {
    format: u32,
    pub model_sha256: String,
    pub centres: Centres,
    #[serde(default)]
    pub head: Head,
    /// The centres of references that kept no crops, on top of which this file's crops were taught.
    #[serde(default, skip_serializing_if = "Centres::is_empty")]
    pub inherited: Centres,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub crops: Vec<Crop>,
    /// For messages.
    #[serde(skip)]
    pub origin: String,
    #[serde(skip)]
    sha256: String,
}

/// An example, kept so that another classifier can enrol it again.
#[derive(Deserialize, Serialize)]
pub struct KeptCrop {
    pub class: String,
    /// The photograph that it came from: for people.
    pub source: String,
    pub png_base64: String,
}

impl<Crop: DeserializeOwned> File<Crop> {
    /// Reads `path`, or else the shipped file.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let origin = path.map_or("the shipped references file".into(), |path| path.display().to_string());
        let bytes = match path {
            Some(path) => Cow::Owned(fs::read(path).with_context(|| format!("cannot read the references {origin}"))?),
            None => Cow::Borrowed(&include_bytes!("../../engines/references.json")[..]),
        };
        Self::parse(&bytes, origin)
    }

    fn parse(bytes: &[u8], origin: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct Start {
            format: u32,
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let file = serde_json::from_slice::<Self>(json);
        // A newer file may not parse as this format at all.
        let format = match &file {
            Ok(file) => file.format,
            Err(_) => serde_json::from_slice::<Start>(json).map_or(FORMAT, |start| start.format),
        };
        ensure!(
            (1..=FORMAT).contains(&format),
            "{origin} is in format {format}, and this culler reads up to {FORMAT}: update culler"
        );
        let file = file.with_context(|| {
            format!("{origin} is not a whole references file: copy it again, or make a new one with `culler enrol`")
        })?;
        Ok(Self { origin, sha256: sha256(bytes), ..file })
    }

    /// The references for sorting, if they suit a classifier whose embeddings have this length.
    fn open(mut self, classifier_sha256: &str, model: &str, length: usize) -> Result<References> {
        let origin = &self.origin;
        let examples = if self.crops.is_empty() { "PHOTOS" } else { origin };
        let remedy = format!("run `culler enrol {examples} --out FILE`, and set classifier.references to that file");
        ensure!(self.model_sha256 == classifier_sha256, "{origin} was made with another model than {model}: {remedy}");
        // Format 1 may hold other centres, but promised to score only these two.
        if self.format == 1 {
            self.centres.retain(|class, _| [CRACKED, INTACT].contains(&class.as_str()));
            for class in [CRACKED, INTACT] {
                ensure!(self.centres.contains_key(class), "{origin} has no {class} class: {remedy}");
            }
        }
        for (class, centre) in self.centres.iter().chain(&self.inherited) {
            let (values, size) = (centre.len(), dot(centre, centre));
            ensure!(values == length, "{origin} has {values} values for {class}, but {model} gives {length}: {remedy}");
            ensure!(size.is_normal(), "{origin} has a {class} centre that points nowhere: {remedy}");
        }
        let references = References::new(self.centres, self.head);
        let references = references.map_err(|cause| anyhow::anyhow!("{origin} is damaged ({cause}): {remedy}"))?;
        Ok(References { sha256: self.sha256, ..references })
    }
}

impl File<KeptCrop> {
    pub fn new(model: &Model, centres: Centres, head: Head, inherited: Centres, crops: Vec<KeptCrop>) -> Self {
        let (model_sha256, [origin, sha256]) = (model.sha256.clone(), Default::default());
        Self { format: FORMAT, model_sha256, centres, head, inherited, crops, origin, sha256 }
    }

    /// Replaces `path` all at once, so that neither a reload nor a power cut meets half a file.
    pub fn write(&self, path: &Path) -> Result<()> {
        atomic_file::write(path, (serde_json::to_string(self)? + "\n").as_bytes())
    }
}

pub struct References {
    grades: Vec<Name>,
    grader: Grader,
    pub(super) sha256: String,
}

impl References {
    /// The centres must be of one length.
    pub fn new(centres: Centres, head: Head) -> Result<Self> {
        let count = centres.len();
        ensure!((2..=MAX_GRADES).contains(&count), "there must be from 2 to {MAX_GRADES} classes, not {count}");
        let grades: Vec<_> = centres.keys().map(|class| name::new(class)).collect::<Result<_>>()?;
        ensure!((1..count).all(|nth| !grades[..nth].contains(&grades[nth])), "two classes have one name");
        Ok(Self { grades, grader: head.into_grader(centres.into_values().collect())?, sha256: String::new() })
    }

    /// Reads `path`, or else the shipped file, for a classifier whose embeddings have this length.
    pub(super) fn read(path: Option<&Path>, classifier: &Model, length: usize) -> Result<Self> {
        let file = File::<IgnoredAny>::read(path).context("check classifier.references")?;
        file.open(&classifier.sha256, &classifier.origin, length)
    }

    /// The classes, in the order of their names.
    pub fn grades(&self) -> &[Name] {
        &self.grades
    }

    pub fn margins(&self, embedding: &[f32]) -> Margins {
        (self.grader)(embedding)
    }

    /// The margin of `cracked`, if there is such a class. Against `intact` alone, by centres, that is the cosine to
    /// the cracked centre less that to the intact one.
    pub fn score(&self, margins: &Margins) -> Option<f32> {
        self.grades.iter().position(|grade| grade.as_str() == CRACKED).map(|cracked| margins[cracked])
    }

    /// `cracked` when its margin is over the threshold, or else the likeliest other grade.
    pub fn call(&self, margins: &Margins, threshold: f32) -> Name {
        let rank = |(grade, &margin): (&Name, &f32)| match grade.as_str() {
            CRACKED if margin > threshold => f32::MAX,
            CRACKED => f32::MIN,
            _ => margin,
        };
        let likeliest = self.grades.iter().zip(margins).max_by(|&a, &b| rank(a).total_cmp(&rank(b)));
        *likeliest.expect("there are at least two grades").0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn open(bytes: &[u8]) -> Result<References> {
        File::<KeptCrop>::parse(bytes, "a file".into())?.open("", "the model", 2)
    }

    const HEADS: [&str; 4] = [
        r#""centres""#,
        r#"{"knn":[[[1,0]],[[0,1],[0.6,0.8]]]}"#,
        r#"{"svm":[{"weights":[-1,1],"bias":0}]}"#,
        r#"{"forest":[[[0,0.5,1,2],1,0]]}"#,
    ];

    fn with_head(head: &str) -> Vec<u8> {
        format!(r#"{{"format":2,"model_sha256":"","centres":{{"a":[1,0],"b":[0,1]}},"head":{head}}}"#).into()
    }

    #[test]
    fn every_head_of_format_2_is_read_as_documented() {
        for head in HEADS {
            let references = open(&with_head(head)).unwrap();
            let called = [[9.0, 1.0], [1.0, 9.0]].map(|fruit| references.call(&references.margins(&fruit), 0.0));
            assert_eq!(called.each_ref().map(Name::as_str), ["a", "b"], "{head}");
        }
        assert!(open(&with_head(r#"{"forest":[[[0,0.5,0,1],1]]}"#)).is_err(), "a tree with a loop");
    }

    #[test]
    fn format_1_scores_cracked_against_intact_whatever_else_it_holds() {
        let file = br#"{"format":1,"model_sha256":"","centres":{"cracked":[1,0],"intact":[0,2],"overripe":[3,4]}}"#;
        let references = open(file).unwrap();
        assert_eq!(references.grades().len(), 2);
        assert_eq!(references.score(&references.margins(&[3.0, 4.0])), Some(0.6 - 0.8));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_refused_or_grade_within_bounds(
            noise: Vec<u8>,
            head in prop::sample::select(&HEADS[..]),
            at: prop::sample::Index,
            cut in 0..4_usize,
            patch in "[0-9]|e3[0-9]|[-0-9,\\[\\]\"aA]{0,3}",
        ) {
            prop_assert!(open(&noise).is_err());
            let mut file = with_head(head);
            let at = at.index(file.len() - cut);
            file.splice(at..at + cut, patch.bytes());
            if let Ok(references) = open(&file) {
                for fruit in [[0.0, 0.0], [1.0, 0.0], [-3.0, 8.0]] {
                    prop_assert!(references.margins(&fruit).iter().all(|margin| margin.abs() <= 2.001));
                }
            }
        }
    }
}
